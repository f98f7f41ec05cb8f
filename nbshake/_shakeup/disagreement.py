"""Which public scores disagree with CV, and which so much that their model's CV says nothing about its submission."""

from dataclasses import dataclass

import numpy as np

from nbshake._shakeup.transfer import PriorPredictive, PublicObservation
from nbshake._typing import BoolArray, FloatArray

_OUTLIER_Z = 8.0  # in robust standard deviations of the other models' disagreement


@dataclass(frozen=True)
class Disagreement:
    """A value per observed model."""

    z_scores: FloatArray  # its residual less that of the median model, in standard errors
    is_outlier: BoolArray


def measure_disagreement(prior: PriorPredictive, observation: PublicObservation) -> Disagreement:
    indices = observation.indices
    public = prior.public[:, indices]
    residuals = observation.centers - public.mean(axis=0)
    truncation_variances = observation.widths**2 / 12 + 1e-300
    if len(indices) == 1:
        # The offset may be common to all models, unless this one's CV leads the others' by a large part of it.
        latent_means = prior.latent.mean(axis=0)
        others = np.delete(latent_means, indices)
        lead = latent_means[indices] - others.max() if len(others) else -np.inf
        is_significant = residuals < -_OUTLIER_Z * np.sqrt(public.var(axis=0) + truncation_variances)
        return Disagreement(np.zeros(1), is_significant & (lead > -residuals / 4))
    medians = np.argsort(residuals)[(len(indices) - 1) // 2 : len(indices) // 2 + 1]
    reference = medians[np.abs(residuals[medians]).argmin()]
    variances = (public - public[:, [reference]]).var(axis=0) + truncation_variances + truncation_variances[reference]
    z_scores = (residuals - residuals[reference]) / np.sqrt(variances)
    other_z_scores = np.sort(np.abs(z_scores))[1:-1]  # without the reference and the most extreme model
    robust_std = max(1.48 * np.median(other_z_scores), 1) if len(other_z_scores) else 1.0
    return Disagreement(z_scores, np.abs(z_scores) > _OUTLIER_Z * robust_std)
