"""Inputs and statistics that compare cyclic shifts of one resample with independent resamples."""

from typing import Any

import numpy as np
import pandas as pd

from nbshake import simulate

RUN_COUNT = 1000


def generate_losses(row_count: int) -> pd.DataFrame:
    """Generate per-row losses, one column for each order or distribution that could bias cyclic shifts."""
    rng = np.random.default_rng(0)
    row_indices = np.arange(row_count)
    columns = {
        "Random": rng.random(row_count),
        "Sorted": row_indices / row_count,
        "Alternating": row_indices % 2,
        "Heavy tails": rng.pareto(1.2, row_count),
        "Three outliers in a row": np.where(row_indices < 3, 1e6, 1.0),
    }
    return pd.DataFrame(columns)


def estimate_score_statistics(losses: pd.DataFrame, seed_count: int, **options: Any) -> pd.DataFrame:
    """Return the `mean`, `std` and 90% `range` of the private scores, for each seed and column of `losses`.

    Scores are standardized by the exact mean and standard deviation of the Pólya urn distribution. The index holds
    the column names. `options` are passed to `simulate`.
    """
    row_count = len(losses)
    private_size = row_count - row_count // 4
    exact_std = np.sqrt(losses.var(ddof=0) / (row_count + 1) * (1 + row_count / private_size))
    arguments: dict[str, Any] = {"truth": np.zeros(row_count), "pred": list(losses), "metric": "mae", "runs": RUN_COUNT}
    statistics = []
    for seed in range(seed_count):
        result = simulate(losses, **arguments | options, seed=seed)
        scores = result.scores.pivot(index="run", columns="model", values="private")
        scores = (scores - losses.mean()) / exact_std
        interval_width = scores.quantile(0.95) - scores.quantile(0.05)
        statistics.append(pd.DataFrame({"mean": scores.mean(), "std": scores.std(), "range": interval_width}))
    return pd.concat(statistics)
