"""The chart of `FoldResults`."""

from math import ceil

import numpy as np

from nbshake._cross_validation.results import FoldResults, SplitSummary
from nbshake._reporting.chart_data import (
    COLORS,
    GRAY,
    Axis,
    Chart,
    Layer,
    Ranges,
    ViewState,
    build_axis,
    compute_axis_limits,
    truncate_text,
)
from nbshake._typing import FloatArray

_MAX_TICK_COUNT = 15
_MAX_CHARTED_MODELS = 3
_COLOR_BY_NAME = {"ran": COLORS[0], "loaded": COLORS[2], "missing": COLORS[4], "mean": GRAY, "out of fold": COLORS[1]}


def format_split_name(result: FoldResults, split: SplitSummary) -> str:
    return f"repeat {split.repeat} fold {split.label}" if _has_repeated_labels(result) else f"fold {split.label}"


def _has_repeated_labels(result: FoldResults) -> bool:
    return len(result.plan) > len(result.plan.labels)


def build_score_matrix(result: FoldResults) -> FloatArray:
    """Return the scores, of shape (split_count, model_count). Missing and unscored splits are NaN."""
    model_count = max((len(record.scores) for record in result.records), default=0)
    scores = np.full((len(result.splits), model_count), np.nan)
    for index, split in enumerate(result.splits):
        if split.record is not None:
            scores[index, : len(split.record.scores)] = split.record.scores
    return scores


class FoldResultsView:
    """Charts each split's score against the mean and the out-of-fold score, and its duration."""

    def __init__(self, result: FoldResults) -> None:
        self.result = result

    def build_view_state(self, ranges: Ranges) -> ViewState:
        """Return the charts. They have no brush, so `ranges` is ignored."""
        result = self.result
        scores = build_score_matrix(result)
        oof_scores = result.oof_scores if result.is_complete else ()
        charts = []
        for index, values in enumerate(scores.T[:_MAX_CHARTED_MODELS]):
            title = "Score per split" if scores.shape[1] == 1 else f"Score per split, model {index + 1}"
            oof_score = oof_scores[index] if oof_scores else np.nan
            charts.append(self._build_chart(title, truncate_text(result.metric_name), values, oof_score))
        seconds = result.scores["seconds"].to_numpy(dtype=np.float64)
        if not charts or (len(charts) == 1 and np.isfinite(seconds).any()):
            charts.append(self._build_chart("Duration per split", "seconds", seconds, np.nan, starts_at_zero=True))
        names = {*result.statuses, "mean", *(["out of fold"] if oof_scores else [])}
        return ViewState([charts], {name: color for name, color in _COLOR_BY_NAME.items() if name in names})

    def _build_chart(
        self, title: str, y_label: str, values: FloatArray, oof_score: float, *, starts_at_zero: bool = False
    ) -> Chart:
        x_axis = self._build_split_axis()
        finite_values = values[np.isfinite(values)]
        levels = np.array([finite_values.mean() if len(finite_values) else np.nan, oof_score])
        low, high = compute_axis_limits(np.append(values, levels))
        if starts_at_zero:
            low = 0.0
        margin = 0.08 * (high - low)  # keeps the markers inside the axes
        y_axis = build_axis(y_label, low - margin, high + margin)
        statuses = np.array(self.result.statuses)
        positions = np.arange(len(values), dtype=np.float64)
        level_colors = [_COLOR_BY_NAME["mean"], _COLOR_BY_NAME["out of fold"]]
        layers = [Layer("line", np.tile(x_axis.limits, (2, 1)), np.repeat(levels[:, None], 2, axis=1), level_colors)]
        if len(missing_positions := positions[statuses == "missing"]):
            # A missing split has no value, so it is a vertical line instead of a point.
            x = np.repeat(missing_positions[:, None], 2, axis=1)
            layers.append(Layer("line", x, np.tile(y_axis.limits, (len(x), 1)), [_COLOR_BY_NAME["missing"]] * len(x)))
        y = np.array([np.where(statuses == status, values, np.nan) for status in ("ran", "loaded")])
        dot_colors = [_COLOR_BY_NAME["ran"], _COLOR_BY_NAME["loaded"]]
        layers.append(Layer("dots", np.tile(positions, (2, 1)), y, dot_colors, size=9))
        return Chart(title, title, x_axis, y_axis, layers)

    def _build_split_axis(self) -> Axis:
        splits = self.result.splits
        is_repeated = _has_repeated_labels(self.result)
        names = [f"{split.repeat}:{split.label}" if is_repeated else split.label for split in splits]
        tick_indices = range(0, len(splits), ceil(len(splits) / _MAX_TICK_COUNT))
        ticks = {float(index): truncate_text(names[index], 12) for index in tick_indices}
        return Axis("repeat:fold" if is_repeated else "fold", (-0.6, len(splits) - 0.4), ticks)
