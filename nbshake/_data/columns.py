"""Resolve a column argument: a name, a list of names, a range, or values with one entry per row."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nbshake._data.encoding import to_numbers
from nbshake._data.ids import describe_row
from nbshake._data.row_alignment import align_rows
from nbshake._data.table import Table
from nbshake._diagnostics import InputError, format_count, format_value

_SCALAR_TYPES = (str, bytes, int, float, np.generic, type(None), type(pd.NA))


@dataclass(frozen=True)
class ColumnSelection:
    values: Any  # a pandas frame, or a SciPy CSR array
    names: list[Hashable]
    source_columns: list[Hashable]  # the subset of `names` that are columns of the data

    @property
    def frame(self) -> pd.DataFrame:
        if sparse.issparse(self.values):
            return Table(self.values, "The matrix").get_columns(self.names)
        return self.values


def is_scalar(value: Any) -> bool:
    return isinstance(value, _SCALAR_TYPES)


def get_name_tokens(data: Table, spec: Any) -> list[Any] | None:
    """Return the names and ranges in `spec`, or None if it contains values instead."""
    if is_scalar(spec) or data.find_column(spec) is not None:
        return [spec]
    if isinstance(spec, pd.Index | np.ndarray) and spec.ndim == 1:
        if len(spec) == len(data) and (spec.dtype.kind not in "OUT" or len(spec) > len(data.columns)):
            return None
        if len(spec) != len(data) and not any(data.find_column(token) is not None for token in spec[:3].tolist()):
            return None
        spec = spec.tolist()
    if not isinstance(spec, list | tuple | type({}.keys())):
        return None
    if not all(is_scalar(token) or data.find_column(token) is not None for token in spec):
        return None
    if len(spec) == len(data):
        is_all_names = len(spec) <= len(data.columns) and all(data.expand_token(token) for token in spec)
        return list(spec) if is_all_names and len(set(spec)) == len(spec) else None
    if len(spec) > max(len(data.columns), 20) and data.expand_token(next(iter(spec))) is None:
        return None
    return list(spec)


def find_named_columns(data: Table, spec: Any) -> list[Hashable]:
    """Return the columns of `data` that `spec` names, if any."""
    tokens = [] if spec is None or isinstance(spec, bool) else get_name_tokens(data, spec) or []
    return [name for token in tokens for name in data.expand_token(token) or []]


def select_columns(data: Table, spec: Any, parameter_name: str) -> ColumnSelection:
    """Return the columns that `spec` names, or its own values aligned with the rows of `data`."""
    if (tokens := get_name_tokens(data, spec)) is not None:
        names = list(dict.fromkeys(name for token in tokens for name in data.require_columns(token, parameter_name)))
        if not names:
            raise InputError(f"{parameter_name} is an empty list. Name a column, or omit {parameter_name}.")
        frame = data.get_columns(names)
        _check_no_repeated_header(data, frame.iloc[:, 0])
        return ColumnSelection(frame, names, names)
    if sparse.issparse(spec) and spec.ndim == 2 and spec.shape[0] == len(data):
        return ColumnSelection(sparse.csr_array(spec), list(range(spec.shape[1])), [])
    if isinstance(spec, list | tuple) and len(spec) != len(data) and not any(map(_is_short_sequence, spec)):
        selections = [
            select_columns(data, item, parameter_name)
            for item in spec
            if not is_scalar(item) or data.expand_token(item)
        ]
        if len(selections) == len(spec):
            frame = pd.concat([selection.frame.reset_index(drop=True) for selection in selections], axis=1)
            return ColumnSelection(
                frame, frame.columns.tolist(), [name for selection in selections for name in selection.source_columns]
            )
    source = Table(spec, parameter_name)
    if not source.columns:
        raise InputError(f"{parameter_name} has no columns. Pass at least one, or omit {parameter_name}.")
    alignment = align_rows(data, source)
    frame = source.get_columns(source.columns)
    if source.columns == [0] and not source.is_frame:
        frame = frame.set_axis([parameter_name], axis=1)
    names = frame.columns.tolist()
    source_columns = [] if source.is_bare else [name for name in names if data.find_column(name) is not None]
    return ColumnSelection(alignment.apply(frame), names, source_columns)


def _is_short_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) < 2


def select_column(data: Table, spec: Any, parameter_name: str) -> pd.Series:
    columns = select_columns(data, spec, parameter_name)
    if len(columns.names) != 1:
        raise InputError(f"{parameter_name} takes one column, not {len(columns.names)}.")
    return columns.frame.iloc[:, 0]


def read_weight(data: Table, spec: Any) -> np.ndarray:
    if spec is None:
        return np.ones(len(data))
    weight = to_numbers(select_column(data, spec, "weight"), "weight")
    invalid_rows = np.flatnonzero(~(np.isfinite(weight) & (weight >= 0)))
    if len(invalid_rows):
        raise InputError(
            f"weight is negative, missing or infinite in {format_count(len(invalid_rows), 'row')}, first "
            f"{weight[invalid_rows[0]]} at {describe_row(data, invalid_rows[0])}. Give each row a weight >= 0."
        )
    if not weight.any():
        raise InputError("weight is 0 in every row. Give some rows a positive weight.")
    return weight


def _check_no_repeated_header(data: Table, column: pd.Series) -> None:
    """Raise if a row repeats the header, as in concatenated CSV files. It would be read as a class."""
    is_text = column.dtype == object or isinstance(column.dtype, pd.StringDtype)
    if not is_text or len(data.columns) < 2 or not isinstance(column.iloc[0], str):
        return
    for row_index in np.flatnonzero(column.isin([column.name]))[:1]:
        row_table = data.take(np.array([row_index]))
        other_names = [name for name in data.columns if name != column.name and data.columns.count(name) == 1]
        if any(str(row_table.get_column(name).iloc[0]) == name for name in other_names[:3]):
            raise InputError(
                f"Row {row_index} of the data repeats the header ({format_value(column.name)}), as in concatenated "
                "files. Read each file separately and use pd.concat."
            )
