"""Quadratic approximations of a metric in the blend's weights. docs/blend.md has the method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import ClassVar

import numpy as np
from scipy.special import expit

from nbshake._data.predictions import Prediction
from nbshake._ensemble.resamples import ResampleScorer
from nbshake._typing import FloatArray, IntArray

_BLOCK_VALUE_COUNT = 2**17  # fits the processor's cache
_MIN_PROBABILITY = 1e-15
_AUC_BIN_COUNT = 256
_AUC_BANDWIDTH = 0.8  # in standard deviations of the blend, times row_count ** -0.2
_FINITE_STEP = 0.25  # long enough to smooth a metric that moves in jumps


@dataclass(frozen=True)
class Quadratic:
    """The loss of weights w that sum to 1 is w @ hessian @ w / 2 - linear @ w, up to a constant."""

    hessian: FloatArray
    linear: FloatArray

    @classmethod
    def from_derivatives(cls, hessian: FloatArray, gradient: FloatArray) -> "Quadratic":
        """The derivatives are along each model's difference from the current blend. Center them on the plain mean."""
        row_means = hessian.mean(axis=1)
        linear = -gradient - row_means
        return cls(hessian - row_means - row_means[:, None] + row_means.mean(), linear - linear.mean())

    def compute_losses(self, weights: FloatArray, linear: FloatArray) -> FloatArray:
        return np.asarray(((weights @ self.hessian / 2 - linear) * weights).sum(axis=-1))


@dataclass(frozen=True, eq=False)
class Objective(ABC):
    """`stack` has shape (model_count, row_count, column_count). `row_weights` sum to 1."""

    stack: FloatArray
    row_weights: FloatArray

    is_quadratic: ClassVar[bool] = False

    @abstractmethod
    def expand_loss(self, weights: FloatArray) -> Quadratic:
        """Approximate the loss around `weights`."""

    @abstractmethod
    def sample_linear_changes(self, weights: FloatArray, counts: IntArray) -> FloatArray:
        """Return how `Quadratic.linear` changes on each resample, with shape (replicate_count, model_count)."""

    def step_towards(self, weights: FloatArray, target: FloatArray) -> FloatArray:
        """Damp the Newton step, which could remove the only model that gives a row's class any probability."""
        return 0.25 * weights + 0.75 * target

    def compute_blend(self, weights: FloatArray) -> FloatArray:
        return np.tensordot(weights, self.stack, 1)

    def _iterate_differences(self, blend: FloatArray) -> Iterator[tuple[slice, FloatArray]]:
        """Yield blocks of rows, and each model's difference from `blend` on them."""
        block_size = max(_BLOCK_VALUE_COUNT // self.stack[:, 0].size, 256)
        for start in range(0, len(blend), block_size):
            rows = slice(start, start + block_size)
            yield rows, self.stack[:, rows] - blend[rows]

    def _sum_derivatives(
        self, blend: FloatArray, first: FloatArray, second: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Turn derivatives by each value of `blend` into the Hessian and the gradient by the weights."""
        model_count = len(self.stack)
        hessian, gradient = np.zeros((model_count, model_count)), np.zeros(model_count)
        for rows, differences in self._iterate_differences(blend):
            row_weights = self.row_weights[rows, None]
            flat_differences = differences.reshape(model_count, -1)
            gradient += flat_differences @ (first[rows] * row_weights).ravel()
            flat_differences *= np.sqrt(second[rows] * row_weights).ravel()
            hessian += flat_differences @ flat_differences.T
        return hessian, gradient


class SmoothObjective(Objective):
    """A loss with known derivatives."""

    @abstractmethod
    def _differentiate_loss(self, blend: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the first and the second derivative of the loss by each value of `blend`."""

    def expand_loss(self, weights: FloatArray) -> Quadratic:
        blend = self.compute_blend(weights)
        return Quadratic.from_derivatives(*self._sum_derivatives(blend, *self._differentiate_loss(blend)))

    def sample_linear_changes(self, weights: FloatArray, counts: IntArray) -> FloatArray:
        blend = self.compute_blend(weights)
        first = self._differentiate_loss(blend)[0] * self.row_weights[:, None]
        totals = np.maximum([replicate @ self.row_weights for replicate in counts], 1e-300)[:, None]
        changes = np.zeros((len(counts), len(self.stack)))
        for rows, differences in self._iterate_differences(blend):
            changes += (1 - counts[:, rows] / totals) @ np.einsum("mrc,rc->mr", differences, first[rows]).T
        return changes


@dataclass(frozen=True, eq=False)
class SquaredError(SmoothObjective):
    targets: FloatArray

    is_quadratic = True

    def _differentiate_loss(self, blend: FloatArray) -> tuple[FloatArray, FloatArray]:
        return blend - self.targets, np.ones_like(blend)


class LogLoss(SmoothObjective):
    """`stack` holds the probabilities of what happened."""

    def _differentiate_loss(self, blend: FloatArray) -> tuple[FloatArray, FloatArray]:
        reciprocals = 1 / np.maximum(blend, _MIN_PROBABILITY)
        return -reciprocals, reciprocals**2

    def step_towards(self, weights: FloatArray, target: FloatArray) -> FloatArray:
        """With negative weights, shorten the step so that every probability stays positive."""
        if target.min() < 0:
            current = self.compute_blend(weights)
            relative_decreases = (current - self.compute_blend(target)) / np.maximum(current, _MIN_PROBABILITY)
            target = weights + (target - weights) / max(relative_decreases.max(), 1)
        return super().step_towards(weights, target)


@dataclass(frozen=True, eq=False)
class SmoothedAuc(SmoothObjective):
    """The share of misordered pairs, with a logistic step. Binning makes its cost linear in the rows."""

    targets: FloatArray  # 0 or 1

    def _differentiate_loss(self, blend: FloatArray) -> tuple[FloatArray, FloatArray]:
        first, second = np.zeros_like(blend), np.zeros_like(blend)
        for index, (scores, targets) in enumerate(zip(blend.T, self.targets.T.astype(np.intp), strict=True)):
            if not np.ptp(scores) or not np.ptp(targets):
                continue
            bandwidth = _AUC_BANDWIDTH * len(scores) ** -0.2 * scores.std()
            edges = np.linspace(scores.min(), scores.max(), _AUC_BIN_COUNT)
            cells = np.rint((scores - edges[0]) / (edges[1] - edges[0])).astype(np.intp) + _AUC_BIN_COUNT * targets
            masses = np.bincount(cells, self.row_weights, 2 * _AUC_BIN_COUNT).reshape(2, -1)
            steps = expit((edges[:, None] - edges) / bandwidth)
            densities = (masses[::-1] @ (steps * (1 - steps))).ravel()[cells] / max(masses.sum(axis=1).prod(), 1e-300)
            first[:, index] = (1 - 2 * targets) * densities / bandwidth
            second[:, index] = 0.3 * densities / bandwidth**2  # the true curvature changes sign; this bounds its mean
        return first, second


@dataclass(frozen=True, eq=False)
class FiniteDifferences(Objective):
    """Any metric: slopes are measured towards each model, and the Hessian has the shape of squared error's."""

    scorer: ResampleScorer
    build_prediction: Callable[[FloatArray], Prediction]

    def expand_loss(self, weights: FloatArray) -> Quadratic:
        blend = self.compute_blend(weights)
        gram = self._sum_derivatives(blend, blend, np.ones_like(blend))[0]
        loss = self._compute_loss(blend)
        near, far = (self._compute_step_losses(blend, count * _FINITE_STEP) - loss for count in (1, 2))
        slopes = np.nan_to_num((4 * near - far) / (2 * _FINITE_STEP))
        distances = np.maximum(np.diag(gram), 1e-12 * gram.max() + 1e-300)
        curvatures = np.nan_to_num((far - 2 * near) / _FINITE_STEP**2)
        # The slopes bound the step where the metric shows no curvature.
        scale = max(np.median(curvatures / distances), 0.25 * np.median(np.abs(slopes) / distances))
        return Quadratic.from_derivatives(scale * gram, slopes)

    def sample_linear_changes(self, weights: FloatArray, counts: IntArray) -> FloatArray:
        blend = self.compute_blend(weights)
        changes = []
        for values in chain([blend], self.stack):
            prediction = self.build_prediction(blend + _FINITE_STEP * (values - blend))
            loss, resampled_losses = self.scorer.compute_losses(prediction)
            changes.append(loss - resampled_losses)
        return np.nan_to_num((np.array(changes[1:]) - changes[0]).T / _FINITE_STEP)

    def step_towards(self, weights: FloatArray, target: FloatArray) -> FloatArray:
        candidates = [weights + step * (target - weights) for step in (0, 0.2, 0.5, 1)]
        losses = [self._compute_loss(self.compute_blend(candidate)) for candidate in candidates]
        return candidates[int(np.argmin(np.nan_to_num(losses, nan=np.inf)))]

    def _compute_step_losses(self, blend: FloatArray, step: float) -> FloatArray:
        return np.array([self._compute_loss(blend + step * (values - blend)) for values in self.stack])

    def _compute_loss(self, blend: FloatArray) -> float:
        return self.scorer.compute_loss(self.build_prediction(blend))
