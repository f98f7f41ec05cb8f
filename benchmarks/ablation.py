"""The forecast with one part of its model removed at a time, on tables that no constant was chosen on."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.formatting import print_table
from benchmarks.held_out_datasets import train_tables
from benchmarks.prediction_tables import PredictionTable, load_held_out_tables
from benchmarks.resampled_trials import simulate_sample
from nbshake import score
from nbshake._shakeup import sampling_error, shrinkage

ABLATIONS: dict[str, tuple[Any, str, Any]] = {
    "The whole model": (shrinkage, "OUTLIER_Z", shrinkage.OUTLIER_Z),
    "No trend": (shrinkage, "TREND_STD", 0.0),
    "Independent latent scores (p = 0)": (shrinkage, "COVARIANCE_POWERS", (0,)),
    "No outliers": (shrinkage, "OUTLIER_Z", 1e9),
    "No covariance correction": (shrinkage, "MAX_DIMENSION_RATIO", 0.0),
    "Equal level weights": (sampling_error, "LEVEL_CHANCE_VARIATION", 1e9),
}
_TOP_COUNT = 10


def measure_errors(table: PredictionTable, trial_count: int) -> pd.DataFrame:
    """Return each ablation's errors for the best models by CV, relative to those of the raw runs."""
    rng = np.random.default_rng(0)
    latent_scores = score(table.data, **table.build_arguments()).to_numpy()
    records = []
    for trial in range(trial_count):
        observed = table.draw_rows(rng, table.observed_counts[0])
        private_scores = score(table.draw_rows(rng, 3 * len(observed)), **table.build_arguments()).to_numpy()
        result = simulate_sample(table, observed, table.models, trial)
        top = np.argsort(-result.sign * result.cv.to_numpy())[:_TOP_COUNT]
        draws_by_name = {"raw": result.raw_scores[:, 1]}
        for name, target in ABLATIONS.items():
            with patch.object(*target):
                draws_by_name[name] = replace(result).adjusted_scores[1]
        for name, draws in draws_by_name.items():
            errors = (np.nanmean(draws, axis=0) - latent_scores)[top]
            probabilities = np.sign(draws[:, top, None] - draws[:, None, top]).mean(axis=0)
            outcomes = np.sign(private_scores[top, None] - private_scores[top])
            records.append((name, np.mean(errors**2), np.var(errors), np.nanmean((probabilities - outcomes) ** 2)))
    means = pd.DataFrame(records).groupby(0, sort=False).mean()
    return means.drop(index="raw") / means.loc["raw"]


def iterate_rows(quick: bool) -> Iterator[list[str]]:
    tables = chain(load_held_out_tables(), train_tables(quick))
    ratios = pd.concat([measure_errors(table, 2 if quick else 40) for table in tables])
    for name, row in np.exp(np.log(ratios).groupby(level=0, sort=False).mean()).iterrows():
        yield [str(name), *(f"{ratio:.3f}" for ratio in row)]


def run_benchmark(quick: bool) -> None:
    header = ["Geometric mean, relative to the raw runs", "Squared error", "Centered", "Brier score of `p_better`"]
    print_table(header, iterate_rows(quick))
