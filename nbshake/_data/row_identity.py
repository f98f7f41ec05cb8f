"""Identify a table's rows by value, so that they can be found after a sort, a filter or a reset of the index."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nbshake._data.encoding import combine_codes, to_dense_series
from nbshake._data.table import Table, is_saved_index

_PROBE_ROW_COUNT = 256
_PROBE_EDGE_COLUMN_COUNT = 50
_MIN_KEY_COUNT = 4
_MAX_KEY_COUNT = 32

Columns = dict[Hashable, pd.Series]


class UnidentifiedRowsError(Exception):
    """A table shares columns with a `RowIdentity`, but they do not determine its rows.

    `is_reordered` is true if a column holds the recorded values in another order.
    """

    def __init__(self, is_reordered: bool) -> None:
        self.is_reordered = is_reordered


@dataclass(frozen=True, eq=False)
class RowIdentity:
    """A table's index, its most distinctive columns in full (`keys`), and a few rows of the others (`probe`)."""

    index: pd.Index
    keys: Columns
    probe: Columns

    @classmethod
    def from_table(cls, table: Table) -> "RowIdentity":
        """Record the rows of `table`, with enough key columns to make an accidental duplicate unlikely."""
        edge_columns = table.columns[:_PROBE_EDGE_COLUMN_COUNT] + table.columns[-_PROBE_EDGE_COLUMN_COUNT:]
        names = [name for name in dict.fromkeys(table.index_levels + edge_columns) if not is_saved_index(name)]
        probe = _read_probe(table, names)
        distinct_counts = {name: len(column.unique()) for name, column in probe.items()}
        probe = {name: column for name, column in probe.items() if distinct_counts[name] > 1}
        keys: Columns = {}
        missing_bits = 2 * np.log2(len(table)) + 8
        for name in sorted(probe, key=distinct_counts.__getitem__, reverse=True)[:_MAX_KEY_COUNT]:
            if missing_bits <= 0 and len(keys) >= _MIN_KEY_COUNT:
                break
            keys[name] = _read_column(table, name).copy()
            missing_bits -= np.log2(distinct_counts[name])
        return cls(table.index, keys, probe)

    def has_same_order(self, other: "RowIdentity") -> bool:
        """Whether both records describe the same rows in the same order."""
        if other is self:
            return True
        try:
            indices = self.find_rows(Table(pd.DataFrame(other.keys).set_axis(other.index), "the data"))
        except UnidentifiedRowsError:
            return len(other.index) == len(self.index) and self._matches_probe(other.probe)
        return indices is None or np.array_equal(indices, np.arange(len(self.index)))

    def find_rows(self, table: Table) -> np.ndarray | None:
        """Return the recorded position of each row of `table`, or None if it shares no column with the record.

        Columns that were transformed since the record are ignored. Raises `UnidentifiedRowsError`.
        """
        names = [name for name in self.probe if table.columns.count(name) == 1 or name in table.index_levels]
        if not names:
            return None
        row_count = len(self.index)
        positions = np.arange(row_count)
        columns = {name: _read_column(table, name) for name in names if name in self.keys}
        if (
            (table.index.equals(self.index) or (is_default_index(table.index) and len(table) == row_count))
            and all(column.equals(self.keys[name]) for name, column in columns.items())
            and (len(columns) == len(self.keys) or self._matches_probe(_read_probe(table, names)))
        ):
            return positions
        encoded = (_encode_jointly(self.keys[name], column) for name, column in columns.items())
        codes = [column for column in encoded if column is not None]
        unmoved = [column for column in codes if np.array_equal(column[:row_count], column[row_count:])]
        for subset in _iterate_key_subsets(codes):
            if (indices := _join_codes(subset, row_count)) is not None:
                return indices
        if (indices := self._match_index(table.index)) is not None and (
            all(np.array_equal(column[indices], column[row_count:]) for column in codes)
        ):
            return indices
        is_reordered = len(unmoved) < len(codes) and any(
            np.array_equal(np.sort(column[:row_count]), np.sort(column[row_count:]))
            for column in codes
            if not np.array_equal(column[:row_count], column[row_count:])
        )
        if len(table) == row_count and not is_reordered and self._matches_probe(_read_probe(table, names)):
            return positions
        raise UnidentifiedRowsError(is_reordered)

    def _match_index(self, index: pd.Index) -> np.ndarray | None:
        if is_default_index(index) or not self.index.is_unique or index.nlevels != self.index.nlevels:
            return None
        indices = self.index.get_indexer(index)
        return np.asarray(indices) if indices.min() >= 0 else None

    def _matches_probe(self, probe: Columns) -> bool:
        """Whether unchanged probe columns confirm the order. A sorted or nearly constant column survives a shuffle."""
        shared = [name for name in probe if name in self.probe]
        unchanged = [name for name in shared if np.array_equal(probe[name].astype(str), self.probe[name].astype(str))]
        codes = [pd.factorize(probe[name], use_na_sentinel=False)[0] for name in unchanged]
        return len(unchanged) == len(shared) or any((np.diff(column) < 0).sum() >= 5 for column in codes)


def is_default_index(index: pd.Index) -> bool:
    """Whether `index` is 0..n-1, which carries no information about rows."""
    return bool(index.nlevels == 1 and index.equals(pd.RangeIndex(len(index))))


def _read_column(table: Table, name: Hashable) -> pd.Series:
    column = to_dense_series(table.get_column(name))
    has_positions = isinstance(column.index, pd.RangeIndex) and column.index.start == 0 and column.index.step == 1
    return column if has_positions else column.reset_index(drop=True)


def _read_probe(table: Table, names: list[Hashable]) -> Columns:
    sample = table.take(np.linspace(0, len(table) - 1, min(len(table), _PROBE_ROW_COUNT)).astype(np.intp))
    if not sample.is_foreign and not sample.index_levels:  # one reset is faster than one per column
        sample = Table(sample.source.reset_index(drop=True), sample.source_name)
    probe = {}
    for name in names:
        if table.columns.count(name) <= 1:
            with suppress(TypeError, NotImplementedError):  # a column of containers is unhashable
                column = _read_column(sample, name)
                if column.dtype.kind not in "biuf":
                    pd.factorize(column)
                probe[name] = column
    return probe


def _encode_jointly(recorded: pd.Series, current: pd.Series) -> np.ndarray | None:
    """Encode `recorded` followed by `current`. Return None if `current` has a value that was not recorded."""
    parts = [recorded, current]
    if recorded.dtype != current.dtype and not {recorded.dtype.kind, current.dtype.kind} <= set("iuf"):
        parts = [part.astype(object) for part in parts]
    try:
        codes = pd.factorize(pd.concat(parts, ignore_index=True), use_na_sentinel=False)[0]
    except (TypeError, NotImplementedError):
        return None
    return np.asarray(codes) if codes.max() == codes[: len(recorded)].max() else None


def _iterate_key_subsets(codes: list[np.ndarray]) -> Iterator[list[np.ndarray]]:
    """Yield all key columns, then all but one: a renumbered id or a new fold column contradicts the others."""
    if codes:
        yield codes
    if 2 < len(codes) <= 8:
        yield from (codes[:index] + codes[index + 1 :] for index in range(len(codes)))


def _join_codes(codes: list[np.ndarray], row_count: int) -> np.ndarray | None:
    # Codes are numbered by first appearance, so unique recorded rows get their own positions as codes.
    combined = combine_codes(codes)
    is_exact = combined[row_count - 1] == combined.max() == row_count - 1
    return combined[row_count:] if is_exact else None
