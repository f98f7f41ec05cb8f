"""Scorer builders for metrics of how a model ranks the labels within each row."""

from typing import NamedTuple

import numpy as np

from nbshake._data.multilabel import LabelLists
from nbshake._data.predictions import Prediction
from nbshake._diagnostics import InputError
from nbshake._metrics.context import ScoringContext
from nbshake._metrics.resample_batch import ResampleBatch, ScoreComponents, Scorer, safe_divide

_CHUNK_VALUES = 2**18


class _LabelRanks(NamedTuple):
    """For each true label, counts of the labels in its row by how their scores compare. A label ties with itself."""

    higher: np.ndarray
    tied: np.ndarray
    true_higher: np.ndarray
    true_tied: np.ndarray


def _count_label_ranks(context: ScoringContext, prediction: Prediction) -> _LabelRanks:
    rows, labels = context.true_label_indices
    scores = prediction.scores
    label_count = scores.shape[1]
    score_rows = rows if prediction.row_indices is None else prediction.row_indices[rows]
    order = np.argsort(score_rows)  # reads `scores` in memory order
    higher, higher_or_tied = np.empty((2, len(rows)), dtype=np.int64)
    chunk_size = _CHUNK_VALUES // label_count + 1
    count_dtype = np.min_scalar_type(label_count)
    for start in range(0, len(rows), chunk_size):
        chunk = order[start : start + chunk_size]
        row_scores = scores[score_rows[chunk]]
        true_label_scores = scores[score_rows[chunk], labels[chunk]][:, None]
        higher[chunk] = (row_scores > true_label_scores).sum(axis=1, dtype=count_dtype)
        higher_or_tied[chunk] = (row_scores >= true_label_scores).sum(axis=1, dtype=count_dtype)
    keys = rows * np.int64(label_count) + higher
    sorted_keys = np.sort(keys)
    tie_starts = np.searchsorted(sorted_keys, keys)
    true_tied = np.searchsorted(sorted_keys, keys, side="right") - tie_starts
    return _LabelRanks(higher, higher_or_tied - higher, tie_starts - context.truth.matrix.indptr[rows], true_tied)


def lwlrap(context: ScoringContext, prediction: Prediction) -> Scorer:
    """Label-weighted label-ranking average precision."""
    ranks = _count_label_ranks(context, prediction)
    precisions = (ranks.true_higher + ranks.true_tied) / (ranks.higher + ranks.tied)
    label_count = len(context.truth.labels)
    support = context.support
    contributions = context.build_contributions(*context.true_label_indices, label_count, precisions)
    label_weights = context.get_label_weights(label_count)

    def score_batch(batch: ResampleBatch) -> ScoreComponents:
        label_totals = batch.sum_shared_bins(support)
        label_scores = safe_divide(batch.sum_bins(contributions), label_totals)
        return ScoreComponents(label_scores, label_totals * label_weights, by_label=True)

    return score_batch


def _compute_score_precisions(context: ScoringContext, prediction: Prediction, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each true label's row index and precision, averaged over every order of tied scores."""
    higher, tied, true_higher, true_tied = _count_label_ranks(context, prediction)
    harmonic_numbers = np.concatenate([[0], np.cumsum(1 / np.arange(1, prediction.scores.shape[1] + 1))])
    tied_within_k = (k - higher).clip(0, tied)
    reciprocal_rank_sum = harmonic_numbers[higher + tied_within_k] - harmonic_numbers[higher]
    true_fraction = (true_tied - 1) / np.maximum(tied - 1, 1)  # among the other tied labels
    tie_term = true_fraction * (tied_within_k - (higher + 1) * reciprocal_rank_sum)
    return context.true_label_indices[0], ((true_higher + 1) * reciprocal_rank_sum + tie_term) / tied


def _compute_list_precisions(context: ScoringContext, ranked: LabelLists, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each correct label's row index and precision. A repeated label occupies its rank, and is incorrect."""
    rows = np.repeat(context.row_indices, np.diff(ranked.starts))
    ranks = np.arange(len(rows)) - ranked.starts[rows]
    label_count = len(ranked.values)
    correct = np.flatnonzero((ranks < k) & context.is_true_label(rows, ranked.codes, label_count))
    keys = rows[correct] * np.int64(label_count) + ranked.codes[correct]
    correct = np.sort(correct[np.unique(keys, return_index=True)[1]])
    preceding_correct_count = np.arange(len(correct)) - np.searchsorted(rows[correct], rows[correct])
    return rows[correct], (preceding_correct_count + 1) / (ranks[correct] + 1)


def map_at_k(context: ScoringContext, prediction: Prediction, *, k: int) -> Scorer:
    if prediction.label_lists is None:
        rows, precisions = _compute_score_precisions(context, prediction, k)
    else:
        rows, precisions = _compute_list_precisions(context, prediction.label_lists, k)
    denominators = np.minimum(np.diff(context.truth.matrix.indptr), k)
    row_scores = safe_divide(np.bincount(rows, precisions, len(denominators)), denominators, 0.0)
    return context.move_class_weights_to_rows().average_over_rows(row_scores)


def top_k_accuracy(context: ScoringContext, prediction: Prediction, *, k: int) -> Scorer:
    """As in scikit-learn, the later of two classes with tied scores ranks higher."""
    if context.truth.label_sets is not None:
        raise InputError(
            f"{context.metric_name} needs one class per row, but the truth is {context.truth.description}. Use "
            f"map@{k} or lwlrap."
        )
    scores = prediction.scores if prediction.row_indices is None else prediction.scores[prediction.row_indices]
    codes = context.truth.classes[0].codes[:, None]
    true_scores = np.take_along_axis(scores, codes, axis=1)
    is_higher = np.where(np.arange(scores.shape[1]) > codes, scores >= true_scores, scores > true_scores)
    return context.move_class_weights_to_rows().average_over_rows((is_higher.sum(axis=1) < k).astype(np.float64))
