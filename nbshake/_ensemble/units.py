"""The independent units of the fitted rows: rows, groups or periods."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from nbshake._data.columns import select_columns
from nbshake._data.groups import merge_groups, read_groups
from nbshake._data.provenance import RowGroups
from nbshake._data.time_axis import TimeAxis
from nbshake._data.times import read_time_axis
from nbshake._diagnostics import InputError, format_count, format_value, format_values
from nbshake._folds.inheritance import find_inherited_groups, find_inherited_times
from nbshake._metrics.evaluation_data import EvaluationData
from nbshake._metrics.metric_groups import MetricGroups
from nbshake._typing import IntArray

_PERIOD_COUNT = 16  # long enough periods to be nearly independent, and enough of them to resample


@dataclass(frozen=True)
class Units:
    groups: RowGroups | None
    times: TimeAxis | None

    @property
    def codes(self) -> IntArray | None:
        """Each row's unit, or None if rows are units. With both, a group belongs to the period of its first row."""
        if self.times is None:
            return None if self.groups is None else self.groups.codes
        periods = self.times.codes * min(_PERIOD_COUNT, len(self.times.values)) // len(self.times.values)
        if self.groups is None:
            return periods
        periods = pd.factorize(pd.Series(periods).groupby(self.groups.codes).transform("min"))[0]
        return periods if periods.max() >= _PERIOD_COUNT // 2 else self.groups.codes

    @property
    def description(self) -> str:
        parts = [] if self.times is None else [f"periods of {format_value(self.times.name)}"]
        if self.groups is not None:
            parts.append(f"whole groups of {format_values(self.groups.names)}")
        return f"The expected score resamples {' and '.join(parts) or 'rows'}."


def _merge_metric_groups(groups: RowGroups | None, metric_groups: MetricGroups) -> RowGroups:
    if groups is None:
        return RowGroups.from_codes(metric_groups.names, metric_groups.codes)
    codes = metric_groups.merge(groups.codes)
    if codes.max() < 1 < metric_groups.count:
        raise InputError(
            f"The groups of {format_values(groups.names)} cross those of group_by, so keeping both whole leaves 1 "
            "group. Pass group=False, or a group that contains whole groups of group_by."
        )
    return RowGroups.from_codes(list(dict.fromkeys([*groups.names, *metric_groups.names])), codes)


def read_units(data: EvaluationData, group: Any, time: Any) -> Units:
    """None inherits from the predictions, and False means independent."""
    groups = times = None
    if group is None and (inherited := find_inherited_groups(data.models)) is not None:
        groups = inherited.groups
    elif group is not None and group is not False:
        selection = select_columns(data.table, data.rows.restrict_columns(group, "group"), "group")
        groups = RowGroups.from_codes(
            selection.names, merge_groups([column.codes for column in read_groups(selection)])
        )
    if data.groups is not None:
        groups = _merge_metric_groups(groups, data.groups)
    if time is None:
        times = find_inherited_times(data.models)
    elif time is not False:
        times = read_time_axis(data.table, data.rows.restrict_columns(time, "time"))
    units = Units(groups, times)
    codes = units.codes
    if (unit_count := len(data.table) if codes is None else int(codes.max()) + 1) < 2:
        noun = "row" if codes is None else "group" if times is None else "period"
        raise InputError(f"The data has {format_count(unit_count, noun)}, and the score on new rows needs 2 or more.")
    return units
