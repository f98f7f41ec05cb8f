"""Maps time values to chart coordinates."""

from typing import Any

import numpy as np
import pandas as pd

from nbshake._reporting.chart_data import Axis, build_axis, compute_axis_limits, truncate_text
from nbshake._typing import FloatArray

_DAY = pd.Timedelta(days=1)
# Candidate tick spacings, finest first: the pandas frequency, its approximate length in days, and the label format.
_CALENDAR_STEPS = [
    *((f"{count}s", count / 86_400, "%H:%M:%S") for count in (1, 2, 5, 15, 30)),
    *((f"{count}min", count / 1440, "%H:%M") for count in (1, 2, 5, 15, 30)),
    *((f"{count}h", count / 24, "%m-%d %H:%M") for count in (1, 2, 3, 6, 12)),
    *((f"{count}D", count, "%Y-%m-%d") for count in (1, 2, 4, 7, 14)),
    *((f"{count}MS", 30.4 * count, "%Y-%m") for count in (1, 2, 3, 6)),
    *((f"{count}YS", 365.25 * count, "%Y") for count in (1, 2, 5, 10, 20, 50, 100)),
]


def format_times(times: pd.Index) -> list[str]:
    """Format `times` with one precision, omitting the time of day if it is always midnight."""
    return list((times.tz_localize(None) if isinstance(times, pd.DatetimeIndex) else times).astype(str))


class TimeScale:
    """A linear scale over `times`. Datetimes map to days since the earliest, timedeltas to days, numbers to floats."""

    def __init__(self, times: pd.Index) -> None:
        self._times = times

    def to_positions(self, times: Any) -> FloatArray:
        times = pd.Index(times)
        if isinstance(times, pd.DatetimeIndex):
            times = times - self._times.min()
        return np.asarray(times / _DAY if isinstance(times, pd.TimedeltaIndex) else times, dtype=float)

    def build_axis(self, name: object, max_tick_count: int = 4) -> Axis:
        """Build an axis that spans the times, with the ticks of datetimes on calendar boundaries."""
        label = "time" if name is None else truncate_text(name)
        limits = compute_axis_limits(self.to_positions(self._times))
        if isinstance(self._times, pd.TimedeltaIndex):
            return build_axis(f"{label} (days)", *limits)
        if not isinstance(self._times, pd.DatetimeIndex):
            return build_axis(label, *limits, is_integer=self._times.dtype.kind in "iu")
        return Axis(label, limits, self._build_calendar_ticks(max_tick_count))

    def _build_calendar_ticks(self, max_tick_count: int) -> dict[float, str]:
        start = self._times.min()
        # Wall-clock times, because a calendar boundary may be ambiguous or nonexistent in a time zone.
        first = start.tz_localize(None)
        last = first + (self._times.max() - start)
        min_step = (last - first) / _DAY / max_tick_count
        frequency, step, label_format = next(
            (entry for entry in _CALENDAR_STEPS if entry[1] > min_step), _CALENDAR_STEPS[-1]
        )
        ticks = pd.date_range(first.ceil(frequency if step < 1 else "D"), last, freq=frequency)
        if ticks.empty:
            return {0.0: str(first)}
        return {float((tick - first) / _DAY): tick.strftime(label_format) for tick in ticks}
