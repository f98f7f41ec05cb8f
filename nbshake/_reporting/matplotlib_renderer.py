"""Draws chart data with Matplotlib. The background is opaque, since no text color is legible on every theme."""

import io
from dataclasses import replace
from itertools import chain
from math import ceil
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon

from nbshake._reporting.chart_data import Chart, Layer, ViewState, drop_overlapping_ticks, truncate_text
from nbshake._warnings import ignore_warnings

# Lengths are in pixels at `_LAYOUT_DPI`.
FIGURE_WIDTH = 720  # narrow enough that text stays legible when a 700 px window scales the image down
_TOP_MARGIN = 26
_BOTTOM_MARGIN = 44
_RIGHT_MARGIN = 16
_LEGEND_ROW_HEIGHT = 22

_LAYOUT_DPI = 100
_PNG_DPI = 135
_POINTS_PER_PIXEL = 72 / _LAYOUT_DPI
_PNG_OPTIONS = {"compress_level": 2}  # faster than the default of 6
_FOREGROUND_COLOR = "#30343b"
_BACKGROUND_COLOR = "white"
_CHARACTER_WIDTH = 7.4  # of a tick label
_TEXT_OPTIONS: dict[str, Any] = {"color": _FOREGROUND_COLOR, "parse_math": False, "usetex": False}
_MISSING_GLYPH_WARNING = "Glyph|Matplotlib currently"  # ignored, because the HTML table shows such names correctly


class NotebookFigure(Figure):
    """A figure that a notebook displays without pyplot."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        with ignore_warnings(_MISSING_GLYPH_WARNING):
            self.savefig(buffer, format="png", dpi=_PNG_DPI, facecolor=_BACKGROUND_COLOR, pil_kwargs=_PNG_OPTIONS)
        return buffer.getvalue()


class CachedRenderer:
    """Renders successive view states by blitting.

    Axes and text take most of the drawing time, so their pixels are cached until something other than a layer changes.
    """

    def __init__(self) -> None:
        self._cache_key: tuple[list[list[Chart]], dict[str, str]] | None = None

    def render_png(self, view_state: ViewState) -> bytes:
        empty_charts = [[replace(chart, layers=[]) for chart in row] for row in view_state.chart_rows]
        cache_key = (empty_charts, view_state.legend)
        if cache_key != self._cache_key:
            self._draw_background(replace(view_state, chart_rows=empty_charts))
            self._cache_key = cache_key
        self._canvas.restore_region(self._background)
        for axes, chart in zip(self._canvas.figure.axes, chain(*view_state.chart_rows), strict=True):
            for artist in _add_layers(axes, chart.layers):
                axes.draw_artist(artist)
                artist.remove()
        buffer = io.BytesIO()
        imsave(buffer, self._canvas.buffer_rgba(), format="png", origin="upper", dpi=_PNG_DPI, pil_kwargs=_PNG_OPTIONS)
        return buffer.getvalue()

    def _draw_background(self, view_state: ViewState) -> None:
        figure = draw_figure(view_state)
        self._canvas = FigureCanvasAgg(figure)
        figure.set(dpi=_PNG_DPI, facecolor=_BACKGROUND_COLOR, edgecolor="none")
        with ignore_warnings(_MISSING_GLYPH_WARNING):
            self._canvas.draw()
        self._background = self._canvas.copy_from_bbox(figure.bbox)


def compute_row_height(charts: list[Chart]) -> int:
    """Return the height in pixels that fits the y tick labels of a row of `charts`."""
    return max(200, 75 + 16 * max(len(chart.y.ticks) for chart in charts))


def draw_figure(view_state: ViewState) -> NotebookFigure:
    """Draw `view_state` at explicit positions, because Matplotlib's layout engines draw the figure twice."""
    legend_entry_width = 34 + _CHARACTER_WIDTH * max(
        (len(truncate_text(name)) for name in view_state.legend), default=0
    )
    legend_row_count = max(ceil(len(view_state.legend) / (FIGURE_WIDTH // legend_entry_width)), 1)
    legend_column_count = ceil(len(view_state.legend) / legend_row_count)
    legend_height = _LEGEND_ROW_HEIGHT * legend_row_count
    figure_height = legend_height + sum(map(compute_row_height, view_state.chart_rows))
    figure = NotebookFigure(figsize=(FIGURE_WIDTH / _LAYOUT_DPI, figure_height / _LAYOUT_DPI), dpi=_LAYOUT_DPI)
    figure.set_layout_engine("none")
    row_bottom = figure_height - legend_height
    for charts in view_state.chart_rows:
        # A single chart with few ticks takes half a row.
        min_column_count = 1 if charts[0].is_wide or len(charts[0].y.ticks) >= 7 else 2
        column_width = FIGURE_WIDTH / max(len(charts), min_column_count)
        row_height = compute_row_height(charts)
        row_bottom -= row_height
        for column_index, chart in enumerate(charts):
            left = (column_index * column_width + chart.left_margin + 10) / FIGURE_WIDTH
            bottom = (row_bottom + _BOTTOM_MARGIN) / figure_height
            width = (column_width - chart.left_margin - 10 - _RIGHT_MARGIN) / FIGURE_WIDTH
            height = (row_height - _TOP_MARGIN - _BOTTOM_MARGIN) / figure_height
            x_axis = drop_overlapping_ticks(chart.x, width * FIGURE_WIDTH, _CHARACTER_WIDTH)
            _draw_chart(figure.add_axes((left, bottom, width, height)), replace(chart, x=x_axis))
    if view_state.legend:
        _draw_legend(figure, view_state.legend, legend_column_count)
    return figure


def _draw_legend(figure: Figure, colors: dict[str, str], column_count: int) -> None:
    handles = [Line2D([], [], color=color, marker="s", linestyle="") for color in colors.values()]
    # The labels are set afterward, because `legend` omits those that start with an underscore.
    legend = figure.legend(
        handles,
        ["placeholder"] * len(handles),
        loc="upper left",
        frameon=False,
        fontsize=9,
        ncols=column_count,
        handletextpad=0,
        columnspacing=0.6,
        borderaxespad=0,
    )
    for label, name in zip(legend.get_texts(), colors, strict=True):
        label.set(text=truncate_text(name), **_TEXT_OPTIONS)


def _draw_chart(axes: Axes, chart: Chart) -> None:
    _add_layers(axes, chart.layers)
    axes.set(xlim=chart.x.limits, ylim=chart.y.limits, axisbelow=True, facecolor="none")
    for matplotlib_axis, axis in ((axes.xaxis, chart.x), (axes.yaxis, chart.y)):
        matplotlib_axis.set_ticks(list(axis.ticks), list(axis.ticks.values()), fontsize=8.5, **_TEXT_OPTIONS)
        matplotlib_axis.set_label_text(axis.label, fontsize=9, **_TEXT_OPTIONS)
    if chart.x.ticks:  # right-align the last tick label if it would overflow the margin
        last_tick = max(chart.x.ticks)
        low, high = chart.x.limits
        label_half_width = _CHARACTER_WIDTH / 2 * len(chart.x.ticks[last_tick])
        if label_half_width > _RIGHT_MARGIN + 150 * (high - last_tick) / (high - low):
            axes.get_xticklabels()[-1].set_horizontalalignment("right")
    axes.tick_params(length=0)
    axes.grid(False)
    axes.grid(axis="y", color=_FOREGROUND_COLOR, alpha=0.14, linewidth=0.7)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(_FOREGROUND_COLOR)
    axes.set_title(chart.title, loc="left", y=1, fontsize=9.5, fontweight="bold", **_TEXT_OPTIONS)


def _add_layers(axes: Axes, layers: list[Layer]) -> list[Artist]:
    """Add an artist for each path of `layers` to `axes`, and return the artists."""
    return [
        axes.add_artist(_build_artist(layer, x, y, color))
        for layer in layers
        for x, y, color in zip(layer.x, layer.y, layer.colors, strict=True)
    ]


def _build_artist(layer: Layer, x: np.ndarray, y: np.ndarray, color: str) -> Artist:
    opacity = 0.3 if layer.is_background else 1.0
    size = layer.size * _POINTS_PER_PIXEL
    match layer.kind:
        case "area":
            fill_color = (color, layer.fill_opacity * opacity)
            vertices = np.column_stack([x, y])
            return Polygon(vertices, linewidth=size, zorder=2, facecolor=fill_color, edgecolor=(color, opacity))
        case "line":
            return Line2D(x, y, color=color, alpha=opacity, linewidth=size)
        case "dots":
            return Line2D(
                x, y, color=color, alpha=0.8 * opacity, linestyle="", marker="o", markersize=size, markeredgewidth=0
            )
