"""The charts of time splits: each split's intervals, above the target's mean by period."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nbshake._folds.result import Folds
from nbshake._reporting.chart_data import (
    COLORS,
    GRAY,
    Chart,
    build_category_axis,
    build_interval_layer,
    build_series_chart,
    compute_axis_limits,
)
from nbshake._reporting.time_scale import TimeScale
from nbshake._typing import BoolArray

ROLE_COLORS = {"training": COLORS[0], "gap": GRAY, "purged": COLORS[3], "validation": COLORS[1]}
# Purged rows can lie among the training rows, so their bar is thinner and leaves the training bar visible.
_BAR_HEIGHTS = dict.fromkeys(ROLE_COLORS, 0.68) | {"purged": 0.4}
_TARGET_COLORS = (COLORS[2], COLORS[5], COLORS[4], COLORS[6])
_MAX_SPLIT_TICKS = 20


class TimelineCharts:
    """Builds the charts of a `Folds` with a `timeline`. They share the time axis."""

    def __init__(self, result: Folds) -> None:
        timeline = result.timeline
        assert timeline is not None
        assert result.times is not None
        self._roles = timeline["role"].to_numpy()
        self._fold_indices = pd.Index(result.plan.labels).get_indexer(pd.Index(timeline["fold"]))
        all_targets = pd.DataFrame(result.target_by_period)
        targets = all_targets.iloc[:, : len(_TARGET_COLORS)]
        scale = TimeScale(result.times.values)
        # Both endpoints are inclusive. The padding joins adjacent intervals, and gives a single time value a width.
        spacings = np.diff(scale.to_positions(result.times.values))
        padding = spacings.min() / 2 if len(spacings) else 0.5
        self._starts = scale.to_positions(timeline["start"]) - padding
        self._ends = scale.to_positions(timeline["end"]) + padding
        x_axis = scale.build_axis(result.times.name, max_tick_count=7)
        x_axis = replace(x_axis, limits=compute_axis_limits(np.hstack([self._starts, self._ends, x_axis.limits])))
        y_axis = build_category_axis(f"fold {label}" for label in result.plan.labels)
        tick_step = -(-len(y_axis.ticks) // _MAX_SPLIT_TICKS)
        y_axis = replace(y_axis, ticks=dict(list(y_axis.ticks.items())[::tick_step]))

        self.legend = {role: color for role, color in ROLE_COLORS.items() if role in self._roles}
        charts = [Chart("timeline", "Splits over time", x_axis, y_axis, [])]
        if not targets.empty:
            colors = _TARGET_COLORS[: targets.shape[1]]
            self.legend |= {f"mean of {name}": color for name, color in zip(targets.columns, colors, strict=True)}
            x = scale.to_positions(targets.index)
            y = targets.to_numpy(dtype=float).T
            title = "Target by period"
            if targets.shape != all_targets.shape:
                title += f" (the first {targets.shape[1]} of {all_targets.shape[1]} in .target_by_period)"
            charts.append(build_series_chart("target", title, x_axis, "mean", x, y, colors))
        left_margin = max(chart.left_margin for chart in charts)
        self._charts = [replace(chart, is_wide=True, min_left_margin=left_margin) for chart in charts]

    def build_chart_rows(self, fold_mask: BoolArray) -> list[list[Chart]]:
        """Return a row per chart. The splits outside `fold_mask` are drawn as background."""
        is_selected = fold_mask[self._fold_indices]
        layers = [
            build_interval_layer(
                self._starts[mask],
                self._ends[mask],
                self._fold_indices[mask],
                color,
                height=_BAR_HEIGHTS[role],
                is_background=is_background,
            )
            for is_background in (True, False)
            for role, color in ROLE_COLORS.items()
            if (mask := (self._roles == role) & (is_selected != is_background)).any()
        ]
        timeline_chart, *other_charts = self._charts
        return [[chart] for chart in (replace(timeline_chart, layers=layers), *other_charts)]
