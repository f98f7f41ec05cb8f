"""The overhead of `run_folds` and `%%folds` with an empty model, against a hand-written `iloc` loop."""

import io
import tempfile
import tracemalloc
from collections.abc import Callable
from contextlib import redirect_stdout

import numpy as np
import pandas as pd
from IPython.core.interactiveshell import InteractiveShell

from benchmarks.formatting import print_table
from benchmarks.timing import measure_time
from nbshake import load_ipython_extension, run_folds

COLUMN_COUNT = 50
SPLIT_COUNT = 5


def generate_frame(row_count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((row_count, COLUMN_COUNT))).add_prefix("x")
    return frame.assign(fold=rng.permutation(row_count) % SPLIT_COUNT)


def predict_zeros(train: pd.DataFrame, valid: pd.DataFrame) -> np.ndarray:
    return np.zeros(len(valid))


def run_plain_loop(data: pd.DataFrame) -> np.ndarray:
    oof = np.full(len(data), np.nan)
    for fold in range(SPLIT_COUNT):
        is_valid = data["fold"].to_numpy() == fold
        valid_rows = np.flatnonzero(is_valid)
        oof[valid_rows] = predict_zeros(data.iloc[np.flatnonzero(~is_valid)], data.iloc[valid_rows])
    return oof


def measure_peak_megabytes(function: Callable[[], object]) -> float:
    tracemalloc.start()
    function()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes / 1e6


def run_benchmark(quick: bool) -> None:
    data = generate_frame(20_000 if quick else 1_000_000)
    shell = InteractiveShell.instance()
    load_ipython_extension(shell)
    shell.user_ns.update(data=data, predict_zeros=predict_zeros)
    cache_root = tempfile.TemporaryDirectory()

    def run_cached(cache_directory: str) -> object:
        return run_folds(data, predict_zeros, cache_directory=cache_directory).oof

    loops: dict[str, Callable[[], object]] = {
        "`iloc` loop": lambda: run_plain_loop(data),
        "`run_folds`": lambda: run_folds(data, predict_zeros).oof,
        "`%%folds`": lambda: shell.run_cell_magic("folds", "data --oof oof", "predict_zeros(train, valid)"),
        "`run_folds`, empty cache": lambda: run_cached(tempfile.mkdtemp(dir=cache_root.name)),
        "`run_folds`, full cache hit": lambda: run_cached(cache_root.name),
    }
    with redirect_stdout(io.StringIO()), cache_root:
        run_cached(cache_root.name)
        seconds = {name: measure_time(loop).seconds for name, loop in loops.items()}
        peaks = {name: measure_peak_megabytes(loop) for name, loop in loops.items()}
    baseline_seconds = seconds["`iloc` loop"]
    print_table(
        [f"{len(data):,} generated rows x {COLUMN_COUNT}, {SPLIT_COUNT} folds", "Seconds", "Ratio", "Peak MB"],
        (
            [name, f"{seconds[name]:.2f}", f"{seconds[name] / baseline_seconds:.2f}", f"{peaks[name]:.0f}"]
            for name in loops
        ),
    )
