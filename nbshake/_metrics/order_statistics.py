"""Scorer builders for regression metrics that need a quantile of each resample."""

from typing import NamedTuple

import numpy as np

from nbshake._data.predictions import Prediction
from nbshake._metrics.context import ScoringContext
from nbshake._metrics.kernels import scan_to_quantile
from nbshake._metrics.resample_batch import (
    RESAMPLES_PER_BATCH,
    ResampleBatch,
    Scorer,
    allocate_aligned,
    as_kernel_array,
    safe_divide,
    subtract_with_tolerance,
)
from nbshake._metrics.sorting import argsort_with_ties

_SCAN_MARGIN = 0.015  # a large resample's quantile is almost always within this fraction of rows from the data's


class _Quantiles(NamedTuple):
    lower: np.ndarray
    upper: np.ndarray
    partial_mean: np.ndarray  # the weighted sum of the values up to the quantile, divided by the total weight


class _QuantileScanner:
    """Finds a weighted quantile of one column in each resample.

    The rows that are well below the quantile are summed densely, which is much faster than a scan in sorted order.
    """

    def __init__(self, context: ScoringContext, values: np.ndarray, quantile: float) -> None:
        order, _ = argsort_with_ties(values)
        self.quantile = quantile
        self.storage_indices = as_kernel_array(context.row_permutation[order], np.int32)
        self.weights = context.row_weights[order]
        self.values = as_kernel_array(values[order], np.float64)
        self.start = int(np.searchsorted(self.weights.cumsum(), (quantile - _SCAN_MARGIN) * self.weights.sum()))
        is_skipped = np.zeros(len(values))
        is_skipped[order[: self.start]] = 1
        self.total_weight = context.total_weight
        self.skipped_sums = context.store_row_values(np.stack([is_skipped, is_skipped * values]).T)

    def scan_batch(self, batch: ResampleBatch) -> _Quantiles:
        total = batch.sum_values(self.total_weight)[0]
        targets = np.where(total > 0, self.quantile * total, -1.0)  # an empty resample must not prolong the scan
        sums = allocate_aligned((4, RESAMPLES_PER_BATCH))
        skipped_sums = batch.sum_values(self.skipped_sums)
        start = 0
        if (skipped_sums[0] < (1 - 1e-9) * targets)[total > 0].all():
            start = self.start
            sums[:2] = skipped_sums
        sorted_rows = (self.storage_indices[start:], self.weights[start:], self.values[start:])
        scan_to_quantile(batch.counts, batch.stride, *sorted_rows, targets, sums)
        sums[:, total <= 0] = np.nan
        return _Quantiles(sums[2], sums[3], safe_divide(sums[1], total))


def _compute_absolute_errors(context: ScoringContext, prediction: Prediction) -> np.ndarray:
    assert context.truth.numbers is not None
    return np.abs(prediction.scores - context.truth.numbers)


def median_ae(context: ScoringContext, prediction: Prediction) -> Scorer:
    scanners = [_QuantileScanner(context, errors, 0.5) for errors in _compute_absolute_errors(context, prediction).T]

    def compute_scores(batch: ResampleBatch) -> np.ndarray:
        medians = (scanner.scan_batch(batch) for scanner in scanners)
        return np.array([(median.lower + median.upper) / 2 for median in medians])

    return context.average_over_labels(compute_scores, len(scanners))


def max_error(context: ScoringContext, prediction: Prediction) -> Scorer:
    """The largest absolute error among the rows of positive weight."""
    scanners = [_QuantileScanner(context, -errors, 0) for errors in _compute_absolute_errors(context, prediction).T]
    return context.average_over_labels(
        lambda batch: np.abs([scanner.scan_batch(batch).upper for scanner in scanners]), len(scanners)
    )


def d2_absolute_error(context: ScoringContext, prediction: Prediction) -> Scorer:
    """1 minus the ratio of the MAE to that of predicting each resample's median."""
    assert context.truth.numbers is not None
    y_true = context.truth.numbers - context.truth.numbers.min(axis=0)
    scanners = context.get_or_compute(
        "true_medians", lambda: [_QuantileScanner(context, column, 0.5) for column in y_true.T]
    )
    compute_true_means = context.get_or_compute("shifted_true_means", lambda: context.build_column_means(y_true))
    compute_mae = context.build_column_means(_compute_absolute_errors(context, prediction))

    def compute_scores(batch: ResampleBatch) -> np.ndarray:
        # The absolute deviations from the median sum to the upper half of the values minus the lower half.
        lower_halves = np.array([scanner.scan_batch(batch).partial_mean for scanner in scanners])
        baseline = subtract_with_tolerance(compute_true_means(batch), 2 * lower_halves)
        mae = compute_mae(batch)
        return 1 - safe_divide(mae, baseline, np.sign(mae))

    return context.average_over_labels(compute_scores, len(scanners))
