"""Wall-clock timing."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple


class Timing(NamedTuple):
    """The minimum time of repeated calls, and the last call's return value."""

    seconds: float
    result: Any


def measure_time(function: Callable[[], Any], repeat_count: int = 3) -> Timing:
    """Call `function` `repeat_count` times. Taking the minimum excludes compilation when `repeat_count` exceeds 1."""
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start_time)
    return Timing(min(durations), result)
