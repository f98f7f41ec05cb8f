"""A fitted blend with its bootstrap replicates, which give its optimism under any metric."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nbshake._data.encoding import EncodedColumn
from nbshake._data.predictions import Prediction
from nbshake._ensemble.problem import BlendProblem, clip_values
from nbshake._ensemble.resamples import ResampleScorer
from nbshake._ensemble.thresholds import DecisionRule, fit_decision_rule
from nbshake._ensemble.thresholds.cut_points import compute_kappa_gains
from nbshake._ensemble.thresholds.rules import CutPoints
from nbshake._ensemble.weights import WeightFit
from nbshake._metrics.evaluator import Evaluator
from nbshake._typing import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class FittedBlend:
    problem: BlendProblem
    fit: WeightFit
    fits_threshold: bool

    @cached_property
    def outputs(self) -> np.ndarray:
        """The blend's prediction for the fitted rows: scores, or the result of `DecisionRule.apply`."""
        return self._scores[0] if self.rule is None else self.rule.apply(self._scores[0])

    @cached_property
    def rule(self) -> DecisionRule | None:
        return fit_decision_rule(self.problem.evaluator, self._scores[0]) if self.fits_threshold else None

    def estimate_optimism(self, evaluator: Evaluator, row_indices: IntArray | None = None) -> FloatArray:
        """Return draws of how much better the blend scores on the fitted rows than on new ones, as a loss.

        Each draw is Efron's bootstrap optimism of one replicate, less that of the fixed blend: the latter is sampling
        noise, which a forecast already has. `row_indices` gives the position of each of the evaluator's rows.
        """
        rows = slice(None) if row_indices is None else row_indices
        is_own = evaluator is self.problem.evaluator and row_indices is None
        scorer = self.problem.scorer if is_own else ResampleScorer(evaluator, self.problem.counts[:, rows])
        loss, resampled_losses = scorer.compute_losses(self.build_prediction(evaluator, self.outputs[rows]))
        optimism = resampled_losses - loss
        if (
            is_own
            and isinstance(self.rule, CutPoints)
            and evaluator.metric.name == "qwk"
            and evaluator.data.groups is None
        ):
            optimism -= scorer.sign * compute_kappa_gains(evaluator, self._replicate_outputs, self.problem.counts)
        else:
            optimism += self._compute_replicate_gains(scorer, self._replicate_outputs, rows)
        optimism = optimism[np.isfinite(optimism)]
        optimism = optimism - min(optimism.mean(), 0) if len(optimism) else np.zeros(1)
        return optimism + self._estimate_inherited_optimism(evaluator, rows)

    def iterate_replicates(self) -> Iterator[tuple[list[np.ndarray], IntArray]]:
        """Yield replicates of `outputs` and their counts: for this fit, and then for each blend among its models."""
        yield self._replicate_outputs, self.problem.counts
        yield from self._iterate_inherited_replicates()

    def _iterate_inherited_replicates(self) -> Iterator[tuple[list[np.ndarray], IntArray]]:
        """Substitute the replicates of each model that is a blend, with this fit's weights and rule held fixed."""
        for model in self.problem.model_replicates:
            is_same_model = [np.array_equal(values, model.values) for values in self.problem.stack]
            if weight := self.fit.weights[is_same_model].sum():
                replicates = [
                    clip_values(self._scores[0] + weight * (values - model.values), self.problem.value_range)
                    for values in model.replicates
                ]
                yield replicates if self.rule is None else list(map(self.rule.apply, replicates)), model.counts

    def _estimate_inherited_optimism(self, evaluator: Evaluator, rows: IntArray | slice) -> float:
        """Return the mean optimism that comes from the models that are blends themselves."""
        total = 0.0
        for replicates, counts in self._iterate_inherited_replicates():
            scorer = ResampleScorer(evaluator, counts[:, rows])
            loss, resampled_losses = scorer.compute_losses(self.build_prediction(evaluator, self.outputs[rows]))
            optimism = resampled_losses - loss + self._compute_replicate_gains(scorer, replicates, rows)
            if (is_defined := np.isfinite(optimism)).any():
                total += max(float(optimism[is_defined].mean()), 0)
        return total

    def _compute_replicate_gains(
        self, scorer: ResampleScorer, replicates: list[np.ndarray], rows: IntArray | slice
    ) -> FloatArray:
        """Return each replicate's loss on all rows, less its loss on its own resample."""
        gains = np.empty(len(replicates))
        for index, outputs in enumerate(replicates):
            prediction = self.build_prediction(scorer.evaluator, outputs[rows])
            replicate_loss, own_losses = scorer.compute_losses(prediction, range(index, index + 1))
            gains[index] = replicate_loss - own_losses[0]
        return gains

    def build_prediction(self, evaluator: Evaluator, outputs: np.ndarray) -> Prediction:
        """Wrap `outputs`, or a replicate's, for `evaluator`, whose metric may be another."""
        labels = self.problem.evaluator.truth.labels
        if outputs.ndim > 1:
            return evaluator.build_prediction(outputs, "blend")
        if evaluator.metric.prediction_type is self.problem.evaluator.metric.prediction_type:
            return Prediction("blend", str, classes=(EncodedColumn(outputs, labels),))
        return evaluator.build_prediction(outputs if len(labels) == 2 else np.array(labels)[outputs], "blend")

    @cached_property
    def _scores(self) -> FloatArray:
        """The blend's values, and then each replicate's."""
        weights = np.vstack([self.fit.weights, self.fit.replicates])
        return clip_values(np.tensordot(weights, self.problem.stack, 1), self.problem.value_range)

    @cached_property
    def _replicate_outputs(self) -> list[np.ndarray]:
        if self.rule is None:
            return list(self._scores[1:])
        replicates = zip(self._scores[1:], self.problem.counts, strict=True)
        evaluator = self.problem.evaluator
        return [fit_decision_rule(evaluator, scores, counts, self.rule).apply(scores) for scores, counts in replicates]
