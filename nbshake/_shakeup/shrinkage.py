"""The posterior of the models' latent scores given their CV scores. docs/method.md has the equations."""

from dataclasses import dataclass

import numpy as np

from nbshake._shakeup.sampling_error import (
    SamplingError,
    build_contrast_basis,
    compute_level_weights,
    estimate_reliability,
)
from nbshake._shakeup.scale_priors import (
    SCALES,
    build_log_normal_prior,
    compute_normal_log_likelihood,
    select_quantile_indices,
)
from nbshake._typing import BoolArray, FloatArray

SPREAD_PRIOR = build_log_normal_prior(median=0.1, log_std=1.1, zero_probability=0.15)
COVARIANCE_POWERS = (0, 1, 2)  # how strongly similar errors imply similar latent scores; equally likely
TREND_STD = 0.13  # of the latent score's slope in a model's distance from the others, both per row
TREND_CHANCE_VARIATION = 0.16
OUTLIER_Z = 4.0
MAX_DIMENSION_RATIO = 0.35

_KURTOSIS_PER_RATIO = 1.5  # the urn's relative excess kurtosis, per unit of k / n


@dataclass(frozen=True)
class Shrinkage:
    changes: FloatArray  # (run_count, model_count): what to add to each run's scores
    level_weights: FloatArray  # the weighted mean score that `changes` leave as it is


def shrink_scores(cv_scores: FloatArray, error: SamplingError) -> Shrinkage:
    """Shrink the contenders' differences. Other models follow by their correlation with those differences."""
    is_contender = _select_contenders(cv_scores, error.covariance)
    level_weights = np.zeros(len(cv_scores))
    level_weights[is_contender] = compute_level_weights(np.diag(error.covariance)[is_contender])
    residuals = error.samples - (error.samples @ level_weights)[:, None]
    residual_stds = residuals[:, is_contender].std(axis=0)
    if residual_stds.max() <= 1e-12 * np.abs(cv_scores[is_contender]).max():
        return Shrinkage(np.zeros_like(residuals), level_weights)

    axes, noise_variances = _find_principal_contrasts(error.samples[:, is_contender])
    trend = (
        TREND_STD
        * np.sqrt(error.sample_size)
        * estimate_reliability(residual_stds, TREND_CHANCE_VARIATION)
        * residual_stds
    )
    contrast_changes = _shrink_contrasts(
        cv_scores[is_contender] @ axes,
        noise_variances,
        trend @ axes,
        error.population_errors[:, is_contender] @ axes,
        error.sample_size,
    )
    loadings = np.empty((axes.shape[1], len(cv_scores)))
    loadings[:, is_contender] = axes.T - (axes.T @ level_weights[is_contender])[:, None]
    contrast_samples = error.samples[:, is_contender] @ axes
    if not is_contender.all():
        loadings[:, ~is_contender] = np.linalg.lstsq(contrast_samples, residuals[:, ~is_contender], rcond=1e-4)[0]
    return Shrinkage(contrast_changes @ loadings, level_weights)


def _select_contenders(cv_scores: FloatArray, covariance: FloatArray) -> BoolArray:
    """Forward search: start from the models near the leader, and add those that are no outliers among them."""
    variances = np.diag(covariance)
    leader = cv_scores.argmax()
    gap_variances = np.maximum(variances + variances[leader] - 2 * covariance[leader], 0)
    is_contender = cv_scores[leader] - cv_scores <= OUTLIER_Z * np.sqrt(gap_variances)
    while is_contender.sum() > 1:
        mean_covariances = covariance[:, is_contender].mean(axis=1)
        noise_variances = np.maximum(variances - 2 * mean_covariances + mean_covariances[is_contender].mean(), 0)
        latent_variance = max(cv_scores[is_contender].var(ddof=1) - noise_variances[is_contender].mean(), 0)
        deficits = cv_scores[is_contender].mean() - cv_scores
        is_inlier = is_contender | (deficits <= OUTLIER_Z * np.sqrt(latent_variance + noise_variances))
        if (is_inlier == is_contender).all():
            break
        is_contender = is_inlier
    return is_contender


def _find_principal_contrasts(samples: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return uncorrelated contrasts as columns, and their error variances.

    Half of the runs choose the axes, and the others measure them, since in-sample eigenvalues are too dispersed.
    """
    basis = build_contrast_basis(samples.shape[1])
    training_half = samples[::2] @ basis
    axes = basis @ np.linalg.eigh(training_half.T @ training_half)[1]
    contrasts = samples @ axes
    variances = (contrasts[1::2] ** 2).mean(axis=0)
    log_variances = np.log(np.maximum(variances, 1e-6 * contrasts.var(axis=0).mean()))
    # A covariance of k contrasts that rests on n rows has dispersed eigenvalues, and Hotelling's bias n / (n - k).
    dimension_ratio = min(_estimate_dimension_ratio(contrasts), MAX_DIMENSION_RATIO)
    log_variances += _KURTOSIS_PER_RATIO * dimension_ratio * (log_variances.mean() - log_variances).clip(-1, 1)
    return axes, np.exp(log_variances) / (1 - dimension_ratio)


def _estimate_dimension_ratio(contrasts: FloatArray) -> float:
    """Estimate k / n from Mardia's kurtosis of the runs. With a rare class, n is far below the row count."""
    whitened, singular_values, _ = np.linalg.svd(contrasts, full_matrices=False)
    run_count = len(whitened)
    rank = int((singular_values > 1e-6 * singular_values[0]).sum())
    if run_count < 2 * rank:
        return 0.0
    mahalanobis_squares = run_count * (whitened[:, :rank] ** 2).sum(axis=1)
    excess_kurtosis = mahalanobis_squares.var() / (2 * rank * (1 - rank / run_count)) - 1
    return float(max(excess_kurtosis, 0) / _KURTOSIS_PER_RATIO)


def _shrink_contrasts(
    observed: FloatArray, noise_variances: FloatArray, trend: FloatArray, errors: FloatArray, sample_size: float
) -> FloatArray:
    """Return, for each run, the change that turns `observed + errors` into a posterior draw of the latent contrasts."""
    run_count = len(errors)
    shapes = (noise_variances / noise_variances.mean()) ** np.array(COVARIANCE_POWERS)[:, None]
    shapes *= sample_size * noise_variances.mean() / shapes.mean(axis=1, keepdims=True)
    total_variances = (noise_variances + SCALES[:, None, None] ** 2 * shapes).reshape(-1, len(observed))
    # The trend's coefficient has a standard normal prior, which integrates out.
    trend_precisions = 1 + (trend**2 / total_variances).sum(axis=1)
    trend_means = (trend * observed / total_variances).sum(axis=1) / trend_precisions
    log_posterior = np.repeat(SPREAD_PRIOR, len(shapes)) + compute_normal_log_likelihood(observed, total_variances)
    log_posterior += (trend_means**2 * trend_precisions - np.log(trend_precisions)) / 2

    rng = np.random.default_rng(0)
    draws = rng.permutation(select_quantile_indices(log_posterior, run_count))
    normal_draws = rng.normal(size=run_count)
    coefficients = trend_means[draws] + (normal_draws - normal_draws.mean()) / np.sqrt(trend_precisions[draws])
    shrinkage_factors = noise_variances / total_variances[draws]
    error_changes = (np.sqrt(1 - shrinkage_factors) - 1) * errors
    return shrinkage_factors * (coefficients[:, None] * trend - observed) + error_changes - error_changes.mean(axis=0)
