"""Score statistics of runs that are cyclic shifts of one resample, compared with independent resamples."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.formatting import print_table
from nbshake._shakeup.row_samplers import MIN_ROWS_PER_SHIFT_BATCH
from tests.support.cyclic_shifts import estimate_score_statistics, generate_losses


def format_mean_and_std(values: pd.Series) -> str:
    return f"{values.mean():.3f} ± {values.std():.3f}"


def compare_samplers(row_count: int, seed_count: int) -> Iterator[list[str]]:
    losses = generate_losses(row_count)
    shifted = estimate_score_statistics(losses, seed_count)
    # A `mix` with one stratum has the same distribution, but draws an independent resample for every run.
    independent = estimate_score_statistics(losses, seed_count, mix=(np.zeros(row_count), {0: 1}))
    for name in losses:
        cells = [
            " / ".join(format_mean_and_std(statistics.loc[name, column]) for statistics in (shifted, independent))
            for column in ("mean", "std", "range")
        ]
        yield [f"{name}, {row_count:,} rows", *cells]


def run_benchmark(quick: bool) -> None:
    row_counts = [MIN_ROWS_PER_SHIFT_BATCH] if quick else [MIN_ROWS_PER_SHIFT_BATCH, 10 * MIN_ROWS_PER_SHIFT_BATCH]
    print_table(
        ["Cyclic shifts / independent", "Mean (exact: 0)", "SD (exact: 1)", "90% range"],
        (row for row_count in row_counts for row in compare_samplers(row_count, seed_count=2 if quick else 200)),
    )
