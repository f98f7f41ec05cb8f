"""Time of `fit_blend`, with its expected score, against one in-sample fit of AutoGluon's `EnsembleSelection`."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pandas as pd

from benchmarks.ensemble_selection import select_ensemble
from benchmarks.formatting import print_table
from benchmarks.timing import measure_time
from nbshake import fit_blend
from tests.support.generators import generate_problem

_TABARENA_SCORERS = {
    "auc": ("_fast_roc_auc", "fast_roc_auc_cpp"),
    "rmse": ("_fast_rmse", "fast_rmse"),
    "logloss": ("_fast_log_loss", "fast_log_loss"),
}


def build_peer(stack: np.ndarray, y_true: np.ndarray, metric: str) -> Callable[[], object]:
    """Return AutoGluon's fit with tabarena's compiled metrics, or without them the same method in NumPy."""
    if not find_spec("tabarena"):
        probabilities = np.stack([1 - stack, stack], axis=2) if metric == "logloss" else stack
        return partial(select_ensemble, probabilities, y_true, metric)
    module_name, scorer_name = _TABARENA_SCORERS[metric]
    scorer = getattr(import_module(f"tabarena.metrics.{module_name}"), scorer_name)
    selection_class = import_module("autogluon.core.models.greedy_ensemble.ensemble_selection").EnsembleSelection
    if metric == "logloss":  # this scorer takes the true class's probability
        stack = np.where(y_true == 1, stack, 1 - stack)
    selection = selection_class(100, "binary" if metric == "auc" else "regression", scorer)
    return partial(selection.fit, stack, y_true.astype(bool) if metric == "auc" else y_true)


def run_benchmark(quick: bool) -> None:
    row_count = 1000 if quick else 200_000
    rows = []
    for metric, problem_type in (("auc", "binary_scores"), ("rmse", "regression"), ("logloss", "binary_scores")):
        y_true, predictions = generate_problem(problem_type, row_count, 50)
        data = pd.DataFrame(predictions).assign(y=y_true)
        seconds = measure_time(partial(fit_blend, data, truth="y", pred=list(predictions), metric=metric)).seconds
        peer_seconds = measure_time(build_peer(np.array(list(predictions.values())), y_true, metric), 1).seconds
        rows.append([metric, f"{peer_seconds:.2f} s", f"{seconds:.2f} s", f"{peer_seconds / seconds:.1f}x"])
    peer_name = "AutoGluon" if find_spec("tabarena") else "NumPy selection (AutoGluon needs Python 3.13 or older)"
    print_table([f"{row_count:,} rows, 50 models", peer_name, "`fit_blend`", "Speedup"], rows)
