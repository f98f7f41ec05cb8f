"""Read the truth, and the other columns of the data that a user's function needs."""

from collections.abc import Hashable
from dataclasses import replace

import pandas as pd

from nbshake._data.column_roles import is_id_or_fold
from nbshake._data.columns import select_columns
from nbshake._data.encoding import is_numeric
from nbshake._data.ids import is_id_column
from nbshake._data.table import Table
from nbshake._data.truth import Truth, read_truth
from nbshake._diagnostics import InputError, format_values
from nbshake._metrics.function_adapter import FunctionSignature
from nbshake._metrics.metric import Metric
from nbshake._typing import ColumnsLike, Separator

_MAX_ID_COLUMN_INDEX = 20


def read_function_truth(data: Table, spec: ColumnsLike, sep: Separator, metric: Metric) -> Truth:
    """Return the truth as given, with the `extra_columns` and the row ids."""
    signature = FunctionSignature(metric)
    truth = read_truth(data, spec, sep, metric.prediction_type, allows_missing_rows=signature.takes_frames)
    id_name = None if signature.row_id_parameter is None else _find_row_id_column(data, truth, signature)
    extra_columns = None
    if metric.extra_column_names:
        extra_columns = select_columns(data, metric.extra_column_names, "extra_columns").frame
        if shared := [name for name in extra_columns.columns if name in truth.names]:
            raise InputError(f"extra_columns names the truth, {format_values(shared)}. Remove it from one of them.")
    return replace(truth, extra_columns=extra_columns, row_ids=None if id_name is None else data.get_column(id_name))


def _find_row_id_column(data: Table, truth: Truth, signature: FunctionSignature) -> Hashable | None:
    """Return the unique column that the function's parameter names, or else one named as an id, or of text."""
    name = data.find_column(signature.row_id_default)
    if name is not None and name not in truth.names and is_id_column(data, name):
        return name
    names = [name for name in data.index_levels + data.columns[:_MAX_ID_COLUMN_INDEX] if name not in truth.names]
    for name in sorted(names, key=lambda name: not is_id_or_fold(data, name)):
        if is_id_column(data, name) and (is_id_or_fold(data, name) or _is_text(data.get_column(name))):
            return name
    return None


def _is_text(column: pd.Series) -> bool:
    return not is_numeric(column) and isinstance(column.iloc[0], str)
