"""Time and memory when one dimension of the input grows tenfold."""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.formatting import format_duration, format_ratio, print_table
from benchmarks.timing import measure_time
from nbshake import Folds, make_folds, simulate
from tests.support.generators import generate_problem


def measure_peak_memory(function: Callable[[], object]) -> int:
    """Return the peak bytes that `function` allocates. tracemalloc cannot see the kernels, which allocate nothing."""
    tracemalloc.start()
    function()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes


def prepare_simulation(row_count: int, model_count: int = 10, run_count: int = 1000) -> Callable[[], pd.DataFrame]:
    y_true, models = generate_problem("binary_scores", row_count, model_count)
    data = pd.DataFrame({"y": y_true})
    return lambda: simulate(data, truth="y", pred=models, metric="auc", runs=run_count).summary()


def prepare_sparse_folds(row_count: int) -> Callable[[], Folds]:
    """Prepare a `make_folds` call on 1,000 labels with Zipf-like frequencies, three draws per row."""
    label_weights = 1 / np.arange(10, 1010)
    label_indices = np.random.default_rng(0).choice(1000, 3 * row_count, p=label_weights / label_weights.sum())
    row_indices = np.arange(3 * row_count) // 3
    matrix = sparse.csr_array((np.ones(3 * row_count, bool), (row_indices, label_indices)), (row_count, 1000))
    return partial(make_folds, pd.DataFrame(index=range(row_count)), stratify=matrix)


def measure_cases(row_count: int) -> Iterator[list[str]]:
    base_simulation = prepare_simulation(row_count)
    for name, run_base, run_scaled in (
        (f"AUC, {10 * row_count:,} rows", base_simulation, prepare_simulation(10 * row_count)),
        ("AUC, 100 models", base_simulation, prepare_simulation(row_count, model_count=100)),
        ("AUC, 10,000 runs", base_simulation, prepare_simulation(row_count, run_count=10_000)),
        (
            f"Folds, {5 * row_count:,} rows x 1,000 labels",
            prepare_sparse_folds(row_count // 2),
            prepare_sparse_folds(5 * row_count),
        ),
    ):
        base_seconds = measure_time(run_base).seconds
        scaled_seconds, result = measure_time(run_scaled)
        yield [
            f"{name} ({result.off} violations)" if isinstance(result, Folds) else name,
            format_duration(base_seconds),
            format_duration(scaled_seconds),
            format_ratio(scaled_seconds / base_seconds),
            f"{measure_peak_memory(run_scaled) / 1e6:,.0f} MB",
        ]


def run_benchmark(quick: bool) -> None:
    header = ["", "At a tenth of the size", "At full size", "Time ratio", "Peak memory"]
    print_table(header, measure_cases(row_count=2000 if quick else 200_000))
