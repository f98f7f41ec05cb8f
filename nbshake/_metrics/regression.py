"""Scorer builders for regression metrics. With several truth columns, each is the mean over the columns."""

from collections.abc import Callable

import numpy as np
from scipy.special import xlogy

from nbshake._data.predictions import Prediction
from nbshake._diagnostics import InputError, format_count
from nbshake._metrics.context import ScoringContext
from nbshake._metrics.kernels import RANK_LANES, sum_rank_moments
from nbshake._metrics.resample_batch import (
    RESAMPLES_PER_BATCH,
    ResampleBatch,
    RowValueSlice,
    Scorer,
    allocate_aligned,
    as_kernel_array,
    safe_divide,
)
from nbshake._metrics.sorting import argsort_with_ties

_VARIANCE_TOLERANCE = 1e-12  # relative to the mean square; a smaller variance is rounding error


def _get_y_true(context: ScoringContext) -> np.ndarray:
    assert context.truth.numbers is not None
    return context.truth.numbers


def _compute_errors(context: ScoringContext, prediction: Prediction) -> np.ndarray:
    return prediction.scores - _get_y_true(context)


def _compute_log_errors(context: ScoringContext, prediction: Prediction) -> np.ndarray:
    name = context.metric_name
    if (minimum := _get_y_true(context).min()) < 0:
        raise InputError(f"{name} needs a truth of 0 or more, but its minimum is {minimum:.6g}. Use rmse.")
    prediction.check_values(prediction.scores < 0, f"but {name} needs 0 or more. Clip them, as in pred.clip(0).")
    return np.log1p(prediction.scores) - np.log1p(_get_y_true(context))


def _build_root_mean_scorer(context: ScoringContext, squared_errors: np.ndarray) -> Scorer:
    compute_means = context.build_column_means(squared_errors)
    return context.average_over_labels(lambda batch: np.sqrt(compute_means(batch)), squared_errors.shape[1])


def mse(context: ScoringContext, prediction: Prediction) -> Scorer:
    return context.average_over_rows(_compute_errors(context, prediction) ** 2)


def rmse(context: ScoringContext, prediction: Prediction) -> Scorer:
    return _build_root_mean_scorer(context, _compute_errors(context, prediction) ** 2)


def msle(context: ScoringContext, prediction: Prediction) -> Scorer:
    return context.average_over_rows(_compute_log_errors(context, prediction) ** 2)


def rmsle(context: ScoringContext, prediction: Prediction) -> Scorer:
    return _build_root_mean_scorer(context, _compute_log_errors(context, prediction) ** 2)


def mae(context: ScoringContext, prediction: Prediction) -> Scorer:
    return context.average_over_rows(np.abs(_compute_errors(context, prediction)))


def mape(context: ScoringContext, prediction: Prediction) -> Scorer:
    magnitudes = np.abs(_get_y_true(context))
    is_zero = magnitudes < np.finfo(np.float64).eps
    zero_rows = np.flatnonzero(is_zero.any(axis=1) & (context.row_weights > 0))
    if len(zero_rows):
        raise InputError(
            f"mape divides by the truth, which is 0 in {format_count(len(zero_rows), 'row')}, first at "
            f"{prediction.describe_row(zero_rows[0])}. Drop those rows, or use smape or mae."
        )
    return context.average_over_rows(np.abs(_compute_errors(context, prediction)) / np.where(is_zero, 1.0, magnitudes))


def smape(context: ScoringContext, prediction: Prediction) -> Scorer:
    magnitudes = np.abs(prediction.scores) + np.abs(_get_y_true(context))
    return context.average_over_rows(safe_divide(200 * np.abs(_compute_errors(context, prediction)), magnitudes, 0.0))


def pinball(context: ScoringContext, prediction: Prediction, *, quantile: float) -> Scorer:
    return context.average_over_rows(compute_pinball_losses(_compute_errors(context, prediction), quantile))


def compute_pinball_losses(errors: np.ndarray, quantile: float) -> np.ndarray:
    """`errors` is the prediction minus the truth."""
    return np.maximum((1 - quantile) * errors, -quantile * errors)


def _check_deviance_domain(context: ScoringContext, prediction: Prediction, *, allows_zero: bool) -> None:
    name = context.metric_name
    minimum = np.nanmin(_get_y_true(context))
    if minimum < 0 or (minimum == 0 and not allows_zero):
        domain = "of 0 or more" if allows_zero else "above 0"
        raise InputError(f"{name} needs a truth {domain}, but its minimum is {minimum:.6g}. Use rmse or mae.")
    prediction.check_values(prediction.scores <= 0, f"but {name} needs values above 0. Clip them: pred.clip(1e-6).")


def compute_poisson_deviances(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    return 2 * (xlogy(y_true, y_true / y_pred) - y_true + y_pred)


def compute_gamma_deviances(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    return 2 * (np.log(y_pred / y_true) + y_true / y_pred - 1)


def poisson_deviance(context: ScoringContext, prediction: Prediction) -> Scorer:
    _check_deviance_domain(context, prediction, allows_zero=True)
    return context.average_over_rows(compute_poisson_deviances(_get_y_true(context), prediction.scores))


def gamma_deviance(context: ScoringContext, prediction: Prediction) -> Scorer:
    _check_deviance_domain(context, prediction, allows_zero=False)
    return context.average_over_rows(compute_gamma_deviances(_get_y_true(context), prediction.scores))


def _center_columns(values: np.ndarray) -> np.ndarray:
    """Subtract an approximate median, to avoid cancellation in the moments of values that are far from 0."""
    return values - np.median(values[:: len(values) // 1000 + 1], axis=0)


def _compute_variance(mean: np.ndarray, mean_square: np.ndarray) -> np.ndarray:
    variance = mean_square - mean**2
    return np.where(variance <= _VARIANCE_TOLERANCE * mean_square, 0.0, variance)


def _build_true_moments(context: ScoringContext) -> Callable[[ResampleBatch], tuple[np.ndarray, np.ndarray]]:
    """Build a function that gives the mean and the variance of the centered truth in each resample."""

    def store_powers() -> RowValueSlice:
        y_true = _center_columns(_get_y_true(context))
        return context.store_row_values(np.hstack([y_true, y_true**2]))

    total_weight = context.total_weight
    powers = context.get_or_compute("true_powers", store_powers)

    def compute_moments(batch: ResampleBatch) -> tuple[np.ndarray, np.ndarray]:
        mean, mean_square = np.split(safe_divide(batch.sum_values(powers), batch.sum_values(total_weight)), 2)
        return mean, _compute_variance(mean, mean_square)

    return compute_moments


def r2(context: ScoringContext, prediction: Prediction) -> Scorer:
    compute_mse = context.build_column_means(_compute_errors(context, prediction) ** 2)
    compute_true_moments = _build_true_moments(context)

    def compute_scores(batch: ResampleBatch) -> np.ndarray:
        squared_error = compute_mse(batch)
        _, true_variance = compute_true_moments(batch)
        # As in scikit-learn, a constant truth scores 1 if it is predicted exactly, and otherwise 0.
        return 1 - safe_divide(squared_error, true_variance, np.sign(squared_error))

    return context.average_over_labels(compute_scores, prediction.scores.shape[1])


def explained_variance(context: ScoringContext, prediction: Prediction) -> Scorer:
    errors = _center_columns(_compute_errors(context, prediction))
    compute_means = context.build_column_means(np.hstack([errors, errors**2]))
    compute_true_moments = _build_true_moments(context)

    def compute_scores(batch: ResampleBatch) -> np.ndarray:
        error_variance = _compute_variance(*np.split(compute_means(batch), 2))
        _, true_variance = compute_true_moments(batch)
        return 1 - safe_divide(error_variance, true_variance, np.sign(error_variance))

    return context.average_over_labels(compute_scores, errors.shape[1])


def pearson(context: ScoringContext, prediction: Prediction) -> Scorer:
    y_pred = _center_columns(prediction.scores)
    compute_true_moments = _build_true_moments(context)
    products = y_pred * _center_columns(_get_y_true(context))
    compute_means = context.build_column_means(np.hstack([y_pred, y_pred**2, products]))

    def compute_scores(batch: ResampleBatch) -> np.ndarray:
        mean, mean_square, mean_product = np.split(compute_means(batch), 3)
        true_mean, true_variance = compute_true_moments(batch)
        scale = np.sqrt(_compute_variance(mean, mean_square) * true_variance)
        return safe_divide(mean_product - mean * true_mean, scale).clip(-1, 1)

    return context.average_over_labels(compute_scores, y_pred.shape[1])


class _SortedColumn:
    """One column's rows in ascending order, divided into groups of tied values."""

    def __init__(self, values: np.ndarray, context: ScoringContext) -> None:
        order, is_increasing = argsort_with_ties(values)
        self.storage_indices = as_kernel_array(context.row_permutation[order], np.int32)
        self.weights = context.row_weights[order]
        self.is_group_end = np.append(is_increasing, True)
        self.group_count = int(self.is_group_end.sum())

    def find_tie_groups(self, storage_indices: np.ndarray) -> np.ndarray:
        groups = np.empty(len(self.storage_indices), dtype=np.int32)
        groups[self.storage_indices] = np.cumsum(self.is_group_end) - self.is_group_end
        return groups[storage_indices]

    def compute_rank_moments(
        self,
        batch: ResampleBatch,
        start: int,
        total_weight: np.ndarray,
        other_groups: np.ndarray,
        other_ranks: np.ndarray,
        output_ranks: np.ndarray,
    ) -> np.ndarray:
        """Return the centered ranks' sums of squares and of products, for `RANK_LANES` resamples from `start`."""
        sums = allocate_aligned((5, RANK_LANES))
        sums[2] = -total_weight / 2
        sum_rank_moments(
            batch.counts, batch.stride, start, self.storage_indices, self.weights, self.is_group_end,
            other_groups, other_ranks, output_ranks, sums,
        )  # fmt: skip
        return sums[:2]


def spearman(context: ScoringContext, prediction: Prediction) -> Scorer:
    true_columns = context.get_or_compute(
        "sorted_truth", lambda: [_SortedColumn(column, context) for column in _get_y_true(context).T]
    )
    predicted_columns = [_SortedColumn(column, context) for column in prediction.scores.T]
    columns = [
        (y_true, y_pred, y_true.find_tie_groups(y_pred.storage_indices))
        for y_true, y_pred in zip(true_columns, predicted_columns, strict=True)
    ]
    total_weight = context.total_weight
    zero_groups = context.get_or_compute("zero_groups", lambda: np.zeros(context.truth.row_count, np.int32))
    max_group_count = max(column.group_count for column in true_columns)

    def compute_scores(batch: ResampleBatch) -> np.ndarray:
        scores = np.full((len(columns), RESAMPLES_PER_BATCH), np.nan)
        true_ranks = allocate_aligned((max_group_count + 1, RANK_LANES), np.float32)
        unused_ranks = allocate_aligned((1, RANK_LANES), np.float32)
        for start in sorted({index - index % RANK_LANES for index in batch.resample_indices}):
            resamples = slice(start, start + RANK_LANES)
            total = batch.sum_values(total_weight)[0, resamples]
            for column_index, (y_true, y_pred, true_groups) in enumerate(columns):
                true_squares, _ = y_true.compute_rank_moments(
                    batch, start, total, zero_groups, unused_ranks, true_ranks
                )
                squares, products = y_pred.compute_rank_moments(
                    batch, start, total, true_groups, true_ranks, unused_ranks
                )
                has_variance = np.minimum(squares, true_squares) > _VARIANCE_TOLERANCE**2 * total**3
                scale = np.sqrt(squares * true_squares) * has_variance
                scores[column_index, resamples] = safe_divide(products, scale).clip(-1, 1)
        return scores

    return context.average_over_labels(compute_scores, len(columns))
