"""Time purged splits with `label_end`, made and iterated, against purgedcv's `PurgedKFold`, on generated rows."""

import numpy as np
import pandas as pd

from benchmarks.timing import measure_time
from nbshake import make_folds

_SPLIT_COUNT = 5


def run_benchmark(quick: bool) -> None:
    from purgedcv import PurgedKFold

    row_count = 20_000 if quick else 1_000_000
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"time": pd.date_range("2020-01-01", periods=row_count, freq="min")})
    # Labels end between time values, where purgedcv's half-open intervals and closed ones agree.
    data["label_end"] = data["time"] + pd.to_timedelta(rng.integers(1, 600, row_count) * 60 + 30, unit="s")

    def split_with_nbshake() -> list[tuple[np.ndarray, np.ndarray]]:
        return list(make_folds(data, _SPLIT_COUNT, time="time", scheme="purged", label_end="label_end").split())

    def split_with_purgedcv() -> list[tuple[np.ndarray, np.ndarray]]:
        splitter = PurgedKFold(_SPLIT_COUNT, prediction_times=data["time"], evaluation_times=data["label_end"])
        return list(splitter.split(data))

    timing = measure_time(split_with_nbshake)
    peer_timing = measure_time(split_with_purgedcv, 1)
    are_equal = all(
        np.array_equal(indices, peer_indices)
        for split, peer_split in zip(timing.result, peer_timing.result, strict=True)
        for indices, peer_indices in zip(split, peer_split, strict=True)
    )
    ratio = peer_timing.seconds / timing.seconds
    print("| Rows | nbshake | purgedcv | Ratio | Same splits |\n|---|---|---|---|---|")
    print(f"| {row_count:,} | {timing.seconds:.3f} s | {peer_timing.seconds:.2f} s | {ratio:.0f}x | {are_equal} |\n")
