"""Scorer builders for metrics of predicted classes or label sets.

Each returns a `CountScorer` or a `RowScorer`, whose formula the threshold searches evaluate on their own counts.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from nbshake._data.encoding import EncodedColumn, parse_boolean_labels
from nbshake._data.predictions import Prediction
from nbshake._diagnostics import InputError, format_value, format_values
from nbshake._metrics.context import ScoringContext
from nbshake._metrics.resample_batch import ResampleBatch, ScoreComponents, Scorer, safe_divide, subtract_with_tolerance
from nbshake._metrics.thresholding import predict_classes, predict_labels


class ConfusionCounts(NamedTuple):
    """The margins and the diagonal of a weighted confusion matrix.

    Each has shape (class_count, resample_count), or (2, label_count, resample_count) for one-vs-rest matrices.
    """

    support: np.ndarray
    predicted: np.ndarray
    true_positives: np.ndarray


type Formula = Callable[[ConfusionCounts], np.ndarray]
type CountFormula = Callable[[ConfusionCounts, np.ndarray | None], ScoreComponents]
type RowFormula = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class CountScorer:
    """A scorer whose `formula` maps counts, weighted by `row_weights`, to scores.

    The formula's second argument is the total row weight, which only label sets need.
    """

    score_batch: Scorer
    formula: CountFormula
    row_weights: np.ndarray

    def __call__(self, batch: ResampleBatch) -> ScoreComponents:
        return self.score_batch(batch)


@dataclass(frozen=True)
class RowScorer:
    """A scorer that averages `formula` of each row's numbers of true, predicted and correct labels."""

    score_batch: Scorer
    formula: RowFormula
    row_weights: np.ndarray

    def __call__(self, batch: ResampleBatch) -> ScoreComponents:
        return self.score_batch(batch)


def _build_counter(
    context: ScoringContext, prediction: Prediction
) -> tuple[Callable[[ResampleBatch], ConfusionCounts], int]:
    """Return a function that gives a batch's counts, and the number of labels that are true or predicted."""
    matrix, row_indices, is_correct = predict_labels(context, prediction)
    label_count = matrix.shape[1]
    support = context.support
    # Even bins hold false positives, and odd bins true positives.
    contributions = context.build_contributions(row_indices, 2 * matrix.indices + is_correct, 2 * label_count)

    def count_batch(batch: ResampleBatch) -> ConfusionCounts:
        sums = batch.sum_bins(contributions)
        padded_support = np.zeros_like(sums[:label_count])
        padded_support[: support.bin_count] = batch.sum_shared_bins(support)
        return ConfusionCounts(padded_support, sums[::2] + sums[1::2], sums[1::2])

    return count_batch, label_count


def _build_count_scorer(
    context: ScoringContext, prediction: Prediction, formula: CountFormula, *, needs_total: bool = False
) -> Scorer:
    count_batch, _ = _build_counter(context, prediction)
    total_weight = context.scored_weight if needs_total or context.truth.is_missing is not None else None

    def score_batch(batch: ResampleBatch) -> ScoreComponents:
        return formula(count_batch(batch), None if total_weight is None else batch.sum_values(total_weight))

    return CountScorer(score_batch, formula, context.row_weights)


def _build_row_scorer(context: ScoringContext, prediction: Prediction, formula: RowFormula) -> Scorer:
    matrix, row_indices, is_correct = predict_labels(context, prediction)
    true_positives = np.bincount(row_indices, is_correct, context.truth.row_count)
    row_scores = formula(np.diff(context.truth.matrix.indptr), np.diff(matrix.indptr), true_positives)
    context = context.move_class_weights_to_rows()
    return RowScorer(context.average_over_rows(row_scores.astype(np.float64)), formula, context.row_weights)


def _build_column_scorer(context: ScoringContext, prediction: Prediction, formula: Formula) -> Scorer:
    """Apply `formula` to one column of classes, or average it over the binary column of each label."""
    if context.truth.label_sets is None:
        context = context.move_class_weights_to_rows()
        return _build_count_scorer(context, prediction, lambda counts, _: ScoreComponents(formula(counts)[None]))
    label_count = len(context.truth.labels)

    def score_counts(counts: ConfusionCounts, total: np.ndarray | None) -> ScoreComponents:
        assert total is not None
        positive_counts = [values[:label_count] for values in counts]
        support, predicted, true_positives = positive_counts
        union = support + predicted - true_positives
        negative_counts = [subtract_with_tolerance(total, values) for values in (support, predicted, union)]
        return context.weight_label_scores(
            formula(ConfusionCounts(*np.stack([negative_counts, positive_counts], axis=1)))
        )

    return _build_count_scorer(context, prediction, score_counts, needs_total=True)


def _build_binary_scorer(context: ScoringContext, prediction: Prediction, formula: Formula) -> Scorer:
    """Report `formula` for the positive class, like scikit-learn's average="binary"."""
    if context.truth.label_sets is None and len(classes := predict_classes(context, prediction).values) != 2:
        name, separator, value = context.metric_name.partition("@")
        alternative = "balanced_accuracy or mcc" if name.endswith("_ratio") else f"{name}_macro{separator}{value}"
        raise InputError(
            f"{context.metric_name} is for two classes, and the truth and model {format_value(prediction.name)} have "
            f"{format_values(classes)}. Use {alternative}."
        )
    context.check_positive_class_known()
    return _build_column_scorer(context, prediction, lambda counts: formula(counts)[1])


def _build_macro_scorer(context: ScoringContext, prediction: Prediction, formula: Formula) -> Scorer:
    """Average as scikit-learn does: over every label, or the classes that are true or predicted, with 0/0 as 0."""
    is_multilabel = context.truth.label_sets is not None

    def score_counts(counts: ConfusionCounts, total: np.ndarray | None) -> ScoreComponents:
        is_included = is_multilabel | (counts.support + counts.predicted > 0)
        if total is not None:  # a label whose cells are all missing is undefined
            is_included[: len(context.truth.labels)] &= total > 0
        return context.weight_label_scores(np.where(is_included, np.nan_to_num(formula(counts)), np.nan))

    return _build_count_scorer(context, prediction, score_counts)


def _build_weighted_scorer(
    context: ScoringContext,
    prediction: Prediction,
    formula: Formula,
    compute_weights: Formula = lambda counts: counts.support,
) -> Scorer:
    """Average `formula` over the labels, with 0/0 as 0. With its denominators as weights, this is the micro average."""

    def score_counts(counts: ConfusionCounts, _: np.ndarray | None) -> ScoreComponents:
        weights = compute_weights(counts)
        weights = np.where(weights.any(axis=0), weights, counts.support)  # precision is 0 if no label is predicted
        scores = np.where(weights > 0, np.nan_to_num(formula(counts)), formula(counts))
        return ScoreComponents(scores, weights * context.get_label_weights(len(weights)), by_label=True)

    return _build_count_scorer(context, prediction, score_counts)


def _build_samples_scorer(context: ScoringContext, prediction: Prediction, formula: Formula) -> Scorer:
    """Average `formula` over the rows, with 0/0 as 0."""
    return _build_row_scorer(context, prediction, lambda *counts: np.nan_to_num(formula(ConfusionCounts(*counts))))


def _compute_accuracy(counts: ConfusionCounts) -> np.ndarray:
    return safe_divide(counts.true_positives.sum(axis=0), counts.support.sum(axis=0))


def _compute_recall(counts: ConfusionCounts) -> np.ndarray:
    return safe_divide(counts.true_positives, counts.support)


def _compute_precision(counts: ConfusionCounts) -> np.ndarray:
    return safe_divide(counts.true_positives, counts.predicted)


def _compute_fbeta_denominator(counts: ConfusionCounts, beta: float) -> np.ndarray:
    return beta**2 * counts.support + counts.predicted


def _compute_fbeta(counts: ConfusionCounts, beta: float = 1) -> np.ndarray:
    return safe_divide((1 + beta**2) * counts.true_positives, _compute_fbeta_denominator(counts, beta))


def _compute_union(counts: ConfusionCounts) -> np.ndarray:
    return counts.support + counts.predicted - counts.true_positives


def _compute_jaccard(counts: ConfusionCounts) -> np.ndarray:
    return safe_divide(counts.true_positives, _compute_union(counts))


def _compute_likelihood_ratios(counts: ConfusionCounts) -> np.ndarray:
    """Return LR- and LR+. As in scikit-learn's scorers, a ratio whose denominator is 0 is 1."""
    correct_rates = _compute_recall(counts)
    error_rates = safe_divide(subtract_with_tolerance(counts.support, counts.true_positives), counts.support)
    numerators = np.stack([error_rates[1], correct_rates[1]])
    denominators = np.stack([correct_rates[0], error_rates[0]])
    return np.where(np.isnan(numerators + denominators), np.nan, safe_divide(numerators, denominators, 1.0))


def _normalize_counts(counts: ConfusionCounts) -> ConfusionCounts:
    total = counts.support.sum(axis=0)
    return ConfusionCounts(*(safe_divide(values, total) for values in counts))


def _compute_mcc(counts: ConfusionCounts) -> np.ndarray:
    support, predicted, true_positives = _normalize_counts(counts)
    variances = [subtract_with_tolerance(np.ones(1), (margin**2).sum(axis=0)) for margin in (support, predicted)]
    covariance = true_positives.sum(axis=0) - (support * predicted).sum(axis=0)
    return safe_divide(covariance, np.sqrt(variances[0] * variances[1]), 0 * covariance)  # an empty resample stays NaN


def _compute_kappa(counts: ConfusionCounts) -> np.ndarray:
    support, predicted, true_positives = _normalize_counts(counts)
    expected_disagreement = subtract_with_tolerance(np.ones(1), (support * predicted).sum(axis=0))
    return 1 - safe_divide(1 - true_positives.sum(axis=0), expected_disagreement)


def accuracy(context: ScoringContext, prediction: Prediction) -> Scorer:
    """Subset accuracy for label sets, unless label weights request the mean over labels."""
    if context.truth.label_sets is None or context.user_label_weights is not None:
        return hamming_accuracy(context, prediction)
    return _build_row_scorer(
        context, prediction, lambda support, predicted, correct: (correct == predicted) & (correct == support)
    )


def hamming_accuracy(context: ScoringContext, prediction: Prediction) -> Scorer:
    return _build_column_scorer(context, prediction, _compute_accuracy)


def balanced_accuracy(context: ScoringContext, prediction: Prediction) -> Scorer:
    if context.truth.label_sets is not None:
        return _build_column_scorer(context, prediction, lambda counts: ScoreComponents(_compute_recall(counts)).mean)
    return _build_count_scorer(
        context, prediction, lambda counts, _: context.weight_label_scores(_compute_recall(counts))
    )


def mcc(context: ScoringContext, prediction: Prediction) -> Scorer:
    return _build_column_scorer(context, prediction, _compute_mcc)


def fbeta(context: ScoringContext, prediction: Prediction, *, beta: float = 1) -> Scorer:
    return _build_binary_scorer(context, prediction, partial(_compute_fbeta, beta=beta))


def recall(context: ScoringContext, prediction: Prediction) -> Scorer:
    return _build_binary_scorer(context, prediction, _compute_recall)


def precision(context: ScoringContext, prediction: Prediction) -> Scorer:
    return _build_binary_scorer(context, prediction, _compute_precision)


def fbeta_macro(context: ScoringContext, prediction: Prediction, *, beta: float = 1) -> Scorer:
    return _build_macro_scorer(context, prediction, partial(_compute_fbeta, beta=beta))


def recall_macro(context: ScoringContext, prediction: Prediction) -> Scorer:
    return _build_macro_scorer(context, prediction, _compute_recall)


def precision_macro(context: ScoringContext, prediction: Prediction) -> Scorer:
    return _build_macro_scorer(context, prediction, _compute_precision)


def f1_weighted(context: ScoringContext, prediction: Prediction) -> Scorer:
    return _build_weighted_scorer(context, prediction, _compute_fbeta)


def fbeta_micro(context: ScoringContext, prediction: Prediction, *, beta: float = 1) -> Scorer:
    return _build_weighted_scorer(
        context, prediction, partial(_compute_fbeta, beta=beta), partial(_compute_fbeta_denominator, beta=beta)
    )


def fbeta_samples(context: ScoringContext, prediction: Prediction, *, beta: float) -> Scorer:
    return _build_samples_scorer(context, prediction, partial(_compute_fbeta, beta=beta))


def jaccard(context: ScoringContext, prediction: Prediction) -> Scorer:
    return _build_binary_scorer(context, prediction, _compute_jaccard)


def jaccard_macro(context: ScoringContext, prediction: Prediction) -> Scorer:
    return _build_macro_scorer(context, prediction, _compute_jaccard)


def jaccard_micro(context: ScoringContext, prediction: Prediction) -> Scorer:
    return _build_weighted_scorer(context, prediction, _compute_jaccard, _compute_union)


def jaccard_weighted(context: ScoringContext, prediction: Prediction) -> Scorer:
    return _build_weighted_scorer(context, prediction, _compute_jaccard)


def jaccard_samples(context: ScoringContext, prediction: Prediction) -> Scorer:
    return _build_samples_scorer(context, prediction, _compute_jaccard)


def precision_micro(context: ScoringContext, prediction: Prediction) -> Scorer:
    return _build_weighted_scorer(context, prediction, _compute_precision, lambda counts: counts.predicted)


def precision_weighted(context: ScoringContext, prediction: Prediction) -> Scorer:
    return _build_weighted_scorer(context, prediction, _compute_precision)


def precision_samples(context: ScoringContext, prediction: Prediction) -> Scorer:
    return _build_samples_scorer(context, prediction, _compute_precision)


def recall_micro(context: ScoringContext, prediction: Prediction) -> Scorer:
    return _build_weighted_scorer(context, prediction, _compute_recall)


def recall_weighted(context: ScoringContext, prediction: Prediction) -> Scorer:
    return _build_weighted_scorer(context, prediction, _compute_recall)


def recall_samples(context: ScoringContext, prediction: Prediction) -> Scorer:
    return _build_samples_scorer(context, prediction, _compute_recall)


def positive_likelihood_ratio(context: ScoringContext, prediction: Prediction) -> Scorer:
    return _build_binary_scorer(context, prediction, _compute_likelihood_ratios)


def negative_likelihood_ratio(context: ScoringContext, prediction: Prediction) -> Scorer:
    return _build_binary_scorer(context, prediction, lambda counts: _compute_likelihood_ratios(counts)[::-1])


def _to_numeric_grades(context: ScoringContext, classes: EncodedColumn) -> np.ndarray:
    try:
        booleans = parse_boolean_labels(classes.values)
        grades = np.array(classes.values if booleans is None else booleans, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(
            f"{context.metric_name} weights errors by numeric distance, but the grades are "
            f"{format_values(classes.values)}. Map them to numbers first."
        ) from None
    return grades[classes.codes]


def compute_grade_moments(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    """Return a row per pair of grades. The weighted means of the columns are the argument of `compute_qwk`."""
    return np.stack([(y_true - y_pred) ** 2, y_true**2 + y_pred**2, y_true, y_pred], axis=1)


def compute_qwk(mean_moments: np.ndarray) -> np.ndarray:
    squared_error, mean_squares, true_mean, predicted_mean = mean_moments
    expected_error = subtract_with_tolerance(mean_squares, 2 * true_mean * predicted_mean)
    return 1 - safe_divide(squared_error, expected_error)


def qwk(context: ScoringContext, prediction: Prediction) -> Scorer:
    """1 minus the ratio of the mean squared error to its expectation if the grades were paired at random."""
    if context.truth.label_sets is not None:
        return _build_column_scorer(context, prediction, _compute_kappa)
    y_true = _to_numeric_grades(context, context.truth.classes[0])
    y_pred = _to_numeric_grades(context, predict_classes(context, prediction))
    origin = y_true[0]  # avoids cancellation when the grades are far from 0
    y_true = y_true - origin
    y_pred = y_pred - origin
    context = context.move_class_weights_to_rows()
    compute_means = context.build_column_means(compute_grade_moments(y_true, y_pred))

    def score_batch(batch: ResampleBatch) -> ScoreComponents:
        return ScoreComponents(compute_qwk(compute_means(batch))[None])

    # The formula equals qwk for two grades. More grades have their own search, which needs only the row weights.
    return CountScorer(
        score_batch, lambda counts, _: ScoreComponents(_compute_kappa(counts)[None]), context.row_weights
    )
