"""The charts of a `Shift`: the training and the test distribution of its most shifted features."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from nbshake._reporting.chart_data import (
    COLORS,
    Axis,
    Chart,
    Layer,
    Ranges,
    ViewState,
    build_axis,
    build_category_axis,
    build_interval_layer,
    truncate_text,
)
from nbshake._shift.result import Shift

SHOWN_FEATURE_COUNT = 6
_CHARTS_PER_ROW = 2
_MAX_CATEGORY_LENGTH = 18
_LEGEND = {"train": COLORS[0], "test": COLORS[1]}


class ShiftView:
    def __init__(self, result: Shift) -> None:
        self.result = result

    def build_view_state(self, ranges: Ranges) -> ViewState:
        """No chart has a brush, so `ranges` is empty and every training row is selected."""
        histograms = list(self.result.histograms.items())[:SHOWN_FEATURE_COUNT]
        charts = [_build_chart(f"feature{index}", *item) for index, item in enumerate(histograms)]
        chart_rows = [charts[start : start + _CHARTS_PER_ROW] for start in range(0, len(charts), _CHARTS_PER_ROW)]
        return ViewState(chart_rows, _LEGEND, np.arange(len(self.result.strata)))


def _build_chart(key: str, name: Hashable, histogram: pd.DataFrame) -> Chart:
    """Each set's bars are shares of all its rows, so the missing values are stated below the chart."""
    title = truncate_text(name) + (" (length)" if histogram.attrs["kind"] == "text length" else "")
    train_missing, test_missing = histogram.attrs["missing"]
    label = (
        f"missing: train {train_missing:.0%}, test {test_missing:.0%}"
        if max(train_missing, test_missing) >= 0.005
        else ""
    )
    shares = histogram[list(_LEGEND)].to_numpy().T
    share_limit = 1.06 * max(shares.max(initial=0), 0.01)
    colors = list(_LEGEND.values())
    if histogram.attrs["kind"] == "category":
        indices = np.arange(len(histogram))
        layers = [
            build_interval_layer(np.zeros(len(indices)), set_shares, indices + offset, color, height=0.38)
            for set_shares, offset, color in zip(shares, (-0.19, 0.19), colors, strict=True)
        ]
        y_axis = build_category_axis(truncate_text(value, _MAX_CATEGORY_LENGTH) for value in histogram.index)
        return Chart(key, title, build_axis(label, 0, share_limit, is_percent=True), y_axis, layers)
    intervals = pd.IntervalIndex(histogram.index)
    edges = intervals.left.append(intervals.right[-1:])
    if isinstance(edges, pd.DatetimeIndex):
        positions = np.linspace(0, 1, len(edges))
        x_axis = _build_date_axis(label, edges)
    else:
        positions = edges.to_numpy(np.float64)
        x_axis = build_axis(label, positions[0], positions[-1])
    x = np.tile(np.repeat(positions, 2), (len(shares), 1))
    y = np.pad(np.repeat(shares, 2, axis=1), [(0, 0), (1, 1)])
    layers = [Layer("area", x, y, colors, fill_opacity=0.3)]
    return Chart(key, title, x_axis, build_axis("", 0, share_limit, is_percent=True), layers)


def _build_date_axis(label: str, edges: pd.DatetimeIndex) -> Axis:
    """Build an axis from 0 at the first of the equally spaced `edges` to 1 at the last."""
    date_format = "%Y-%m-%d" if edges[-1] - edges[0] > pd.Timedelta(days=4) else "%m-%d %H:%M"
    last_index = len(edges) - 1
    tick_indices = (last_index // 6, last_index // 2, last_index - last_index // 6)
    return Axis(label, (0.0, 1.0), {index / last_index: edges[index].strftime(date_format) for index in tick_indices})
