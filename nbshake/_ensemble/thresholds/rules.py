"""The decision rules, and the choice among them."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy.special import softmax

from nbshake._ensemble.thresholds.cut_points import fit_kappa_cuts, search_cut_points
from nbshake._ensemble.thresholds.multipliers import MultiplierSearch
from nbshake._metrics.cut_search import CountObjective, SortedRows, search_binary_cut, search_shared_cut
from nbshake._metrics.evaluator import Evaluator
from nbshake._typing import FloatArray, IntArray

_MAX_COMPARED_CUT_COUNT = 32  # up to this many cuts, a comparison with each is faster than a binary search


class DecisionRule(Protocol):
    @property
    def threshold(self) -> Any:
        """The value of `Blend.threshold`."""

    def apply(self, scores: FloatArray) -> np.ndarray:
        """Return each row's index into the truth's labels; for label sets, a boolean matrix."""


@dataclass(frozen=True)
class Cut:
    threshold: float
    is_multilabel: bool

    def apply(self, scores: FloatArray) -> np.ndarray:
        is_positive = scores >= self.threshold
        return is_positive if self.is_multilabel else is_positive[:, 0].astype(np.intp)


@dataclass(frozen=True, eq=False)
class CutPoints:
    cuts: FloatArray

    @property
    def threshold(self) -> FloatArray:
        return self.cuts.copy()

    def apply(self, scores: FloatArray) -> np.ndarray:
        if len(self.cuts) > _MAX_COMPARED_CUT_COUNT:
            return np.searchsorted(self.cuts, scores[:, 0], side="right")
        return np.asarray((scores[:, 0] >= self.cuts[:, None]).sum(axis=0, dtype=np.uint8), np.intp)


@dataclass(frozen=True, eq=False)
class ClassMultipliers:
    multipliers: FloatArray
    labels: list[Any]
    takes_logits: bool

    @property
    def threshold(self) -> pd.Series:
        index = pd.Index(self.labels, name="class", tupleize_cols=False)
        return pd.Series(self.multipliers, index, name="multiplier", copy=True)

    def apply(self, scores: FloatArray) -> np.ndarray:
        adjusted = scores + np.log(self.multipliers) if self.takes_logits else scores * self.multipliers
        return np.asarray(adjusted.argmax(axis=1))


def fit_decision_rule(
    evaluator: Evaluator, scores: FloatArray, counts: IntArray | None = None, start: DecisionRule | None = None
) -> DecisionRule:
    """Fit to the rows, each repeated `counts` times. `start` is the rule that was fitted to all rows."""
    truth = evaluator.truth
    objective = CountObjective.from_evaluator(evaluator)
    weights = objective.scorer.row_weights if counts is None else objective.scorer.row_weights * counts
    if truth.label_sets is not None:
        is_true = truth.label_sets.toarray().astype(bool)
        if truth.is_missing is not None:
            scores = np.where(truth.is_missing, -np.inf, scores)
        return Cut(search_shared_cut(objective, scores, is_true, weights).threshold, is_multilabel=True)
    codes = truth.classes[0].codes
    if scores.shape[1] > 1 or len(truth.labels) == 1:
        takes_logits = start.takes_logits if isinstance(start, ClassMultipliers) else bool(scores.min() < 0)
        probabilities = softmax(scores, axis=1) if takes_logits else scores
        search = MultiplierSearch(objective, probabilities, codes, weights, objective.scorer.row_weights)
        return ClassMultipliers(search.fit(), truth.labels, takes_logits)
    rows = SortedRows.from_rows(scores[:, 0], codes, weights)
    if truth.is_binary:
        return Cut(search_binary_cut(objective, rows).threshold, is_multilabel=False)
    grades = np.array(truth.labels, dtype=np.float64)
    is_kappa = evaluator.metric.name == "qwk"
    cuts = fit_kappa_cuts(rows, grades) if is_kappa else search_cut_points(objective, rows, grades)
    for index in range(1, len(cuts)):  # a grade that is never predicted has equal cuts on both sides
        cuts[index] = max(cuts[index], np.nextafter(cuts[index - 1], np.inf))
    return CutPoints(cuts)
