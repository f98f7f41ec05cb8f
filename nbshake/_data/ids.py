"""Id columns: finding them, and joining two tables on them."""

from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from nbshake._data.encoding import combine_codes, encode_column, is_numeric, normalize_key, to_dense_series
from nbshake._data.id_index import IdIndex
from nbshake._data.table import Table, is_saved_index
from nbshake._diagnostics import InputError, format_count, format_value

IdColumns = dict[Hashable, Hashable]  # each id column of the data, and its name in the source
ColumnPairs = list[tuple[pd.Series, pd.Series]]


class RepeatedIdsError(InputError):
    """A type of its own, because predictions in long form raise it and get a more specific hint."""


def _has_id_dtype(column: pd.Series) -> bool:
    first = column.iloc[0]
    return column.dtype.kind not in "fb" and pd.api.types.is_hashable(first) and not isinstance(first, float)


def _get_id_index(data: Table, name: Hashable) -> IdIndex | None:
    """Return the column's cached index, or None if the column is not an id."""
    if name not in data.id_indexes:
        data.id_indexes[name] = None
        if data.columns.count(name) < 2 and not is_saved_index(name) and _has_id_dtype(column := data.get_column(name)):
            with suppress(TypeError):  # a later cell holds a list
                if to_dense_series(column.iloc[:64]).is_unique and (id_index := IdIndex(column)).is_unique:
                    data.id_indexes[name] = id_index
    return data.id_indexes[name]


def is_id_column(data: Table, name: Hashable) -> bool:
    """Return whether the column is unique, and is neither floats nor a saved index."""
    return _get_id_index(data, name) is not None


def describe_row(data: Table, row_index: Any, excluded_columns: Collection[Hashable] = ()) -> str:
    """Identify a row for an error message: by id if the data has one, otherwise by index label."""
    for name in data.index_levels + data.columns[:5]:
        if name not in excluded_columns and is_id_column(data, name):
            return f"{name} {format_value(data.get_column(name).iloc[row_index])}"
    return f"index {format_value(data.index[row_index])}"


def find_id_columns(data: Table, source: Table, on: Any, excluded_columns: Collection[Hashable]) -> IdColumns:
    """Return the columns to join on: `on`, or else the shared columns that are unique in `data`."""
    if source.is_bare:
        return {}
    if on is not None:
        return _resolve_on(data, source, on, excluded_columns)
    shared = {
        name: source_name
        for source_name in source.index_levels + (source.columns if source.is_frame else [])
        if (name := data.find_column(source_name)) is not None
        and name not in excluded_columns
        and not is_saved_index(name)
    }
    id_columns = {name: shared[name] for name in shared if is_id_column(data, name)}
    if not id_columns and 2 <= len(shared) <= 6:
        composite = {name: shared[name] for name in shared if _has_id_dtype(data.get_column(name))}
        if len(composite) > 1 and not data.get_columns(list(composite)).duplicated().any():
            id_columns = composite
    if set(source.columns) <= set(id_columns.values()):  # with no other column, these are the values, not ids
        return {name: level for name, level in id_columns.items() if level in source.index_levels}
    return id_columns


def _resolve_on(data: Table, source: Table, on: Any, excluded_columns: Collection[Hashable]) -> IdColumns:
    if isinstance(on, Mapping):
        return {
            data.require_columns(left, "on")[0]: source.require_columns(right, "on")[0] for left, right in on.items()
        }
    id_columns: IdColumns = {}
    for token in on if isinstance(on, list | tuple) else [on]:
        left, right = data.find_column(token), source.find_column(token)
        if left is None and right is not None:
            left = find_renamed_id_column(source.get_column(right), data, excluded_columns)
        elif left is not None and right is None:
            right = find_renamed_id_column(data.get_column(left), source, ())
        left = data.require_columns(token, "on")[0] if left is None else left
        if right is None and not source.is_frame:
            return {}
        id_columns[left] = source.require_columns(token, "on")[0] if right is None else right
    return id_columns


def find_renamed_id_column(column: pd.Series, table: Table, excluded_columns: Collection[Hashable]) -> Hashable | None:
    """Return the one id column of `table` that holds the ids of `column`, or None."""
    if not pd.api.types.is_hashable(column.iloc[0]):
        return None
    sample = set(map(normalize_key, column.iloc[:200].tolist()))
    min_overlap = min(len(sample), len(table)) * min(len(table) / len(column), 1) / 2
    candidates = [
        name
        for name in table.index_levels + table.columns
        if name not in excluded_columns
        and is_id_column(table, name)
        and len(sample.intersection(map(normalize_key, table.get_column(name).tolist()))) > min_overlap
    ]
    return candidates[0] if len(candidates) == 1 else None


def align_by_ids(data: Table, source: Table, id_columns: IdColumns) -> np.ndarray:
    """Return the position in `source` of each row of `data`."""
    pairs = [(data.get_column(left), source.get_column(right)) for left, right in id_columns.items()]
    id_indexes = [_get_id_index(data, name) for name in id_columns]
    first, *others = (index and index.locate(right) for index, (_, right) in zip(id_indexes, pairs, strict=True))
    if isinstance(first, np.ndarray) and all(np.array_equal(first, other) for other in others):  # type: ignore[arg-type]
        return first
    return _align_by_normalized_ids(data, source, pairs)


def _encode_jointly(left: pd.Series, right: pd.Series) -> np.ndarray:
    """Encode both columns end to end, so that equal ids get equal codes whatever their dtypes."""
    columns = [to_dense_series(left), to_dense_series(right)]
    kinds = {column.dtype.kind if isinstance(column.dtype, np.dtype) else "O" for column in columns}
    if kinds in ({"i"}, {"u"}, {"M"}):
        return np.asarray(pd.factorize(np.concatenate(columns))[0])
    return encode_column(pd.concat([column.astype(object) for column in columns]), sort=False).codes


def _align_by_normalized_ids(data: Table, source: Table, pairs: ColumnPairs) -> np.ndarray:
    """Join ids that span several columns or differ in dtype or whitespace, or raise the reason that prevents it."""
    columns = [_encode_jointly(*pair) for pair in pairs]
    codes = combine_codes(columns) if len(columns) > 1 else columns[0]
    left_codes, right_codes = np.split(codes, [len(data)])
    for side, (table, side_codes) in enumerate([(data, left_codes), (source, right_codes)]):
        if np.bincount(side_codes + 1, minlength=2)[1:].max() > 1:
            repeated = np.flatnonzero(pd.Series(side_codes).duplicated() & (side_codes >= 0))
            raise RepeatedIdsError(
                f"In {table.source_name}, an id is repeated in {format_count(len(repeated), 'row')}, first "
                f"{_format_id(pairs, side, repeated[0])}. Keep one row per id (drop_duplicates, or "
                "groupby(...).mean()), or name other id columns with on=."
            )
    position_by_code = np.full(codes.max() + 2, -1)
    position_by_code[right_codes] = np.arange(len(right_codes))
    position_by_code[-1] = -1  # a missing id matches nothing
    indices = position_by_code[left_codes]
    if len(absent := np.flatnonzero(indices < 0)):
        raise InputError(
            f"{format_count(len(absent), 'id')} of the {len(data):,} in {data.source_name} "
            f"{'is' if len(absent) == 1 else 'are'} missing from {source.source_name}, first "
            f"{_format_id(pairs, 0, absent[0])}. {_explain_missing_ids(data, source, pairs, indices >= 0)}"
        )
    return indices


def _format_id(pairs: ColumnPairs, side: int, row_index: Any) -> str:
    return ", ".join(f"{pair[side].name} {format_value(pair[side].iloc[row_index])}" for pair in pairs)


def _describe_id_type(column: pd.Series) -> str:
    return {"f": "floats", "M": "dates"}.get(column.dtype.kind, "numbers" if is_numeric(column) else "text")


def _explain_missing_ids(data: Table, source: Table, pairs: ColumnPairs, is_matched: np.ndarray) -> str:
    for left, right in pairs:
        if _describe_id_type(left) != _describe_id_type(right) and not right.hasnans:
            left_type, right_type = (f"{_describe_id_type(column)} ({column.dtype})" for column in (left, right))
            return (
                f"The ids are {left_type} in {data.source_name} and {right_type} in {source.source_name}, such as "
                f"{format_value(right.iloc[0])}. Read both files with dtype={{{format_value(left.name)}: str}}."
            )
    for name in data.columns[:50] if is_matched.any() else []:
        if data.columns.count(name) == 1 and pd.api.types.is_hashable(data.get_column(name).iloc[0]):
            encoded = encode_column(data.get_column(name), sort=False)
            code = encoded.codes[np.argmax(is_matched)]
            if code >= 0 and np.array_equal(encoded.codes == code, is_matched):
                value = encoded.values[code]
                return (
                    f"It has only the rows whose {format_value(name)} is {format_value(value)}. Keep those rows of "
                    f"the data; in a magic, add --where {name}={value}."
                )
    return "Predict those rows too, or drop them from the data."
