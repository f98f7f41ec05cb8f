"""From the raw scores of the runs to draws from the posterior. docs/method.md has the model."""

import zlib
from dataclasses import dataclass, replace

import numpy as np

from nbshake._shakeup.corrections import CorrectedRuns
from nbshake._shakeup.decisions import compute_column_means, fill_undefined, find_first_duplicates, round_for_ties
from nbshake._shakeup.disagreement import Disagreement, measure_disagreement
from nbshake._shakeup.public_scores import PublicScores
from nbshake._shakeup.sampler import EffectiveSizes
from nbshake._shakeup.sampling_error import SamplingError
from nbshake._shakeup.score_scale import ScoreRange, ScoreScale, choose_scale
from nbshake._shakeup.shrinkage import shrink_scores
from nbshake._shakeup.transfer import (
    SLOPE_STD_WITHOUT_PUBLIC,
    PriorPredictive,
    PublicObservation,
    PublicUpdate,
    SlopeTerm,
    condition_on_public,
)
from nbshake._typing import FloatArray

_MIN_RUN_COUNT = 8  # fewer runs give no usable covariance, so their differences are not shrunk


@dataclass(frozen=True)
class PosteriorScores:
    """Draws of shape (run_count, model_count), in the metric's units, with NaN where a score is undefined."""

    public: FloatArray
    private: FloatArray
    update: PublicUpdate | None = None  # by the public scores that are no outliers
    disagreement: Disagreement | None = None
    noise_factors: FloatArray | float = 1.0  # how much each model's board noise has grown with its public level


def compute_posterior(
    runs: CorrectedRuns, score_range: ScoreRange, public_scores: PublicScores | None
) -> PosteriorScores:
    """Duplicate models count once, and keep equal scores."""
    raw_scores, sizes = runs.scores, runs.sizes
    is_scored = ~np.isnan(raw_scores[:, 1]).all(axis=0)
    if not is_scored.any():
        return PosteriorScores(raw_scores[:, 0], raw_scores[:, 1])
    first_duplicates = find_first_duplicates(raw_scores.reshape(-1, len(is_scored)))
    distinct_indices = np.unique(first_duplicates[is_scored])
    columns = np.searchsorted(distinct_indices, first_duplicates).clip(0, len(distinct_indices) - 1)
    distinct_scores = raw_scores[:, :, distinct_indices]
    scale = choose_scale(distinct_scores[:, 1], score_range)
    boards = np.stack([fill_undefined(scale.transform(distinct_scores[:, board])) for board in (0, 1)])
    prior = _build_prior_predictive(
        boards, _transform_test_scores(distinct_scores, sizes, scale), runs.select_models(distinct_indices)
    )
    posterior = PosteriorScores(raw_scores[:, 0], raw_scores[:, 1])
    if public_scores is None:
        draws = np.stack([prior.public, prior.private]) + SLOPE_STD_WITHOUT_PUBLIC * prior.slope.samples
    else:
        bounds = scale.transform(np.clip(public_scores.intervals, *score_range.limits))
        widths = np.abs(bounds[1] - bounds[0])
        observed_columns = columns[public_scores.model_indices]
        observation = PublicObservation(observed_columns, bounds.mean(axis=0), widths, sizes.public)
        disagreement = measure_disagreement(prior, observation)
        if disagreement.is_outlier.any():
            return _compute_without_outliers(runs, scale, public_scores, disagreement)
        update = condition_on_public(_center_boards(prior), observation)
        draws = np.stack([update.public, update.private])
        noise_factors = scale.compute_noise_factors(prior.private.mean(axis=0), update.private.mean(axis=0))
        posterior = replace(posterior, update=update, disagreement=disagreement, noise_factors=noise_factors[columns])
    is_noiseless = np.diag(prior.error.covariance) == 0  # as for a constant prediction's AUC
    is_unchanged = (draws == boards).all(axis=(0, 1)) | (
        is_noiseless & (public_scores is None or not is_noiseless.all())
    )
    draws[1] += scale.transform(_dither_scores(fill_undefined(distinct_scores[:, 1]), score_range)) - boards[1]
    scores = np.where(is_unchanged, distinct_scores.swapaxes(0, 1), scale.inverse_transform(draws))
    public, private = np.where(np.isnan(raw_scores.swapaxes(0, 1)), np.nan, scores[:, :, columns])
    if public_scores is not None:
        public[:, public_scores.model_indices] = public_scores.values
    return replace(posterior, public=public, private=private)


def _compute_without_outliers(
    runs: CorrectedRuns,
    scale: ScoreScale,
    public_scores: PublicScores,
    disagreement: Disagreement,
) -> PosteriorScores:
    """Forecast the other models as if the outliers were absent, and each outlier from its public score alone."""
    raw_scores, is_outlier = runs.scores, disagreement.is_outlier
    outliers, inliers = public_scores.model_indices[is_outlier], public_scores.model_indices[~is_outlier]
    first_duplicates = find_first_duplicates(raw_scores.reshape(-1, raw_scores.shape[2]))
    # For each outlier and its unobserved duplicates, its index in `outliers`.
    sources = np.full(len(first_duplicates), -1)
    for position, index in enumerate(outliers):
        if first_duplicates[index] not in first_duplicates[inliers]:
            sources[first_duplicates == first_duplicates[index]] = position
    sources[outliers] = np.arange(len(outliers))
    kept = np.flatnonzero(sources < 0)
    inlier_scores = PublicScores(
        np.searchsorted(kept, inliers), public_scores.values[~is_outlier], public_scores.decimals
    )
    rest = compute_posterior(runs.select_models(kept), scale.score_range, inlier_scores if len(inliers) else None)

    gaps = np.nan_to_num(scale.transform(raw_scores[:, 1]) - scale.transform(raw_scores[:, 0]))
    observed = scale.transform(public_scores.intervals.mean(axis=0).clip(*scale.score_range.limits))
    outlier_draws = observed[is_outlier] + gaps[:, outliers]
    if len(inliers):  # the boards are shared, so the outliers follow what the other models show of them
        inlier_gaps = (
            fill_undefined(scale.transform(rest.private[:, inlier_scores.model_indices])) - observed[~is_outlier]
        )
        outlier_draws += (inlier_gaps - gaps[:, inliers]).mean(axis=1, keepdims=True)
    public = np.tile(public_scores.values[is_outlier][sources], (len(raw_scores), 1))
    private = scale.inverse_transform(outlier_draws)[:, sources]
    public[:, kept], private[:, kept] = rest.public, rest.private
    noise_factors = np.ones(len(sources))
    noise_factors[kept] = rest.noise_factors
    all_outliers = is_outlier.copy()
    all_outliers[~is_outlier] = rest.disagreement is not None and rest.disagreement.is_outlier
    return PosteriorScores(public, private, rest.update, replace(disagreement, is_outlier=all_outliers), noise_factors)


def _dither_scores(scores: FloatArray, score_range: ScoreRange) -> FloatArray:
    """Spread discrete scores over their resolution. Otherwise the smallest change of a model would decide every tie."""
    dithered = scores.copy()
    gaps = np.diff(np.sort(round_for_ties(scores), axis=1))
    # Boards differ in their denominators, so one model's values can lie closer than two models do on one board.
    board_resolution = float(np.quantile(gaps[gaps > 0], 0.1)) if gaps.any() and (gaps == 0).mean() > 0.05 else 0.0
    for column in dithered.T:
        values = np.unique(round_for_ties(column[None]))
        if 1 < len(values) < len(column) / 2:
            rng = np.random.default_rng(zlib.crc32(column.tobytes()))
            resolution = max(float(np.median(np.diff(values))), min(board_resolution, column.std() / 3))
            offsets = resolution * (rng.random(len(column)) - 0.5)
            is_perfect = column == score_range.perfect
            column += np.where(is_perfect, -score_range.sign * np.abs(offsets), offsets)
    return dithered


def _transform_test_scores(raw_scores: FloatArray, sizes: EffectiveSizes, scale: ScoreScale) -> FloatArray:
    """Return each run's score on both boards together, transformed."""
    public_share = sizes.public / (sizes.public + sizes.private)
    test_scores = raw_scores[:, 1] + public_share * np.nan_to_num(raw_scores[:, 0] - raw_scores[:, 1])
    return fill_undefined(scale.transform(test_scores))


def _build_prior_predictive(boards: FloatArray, test_scores: FloatArray, runs: CorrectedRuns) -> PriorPredictive:
    sizes, is_shrunk = runs.sizes, runs.is_shrunk
    cv_scores = compute_column_means(test_scores)
    test_share = (sizes.public + sizes.private) / (sizes.public + sizes.private + sizes.data)
    error = SamplingError((test_scores - cv_scores) * np.sqrt(test_share), sizes.data, test_share)
    changes = np.zeros_like(test_scores)
    level_weights = np.eye(1, len(cv_scores), int(cv_scores.argmax()))[0]
    if len(test_scores) >= _MIN_RUN_COUNT and is_shrunk.any():
        samples = error.samples[:, is_shrunk] * np.sqrt(sizes.luck_share)
        shrinkage = shrink_scores(
            cv_scores[is_shrunk], SamplingError(samples, sizes.data / sizes.luck_share, test_share)
        )
        level_weights = np.zeros(len(cv_scores))
        changes[:, is_shrunk], level_weights[is_shrunk] = shrinkage.changes, shrinkage.level_weights
    latent = cv_scores + error.population_errors + changes
    slope = SlopeTerm.build(latent.mean(axis=0), level_weights, error)
    return PriorPredictive(boards[0] + changes, boards[1] + changes, latent, slope, error, level_weights)


def _center_boards(prior: PriorPredictive) -> PriorPredictive:
    """Remove the Monte Carlo error from the boards' mean differences. Their level keeps a small board's bias."""
    centered = []
    for scores in (prior.public, prior.private):
        deviations = scores.mean(axis=0) - prior.latent.mean(axis=0)
        centered.append(scores - deviations + deviations @ prior.level_weights)
    return replace(prior, public=centered[0], private=centered[1])
