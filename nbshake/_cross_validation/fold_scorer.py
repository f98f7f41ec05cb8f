"""Score predictions on a subset of the data's rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nbshake._cross_validation.aggregation import FoldPrediction, is_probability_matrix
from nbshake._cross_validation.fold_output import take_named_columns
from nbshake._data.columns import find_named_columns
from nbshake._data.encoding import normalize_key
from nbshake._data.prediction_type import PredictionType
from nbshake._data.table import Table
from nbshake._data.truth import Truth
from nbshake._metrics.evaluation_data import load_evaluation_data
from nbshake._metrics.evaluator import Evaluator
from nbshake._metrics.metric import Metric


@dataclass(frozen=True)
class FoldScorer:
    """A metric with the truth and the row weights of the whole data, since a fold may lack some labels."""

    truth: Truth
    metric: Metric
    sep: str | bool | None
    weight: np.ndarray

    def check_groups(self, table: Table) -> None:
        """Raise for an unknown `group_by` column before any fold is trained."""
        for name in self.metric.group_by_names:
            table.require_columns(name, "group_by")

    def compute_scores(self, table: Table, indices: np.ndarray, prediction: FoldPrediction) -> tuple[float, ...]:
        """Score each model in `prediction`, which holds the rows of `table` at `indices`."""
        prediction_names = list(prediction.columns) if isinstance(prediction, pd.DataFrame) else []
        group_names = [name for token in self.metric.group_by_names for name in find_named_columns(table, token)]
        subset = take_named_columns(
            table, indices, [*self.truth.columns.source_columns, *group_names, *prediction_names]
        )
        if isinstance(prediction, pd.DataFrame):
            prediction = self._add_missing_classes(prediction).set_axis(subset.index)
            prediction.attrs = {}
        else:
            # The integer dtype tells a matrix of ranked labels from one of scores.
            float_kinds = "bf" if self.metric.prediction_type == PredictionType.RANKED_LABELS else "biuf"
            prediction = np.asarray(prediction, dtype=np.float64 if prediction.dtype.kind in float_kinds else None)
        models = {"the cell's value": prediction}
        data = load_evaluation_data(
            subset,
            truth=self.truth.take(indices),
            pred=models,
            metric=self.metric,
            sep=self.sep,
            weight=self.weight[indices],
        )
        evaluator = Evaluator(data)
        return tuple(float(components.mean[0]) for components in evaluator.full_data_scores)

    def _add_missing_classes(self, frame: pd.DataFrame) -> pd.DataFrame:
        if len(self.truth.classes) != 1 or isinstance(frame.columns, pd.RangeIndex):
            return frame
        class_columns = [name for name in frame.columns if normalize_key(name) in self.truth.label_indices]
        if not is_probability_matrix(frame[class_columns]):
            return frame
        present_keys = set(map(normalize_key, class_columns))
        missing_labels = [label for label in self.truth.labels if normalize_key(label) not in present_keys]
        return frame.reindex(columns=[*frame.columns, *missing_labels], fill_value=0.0) if missing_labels else frame
