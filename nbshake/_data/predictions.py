"""Convert one model's columns to the validated array that the metric takes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from nbshake._data.encoding import (
    EncodedColumn,
    encode_column,
    has_fractions,
    has_numpy_numeric_dtypes,
    is_fraction_text,
    is_numeric,
    normalize_key,
    parse_boolean_labels,
    sample_keys,
    to_matrix,
)
from nbshake._data.missing_cells import fill_unscored_predictions
from nbshake._data.multilabel import LabelLists, parse_label_column
from nbshake._data.prediction_type import PredictionType
from nbshake._data.row_alignment import RowAlignment
from nbshake._data.truth import Truth
from nbshake._diagnostics import InputError, format_count, format_value, format_values


@dataclass(frozen=True)
class Prediction:
    """One model's y_pred. Exactly one of `numbers`, `classes`, `label_lists` and `frame` is set.

    Rows are in the data's order, unless `row_indices` is set. Columns and codes follow the truth's labels; higher
    indices denote classes that never occur in the truth.
    """

    name: Any
    describe_row: Callable[[Any], str]
    numbers: np.ndarray | None = None  # shape (row_count, column_count)
    classes: tuple[EncodedColumn, ...] = ()  # one per truth column
    label_lists: LabelLists | None = None  # label sets, or ranked labels with the best first
    frame: pd.DataFrame | None = None  # unconverted, for a callable metric
    extra_labels: list[Any] = field(default_factory=list)  # the names of the columns after the truth's labels
    row_indices: np.ndarray | None = None  # each data row's index in `numbers`, for metrics that only rank them
    label_columns: np.ndarray | None = None  # each label's column in `frame`

    def select_column(self, index: int) -> "Prediction":
        """Return the prediction for one column of a multioutput target."""
        frame = None if self.frame is None else self.frame.iloc[:, [index]]
        numbers = None if self.numbers is None else self.numbers[:, [index]]
        return replace(self, numbers=numbers, classes=self.classes[index : index + 1], frame=frame)

    @property
    def scores(self) -> np.ndarray:
        assert self.numbers is not None
        return self.numbers

    def check_values(self, is_invalid: np.ndarray, reason: str) -> None:
        """Raise `InputError` if the mask `is_invalid` selects any of `scores`. The message ends with `reason`."""
        if is_invalid.any():
            row, column = np.argwhere(is_invalid)[0]
            raise InputError(
                f"Model {format_value(self.name)} has {format_count(is_invalid.sum(), 'value')} such as "
                f"{self.scores[row, column]:.6g} (at {self.describe_row(row)}), {reason}"
            )


class PredictionReader:
    """Converts one model's columns to a `Prediction`."""

    def __init__(self, name: Any, truth: Truth, sep: Any, describe_row: Callable[[Any], str]) -> None:
        self.name = name
        self.truth = truth
        self.sep = sep
        self.describe_row = describe_row
        self.source_name = f"Model {format_value(name)}"

    def read(
        self, frame: pd.DataFrame, alignment: RowAlignment, prediction_type: PredictionType, is_per_label: bool
    ) -> Prediction:
        """Align and convert `frame`. `is_per_label` is true if it has a column for each label."""
        if (
            is_per_label
            and prediction_type in (PredictionType.LABEL_SCORES, PredictionType.RANKED_LABELS)
            and has_numpy_numeric_dtypes(frame)
            and self.truth.is_missing is None
        ):
            return self._read_scores_without_copy(frame, alignment.indices)
        frame = fill_unscored_predictions(alignment.apply(frame), self.truth.is_missing)
        truth = self.truth
        first_column = frame.iloc[:, 0]
        if prediction_type == PredictionType.RAW:
            if has_numpy_numeric_dtypes(frame):
                self._check_no_missing(~np.isfinite(frame.to_numpy(dtype=np.float64)))
            else:
                self._check_no_missing(frame.isna().to_numpy())
            return Prediction(self.name, self.describe_row, frame=frame)
        if is_per_label or prediction_type in (
            PredictionType.NUMBERS,
            PredictionType.SCORES,
            PredictionType.LABEL_SCORES,
        ):
            return self._read_numbers(frame)
        if prediction_type == PredictionType.RANKED_LABELS or truth.label_sets is not None:
            if frame.shape[1] > 1:
                first_column = pd.Series(frame.to_numpy().tolist(), name=self.name)
            return Prediction(self.name, self.describe_row, label_lists=self._read_label_lists(first_column))
        if truth.is_binary and _contains_scores(first_column, truth):
            return self._read_numbers(frame)
        columns = zip(truth.classes, frame.items(), strict=True)
        classes = tuple(self._read_classes(column, true_column.values) for true_column, (_, column) in columns)
        return Prediction(self.name, self.describe_row, classes=classes)

    def _check_no_missing(self, is_invalid: np.ndarray) -> None:
        if is_invalid.any():
            row_indices = np.flatnonzero(is_invalid.reshape(len(is_invalid), -1).any(axis=1))
            raise InputError(
                f"{self.source_name} is missing (NaN) or infinite in {format_count(len(row_indices), 'row')}, first at "
                f"{self.describe_row(row_indices[0])}. Predict those rows, or drop them from the data."
            )

    def _read_numbers(self, frame: pd.DataFrame) -> Prediction:
        if not has_numpy_numeric_dtypes(frame) and self.truth.numbers is None:
            frame = pd.concat([_encode_booleans(column, self.truth) for _, column in frame.items()], axis=1)
        numbers = to_matrix(frame, self.source_name)
        self._check_no_missing(~np.isfinite(numbers))
        extra_labels = frame.columns[len(self.truth.labels) :].tolist()
        return Prediction(self.name, self.describe_row, numbers=numbers, extra_labels=extra_labels)

    def _read_scores_without_copy(self, frame: pd.DataFrame, row_indices: np.ndarray | None) -> Prediction:
        """Keep the row order and dtype of `frame`: label scores are large, and are only compared within a row."""
        numbers = frame.to_numpy(dtype=np.result_type(np.float32, *set(frame.dtypes)))
        if not np.isfinite([numbers.min(), numbers.max()]).all():
            is_invalid = ~np.isfinite(numbers).all(axis=1)
            self._check_no_missing(is_invalid if row_indices is None else is_invalid[row_indices])
        return Prediction(self.name, self.describe_row, numbers=numbers, row_indices=row_indices)

    def _match_labels(self, values: list[Any], labels: list[Any]) -> tuple[np.ndarray, list[Any]]:
        """Return each predicted value's label index, and `labels` extended by the values that are not in it."""
        index_by_key = {normalize_key(label): index for index, label in enumerate(labels)}
        unknown_values = [value for value in values if normalize_key(value) not in index_by_key]
        is_true_label = parse_boolean_labels(labels)
        is_true = parse_boolean_labels(values)
        if unknown_values and len(labels) == 2 and is_true_label is not None and is_true is not None:
            return (is_true == is_true_label[1]).astype(np.intp), labels
        if unknown_values and set(map(normalize_key, values)) <= set(map(str, range(len(labels)))):
            raise InputError(
                f"{self.source_name} predicts 0..{len(labels) - 1}, but the truth's classes are "
                f"{format_values(labels)}. If these are positions, as from argmax, map them to classes first."
            )
        folded_labels = {label.casefold(): label for label in labels if isinstance(label, str)}
        for value in unknown_values:
            if (label := folded_labels.get(str(value).casefold())) is not None:
                raise InputError(
                    f"{self.source_name} holds {format_value(value)}, and the truth has {format_value(label)}. "
                    "Write both in the same letter case."
                )
        if fractions := [value for value in unknown_values if isinstance(value, float)]:
            raise InputError(
                f"{self.source_name} holds {fractions[0]:.6g}, and this metric needs classes such as "
                f"{format_values(labels, 3)}. Round it, or give a column of scores per class. For a regressor "
                "of ordered grades, fit_blend fits the cut points."
            )
        if len(unknown_values) == len(values) > 0 and isinstance(values[0], str) | isinstance(labels[0], str):
            hint = ' If they are numbers, read the file with decimal=",".' if "," in str(values[0]) else ""
            raise InputError(
                f"{self.source_name} holds {format_values(values, 3)}, and none is among the truth's labels "
                f"({format_values(labels, 3)}). Use the same encoding in both.{hint}"
            )
        index_by_key |= {normalize_key(value): len(labels) + offset for offset, value in enumerate(unknown_values)}
        return np.array(
            [index_by_key[normalize_key(value)] for value in values], dtype=np.intp
        ), labels + unknown_values

    def _read_classes(self, column: pd.Series, labels: list[Any]) -> EncodedColumn:
        encoded = encode_column(column)
        self._check_no_missing(encoded.codes < 0)
        codes, values = self._match_labels(encoded.values, labels)
        return EncodedColumn(codes[encoded.codes], values)

    def _read_label_lists(self, column: pd.Series) -> LabelLists:
        parsed = parse_label_column(column, self.sep, self.truth.label_indices)
        if isinstance(parsed, EncodedColumn):
            is_present = parsed.codes >= 0
            starts = np.concatenate([[0], np.cumsum(is_present)])
            parsed = LabelLists(starts, parsed.codes[is_present], parsed.values, column.isna().to_numpy(), "")
        self._check_no_missing(parsed.is_missing)
        codes, values = self._match_labels(parsed.values, self.truth.labels)
        return LabelLists(parsed.starts, codes[parsed.codes], values, parsed.is_missing, parsed.description)


def _encode_booleans(column: pd.Series, truth: Truth) -> pd.Series:
    """Convert yes/no text to scores: 1 for "yes", or for "no" where `pos_label` makes that the positive class."""
    if is_numeric(column) or parse_boolean_labels(column.iloc[:1].tolist()) is None:
        return column.reset_index(drop=True)
    encoded = encode_column(column)
    if (is_true := parse_boolean_labels(encoded.values)) is None:
        return column.reset_index(drop=True)
    is_true_label = parse_boolean_labels(truth.labels) if truth.is_binary else None
    is_positive = is_true if is_true_label is None else is_true == is_true_label[1]
    return pd.Series(np.append(is_positive, np.nan)[encoded.codes])


def _contains_scores(column: pd.Series, truth: Truth) -> bool:
    """Return whether a prediction for a binary truth contains scores to threshold, rather than classes."""
    if is_numeric(column):
        return has_fractions(column) or column.hasnans or column.iloc[:1000].nunique() > 4
    texts = [text for text in sample_keys(column) if text not in truth.label_indices]
    return any(map(is_fraction_text, texts))
