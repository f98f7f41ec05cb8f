"""Rank and correlation metrics for all groups in one pass. Each function returns a score per group."""

import numpy as np

from nbshake._data.predictions import Prediction
from nbshake._metrics.context import ScoringContext
from nbshake._metrics.group_kernels import compute_correlations, compute_midranks, partition_by_group
from nbshake._metrics.metric_groups import MetricGroups
from nbshake._metrics.resample_batch import ScoreComponents, as_kernel_array, safe_divide
from nbshake._metrics.sorting import argsort_with_ties
from nbshake._typing import FloatArray, IntArray


def sort_within_groups(values: FloatArray, groups: MetricGroups) -> IntArray:
    """Return the row indices, ordered by group and then by ascending value."""
    order = np.empty(len(values), np.int64)
    partition_by_group(argsort_with_ties(values)[0], groups.codes, groups.starts.copy(), order)
    return order


def split_columns(matrix: np.ndarray) -> list[FloatArray]:
    return [as_kernel_array(column, np.float64) for column in matrix.T]


def _rank_within_groups(values: FloatArray, context: ScoringContext, groups: MetricGroups) -> FloatArray:
    ranks = np.empty(len(values))
    weights = as_kernel_array(context.row_weights, np.float64)
    compute_midranks(values, weights, sort_within_groups(values, groups), groups.starts, ranks)
    return ranks


def _correlate_columns(
    true_columns: list[FloatArray], predicted_columns: list[FloatArray], context: ScoringContext, groups: MetricGroups
) -> ScoreComponents:
    scores = np.empty((len(true_columns), groups.count))
    weights = as_kernel_array(context.row_weights, np.float64)
    for y_true, y_pred, column_scores in zip(true_columns, predicted_columns, scores, strict=True):
        compute_correlations(y_true, y_pred, weights, groups.order, groups.starts, column_scores)
    return context.weight_label_scores(scores.clip(-1, 1))


def compute_group_pearson(context: ScoringContext, prediction: Prediction, groups: MetricGroups) -> ScoreComponents:
    assert context.truth.numbers is not None
    return _correlate_columns(split_columns(context.truth.numbers), split_columns(prediction.scores), context, groups)


def compute_group_spearman(context: ScoringContext, prediction: Prediction, groups: MetricGroups) -> ScoreComponents:
    def rank_columns(matrix: np.ndarray | None) -> list[FloatArray]:
        assert matrix is not None
        return [_rank_within_groups(column, context, groups) for column in split_columns(matrix)]

    true_ranks = context.get_or_compute("true_group_ranks", lambda: rank_columns(context.truth.numbers))
    return _correlate_columns(true_ranks, rank_columns(prediction.scores), context, groups)


def compute_group_auc(context: ScoringContext, prediction: Prediction, groups: MetricGroups) -> ScoreComponents:
    """The Mann-Whitney statistic, for a binary truth."""
    context = context.move_class_weights_to_rows()
    y_pred = as_kernel_array(prediction.scores[:, min(1, prediction.scores.shape[1] - 1)], np.float64)
    positive_weights = context.row_weights * context.truth.classes[0].codes
    positives = np.bincount(groups.codes, positive_weights)
    negatives = np.bincount(groups.codes, context.row_weights - positive_weights)
    rank_sums = np.bincount(groups.codes, positive_weights * _rank_within_groups(y_pred, context, groups))
    return ScoreComponents(safe_divide(rank_sums - positives**2 / 2, positives * negatives).clip(0, 1)[None])
