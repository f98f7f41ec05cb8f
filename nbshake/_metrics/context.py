"""The state that all models share: the truth, the weights, and cached values that depend only on those."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from nbshake._data.encoding import parse_boolean_labels
from nbshake._data.truth import Truth
from nbshake._diagnostics import InputError, format_values
from nbshake._metrics.resample_batch import (
    BatchStatistic,
    ResampleBatch,
    RowValueBuffer,
    RowValueSlice,
    ScoreComponents,
    Scorer,
    SparseContributions,
    as_kernel_array,
    safe_divide,
)

ROW_SUM_TOLERANCE = 0.1  # admits rounded and blended probabilities, but not unnormalized scores
_MAX_BUFFER_VALUES = 2**24
_MAX_BUFFER_VECTORS = 16


@dataclass(frozen=True, eq=False)
class ScoringContext:
    """The first argument of every scorer builder."""

    metric_name: str
    truth: Truth
    row_weights: np.ndarray
    user_label_weights: np.ndarray | None  # per label or truth column; None unless the user gave weights
    threshold: float | None  # None unless the user gave one
    row_permutation: np.ndarray  # each row's storage index in a `ResampleBatch`
    _cache: dict[str, Any] = field(default_factory=dict, init=False)

    def get_or_compute[Value](self, key: str, compute: Callable[[], Value]) -> Value:
        """Cache a value that does not depend on the model."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    @cached_property
    def row_indices(self) -> np.ndarray:
        return np.arange(self.truth.row_count, dtype=np.int32)

    @cached_property
    def true_label_indices(self) -> tuple[np.ndarray, np.ndarray]:
        """The row indices and label indices of the nonzero entries of `truth.matrix`."""
        matrix = self.truth.matrix
        return np.repeat(self.row_indices, np.diff(matrix.indptr)), matrix.indices

    @cached_property
    def total_weight(self) -> RowValueSlice:
        """Sums to the total row weight of a resample."""
        return self.store_row_values(np.ones((self.truth.row_count, 1)))

    @cached_property
    def scored_weight(self) -> RowValueSlice:
        """Like `total_weight`, but per label if the truth has missing cells, which it omits."""
        return self.total_weight if self.truth.is_missing is None else self.store_row_values(~self.truth.is_missing)

    @cached_property
    def support(self) -> SparseContributions:
        """Sums to each label's total row weight in a resample."""
        return self.build_contributions(*self.true_label_indices, len(self.truth.labels))

    def is_true_label(self, row_indices: np.ndarray, label_indices: np.ndarray, label_count: int) -> np.ndarray:
        """Test whether each (row, label) pair is in the truth. `label_count` includes labels that are never true."""
        true_rows, true_labels = self.true_label_indices
        stride = np.int64(label_count)
        return np.isin(row_indices * stride + label_indices, true_rows * stride + true_labels)

    def store_row_values(self, values: np.ndarray) -> RowValueSlice:
        """Prepare the weighted sum of each column of `values`, for `ResampleBatch.sum_values`."""
        row_count, column_count = values.shape
        buffer = self._cache.get("buffer")
        if buffer is None or not buffer.can_append(column_count):
            capacity = max(column_count, min(_MAX_BUFFER_VECTORS, _MAX_BUFFER_VALUES // row_count))
            buffer = self._cache["buffer"] = RowValueBuffer(capacity, row_count)
        return buffer.append(values, self.row_weights, self.row_permutation)

    def build_contributions(
        self, row_indices: np.ndarray, bin_indices: np.ndarray, bin_count: int, values: np.ndarray | float = 1.0
    ) -> SparseContributions:
        """Prepare a weighted `np.bincount` of `values`, for `ResampleBatch.sum_bins`."""
        return SparseContributions(
            as_kernel_array(self.row_permutation[row_indices], np.int32),
            as_kernel_array(bin_indices, np.int32),
            self.row_weights[row_indices] * values,
            bin_count,
        )

    def build_column_means(self, values: np.ndarray) -> BatchStatistic:
        """Build a function that gives the weighted mean of each column of `values` in each resample."""
        total_weight = self.total_weight
        row_values = self.store_row_values(values)
        return lambda batch: safe_divide(batch.sum_values(row_values), batch.sum_values(total_weight))

    def get_label_weights(self, label_count: int) -> np.ndarray:
        """Return weights of shape (label_count, 1). Classes that are only predicted have weight 1."""
        weights = np.ones((label_count, 1))
        if self.user_label_weights is not None:
            weights[: len(self.user_label_weights), 0] = self.user_label_weights
        return weights

    def average_over_labels(self, compute_scores: BatchStatistic, label_count: int) -> Scorer:
        """Build the scorer that averages a score per label or truth column."""
        weights, by_label = self._get_label_averaging(label_count)
        return lambda batch: ScoreComponents(compute_scores(batch), weights, by_label)

    def weight_label_scores(self, scores: np.ndarray) -> ScoreComponents:
        """Pair `scores`, of shape (label_count, resample_count), with the labels' weights."""
        return ScoreComponents(scores, *self._get_label_averaging(len(scores)))

    def _get_label_averaging(self, label_count: int) -> tuple[np.ndarray | float, bool]:
        weights = self.get_label_weights(label_count) if label_count > 1 else 1.0
        return weights, label_count >= len(self.truth.labels)

    def average_over_rows(self, values: np.ndarray) -> Scorer:
        """Build the scorer that averages `values`, of shape (row_count,) or (row_count, label_count)."""
        full_data_components = None
        if values.ndim == 2:
            label_means = safe_divide(self.row_weights @ values, self.row_weights.sum())[:, None]
            full_data_components = ScoreComponents(label_means, self.get_label_weights(len(label_means)), by_label=True)
            values = np.average(values, axis=1, weights=self.user_label_weights)
        compute_means = self.build_column_means(values[:, None])

        def score_batch(batch: ResampleBatch) -> ScoreComponents:
            return ScoreComponents(compute_means(batch), full_data_components=full_data_components)

        return score_batch

    def move_class_weights_to_rows(self) -> "ScoringContext":
        """Multiply each row's weight by its class weight, for a metric that has no per-class component."""
        if self.user_label_weights is None:
            return self
        if len(self.truth.classes) != 1:
            raise InputError(f"{self.metric_name} is not a mean over labels, so it takes no weights. Remove weights.")
        label_weights = self.user_label_weights

        def build_context() -> ScoringContext:
            row_weights = self.row_weights * label_weights[self.truth.classes[0].codes]
            return replace(self, row_weights=row_weights, user_label_weights=None)

        return self.get_or_compute("class_weighted_context", build_context)

    def check_positive_class_known(self) -> None:
        """Raise if a binary truth has no known positive class, for metrics that are not symmetric in the classes."""
        labels = self.truth.labels
        if self.truth.is_binary and not self.truth.has_known_positive and parse_boolean_labels(labels) is None:
            raise InputError(
                f"{self.metric_name} needs to know which of {format_values(labels)} is the positive class. Pass "
                f"Metric({self.metric_name!r}, pos_label={labels[1]!r}) (in a magic, --pos-label), or give the truth "
                "as 0/1."
            )

    def check_not_one_hot(self, scores: np.ndarray) -> None:
        """Raise if a one-hot truth with normalized `scores` could be either multiclass or multilabel."""
        label_sets = self.truth.label_sets
        if label_sets is None or self.user_label_weights is not None or len(self.truth.names) < 2:
            return
        if (np.diff(label_sets.indptr) == 1).all() and is_normalized(scores).all():
            raise InputError(
                f"Each row has one true column and predictions that sum to 1, so {self.metric_name} can be read in "
                "two ways. For one class per row, pass truth=data[columns].idxmax(axis=1). For the mean over "
                f"columns, pass Metric({self.metric_name!r}, weights=[1] * {label_sets.shape[1]})."
            )


def is_normalized(scores: np.ndarray) -> np.ndarray:
    """Test whether each row of `scores` sums to 1, within `ROW_SUM_TOLERANCE`."""
    return np.isclose(scores.sum(axis=1), 1, atol=ROW_SUM_TOLERANCE)
