"""Find an existing fold column in a frame, and read it as a split plan."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from nbshake._data.encoding import encode_column, normalize_key
from nbshake._data.fold_names import contains_fold_word
from nbshake._data.ids import describe_row
from nbshake._data.table import Table
from nbshake._diagnostics import InputError, format_count, format_value, format_values
from nbshake._folds.plan import TRAIN_ONLY, FoldColumnPlan
from nbshake._validation import check_limit

# Features and per-fold predictions that are named after folds.
_FEATURE_OR_PREDICTION = re.compile(r"change|enrich|pred|oof|prob|score|loss")


def find_fold_column(table: Table) -> Hashable | None:
    """Return the column "fold", or else the one column with a name such as "kfold" or "FOLD"; None if there is none.

    Raises `InputError` if there is no column "fold" and several others could be the fold column.
    """
    candidates = find_fold_column_candidates(table)
    if len(candidates) > 1:
        raise InputError(
            f"The data has {len(candidates)} possible fold columns: {format_values(candidates)}. Name one, as in "
            f"fold={format_value(candidates[0])} (--fold in a magic)."
        )
    return candidates[0] if candidates else None


def find_fold_column_candidates(table: Table) -> list[Hashable]:
    """Return the column "fold" alone, or else every column with a name such as "kfold" or "FOLD"."""
    if (name := table.find_column("fold")) is not None:
        return [name]
    return [name for name in table.columns + table.index_levels if _is_fold_column(table, name)]


def _is_fold_column(table: Table, name: Hashable) -> bool:
    if not contains_fold_word(name) or _FEATURE_OR_PREDICTION.search(str(name).lower()):
        return False
    return not any(isinstance(value, float) for value in encode_column(table.get_column(name), sort=False).values)


def read_fold_column(table: Table, column: pd.Series) -> FoldColumnPlan:
    """Read `column`, which has one fold label per row of `table`. Rows labelled -1 are never validated."""
    encoded = encode_column(column)
    name = format_value(column.name)
    missing_rows = np.flatnonzero(encoded.codes < 0)
    if len(missing_rows):
        raise InputError(
            f"Column {name} has no fold label in {format_count(len(missing_rows), 'row')}, first "
            f"{describe_row(table, missing_rows[0])}. Give each row a fold (-1 for training only), or drop those rows."
        )
    is_validated = np.array([normalize_key(value) != str(TRAIN_ONLY) for value in encoded.values])
    labels = [value for value, is_included in zip(encoded.values, is_validated, strict=True) if is_included]
    if len(encoded.values) < 2:
        raise InputError(f"Column {name} has 1 distinct value; at least 2 folds are required.")
    check_limit("folds", len(labels), f"Check that {name} is the fold column.")
    fold_index_by_code = np.where(is_validated, np.cumsum(is_validated) - 1, TRAIN_ONLY)
    return FoldColumnPlan(fold_index_by_code[encoded.codes], labels)
