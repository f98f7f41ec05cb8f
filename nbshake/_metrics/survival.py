"""Harrell's concordance index. The prediction is a risk score: higher means an earlier event."""

import numpy as np

from nbshake._data.predictions import Prediction
from nbshake._diagnostics import InputError, format_value
from nbshake._metrics.context import ScoringContext
from nbshake._metrics.kernels import count_survival_pairs
from nbshake._metrics.resample_batch import (
    RESAMPLES_PER_BATCH,
    ResampleBatch,
    ScoreComponents,
    Scorer,
    allocate_aligned,
    as_kernel_array,
    safe_divide,
)
from nbshake._metrics.simd import VECTOR_WIDTH

_REVERSED_Z = 4.0
_MIN_REVERSED_MARGIN = 0.02


class _Timeline:
    """A node per row, in descending order of time, such that an event is comparable with the rows of lower nodes."""

    def __init__(self, context: ScoringContext) -> None:
        is_event = context.truth.events
        assert is_event is not None
        assert context.truth.numbers is not None
        negated_times = -context.truth.numbers[:, 0]
        self.event_rows = np.flatnonzero(is_event)
        event_times = np.unique(negated_times[is_event])
        self.nodes = 1 + np.searchsorted(event_times, negated_times) + is_event
        self.node_count = len(event_times) + 2
        # Even bins hold a node's censored rows, and odd bins its events.
        self._bins = context.build_contributions(context.row_indices, 2 * self.nodes + is_event, 2 * self.node_count)

    def sum_comparable_pairs(self, batch: ResampleBatch) -> np.ndarray:
        sums = batch.sum_shared_bins(self._bins)
        cumulative_weights = np.cumsum(sums[::2] + sums[1::2], axis=0)
        return np.asarray(np.einsum("ij,ij->j", sums[3::2], cumulative_weights[:-1]))


def c_index(context: ScoringContext, prediction: Prediction) -> Scorer:
    """The weighted fraction of comparable pairs in which the earlier event has the higher risk; a tie counts half.

    An event is comparable with each later row, and with the rows that are censored at the same time.
    """
    timeline = context.get_or_compute("timeline", lambda: _Timeline(context))
    _, ranks, tie_counts = np.unique(prediction.scores[:, 0], return_inverse=True, return_counts=True)
    # In ascending order of risk, an event is paired with the rows so far, and then inserted. An event with a tied risk
    # is paired twice at half its weight: before and after its tie group is inserted.
    events = timeline.event_rows
    is_tied = tie_counts[ranks] > 1
    paired_rows = np.concatenate([events, events[is_tied[events]]])
    rows = np.concatenate([context.row_indices, paired_rows])
    signed_weights = np.concatenate([context.row_weights, -(context.row_weights / (1 + is_tied))[paired_rows]])
    nodes = np.concatenate([timeline.nodes, timeline.nodes[paired_rows] - 1])
    phases = np.repeat([1, 0, 2], [len(ranks), len(events), len(paired_rows) - len(events)])
    order = np.argsort(3 * ranks[rows] + phases)
    entries = (
        as_kernel_array(context.row_permutation[rows[order]], np.int32),
        signed_weights[order],
        as_kernel_array(nodes[order], np.int32),
    )

    def score_batch(batch: ResampleBatch) -> ScoreComponents:
        concordant = np.full(RESAMPLES_PER_BATCH, np.nan)
        for start in sorted({index - index % VECTOR_WIDTH for index in batch.resample_indices}):
            sums = allocate_aligned((2, VECTOR_WIDTH))
            tree = allocate_aligned((timeline.node_count, VECTOR_WIDTH))
            count_survival_pairs(batch.counts, batch.stride, start, *entries, tree, sums)
            concordant[start : start + VECTOR_WIDTH] = sums[0]
        return ScoreComponents(safe_divide(concordant, timeline.sum_comparable_pairs(batch)).clip(0, 1)[None])

    return score_batch


def check_risk_direction(context: ScoringContext, prediction: Prediction) -> None:
    """Raise if the index is far below 0.5, as it is for a predicted survival time."""
    event_weights = context.row_weights[context.truth.events]
    if not event_weights.any():
        return
    # For a random prediction, the standard error is at most about 1 / (3 sqrt(effective event count)).
    standard_error = np.linalg.norm(event_weights) / (3 * event_weights.sum())
    value = c_index(context, prediction)(ResampleBatch.for_full_data(context.row_permutation)).mean[0]
    if value < 0.5 - max(_REVERSED_Z * standard_error, _MIN_REVERSED_MARGIN):
        raise InputError(
            f"Model {format_value(prediction.name)} has a c_index of {value:.3f}, so its direction is reversed. "
            "c_index takes a risk score, which is higher for an earlier event. Negate a predicted survival time."
        )
