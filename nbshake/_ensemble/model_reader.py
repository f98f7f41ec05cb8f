"""Convert each model's columns to numbers that can be averaged, for the fitted rows and for new ones."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nbshake._data.column_layout import PredictionColumns
from nbshake._data.encoding import has_fractions, is_numeric
from nbshake._data.missing_cells import fill_unscored_predictions
from nbshake._data.prediction_type import PredictionType
from nbshake._data.predictions import Prediction, PredictionReader
from nbshake._data.row_alignment import RowAlignment
from nbshake._data.table import Table
from nbshake._data.truth import Truth
from nbshake._diagnostics import InputError, format_count, format_value, format_values
from nbshake._metrics.context import is_normalized
from nbshake._metrics.evaluation_data import EvaluationData
from nbshake._typing import FloatArray
from nbshake._validation import check_limit

_IDENTITY = RowAlignment(None, "")
_PROBABILITY_MARGIN = 0.5  # a regressor on 0/1 targets may overshoot on new rows
_MIN_PROBABILITY_ROW_COUNT = 30  # fewer rows of other scores could lie in [0, 1] by chance
_PROBABILITY_TYPES = (PredictionType.SCORES, PredictionType.CLASSES)


@dataclass(frozen=True)
class ModelReader:
    """Reads one model as an array of shape (row_count, column_count), with the columns in the truth's label order.

    A binary truth has one column, for the positive class. So do ordered grades, if `is_ordinal`.
    """

    name: Any
    columns: list[Hashable]
    positions: list[int]  # of `columns` in an unnamed array
    is_per_label: bool
    truth: Truth  # without rows
    prediction_type: PredictionType
    sep: Any
    is_ordinal: bool
    holds_probabilities: bool = False  # on the fitted rows
    quantiles: FloatArray | None = None  # (column_count, 2, knot_count): values and their ranks, if ranks are blended

    def read_frame(self, frame: pd.DataFrame, alignment: RowAlignment = _IDENTITY) -> FloatArray:
        reader = PredictionReader(self.name, self.truth, self.sep, lambda row: f"row {row}")
        is_regressor = self.is_ordinal and not self.is_per_label
        prediction_type = PredictionType.NUMBERS if is_regressor else self.prediction_type
        values = self._to_numbers(reader.read(alignment.apply(frame), _IDENTITY, prediction_type, self.is_per_label))
        if self.quantiles is not None:
            return convert_to_ranks(values, self.quantiles)
        if self.holds_probabilities and (is_outside := np.abs(values - 0.5) > 0.5 + _PROBABILITY_MARGIN).any():
            raise InputError(
                f"Model {format_value(self.name)} was fitted with probabilities from 0 to 1, and now holds "
                f"{values[is_outside][0]:.4g}. If these are logits, apply a sigmoid or softmax."
            )
        return values

    def read_new_rows(self, pred: Any) -> FloatArray:
        """Find this model in a mapping or a frame of new predictions: by its name, or else by its columns' names."""
        if isinstance(pred, Mapping):
            if self.name in pred:
                return self.read_value(pred[self.name])
            pred = pd.DataFrame({name: np.asarray(pred[name]) for name in self.columns if name in pred})
        table = Table(pred, "pred")
        if len(self.columns) == 1 and table.find_column(self.name) is not None:
            return self._read_columns(table, [self.name])
        if _are_named(self.columns) and self._has_own_columns(table):
            return self._read_columns(table, self.columns)
        raise InputError(
            f"pred lacks model {format_value(self.name)}. Pass a frame or a mapping with each weighted model by name."
        )

    def read_value(self, value: Any) -> FloatArray:
        """Read an array, a Series or a frame that holds this model alone."""
        table = Table(value, f"model {format_value(self.name)}")
        if _has_names(table) and self._has_own_columns(table):
            return self._read_columns(table, self.columns)
        if len(table.columns) == len(self.columns) and (len(self.columns) == 1 or not _has_names(table)):
            return self._read_columns(table, [table.columns[position] for position in self.positions])
        raise InputError(
            f"Model {format_value(self.name)} was fitted with the columns {format_values(self.columns)}, and now has "
            f"{format_values(table.columns)}. Pass it in the same layout."
        )

    def _has_own_columns(self, table: Table) -> bool:
        return all(table.find_column(name) is not None for name in self.columns)

    def _read_columns(self, table: Table, columns: list[Hashable]) -> FloatArray:
        return self.read_frame(table.get_columns([table.find_column(name) for name in columns]))

    def _to_numbers(self, prediction: Prediction) -> FloatArray:
        labels = self.truth.labels
        if prediction.frame is not None:
            if not all(is_numeric(column) for _, column in prediction.frame.items()):
                raise InputError(f"Model {format_value(self.name)} holds text, which cannot be averaged. Pass scores.")
            return prediction.frame.to_numpy(np.float64)
        if prediction.numbers is not None:
            values = prediction.numbers.astype(np.float64, copy=False)
        elif prediction.label_lists is not None:
            lists = prediction.label_lists
            rows = np.repeat(np.arange(len(lists.starts) - 1), np.diff(lists.starts))
            ranks = np.arange(len(rows)) - lists.starts[rows] + 1
            values = np.zeros((len(lists.starts) - 1, len(lists.values)))
            is_ranked = self.prediction_type == PredictionType.RANKED_LABELS
            np.maximum.at(values, (rows, lists.codes), 1 / ranks if is_ranked else 1)
        else:
            values = (prediction.classes[0].codes[:, None] == np.arange(len(labels))).astype(np.float64)
        if values.shape[1] > len(labels):
            raise InputError(
                f"Model {format_value(self.name)} predicts {format_count(values.shape[1] - len(labels), 'label')} that "
                "the truth lacks, so no weight or threshold can be fitted for them. Leave those out."
            )
        if values.shape[1] > 1 and self.truth.classes and self.prediction_type in _PROBABILITY_TYPES:
            if is_normalized(values).all():
                values = values / values.sum(axis=1, keepdims=True)
            if self.is_ordinal:
                return values @ np.array(labels, dtype=np.float64)[:, None]
            if self.truth.is_binary:
                return values[:, 1:]
        return values


def _has_names(table: Table) -> bool:
    return table.is_frame and _are_named(table.columns)


def _are_named(columns: list[Hashable]) -> bool:
    return set(columns) != set(range(len(columns)))


def convert_to_ranks(values: FloatArray, quantiles: FloatArray) -> FloatArray:
    """Interpolate each value's rank among the fitted rows. Values beyond their range keep their order."""
    ranks = np.empty_like(values)
    for index, (knots, knot_ranks) in enumerate(quantiles):
        column = values[:, index]
        excess = (column - column.clip(knots[0], knots[-1])) / (np.ptp(knots) or 1)
        ranks[:, index] = np.interp(column, knots, knot_ranks) + excess / len(knots)
    return ranks


def compute_quantiles(values: FloatArray, knot_count: int = 513) -> FloatArray:
    """Return the knots of `convert_to_ranks`. Tied values get their mean rank."""
    quantiles = []
    for column in np.sort(values.T):
        knots = column[np.linspace(0, len(column) - 1, knot_count).round().astype(np.intp)]
        ranks = (np.searchsorted(column, knots) + np.searchsorted(column, knots, "right")) / (2 * len(column))
        quantiles.append([knots, ranks])
    return np.array(quantiles)


def read_models(data: EvaluationData, *, allows_ordinal: bool = True) -> tuple[list[ModelReader], FloatArray]:
    """Return a reader per model, and their values, of shape (model_count, row_count, column_count)."""
    if len(data.truth.classes) > 1 and data.metric.definition is not None:
        raise InputError("The truth has several class columns. Fit a blend for each column separately.")
    loader = data.models
    is_ordinal = allows_ordinal and _is_ordinal(data)
    truth = data.truth.take(np.arange(0))
    readers = []
    stack = np.empty((0, 0, 0))
    for index, model in enumerate(loader.model_columns):
        columns = loader.get_ordered_columns(model)[0]
        positions = np.argsort(np.argsort([model.table.columns.index(name) for name in columns])).tolist()
        reader = ModelReader(
            model.name, columns, positions, model.is_per_label, truth, loader.prediction_type, loader.sep, is_ordinal
        )
        frame = model.alignment.apply(model.table.get_columns(columns))
        values = reader.read_frame(fill_unscored_predictions(frame, data.truth.is_missing))
        if index == 0:
            check_limit(
                "values to blend", len(loader.names) * values.size, "Use fewer models, or a sample of the rows."
            )
            stack = np.empty((len(loader.names), *values.shape))
        if values.shape != stack.shape[1:]:
            raise InputError(
                f"Model {format_value(model.name)} has {format_count(values.shape[1], 'column')}, and "
                f"{format_value(loader.names[0])} has {stack.shape[2]}. Give every model the same columns."
            )
        stack[index] = values
        has_classes = truth.numbers is None and not is_ordinal and len(values) >= _MIN_PROBABILITY_ROW_COUNT
        holds_probabilities = has_classes and bool(values.min() >= 0 and values.max() <= 1)
        readers.append(replace(reader, holds_probabilities=holds_probabilities))
    return readers, stack


def switch_to_ranks(readers: list[ModelReader], stack: FloatArray) -> list[ModelReader]:
    """Replace `stack` by its ranks in place, and return readers that do the same to new rows."""
    ranking_readers = []
    for reader, values in zip(readers, stack, strict=True):
        quantiles = compute_quantiles(values)
        values[:] = convert_to_ranks(values, quantiles)
        ranking_readers.append(replace(reader, quantiles=quantiles))
    return ranking_readers


def _is_ordinal(data: EvaluationData) -> bool:
    """Whether the classes are numeric grades that are cut from one number per row."""
    truth, loader = data.truth, data.models
    is_graded = len(truth.classes) == 1 and len(truth.labels) > 2 and pd.Index(truth.labels).dtype.kind in "iuf"
    if loader.prediction_type != PredictionType.CLASSES or not is_graded:
        return False
    return data.metric.name == "qwk" or any(map(_is_regressor, loader.model_columns))


def _is_regressor(model: PredictionColumns) -> bool:
    return not model.is_per_label and has_fractions(model.table.get_column(model.columns[0]))
