"""The scorer of a metric with `group_by`: a mean of scores that were computed once per group."""

from collections.abc import Iterator, Sequence

import numpy as np

from nbshake._diagnostics import Diagnostic, DiagnosticKind, format_value, format_values
from nbshake._metrics.metric_groups import MetricGroups
from nbshake._metrics.resample_batch import ResampleBatch, RowValueBuffer, ScoreComponents, Scorer, safe_divide
from nbshake._typing import FloatArray

_MAX_REPORTED_MODEL_COUNT = 3


class GroupMeanScorer:
    """Scores resamples of whole groups, so a group's count is that of its first row.

    Attributes
    ----------
    scores, weights : ndarray
        Each group's score and weight. Both are 0 for a skipped group.
    """

    def __init__(self, components: ScoreComponents, groups: MetricGroups, row_weights: FloatArray) -> None:
        scores = components.mean
        is_defined = np.isfinite(scores) & (np.bincount(groups.codes, row_weights) > 0)
        self.scores = np.where(is_defined, scores, 0.0)
        self.weights = is_defined * (row_weights[groups.first_rows] if groups.has_group_weights else 1.0)
        self._first_rows = groups.first_rows
        values = np.column_stack([self.scores, np.ones(groups.count)])
        self._sums = RowValueBuffer(2, groups.count).append(values, self.weights, np.arange(groups.count))
        self._label_components = None
        if components.by_label:
            label_scores = ScoreComponents(components.values.T, self.weights[:, None])
            label_weights = safe_divide(components.effective_weights, components.effective_weights.sum(axis=0), 0.0)
            self._label_components = ScoreComponents(
                label_scores.mean[:, None], (label_weights * self.weights).sum(axis=1, keepdims=True), by_label=True
            )

    def __call__(self, batch: ResampleBatch) -> ScoreComponents:
        total, weight = batch.select_rows(self._first_rows).sum_values(self._sums)
        return ScoreComponents(safe_divide(total, weight)[None], full_data_components=self._label_components)


def report_skipped_groups(
    scorers: Sequence[Scorer], model_names: Sequence[object], metric_name: str, groups: MetricGroups
) -> Iterator[Diagnostic]:
    is_skipped = np.array([scorer.weights == 0 for scorer in scorers if isinstance(scorer, GroupMeanScorer)])
    if not is_skipped.any():
        return
    message = (
        f"Skipped {is_skipped.any(axis=0).sum():,} of {groups.count:,} groups of {format_values(groups.names)} with no "
        f"defined {metric_name}, as when the truth or the prediction is constant, or the weight is 0."
    )
    if (is_skipped != is_skipped[0]).any():
        counts = is_skipped.sum(axis=1)
        indices = np.argsort(-counts, kind="stable")[:_MAX_REPORTED_MODEL_COUNT]
        details = ", ".join(f"{counts[index]:,} for {format_value(model_names[index])}" for index in indices)
        message += f" They differ by model ({details}), so the scores are means over different groups."
    yield Diagnostic(DiagnosticKind.UNDEFINED_SCORE, message)
