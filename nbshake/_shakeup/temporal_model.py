"""From block-bootstrap runs to forecasts of later periods. docs/method.md has the model."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from nbshake._shakeup.corrections import CorrectedRuns
from nbshake._shakeup.decisions import fill_undefined
from nbshake._shakeup.sampler import EffectiveSizes
from nbshake._shakeup.scale_priors import select_quantile_indices
from nbshake._shakeup.score_scale import ScoreRange, choose_scale
from nbshake._shakeup.time_kernels import KernelForecasts
from nbshake._typing import FloatArray

_MIN_NOISE_SHARE = 0.1  # of a board's variance; the rest may be shared with the other board


@dataclass(frozen=True)
class TemporalModel:
    """Scores are in the metric's units, with the models on the last axis."""

    period_scores: FloatArray
    independent_scores: FloatArray  # on resamples of as many independent rows as the data has
    row_count: int
    value_count: int
    kernels: KernelForecasts
    degrees_of_freedom: FloatArray  # of each board's bootstrap variance


def compute_degrees_of_freedom(block_length: float, value_count: int) -> float:
    """Satterthwaite's approximation for a variance from overlapping blocks."""
    share = block_length / value_count
    return max((1 - share) / (2 * share / 3 + 1 / (3 * block_length * value_count)), 1.0)


def extrapolate_runs(runs: CorrectedRuns, model: TemporalModel, score_range: ScoreRange) -> CorrectedRuns:
    """Turn resamples of the observed periods into draws of later ones.

    The leader's score and the other models' differences from it each get a kernel, since either can drift alone.
    """
    scale = choose_scale(runs.scores[:, 1], score_range)
    public, private, period_scores, independent_scores = (
        fill_undefined(scale.transform(scores))
        for scores in (runs.scores[:, 0], runs.scores[:, 1], model.period_scores, model.independent_scores)
    )
    boards = np.stack([public, private])
    is_noisy = (np.ptp(boards, axis=1) > 1e-12 * np.abs(boards).max(axis=1)).any(axis=0)
    if not is_noisy.any():
        return runs
    means = boards.mean(axis=1, keepdims=True)
    leader = int(np.where(is_noisy, means[1, 0], -np.inf).argmax())

    def select_level(scores: FloatArray) -> FloatArray:
        return scores[..., [leader]]

    def select_differences(scores: FloatArray) -> FloatArray:
        return scores[..., is_noisy] - scores[..., [leader]]

    rng = np.random.default_rng(3)
    kernel_ranks = rng.permutation(len(public))
    degrees = model.degrees_of_freedom[:, None]
    t_factors = np.sqrt(degrees / chdtri(degrees, (rng.permutation(len(public)) + 0.5) / len(public)))
    deviations = (boards - means) * t_factors[:, :, None]
    sizes = runs.sizes
    boards = np.broadcast_to(means, boards.shape).copy()
    for select in (select_level, select_differences):
        changes = _extrapolate_part(model.kernels, kernel_ranks, select(deviations), select(period_scores))
        boards[:, :, is_noisy] += changes
        sizes = _estimate_sizes(changes, select(independent_scores), model) or sizes
    is_changed = is_noisy & ~np.isnan(runs.scores)
    scores = np.where(is_changed, scale.inverse_transform(boards).swapaxes(0, 1), runs.scores)
    return CorrectedRuns.from_scores(scores, sizes)


def _extrapolate_part(
    kernels: KernelForecasts, kernel_ranks: np.ndarray, deviations: FloatArray, period_scores: FloatArray
) -> FloatArray:
    """Give each run a kernel from the posterior, and rescale its deviations to that kernel's forecast."""
    contrasts = kernels.whitening @ (period_scores - period_scores[0])
    sums_of_squares = (contrasts**2).sum(axis=1)
    varies = sums_of_squares[0] > 1e-24
    log_posterior = kernels.log_priors
    if varies.any():  # the models share their rows, so together they count as one series
        log_scales = np.log(sums_of_squares[:, varies]).mean(axis=1)
        log_posterior = log_posterior - kernels.log_determinants - contrasts.shape[1] / 2 * log_scales
    variances = np.diagonal(kernels.board_covariances, axis1=1, axis2=2)
    order = np.argsort(variances[:, 1] / kernels.bootstrap_variances[:, 1])
    indices = order[select_quantile_indices(log_posterior[order], len(kernel_ranks))][kernel_ranks]

    public, private = deviations / np.sqrt(kernels.bootstrap_variances[indices].T)[:, :, None]
    correlations = (kernels.board_covariances[:, 0, 1] / np.sqrt(variances.prod(axis=1)))[indices, None]
    public = correlations * private + np.sqrt(1 - correlations**2) * public
    errors = np.stack([public, private]) * np.sqrt(variances[indices].T)[:, :, None]
    return errors - errors.mean(axis=1, keepdims=True) + (kernels.board_weights @ contrasts)[indices].swapaxes(0, 1)


def _estimate_sizes(changes: FloatArray, independent_scores: FloatArray, model: TemporalModel) -> EffectiveSizes | None:
    """Compare the boards' shared and separate variances with that of one independent row, in the median model."""
    row_variances = model.row_count * independent_scores.var(axis=0)
    is_informative = (row_variances > 1e-24) & np.ptp(changes, axis=1).all(axis=0)
    if not is_informative.any():
        return None
    centered = (changes - changes.mean(axis=1, keepdims=True))[:, :, is_informative]
    variances = np.median((centered**2).mean(axis=1) / row_variances[is_informative], axis=1)
    shared = np.median((centered[0] * centered[1]).mean(axis=0) / row_variances[is_informative])
    shared = max(shared, 1 / model.row_count)
    public, private = 1 / np.maximum(variances - shared, _MIN_NOISE_SHARE * variances)
    return EffectiveSizes(float(1 / shared), float(public), float(private), min(1 / (shared * model.value_count), 1.0))
