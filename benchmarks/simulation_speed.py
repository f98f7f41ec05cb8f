"""Time of `simulate(...).summary()` for each metric, compared with rapidstats and with a resampling loop."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd

from benchmarks.formatting import SPEEDUP_HEADER, format_speedup_cells, print_table
from benchmarks.timing import measure_time
from nbshake import simulate
from tests.support.generators import generate_problem
from tests.support.references import REFERENCE_METRICS

RUN_COUNT = 1000


def measure_nbshake(y_true: np.ndarray, models: dict[str, np.ndarray], metric: str) -> float:
    data = pd.DataFrame(index=range(len(y_true)))
    return measure_time(
        lambda: simulate(data, truth=y_true, pred=models, metric=metric, runs=RUN_COUNT).summary()
    ).seconds


def compare_with_rapidstats(row_count: int) -> Iterator[list[str]]:
    """Time the faster of rapidstats' two samplers on one model, and extrapolate to ten models."""
    os.environ["RUST_MIN_STACK"] = str(2**28)  # its threads overflow the default stack at 1,000 runs
    import rapidstats

    for metric, method_name in (("auc", "roc_auc"), ("rmse", "root_mean_squared_error")):
        problem_type, _ = REFERENCE_METRICS[metric]
        y_true, models = generate_problem(problem_type, row_count, model_count=10)
        arrays = (y_true.astype(bool) if metric == "auc" else y_true, models["m0"])
        samplers = [
            rapidstats.Bootstrap(RUN_COUNT, sampling_method=name, seed=0) for name in ("poisson", "multinomial")
        ]
        peer_seconds = min(
            measure_time(partial(getattr(sampler, method_name), *arrays), 1).seconds for sampler in samplers
        )
        yield [
            f"`{metric}`",
            *format_speedup_cells(len(models) * peer_seconds, measure_nbshake(y_true, models, metric)),
        ]


def score_one_resample(
    reference: Callable[..., float], y_true: np.ndarray, models: dict[str, np.ndarray]
) -> list[float]:
    """Draw one bootstrap resample, and score every model on its public quarter and its private remainder."""
    resample = np.random.default_rng(0).integers(len(y_true), size=len(y_true))
    subsets = np.split(resample, [len(y_true) // 4])
    return [reference(y_true[indices], y_pred[indices]) for indices in subsets for y_pred in models.values()]


def compare_with_loop(row_count: int) -> Iterator[list[str]]:
    """Time the reference implementation on one resample, and extrapolate to `RUN_COUNT`."""
    for metric, (problem_type, reference) in REFERENCE_METRICS.items():
        y_true, models = generate_problem(problem_type, row_count)
        repeat_count = 1 if metric == "lwlrap" else 3  # scikit-learn computes it in a slow loop over rows
        peer_seconds = measure_time(partial(score_one_resample, reference, y_true, models), repeat_count).seconds
        yield [f"`{metric}`", *format_speedup_cells(RUN_COUNT * peer_seconds, measure_nbshake(y_true, models, metric))]


def run_benchmark(quick: bool) -> None:
    row_count = 1000 if quick else 200_000
    if find_spec("rapidstats"):
        print_table(["10 models, against rapidstats", *SPEEDUP_HEADER], compare_with_rapidstats(row_count))
    else:
        print("Skipped rapidstats, which is not installed. It requires Python 3.14 or earlier.\n")
    print_table(["2 models, against a loop", *SPEEDUP_HEADER], compare_with_loop(row_count))
