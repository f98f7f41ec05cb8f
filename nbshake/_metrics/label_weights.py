"""Convert `Metric.weights` to one weight per label or truth column."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nbshake._data.encoding import normalize_key
from nbshake._data.truth import Truth
from nbshake._diagnostics import InputError, format_count, format_suggestion, format_value, format_values
from nbshake._typing import FloatArray, LabelWeights


def read_label_weights(weights: LabelWeights | None, truth: Truth) -> FloatArray | None:
    """Return a weight for each of `truth.labels`. Labels that a mapping omits have weight 1."""
    if weights is None:
        return None
    labels = truth.labels
    if not isinstance(weights, Mapping):
        label_weights = np.array(weights, dtype=np.float64)
        if len(label_weights) != len(labels):
            raise InputError(
                f"The metric has {format_count(len(label_weights), 'weight')}, and the truth needs {len(labels)}, "
                f"one for each of {format_values(labels)}."
            )
        return label_weights
    label_weights = np.ones(len(labels))
    for label, weight in weights.items():
        if not _has_label(truth, label):
            raise InputError(
                f"weights: the truth has no label {format_value(label)}. {format_suggestion(label, labels)}"
            )
        label_weights[truth.label_indices[normalize_key(label)]] = weight
    if not label_weights.any():
        raise InputError("The metric's weights are all 0. Give some label a positive weight.")
    return label_weights


def split_column_weights(
    weights: LabelWeights | None, truth: Truth, columns: Sequence[Truth]
) -> tuple[LabelWeights | None, list[LabelWeights | None]]:
    """Split `weights` into the weights of the truth's `columns`, and the class weights within each column."""
    if not columns or not isinstance(weights, Mapping):
        return weights, [None] * len(columns)
    class_weights = {label: weight for label, weight in weights.items() if not _has_label(truth, label)}
    for label in class_weights:
        if not any(_has_label(column, label) for column in columns):
            raise InputError(
                f"weights: the truth has no {format_value(label)}. {format_suggestion(label, truth.names)}"
            )
    return _select_weights(weights, truth), [_select_weights(class_weights, column) or None for column in columns]


def _has_label(truth: Truth, label: object) -> bool:
    return normalize_key(label) in truth.label_indices


def _select_weights(weights: Mapping[Any, float], truth: Truth) -> dict[Any, float]:
    return {label: weight for label, weight in weights.items() if _has_label(truth, label)}
