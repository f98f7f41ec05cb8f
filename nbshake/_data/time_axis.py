"""The rows' times, encoded."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nbshake._typing import IntArray

_MAX_GROUP_DELAY = 0.05  # of the data's length: the mean time from a group's first row to its others


@dataclass(frozen=True, eq=False)
class TimeAxis:
    """Row i has the time `values[codes[i]]`. `values` is sorted, and holds datetimes, timedeltas or numbers."""

    name: Hashable
    codes: IntArray
    values: pd.Index

    @classmethod
    def from_row_times(cls, name: Hashable, row_times: pd.Index) -> "TimeAxis":
        if not row_times.is_monotonic_increasing:
            codes, values = row_times.factorize(sort=True)
            return cls(name, codes, pd.Index(values))
        is_first = np.append(True, row_times[1:] != row_times[:-1])
        return cls(name, np.cumsum(is_first) - 1, row_times[is_first])

    def find_first_codes(self, group_codes: IntArray) -> IntArray:
        """Return, for each row, the earliest time code of its group."""
        return pd.Series(self.codes).groupby(group_codes).transform("min").to_numpy()

    def has_long_groups(self, group_codes: IntArray) -> bool:
        """Whether the groups span too much of the data for a period to contain them."""
        return bool((self.codes - self.find_first_codes(group_codes)).mean() > _MAX_GROUP_DELAY * len(self.values))

    def take(self, indices: IntArray) -> "TimeAxis":
        """Select rows, and drop the time values that they lack."""
        used_codes, codes = np.unique(self.codes[indices], return_inverse=True)
        return TimeAxis(self.name, codes, self.values[used_codes])


@dataclass(frozen=True, eq=False)
class LabelIntervals:
    """Each row's closed interval from its time to its `label_end`, as numbers on one scale."""

    starts: np.ndarray
    ends: np.ndarray

    def find_overlaps(self, is_selected: np.ndarray) -> np.ndarray:
        """Return a mask of the rows that overlap the selected rows' span, from first start to latest end."""
        return np.asarray((self.ends >= self.starts[is_selected].min()) & (self.starts <= self.ends[is_selected].max()))
