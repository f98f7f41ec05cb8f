"""Losses for a truth of probabilities: one distribution per row, or an independent probability per column."""

import numpy as np
from scipy.special import entr

from nbshake._data.predictions import Prediction
from nbshake._diagnostics import InputError
from nbshake._metrics.context import ROW_SUM_TOLERANCE, ScoringContext, is_normalized
from nbshake._metrics.resample_batch import Scorer

_EPSILON = np.finfo(np.float64).eps
_ROUNDING_TOLERANCE = 1e-6
_TRUE_SUM_TOLERANCE = 0.02  # admits a distribution that is rounded to two decimals


def _has_unit_sums(y_true: np.ndarray) -> bool:
    return y_true.shape[1] > 1 and bool((np.abs(y_true.sum(axis=1) - 1) <= _TRUE_SUM_TOLERANCE).all())


def _check_probabilities(context: ScoringContext, prediction: Prediction, maximum: float) -> None:
    prediction.check_values(
        (prediction.scores < -_ROUNDING_TOLERANCE) | (prediction.scores > maximum + _ROUNDING_TOLERANCE),
        f"and {context.metric_name} needs probabilities from 0 to 1. If these are logits, apply a sigmoid or softmax.",
    )


def _compute_binary_losses(context: ScoringContext, prediction: Prediction, y_true: np.ndarray) -> np.ndarray:
    _check_probabilities(context, prediction, 1)
    y_pred = prediction.scores.clip(_EPSILON, 1 - _EPSILON)
    return -(y_true * np.log(y_pred) + (1 - y_true) * np.log1p(-y_pred))


def _compute_categorical_losses(context: ScoringContext, prediction: Prediction, y_true: np.ndarray) -> np.ndarray:
    _check_probabilities(context, prediction, 1 + ROW_SUM_TOLERANCE)
    prediction.check_values(
        ~is_normalized(prediction.scores)[:, None],
        "in a row that does not sum to 1, though each row of the truth is a distribution. Divide each row by its sum, "
        f"or for the mean over columns pass Metric({context.metric_name!r}, weights=[1] * {y_true.shape[1]}).",
    )
    y_pred = prediction.scores / prediction.scores.sum(axis=1, keepdims=True)
    return -np.einsum("ij,ij->i", y_true, np.log(y_pred.clip(_EPSILON)))


def compute_cross_entropies(context: ScoringContext, prediction: Prediction) -> np.ndarray:
    """Return a loss per row if the truth's rows sum to 1 and there are no column weights, and otherwise per cell."""
    y_true = context.truth.numbers
    assert y_true is not None
    if context.user_label_weights is None and _has_unit_sums(y_true):
        return _compute_categorical_losses(context, prediction, y_true)
    return _compute_binary_losses(context, prediction, y_true)


def compute_divergences(context: ScoringContext, prediction: Prediction) -> np.ndarray:
    """Return KL(truth || prediction) per row, or per cell for one truth column or with column weights."""
    y_true = context.truth.numbers
    assert y_true is not None
    if y_true.shape[1] == 1 or context.user_label_weights is not None:
        if y_true.min() < 0 or y_true.max() > 1:
            raise InputError(
                f"kl needs probabilities from 0 to 1, but the truth is from {y_true.min():.6g} to {y_true.max():.6g}. "
                "Use logloss for classes, or rmse for numbers."
            )
        return (_compute_binary_losses(context, prediction, y_true) - entr(y_true) - entr(1 - y_true)).clip(0)
    distributions, entropies = context.get_or_compute("true_distributions", lambda: _normalize_votes(y_true))
    return (_compute_categorical_losses(context, prediction, distributions) - entropies).clip(0)


def _normalize_votes(y_true: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row divided by its sum, and its entropy."""
    row_sums = y_true.sum(axis=1, keepdims=True)
    if y_true.min() < 0 or not (_has_unit_sums(y_true) or (row_sums.all() and not (y_true % 1).any())):
        raise InputError(
            "kl needs each row of the truth to be probabilities that sum to 1, or counts with at least one vote. "
            "Divide each row by its sum, or use logloss for independent labels."
        )
    distributions = y_true / row_sums
    return distributions, entr(distributions).sum(axis=1)


def kl(context: ScoringContext, prediction: Prediction) -> Scorer:
    return context.average_over_rows(compute_divergences(context, prediction))
