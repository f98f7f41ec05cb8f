"""Compare a fitted blend with its alternatives. `Blend` computes this on first use, so that fitting stays fast."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from nbshake._data.predictions import Prediction
from nbshake._ensemble.fitted import FittedBlend
from nbshake._ensemble.problem import ORDER_METRICS, BlendProblem, clip_values
from nbshake._ensemble.thresholds import fit_decision_rule
from nbshake._ensemble.weights import WeightFit
from nbshake._typing import FloatArray

BLEND = "blend"
BEST_SINGLE = "best single model"
PLAIN_MEAN = "plain mean"

_CONFIDENCE = 0.95  # one-sided
_MAX_SELECTION_CANDIDATES = 100  # the best models, among which each resample selects again
_MAX_CURVE_POINTS = 16
_MAX_CORRELATION_VALUES = 10_000_000  # of all models together


@dataclass(frozen=True)
class BlendSummary:
    """The values of the `Blend` members of the same names. It holds no rows."""

    comparison: pd.DataFrame
    model_scores: pd.Series
    best_model: Hashable
    scores_by_model_count: pd.Series
    error_correlation: pd.DataFrame | None


def summarize_blend(
    fitted: FittedBlend, stack: FloatArray, weights: pd.Series, scores: tuple[float, float], uses_ranks: bool
) -> BlendSummary:
    """`stack` holds every model, duplicates included. `scores` is the blend's fitted and expected score."""
    problem = replace(fitted.problem, stack=stack)
    sign = problem.scorer.sign
    losses = np.array([_compute_loss(problem, values, fitted.fits_threshold) for values in stack])
    ranking = np.argsort(losses, kind="stable")
    if len(stack) == 1:
        alternatives = {BEST_SINGLE: fitted, PLAIN_MEAN: fitted}
    else:
        alternatives = {
            BEST_SINGLE: _fit_model_selection(problem, ranking[:_MAX_SELECTION_CANDIDATES], fitted.fits_threshold),
            PLAIN_MEAN: _fit_plain_mean(problem, fitted.fits_threshold),
        }
    correlation = _compute_error_correlation(problem, uses_ranks)
    return BlendSummary(
        comparison=_compare_with_alternatives(fitted, scores, alternatives),
        model_scores=pd.Series(sign * losses, weights.index, name="score"),
        best_model=weights.index[ranking[0]],
        scores_by_model_count=_score_largest_weights(problem, weights.to_numpy(), fitted.fits_threshold, scores[0]),
        error_correlation=None if correlation is None else pd.DataFrame(correlation, weights.index, weights.index),
    )


def list_problems(summary: BlendSummary) -> list[str]:
    """Return a message for each alternative that the blend is not clearly expected to beat."""
    if len(summary.model_scores) == 1:
        return []
    subjects = {
        BEST_SINGLE: ("Blending does not pay", f"the best single model, {summary.best_model},"),
        PLAIN_MEAN: ("Fitting weights does not pay", "the plain mean"),
    }
    problems = []
    for name, (verdict, alternative) in subjects.items():
        gain, noise = summary.comparison.loc[name, ["gain", "noise"]]
        if gain < -noise:
            problems.append(f"{verdict}: {alternative} is expected to score {-gain:.2g} better.")
        elif gain == 0:
            problems.append(f"{verdict}: {alternative} is expected to score the same.")
        elif not gain > noise:
            problems.append(
                f"{verdict}: the expected gain over {alternative} is {gain:.2g}, within the noise of {noise:.2g}."
            )
    return problems


def _build_prediction(problem: BlendProblem, values: FloatArray, fits_threshold: bool) -> Prediction:
    """Wrap one model's or one blend's `values`, with a threshold of its own if `fits_threshold`."""
    if not fits_threshold:
        return problem.build_prediction(values)
    values = clip_values(values, problem.value_range)
    outputs = fit_decision_rule(problem.evaluator, values).apply(values)
    return _fit_plain_mean(problem, fits_threshold).build_prediction(problem.evaluator, outputs)


def _compute_loss(problem: BlendProblem, values: FloatArray, fits_threshold: bool) -> float:
    return problem.scorer.compute_loss(_build_prediction(problem, values, fits_threshold))


def _fit_plain_mean(problem: BlendProblem, fits_threshold: bool) -> FittedBlend:
    weights = np.full(len(problem.stack), 1 / len(problem.stack))
    return FittedBlend(problem, WeightFit(weights, np.tile(weights, (len(problem.counts), 1)), weights), fits_threshold)


def _fit_model_selection(problem: BlendProblem, candidates: np.ndarray, fits_threshold: bool) -> FittedBlend:
    """Give all weight to `candidates[0]`, and in each replicate to the best candidate on that resample."""
    resampled_losses = [
        problem.scorer.compute_losses(_build_prediction(problem, problem.stack[index], fits_threshold))[1]
        for index in candidates
    ]
    selected = candidates[np.nan_to_num(resampled_losses, nan=np.inf).argmin(axis=0)]
    weights = np.eye(len(problem.stack))[[candidates[0], *selected]]
    return FittedBlend(problem, WeightFit(weights[0], weights[1:], weights[0]), fits_threshold)


def _compute_losses(fitted: FittedBlend) -> tuple[float, FloatArray]:
    return fitted.problem.scorer.compute_losses(fitted.build_prediction(fitted.problem.evaluator, fitted.outputs))


def _compare_with_alternatives(
    fitted: FittedBlend, scores: tuple[float, float], alternatives: dict[str, FittedBlend]
) -> pd.DataFrame:
    sign = fitted.problem.scorer.sign
    resampled_losses = _compute_losses(fitted)[1]
    rows = {BLEND: (*scores, np.nan, np.nan)}
    for name, alternative in alternatives.items():
        if alternative is fitted:
            rows[name] = (*scores, 0.0, 0.0)
            continue
        loss, other_losses = _compute_losses(alternative)
        expected_loss = loss + alternative.estimate_optimism(fitted.problem.evaluator).mean()
        # Rounding error must not count as a gain where the blend equals the alternative.
        noise = np.maximum(_compute_noise(other_losses - resampled_losses), 1e-9 * abs(loss))
        rows[name] = (sign * loss, sign * expected_loss, expected_loss - sign * scores[1], noise)
    return pd.DataFrame.from_dict(rows, orient="index", columns=["fitted", "expected", "gain", "noise"])


def _compute_noise(differences: FloatArray) -> float:
    """Return a quantile of the sampling error. Student's t allows for the few replicates of large data."""
    differences = differences[np.isfinite(differences)]
    if len(differences) < 2:
        return np.nan
    return float(stdtrit(len(differences) - 1, _CONFIDENCE) * differences.std(ddof=1))


def _score_largest_weights(
    problem: BlendProblem, weights: FloatArray, fits_threshold: bool, fitted_score: float
) -> pd.Series:
    """Score the k largest weights for up to `_MAX_CURVE_POINTS` values of k, of which the last is the whole blend."""
    order = np.argsort(-weights, kind="stable")
    order = order[weights[order] != 0]
    model_counts = np.arange(1, len(order) + 1)
    if len(order) > _MAX_CURVE_POINTS:
        model_counts = np.unique(np.geomspace(1, len(order), _MAX_CURVE_POINTS).round().astype(np.int64))
    weighted_sum = np.zeros(problem.stack.shape[1:])
    scores = []
    for model_count, index in enumerate(order[:-1], 1):
        weighted_sum += weights[index] * problem.stack[index]
        if model_count in model_counts:
            values = weighted_sum / weights[order[:model_count]].sum()
            scores.append(problem.scorer.sign * _compute_loss(problem, values, fits_threshold))
    return pd.Series([*scores, fitted_score], pd.Index(model_counts, name="model_count"), name="score")


def _compute_error_correlation(problem: BlendProblem, uses_ranks: bool) -> FloatArray | None:
    """Return the correlations, with NaN for a model whose error is constant; None without numeric targets."""
    if (targets := problem.targets) is None:
        return None
    stack = problem.stack
    if stack.size > _MAX_CORRELATION_VALUES:
        sample_size = max(len(targets) * _MAX_CORRELATION_VALUES // stack.size, 2)
        rows = np.sort(np.random.default_rng(0).choice(len(targets), sample_size, replace=False))
        stack, targets = stack[:, rows], targets[rows]
    has_classes = problem.evaluator.truth.numbers is None
    needs_order_only = problem.evaluator.metric.base_name in ORDER_METRICS or problem.evaluator.truth.is_binary
    is_off_scale = uses_ranks or (has_classes and needs_order_only and (stack.min() < 0 or stack.max() > 1))
    values = stack.reshape(len(stack), -1)
    values = values - values.mean(axis=1, keepdims=True)
    centered_targets = targets.ravel() - targets.mean()
    slopes = np.ones(len(stack))
    if is_off_scale:
        slopes = values @ centered_targets / (centered_targets @ centered_targets or 1)
    errors = values - slopes[:, None] * centered_targets
    norms = np.linalg.norm(errors, axis=1)
    norms[norms <= 1e-12 * np.linalg.norm(values, axis=1)] = np.nan
    return np.asarray((errors @ errors.T / np.outer(norms, norms)).clip(-1, 1))
