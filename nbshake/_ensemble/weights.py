"""Weights that minimize an objective, regularized according to its sampling noise. docs/blend.md has the method."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.optimize import nnls
from scipy.special import softmax

from nbshake._ensemble.objectives import Objective, Quadratic
from nbshake._typing import FloatArray, IntArray

RIDGE_STRENGTHS = (0.2, 1.0, 6.0)  # per model, in units of the noise level
RISK_TEMPERATURE = 1.5  # likewise
SINGLE_LOSS_SHARE = 0.5  # times the square root of noise / curvature
_MAX_SINGLE_LOSS_SHARE = 0.4
_PILOT_RIDGES = (3e-2, 3e-3, 3e-4, 3e-5)  # one Newton step each, in units of the curvature
_SUM_PENALTY = 1e4  # likewise; it holds the weights' sum at 1
_MAX_ACTIVE_COUNT = 150  # models that get a weight


@dataclass(frozen=True)
class WeightFit:
    weights: FloatArray
    replicates: FloatArray  # (replicate_count, model_count): the same fit on each resample
    pilot: FloatArray  # fitted without regularization


def fit_weights(
    objective: Objective, counts: IntArray, start: FloatArray, *, allow_negative: bool, is_regularized: bool = True
) -> WeightFit:
    quadratic = objective.expand_loss(start)
    pilot = start
    for ridge in [] if objective.is_quadratic else _PILOT_RIDGES:
        target = _minimize_quadratic(quadratic.hessian, quadratic.linear[None], ridge, allow_negative)[0]
        previous, pilot = pilot, objective.step_towards(pilot, target)
        if np.array_equal(previous, pilot):
            break
        quadratic = objective.expand_loss(pilot)
    if objective.is_quadratic:
        pilot = _minimize_quadratic(quadratic.hessian, quadratic.linear[None], 0, allow_negative)[0]
    changes = objective.sample_linear_changes(pilot, counts)
    changes -= changes.mean(axis=1, keepdims=True)

    active = np.arange(len(start))
    if len(start) > _MAX_ACTIVE_COUNT:  # the replicates would be slow, so keep the models that a first fit weighs most
        ridge = RIDGE_STRENGTHS[1] * len(start) * _estimate_noise_ratio(quadratic.hessian, changes)
        first_fit = _minimize_quadratic(
            quadratic.hessian, quadratic.linear[None], ridge * is_regularized, allow_negative
        )[0]
        active = np.sort(np.argsort(-np.abs(first_fit), kind="stable")[:_MAX_ACTIVE_COUNT])
    quadratic = Quadratic(quadratic.hessian[np.ix_(active, active)], quadratic.linear[active])
    changes = np.vstack([np.zeros(len(active)), changes[:, active]])
    weights = np.zeros((len(changes), len(start)))
    if is_regularized:
        weights[:, active] = _fit_regularized(quadratic, changes, allow_negative)
    else:
        weights[:, active] = _minimize_quadratic(quadratic.hessian, quadratic.linear + changes, 0, allow_negative)
    return WeightFit(weights[0], weights[1:], pilot)


def _fit_regularized(quadratic: Quadratic, changes: FloatArray, allow_negative: bool) -> FloatArray:
    """Fit for each row of `changes`, of which the first is 0: a mean over ridge strengths, by their estimated risk."""
    noise_ratio = _estimate_noise_ratio(quadratic.hessian, changes[1:])
    noise = noise_ratio * _compute_curvature(quadratic.hessian)
    # Q-aggregation: a share of the loss is the weighted mean of the single models' losses, which favors good models.
    single_share = 0 if allow_negative else min(SINGLE_LOSS_SHARE * np.sqrt(noise_ratio), _MAX_SINGLE_LOSS_SHARE)
    linear = quadratic.linear + changes
    hessian = (1 - single_share) * quadratic.hessian
    penalized = linear - single_share * np.diag(quadratic.hessian) / 2
    ridges = np.array(RIDGE_STRENGTHS) * len(hessian) * noise_ratio
    candidates = np.array([_minimize_quadratic(hessian, penalized, ridge, allow_negative) for ridge in ridges])
    # Efron's covariance penalty estimates how much each fit's loss on new rows exceeds its loss on these.
    penalties = ((candidates[:, 1:] - candidates[:, :1]) * changes[1:]).sum(axis=2).mean(axis=1, keepdims=True)
    risks = quadratic.compute_losses(candidates, linear) + penalties
    return np.einsum("kr,krm->rm", softmax(-risks / (RISK_TEMPERATURE * noise), axis=0), candidates)


def _compute_pair_distances(gram: FloatArray) -> FloatArray:
    """Return half the squared distance of each pair of models."""
    first, second = np.triu_indices(len(gram), 1)
    return (gram[first, first] + gram[second, second]) / 2 - gram[first, second]


def _compute_curvature(hessian: FloatArray) -> float:
    """The median over pairs, so that one very bad model changes nothing for the others."""
    distances = _compute_pair_distances(hessian)
    distances = distances[distances > 1e-14 * distances.max()]
    return float(np.median(distances)) if len(distances) else 1.0


def _estimate_noise_ratio(hessian: FloatArray, changes: FloatArray) -> float:
    """Return the sampling variance of the best weight between a typical pair of models."""
    variance = np.median(_compute_pair_distances(changes.T @ changes / len(changes)))
    return max(float(variance) / _compute_curvature(hessian) ** 2, 1e-24)


def _minimize_quadratic(hessian: FloatArray, linear: FloatArray, ridge: float, allow_negative: bool) -> FloatArray:
    """Solve for each row of `linear`, with a `ridge` towards equal weights in units of the curvature."""
    curvature = _compute_curvature(hessian)
    sum_penalty = _SUM_PENALTY * max(np.diag(hessian).mean() / curvature, ridge, 1)
    factor = cholesky(hessian / curvature + (ridge + 1e-12 * sum_penalty) * np.eye(len(hessian)) + sum_penalty)
    right_sides = (linear - linear.mean(axis=1, keepdims=True)) / curvature + sum_penalty
    if allow_negative:
        weights = cho_solve((factor, False), right_sides.T).T
    else:
        targets = solve_triangular(factor, right_sides.T, trans="T").T
        weights = np.array([nnls(factor, target, maxiter=50 * len(factor))[0] for target in targets])
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
