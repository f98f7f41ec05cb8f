"""Decide which columns of a prediction hold class labels, which must not be averaged."""

from collections.abc import Collection, Hashable, Sequence

import pandas as pd

from nbshake._cross_validation.aggregation import FoldPrediction, is_probability_matrix, to_frame
from nbshake._data.encoding import normalize_key
from nbshake._data.prediction_type import PredictionType
from nbshake._data.truth import Truth

_LABEL_METRIC_TYPES = (PredictionType.CLASSES, PredictionType.RAW)


def find_label_columns(
    predictions: Sequence[FoldPrediction],
    truth: Truth | None,
    prediction_type: PredictionType,
    id_names: Collection[Hashable] = (),
) -> tuple[int, ...]:
    """Return the indices of the columns that hold class labels or ids in all of one split's `predictions`."""
    frames = [to_frame(prediction) for prediction in predictions]
    has_one_target = truth is not None and len(truth.classes) == 1
    if has_one_target and prediction_type in _LABEL_METRIC_TYPES and all(map(_is_float_distribution, predictions)):
        return ()
    return tuple(
        index
        for index, name in enumerate(frames[0].columns)
        if name in id_names or all(_holds_labels(frame.iloc[:, index], truth, prediction_type) for frame in frames)
    )


def _is_float_distribution(prediction: FoldPrediction) -> bool:
    return all(dtype.kind == "f" for dtype in to_frame(prediction).dtypes) and is_probability_matrix(prediction)


def _holds_labels(column: pd.Series, truth: Truth | None, prediction_type: PredictionType) -> bool:
    kind = column.dtype.kind
    if kind not in "biuf":
        return True
    if truth is None:
        return kind != "f"
    if truth.numbers is not None:
        return False  # a regression, even if its values are integers
    if kind != "f":
        # A metric of classes takes only labels as integers. One of scores may also take ranks or counts.
        takes_labels = prediction_type in (PredictionType.CLASSES, PredictionType.RANKED_LABELS)
        return takes_labels or kind == "b" or _has_only_classes(column, truth)
    # Floats of 0.0 and 1.0 are also the probabilities of a fully grown tree, whose mean is meaningful.
    if prediction_type is PredictionType.RAW:
        expects_labels = not truth.is_binary and len(truth.classes) > 0
    else:
        expects_labels = prediction_type is PredictionType.CLASSES
    return expects_labels and _has_only_classes(column, truth)


def _has_only_classes(column: pd.Series, truth: Truth) -> bool:
    classes = [value for encoded in truth.classes for value in encoded.values] or [0, 1]
    keys = set(map(normalize_key, classes))
    if column.iloc[: len(keys) + 100].nunique() > len(keys):  # rejects scores without hashing all of them
        return False
    return all(normalize_key(value) in keys for value in column.dropna().unique().tolist())
