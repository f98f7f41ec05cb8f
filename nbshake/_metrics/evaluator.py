"""Score predictions against loaded evaluation data, on all rows or on batches of resamples."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nbshake._data.columns import select_columns
from nbshake._data.ids import describe_row
from nbshake._data.prediction_type import PredictionType
from nbshake._data.predictions import Prediction
from nbshake._diagnostics import Diagnostic, InputError, format_value
from nbshake._metrics.callable_metric import CallableMetric
from nbshake._metrics.context import ScoringContext
from nbshake._metrics.direction import infer_greater_is_better
from nbshake._metrics.evaluation_data import EvaluationData
from nbshake._metrics.group_mean import GroupMeanScorer, report_skipped_groups
from nbshake._metrics.group_scores import compute_group_scores
from nbshake._metrics.label_weights import read_label_weights, split_column_weights
from nbshake._metrics.missing_targets import mask_column_prediction, mask_ranking, score_undefined
from nbshake._metrics.resample_batch import ResampleBatch, ScoreComponents, Scorer
from nbshake._typing import ColumnsLike, FloatArray, IntArray

_SINGLE_COLUMN_TYPES = (PredictionType.SCORES, PredictionType.CLASSES)


class Evaluator:
    """Score the loaded models, or any other prediction, without reading the input again.

    A `Scorer` is built once per prediction, and then maps any `ResampleBatch` to that prediction's scores.

    Parameters
    ----------
    data : EvaluationData
    row_permutation : ndarray, optional
        Each row's storage index in the batches to score. Predictions stay in the data's row order.
    repeated_group : column name, list of names or values, optional
        The `group` argument, if a resample can contain a group more than once.

    Attributes
    ----------
    column_contexts : list of ScoringContext
        One per truth column if `data.is_scored_by_column`, and otherwise empty.
    """

    def __init__(
        self,
        data: EvaluationData,
        *,
        row_permutation: IntArray | None = None,
        repeated_group: ColumnsLike | None = None,
    ) -> None:
        self.data = data
        self.metric = data.metric
        self.truth = data.truth
        self.row_permutation = np.arange(self.truth.row_count) if row_permutation is None else row_permutation
        self._groups = None if repeated_group is None else select_columns(data.table, repeated_group, "group")

        column_count = len(self.truth.names) if data.is_scored_by_column else 0
        is_function = self.metric.definition is None
        self._is_missing = None if is_function else self.truth.is_missing
        columns = [self.truth.select_column(index, as_classes=is_function) for index in range(column_count)]
        weights, class_weights = split_column_weights(self.metric.weights, self.truth, columns)
        has_group_weights = data.groups is not None and data.groups.has_group_weights
        self.context = ScoringContext(
            metric_name=self.metric.name,
            truth=self.truth,
            row_weights=np.ones(self.truth.row_count) if has_group_weights else data.row_weights,
            user_label_weights=read_label_weights(weights, self.truth),
            threshold=self.metric.threshold,
            row_permutation=self.row_permutation,
        )
        self.column_contexts = [
            replace(self.context, truth=column, user_label_weights=read_label_weights(column_weights, column))
            for column, column_weights in zip(columns, class_weights, strict=True)
        ]
        if (is_missing := self._is_missing) is not None:
            self.context = replace(self.context, row_weights=self.context.row_weights * ~is_missing.all(axis=1))
            self.column_contexts = [
                replace(context, row_weights=context.row_weights * ~is_missing[:, index])
                for index, context in enumerate(self.column_contexts)
            ]
        if self.metric.definition is not None and (check_model := self.metric.definition.load_model_check()):
            for prediction in data.models:
                check_model(self.context, prediction)

    @property
    def is_callable_metric(self) -> bool:
        """Whether each resample costs a call of the user's function."""
        return self.metric.definition is None and not self.metric.rowwise and self.data.groups is None

    @cached_property
    def greater_is_better(self) -> bool:
        if self.metric.greater_is_better is not None:
            return bool(self.metric.greater_is_better)
        if self.metric.definition is not None:
            return self.metric.definition.greater_is_better
        _ = self.scorers  # raises first if the function fails on a model, which is the more specific error
        context, prediction = self._split_by_column(next(iter(self.data.models)))[0]
        function = CallableMetric(self.metric, context.move_class_weights_to_rows(), prediction)
        return infer_greater_is_better(function, context.truth)

    @property
    def perfect_score(self) -> float | None:
        """The best possible score; None for a function, or for a named metric whose direction the user reversed."""
        definition = self.metric.definition
        if definition is None or definition.greater_is_better != self.greater_is_better:
            return None
        return definition.perfect_score if np.isfinite(definition.perfect_score) else None

    @cached_property
    def scorers(self) -> list[Scorer]:
        """A scorer for each loaded model."""
        return [self.build_scorer(prediction) for prediction in self.data.models]

    @cached_property
    def full_data_scores(self) -> list[ScoreComponents]:
        """Each loaded model's score on all rows, at resample index 0."""
        return [scorer(self._full_data_batch) for scorer in self.scorers]

    @property
    def skipped_group_diagnostics(self) -> list[Diagnostic]:
        if (groups := self.data.groups) is None:
            return []
        return list(report_skipped_groups(self.scorers, self.data.model_names, self.metric.name, groups))

    def score_array(self, values: ArrayLike) -> float:
        """Score `values` on all rows. `build_prediction` gives the accepted shapes."""
        return self.score_prediction(self.build_prediction(values))

    def score_prediction(self, prediction: Prediction) -> float:
        """Score `prediction` on all rows."""
        return float(self.build_scorer(prediction)(self._full_data_batch).mean[0])

    def build_prediction(self, values: ArrayLike, name: str = "array") -> Prediction:
        """Wrap scores or regression values that are already aligned with the truth.

        `values` has a row per data row, and a column per entry of `truth.labels`. One column also suffices for the
        positive class of a binary truth. A function receives any number of columns unchanged.
        """
        matrix = np.asarray(values, dtype=np.float64)
        if matrix.ndim == 1:
            matrix = matrix[:, None]
        self._check_matrix(matrix, name)
        if self.metric.prediction_type is PredictionType.RAW:
            return Prediction(name, self._describe_row, frame=pd.DataFrame(matrix))
        return Prediction(name, self._describe_row, numbers=matrix)

    def build_scorer(self, prediction: Prediction) -> Scorer:
        """Do the work that depends on `prediction` alone, such as sorting, and return its scorer."""
        if (groups := self.data.groups) is None:
            return self.build_pooled_scorer(prediction)
        columns = [
            compute_group_scores(self.metric, *pair, groups, self._build_column_scorer)
            for pair in self._split_by_column(prediction)
        ]
        components = columns[0]
        if self.column_contexts:
            scores = np.array([column.mean for column in columns])
            components = ScoreComponents(scores, self.context.get_label_weights(len(columns)), by_label=True)
        return GroupMeanScorer(components, groups, self.data.row_weights)

    def build_pooled_scorer(self, prediction: Prediction) -> Scorer:
        """Like `build_scorer`, but without `group_by`."""
        scorers = [self._build_column_scorer(*pair) for pair in self._split_by_column(prediction)]
        if not self.column_contexts:
            return scorers[0]
        weights = self.context.get_label_weights(len(scorers))

        def score_batch(batch: ResampleBatch) -> ScoreComponents:
            return ScoreComponents(np.array([scorer(batch).mean for scorer in scorers]), weights, by_label=True)

        return score_batch

    @cached_property
    def _full_data_batch(self) -> ResampleBatch:
        return ResampleBatch.for_full_data(self.row_permutation)

    def _describe_row(self, row_index: int) -> str:
        return describe_row(self.data.table, row_index, self.truth.columns.source_columns)

    def _check_matrix(self, matrix: FloatArray, name: str) -> None:
        is_function = self.metric.definition is None
        if len(self.truth.classes) > 1 and not is_function:
            raise InputError(
                f"The truth has several class columns, so model {format_value(name)} must hold classes, not scores."
            )
        expected_shape = (self.truth.row_count, len(self.truth.labels))
        accepts_one_column = self.truth.is_binary and self.metric.prediction_type in _SINGLE_COLUMN_TYPES
        is_valid = matrix.shape == expected_shape or (accepts_one_column and matrix.shape == (expected_shape[0], 1))
        if is_function:
            is_valid = matrix.ndim == 2 and len(matrix) == self.truth.row_count
        if not is_valid:
            raise InputError(f"Model {format_value(name)} has shape {matrix.shape}, expected {expected_shape}.")
        if not np.isfinite(matrix).all():
            raise InputError(f"Model {format_value(name)} contains NaN or infinity.")

    def _split_by_column(self, prediction: Prediction) -> list[tuple[ScoringContext, Prediction]]:
        if not self.column_contexts:
            if self._is_missing is not None:
                prediction = mask_ranking(prediction, self._is_missing, self.metric.prediction_type)
            return [(self.context, prediction)]
        if prediction.frame is not None and prediction.frame.shape[1] != len(self.column_contexts):
            raise InputError(f"With weights, model {format_value(prediction.name)} needs a column per truth column.")
        columns = [prediction.select_column(index) for index in range(len(self.column_contexts))]
        if self._is_missing is not None:
            columns = list(map(mask_column_prediction, columns, self._is_missing.T))
        return list(zip(self.column_contexts, columns, strict=True))

    def _build_column_scorer(self, context: ScoringContext, prediction: Prediction) -> Scorer:
        if self._is_missing is not None and not context.row_weights.any():
            return score_undefined
        if (definition := self.metric.definition) is not None:
            return definition.load_scorer_builder()(context, prediction)
        context = context.move_class_weights_to_rows()
        return CallableMetric(self.metric, context, prediction, self._groups).build_scorer(context)
