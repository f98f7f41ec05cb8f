"""Influence values: the derivative of a model's score with respect to each row's count, up to a constant factor.

To first order, a resample's score is the sum of its rows' influence values, so their tail is the score's tail.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from nbshake._data.encoding import is_numeric
from nbshake._data.predictions import Prediction
from nbshake._data.truth import Truth
from nbshake._metrics.callable_metric import CallableMetric
from nbshake._metrics.evaluator import Evaluator
from nbshake._metrics.probability import compute_log_losses
from nbshake._metrics.regression import compute_gamma_deviances, compute_pinball_losses, compute_poisson_deviances
from nbshake._metrics.resample_batch import safe_divide
from nbshake._metrics.soft_labels import compute_divergences
from nbshake._metrics.sorting import argsort_with_ties
from nbshake._shakeup.sampler import RUNS_PER_BATCH, TestSetSampler
from nbshake._typing import FloatArray

# Takes y_true and y_pred of shape (row_count,), and row weights that sum to 1. Returns unweighted influence values.
type InfluenceFunction = Callable[[FloatArray, FloatArray, FloatArray], FloatArray]

_EPSILON = np.finfo(np.float64).eps
_MIN_SURROGATE_CORRELATION = 0.8
_MIN_SURROGATE_RUN_COUNT = 8


class Influence(NamedTuple):
    values: FloatArray  # per row, multiplied by the row's weight
    metric_name: str  # for a plain function, the name of its surrogate


def _center_values(values: FloatArray, weights: FloatArray) -> FloatArray:
    return values - np.einsum("i,i", weights, values)  # not BLAS, whose threads take longer to start than this sum


def _standardize_values(values: FloatArray, weights: FloatArray) -> FloatArray:
    deviations = _center_values(values, weights)
    return deviations / np.sqrt(np.einsum("i,i,i", weights, deviations, deviations))


def _compute_mse_influence(y_true: FloatArray, y_pred: FloatArray, weights: FloatArray) -> FloatArray:
    return _center_values(np.square(y_pred - y_true), weights)


def _compute_rmse_influence(y_true: FloatArray, y_pred: FloatArray, weights: FloatArray) -> FloatArray:
    squared_errors = np.square(y_pred - y_true)
    mean = np.einsum("i,i", weights, squared_errors)
    return (squared_errors - mean) / np.sqrt(mean)


def _compute_log_influence(
    function: InfluenceFunction, y_true: FloatArray, y_pred: FloatArray, weights: FloatArray
) -> FloatArray:
    return function(np.log1p(y_true), np.log1p(y_pred), weights)


def _compute_mean_influence(y_true: FloatArray, y_pred: FloatArray, weights: FloatArray) -> FloatArray:
    return _center_values(y_pred, weights)


def _compute_mae_influence(y_true: FloatArray, y_pred: FloatArray, weights: FloatArray) -> FloatArray:
    return _center_values(np.abs(y_pred - y_true), weights)


def _compute_mape_influence(y_true: FloatArray, y_pred: FloatArray, weights: FloatArray) -> FloatArray:
    return _center_values(safe_divide(np.abs(y_pred - y_true), np.abs(y_true), 0.0), weights)


def _compute_r2_influence(y_true: FloatArray, y_pred: FloatArray, weights: FloatArray) -> FloatArray:
    squared_errors = np.square(y_pred - y_true)
    squared_deviations = np.square(_center_values(y_true, weights))
    variance = np.einsum("i,i", weights, squared_deviations)
    return (np.einsum("i,i", weights, squared_errors) / variance * squared_deviations - squared_errors) / variance


def _compute_pearson_influence(y_true: FloatArray, y_pred: FloatArray, weights: FloatArray) -> FloatArray:
    y_true = _standardize_values(y_true, weights)
    y_pred = _standardize_values(y_pred, weights)
    products = y_true * y_pred
    return products - np.einsum("i,i", weights, products) / 2 * (y_true**2 + y_pred**2)


def _compute_logloss_influence(y_true: FloatArray, y_pred: FloatArray, weights: FloatArray) -> FloatArray:
    return _center_values(-np.log(np.where(y_true > 0, y_pred, 1 - y_pred).clip(_EPSILON)), weights)


def _compute_auc_influence(y_true: FloatArray, y_pred: FloatArray, weights: FloatArray) -> FloatArray:
    """Return DeLong's placement values, centered and divided by their class's weight."""
    order, is_increasing = argsort_with_ties(y_pred)
    ranks = np.empty(len(order), dtype=np.intp)
    ranks[order] = np.concatenate([[0], np.cumsum(is_increasing)])
    bins = 2 * ranks + (y_true > 0)
    histogram = np.bincount(bins, weights, 2 * ranks[order[-1]] + 2).reshape(-1, 2)
    negatives, positives = histogram.T
    negatives_below = (np.cumsum(negatives) - negatives / 2) / negatives.sum()
    positives_above = 1 - (np.cumsum(positives) - positives / 2) / positives.sum()
    auc = (positives * negatives_below).sum() / positives.sum()
    values = np.stack([(positives_above - auc) / negatives.sum(), (negatives_below - auc) / positives.sum()], axis=1)
    return values.ravel()[bins]


_REGRESSION_FUNCTIONS: dict[str, InfluenceFunction] = {
    "mse": _compute_mse_influence,
    "rmse": _compute_rmse_influence,
    "msle": partial(_compute_log_influence, _compute_mse_influence),
    "rmsle": partial(_compute_log_influence, _compute_rmse_influence),
    "mean": _compute_mean_influence,
    "mae": _compute_mae_influence,
    "mape": _compute_mape_influence,
    "r2": _compute_r2_influence,
    "pearson": _compute_pearson_influence,
}
_BINARY_FUNCTIONS: dict[str, InfluenceFunction] = {
    "auc": _compute_auc_influence,
    "logloss": _compute_logloss_influence,
    "brier": _compute_mse_influence,
}


def compute_influence(
    evaluator: Evaluator, model_index: int, mix_weights: FloatArray, sampler: TestSetSampler, private_scores: FloatArray
) -> Influence | None:
    """Return one model's influence values, or None if the metric has no formula for them or they are undefined.

    `mix_weights` holds each row's relative sampling rate, and `private_scores` the model's score in each run.
    """
    prediction = evaluator.data.models[model_index]
    with np.errstate(all="ignore"):
        if evaluator.is_callable_metric:
            weights = _normalize_weights(evaluator.context.row_weights * mix_weights)
            surrogates = list(_iterate_surrogates(evaluator.truth, prediction, weights))
            return _select_surrogate(surrogates, mix_weights, sampler, private_scores)
        values = _compute_exact_influence(evaluator, prediction, mix_weights)
    return None if values is None or not np.isfinite(values).all() else Influence(values, evaluator.metric.name)


def _normalize_weights(weights: FloatArray) -> FloatArray:
    return weights / weights.sum()


def _compute_exact_influence(
    evaluator: Evaluator, prediction: Prediction, mix_weights: FloatArray
) -> FloatArray | None:
    context = evaluator.context
    truth = evaluator.truth
    name = None if evaluator.metric.definition is None else evaluator.metric.definition.name
    if name in _REGRESSION_FUNCTIONS and truth.is_missing is not None and truth.numbers is not None:
        column_weights = context.get_label_weights(len(truth.names))
        return np.sum(
            [
                _sum_over_columns(
                    _REGRESSION_FUNCTIONS[name],
                    truth.numbers[:, [index]],
                    prediction.scores[:, [index]],
                    _normalize_weights(column.row_weights * mix_weights),
                    column_weights[index],
                )
                for index, column in enumerate(evaluator.column_contexts)
            ],
            axis=0,
        )
    if evaluator.column_contexts:
        return None
    if len(truth.classes) == 1:
        context = context.move_class_weights_to_rows()
    weights = _normalize_weights(context.row_weights * mix_weights)
    if name == "explained_variance":  # differs from r2 only by the mean error
        name = "r2"
    if name in _REGRESSION_FUNCTIONS and truth.numbers is not None:
        function = _REGRESSION_FUNCTIONS[name]
        return _sum_over_columns(function, truth.numbers, prediction.scores, weights, context.user_label_weights)
    if name in ("auc", "gini") and truth.is_binary:
        y_pred = prediction.scores[:, min(1, prediction.scores.shape[1] - 1)]
        return weights * _compute_auc_influence(truth.classes[0].codes, y_pred, weights)
    if name is None:
        losses = CallableMetric(evaluator.metric, context, prediction).evaluate_full_data()
    elif name == "kl":
        losses = compute_divergences(context, prediction)
    elif truth.numbers is not None and (row_losses := _compute_regression_losses(evaluator, prediction)) is not None:
        losses = row_losses
    elif name in ("logloss", "d2_log_loss_score") or (name == "balanced_logloss" and truth.classes):
        losses = compute_log_losses(context, prediction)
    else:
        return None
    if losses.ndim == 2:
        losses = np.average(losses, axis=1, weights=context.user_label_weights)
    if name != "balanced_logloss":
        return weights * _center_values(losses, weights)
    codes = truth.classes[0].codes
    row_weights = evaluator.context.row_weights * mix_weights
    within_class_weights = safe_divide(row_weights, np.bincount(codes, row_weights)[codes], 0.0)
    class_means = np.bincount(codes, within_class_weights * losses)
    class_weights = evaluator.context.get_label_weights(len(truth.labels))[codes, 0]
    return class_weights * within_class_weights * (losses - class_means[codes])


def _compute_regression_losses(evaluator: Evaluator, prediction: Prediction) -> FloatArray | None:
    """Return a loss per cell for the pinball loss and the deviances."""
    definition = evaluator.metric.definition
    y_true = evaluator.truth.numbers
    assert definition is not None
    assert y_true is not None
    match definition.base_name:
        case "pinball":
            return compute_pinball_losses(prediction.scores - y_true, definition.arguments["quantile"])
        case "mean_poisson_deviance":
            return compute_poisson_deviances(y_true, prediction.scores)
        case "mean_gamma_deviance":
            return compute_gamma_deviances(y_true, prediction.scores)
    return None


def _sum_over_columns(
    function: InfluenceFunction,
    y_true: FloatArray,
    y_pred: FloatArray,
    weights: FloatArray,
    column_weights: FloatArray | None = None,
) -> FloatArray:
    total = np.zeros(len(weights))
    for index in range(y_true.shape[1]):
        values = function(y_true[:, index], y_pred[:, index], weights)
        if np.isfinite(values.sum()):  # a constant or exactly predicted column adds no variance
            total += values if column_weights is None else column_weights[index] * values
    total *= weights
    return total


def _iterate_surrogates(truth: Truth, prediction: Prediction, weights: FloatArray) -> Iterator[Influence]:
    """Yield the influence values of each named metric that accepts the input of a plain function."""
    assert prediction.frame is not None
    if not all(is_numeric(column) for _, column in prediction.frame.items()):
        return
    y_pred = prediction.frame.to_numpy(np.float64, na_value=np.nan)
    if prediction.label_columns is not None:
        y_pred = y_pred[:, prediction.label_columns]
    true_frame = truth.columns.frame
    if truth.is_binary and y_pred.shape[1] <= 2:
        for name, function in _BINARY_FUNCTIONS.items():
            yield Influence(weights * function(truth.classes[0].codes, y_pred[:, -1], weights), name)
    elif len(truth.classes) == 1 and y_pred.shape[1] == len(truth.labels):
        likelihoods = y_pred[np.arange(len(y_pred)), truth.classes[0].codes]
        yield Influence(weights * _compute_logloss_influence(np.ones(1), likelihoods, weights), "logloss")
    elif true_frame.shape == y_pred.shape and all(is_numeric(column) for _, column in true_frame.items()):
        y_true = true_frame.to_numpy(np.float64, na_value=np.nan)
        for name, function in _REGRESSION_FUNCTIONS.items():
            yield Influence(_sum_over_columns(function, y_true, y_pred, weights), name)


def _select_surrogate(
    surrogates: list[Influence], mix_weights: FloatArray, sampler: TestSetSampler, private_scores: FloatArray
) -> Influence | None:
    """Return the surrogate that best explains the function's scores in the first batch of runs, if one does.

    The batch is drawn again, so the function is not called.
    """
    run_indices = np.flatnonzero(np.isfinite(private_scores[:RUNS_PER_BATCH]))
    if not surrogates or len(run_indices) < _MIN_SURROGATE_RUN_COUNT:
        return None
    batch = sampler.draw_batch(0, range(RUNS_PER_BATCH))
    values_per_draw = safe_divide(np.array([surrogate.values for surrogate in surrogates]), mix_weights, 0.0)
    private_rows = (batch.get_rows(2 * index + 1) for index in run_indices.tolist())
    approximations = [values_per_draw.take(rows, axis=1).mean(axis=1) for rows in private_rows]
    correlations = np.corrcoef(private_scores[run_indices], np.transpose(approximations))[0, 1:]
    correlations = np.nan_to_num(np.abs(correlations))
    return surrogates[correlations.argmax()] if correlations.max() >= _MIN_SURROGATE_CORRELATION else None
