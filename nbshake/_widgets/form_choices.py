"""The variables and column ranges that a form's controls list."""

from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from nbshake._commands.variables import Scope, list_public_names
from nbshake._data.provenance import OutOfFoldModel
from nbshake._data.table import Table, is_frame
from nbshake._metrics.metric import Metric
from nbshake._result import peek_result
from nbshake._shift.result import Shift

_MIN_RANGE_LENGTH = 4


def list_array_variables(table: Table, scope: Scope, *, includes_models: bool = False) -> list[str]:
    """Return tokens for the variables that can hold a value per row, judged by their length or a shared column."""
    tokens = []
    for name in list_public_names(scope):
        value = peek_result(scope[name])
        if includes_models and isinstance(value, OutOfFoldModel):
            value = value.oof
        if value is table.source or not (is_frame(value) or isinstance(value, np.ndarray | pd.Series)):
            continue
        if value.shape and (len(value) == len(table) or (len(value) > len(table) and _shares_column(value, table))):
            tokens.append(name if table.find_column(name) is None else f"@{name}")
    return tokens


def list_metric_variables(scope: Scope) -> list[str]:
    return [f"@{name}" for name in list_public_names(scope) if _is_metric_candidate(scope[name])]


def list_shift_variables(table: Table, scope: Scope) -> list[str]:
    """Return the names of each `Shift`, and of each other frame that shares a column with `table`."""
    return [
        name
        for name in list_public_names(scope)
        if isinstance(scope[name], Shift) or (scope[name] is not table.source and _shares_column(scope[name], table))
    ]


def collapse_column_ranges(table: Table, tokens: list[str]) -> list[str]:
    """Replace each sequence of four or more adjacent columns by `first:last`."""
    index_by_name = {str(name): index for index, name in enumerate(table.columns)}

    def compute_sequence_key(item: tuple[int, str]) -> object:
        position, token = item
        return index_by_name[token] - position if token in index_by_name else item

    collapsed_tokens = []
    for _, items in groupby(enumerate(tokens), compute_sequence_key):
        names = [token for _, token in items]
        collapsed_tokens += [f"{names[0]}:{names[-1]}"] if len(names) >= _MIN_RANGE_LENGTH else names
    return collapsed_tokens


def _shares_column(value: Any, table: Table) -> bool:
    return is_frame(value) and any(table.find_column(column) is not None for column in value.columns)


def _is_metric_candidate(value: object) -> bool:
    code = getattr(value, "__code__", None) if callable(value) else None
    return isinstance(value, Metric) or (code is not None and code.co_argcount in (2, 3))
