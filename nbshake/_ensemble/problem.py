"""What a blend is fitted to, and the objective that stands for its metric."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nbshake._data.prediction_type import PredictionType
from nbshake._data.predictions import Prediction
from nbshake._ensemble.objectives import FiniteDifferences, LogLoss, Objective, SmoothedAuc, SquaredError
from nbshake._ensemble.resamples import ResampleScorer
from nbshake._ensemble.weights import WeightFit, fit_weights
from nbshake._metrics.evaluator import Evaluator
from nbshake._typing import FloatArray, IntArray

ORDER_METRICS = frozenset(
    {
        "auc",
        "gini",
        "average_precision",
        "pauc",
        "roc_auc_ovr_weighted",
        "roc_auc_ovo",
        "roc_auc_ovo_weighted",
        "spearman",
        "c_index",
    }
)
_SIGNIFICANT_Z = 2.0
_MAX_ERROR_RATIO = 10.0  # of a model's RMSE to the larger of the least RMSE and the truth's standard deviation


@dataclass(frozen=True, eq=False)
class ModelReplicates:
    """The bootstrap replicates of a model that is itself a blend: `replicates[k]` was fitted to `counts[k]`."""

    values: FloatArray  # the model's entry in the stack
    replicates: list[FloatArray]
    counts: IntArray


@dataclass(frozen=True, eq=False)
class BlendProblem:
    """`stack` has shape (model_count, row_count, column_count), and `counts` (replicate_count, row_count)."""

    evaluator: Evaluator
    stack: FloatArray
    counts: IntArray
    allow_negative: bool = False
    model_replicates: tuple[ModelReplicates, ...] = ()

    @cached_property
    def scorer(self) -> ResampleScorer:
        return ResampleScorer(self.evaluator, self.counts)

    @property
    def is_class_metric(self) -> bool:
        return self.evaluator.metric.prediction_type == PredictionType.CLASSES

    @cached_property
    def value_range(self) -> tuple[float, float]:
        """What negative weights must not leave: probabilities stay probabilities, and amounts stay non-negative."""
        if not self.allow_negative or self.evaluator.metric.base_name in ORDER_METRICS or self.stack.min() < 0:
            return -np.inf, np.inf
        name = self.evaluator.metric.name
        if (self.evaluator.truth.numbers is None or name in ("logloss", "kl")) and self.stack.max() <= 1:
            return max(self.stack.min(), 0), self.stack.max()
        if name in ("mean_poisson_deviance", "mean_gamma_deviance"):
            return self.stack.min(), np.inf
        return (0, np.inf) if name in ("rmsle", "msle") else (-np.inf, np.inf)

    def build_prediction(self, values: FloatArray) -> Prediction:
        return self.evaluator.build_prediction(clip_values(values, self.value_range), "blend")

    def fit(self, *, is_regularized: bool = True) -> WeightFit:
        if not (is_outlier := self._find_outlier_models()).any():
            return self._fit_all_models(is_regularized)
        fit = replace(self, stack=self.stack[~is_outlier])._fit_all_models(is_regularized)
        expansion = np.eye(len(self.stack))[~is_outlier]
        return WeightFit(fit.weights @ expansion, fit.replicates @ expansion, fit.pilot @ expansion)

    def _find_outlier_models(self) -> np.ndarray:
        """Mask the models far off the truth's scale, whose squared errors would round the others' away."""
        truth = self.evaluator.truth
        no_outliers = np.zeros(len(self.stack), dtype=bool)
        is_multiclass = self.is_class_metric and not truth.is_binary  # grades and label sets too
        is_regression = truth.numbers is not None and self.evaluator.metric.name not in ORDER_METRICS
        if not (is_regression or is_multiclass) or (targets := self.targets) is None:
            return no_outliers
        row_weights = self.evaluator.data.row_weights / self.evaluator.data.row_weights.sum()
        squared_errors = np.array([(row_weights @ np.square(values - targets)).sum() for values in self.stack])
        variance = (row_weights @ np.square(targets - row_weights @ targets)).sum()
        is_outlier = squared_errors > _MAX_ERROR_RATIO**2 * max(squared_errors.min(), variance)
        # Under a scale-invariant metric, such as pearson, an outlier can be the best model.
        if is_outlier.any() and not is_multiclass and is_outlier[self._find_best_model()]:
            return no_outliers
        return np.asarray(is_outlier)

    def _find_best_model(self) -> int:
        return int(np.argmin(np.nan_to_num(self.single_losses, nan=np.inf)))

    def _fit_all_models(self, is_regularized: bool) -> WeightFit:
        model_count = len(self.stack)
        start = np.full(model_count, 1 / model_count)
        if model_count == 1:
            return WeightFit(start, np.ones((len(self.counts), 1)), start)
        objective = self._select_objective()
        if isinstance(objective, FiniteDifferences) and self.targets is not None:
            squared_error = SquaredError(self.stack, objective.row_weights, self.targets)
            least_squares = fit_weights(squared_error, self.counts[:1], start, allow_negative=False).pilot
            start = objective.step_towards(start, least_squares)
        fit = fit_weights(
            objective, self.counts, start, allow_negative=self.allow_negative, is_regularized=is_regularized
        )
        if objective.is_quadratic or self.is_class_metric:
            return fit
        fit = self._check_against_metric(fit)
        if not self.allow_negative:
            return fit
        # Negative weights extrapolate the quadratic, which can fail far from where it was expanded.
        non_negative = replace(self, allow_negative=False)._fit_all_models(is_regularized)
        return min(fit, non_negative, key=lambda candidate: self._compute_losses(candidate.weights)[0])

    @cached_property
    def single_losses(self) -> FloatArray:
        return np.array([self.scorer.compute_loss(self.build_prediction(values)) for values in self.stack])

    def _check_against_metric(self, fit: WeightFit) -> WeightFit:
        """Guard against a poor approximation: take the pilot or the best model if it is clearly better, or perfect."""
        best_single = np.eye(1, len(self.stack), self._find_best_model())[0]
        loss, resampled_losses = self._compute_losses(fit.weights)
        for weights in (fit.pilot, best_single):
            other_loss, other_resampled = self._compute_losses(weights)
            standard_error = np.nan_to_num(resampled_losses - other_resampled).std()
            is_perfect = weights is best_single and self.scorer.sign * other_loss == self.evaluator.perfect_score
            # The pilot's lead is in part its optimism, which grows with the number of models that it uses.
            if (
                is_perfect
                or loss - other_loss > _SIGNIFICANT_Z * np.sqrt(np.count_nonzero(weights > 1e-2)) * standard_error
            ):
                replicates = (
                    np.tile(weights, (len(self.counts), 1))
                    if weights is best_single
                    else fit.replicates - fit.weights + weights
                )
                if not self.allow_negative:
                    replicates = replicates.clip(0) / replicates.clip(0).sum(axis=1, keepdims=True)
                fit, loss, resampled_losses = WeightFit(weights, replicates, fit.pilot), other_loss, other_resampled
        return fit

    def _compute_losses(self, weights: FloatArray) -> tuple[float, FloatArray]:
        return self.scorer.compute_losses(self.build_prediction(np.tensordot(weights, self.stack, 1)))

    @cached_property
    def targets(self) -> FloatArray | None:
        """The truth in the shape of one model's values, if it has such a form."""
        truth, column_count = self.evaluator.truth, self.stack.shape[2]
        if truth.events is not None or truth.is_missing is not None:  # a risk score does not estimate the time
            return None
        if truth.numbers is not None:
            return truth.numbers if truth.numbers.shape[1] == column_count else None
        if truth.label_sets is None and len(truth.classes) != 1:
            return None
        if column_count == len(truth.labels):
            return truth.matrix.toarray().astype(np.float64)
        if column_count == 1 and truth.is_binary:
            return truth.classes[0].codes[:, None].astype(np.float64)
        if column_count == 1 and self.is_class_metric:
            return np.array(truth.labels, dtype=np.float64)[truth.classes[0].codes, None]
        return None

    def _select_objective(self) -> Objective:
        evaluator, stack, targets = self.evaluator, self.stack, self.targets
        row_weights = evaluator.data.row_weights / evaluator.data.row_weights.sum()
        name = evaluator.metric.definition and evaluator.metric.definition.name
        is_plain = name is not None and evaluator.metric.weights is None
        # A class metric keeps its surrogate, since it has no slope before a threshold is applied.
        if targets is not None and ((is_plain and evaluator.data.groups is None) or self.is_class_metric):
            if name in ("auc", "gini"):
                return SmoothedAuc(stack, row_weights, targets)
            if name == "logloss" and evaluator.truth.numbers is None:
                is_multiclass = bool(evaluator.truth.classes) and stack.shape[2] > 1
                if is_multiclass:
                    codes = evaluator.truth.classes[0].codes
                    return LogLoss(stack[:, np.arange(len(codes)), codes, None], row_weights)
                return LogLoss(np.abs(stack - (1 - targets)), row_weights)
            is_single_output = stack.shape[2] == 1
            if self.is_class_metric and evaluator.truth.is_binary and (stack.min() < 0 or stack.max() > 1):
                return SmoothedAuc(stack, row_weights, targets)
            is_squared_error = name in ("mse", "brier") or (name in ("rmse", "r2") and is_single_output)
            if is_squared_error or self.is_class_metric:
                return SquaredError(stack, row_weights, targets)
        if self.is_class_metric and (is_missing := evaluator.truth.is_missing) is not None:
            # A class metric has no gradient. A cell in which every model equals its target has no error.
            return SquaredError(stack * ~is_missing, row_weights, evaluator.truth.matrix.toarray().astype(np.float64))
        return FiniteDifferences(stack, row_weights, self.scorer, self.build_prediction)


def clip_values(values: FloatArray, value_range: tuple[float, float]) -> FloatArray:
    return values if np.isinf(value_range[0]) else values.clip(*value_range)
