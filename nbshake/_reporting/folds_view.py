"""The charts of `Folds`."""

from itertools import compress
from math import ceil

import numpy as np

from nbshake._balancing.objective import count_by_fold
from nbshake._folds.result import Folds
from nbshake._folds.time_plan import TimePlan
from nbshake._reporting.chart_data import (
    FOLD_COLORS,
    GRAY,
    Axis,
    Chart,
    Histograms,
    Layer,
    Range,
    Ranges,
    ViewState,
    build_axis,
    build_bar_layer,
    build_category_axis,
    build_count_axis,
    compute_axis_limits,
    is_in_range,
)
from nbshake._reporting.timeline import ROLE_COLORS, TimelineCharts
from nbshake._typing import BoolArray, FloatArray, IntArray

_MAX_NAMED_LABELS = 12
_MAX_FOLD_TICKS = 15
_BAR_HALF_WIDTH = 0.38


def rank_labels_by_imbalance(counts: IntArray) -> IntArray:
    """Return the indices of the non-empty labels in `counts`, of shape (label_count, n_splits), most imbalanced first.

    The key is the largest distance outside the floor and ceiling of the expected count, relative to the label's total.
    Labels that are as even as their totals allow follow, most frequent first.
    """
    totals = counts.sum(axis=1)
    order = np.lexsort([-totals, -_compute_max_violations(counts) / np.maximum(totals, 1)])
    return order[totals[order] > 0]


def _compute_max_violations(counts: IntArray) -> FloatArray:
    expected_counts = counts.mean(axis=1, keepdims=True)
    return np.maximum(counts - np.ceil(expected_counts), np.floor(expected_counts) - counts).max(axis=1, initial=0)


def get_group_noun(result: Folds) -> str:
    """Return the term for the rows of `result.groups`."""
    return "group" if result.constraints.combinations is None else "combination"


class _SizeHistogram:
    """A histogram of the row counts of groups or labels. Its axis and its brush are in log10(row count)."""

    def __init__(self, key: str, noun: str, sizes: IntArray) -> None:
        self._key = key
        self._noun = noun
        self.log_sizes = np.log10(np.maximum(sizes, 1))
        low = self.log_sizes.min() - 0.05
        high = self.log_sizes.max() + 0.05
        self._histograms = Histograms(self.log_sizes[:, None], (low, high), 20, align_to_values=False)
        mantissas = [1] if high - low > 2 else [1, 3] if high - low > 1.2 else [1, 2, 5]
        tick_sizes = [
            mantissa * 10**exponent
            for exponent in range(9)
            for mantissa in mantissas
            if low <= np.log10(mantissa) + exponent <= high
        ]
        if len(tick_sizes) < 2:
            tick_sizes = [int(sizes.min()), int(sizes.max())]
        ticks = {float(np.log10(max(size, 1))): f"{size:,}" for size in tick_sizes}
        self._x_axis = Axis("rows (log scale)", (low, high), ticks)

    def build_chart(self, selected_indices: IntArray) -> Chart:
        y_axis = build_count_axis(f"{self._noun}s", self._histograms.total_counts)
        layers = self._histograms.build_layers(selected_indices, [GRAY])
        title = f"{self._noun.capitalize()} sizes"
        return Chart(self._key, title, self._x_axis, y_axis, layers, f"{self._noun} size", is_wide=True)

    def format_range(self, limits: Range) -> str:
        return f"{self._noun}s of {np.ceil(10 ** limits[0]):,.0f} to {np.floor(10 ** limits[1]):,.0f} rows"


class FoldsView:
    """Builds the linked charts of a `Folds`. Brushes select rows by fold, group size and label size.

    With repeats, the charts show the first, since a row is in another fold in each. With time, a timeline comes
    first, and colors denote roles instead of folds.
    """

    def __init__(self, result: Folds) -> None:
        self.result = result
        self._n_splits = len(result.plan.labels)
        self._partition_indices = result.plan.partitions[0].partition_indices  # `n_splits` for train-only rows
        self._counts = result.counts.to_numpy()[:, : self._n_splits]
        self._fold_names = [str(label) for label in result.plan.labels]
        self._colors = [FOLD_COLORS[index % len(FOLD_COLORS)] for index in range(self._n_splits)]
        self._timeline = None if result.timeline is None else TimelineCharts(result)
        if self._timeline is not None:
            self._colors = [ROLE_COLORS["validation"]] * self._n_splits
        self._group_codes = result.group_codes
        self._size_histograms = {}
        if self._group_codes is not None:
            group_sizes = np.bincount(self._group_codes)
            self._size_histograms["groups"] = _SizeHistogram("groups", get_group_noun(result), group_sizes)
        self._has_label_charts = len(result.counts) > 0 and not isinstance(result.plan, TimePlan)
        if self._has_label_charts and len(result.counts) > _MAX_NAMED_LABELS:
            label_sizes = self._counts.sum(axis=1)
            self._size_histograms["labels"] = _SizeHistogram("labels", "label", label_sizes)

    def build_view_state(self, ranges: Ranges) -> ViewState:
        """Return the charts with `ranges` selected. Its keys are "folds", "groups" and "labels"."""
        fold_mask = is_in_range(np.arange(self._n_splits), ranges.get("folds"))
        row_mask, counts = self._filter_by_size(ranges)
        partition_mask = np.append(fold_mask, "folds" not in ranges)
        row_mask &= partition_mask[self._partition_indices]

        fold_charts = [self._build_fold_size_chart(row_mask)]
        if self._has_label_charts:
            fold_charts.append(self._build_label_share_chart(counts, fold_mask))
        size_charts = []
        if self._group_codes is not None:
            selected_groups = np.flatnonzero(np.bincount(self._group_codes[row_mask]))
            size_charts.append(self._size_histograms["groups"].build_chart(selected_groups))
        if "labels" in self._size_histograms:
            selected_labels = np.flatnonzero(counts[:, fold_mask].any(axis=1))
            size_charts.append(self._size_histograms["labels"].build_chart(selected_labels))
        if self.result.constraints.combinations is not None:
            size_charts.append(self._build_coverage_chart(row_mask))
        charts = fold_charts + size_charts
        chart_rows = [charts] if len(charts) <= 2 else [fold_charts, size_charts]

        legend = {}
        if self._timeline is not None:
            chart_rows = self._timeline.build_chart_rows(fold_mask) + chart_rows
            legend = self._timeline.legend
        elif self._n_splits <= len(FOLD_COLORS):
            legend = {f"fold {name}": color for name, color in zip(self._fold_names, self._colors, strict=True)}
        caption = self._format_caption(ranges, fold_mask, row_mask)
        return ViewState(chart_rows, legend, np.flatnonzero(row_mask), caption)

    def _filter_by_size(self, ranges: Ranges) -> tuple[BoolArray, IntArray]:
        """Return the row mask and the label counts per fold under the brushes on group size and label size."""
        label_matrix = self.result.constraints.labels.matrix
        counts = self._counts
        row_mask = np.ones(len(self._partition_indices), bool)
        if "groups" in ranges:
            group_mask = is_in_range(self._size_histograms["groups"].log_sizes, ranges["groups"])
            row_mask &= group_mask[self._group_codes]
            counts = count_by_fold(label_matrix[row_mask], self._partition_indices[row_mask], self._n_splits + 1)
            counts = counts[:, :-1]  # without the train-only rows
        if "labels" in ranges:
            label_mask = is_in_range(self._size_histograms["labels"].log_sizes, ranges["labels"])
            row_mask &= label_matrix @ label_mask
            counts = counts * label_mask[:, None]
        return row_mask, counts

    def _format_caption(self, ranges: Ranges, fold_mask: BoolArray, row_mask: BoolArray) -> str:
        if not ranges:
            return f"All {len(row_mask):,} rows."
        conditions = [
            histogram.format_range(ranges[key]) for key, histogram in self._size_histograms.items() if key in ranges
        ]
        if "folds" in ranges:
            conditions.insert(0, f"fold {', '.join(compress(self._fold_names, fold_mask)) or 'none'}")
        return f"{row_mask.sum():,} of {len(row_mask):,} rows selected: {'; '.join(conditions)}."

    def _build_fold_size_chart(self, row_mask: BoolArray) -> Chart:
        sizes = self.result.sizes.to_numpy()[: self._n_splits]
        selected_sizes = np.bincount(self._partition_indices[row_mask], minlength=self._n_splits)[: self._n_splits]
        positions = np.arange(self._n_splits)[:, None]
        left, right = positions - _BAR_HALF_WIDTH, positions + _BAR_HALF_WIDTH
        layers = [
            build_bar_layer(left, right, sizes[:, None], self._colors, is_background=True),
            build_bar_layer(left, right, selected_sizes[:, None], self._colors),
        ]
        tick_indices = range(0, self._n_splits, ceil(self._n_splits / _MAX_FOLD_TICKS))
        ticks = {float(index): self._fold_names[index] for index in tick_indices}
        x_axis = Axis("fold", (-0.6, self._n_splits - 0.4), ticks)
        title = "Rows per fold" if self.result.plan.repeat_count == 1 else "Rows per fold, in repeat 0"
        return Chart("folds", title, x_axis, build_count_axis("rows", sizes), layers, "folds")

    def _build_label_share_chart(self, counts: IntArray, fold_mask: BoolArray) -> Chart:
        label_indices = rank_labels_by_imbalance(counts)[:_MAX_NAMED_LABELS]
        expected_share = 1 / self._n_splits
        shares = (counts[label_indices] / counts[label_indices].sum(axis=1, keepdims=True)).T
        fold_offsets = np.linspace(0.22, -0.22, self._n_splits)[:, None]  # so that equal shares do not overlap
        y = -np.arange(len(label_indices)) + fold_offsets
        y_axis = build_category_axis(self.result.counts.index[label_indices])
        layers = [
            Layer("line", np.full((1, 2), expected_share), np.array([y_axis.limits]), [GRAY], size=1),
            Layer("dots", shares, y, self._colors, is_background=True, size=6),
            Layer("dots", shares, np.where(fold_mask[:, None], y, np.nan), self._colors, size=6),
        ]
        limits = compute_axis_limits(np.append(shares, [0.9 * expected_share, 1.1 * expected_share]))
        x_axis = build_axis("share of the label's rows", *limits, is_percent=True)
        title = "Least even labels" if _compute_max_violations(counts[label_indices]).any() else "Labels: best possible"
        return Chart("shares", title, x_axis, y_axis, layers)

    def _build_coverage_chart(self, row_mask: BoolArray) -> Chart:
        """Build the histogram of the number of folds that contain each value of the `compose` columns."""
        combinations = self.result.constraints.combinations
        assert combinations is not None
        coverage = self.result.coverage.to_numpy()
        max_coverage = int(self._partition_indices.max()) + 1
        selected_sizes = np.bincount(combinations.codes[row_mask], minlength=len(combinations.is_spread))
        value_mask = (selected_sizes @ combinations.value_labels.matrix) > 0
        total_counts = np.bincount(coverage, minlength=max_coverage + 1)[None, 1:]
        selected_counts = np.bincount(coverage[value_mask], minlength=max_coverage + 1)[None, 1:]
        positions = np.arange(1, max_coverage + 1)
        left, right = positions - _BAR_HALF_WIDTH, positions + _BAR_HALF_WIDTH
        layers = [
            build_bar_layer(left, right, total_counts, [GRAY], is_background=True),
            build_bar_layer(left, right, selected_counts, [GRAY]),
        ]
        x_axis = build_axis("folds with the value", 0.4, max_coverage + 0.6, is_integer=True)
        return Chart("coverage", "Coverage", x_axis, build_count_axis("values", total_counts), layers)
