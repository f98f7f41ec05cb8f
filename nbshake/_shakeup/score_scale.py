"""The scale on which the posterior is computed: greater is better, and noise hardly depends on the score's level."""

from dataclasses import dataclass

import numpy as np

from nbshake._shakeup.decisions import fill_undefined
from nbshake._typing import FloatArray


@dataclass(frozen=True)
class ScoreRange:
    """A metric's direction and bounds. The bounds of a user's function are unknown, and so infinite."""

    worst: float
    perfect: float

    @property
    def sign(self) -> int:
        return 1 if self.perfect > self.worst else -1

    @property
    def limits(self) -> tuple[float, float]:
        return min(self.worst, self.perfect), max(self.worst, self.perfect)


@dataclass(frozen=True)
class ScoreScale:
    """A transform of the distance from a perfect score: its root for a bounded metric, its logarithm for a loss.

    `log_offset` keeps the logarithm finite on boards with no error.
    """

    score_range: ScoreRange
    log_offset: float

    def transform(self, scores: FloatArray) -> FloatArray:
        bounds = self.score_range
        if np.isinf(bounds.perfect):
            return bounds.sign * scores
        distances = np.maximum(bounds.sign * (bounds.perfect - scores), 0)
        return -np.log(distances + self.log_offset) if np.isinf(bounds.worst) else -np.sqrt(distances)

    def inverse_transform(self, values: FloatArray) -> FloatArray:
        bounds = self.score_range
        if np.isinf(bounds.perfect):
            return bounds.sign * values
        distances = np.exp(-values) - self.log_offset if np.isinf(bounds.worst) else np.minimum(values, 0) ** 2
        return np.clip(bounds.perfect - bounds.sign * distances, *bounds.limits)

    def compute_noise_factors(self, old_values: FloatArray, new_values: FloatArray) -> FloatArray:
        """Return how much noise grows in the metric's units when transformed scores move to `new_values`."""
        if np.isinf(self.score_range.perfect):
            return np.ones_like(new_values)
        if np.isinf(self.score_range.worst):
            return np.exp(old_values - new_values)
        return np.divide(np.minimum(new_values, 0), old_values, out=np.ones_like(new_values), where=old_values < 0)


def choose_scale(private_scores: FloatArray, score_range: ScoreRange) -> ScoreScale:
    """Offset the logarithm by the standard deviation of the best model that has one."""
    scores = fill_undefined(private_scores)
    stds = (scores - scores[0]).std(axis=0)[np.argsort(-score_range.sign * scores.mean(axis=0))]
    return ScoreScale(score_range, float(next(iter(stds[stds > 0]), 1e-12)))
