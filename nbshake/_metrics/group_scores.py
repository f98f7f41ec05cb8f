"""Score one prediction within each group. The results have a group per column, in place of a resample."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pkgutil import resolve_name

import numpy as np

from nbshake._data.encoding import EncodedColumn
from nbshake._data.predictions import Prediction
from nbshake._metrics.callable_metric import CallableMetric
from nbshake._metrics.context import ScoringContext
from nbshake._metrics.function_adapter import MetricFunctionError
from nbshake._metrics.metric import Metric
from nbshake._metrics.metric_groups import MetricGroups
from nbshake._metrics.resample_batch import (
    RESAMPLES_PER_BATCH,
    ResampleBatch,
    RowValueSlice,
    ScoreComponents,
    Scorer,
    SparseContributions,
    allocate_aligned,
)
from nbshake._metrics.simd import VECTOR_WIDTH
from nbshake._typing import IntArray

type ScorerBuilder = Callable[[ScoringContext, Prediction], Scorer]

_MAX_BIN_VALUES = 2**24  # bins x groups


class _RowCountsRequiredError(Exception):
    """The scorer needs more than a `_GroupSumBatch` provides."""


class _GroupSumBatch(ResampleBatch):
    """A batch with a resample per group, which provides sums but no count per row."""

    def __init__(self, groups: MetricGroups, row_permutation: IntArray) -> None:
        self._group_count = groups.count
        self._codes = np.empty_like(groups.codes)
        self._codes[row_permutation] = groups.codes

    def __getattr__(self, name: str) -> None:
        raise _RowCountsRequiredError(name)

    def sum_values(self, row_values: RowValueSlice) -> np.ndarray:
        vectors = row_values.buffer.values[row_values.vectors, VECTOR_WIDTH:-VECTOR_WIDTH]
        return np.array([np.bincount(self._codes, vector) for vector in vectors])

    def sum_bins(self, contributions: SparseContributions) -> np.ndarray:
        if (value_count := contributions.bin_count * self._group_count) > _MAX_BIN_VALUES:
            raise _RowCountsRequiredError
        bins = contributions.bin_indices.astype(np.int64) * self._group_count
        bins += self._codes[contributions.storage_indices]
        return np.bincount(bins, contributions.values, value_count).reshape(-1, self._group_count).astype(np.float64)

    def sum_shared_bins(self, contributions: SparseContributions) -> np.ndarray:
        return self.sum_bins(contributions)


def compute_group_scores(
    metric: Metric, context: ScoringContext, prediction: Prediction, groups: MetricGroups, build_scorer: ScorerBuilder
) -> ScoreComponents:
    """`build_scorer` builds the scorer of the same metric without `group_by`."""
    if not context.row_weights.any():
        return ScoreComponents(np.full((1, groups.count), np.nan))
    if (definition := metric.definition) is None:
        if not metric.rowwise:
            return _call_function(metric, context.move_class_weights_to_rows(), prediction, groups)
    elif (function_name := _find_group_function(definition.base_name, context)) is not None:
        return resolve_name(f"{__package__}.{function_name}")(context, prediction, groups, **definition.arguments)
    scorer = build_scorer(context, prediction)  # also validates all rows, so that an error names the right one
    with suppress(_RowCountsRequiredError):
        components = scorer(_GroupSumBatch(groups, context.row_permutation))
        if definition is not None and definition.name == "r2":  # undefined for one row, as in scikit-learn
            row_counts = np.bincount(groups.codes, context.row_weights > 0)
            return replace(components, values=np.where(row_counts > 1, components.values, np.nan))
        return components
    return _score_in_chunks(context, prediction, groups, build_scorer)


def _find_group_function(metric_name: str, context: ScoringContext) -> str | None:
    truth = context.truth
    if metric_name == "ndcg" and len(truth.names) == 1:
        return "ndcg:compute_group_ndcg"
    if metric_name in ("pearson", "spearman") or (metric_name == "auc" and truth.is_binary):
        return f"group_statistics:compute_group_{metric_name}"
    return None


def _call_function(
    metric: Metric, context: ScoringContext, prediction: Prediction, groups: MetricGroups
) -> ScoreComponents:
    function = CallableMetric(metric, context, prediction)
    scores = np.full((1, groups.count), np.nan)
    for group in np.flatnonzero(np.bincount(groups.codes, context.row_weights)).tolist():
        rows = groups.get_rows(group, group + 1)
        try:
            scores[:, group] = function.evaluate_rows(rows)
        except MetricFunctionError as error:
            raise MetricFunctionError(
                f"{error} That is the group of group_by that starts at {prediction.describe_row(rows[0])}. To skip a "
                "group, return NaN."
            ) from error.__cause__
    return ScoreComponents(scores)


def _score_in_chunks(
    context: ScoringContext, prediction: Prediction, groups: MetricGroups, build_scorer: ScorerBuilder
) -> ScoreComponents:
    """Score each batch's worth of groups as resamples of those groups' rows alone, so the cost is linear in rows."""
    chunks = []
    for start in range(0, groups.count, RESAMPLES_PER_BATCH):
        group_count = min(RESAMPLES_PER_BATCH, groups.count - start)
        rows = groups.get_rows(start, start + group_count)
        indices = np.arange(len(rows))
        counts = allocate_aligned((len(rows), RESAMPLES_PER_BATCH), np.uint8)
        counts[indices, groups.codes[rows] - start] = 1
        weights = context.row_weights[rows]
        if not weights.any():  # these groups are skipped, and scorer builders require a positive weight
            weights = np.ones(len(rows))
        subset = replace(context, truth=context.truth.take(rows), row_weights=weights, row_permutation=indices)
        batch = ResampleBatch(counts.ravel(), RESAMPLES_PER_BATCH, indices, range(group_count))
        chunks.append(build_scorer(subset, _take_prediction(prediction, rows))(batch))
    if len({len(chunk.values) for chunk in chunks}) > 1:
        return ScoreComponents(np.concatenate([chunk.mean for chunk in chunks])[None, : groups.count])
    return ScoreComponents(
        np.hstack([chunk.values for chunk in chunks])[:, : groups.count],
        np.hstack([chunk.effective_weights for chunk in chunks])[:, : groups.count],
        chunks[0].by_label,
    )


def _take_prediction(prediction: Prediction, rows: IntArray) -> Prediction:
    if prediction.row_indices is not None:
        return replace(prediction, row_indices=prediction.row_indices[rows])
    if (lists := prediction.label_lists) is not None:
        lengths = lists.starts[rows + 1] - lists.starts[rows]
        starts = np.append(0, lengths.cumsum())
        indices = np.arange(starts[-1]) + np.repeat(lists.starts[rows] - starts[:-1], lengths)
        lists = replace(lists, starts=starts, codes=lists.codes[indices], is_missing=lists.is_missing[rows])
    return replace(
        prediction,
        numbers=None if prediction.numbers is None else prediction.numbers[rows],
        classes=tuple(EncodedColumn(column.codes[rows], column.values) for column in prediction.classes),
        label_lists=lists,
    )
