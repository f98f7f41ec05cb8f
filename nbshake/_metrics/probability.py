"""Scorer builders for metrics of predicted probabilities."""

from collections.abc import Callable

import numpy as np
from scipy.special import entr

from nbshake._data.predictions import Prediction
from nbshake._diagnostics import InputError
from nbshake._metrics.context import ROW_SUM_TOLERANCE, ScoringContext, is_normalized
from nbshake._metrics.resample_batch import ResampleBatch, ScoreComponents, Scorer, safe_divide, subtract_with_tolerance
from nbshake._metrics.soft_labels import compute_cross_entropies

_EPSILON = np.finfo(np.float64).eps
_ROUNDING_TOLERANCE = 1e-6


def _validate_probabilities(context: ScoringContext, prediction: Prediction, *, rescale: bool = False) -> np.ndarray:
    """Return probabilities with a column per label. `rescale` divides each row of class probabilities by its sum."""
    scores = prediction.scores
    is_single_column = scores.shape[1] == 1 and context.truth.is_binary
    is_distribution = context.truth.label_sets is None and not is_single_column
    maximum = 1 + ROW_SUM_TOLERANCE if rescale and is_distribution else 1
    prediction.check_values(
        (scores < -_ROUNDING_TOLERANCE) | (scores > maximum + _ROUNDING_TOLERANCE),
        f"and {context.metric_name} needs probabilities from 0 to 1. If these are logits, apply a sigmoid or softmax.",
    )
    if context.truth.label_sets is not None:
        context.check_not_one_hot(scores)
        return scores[:, : len(context.truth.labels)]
    if is_single_column:
        return np.hstack([1 - scores, scores])
    row_sums = scores.sum(axis=1, keepdims=True)
    if np.abs(row_sums - 1).max() <= _ROUNDING_TOLERANCE:
        return scores
    is_unnormalized = ~is_normalized(scores)
    prediction.check_values(
        is_unnormalized[:, None],
        f"in a row that sums to {row_sums[is_unnormalized.argmax(), 0]:.4g}, not 1. If the columns are one model's "
        "class scores, divide each row by its sum first.",
    )
    return scores / row_sums if rescale else scores


def compute_log_losses(context: ScoringContext, prediction: Prediction) -> np.ndarray:
    """Compute the negative log-likelihood per row, or per row and label for label sets."""
    if context.truth.numbers is not None:
        return compute_cross_entropies(context, prediction)
    probabilities = _validate_probabilities(context, prediction, rescale=True)
    if (label_sets := context.truth.label_sets) is None:
        likelihoods = probabilities[context.true_label_indices]
    else:
        likelihoods = np.where(label_sets.toarray(), probabilities, 1 - probabilities)
    return -np.log(likelihoods.clip(_EPSILON, 1 - _EPSILON))


def _average_losses(context: ScoringContext, losses: np.ndarray) -> Scorer:
    if losses.ndim == 1:
        context = context.move_class_weights_to_rows()
    return context.average_over_rows(losses)


def logloss(context: ScoringContext, prediction: Prediction) -> Scorer:
    return _average_losses(context, compute_log_losses(context, prediction))


def brier(context: ScoringContext, prediction: Prediction) -> Scorer:
    errors = np.array(_validate_probabilities(context, prediction))
    errors[context.true_label_indices] -= 1
    errors **= 2
    if context.truth.label_sets is not None:
        return _average_losses(context, errors)
    return _average_losses(context, errors.sum(axis=1) / (2 if errors.shape[1] == 2 else 1))


def balanced_logloss(context: ScoringContext, prediction: Prediction) -> Scorer:
    """The mean over classes of each class's mean log loss."""
    losses = compute_log_losses(context, prediction)
    label_count = len(context.truth.labels)
    support = context.support
    if context.truth.label_sets is None:
        contributions = context.build_contributions(*context.true_label_indices, label_count, losses)
        return context.average_over_labels(
            lambda batch: safe_divide(batch.sum_bins(contributions), batch.sum_shared_bins(support)), label_count
        )
    y_true = context.truth.label_sets.toarray()
    losses_by_class = context.store_row_values(np.hstack([losses * y_true, losses * ~y_true]))
    total_weight = context.total_weight

    def compute_scores(batch: ResampleBatch) -> np.ndarray:
        positives = batch.sum_shared_bins(support)
        class_totals = np.stack([positives, subtract_with_tolerance(batch.sum_values(total_weight), positives)])
        loss_sums = batch.sum_values(losses_by_class).reshape(class_totals.shape)
        return ScoreComponents(safe_divide(loss_sums, class_totals)).mean

    return context.average_over_labels(compute_scores, label_count)


def _build_d2_scorer(
    context: ScoringContext,
    prediction: Prediction,
    build_loss_scorer: Callable[[ScoringContext, Prediction], Scorer],
    compute_baseline_terms: Callable[[np.ndarray], np.ndarray],
) -> Scorer:
    """1 minus the ratio of a loss to that of predicting each resample's class frequencies."""
    if context.truth.label_sets is not None:
        raise InputError(
            f"{context.metric_name} needs one class per row, but the truth is {context.truth.description}. Use logloss "
            "or brier."
        )
    context = context.move_class_weights_to_rows()
    loss_scorer = build_loss_scorer(context, prediction)
    support = context.support

    def score_batch(batch: ResampleBatch) -> ScoreComponents:
        class_totals = batch.sum_shared_bins(support)
        baseline = compute_baseline_terms(safe_divide(class_totals, class_totals.sum(axis=0))).sum(axis=0)
        return ScoreComponents(1 - safe_divide(loss_scorer(batch).mean, baseline)[None])

    return score_batch


def d2_logloss(context: ScoringContext, prediction: Prediction) -> Scorer:
    return _build_d2_scorer(context, prediction, logloss, entr)


def d2_brier(context: ScoringContext, prediction: Prediction) -> Scorer:
    scale = 0.5 if context.truth.is_binary and prediction.scores.shape[1] <= 2 else 1  # as in `brier`
    return _build_d2_scorer(context, prediction, brier, lambda frequencies: scale * frequencies * (1 - frequencies))
