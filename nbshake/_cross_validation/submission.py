"""Fill a sample submission from test predictions: rows by id, and columns by name."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nbshake._cross_validation.rank_fusion import has_distinct_labels_per_row
from nbshake._data.encoding import is_numeric, normalize_key
from nbshake._data.ids import align_by_ids, describe_row, find_id_columns
from nbshake._data.label_matching import match_labels
from nbshake._data.prediction_type import PredictionType
from nbshake._data.row_identity import is_default_index
from nbshake._data.table import Table, is_frame, is_saved_index
from nbshake._data.truth import Truth
from nbshake._diagnostics import InputError, format_count, format_value, format_values
from nbshake._metrics.metric import Metric
from nbshake._typing import DataFrameLike

_NAMING_HINT = "Return a frame with named columns, as in pd.DataFrame(probabilities, columns=model.classes_)."


@dataclass(frozen=True)
class TargetLayout:
    """What a submission needs from the truth. Names are normalized text, so the fields are JSON values.

    Attributes
    ----------
    names : sequence of str
        The truth's columns.
    labels : sequence of str
        The label or target of each column of an unnamed array. Empty if two orders are plausible.
    positive_label : str or None
        The class that a single column of scores refers to, if the truth is binary.
    requires_classes : bool
        Whether the metric scores class labels, so that a submission of probabilities would be scored differently.
    ranked_labels : sequence of str
        The truth's labels if the metric scores ranked labels, and otherwise empty.
    sep : str, bool or None
        The separator of joined labels, as the user gave it.
    top_k : int or None
        The K of a metric of ranked labels.
    set_threshold : float or None
        The score at or above which a label is predicted, if the truth is one column of label sets for a class metric.
    """

    names: Sequence[str] = ()
    labels: Sequence[str] = ()
    positive_label: str | None = None
    requires_classes: bool = False
    ranked_labels: Sequence[str] = ()
    sep: str | bool | None = None
    top_k: int | None = None
    set_threshold: float | None = None

    @classmethod
    def from_truth(cls, truth: Truth | None, metric: Metric | None, sep: str | bool | None = None) -> "TargetLayout":
        if truth is None:
            return cls()
        requires_classes = metric is not None and metric.prediction_type == PredictionType.CLASSES
        names = tuple(map(normalize_key, truth.names))
        is_ranked = metric is not None and metric.prediction_type == PredictionType.RANKED_LABELS
        ranked_labels = tuple(truth.label_indices) if is_ranked else ()
        definition = metric.definition if metric is not None and is_ranked else None
        top_k = None if definition is None else int(definition.arguments["k"])
        if len(names) > 1:
            return cls(names, names, None, requires_classes, ranked_labels, sep, top_k)
        set_threshold = None
        if metric is not None and requires_classes and truth.label_sets is not None:
            set_threshold = 0.5 if metric.threshold is None else float(metric.threshold)
        labels = tuple(normalize_key(truth.labels[index]) for index in truth.array_order or ())
        positive_label = normalize_key(truth.labels[1]) if truth.is_binary else None
        return cls(names, labels, positive_label, requires_classes, ranked_labels, sep, top_k, set_threshold)


def fill_submission(
    sample: DataFrameLike, prediction: np.ndarray | pd.DataFrame, test_ids: pd.DataFrame, target: TargetLayout
) -> Any:
    """Return a copy of `sample`, in its own frame type and row order, with every prediction column filled.

    `prediction` is in the row order of `test_ids`, which holds the test frame's index and its id columns.
    """
    if not is_frame(sample):
        raise InputError(f"sample must be a pandas or polars frame, not a {type(sample).__name__}. Use pd.read_csv.")
    sample_table = Table(sample, "the sample submission")
    test_table = Table(test_ids, "the test frame")
    row_indices, id_names = _align_sample(sample_table, test_table, target)
    outputs = pd.DataFrame(prediction).reset_index(drop=True)
    is_named = isinstance(prediction, pd.DataFrame) and not is_default_index(outputs.columns)
    if is_named:
        outputs = outputs.loc[:, [test_table.find_column(name) not in id_names for name in outputs.columns]]
    _check_finite(outputs, test_table)
    columns = [name for name in sample_table.columns if test_table.find_column(name) not in id_names]
    columns = [name for name in columns if not is_saved_index(name)]
    # A column per class holds probabilities, whatever the metric.
    requires_classes = target.requires_classes and len(columns) == len(target.names)
    if len(columns) == 1 and outputs.shape[1] > 1 and (target.top_k or target.set_threshold is not None):
        label_lists = _select_labels(outputs, is_named, target)
        joined = _join_labels(label_lists, sample_table.get_column(columns[0]), target)
        return sample_table.with_column(columns[0], joined[row_indices])
    for name, output in _match_columns(columns, outputs, is_named, target).items():
        values = _convert_values(output.take(row_indices), sample_table.get_column(name), requires_classes)
        sample_table = Table(sample_table.with_column(name, values), sample_table.source_name)
    return sample_table.source


def _align_sample(sample: Table, test: Table, target: TargetLayout) -> tuple[np.ndarray, list[Hashable]]:
    """Return each sample row's position in `test`, and the id columns as `test` names them."""
    if not len(sample):
        raise InputError("The sample submission has 0 rows.")
    target_columns = [test.find_column(name) for name in target.names]
    id_columns = find_id_columns(test, sample, None, target_columns)
    if not id_columns:
        raise InputError(
            f"The sample submission ({format_values(sample.index_levels + sample.columns)}) shares no unique id with "
            "the test frame. Keep the id in the test frame, as a column or a named index, with the sample's name."
        )
    row_indices = align_by_ids(sample, test, {right: left for left, right in id_columns.items()})
    if len(sample) < len(test):
        first_extra_row = np.setdiff1d(np.arange(len(test)), row_indices)[0]
        raise InputError(
            f"The sample submission lacks {format_count(len(test) - len(sample), 'id')} of the test frame, first "
            f"{describe_row(test, first_extra_row)}. Pass the complete sample submission of this test set."
        )
    return row_indices, list(id_columns)


def _check_finite(outputs: pd.DataFrame, test: Table) -> None:
    is_invalid = (outputs.isna() | outputs.isin([np.inf, -np.inf])).any(axis=1)
    if len(invalid_rows := np.flatnonzero(is_invalid)):
        raise InputError(
            f"The test predictions are NaN or infinite in {format_count(len(invalid_rows), 'row')}, first "
            f"{describe_row(test, invalid_rows[0])}. Predict every test row in every fold."
        )


def _select_labels(outputs: pd.DataFrame, is_named: bool, target: TargetLayout) -> list[list[str]]:
    """Return each row's top K labels, or the labels whose scores reach the threshold."""
    labels = [normalize_key(name) for name in outputs.columns] if is_named else list(target.labels)
    known_labels = set(target.ranked_labels or target.labels)
    has_label_columns = known_labels <= set(labels) if is_named else len(labels) == outputs.shape[1]
    values = outputs.to_numpy()
    is_numeric_matrix = all(column.dtype.kind in "biuf" for _, column in outputs.items())
    if target.top_k and not (is_named and has_label_columns) and values.dtype.kind not in "fb":
        guesses = [[normalize_key(value) for value in row] for row in values.tolist()]
        may_be_scores = is_numeric_matrix and has_label_columns and not has_distinct_labels_per_row(values)
        if not may_be_scores and any(known_labels.intersection(row) for row in guesses):
            return [row[: target.top_k] for row in guesses]
    if not has_label_columns or not is_numeric_matrix:
        raise InputError(
            f"The test predictions' columns {format_values(outputs.columns)} cannot be matched to the truth's labels. "
            f"{_NAMING_HINT}"
        )
    scores = values.astype(np.float64)
    label_array = np.array(labels, dtype=object)
    if target.top_k:
        return list(label_array[np.argsort(-scores, axis=1, kind="stable")[:, : target.top_k]].tolist())
    if target.set_threshold == 0.5 and (scores.min() < -1e-6 or scores.max() > 1 + 1e-6):
        raise InputError("The test predictions are outside [0, 1], but a threshold of 0.5 requires probabilities.")
    return [label_array[row].tolist() for row in scores >= target.set_threshold]


def _join_labels(label_lists: list[list[str]], placeholder: pd.Series, target: TargetLayout) -> np.ndarray:
    """Join with the separator that the sample shows, or else the user's, or else a space."""
    known_labels = set(target.ranked_labels or target.labels)
    used_labels = {label for labels in label_lists for label in labels}
    examples = {str(cell) for cell in placeholder.dropna().head(100)} - known_labels - used_labels
    default = target.sep if isinstance(target.sep, str) else " "
    candidates = [", ", "; ", ",", ";", "|", default, " "]
    usable = [sep for sep in candidates if not any(sep in label for label in used_labels)]
    shown = [sep for sep in usable if any(sep in example for example in examples)]
    separator = shown[0] if shown else default
    if separator not in usable and max(map(len, label_lists)) > 1:
        raise InputError(
            f"A label contains the separator {separator!r}, and the sample submission shows no other. Pass sep."
        )
    return np.array([separator.join(labels) for labels in label_lists], dtype=object)


def _match_columns(
    columns: list[Hashable], outputs: pd.DataFrame, is_named: bool, target: TargetLayout
) -> dict[Hashable, pd.Series]:
    """Return the output that fills each of the sample's `columns`."""
    output_count = outputs.shape[1]
    labels = [normalize_key(name) for name in outputs.columns] if is_named else list(target.labels)
    if not is_named and not target.names:
        labels = [str(index) for index in range(output_count)]  # without a truth, only numbered columns can match
    if len(columns) == 1 and output_count == 1:
        _check_same_class(columns[0], labels[0] if is_named else None, target)
        return {columns[0]: outputs.iloc[:, 0]}
    if len(columns) == 1 and output_count == len(labels) == 2 and _is_binary_distribution(outputs, target):
        return {columns[0]: outputs.iloc[:, _find_positive_index(columns[0], labels, target)]}
    if len(columns) == 2 and output_count == 1 and target.positive_label is not None and not is_named:
        scores = outputs.iloc[:, 0]
        if scores.dtype.kind == "f" and scores.between(0, 1).all():
            complete = {label: scores if label == target.positive_label else 1 - scores for label in labels}
            outputs = pd.DataFrame(complete)
    if len(columns) != outputs.shape[1] or not columns:
        hint = " For class labels, convert the probabilities, as in classes[results.test.argmax(axis=1)]."
        raise InputError(
            f"The test predictions have {format_count(output_count, 'column')}, but the sample submission has "
            f"{len(columns):,} beside its ids: {format_values(columns)}.{hint if len(columns) == 1 else ''}"
        )
    matches = match_labels(columns, labels) if len(labels) == len(columns) else []
    assignments = {tuple(match.columns) for match in matches if match.match_count == len(labels)}
    if len(assignments) != 1:
        subject = f"the predicted labels {format_values(labels)}" if target.names or is_named else "an unnamed array"
        hint = "Name the predictions' columns as the sample does." if is_named else _NAMING_HINT
        raise InputError(f"The sample's columns {format_values(columns)} cannot be matched to {subject}. {hint}")
    return {name: outputs.iloc[:, index] for index, name in enumerate(assignments.pop())}


def _is_binary_distribution(outputs: pd.DataFrame, target: TargetLayout) -> bool:
    if len(target.names) > 1 or not all(is_numeric(column) for _, column in outputs.items()):
        return False
    values = outputs.to_numpy(dtype=np.float64)
    return bool((values >= 0).all() and np.allclose(values.sum(axis=1), 1, atol=1e-3))


def _find_named_class(column: Hashable, labels: Sequence[str], target: TargetLayout) -> str | None:
    """Return the one class that the sample's `column` is named after, if it is not the truth's own column."""
    key = normalize_key(column)
    named = [label for label in labels if label.casefold() == key.casefold()]
    return named[0] if len(named) == 1 and key not in target.names else None


def _check_same_class(column: Hashable, output_name: str | None, target: TargetLayout) -> None:
    """Raise if the only output scores one class of a binary truth, and `column` asks for the other."""
    if target.positive_label is None:
        return
    predicted = output_name if output_name in target.labels else target.positive_label
    expected = _find_named_class(column, target.labels, target) or target.positive_label
    if predicted != expected:
        raise InputError(
            f"The test predictions score class {format_value(predicted)}, but the sample's column "
            f"{format_value(column)} is read as class {format_value(expected)}. {_NAMING_HINT}"
        )


def _find_positive_index(column: Hashable, labels: list[str], target: TargetLayout) -> int:
    positive_label = _find_named_class(column, labels, target) or target.positive_label
    if positive_label is None:
        keys = [label.casefold() for label in labels]
        for negative, positive in (("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes")):
            if set(keys) == {negative, positive}:
                return keys.index(positive)
    if positive_label not in labels:
        raise InputError(
            f"The sample's column {format_value(column)} could be the probability of either of "
            f"{format_values(labels)}. Return the positive class's column alone."
        )
    return labels.index(positive_label)


def _convert_values(output: pd.Series, placeholder: pd.Series, requires_classes: bool) -> np.ndarray:
    """Return `output` in the dtype of the sample's column where that is lossless. Refuse another kind of value."""
    output = output.astype(object).infer_objects() if not isinstance(output.dtype, np.dtype) else output.infer_objects()
    values = np.array(output)
    if values.dtype.kind not in "biuf":
        return values
    is_integer = (
        bool((values == np.floor(values)).all() and np.abs(values).max() < 2**53) if values.dtype.kind == "f" else True
    )
    is_boolean_column = placeholder.dtype.kind == "b"
    is_text_column = not is_numeric(placeholder) and not is_boolean_column and placeholder.notna().any()
    is_binary = is_integer and bool(np.isin(values, (0, 1)).all())
    is_integer_column = placeholder.dtype.kind in "iu"
    is_class_column = requires_classes and is_integer_column
    if is_text_column or (is_boolean_column and not is_binary) or (is_class_column and not is_integer):
        raise InputError(
            f"Column {format_value(placeholder.name)} of the submission takes class labels, such as "
            f"{format_value(placeholder.iloc[0])}, but the test predictions are numbers, such as {values[0]}. Return "
            "labels from each fold, or convert .test to labels and fill the column yourself."
        )
    if is_boolean_column:
        return values.astype(bool)
    if is_integer and (is_integer_column or values.dtype.kind == "b"):
        return values.astype(np.int64)
    return values
