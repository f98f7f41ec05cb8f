"""Read the `truth` argument (y_true) in the form that the metric requires."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nbshake._data.columns import ColumnSelection, select_columns
from nbshake._data.encoding import (
    EncodedColumn,
    encode_column,
    has_fractions,
    is_numeric,
    normalize_key,
    parse_boolean_labels,
    to_matrix,
)
from nbshake._data.ids import describe_row
from nbshake._data.labels import check_label_count, encode_one_hot, find_case_collisions, to_indicator_matrix
from nbshake._data.missing_cells import fill_cells, find_missing_cells
from nbshake._data.multilabel import LabelLists, parse_label_column, validate_separator
from nbshake._data.prediction_type import PredictionType
from nbshake._data.table import Table
from nbshake._diagnostics import Diagnostic, InputError, format_count, format_value, format_values


@dataclass(frozen=True)
class Truth:
    """The parsed target. Exactly one of `numbers`, `classes` and `label_sets` is set."""

    columns: ColumnSelection
    description: str
    labels: list[Any]
    numbers: np.ndarray | None = None  # shape (row_count, column_count)
    classes: tuple[EncodedColumn, ...] = ()  # one per column
    label_sets: sparse.csr_array | None = None  # shape (row_count, label_count)
    diagnostics: tuple[Diagnostic, ...] = ()
    has_known_positive: bool = False  # by `pos_label`, or by a yes/no coding
    has_pos_label: bool = False
    is_order_ambiguous: bool = False  # scikit-learn sorts the classes in another order than the documented one
    is_reversed: bool = False  # `pos_label` moved the first of two classes last
    events: np.ndarray | None = None  # for survival times in `numbers`: whether each is observed, and not censored
    # Shape (row_count, column_count); None if no cell is missing. The parsed values hold placeholders in these cells.
    is_missing: np.ndarray | None = None
    is_mixed: bool = False  # for a function: continuous numbers beside text, which `numbers` holds as codes
    extra_columns: pd.DataFrame | None = None  # `Metric.extra_columns`
    row_ids: pd.Series | None = None  # the data's id column, for a function that takes row ids

    @property
    def array_order(self) -> list[int] | None:
        """The label index of each column of a bare array, or None if two orders are plausible."""
        if self.is_order_ambiguous:
            return None
        order = list(range(len(self.labels)))
        return order[::-1] if self.is_reversed else order

    @property
    def names(self) -> list[Hashable]:
        return self.columns.names

    @property
    def row_count(self) -> int:
        return int(self.columns.values.shape[0])

    @property
    def is_binary(self) -> bool:
        return len(self.classes) == 1 and len(self.labels) == 2

    @cached_property
    def label_indices(self) -> dict[str, int]:
        """Each label's index, by its normalized text."""
        return {normalize_key(label): index for index, label in enumerate(self.labels)}

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """The indicator matrix of shape (row_count, label_count), for label sets or one column of classes."""
        return (
            self.label_sets if self.label_sets is not None else encode_one_hot(self.classes[0].codes, len(self.labels))
        )

    def take(self, row_indices: np.ndarray) -> "Truth":
        """Return the rows at `row_indices`, keeping all labels."""
        is_missing = None if self.is_missing is None else self.is_missing[row_indices]
        return replace(
            self,
            columns=replace(self.columns, values=self.columns.frame.take(row_indices)),
            numbers=None if self.numbers is None else self.numbers[row_indices],
            events=None if self.events is None else self.events[row_indices],
            classes=tuple(EncodedColumn(column.codes[row_indices], column.values) for column in self.classes),
            label_sets=None if self.label_sets is None else self.label_sets[row_indices],
            is_missing=is_missing if is_missing is not None and is_missing.any() else None,
            extra_columns=None if self.extra_columns is None else self.extra_columns.take(row_indices),
            row_ids=None if self.row_ids is None else self.row_ids.take(row_indices),
        )

    def select_column(self, index: int, *, as_classes: bool = True) -> "Truth":
        """Return one column of a multioutput target. Without `as_classes`, numbers and label sets keep their form."""
        frame = self.columns.frame.iloc[:, [index]]
        column = Truth(
            ColumnSelection(frame, [self.names[index]], []),
            self.description,
            [self.names[index]],
            extra_columns=self.extra_columns,
            row_ids=self.row_ids,
        )
        if not as_classes and self.numbers is not None:
            return replace(column, numbers=self.numbers[:, [index]])
        if not as_classes and self.label_sets is not None:
            return replace(column, label_sets=self.label_sets[:, [index]])
        classes = self.classes[index] if self.classes else encode_column(frame.iloc[:, 0])
        return replace(column, labels=classes.values, classes=(classes,))


def read_truth(
    data: Table,
    spec: Any,
    sep: Any,
    prediction_type: PredictionType,
    pos_label: Any = None,
    *,
    allows_missing_rows: bool = False,
) -> Truth:
    """Parse the target. Cells may be missing if it has several columns, or with `allows_missing_rows`."""
    if spec is None:
        raise InputError("truth is missing. Name the column, or columns, that the models predict.")
    columns = select_columns(data, spec, "truth")
    sep = validate_separator(sep)
    may_be_missing = (len(columns.names) > 1 or allows_missing_rows) and not sparse.issparse(columns.values)
    if may_be_missing and (is_missing := find_missing_cells(columns.frame)).any():
        truth = _parse_incomplete_truth(data, columns, sep, prediction_type, is_missing)
    else:
        truth = _parse_truth(data, columns, sep, prediction_type)
    return truth if pos_label is None else _apply_pos_label(truth, pos_label)


def _parse_incomplete_truth(
    data: Table, columns: ColumnSelection, sep: Any, prediction_type: PredictionType, is_missing: np.ndarray
) -> Truth:
    if prediction_type != PredictionType.RAW and (is_empty := is_missing.all(axis=0)).any():
        name = columns.names[is_empty.argmax()]
        raise InputError(f"The truth {format_value(name)} is missing in every row. Omit that column.")
    truth = _parse_truth(data, replace(columns, values=fill_cells(columns.frame, is_missing)), sep, prediction_type)
    if truth.label_sets is not None and len(columns.names) > 1:
        truth = replace(truth, label_sets=sparse.csr_array(truth.label_sets.toarray() & ~is_missing))
    treatment = "passed to the function" if prediction_type == PredictionType.RAW else "left out"
    description = f"{truth.description}, with {format_count(is_missing.sum(), 'missing value')} {treatment}"
    return replace(truth, columns=columns, description=description, is_missing=is_missing)


def _parse_truth(data: Table, columns: ColumnSelection, sep: Any, prediction_type: PredictionType) -> Truth:
    names = columns.names
    check_label_count(len(names), names)
    column_description = (
        format_value(names[0])
        if len(names) == 1
        else f"{format_count(len(names), 'column')} ({format_values(names, 3)})"
    )
    if prediction_type == PredictionType.NUMBERS:
        numbers = to_matrix(columns.frame, "The truth")
        _check_no_missing(data, columns, ~np.isfinite(numbers))
        return Truth(columns, f"numbers in {column_description}", names, numbers=numbers)
    if len(names) > 1 and (label_sets := to_indicator_matrix(columns.values)) is not None:
        return Truth(columns, f"0/1 labels in {column_description}", names, label_sets=label_sets)
    frame = columns.frame
    if prediction_type == PredictionType.RAW and all(is_numeric(column) for _, column in frame.items()):
        numbers = to_matrix(frame, "The truth")
        if len(names) > 1 or (numbers != np.floor(numbers)).any() or len(pd.unique(numbers[:, 0])) > 5000:
            return _parse_truth(data, columns, sep, PredictionType.NUMBERS)
    if (
        prediction_type == PredictionType.RAW
        and len(names) > 1
        and any(_is_continuous(column) for _, column in frame.items())
    ):
        # Only the function reads these columns, so the codes of text serve as its numbers.
        numbers = np.column_stack(
            [column if is_numeric(column) else encode_column(column).codes for _, column in frame.items()]
        )
        return Truth(
            columns,
            f"numbers and text in {column_description}",
            names,
            numbers=numbers.astype(np.float64),
            is_mixed=True,
        )
    parsed_columns = [parse_label_column(column, sep if len(names) == 1 else False) for _, column in frame.items()]
    missing_masks = [
        column.is_missing if isinstance(column, LabelLists) else column.codes < 0 for column in parsed_columns
    ]
    _check_no_missing(data, columns, np.array(missing_masks).T)
    for name, column in zip(names, parsed_columns, strict=True):
        _check_class_values(name, column)
    if len(names) > 1:
        return _build_multioutput_truth(columns, parsed_columns, column_description, prediction_type)
    parsed_column = parsed_columns[0]
    if isinstance(parsed_column, LabelLists):
        if not parsed_column.values:
            raise InputError(f"The truth {column_description} holds no label in any row.")
        description = (
            f"{format_count(len(parsed_column.values), 'label')} in {column_description} ({parsed_column.description})"
        )
        return Truth(
            columns,
            description,
            parsed_column.values,
            label_sets=parsed_column.to_matrix(),
            diagnostics=find_case_collisions(parsed_column.values),
        )
    return _build_class_truth(columns, _order_boolean_classes(parsed_column))


def _is_continuous(column: pd.Series) -> bool:
    return is_numeric(column) and (has_fractions(column) or column.nunique() > 5000)


def _build_class_truth(columns: ColumnSelection, encoded: EncodedColumn) -> Truth:
    labels = encoded.values
    description = f"{format_count(len(labels), 'class')} in {format_value(columns.names[0])}"
    if len(labels) == 2:
        description += f", of which {format_value(labels[1])} is positive"
    return Truth(
        columns,
        description,
        labels,
        classes=(encoded,),
        diagnostics=find_case_collisions(labels),
        has_known_positive=len(labels) == 2 and parse_boolean_labels(labels) is not None,
        is_order_ambiguous=all(isinstance(label, str) for label in labels) and labels != sorted(labels),
    )


def _apply_pos_label(truth: Truth, pos_label: Any) -> Truth:
    """Move the positive class last."""
    if not truth.is_binary:
        raise InputError(f"pos_label needs a truth of two classes, not {truth.description}. Omit pos_label.")
    positive_index = truth.label_indices.get(normalize_key(pos_label))
    if (
        positive_index is None
        and (is_true := parse_boolean_labels([pos_label])) is not None
        and truth.has_known_positive
    ):
        positive_index = int(is_true[0])
    if positive_index is None:
        raise InputError(
            f"pos_label={format_value(pos_label)} is not a class. Use one of {format_values(truth.labels)}."
        )
    encoded = truth.classes[0]
    if positive_index == 0:
        encoded = EncodedColumn(1 - encoded.codes, encoded.values[::-1])
    return replace(
        _build_class_truth(truth.columns, encoded),
        has_known_positive=True,
        has_pos_label=True,
        is_order_ambiguous=truth.is_order_ambiguous,
        is_reversed=positive_index == 0,
    )


def _order_boolean_classes(classes: EncodedColumn) -> EncodedColumn:
    """Give a boolean column both classes, even if one never occurs, with the positive class last."""
    is_true = parse_boolean_labels(classes.values)
    if is_true is None or is_true.tolist() not in ([True, False], [True], [False]):
        return classes
    if len(is_true) == 2:
        return EncodedColumn(1 - classes.codes, classes.values[::-1])
    return EncodedColumn(classes.codes + is_true[0], [0, *classes.values] if is_true[0] else [*classes.values, 1])


def _build_multioutput_truth(
    columns: ColumnSelection,
    parsed_columns: list[LabelLists | EncodedColumn],
    column_description: str,
    prediction_type: PredictionType,
) -> Truth:
    classes = tuple(column for column in parsed_columns if isinstance(column, EncodedColumn))
    true_masks = [
        parse_boolean_labels(column.values) if isinstance(column, EncodedColumn) else None for column in parsed_columns
    ]
    indicator_columns = [
        is_true[column.codes] for is_true, column in zip(true_masks, classes, strict=False) if is_true is not None
    ]
    if len(indicator_columns) == len(parsed_columns):
        label_sets = sparse.csr_array(np.array(indicator_columns).T)
        return Truth(columns, f"yes/no labels in {column_description}", columns.names, label_sets=label_sets)
    if prediction_type in (PredictionType.CLASSES, PredictionType.RAW) and len(classes) == len(parsed_columns):
        return Truth(columns, f"classes in {column_description}", columns.names, classes=classes)
    index = next(index for index, is_true in enumerate(true_masks) if is_true is None)
    raise InputError(
        f"With several truth columns this metric needs each to be 0/1, but {format_value(columns.names[index])} "
        f"holds {format_values(parsed_columns[index].values)}. Omit that column, or score it separately."
    )


def _check_class_values(name: Hashable, column: LabelLists | EncodedColumn) -> None:
    if fractions := [value for value in column.values if isinstance(value, float)]:
        raise InputError(
            f"This metric needs classes, but the truth {format_value(name)} holds {fractions[0]}. Use a regression "
            "metric such as rmse, or turn the truth into integers or text."
        )
    check_label_count(len(column.values), [name])


def _check_no_missing(data: Table, columns: ColumnSelection, is_missing: np.ndarray) -> None:
    if is_missing.any():
        row_indices = np.flatnonzero(is_missing.any(axis=1))
        name = columns.names[np.argmax(is_missing[row_indices[0]])]
        raise InputError(
            f"The truth {format_value(name)} is missing or infinite in {format_count(len(row_indices), 'row')}, first "
            f"at {describe_row(data, row_indices[0], columns.source_columns)}. Drop those rows; if they are rows "
            "with no label, use fillna('')."
        )
