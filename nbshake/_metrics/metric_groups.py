"""The groups of `Metric(group_by=)`."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nbshake._data.columns import select_columns
from nbshake._data.encoding import combine_codes, encode_column
from nbshake._data.groups import merge_groups
from nbshake._data.ids import describe_row
from nbshake._data.table import Table
from nbshake._diagnostics import InputError, format_count, format_value, format_values
from nbshake._metrics.metric import Metric
from nbshake._typing import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class MetricGroups:
    """Each row's group, numbered from 0 with no gaps.

    `has_group_weights` is true if the row weights vary between groups only, and so weight the mean over groups.
    """

    names: list[Hashable]
    codes: IntArray
    has_group_weights: bool = False

    @cached_property
    def sizes(self) -> IntArray:
        return np.bincount(self.codes)

    @property
    def count(self) -> int:
        return len(self.sizes)

    @cached_property
    def starts(self) -> IntArray:
        """Group g has the rows `order[starts[g] : starts[g + 1]]`."""
        return np.append(0, self.sizes.cumsum())

    @cached_property
    def order(self) -> IntArray:
        return np.argsort(self.codes.astype(np.min_scalar_type(self.count)), kind="stable")

    @cached_property
    def first_rows(self) -> IntArray:
        return self.order[self.starts[:-1]]

    @property
    def description(self) -> str:
        mean = "weighted mean" if self.has_group_weights else "mean"
        return f"the {mean} over {format_count(self.count, 'group')} of {format_values(self.names)}"

    def get_rows(self, first_group: int, stop_group: int) -> IntArray:
        return self.order[self.starts[first_group] : self.starts[stop_group]]

    def is_constant_within(self, values: np.ndarray) -> bool:
        return np.array_equal(values[self.first_rows][self.codes], values)

    def subdivide(self, codes: IntArray) -> "MetricGroups":
        """Return the nonempty intersections of the groups with the values of `codes`."""
        return replace(self, codes=combine_codes([self.codes, codes]))

    def merge(self, codes: IntArray) -> IntArray:
        """Return the finest grouping that divides neither these groups nor those of `codes`."""
        return codes if self.is_constant_within(codes) else merge_groups([codes, self.codes])


def read_metric_groups(table: Table, metric: Metric, row_weights: FloatArray) -> MetricGroups | None:
    if metric.group_by is None:
        return None
    names = [name for token in metric.group_by_names for name in table.require_columns(token, "group_by")]
    columns = []
    for name in names:
        codes = encode_column(select_columns(table, name, "group_by").frame.iloc[:, 0], sort=False).codes
        if len(missing_rows := np.flatnonzero(codes < 0)):
            raise InputError(
                f"group_by: column {format_value(name)} is missing in {format_count(len(missing_rows), 'row')}, "
                f"first at {describe_row(table, missing_rows[0], [])}. Drop those rows, or fill in their group."
            )
        columns.append(codes)
    groups = MetricGroups(names, combine_codes(columns))
    return (
        replace(groups, has_group_weights=True)
        if np.ptp(row_weights) and groups.is_constant_within(row_weights)
        else groups
    )
