"""The role of each column in a prediction frame: a prediction, an id, or bookkeeping."""

import re
from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd

from nbshake._data.encoding import (
    INTEGER,
    combine_codes,
    encode_column,
    has_fractions,
    is_number_text,
    is_numeric,
    normalize_key,
    sample_keys,
    to_numbers,
)
from nbshake._data.fold_names import is_fold_word
from nbshake._data.ids import find_renamed_id_column, is_id_column
from nbshake._data.prediction_type import PredictionType
from nbshake._data.row_alignment import RowAlignment, count_differing_rows
from nbshake._data.table import Table, is_saved_index
from nbshake._data.truth import Truth
from nbshake._diagnostics import InputError, format_count, format_value, format_values

ID_NAME = re.compile(r"(?i:(.*[_ .-])?(u?u?id|idx|key))|.*[a-z](Id|ID)")


def is_bookkeeping(name: Hashable) -> bool:
    """Return whether a column is named as a saved index or a fold column is."""
    return is_saved_index(name) or is_fold_word(name)


def is_id_or_fold(data: Table, name: Hashable) -> bool:
    return is_bookkeeping(name) or (ID_NAME.fullmatch(str(name)) is not None and is_id_column(data, name))


def is_prediction(column: pd.Series, data: Table, truth: Truth, prediction_type: PredictionType) -> bool:
    """Return whether one of several columns of a frame could hold a model's value for each row."""
    keys = sample_keys(column)
    if not keys:
        return column.dtype.kind == "f"  # so that its missing values are reported
    if column.dtype.kind in "mM" or ID_NAME.fullmatch(str(column.name)):
        return False
    is_number = is_numeric(column) or 2 * sum(map(is_number_text, keys)) > len(keys)
    is_integer = all(map(INTEGER.fullmatch, keys))
    if is_number and not is_integer:
        return True
    if len(set(keys)) == len(keys) > 2 and _is_renamed_id(column, data, truth, is_integer):
        return False
    if prediction_type == PredictionType.RAW or (
        is_number and prediction_type in (PredictionType.NUMBERS, PredictionType.SCORES)
    ):
        return is_number or truth.numbers is None
    tokens = [set(re.split(r"[\s,;|'\"\[\]]+", key)) | {key} for key in keys]
    has_labels = 2 * sum(not row.isdisjoint(truth.label_indices) for row in tokens) >= len(tokens)
    return has_labels or (truth.is_binary and len(set(keys)) <= 2 and data.find_column(column.name) is None)


def _is_renamed_id(column: pd.Series, data: Table, truth: Truth, is_integer: bool) -> bool:
    if find_renamed_id_column(column, data, truth.columns.source_columns) is not None:
        return True
    if not is_integer or not column.is_unique:
        return False
    # Row numbers, or the data's index, saved as a column. On few rows, integer predictions look the same by chance.
    numbers = to_numbers(column, "pred")
    is_counter = len(column) >= 20 and (np.ptp(numbers) < 2 * len(column) or (np.diff(numbers) > 0).all())
    return bool(is_counter) or set(map(normalize_key, column.tolist())) == set(map(normalize_key, data.index.tolist()))


def is_score_column(column: pd.Series) -> bool:
    """Return whether a column could hold the scores of a class."""
    if column.dtype.kind not in "biuf" or ID_NAME.fullmatch(str(column.name)):
        return False
    return has_fractions(column) or bool(to_numbers(column, "pred").max() <= 1)


def check_unused_columns(
    data: Table, table: Table, names: list[Hashable], alignment: RowAlignment, excluded_columns: Collection[Hashable]
) -> None:
    """Check the columns of a frame with no id that are not predictions: each must confirm the row pairing."""
    if unknown := [
        name for name in names + table.index_levels if data.find_column(name) is None and not is_bookkeeping(name)
    ]:
        data_id = find_renamed_id_column(table.get_column(unknown[0]), data, excluded_columns)
        if data_id is None:
            data_id = next((name for name in data.index_levels + data.columns[:20] if is_id_column(data, name)), "id")
        raise InputError(
            f"There is no id column that {table.source_name} shares with the data, and it has "
            f"{format_values(unknown)}, which may be a renamed id. Join with "
            f"on={{{format_value(data_id)}: {format_value(unknown[0])}}} (in a magic, --on {data_id}={unknown[0]}), or "
            "pass the prediction columns alone."
        )
    for name in [name for name in names if data.find_column(name) is not None][:5]:
        if row_count := count_differing_rows(data, table, name, alignment):
            raise InputError(
                f"Column {format_value(name)} differs between the data and {table.source_name} in "
                f"{format_count(row_count, 'row')} when they are paired {alignment.description}, and it is not an id, "
                "since it holds floats or repeats in the data. Give both a unique id column, or name one with on=."
            )


def check_not_long_form(table: Table, truth: Truth, id_columns: list[Hashable]) -> None:
    """Raise if the table has a row per id and label."""
    others = [name for name in table.columns if name not in id_columns and not is_bookkeeping(name)]
    for name in others[:5] if len(truth.labels) > 1 else []:
        value_columns = [other for other in others if other != name and is_numeric(table.get_column(other))]
        keys = sample_keys(table.get_column(name))
        if not value_columns or 2 * sum(key in truth.label_indices for key in keys) < len(keys):
            continue
        codes = combine_codes([encode_column(table.get_column(part)).codes for part in [*id_columns, name]])
        if codes.max() + 1 == len(table):
            raise InputError(
                f"The predictions in {table.source_name} are in long form, with a row per id and label. Reshape them "
                f"with .pivot(index={id_columns[0] if len(id_columns) == 1 else id_columns!r}, columns={name!r}, "
                f"values={value_columns[-1]!r}).reset_index()."
            ) from None
