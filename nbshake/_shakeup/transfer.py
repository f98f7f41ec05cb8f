"""How CV scores transfer to the test set, before and after public scores are seen. docs/method.md has the equations."""

from dataclasses import dataclass

import numpy as np

from nbshake._shakeup.sampling_error import SamplingError, build_contrast_basis, compute_level_weights
from nbshake._shakeup.scale_priors import (
    SCALES,
    build_half_cauchy_prior,
    compute_normal_log_likelihood,
    select_quantile_indices,
)
from nbshake._typing import FloatArray, IntArray

SLOPE_STD = 0.1  # of the share by which a gap between CV scores changes on the test set
SLOPE_STD_WITHOUT_PUBLIC = 0.24  # the slope then stands for the per-model discrepancy too
SLOPE_CORRELATION = 0.55  # between the slopes at one distance from the leader and at twice that distance
DISCREPANCY_PRIOR = build_half_cauchy_prior(median=0.03)
OFFSET_PRIOR = build_half_cauchy_prior(median=0.01, zero_probability=0.5)

_DISTANCE_KNOTS = 2.0 ** np.arange(-13, 3)  # in standard deviations per row
_MAX_GAP = 0.1  # likewise; a larger gap between neighbors separates kinds of models, and counts as this much
_MAX_DISCREPANCY_SCALE = 0.5
_NODE_COUNT = 10  # quantiles of the discrepancy's scale; each serves a share of the runs


@dataclass(frozen=True)
class SlopeTerm:
    """The discrepancy that grows with the distance between latent scores, for a slope of unit standard deviation."""

    samples: FloatArray  # (run_count, model_count)
    covariance: FloatArray

    @classmethod
    def build(cls, latent_means: FloatArray, level_weights: FloatArray, error: SamplingError) -> "SlopeTerm":
        variances = np.diag(error.covariance)
        row_std = np.sqrt(error.sample_size * (variances[latent_means.argmax()] or variances.max()))
        order = np.argsort(-latent_means)
        gaps = np.minimum(-np.diff(latent_means[order]), _MAX_GAP * row_std)
        distances = np.append(0, np.cumsum(gaps))[np.argsort(order)]
        starts = np.append(0, _DISTANCE_KNOTS[:-1] * row_std)
        segments = np.clip(distances - starts[:, None], 0, np.diff(starts, append=np.inf)[:, None])
        segments -= (segments @ level_weights)[:, None]
        # A score with almost no noise, such as a constant prediction's R², has no discrepancy either.
        segments *= np.minimum(4 * np.sqrt(error.sample_size * variances) / (row_std or 1), 1)
        lags = np.abs(np.subtract.outer(np.arange(len(starts)), np.arange(len(starts))))
        factors = np.linalg.cholesky(SLOPE_CORRELATION**lags).T @ segments
        normal_draws = np.random.default_rng(1).normal(size=(len(error.samples), len(starts)))
        return cls((normal_draws - normal_draws.mean(axis=0)) @ factors, factors.T @ factors)


@dataclass(frozen=True)
class PublicObservation:
    """The public score of model `indices[i]` lies uniformly within `widths[i] / 2` of `centers[i]`."""

    indices: IntArray
    centers: FloatArray
    widths: FloatArray
    board_size: float


@dataclass(frozen=True)
class PublicUpdate:
    public: FloatArray  # (run_count, model_count)
    private: FloatArray
    difference_weight: float  # of the public board against CV; NaN for one observed model
    level_weight: float
    level_z: float  # the observed models' common offset from CV, in standard errors


@dataclass(frozen=True)
class PriorPredictive:
    """The boards before any discrepancy: their draws, and the draws of the latent scores behind them."""

    public: FloatArray
    private: FloatArray
    latent: FloatArray
    slope: SlopeTerm
    error: SamplingError
    level_weights: FloatArray


def condition_on_public(prior: PriorPredictive, observation: PublicObservation) -> PublicUpdate:
    """Update each run by the difference between the observed public scores and its own (Matheron's rule).

    The differences between the observed models and their common level are updated separately, so that an offset which
    they all share moves no rank.
    """
    error, indices = prior.error, observation.indices
    run_count, model_count = prior.private.shape
    rng = np.random.default_rng(2)
    observed_block = np.ix_(indices, indices)
    variances = np.diag(error.covariance)[indices]
    # A score with no noise, such as a constant prediction's AUC, does not show the offset, so it gets the least weight.
    level_weights = compute_level_weights(
        np.where(variances > 1e-3 * variances.max(), variances, 1e3 * variances.max())
    )
    basis = build_contrast_basis(len(indices))
    latent_covariance = np.cov(prior.latent.T, ddof=0).reshape(model_count, model_count)
    slope_std = SLOPE_STD if len(indices) > 1 else SLOPE_STD_WITHOUT_PUBLIC
    base_covariance = latent_covariance + slope_std**2 * prior.slope.covariance
    row_covariance = error.sample_size * error.covariance
    board_covariance = row_covariance / observation.board_size
    noise_covariance = board_covariance[observed_block] + np.diag(observation.widths**2 / 12)
    residuals = observation.centers - prior.public[:, indices].mean(axis=0)
    scales = _infer_discrepancy_scales(
        residuals @ basis,
        basis.T @ (base_covariance[observed_block] + noise_covariance) @ basis,
        basis.T @ row_covariance[observed_block] @ basis,
    )

    run_scales = scales[np.arange(run_count) % len(scales), None]
    discrepancies = run_scales * np.sqrt(error.sample_size) * error.get_independent_samples(2)
    discrepancies -= (discrepancies[:, indices] @ level_weights)[:, None]
    discrepancies += slope_std * prior.slope.samples
    truncation_errors = observation.widths * (rng.random((run_count, len(indices))) - 0.5)
    public = prior.public + discrepancies
    private = prior.private + discrepancies
    run_residuals = observation.centers + truncation_errors - public[:, indices]

    difference_weights = []
    for node, scale in enumerate(scales[:run_count] if len(indices) > 1 else []):
        runs = slice(node, None, len(scales))
        covariance = base_covariance + scale**2 * row_covariance
        precision = np.linalg.inv(_add_jitter(basis.T @ (covariance[observed_block] + noise_covariance) @ basis))
        # Centering on the expected residual removes the Monte Carlo error of this node's few runs from its mean.
        node_residuals = run_residuals[runs] - run_residuals[runs].mean(axis=0) + residuals
        innovations = node_residuals @ basis @ precision @ basis.T
        private[runs] += _subtract_level(innovations @ covariance[indices], indices, level_weights)
        private[runs] -= discrepancies[runs].mean(axis=0)
        public[runs] += _subtract_level(innovations @ (covariance + board_covariance)[indices], indices, level_weights)
        difference_weights.append(np.trace(precision @ basis.T @ covariance[observed_block] @ basis) / len(precision))

    level_variances = [
        level_weights @ covariance @ level_weights
        for covariance in (base_covariance[observed_block], noise_covariance, row_covariance[observed_block])
    ]
    level_residuals = run_residuals @ level_weights
    level_residuals += residuals @ level_weights - level_residuals.mean()
    level_changes, level_weight = _update_level(rng, level_residuals, *level_variances)
    sampling_variance = level_weights @ (latent_covariance[observed_block] + noise_covariance) @ level_weights
    return PublicUpdate(
        public=public + level_residuals[:, None],
        private=private + level_changes[:, None],
        difference_weight=float(np.mean(difference_weights)) if difference_weights else np.nan,
        level_weight=level_weight,
        level_z=float(residuals @ level_weights / np.sqrt(sampling_variance + 1e-300)),
    )


def _subtract_level(values: FloatArray, indices: IntArray, level_weights: FloatArray) -> FloatArray:
    return values - (values[:, indices] @ level_weights)[:, None]


def _add_jitter(covariance: FloatArray) -> FloatArray:
    """Make `covariance` invertible, which it is not for duplicate models with exact scores."""
    return covariance + (1e-9 * np.diag(covariance).mean() + 1e-300) * np.eye(len(covariance))


def _infer_discrepancy_scales(residuals: FloatArray, covariance: FloatArray, row_covariance: FloatArray) -> FloatArray:
    """Return quantiles of the posterior of s, given `residuals` ~ N(0, `covariance` + s**2 * `row_covariance`)."""
    if not len(residuals):
        return np.zeros(1)  # one score says nothing about differences
    whitening = np.linalg.inv(np.linalg.cholesky(_add_jitter(covariance)))
    eigenvalues, eigenvectors = np.linalg.eigh(whitening @ row_covariance @ whitening.T)
    is_informative = eigenvalues > max(1e-6 * eigenvalues.max(), 0)
    whitened = (eigenvectors.T @ whitening @ residuals)[is_informative]
    log_likelihoods = compute_normal_log_likelihood(whitened, 1 + SCALES[:, None] ** 2 * eigenvalues[is_informative])
    log_posterior = (DISCREPANCY_PRIOR + log_likelihoods)[SCALES <= _MAX_DISCREPANCY_SCALE]
    return SCALES[select_quantile_indices(log_posterior, _NODE_COUNT)]


def _update_level(
    rng: np.random.Generator, residuals: FloatArray, latent_variance: float, noise_variance: float, row_variance: float
) -> tuple[FloatArray, float]:
    """Return each run's change of level, and the mean weight of the public board in it."""
    if latent_variance + row_variance <= 0:  # CV has no error to weigh
        return residuals, 1.0
    offset_variances = SCALES**2 * row_variance
    total_variances = (latent_variance + noise_variance + offset_variances)[:, None]
    log_posterior = OFFSET_PRIOR + compute_normal_log_likelihood(residuals.mean(keepdims=True), total_variances)
    drawn_variances = offset_variances[rng.permutation(select_quantile_indices(log_posterior, len(residuals)))]
    gains = 1 - noise_variance / (latent_variance + drawn_variances + noise_variance)
    offsets = np.sqrt(drawn_variances) * rng.normal(size=len(residuals))
    return offsets + gains * (residuals - offsets), float(gains.mean())
