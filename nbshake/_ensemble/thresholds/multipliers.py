"""Class multipliers, applied to the probabilities before argmax."""

from dataclasses import dataclass

import numpy as np

from nbshake._metrics.confusion import ConfusionCounts
from nbshake._metrics.cut_search import CountObjective
from nbshake._typing import FloatArray, IntArray

_PRIOR_EXPONENTS = np.array([0.25, 0.5, 0.75, 1.0])
_CLASS_FACTORS = 2 ** np.array([-3, -2, -1, -0.5, 0.5, 1, 2, 3])
_PRIOR_Z = 1.0  # the standard errors by which a step must improve the score
_CLASS_Z = 2.5  # higher, since there is a test for each class and factor
_MAX_REFINED_CLASS_COUNT = 40  # the refinement's cost is quadratic in the classes


@dataclass(frozen=True, eq=False)
class MultiplierSearch:
    """`weights` are `row_weights` times each row's count in the resample."""

    objective: CountObjective
    scores: FloatArray
    codes: IntArray
    weights: FloatArray
    row_weights: FloatArray

    def fit(self) -> FloatArray:
        """From argmax, try powers of the inverse class frequencies, then each class alone. Keep significant steps."""
        class_count = self.scores.shape[1]
        frequencies = np.bincount(self.codes, self.weights, class_count)
        frequencies[frequencies == 0] = frequencies.max() or 1
        candidates = (frequencies.max() / frequencies) ** _PRIOR_EXPONENTS[:, None]
        multipliers = np.ones(class_count)
        classes = self.scores.argmax(axis=1)
        alternatives = [(self.scores * candidate).argmax(axis=1) for candidate in candidates]
        if (index := self._select_alternative(classes, alternatives, _PRIOR_Z)) is not None:
            multipliers = candidates[index]
            classes = alternatives[index]
        for code in range(class_count if class_count <= _MAX_REFINED_CLASS_COUNT else 0):
            others = self.scores * multipliers
            own_scores = others[:, code].copy()
            others[:, code] = -np.inf
            other_classes = others.argmax(axis=1)
            other_scores = others[np.arange(len(others)), other_classes]
            alternatives = [
                np.where(own_scores * factor > other_scores, code, other_classes) for factor in _CLASS_FACTORS
            ]
            if (index := self._select_alternative(classes, alternatives, _CLASS_Z)) is not None:
                multipliers[code] *= _CLASS_FACTORS[index]
                classes = alternatives[index]
        return np.asarray(multipliers / np.exp(np.log(multipliers).mean()))

    def _select_alternative(self, classes: IntArray, alternatives: list[IntArray], min_z: float) -> int | None:
        """Return the index of the best alternative whose gain exceeds `min_z` standard errors."""
        counts = self._count([classes, *alternatives])
        values = self.objective.evaluate(counts)
        if not np.isfinite(values[0]):
            return None
        gains = values[1:] - values[0]
        for index in np.argsort(-gains)[: np.count_nonzero(gains > 1e-12)]:
            if gains[index] > min_z * self._estimate_standard_error(classes, alternatives[index], counts, values[0]):
                return int(index)
        return None

    def _count(self, predictions: list[IntArray]) -> ConfusionCounts:
        class_count = self.scores.shape[1]
        cells = (2 * classes + (classes == self.codes) for classes in predictions)
        sums = np.array([np.bincount(indices, self.weights, 2 * class_count) for indices in cells], np.float64).T
        support = np.bincount(self.codes, self.weights, class_count)[:, None]
        return ConfusionCounts(np.broadcast_to(support, sums[1::2].shape), sums[::2] + sums[1::2], sums[1::2])

    def _estimate_standard_error(
        self, classes: IntArray, alternative: IntArray, counts: ConfusionCounts, value: float
    ) -> float:
        """Apply the delta method to the changed rows, with the effect of one more false or true positive per class."""
        class_count = self.scores.shape[1]
        step = self.weights.mean()
        added = step * np.repeat(np.eye(class_count), 2, axis=1)
        perturbed = ConfusionCounts(
            np.broadcast_to(counts.support[:, :1], added.shape),
            counts.predicted[:, :1] + added,
            counts.true_positives[:, :1] + added * (np.arange(2 * class_count) % 2),
        )
        effects = np.nan_to_num(self.objective.evaluate(perturbed) - value, neginf=0) / step
        rows = np.flatnonzero(classes != alternative)
        before, after = (effects[2 * own[rows] + (own[rows] == self.codes[rows])] for own in (classes, alternative))
        return float(np.sqrt((self.weights[rows] * self.row_weights[rows]) @ (after - before) ** 2))
