"""Scorer builders for the areas under the ROC and precision-recall curves."""

from collections.abc import Callable

import numpy as np

from nbshake._data.predictions import Prediction
from nbshake._diagnostics import InputError
from nbshake._metrics.context import ScoringContext
from nbshake._metrics.kernels import count_concordant_pairs, sum_partial_area, sum_precisions
from nbshake._metrics.resample_batch import (
    RESAMPLES_PER_BATCH,
    BatchStatistic,
    ResampleBatch,
    ScoreComponents,
    Scorer,
    allocate_aligned,
    as_kernel_array,
    safe_divide,
    subtract_with_tolerance,
)
from nbshake._metrics.sorting import argsort_with_ties

type SortedRows = tuple[np.ndarray, np.ndarray]  # indices, and weights that are negated for the negative class
type TieHandler = Callable[[np.ndarray, np.ndarray, np.ndarray], SortedRows]


def _sort_rows_per_label(context: ScoringContext, prediction: Prediction, handle_ties: TieHandler) -> list[SortedRows]:
    """Sort the rows of nonzero weight by each label's score, one-vs-rest. The results hold storage indices."""
    truth = context.truth
    weighted_rows = np.flatnonzero(context.row_weights)
    rows_by_label = context.get_or_compute("rows_by_label", truth.matrix.tocsc)
    curves = []
    for label_index in [1] if truth.is_binary else range(len(truth.labels)):
        scores = prediction.scores[:, min(label_index, prediction.scores.shape[1] - 1)]
        start, stop = rows_by_label.indptr[label_index : label_index + 2]
        signed_weights = -context.row_weights
        signed_weights[rows_by_label.indices[start:stop]] *= -1
        if len(weighted_rows) == len(scores):
            rows, is_increasing = argsort_with_ties(scores)
        else:
            order, is_increasing = argsort_with_ties(scores[weighted_rows])
            rows = weighted_rows[order]
        if is_increasing.all():
            tie_groups = context.row_indices[: len(rows)]
        else:
            tie_groups = np.concatenate([[0], np.cumsum(is_increasing)])
        rows, signed_weights = handle_ties(rows, signed_weights[rows], tie_groups)
        storage_indices = as_kernel_array(context.row_permutation[rows], np.int32)
        curves.append((storage_indices, as_kernel_array(signed_weights, np.float64)))
    return curves


def _split_tied_positives(rows: np.ndarray, signed_weights: np.ndarray, tie_groups: np.ndarray) -> SortedRows:
    """Put half of a positive's weight before the negatives that it ties with, and half after them."""
    if tie_groups[-1] + 1 == len(tie_groups):
        return rows, signed_weights
    is_positive = signed_weights > 0
    is_tied = is_positive & (np.bincount(tie_groups, ~is_positive)[tie_groups] > 0)
    signed_weights = np.where(is_tied, signed_weights / 2, signed_weights)
    order = np.argsort(np.concatenate([3 * tie_groups + ~is_positive, 3 * tie_groups[is_tied] + 2]), kind="stable")
    rows = np.concatenate([rows, rows[is_tied]])
    signed_weights = np.concatenate([signed_weights, signed_weights[is_tied]])
    return rows[order], signed_weights[order]


def _mark_tie_group_ends(rows: np.ndarray, signed_weights: np.ndarray, tie_groups: np.ndarray) -> SortedRows:
    """Reverse to descending order, with a sentinel of weight 0 after each tie group that contains a positive."""
    starts = np.flatnonzero(np.diff(tie_groups, prepend=-1))[np.bincount(tie_groups, signed_weights > 0) > 0]
    return np.insert(rows, starts, 0)[::-1], np.insert(signed_weights, starts, 0)[::-1]


def auc(context: ScoringContext, prediction: Prediction) -> Scorer:
    if context.truth.is_binary:
        context = context.move_class_weights_to_rows()
    curves = _sort_rows_per_label(context, prediction, _split_tied_positives)
    return context.average_over_labels(_build_auc_statistic(context, curves), len(curves))


def _build_auc_statistic(context: ScoringContext, curves: list[SortedRows]) -> BatchStatistic:
    if (context.row_weights == 1).all():  # doubled weights are then integers, which are summed faster
        curves = [(indices, (2 * signed_weights).astype(np.int32)) for indices, signed_weights in curves]

    def compute_scores(batch: ResampleBatch) -> np.ndarray:
        dtype = curves[0][1].dtype if batch.counts.itemsize == 1 else np.float64
        sums = allocate_aligned((len(curves), 3, RESAMPLES_PER_BATCH))
        partial_sums = allocate_aligned((3 * RESAMPLES_PER_BATCH,), dtype)
        for label_sums, (storage_indices, signed_weights) in zip(sums, curves, strict=True):
            weights = as_kernel_array(signed_weights, dtype)
            count_concordant_pairs(batch.counts, batch.stride, storage_indices, weights, partial_sums, label_sums)
        return safe_divide(sums[:, 0], sums[:, 1] * sums[:, 2]).clip(0, 1)

    return compute_scores


def gini(context: ScoringContext, prediction: Prediction) -> Scorer:
    auc_scorer = auc(context, prediction)

    def score_batch(batch: ResampleBatch) -> ScoreComponents:
        components = auc_scorer(batch)
        return ScoreComponents(2 * components.values - 1, components.weights, components.by_label)

    return score_batch


def average_precision(context: ScoringContext, prediction: Prediction) -> Scorer:
    context.check_positive_class_known()
    if context.truth.is_binary:
        context = context.move_class_weights_to_rows()
    curves = _sort_rows_per_label(context, prediction, _mark_tie_group_ends)

    def compute_scores(batch: ResampleBatch) -> np.ndarray:
        sums = allocate_aligned((len(curves), 4, RESAMPLES_PER_BATCH))
        for label_sums, (storage_indices, signed_weights) in zip(sums, curves, strict=True):
            sum_precisions(batch.counts, batch.stride, storage_indices, signed_weights, label_sums)
        return safe_divide(sums[:, 0], sums[:, 1])

    return context.average_over_labels(compute_scores, len(curves))


def auc_weighted(context: ScoringContext, prediction: Prediction) -> Scorer:
    """The one-vs-rest AUCs, weighted by each label's support."""
    auc_scorer = auc(context, prediction)
    if context.truth.is_binary:
        return auc_scorer
    support = context.support

    def score_batch(batch: ResampleBatch) -> ScoreComponents:
        components = auc_scorer(batch)
        return ScoreComponents(components.values, components.weights * batch.sum_shared_bins(support), by_label=True)

    return score_batch


def auc_one_vs_one(context: ScoringContext, prediction: Prediction, *, is_weighted: bool = False) -> Scorer:
    """Hand and Till's mean AUC over the ordered pairs of classes. `is_weighted` weights a pair by its support."""
    truth = context.truth
    if truth.is_binary or truth.label_sets is not None:
        return (auc_weighted if is_weighted else auc)(context, prediction)
    if context.user_label_weights is not None:
        raise InputError(f"{context.metric_name} is a mean over pairs of classes. Remove weights, or use auc.")
    codes = np.empty_like(truth.classes[0].codes)
    codes[context.row_permutation] = truth.classes[0].codes
    curves = []
    pairs = []
    for positive, (indices, weights) in enumerate(_sort_rows_per_label(context, prediction, _split_tied_positives)):
        sorted_codes = codes[indices]
        for negative in range(len(truth.labels)):
            if negative != positive:
                is_in_pair = (sorted_codes == positive) | (sorted_codes == negative)
                curves.append((indices[is_in_pair], weights[is_in_pair]))
                pairs.append((positive, negative))
    if not curves:  # a single class
        return auc(context, prediction)
    compute_scores = _build_auc_statistic(context, curves)
    support = context.support

    def score_batch(batch: ResampleBatch) -> ScoreComponents:
        pair_weights = batch.sum_shared_bins(support)[np.array(pairs)].sum(axis=1) if is_weighted else 1.0
        return ScoreComponents(compute_scores(batch), pair_weights)

    return score_batch


def _mark_segment_ends(rows: np.ndarray, signed_weights: np.ndarray, tie_groups: np.ndarray) -> SortedRows:
    """Insert a sentinel of weight 0 after each tie group, except between two groups of one and the same class."""
    has_positive = np.bincount(tie_groups, signed_weights > 0) > 0
    has_negative = np.bincount(tie_groups, signed_weights < 0) > 0
    is_corner = (has_positive[:-1] | has_positive[1:]) & (has_negative[:-1] | has_negative[1:])
    ends = np.append(np.flatnonzero(np.diff(tie_groups))[is_corner] + 1, len(rows))
    return np.insert(rows, ends, 0), np.insert(signed_weights, ends, 0)


def pauc(context: ScoringContext, prediction: Prediction, *, min_tpr: float) -> Scorer:
    """The area between the ROC curve and the line TPR = `min_tpr`, from 0 to 1 - `min_tpr`."""
    context.check_positive_class_known()
    if context.truth.is_binary:
        context = context.move_class_weights_to_rows()
    curves = _sort_rows_per_label(context, prediction, _mark_segment_ends)
    support = context.support
    total_weight = context.total_weight

    def compute_scores(batch: ResampleBatch) -> np.ndarray:
        positives = batch.sum_shared_bins(support)[-len(curves) :]
        negatives = subtract_with_tolerance(batch.sum_values(total_weight), positives)
        sums = allocate_aligned((len(curves), 5, RESAMPLES_PER_BATCH))
        for label_sums, limits, curve in zip(sums, (1 - min_tpr) * positives, curves, strict=True):
            sum_partial_area(batch.counts, batch.stride, *curve, limits, label_sums)
        return safe_divide(sums[:, 0], positives * negatives).clip(0, 1 - min_tpr)

    return context.average_over_labels(compute_scores, len(curves))
