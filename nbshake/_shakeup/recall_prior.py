"""Macro recall over rare classes, with a prior on each class's frequency and recall.

The urn only repeats rows, so it understates the uncertainty of a class seen twice, and never draws a class that is only
predicted. This module draws each class's frequency and recall instead, to find the private score's mean and spread.
"""

import numpy as np

from nbshake._data.predictions import Prediction
from nbshake._metrics.context import ScoringContext
from nbshake._metrics.evaluator import Evaluator
from nbshake._metrics.resample_batch import ScoreComponents, safe_divide
from nbshake._metrics.thresholding import predict_classes
from nbshake._shakeup.decisions import compute_column_means
from nbshake._typing import FloatArray, IntArray

_DRAW_COUNT = 1000
_MAX_COST = 5e7  # draws x classes x models
_MAX_POOLED_ROW_COUNT = 30  # classes with fewer rows share a beta prior on their recall
_PRIOR_STRENGTHS = np.geomspace(0.3, 100, 12)  # in rows
_PRIOR_MEANS = (np.arange(100) + 0.5) / 100


def estimate_private_moments(evaluator: Evaluator, private_size: int) -> FloatArray | None:
    """Return the private scores' means and standard deviations, of shape (2, model_count), or None if inapplicable."""
    contexts = evaluator.column_contexts or [evaluator.context]
    cost = _DRAW_COUNT * sum(len(context.truth.labels) for context in contexts) * len(evaluator.data.model_names)
    is_macro_recall = evaluator.metric.name in ("recall_macro", "balanced_accuracy")
    is_weighted = any((context.row_weights != 1).any() for context in contexts)
    if not is_macro_recall or evaluator.truth.label_sets is not None or is_weighted or cost > _MAX_COST:
        return None
    column_weights = evaluator.context.get_label_weights(len(contexts)) if evaluator.column_contexts else 1.0
    moments = []
    for prediction in evaluator.data.models:
        column_scores = [
            _draw_private_scores(context, prediction.select_column(index), private_size)
            for index, context in enumerate(contexts)
        ]
        scores = ScoreComponents(np.array(column_scores), column_weights).mean
        moments.append([np.nanmean(scores), np.nanstd(scores)])
    return np.array(moments).T


def _draw_private_scores(context: ScoringContext, prediction: Prediction, private_size: int) -> FloatArray:
    rng = np.random.default_rng(0)
    y_true = context.truth.classes[0].codes
    predicted = predict_classes(context, prediction)
    is_correct = predicted.codes == y_true
    supports, true_positives, false_positives = (
        np.bincount(codes, minlength=len(predicted.values))[:, None]
        for codes in (y_true, y_true[is_correct], predicted.codes[~is_correct])
    )
    shape = (len(supports), _DRAW_COUNT)
    frequencies = rng.standard_gamma(supports + 1.0, shape)
    is_pooled = supports < _MAX_POOLED_ROW_COUNT
    prior_means, prior_strengths = _draw_beta_priors(supports[is_pooled], true_positives[is_pooled], rng)
    prior_strengths = np.where(is_pooled, prior_strengths, _PRIOR_STRENGTHS[0])
    recalls = rng.beta(
        true_positives + prior_strengths * prior_means, supports - true_positives + prior_strengths * (1 - prior_means)
    )
    private_supports = rng.poisson(frequencies * private_size / len(y_true))
    expected_errors = frequencies * false_positives.sum() / len(y_true)
    error_rates = expected_errors / (expected_errors + 1) * rng.standard_gamma(false_positives + 1.0, shape)
    is_predicted = rng.poisson(error_rates * private_size / len(y_true)) > 0
    absent_class_recalls = np.where(is_predicted & (context.metric_name == "recall_macro"), 0.0, np.nan)
    private_recalls = safe_divide(rng.binomial(private_supports, recalls), private_supports, absent_class_recalls)
    return ScoreComponents(private_recalls, context.get_label_weights(len(supports))).mean


def _draw_beta_priors(
    supports: IntArray, true_positives: IntArray, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """Draw the mean and the strength of the classes' beta distribution of recall, from their posterior on a grid."""
    from scipy.special import betaln

    (supports, true_positives), class_counts = np.unique([supports, true_positives], axis=1, return_counts=True)
    means, strengths = (grid.reshape(-1, 1) for grid in np.meshgrid(_PRIOR_MEANS, _PRIOR_STRENGTHS))
    alphas = means * strengths
    betas = (1 - means) * strengths
    log_marginals = betaln(alphas + true_positives, betas + supports - true_positives) - betaln(alphas, betas)
    log_likelihoods = log_marginals @ class_counts
    weights = np.exp(log_likelihoods - log_likelihoods.max())
    indices = rng.choice(len(weights), _DRAW_COUNT, p=weights / weights.sum())
    return means[indices, 0], strengths[indices, 0]


def rescale_scores(raw_scores: FloatArray, private_moments: FloatArray) -> FloatArray:
    """Shift and stretch both boards, so that the private scores have these means and standard deviations."""
    means = compute_column_means(raw_scores[:, 1])
    stds = np.sqrt(compute_column_means((raw_scores[:, 1] - means) ** 2))
    factors = safe_divide(private_moments[1], stds, 1.0)
    return np.where(stds > 0, private_moments[0], means) + factors * (raw_scores - means)
