"""Score one model on resamples with the user's metric function."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nbshake._data.columns import ColumnSelection
from nbshake._data.encoding import is_numeric, to_dense_series, to_numbers
from nbshake._data.groups import merge_groups, read_groups
from nbshake._data.predictions import Prediction
from nbshake._data.truth import Truth
from nbshake._diagnostics import InputError, format_value
from nbshake._metrics.context import ScoringContext
from nbshake._metrics.function_adapter import FunctionAdapter, MetricFunctionError
from nbshake._metrics.group_ids import IdColumn, find_id_candidates, separate_copies
from nbshake._metrics.metric import Metric
from nbshake._metrics.resample_batch import RESAMPLES_PER_BATCH, ResampleBatch, ScoreComponents, Scorer
from nbshake._metrics.row_ids import IdFormat, keep_ids, list_id_formats
from nbshake._typing import FloatArray
from nbshake._warnings import ignore_warnings


class CallableMetric:
    """The user's function, bound to the truth and one model's prediction.

    `y_true` and `y_pred` are frames if `function.takes_frames`, and otherwise arrays. `groups` holds the `group`
    columns, if a resample can repeat a group.
    """

    def __init__(
        self, metric: Metric, context: ScoringContext, prediction: Prediction, groups: ColumnSelection | None = None
    ) -> None:
        assert prediction.frame is not None
        self.function = FunctionAdapter(metric, context.row_weights, context.truth)
        self.model_name = prediction.name
        self.label_columns = prediction.label_columns
        self._id_columns: list[IdColumn] = []
        column_count = prediction.frame.shape[1]
        solution = context.get_or_compute(
            f"solution_{column_count}", lambda: _build_solution(context.truth, column_count)
        )
        submission = _upcast_to_64_bits(prediction.frame)
        self._groups = groups
        self._extra_frames = context.get_or_compute("extra_frames", lambda: _build_extra_frames(context.truth))
        self._row_ids = context.get_or_compute("row_ids", lambda: _build_row_ids(context.truth))
        candidates = []
        if groups is not None and not metric.rowwise:
            candidates = find_id_candidates([solution, submission, *self._extra_frames], groups)
        self.y_true: Any = solution
        self.y_pred: Any = submission
        if self.function.takes_frames:
            self._rename_submission_columns()
        else:
            self.y_true = context.get_or_compute(f"y_true_{column_count}", lambda: _to_array(solution))
            self.y_pred = _to_array(submission)
        self._id_columns = self._select_id_columns(candidates)

    def build_scorer(self, context: ScoringContext) -> Scorer:
        full_data_values = self.evaluate_full_data()
        if self.function.is_rowwise:
            return context.average_over_rows(full_data_values)

        def score_batch(batch: ResampleBatch) -> ScoreComponents:
            scores = np.full((1, RESAMPLES_PER_BATCH), np.nan)
            for resample_index in batch.resample_indices:
                if len(rows := batch.get_rows(resample_index)):
                    is_full_data = np.array_equal(rows, np.arange(len(self.y_pred)))
                    scores[:, resample_index] = full_data_values if is_full_data else self.evaluate_rows(rows)
            return ScoreComponents(np.where(np.isfinite(scores), scores, np.nan))

        return score_batch

    def evaluate_full_data(self, y_pred: np.ndarray | None = None) -> FloatArray:
        """Evaluate the function on all rows, for `y_pred` or by default the model's prediction."""
        argument = self.y_pred if y_pred is None else y_pred
        if y_pred is not None and self.function.takes_frames:
            argument = pd.DataFrame(y_pred, columns=self.y_pred.columns).infer_objects()
        rows = np.arange(len(argument))
        values = self._call_function(self._take_rows(rows, argument), rows)
        if not np.isfinite(values).all():
            raise MetricFunctionError(
                f"The metric {self.function.name} returned NaN or infinity on the full data, for model "
                f"{format_value(self.model_name)}. Check for a division by 0 or a log of 0."
            )
        return values

    def evaluate_rows(self, rows: np.ndarray) -> FloatArray:
        """Evaluate the function on sorted row indices, giving each copy of a group a distinct id."""
        if np.diff(rows).all() or (not self._id_columns and self._row_ids is None):
            return self._call_function(self._take_rows(rows, self.y_pred), rows)
        if self._id_columns or self._groups is not None:
            rows, copy_indices = separate_copies(rows)
        else:
            copy_indices = np.arange(len(rows)) - np.searchsorted(rows, rows)
        arguments = self._take_rows(rows, self.y_pred)
        for column in self._id_columns:
            column.write_ids(arguments, column.codes[rows] + copy_indices * column.value_count)
        row_ids = None if self._row_ids is None else self._id_format(self._row_ids[rows], copy_indices)
        return self.function.evaluate(arguments, rows, self.model_name, row_ids)

    def _call_function(self, arguments: list[Any], rows: np.ndarray) -> FloatArray:
        """Call the function with the real ids of `rows`."""
        row_ids = None if self._row_ids is None else self._row_ids[rows]
        return self.function.evaluate(arguments, rows, self.model_name, row_ids)

    @cached_property
    def _id_format(self) -> IdFormat:
        """The format of the ids of repeated rows: one that does not change what the function parses from them."""
        assert self._row_ids is not None
        row_ids = self._row_ids
        expected = self.evaluate_full_data()
        rows = np.arange(len(row_ids))
        rng = np.random.default_rng(0)

        def is_neutral(id_format: IdFormat, copy_indices: np.ndarray) -> bool:
            return self._gives_score(self._take_rows(rows, self.y_pred), id_format(row_ids, copy_indices), expected)

        formats = list_id_formats(row_ids)
        copies_by_row = rng.permutation(len(rows)) % 2
        if self._groups is not None:
            # If the function parses the group from the id, then the copies of a group must not merge.
            unit_codes = merge_groups([encoded.codes for encoded in read_groups(self._groups)])
            for id_format in formats:
                if not is_neutral(id_format, copies_by_row) and is_neutral(id_format, unit_codes % 2):
                    return id_format
        for id_format in formats:
            if is_neutral(id_format, copies_by_row):
                return id_format
        if not self._gives_score(self._take_rows(rows, self.y_pred), row_ids, expected, reverses_submission=True):
            return keep_ids
        raise InputError(
            f"The metric {self.function.name} joins on the row ids and also depends on their exact values, but a "
            "resample repeats rows. Store what it reads from an id as a column, and pass that in extra_columns."
        )

    def _take_rows(self, rows: np.ndarray, y_pred: Any) -> list[Any]:
        """Copy `rows` of the truth and of `y_pred`, since the function may modify its arguments."""
        return [
            values.take(rows).reset_index(drop=True) if isinstance(values, pd.DataFrame) else values[rows]
            for values in (self.y_true, y_pred, *self._extra_frames)
        ]

    def _rename_submission_columns(self) -> None:
        """Use the first column names that the function accepts: the truth's, the model's, or "prediction".

        The data cannot hold a prediction under the truth's name, so a wider submission also tries it on column 0.
        """
        submission = self.y_pred
        column_count = submission.shape[1]
        true_names = list(self.y_true.columns)
        wide_names = [*true_names, *submission.columns[len(true_names) :]]
        has_wide_names = column_count > len(true_names) and len(set(wide_names)) == column_count
        for names in (true_names, submission.columns, wide_names if has_wide_names else [], ["prediction"]):
            with suppress(MetricFunctionError):
                if len(names) == column_count:
                    self.y_pred = submission.set_axis(names, axis=1)
                    self.evaluate_rows(np.arange(len(submission)))
                    return
        has_truth_shape = self.y_true.shape[1] == column_count
        self.y_pred = submission.set_axis(self.y_true.columns, axis=1) if has_truth_shape else submission

    def _select_id_columns(self, candidates: list[IdColumn]) -> list[IdColumn]:
        """Select the candidates that the function uses only as ids: other ids give the same score."""
        if not candidates:
            return []
        expected = self.evaluate_full_data()
        id_columns = []
        for column in candidates:
            is_id = self._has_same_score(column, column.codes + column.value_count, expected)
            has_prediction = self.y_true.shape == self.y_pred.shape and len(column.positions) == 1
            has_prediction &= column.positions[0][0] < 2  # an extra column is never a target
            if is_id and (has_prediction or not column.is_group_column):
                # An order-preserving change of a target also leaves a rank-based metric unchanged.
                permutation = np.random.default_rng(0).permutation(column.value_count)
                is_id = self._has_same_score(column, permutation[column.codes], expected)
            if is_id:
                id_columns.append(column)
            elif column.is_group_column and not has_prediction:
                raise InputError(
                    f"The metric {self.function.name} depends on the values of the group column "
                    f"{format_value(column.name)}, but each drawn copy of a group needs a new id. Use that column "
                    "only to group rows, and pass what the function looks up by it as another truth column."
                )
        return id_columns

    def _has_same_score(self, column: IdColumn, codes: np.ndarray, expected: FloatArray) -> bool:
        rows = np.arange(len(codes))
        arguments = self._take_rows(rows, self.y_pred)
        column.write_ids(arguments, codes)
        return self._gives_score(arguments, self._row_ids, expected)

    def _gives_score(
        self, arguments: list[Any], row_ids: np.ndarray | None, expected: FloatArray, reverses_submission: bool = False
    ) -> bool:
        rows = np.arange(len(self.y_pred))
        with suppress(MetricFunctionError), ignore_warnings(), np.errstate(all="ignore"):
            scores = self.function.evaluate(arguments, rows, self.model_name, row_ids, reverses_submission)
            return np.allclose(scores, expected, rtol=1e-7, atol=0)
        return False


def _upcast_to_64_bits(frame: pd.DataFrame) -> pd.DataFrame:
    """Upcast numeric columns, so that the function's arithmetic does not depend on their stored dtype."""
    columns = []
    for _, column in frame.reset_index(drop=True).items():
        if is_numeric(column) and column.hasnans:
            column = pd.Series(to_numbers(column, "The truth"))  # pd.NA becomes NaN
        values = pd.Series(to_dense_series(column).to_numpy()).infer_objects()
        if is_numeric(values) and values.dtype != bool:
            values = values.astype(np.int64 if values.dtype.kind in "iu" else np.float64)
        columns.append(values)
    return pd.concat(columns, axis=1).set_axis(frame.columns, axis=1)


def _build_extra_frames(truth: Truth) -> list[pd.DataFrame]:
    return [] if truth.extra_columns is None else [_upcast_to_64_bits(truth.extra_columns)]


def _build_row_ids(truth: Truth) -> np.ndarray | None:
    return None if truth.row_ids is None else _to_array(_upcast_to_64_bits(truth.row_ids.to_frame()))


def _to_array(frame: pd.DataFrame) -> np.ndarray:
    values = frame.to_numpy()
    return np.ascontiguousarray(values[:, 0] if values.shape[1] == 1 else values)


def _build_solution(truth: Truth, column_count: int) -> pd.DataFrame:
    """Return the truth as given, or as an indicator matrix if the prediction has a column per label."""
    label_count = len(truth.labels)
    has_values_per_label = len(truth.names) > 1 and column_count % label_count == 0 and column_count > label_count
    is_given_as_is = truth.is_missing is not None or has_values_per_label
    if truth.label_sets is None or is_given_as_is or column_count < label_count or column_count == 1:
        return _upcast_to_64_bits(truth.columns.frame)
    indicators = np.zeros((truth.row_count, column_count), dtype=np.int64)
    indicators[:, :label_count] = truth.label_sets.toarray()
    extra_names = [f"extra {index}" for index in range(label_count, column_count)]
    return pd.DataFrame(indicators, columns=[*truth.labels, *extra_names])
