"""The one row aligner, for `pred`, column arguments and the value of a fold."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from nbshake._data.encoding import encode_column, is_numeric, to_numbers
from nbshake._data.ids import align_by_ids, find_id_columns
from nbshake._data.provenance import find_recorded_rows
from nbshake._data.row_identity import is_default_index
from nbshake._data.table import Table, is_saved_index
from nbshake._diagnostics import InputError, format_count, format_value, format_values

_POSITION_HINT = "If the rows are already in the same order, pass a bare array (.to_numpy())."
_MAX_CHECKED_COLUMNS = 5


@dataclass(frozen=True)
class RowAlignment:
    """`indices` holds each data row's position in the source, and is None if the order is the same."""

    indices: np.ndarray | None
    description: str
    id_columns: list[Hashable] = field(default_factory=list)  # as the source names them
    is_positional: bool = False  # the source has no row labels
    is_moved: bool = False  # the data no longer has the recorded rows in the recorded order

    def apply[Rows: (pd.Series, pd.DataFrame)](self, values: Rows) -> Rows:
        """Return the source's `values` in the data's row order."""
        return values if self.indices is None else values.take(self.indices)


def align_rows(
    data: Table, source: Table, *, on: Any = None, excluded_columns: Collection[Hashable] = ()
) -> RowAlignment:
    """Pair each row of `data` with a row of `source`, by the first rule that applies, or raise `InputError`.

    `excluded_columns` are columns of `data`, such as the truth, whose namesakes in `source` may be predictions.
    """
    if id_columns := find_id_columns(data, source, on, excluded_columns):
        indices = align_by_ids(data, source, id_columns)
        is_same_order = len(source) == len(data) and (np.diff(indices) > 0).all()
        description = f"joined on {format_values(list(id_columns))}"
        return RowAlignment(None if is_same_order else indices, description, list(id_columns.values()))
    if (recorded_indices := find_recorded_rows(data, source)) is not None:
        is_unmoved = np.array_equal(recorded_indices, np.arange(len(source)))
        description = "by the rows that %%folds recorded"
        return RowAlignment(None if is_unmoved else recorded_indices, description, is_moved=not is_unmoved)
    is_data_default, is_source_default = is_default_index(data.index), is_default_index(source.index)
    is_same_length = len(source) == len(data)
    if source.is_bare or (is_data_default and is_source_default) or source.index.equals(data.index):
        if not is_same_length:
            raise InputError(
                f"There are {_format_lengths(data, source)}, and no id to join them by. Give one value per row, or "
                "a frame with the id column."
            )
        if not source.is_bare and not (source.index.is_(data.index) and source.index.is_unique):
            _check_not_permuted(data, source, excluded_columns)
        return RowAlignment(None, "by position" if source.is_bare else "by index", is_positional=is_source_default)
    if (label_indices := _match_index(data.index, source.index)) is not None:
        if is_data_default or (is_source_default and is_same_length):
            return _choose_index_or_position(data, source, label_indices)
        alignment = RowAlignment(label_indices, "by index")
        _check_shared_columns(data, source, alignment, excluded_columns)  # an index may be reset and then filtered
        return alignment
    if is_source_default and is_same_length:
        _check_not_permuted(data, source, excluded_columns)
        return RowAlignment(None, "by position", is_positional=True)
    raise InputError(
        f"There is no id in {source.source_name}, and its index lacks, repeats or differs in type from labels of the "
        f"index of {data.source_name} ({_format_lengths(data, source)}). Keep the id column in both. {_POSITION_HINT}"
    )


def _format_lengths(data: Table, source: Table) -> str:
    return f"{format_count(len(source), 'row')} in {source.source_name} and {len(data):,} in {data.source_name}"


def _match_index(left: pd.Index, right: pd.Index) -> np.ndarray | None:
    """Return each left label's position in `right`, or None unless every one occurs there once."""
    if right.nlevels > left.nlevels:  # groupby(...).rolling and .apply prepend the group keys
        right = right.droplevel(list(range(right.nlevels - left.nlevels)))
    if right.nlevels != left.nlevels or not left.is_unique or not right.is_unique:
        return None
    indices = right.get_indexer(left)
    return np.asarray(indices) if indices.min() >= 0 else None


def _find_shared_columns(data: Table, source: Table) -> list[Hashable]:
    shared = (name for name in source.columns if data.find_column(name) is not None)
    return [name for name, _ in zip(shared, range(_MAX_CHECKED_COLUMNS), strict=False)]


def _choose_index_or_position(data: Table, source: Table, label_indices: np.ndarray) -> RowAlignment:
    """A default index may be a row label or the trace of `reset_index`, so only shared columns can decide."""
    by_index, by_position = RowAlignment(label_indices, "by index"), RowAlignment(None, "by position")
    if np.array_equal(label_indices, np.arange(len(source))):
        return by_position
    candidates = [by_index, by_position] if len(source) == len(data) else [by_index]
    confirmed = {}
    for name in _find_shared_columns(data, source) if source.is_frame else []:
        agreeing = [one for one in candidates if not count_differing_rows(data, source, name, one)]
        if len(agreeing) == 1:
            confirmed[agreeing[0].description] = agreeing[0]
    if len(confirmed) == 1:
        return confirmed.popitem()[1]
    labeled = source if is_default_index(data.index) else data
    raise InputError(
        f"The rows of {source.source_name} could go by index or by position, and the two differ: one side has the "
        f"default index 0, 1, 2, ... and {labeled.source_name} has {format_values(labeled.index[:3].tolist())}, ... "
        f"Keep the id column in both. If the index labels are right, reorder with .loc[data.index]. {_POSITION_HINT}"
    )


def _encode_pair(left: pd.Series, right: pd.Series) -> list[np.ndarray]:
    if is_numeric(left) and is_numeric(right):
        return [to_numbers(left, "pred"), to_numbers(right, "pred")]
    both = pd.concat([left.astype(object), right.astype(object)])
    both = both if pd.api.types.is_hashable(both.iloc[0]) else both.map(str)
    return np.split(encode_column(both, sort=False).codes, [len(left)])


def count_differing_rows(data: Table, source: Table, name: Hashable, alignment: RowAlignment) -> int:
    """Count the rows in which a column of both tables differs by more than a narrower dtype explains."""
    left, right = _encode_pair(data.get_column(data.find_column(name)), alignment.apply(source.get_column(name)))
    is_equal = np.isclose(left, right, 1e-3, 1e-6, equal_nan=True) if left.dtype.kind == "f" else left == right
    return int(np.count_nonzero(~is_equal))


def _check_not_permuted(data: Table, source: Table, excluded_columns: Collection[Hashable]) -> None:
    """Raise if a saved index or a shared column shows that the rows are not in the same order."""
    for name in filter(is_saved_index, source.columns):
        saved_index = pd.Index(source.get_column(name))
        is_moved = data.find_column(name) is None and not saved_index.equals(data.index)
        if is_moved and _match_index(data.index, saved_index) is not None:
            raise InputError(
                f"Column {format_value(name)} of {source.source_name} is a saved index, in another order than the "
                f"index of {data.source_name}. Reorder with .set_index({name!r}).loc[data.index]. {_POSITION_HINT}"
            )
    _check_shared_columns(data, source, RowAlignment(None, "by position"), excluded_columns)


def _check_shared_columns(
    data: Table, source: Table, alignment: RowAlignment, excluded_columns: Collection[Hashable]
) -> None:
    """Raise if a shared column holds the data's values, but in other rows than `alignment` pairs them with."""
    for name in _find_shared_columns(data, source):
        left, right = data.get_column(data.find_column(name)), source.get_column(name)
        if data.find_column(name) in excluded_columns or not pd.api.types.is_hashable(left.iloc[0]):
            continue
        if left.array.equals(alignment.apply(right).array):
            continue
        left_values, right_values = _encode_pair(left, right)
        if not (left_values[0] in right_values or np.isnan(left_values[0])):
            continue
        if not count_differing_rows(data, source, name, alignment):
            continue
        left_counts, right_counts = (pd.Series(side).value_counts(dropna=False) for side in (left_values, right_values))
        if (right_counts.reindex(left_counts.index) >= left_counts).all():
            raise InputError(
                f"Column {format_value(name)} has the same values in {data.source_name} and in {source.source_name}, "
                f"in another order, so the rows differ in order. Keep the id column in both. {_POSITION_HINT}"
            )
