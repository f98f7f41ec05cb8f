"""Renderer-independent chart data, drawn by both Matplotlib and bqplot. Every shape is a path through points."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd

from nbshake._typing import BoolArray, FloatArray, IntArray

# After the Okabe-Ito colorblind-safe palette, without its black and yellow, which are each invisible in one theme.
COLORS = ("#2b8cd6", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#8f7ee6", "#9aa832", "#56c4d9")
FOLD_COLORS = (*COLORS, "#a6761d", "#e7298a", "#5a6fa8", "#66c266")
GRAY = "#8a8f98"

type Range = tuple[float, float]
type Ranges = dict[str, Range]  # the selected x range of each brushed chart, by `Chart.key`


@dataclass(frozen=True)
class Layer:
    """Paths of one kind. `x` and `y` have shape (path_count, point_count), and NaN interrupts a path."""

    kind: Literal["area", "line", "dots"]
    x: np.ndarray
    y: np.ndarray
    colors: Sequence[str]  # one per path
    is_background: bool = False  # the unfiltered data, drawn at low opacity behind the selection
    size: float = 1.5  # line width or dot diameter, in pixels
    fill_opacity: float = 0.22


@dataclass(frozen=True)
class Axis:
    label: str
    limits: Range
    ticks: dict[float, str]  # tick label by position


@dataclass(frozen=True)
class Chart:
    key: str
    title: str
    x: Axis
    y: Axis
    layers: list[Layer]
    brush_label: str = ""  # the quantity that a brush selects by; empty if the chart has no brush
    is_wide: bool = False  # whether the chart fills the row when it is alone in it
    min_left_margin: int = 0  # aligns the x axes of stacked charts

    @property
    def left_margin(self) -> int:
        """The width in pixels of the y axis' label and tick labels."""
        label_width = 16 if self.y.label else 0
        max_tick_length = max(map(len, self.y.ticks.values()), default=0)
        return max(12 + label_width + round(6.8 * max_tick_length), self.min_left_margin)


@dataclass(frozen=True)
class ViewState:
    """The charts, caption and table of a result under one selection."""

    chart_rows: list[list[Chart]]
    legend: dict[str, str] = field(default_factory=dict)  # color by name
    selection: IntArray = field(default_factory=lambda: np.empty(0, dtype=np.intp))  # indices of rows or runs
    caption: str = ""
    table: pd.DataFrame | None = None
    tooltips: dict[str, str] = field(default_factory=dict)  # by header of `table`


def truncate_text(value: object, max_length: int = 24) -> str:
    """Format `value` on one line of at most `max_length` characters, keeping its first words and its last word.

    A word is cut only if it does not fit alone.
    """
    text = " ".join(str(value).split())
    if len(text) <= max_length:
        return text
    words = list(re.finditer(r"[^\W_]+", text))
    suffix = text[words[-1].start() :] if words else text
    if len(suffix) > max_length // 2:
        suffix = ""
    if word_ends := [word.end() for word in words if word.end() + len(suffix) < max_length]:
        return f"{text[: word_ends[-1]]}…{suffix}"
    return f"{text[: max_length - 7]}…{text[-6:]}"


def count_decimals(step: float) -> int:
    """Return the number of decimals that shows the first significant digit of `step`."""
    return int(np.clip(-np.floor(np.log10(step) + 1e-9), 0, 12)) if 0 < step < np.inf else 3


def build_axis(label: str, low: float, high: float, *, is_integer: bool = False, is_percent: bool = False) -> Axis:
    """Build an axis with up to five ticks at round values, or three if the tick labels are long."""
    max_tick_count = 3 if max(abs(low), abs(high)) > 2000 * min(high - low, 50) else 5
    candidate_steps = 10.0 ** np.floor(np.log10((high - low) / max_tick_count)) * np.array([1, 2, 5, 10, 20])
    step = next(step for step in candidate_steps if high // step + -low // step < max_tick_count)
    if is_integer:
        step = max(step, 1)
    # Adding 0.0 converts -0.0 to 0.0.
    positions = np.arange(np.ceil(low / step - 1e-9), np.floor(high / step + 1e-9) + 1) * step + 0.0
    if not 1e-7 < step < 1e8:
        format_spec = f".{int(np.log10(max(-low, high) / step)) + 1}e"
    elif is_percent:
        format_spec = f".{count_decimals(100 * step)}%"
    else:
        format_spec = f",.{count_decimals(step)}f"
    ticks = {float(position): format(position, format_spec) for position in positions}
    return Axis(label, (float(low), float(high)), ticks)


def compute_min_axis_width(axis: Axis, character_width: float) -> float:
    """Return the width in pixels of a horizontal `axis` below which its tick labels overlap."""
    if len(axis.ticks) < 2:
        return 0.0
    label_width = character_width * (max(map(len, axis.ticks.values())) + 0.4)
    return float(label_width * (axis.limits[1] - axis.limits[0]) / np.diff(sorted(axis.ticks)).min())


def drop_overlapping_ticks(axis: Axis, width: float, character_width: float) -> Axis:
    """Keep every n-th tick of a horizontal axis of `width` pixels, for the smallest n at which no labels overlap."""
    step = max(int(np.ceil(compute_min_axis_width(axis, character_width) / width)), 1)
    return replace(axis, ticks=dict(list(axis.ticks.items())[::step]))


def build_count_axis(label: str, counts: np.ndarray) -> Axis:
    """Build an integer axis from 0 to just above the maximum of `counts`."""
    return build_axis(label, 0, 1.06 * max(float(counts.max(initial=0)), 1), is_integer=True)


def build_category_axis(names: Iterable[Hashable]) -> Axis:
    """Build an axis with `names` at 0, -1, -2 and so on, so that the first name is at the top."""
    ticks = {float(-index): truncate_text(name) for index, name in enumerate(names)}
    return Axis("", (0.4 - max(len(ticks), 1), 0.6), ticks)


def compute_axis_limits(values: np.ndarray) -> Range:
    """Return padded limits around the finite `values`. They are distinct even for constant or missing values."""
    finite_values = values[np.isfinite(values)]
    low, high = (finite_values.min(), finite_values.max()) if len(finite_values) else (0.0, 1.0)
    magnitude = max(abs(high), 1e-3)
    padding = 0.02 * (high - low) if high - low > 1e-9 * magnitude else 0.05 * magnitude
    return float(low - padding), float(high + padding)


def is_in_range(values: np.ndarray, limits: Range | None) -> BoolArray:
    """Return the mask of `values` within the inclusive `limits`. None selects every value."""
    return np.ones(len(values), bool) if limits is None else (values >= limits[0]) & (values <= limits[1])


def build_bar_layer(
    left: np.ndarray, right: np.ndarray, heights: np.ndarray, colors: Sequence[str], *, is_background: bool = False
) -> Layer:
    """Build one path of bars per row of `heights`, with the bars' edges at `left` and `right`."""
    left, right, heights = np.broadcast_arrays(left, right, heights)
    x = np.stack([left, left, right, right], axis=2).reshape(len(heights), -1)
    y = (heights[:, :, None] * np.array([0, 1, 1, 0])).reshape(x.shape)
    return Layer("area", x, y, colors, is_background, size=0, fill_opacity=0.85)


def build_series_chart(
    key: str,
    title: str,
    x_axis: Axis,
    y_label: str,
    x: np.ndarray,
    y: np.ndarray,
    colors: Sequence[str],
    *,
    has_lines: bool = True,
    reference_y: float | None = None,
) -> Chart:
    """Build a line chart, or a scatter chart if not `has_lines`, with a series per row of `y`.

    `x` is broadcast to the shape of `y`. `reference_y` adds a horizontal line. Points are always marked, because a
    line omits a point between two NaNs.
    """
    x, y = np.broadcast_arrays(x, np.where(np.isfinite(y), y, np.nan))
    layers = [Layer("dots", x, y, colors, size=3.5 if has_lines else 6)]
    if has_lines:
        layers.insert(0, Layer("line", x, y, colors))
    if reference_y is not None:
        layers.insert(0, Layer("line", np.array([x_axis.limits]), np.full((1, 2), reference_y), [GRAY], size=1))
    y_values = y if reference_y is None else np.append(y, reference_y)
    return Chart(key, title, x_axis, build_axis(y_label, *compute_axis_limits(y_values)), layers)


def build_interval_layer(
    starts: np.ndarray,
    ends: np.ndarray,
    category_indices: np.ndarray,
    color: str,
    *,
    height: float = 0.68,
    is_background: bool = False,
) -> Layer:
    """Build one path of horizontal bars from `starts` to `ends`, on the categories of `build_category_axis`."""
    # The path returns to the first corner after each bar, so that the segments between bars enclose no area.
    x = np.stack([starts, starts, ends, ends, starts], axis=1)
    y = height / 2 * np.array([-1, 1, 1, -1, -1]) - category_indices[:, None]
    x, y = (np.hstack([values, np.broadcast_to(values[:1, :1], (len(values), 1))]).reshape(1, -1) for values in (x, y))
    return Layer("area", x, y, [color], is_background, size=0, fill_opacity=0.85)


class Histograms:
    """A histogram of each column of `values`, on shared bins.

    Bin indices are computed once, so a new selection costs one `bincount`. With `align_to_values`, the bin width of
    discrete values, such as accuracies, is a multiple of their spacing; otherwise the counts would show aliasing.
    """

    def __init__(self, values: FloatArray, limits: Range, bin_count: int = 30, *, align_to_values: bool = True) -> None:
        start, stop = limits
        bin_width = (stop - start) / bin_count
        unique_values = np.unique(values[np.isfinite(values)].round(12))
        spacing = np.diff(unique_values).min() if len(unique_values) > 1 else 0
        if align_to_values and spacing > bin_width / 8:
            bin_width = spacing * np.ceil(bin_width / spacing)
            start = unique_values[0] - spacing / 2
        self.edges = start + bin_width * np.arange(max(np.ceil((stop - start) / bin_width - 1e-9), 1) + 1)
        self._bin_count = len(self.edges) - 1
        self._column_count = values.shape[1]
        # Each column has its own range of indices, and NaN has one index after all of them.
        column_offsets = self._bin_count * np.arange(self._column_count)
        bin_indices = ((values - start) // bin_width).clip(0, self._bin_count - 1) + column_offsets
        self._bin_indices = np.nan_to_num(bin_indices, nan=self._bin_count * self._column_count).astype(np.intp)
        self.total_counts = self._count_rows(slice(None))

    def build_layers(self, selected_rows: IntArray | None, colors: Sequence[str]) -> list[Layer]:
        """Build the outline of all rows and the filled area of `selected_rows`. None selects every row."""
        selected_counts = self.total_counts if selected_rows is None else self._count_rows(selected_rows)
        x = np.tile(np.repeat(self.edges, 2), (self._column_count, 1))
        return [
            Layer("line", x, _to_step_path(self.total_counts), colors, is_background=True, size=1),
            Layer("area", x, _to_step_path(selected_counts), colors, fill_opacity=0.45 / self._column_count**0.75),
        ]

    def _count_rows(self, rows: IntArray | slice) -> IntArray:
        """Return the histograms of `rows`, of shape (column_count, bin_count)."""
        counts = np.bincount(self._bin_indices[rows].ravel(), minlength=self._bin_count * self._column_count + 1)
        return counts[:-1].reshape(self._column_count, self._bin_count)


def _to_step_path(counts: IntArray) -> IntArray:
    """Return the y values of each histogram's outline, which starts and ends at 0."""
    return np.pad(np.repeat(counts, 2, axis=1), [(0, 0), (1, 1)])
