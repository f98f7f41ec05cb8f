"""Convert a model's scores to predicted classes or label sets."""

from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nbshake._data.encoding import EncodedColumn
from nbshake._data.multilabel import build_indicator_matrix
from nbshake._data.predictions import Prediction
from nbshake._diagnostics import InputError, format_value, format_values
from nbshake._metrics.context import ScoringContext, is_normalized


class PredictedLabels(NamedTuple):
    matrix: sparse.csr_array  # (row_count, label_count)
    row_indices: np.ndarray  # per nonzero entry of `matrix`
    is_correct: np.ndarray  # per nonzero entry of `matrix`


def predict_classes(context: ScoringContext, prediction: Prediction) -> EncodedColumn:
    """Return one class per row: as given, by threshold, or by argmax."""
    labels = context.truth.labels
    if context.threshold is not None and not context.truth.is_binary:
        raise InputError(
            f"threshold is for two classes or label sets, but the truth has the classes {format_values(labels)}. "
            "Remove threshold."
        )
    if prediction.classes:
        if context.threshold is None:
            return prediction.classes[0]
        return _threshold_integer_scores(context, prediction, context.threshold)
    column_count = prediction.scores.shape[1]
    if context.threshold is None and not (column_count == 1 and context.truth.is_binary):
        return EncodedColumn(prediction.scores.argmax(axis=1), labels + prediction.extra_labels)
    if column_count > 2 or (column_count == 2 and not is_normalized(prediction.scores).all()):
        raise InputError(
            f"threshold applies to one column, but model {format_value(prediction.name)} has {column_count} that are "
            f"not two class probabilities. Pass the column for {format_value(labels[1])} alone, or remove threshold."
        )
    return EncodedColumn(_apply_threshold(context, prediction)[:, -1].astype(np.intp), labels)


def predict_labels(context: ScoringContext, prediction: Prediction) -> PredictedLabels:
    """Return the predicted label set of each row. A predicted class is a set of one label."""
    if context.truth.label_sets is None:
        classes = predict_classes(context, prediction)
        matrix = build_indicator_matrix(np.arange(len(classes.codes) + 1), classes.codes, len(classes.values))
        return PredictedLabels(matrix, context.row_indices, classes.codes == context.truth.classes[0].codes)
    if prediction.label_lists is not None:
        if context.threshold is not None and not 0 < context.threshold <= 1:
            raise InputError(
                f"threshold={context.threshold} applies to scores, but model {format_value(prediction.name)} holds "
                "labels. Remove threshold, or pass the model's scores."
            )
        matrix = prediction.label_lists.to_matrix()
    else:
        matrix = sparse.csr_array(_apply_threshold(context, prediction))
        if not np.array_equal(matrix.indices, prediction.scores.argmax(axis=1)):
            context.check_not_one_hot(prediction.scores)
    if (is_missing := context.truth.is_missing) is not None:
        is_predicted = matrix.toarray().astype(bool)
        is_predicted[:, : is_missing.shape[1]] &= ~is_missing
        matrix = sparse.csr_array(is_predicted)
    row_indices = np.repeat(context.row_indices, np.diff(matrix.indptr))
    return PredictedLabels(matrix, row_indices, context.is_true_label(row_indices, matrix.indices, matrix.shape[1]))


def _apply_threshold(context: ScoringContext, prediction: Prediction) -> np.ndarray:
    if context.threshold is not None:
        return prediction.scores >= context.threshold
    prediction.check_values(
        (prediction.scores < -1e-6) | (prediction.scores > 1 + 1e-6),
        "but the default threshold of 0.5 requires probabilities. Pass an explicit one, as in "
        f"Metric({context.metric_name!r}, threshold=0).",
    )
    return prediction.scores >= 0.5


def _threshold_integer_scores(context: ScoringContext, prediction: Prediction, threshold: float) -> EncodedColumn:
    """Apply `threshold` to a column that was read as classes. The truth's two classes are returned unchanged."""
    classes = prediction.classes[0]
    is_numeric = all(isinstance(value, Real) for value in classes.values)
    if len(classes.values) == 2:
        if 0 < threshold <= 1 or (is_numeric and classes.values[0] < threshold <= classes.values[1]):
            return classes
    elif is_numeric:
        is_positive = np.array(classes.values) >= threshold
        return EncodedColumn(is_positive.astype(np.intp)[classes.codes], context.truth.labels)
    raise InputError(
        f"threshold={threshold} applies to scores, but model {format_value(prediction.name)} holds the classes "
        f"{format_values(classes.values)}. Remove threshold, or pass the model's scores."
    )
