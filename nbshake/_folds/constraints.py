"""The constraints on folds: labels to balance, and the units (rows, groups or combinations) that are never split."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nbshake._balancing.binning import MAX_CLASS_COUNT
from nbshake._balancing.labels import read_labels
from nbshake._data.columns import select_columns
from nbshake._data.encoding import EncodedColumn, combine_codes, encode_column
from nbshake._data.groups import merge_groups, read_groups
from nbshake._data.labels import LabelMatrix, build_class_labels, encode_one_hot
from nbshake._data.multilabel import validate_separator
from nbshake._data.table import Table
from nbshake._diagnostics import InputError, format_count, format_value, format_values
from nbshake._typing import ColumnsLike, Separator

# With one ordered column as the only constraint, sorting balances every value, so the labels only serve reports.
_MAX_REPORTED_VALUE_COUNT = 500


@dataclass(frozen=True)
class Combinations:
    """The distinct tuples of values in the `compose` columns.

    A combination is "spread" if one of its values occurs in no other combination. Its rows are divided among the
    folds, since that value would otherwise be absent from training.
    """

    codes: np.ndarray  # each row's combination index
    columns: list[Any]  # the column names
    column_values: list[np.ndarray]  # for each column, each combination's value
    value_labels: LabelMatrix  # shape (combination_count, value_count)
    is_singleton: np.ndarray  # mask of the values that occur in one combination only
    is_spread: np.ndarray  # mask of the combinations that contain such a value

    def get_value_indices(self, combination: Any) -> np.ndarray:
        return self.value_labels.matrix.indices.reshape(-1, len(self.columns))[combination]

    def format_name(self, combination: Any) -> str:
        return "(" + ", ".join(self.value_labels.names[value] for value in self.get_value_indices(combination)) + ")"


@dataclass(frozen=True)
class FoldConstraints:
    """The validated arguments of `make_folds` and `audit`."""

    row_count: int
    labels: LabelMatrix
    group_names: list[Any]
    groups: list[EncodedColumn]
    combinations: Combinations | None
    units: np.ndarray | None  # each row's unit code; None if each row is a unit

    @property
    def description(self) -> str:
        clauses = [format_count(self.row_count, "row")]
        if self.labels.names:
            clauses.append(f"stratified by {self.labels.description}")
        for name, column in zip(self.group_names, self.groups, strict=True):
            missing_count = int((column.codes < 0).sum())
            note = f" (missing in {format_count(missing_count, 'row')}, which join no group)" if missing_count else ""
            clauses.append(f"{format_count(len(column.values), 'group')} of {format_value(name)}{note}")
        if (combinations := self.combinations) is not None:
            clauses.append(
                f"{format_count(len(combinations.is_spread), 'combination')} of {format_values(combinations.columns)}"
            )
        return "; ".join(clauses) + "."


def read_constraints(
    data: Table, stratify: ColumnsLike, group: ColumnsLike, compose: ColumnsLike, sep: Separator
) -> FoldConstraints:
    sep = validate_separator(sep)
    group = None if group is False else group
    if stratify is True:
        raise InputError("stratify=True names no column. Name the label column, as in stratify='target'.")
    combinations = None if compose is None else _read_combinations(data, compose)
    if stratify is not None and stratify is not False:
        columns = select_columns(data, stratify, "stratify")
        is_sole_constraint = len(columns.names) == 1 and group is None and compose is None
        labels = read_labels(columns, sep, _MAX_REPORTED_VALUE_COUNT if is_sole_constraint else MAX_CLASS_COUNT)
    elif combinations is not None:
        value_labels = combinations.value_labels
        value_indices = combinations.get_value_indices(slice(None)).take(combinations.codes, axis=0)
        description = f"the {format_count(len(value_labels.names), 'value')} of the combinations"
        labels = LabelMatrix(encode_one_hot(value_indices, len(value_labels.names)), value_labels.names, description)
    else:
        labels = LabelMatrix(encode_one_hot(np.empty((len(data), 0)), 0), [], "")
    group_columns = None if group is None else select_columns(data, group, "group")
    groups = [] if group_columns is None else read_groups(group_columns)
    grouping_codes = [column.codes for column in groups]
    if combinations is not None:
        unsplit_codes = np.where(combinations.is_spread, -1, np.cumsum(~combinations.is_spread) - 1)
        grouping_codes.append(unsplit_codes[combinations.codes])
    group_names = [] if group_columns is None else group_columns.names
    return FoldConstraints(
        len(data), labels, group_names, groups, combinations, merge_groups(grouping_codes) if grouping_codes else None
    )


def _read_combinations(data: Table, compose: ColumnsLike) -> Combinations:
    columns = select_columns(data, compose, "compose")
    if len(columns.names) < 2:
        raise InputError(
            f"compose requires two or more columns, but got only {format_value(columns.names[0])}. To keep each "
            "of its values in one fold, use group."
        )
    encoded_columns = [encode_column(column) for _, column in columns.frame.items()]
    codes = combine_codes([encoded.codes for encoded in encoded_columns])
    representative_rows = np.empty(codes.max() + 1, dtype=np.intp)
    representative_rows[codes] = np.arange(len(codes))
    labels = build_class_labels(
        columns.names,
        [EncodedColumn(encoded.codes[representative_rows], encoded.values) for encoded in encoded_columns],
    )
    is_singleton = np.bincount(labels.matrix.indices, minlength=len(labels.names)) == 1
    column_values = [
        pd.Series([*encoded.values, None], dtype=object).to_numpy()[encoded.codes[representative_rows]]
        for encoded in encoded_columns
    ]
    return Combinations(codes, columns.names, column_values, labels, is_singleton, labels.matrix @ is_singleton)
