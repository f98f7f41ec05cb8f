"""Search for the threshold that maximizes a class metric, for a binary truth or for label sets."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nbshake._data.encoding import EncodedColumn
from nbshake._data.multilabel import LabelLists
from nbshake._data.predictions import Prediction
from nbshake._metrics.confusion import ConfusionCounts, CountScorer, RowScorer
from nbshake._metrics.evaluator import Evaluator
from nbshake._metrics.resample_batch import safe_divide
from nbshake._metrics.sorting import argsort_with_ties
from nbshake._typing import FloatArray, IntArray

_MAX_SHARED_CUT_COUNT = 512


@dataclass(frozen=True)
class CountObjective:
    """A class metric as a function of counts, signed so that greater is better. An undefined score is -inf."""

    scorer: CountScorer | RowScorer
    sign: int

    @classmethod
    def from_evaluator(cls, evaluator: Evaluator) -> "CountObjective":
        scorer = evaluator.context.get_or_compute("truth_scorer", lambda: _build_truth_scorer(evaluator))
        return cls(scorer, 1 if evaluator.greater_is_better else -1)

    def evaluate(self, counts: ConfusionCounts, total: FloatArray | None = None) -> FloatArray:
        """Each of `counts` has shape (label_count, candidate_count). Label sets need `total`, the total weight."""
        if isinstance(self.scorer, CountScorer):
            scores = self.scorer.formula(counts, total).mean
        else:  # each row has one true and one predicted class
            incorrect, correct = self.scorer.formula(np.ones(2), np.ones(2), np.arange(2.0))
            accuracy = safe_divide(counts.true_positives.sum(axis=0), counts.support.sum(axis=0))
            scores = incorrect + (correct - incorrect) * accuracy
        return np.where(np.isnan(scores), -np.inf, self.sign * scores)


def _build_truth_scorer(evaluator: Evaluator) -> CountScorer | RowScorer:
    """The formula does not depend on the prediction, so the truth serves as one."""
    truth = evaluator.truth
    if (matrix := truth.label_sets) is None:
        prediction = Prediction("blend", str, classes=(EncodedColumn(truth.classes[0].codes, truth.labels),))
    else:
        lists = LabelLists(matrix.indptr, matrix.indices, truth.labels, np.zeros(truth.row_count, bool), "")
        prediction = Prediction("blend", str, label_lists=lists)
    scorer = evaluator.build_pooled_scorer(prediction)
    assert isinstance(scorer, CountScorer | RowScorer)
    return scorer


class SortedRows(NamedTuple):
    """Rows of positive weight, by increasing score. A cut can precede the rows at `boundaries`, or follow the last."""

    scores: FloatArray
    codes: IntArray
    weights: FloatArray
    boundaries: IntArray

    @classmethod
    def from_rows(cls, scores: FloatArray, codes: IntArray, weights: FloatArray) -> "SortedRows":
        indices = np.flatnonzero(weights > 0) if weights.any() else np.arange(len(weights))
        order, is_increasing = argsort_with_ties(scores[indices])
        indices = indices[order]
        boundaries = np.flatnonzero(np.concatenate([[True], is_increasing, [True]]))
        return cls(scores[indices], codes[indices], weights[indices], boundaries)

    def accumulate(self, values: FloatArray | IntArray | float) -> FloatArray:
        """Return the weighted sum of `values` below each boundary."""
        sums = np.zeros(len(self.weights) + 1)
        np.cumsum(self.weights * values, out=sums[1:])
        return sums if len(sums) == len(self.boundaries) else sums[self.boundaries]

    def get_cut(self, boundary_index: int) -> float:
        position = self.boundaries[boundary_index]
        if position == len(self.scores):
            return float(np.nextafter(self.scores[-1], np.inf))
        return _compute_midpoint(self.scores[max(position - 1, 0)], self.scores[position])


class BestCut(NamedTuple):
    threshold: float
    value: float  # of the `CountObjective`


def _compute_midpoint(lower: float, upper: float) -> float:
    """The midpoint of adjacent floats can round to `lower`, which `score >= cut` would then accept."""
    midpoint = lower / 2 + upper / 2
    return float(midpoint if midpoint > lower else upper)


def find_best_index(values: FloatArray) -> int:
    """Return the median index of the maxima."""
    indices = np.flatnonzero(values >= values.max() - 1e-12)
    return int(indices[len(indices) // 2])


def search_binary_cut(objective: CountObjective, rows: SortedRows) -> BestCut:
    """Evaluate every distinct cut."""
    negatives = rows.accumulate(1 - rows.codes)
    positives = rows.accumulate(rows.codes)
    true_positives = positives[-1] - positives
    counts = ConfusionCounts(
        np.broadcast_to([[negatives[-1]], [positives[-1]]], (2, len(positives))),
        np.stack([negatives + positives, negatives[-1] - negatives + true_positives]),
        np.stack([negatives, true_positives]),
    )
    values = objective.evaluate(counts)
    index = find_best_index(values)
    return BestCut(rows.get_cut(index), values[index])


def search_shared_cut(
    objective: CountObjective, scores: FloatArray, is_true: np.ndarray, weights: FloatArray
) -> BestCut:
    """Evaluate one cut for all labels: just below the true labels' scores, or quantiles of them, and above all.

    A score of -inf marks a cell whose truth is missing.
    """
    if weights.any():
        scores, is_true, weights = (values[weights > 0] for values in (scores, is_true, weights))
    cuts = np.unique(scores[is_true])
    if len(cuts) > _MAX_SHARED_CUT_COUNT:
        cuts = cuts[np.linspace(0, len(cuts) - 1, _MAX_SHARED_CUT_COUNT).astype(np.intp)]
    cuts = np.append(cuts, np.nextafter(scores.max(), np.inf))
    values = evaluate_shared_cuts(objective, scores, is_true, weights, cuts)
    index = find_best_index(values)
    lower = scores.max(where=scores < cuts[index], initial=-np.inf)
    return BestCut(_compute_midpoint(lower, cuts[index]), values[index])


def evaluate_shared_cuts(
    objective: CountObjective, scores: FloatArray, is_true: np.ndarray, weights: FloatArray, cuts: FloatArray
) -> FloatArray:
    """Return the objective at each of the increasing `cuts`."""
    label_count = scores.shape[1]
    bin_count = len(cuts) + 1
    bins = np.searchsorted(cuts, scores, side="right")  # the number of cuts that each score reaches
    if isinstance(objective.scorer, RowScorer):
        order = np.argsort(-bins, axis=1)
        correct = np.pad(np.take_along_axis(is_true, order, 1).cumsum(axis=1), ((0, 0), (1, 0)))
        row_scores = objective.scorer.formula(correct[:, -1:], np.arange(label_count + 1), correct) * weights[:, None]
        changes = np.bincount(np.take_along_axis(bins, order, 1).ravel(), np.diff(row_scores).ravel(), bin_count)
        return np.asarray(objective.sign * (row_scores[:, 0].sum() + _sum_above(changes)) / (weights.sum() or 1))
    cells = (bins + bin_count * np.arange(label_count)).ravel()
    predicted, true_positives = (
        _sum_above(
            np.bincount(cells, (weights[:, None] * mask).ravel(), label_count * bin_count).reshape(-1, bin_count)
        )
        for mask in (np.ones_like(is_true), is_true)
    )
    support = np.broadcast_to((weights @ is_true)[:, None], predicted.shape)
    total = weights.sum(keepdims=True) if scores.min() > -np.inf else (weights @ (scores > -np.inf))[:, None]
    return objective.evaluate(ConfusionCounts(support, predicted, true_positives), total)


def _sum_above(sums: np.ndarray) -> FloatArray:
    """For each bin but the last, sum the later bins."""
    return np.cumsum(sums[..., :0:-1], axis=-1)[..., ::-1]
