"""Measure how often the 90% forecast interval contains the score of held-out rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nbshake import score, simulate

# Takes a generator and the ratio of private rows to observed rows. Returns the observed and the private frame.
SplitSampler = Callable[[np.random.Generator, float], tuple[pd.DataFrame, pd.DataFrame]]


class Coverage(NamedTuple):
    """The result of `measure_coverage`."""

    rate: float
    observed_row_count: int
    is_always_rough: bool  # every trial's forecast had `rough=True`


def make_binary_sampler(row_count: int, group_size: int) -> SplitSampler:
    """Return a sampler of generated frames with columns `group`, `y` (binary) and `p` (a prediction).

    Both the target and the prediction error are correlated within each group of `group_size` rows.
    """

    def generate_frame(rng: np.random.Generator, size: int) -> pd.DataFrame:
        groups = np.arange(size) // group_size
        group_effects = rng.normal(size=(2, size))[:, groups]
        row_effects = rng.normal(size=(2, size))
        y_true = group_effects[0] + row_effects[0] > 1
        return pd.DataFrame({"group": groups, "y": y_true, "p": 1.5 * y_true + group_effects[1] + row_effects[1]})

    return lambda rng, size_ratio: (generate_frame(rng, row_count), generate_frame(rng, int(row_count * size_ratio)))


def measure_coverage(sampler: SplitSampler, arguments: dict[str, Any], size_ratio: float, trial_count: int) -> Coverage:
    """Pass `arguments` to `simulate` on each trial's observed rows, and check its interval on the private rows."""
    rng = np.random.default_rng(0)
    score_arguments = {name: arguments[name] for name in ("truth", "pred", "metric")}
    covered_count = 0
    rough_count = 0
    for trial in range(trial_count):
        observed, private = sampler(rng, size_ratio)
        public_size = max(len(private) // 10, 20)
        result = simulate(
            observed, **arguments, public=public_size, private=len(private), runs=512, seed=trial, n_jobs=1
        )
        low, high = result.summary().iloc[0][["low", "high"]]
        covered_count += low <= score(private, **score_arguments).iloc[0] <= high
        rough_count += result.rough
    return Coverage(covered_count / trial_count, len(observed), rough_count == trial_count)
