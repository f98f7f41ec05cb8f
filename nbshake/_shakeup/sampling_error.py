"""The sampling error of the CV scores, estimated from the runs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nbshake._typing import FloatArray

LEVEL_CHANCE_VARIATION = 0.3


@dataclass(frozen=True)
class SamplingError:
    """`samples`, of shape (run_count, model_count), are centered and have the covariance of the CV scores' error."""

    samples: FloatArray
    sample_size: float  # effective rows behind the CV scores
    test_share: float  # test rows / (test rows + `sample_size`)

    @cached_property
    def covariance(self) -> FloatArray:
        return self.samples.T @ self.samples / len(self.samples)

    def get_independent_samples(self, index: int) -> FloatArray:
        """Return draws with the same covariance that are independent of each run's own, for `index` 1 or 2."""
        return np.roll(self.samples, index * len(self.samples) // 3, axis=0)

    @cached_property
    def population_errors(self) -> FloatArray:
        """A draw of the part of each run's deviation that both boards share: how far its population is from CV."""
        return np.sqrt(self.test_share) * self.samples + np.sqrt(1 - self.test_share) * self.get_independent_samples(1)


def estimate_reliability(standard_errors: FloatArray, chance_variation: float) -> float:
    """Return the share of the variation in `standard_errors` beyond a coefficient of `chance_variation`.

    Under a skewed metric a lucky model also has a smaller standard error, and to reward that would restore its luck.
    """
    variance = standard_errors.var()
    return float(max(1 - (chance_variation * standard_errors.mean()) ** 2 / variance, 0)) if variance > 0 else 0.0


def compute_level_weights(variances: FloatArray) -> FloatArray:
    """Return each model's weight in the common level: by precision, as far as the precisions really differ."""
    relative_variances = np.maximum(variances / (variances.max() or 1), 1e-9)
    weights = relative_variances ** -estimate_reliability(np.sqrt(variances), LEVEL_CHANCE_VARIATION)
    return weights / weights.sum()


def build_contrast_basis(model_count: int) -> FloatArray:
    """Return an orthonormal basis of the differences between models, of shape (model_count, model_count - 1)."""
    return np.linalg.qr(np.eye(model_count) - 1 / model_count)[0][:, :-1]
