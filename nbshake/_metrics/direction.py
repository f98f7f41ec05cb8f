"""Infer `greater_is_better` for a user's metric function."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from nbshake._data.truth import Truth
from nbshake._diagnostics import InputError
from nbshake._metrics.callable_metric import CallableMetric
from nbshake._metrics.function_adapter import MetricFunctionError
from nbshake._warnings import ignore_warnings

_MIN_Z_SCORE = 2.33  # one-sided p = 0.01
_MIN_LOCATION_CORRELATION = 0.2
_RELATIVE_TOLERANCE = 1e-4


def infer_greater_is_better(metric: CallableMetric, truth: Truth) -> bool:
    """Compare the score of a perfect prediction with those of two permutations of it, and of the model."""
    permutation = np.random.RandomState(0).permutation(truth.row_count)
    for perfect in _generate_perfect_predictions(metric, truth):
        with suppress(MetricFunctionError), ignore_warnings(), np.errstate(all="ignore"):
            predictions = [perfect, perfect[permutation], perfect[::-1], np.asarray(metric.y_pred)]
            perfect_score, *other_scores = (metric.evaluate_full_data(y_pred).mean() for y_pred in predictions)
            differences = [perfect_score - score for score in other_scores]
            tolerance = _RELATIVE_TOLERANCE * max(map(abs, differences))
            depends_on_order = max(map(abs, differences[:2])) > tolerance
            if depends_on_order and (min(differences) >= -tolerance or max(differences) <= tolerance):
                return bool(sum(differences) > 0)
    name = metric.function.name
    raise InputError(
        f"Scoring perfect predictions did not show whether a greater {name} is better. Pass "
        f"Metric({name}, greater_is_better=True), or False."
    )


def _is_anticorrelated(y_true: np.ndarray, y_pred: np.ndarray) -> bool:
    if y_true.dtype.kind not in "biuf" or y_pred.dtype.kind not in "biuf":
        return False
    return bool(np.nansum((y_true - np.nanmean(y_true)) * (y_pred - y_pred.mean())) < 0)


def _center_on_truth(y_true: np.ndarray, y_pred: np.ndarray) -> Iterator[np.ndarray]:
    """Shift the columns that track the truth, such as a mean or the bounds of an interval, until centered on it."""
    y_true = np.where(np.isnan(y_true), np.nanmean(y_true), y_true)
    with np.errstate(all="ignore"):
        correlations = np.corrcoef(y_true.T, y_pred.T)[0, 1:]
    is_location = (correlations > _MIN_LOCATION_CORRELATION) & (
        abs(y_pred.mean(axis=0) - y_true.mean()) < 3 * y_true.std()
    )
    if is_location.any():
        yield y_pred + is_location * (y_true - y_pred[:, is_location].mean(axis=1, keepdims=True))


def _generate_perfect_predictions(metric: CallableMetric, truth: Truth) -> Iterator[np.ndarray]:
    """Yield the truth in the format of the model's prediction, then clipped in case the function takes a log of 0."""
    y_true = np.asarray(metric.y_true)
    y_pred = np.asarray(metric.y_pred)
    is_float = y_pred.dtype.kind == "f"
    is_wide = y_true.size < y_pred.size and len(truth.names) == 1
    if (
        is_wide
        and y_true.dtype.kind in "iuf"
        and y_pred.dtype.kind in "iuf"
        and y_pred.shape[1] < len(np.unique(y_true))
    ):
        yield from _center_on_truth(y_true.reshape(-1, 1), y_pred)
        return
    if y_true.size == y_pred.size:
        y_true = y_true.reshape(y_pred.shape)
        if truth.extra_columns is not None and _is_anticorrelated(y_true, y_pred):
            return  # a risk score for a survival time, for which the truth is the worst prediction
    if len(truth.classes) == 1 and y_pred.size > len(y_pred):
        codes = truth.classes[0].codes
        y_true = np.eye(y_pred.shape[1])[codes if metric.label_columns is None else metric.label_columns[codes]]
    elif truth.is_binary and is_float:
        y_true = truth.classes[0].codes.reshape(y_pred.shape)
        if truth.is_order_ambiguous or not truth.has_known_positive:
            # Only the sign of the correlation shows which class the model scores.
            scale = y_pred.std() * y_true.std() * np.sqrt(len(y_pred))
            z_score = np.sum((y_pred - y_pred.mean()) * y_true) / (scale or 1)
            if abs(z_score) < _MIN_Z_SCORE:
                return
            y_true = y_true if z_score > 0 else 1 - y_true
    if y_true.shape != y_pred.shape:
        return
    if truth.is_missing is not None:
        y_true = np.where(truth.is_missing.reshape(y_pred.shape), y_pred, y_true)
    yield y_true.astype(y_pred.dtype) if is_float and y_true.dtype.kind in "biuf" else y_true
    if is_float and np.isin(y_true, (0, 1)).all():
        yield y_true.astype(float).clip(1e-6, 1 - 1e-6)
