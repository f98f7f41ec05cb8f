"""The `time` of a simulation: named or inherited, and checked against the other arguments."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nbshake._data.time_axis import TimeAxis
from nbshake._data.times import read_time_axis
from nbshake._diagnostics import InputError, format_value
from nbshake._folds.inheritance import find_inherited_times
from nbshake._metrics.evaluation_data import EvaluationData
from nbshake._typing import IntArray

_MIN_VALUE_COUNT = 3


@dataclass(frozen=True)
class BoardTimes:
    axis: TimeAxis
    is_inherited: bool

    @property
    def description(self) -> str:
        origin = "; inherited from the time splits, which time=False overrides" if self.is_inherited else ""
        name = format_value(self.axis.name)
        return f"are consecutive later periods of {name} ({len(self.axis.values):,} time values seen{origin})"

    def build_error(self, reason: str, alternative: str) -> InputError:
        """`alternative` is the way out that keeps the time."""
        subject = "time, which the predictions bring from their time splits," if self.is_inherited else "time"
        removal = "pass time=False" if self.is_inherited else "leave out time"
        return InputError(f"{subject} {reason}. {alternative}, or {removal} to treat the periods as independent.")

    def align_groups(self, group_codes: IntArray) -> TimeAxis:
        """Move each group to its first time value, so that boards of whole time values hold whole groups."""
        if self.axis.has_long_groups(group_codes):
            raise self.build_error(
                "makes each board a later period, which cannot hold whole groups that span much of the data",
                "If the same groups continue in the test set, pass group=False",
            )
        first_codes = self.axis.find_first_codes(group_codes)
        return replace(self.axis, codes=first_codes).take(np.arange(len(first_codes)))


def read_board_times(data: EvaluationData, time: Any, exclusive_options: dict[str, bool]) -> BoardTimes | None:
    """`exclusive_options` tells, for each option that cannot be combined with time, whether the call uses it."""
    if time is False:
        return None
    axis = (
        find_inherited_times(data.models)
        if time is None
        else read_time_axis(data.table, data.rows.restrict_columns(time, "time"))
    )
    if axis is None:
        return None
    times = BoardTimes(axis, is_inherited=time is None)
    for option, is_used in exclusive_options.items():
        if is_used:
            raise times.build_error(
                f"makes each board a whole later period, which excludes {option}", f"Remove {option}"
            )
    if len(axis.values) < _MIN_VALUE_COUNT:
        raise times.build_error(
            f"needs {_MIN_VALUE_COUNT} or more time values, and {format_value(axis.name)} has {len(axis.values)}",
            "Use a finer column",
        )
    return times
