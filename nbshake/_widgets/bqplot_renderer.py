"""Render chart data with bqplot. A layer is one SVG path per color, which keeps brushing fast."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import bqplot
import ipywidgets as widgets
import numpy as np

from nbshake._reporting.chart_data import Axis, Chart, Layer, Range, compute_min_axis_width
from nbshake._widgets.output import build_widget_reference
from nbshake._widgets.widget_factory import WidgetFactory, observe_changes, suppress_callbacks

_MAX_SVG_REQUESTS = 200  # the front end may respond before it has rendered
_RIGHT_MARGIN = 16
_CHARACTER_WIDTH = 7.2  # pixels


def create_bqplot_probe(factory: WidgetFactory, on_rendered: Callable[[], None]) -> Any:
    """Return a hidden figure of one bar. `on_rendered` is called if the front end renders it."""
    register_widget = factory.register_widget
    scales = {dimension: register_widget(bqplot.LinearScale()) for dimension in "xy"}
    bar = register_widget(bqplot.Bars(x=[0], y=[1], scales=scales))
    layout = {"width": "200px", "height": "200px"}
    figure = register_widget(bqplot.Figure(marks=[bar], scale_x=scales["x"], scale_y=scales["y"], layout=layout))
    figure._view_count = 0
    request_count = 0
    is_pending = False

    def request_svg(*_: Any) -> None:
        nonlocal request_count, is_pending
        if figure._view_count and not is_pending and request_count < _MAX_SVG_REQUESTS:
            request_count += 1
            is_pending = True
            figure.get_svg_data(handle_svg)

    def handle_svg(svg: Any) -> None:
        nonlocal request_count, is_pending
        is_pending = False
        if b'class="bar"' in bytes(svg):
            request_count = _MAX_SVG_REQUESTS
            container.outputs = ()
            on_rendered()

    figure.observe(request_svg, "_view_count")
    figure.on_msg(request_svg)  # bqplot accepts no new request until its own handler has returned
    output = {"output_type": "display_data", "data": build_widget_reference(figure.model_id), "metadata": {}}
    # Inside an Output widget, a figure that fails to load does not stop the panel from rendering.
    container = register_widget(widgets.Output(outputs=(output,))).add_class("nbshake-probe")
    return container


class BqplotChart:
    """One bqplot figure, updated in place. With `on_brush`, it has an interval selector on the x axis."""

    def __init__(self, factory: WidgetFactory, key: str, on_brush: Callable[[Range | None], None] | None) -> None:
        self._factory = factory
        register_widget = factory.register_widget
        self._scales = {dimension: register_widget(bqplot.LinearScale(allow_padding=False)) for dimension in "xy"}
        style = {"tick_style": {"font-size": 11}}
        self._x_axis = register_widget(
            bqplot.Axis(scale=self._scales["x"], grid_lines="none", label_offset="32px", **style)
        )
        self._y_axis = register_widget(bqplot.Axis(scale=self._scales["y"], side="left", **style))
        self._y_axis.orientation = "vertical"  # bqplot 0.12 reads `orientation`, and 0.13 reads `side`
        self.brush = None
        if on_brush is not None:
            self.brush = register_widget(
                bqplot.interacts.BrushIntervalSelector(scale=self._scales["x"], color="#8a8f98")
            )
            observe_changes(self.brush, lambda endpoints: on_brush(_to_range(endpoints)), "selected")
        self.figure = register_widget(
            bqplot.Figure(
                axes=[self._x_axis, self._y_axis],
                interaction=self.brush,
                scale_x=self._scales["x"],
                scale_y=self._scales["y"],
                padding_y=0,
                min_aspect_ratio=0.01,
                max_aspect_ratio=100,
                background_style={"fill": "none"},
                title_style={"font-size": "13px", "font-weight": "600"},
            )
        )
        self.figure.add_class(f"nbshake-chart-{key.split()[0].lower()}")
        self._marks: list[Any] = []
        self._layout_key: tuple[Chart, int, int] | None = None

    def update(self, chart: Chart, height: int, selected_range: Range | None) -> None:
        """Show `chart`. Only changed traits are sent to the front end."""
        while len(self._marks) < len(chart.layers):
            self._marks.append(self._factory.register_widget(bqplot.Lines(scales=self._scales, apply_clip=False)))
        for mark, layer in zip(self._marks, chart.layers, strict=False):
            _update_mark(mark, layer)
        # Most brush moves change only the layers.
        if (layout_key := (replace(chart, layers=[]), len(chart.layers), height)) != self._layout_key:
            self._update_layout(chart, height)
            self._layout_key = layout_key
        if self.brush is not None and _to_range(self.brush.selected) != selected_range:
            with suppress_callbacks():
                self.brush.selected = None if selected_range is None else np.array(selected_range)

    def _update_layout(self, chart: Chart, height: int) -> None:
        _update_axis(self._x_axis, chart.x)
        _update_axis(self._y_axis, chart.y)
        self._y_axis.label_offset = f"{chart.left_margin - 14}px"
        layout = self.figure.layout
        with self.figure.hold_sync(), layout.hold_sync():
            self.figure.marks = self._marks[: len(chart.layers)]
            self.figure.title = chart.title
            self.figure.fig_margin = {"top": 28, "bottom": 42, "left": chart.left_margin, "right": _RIGHT_MARGIN}
            layout.height = f"{height}px"
            layout.width = "auto"
            layout.flex = "1 1 0"
            layout.min_width = f"min({_compute_min_width(chart)}px, 100%)"


def _compute_min_width(chart: Chart) -> int:
    """Return the width in pixels below which text would overlap or be clipped, so that the row wraps instead."""
    text_width = _CHARACTER_WIDTH * max(len(chart.title), len(chart.x.label))
    plot_width = max(114, text_width - _RIGHT_MARGIN, compute_min_axis_width(chart.x, _CHARACTER_WIDTH))
    return round(chart.left_margin + plot_width + _RIGHT_MARGIN)


def _to_range(endpoints: Any) -> Range | None:
    return None if endpoints is None or len(endpoints) < 2 else (float(min(endpoints)), float(max(endpoints)))


def _set_changed_arrays(widget: Any, **arrays: np.ndarray) -> None:
    for name, values in arrays.items():
        current_values = getattr(widget, name)
        if current_values is None or not np.array_equal(current_values, values.squeeze(), equal_nan=True):
            setattr(widget, name, values)


def _update_axis(widget: Any, axis: Axis) -> None:
    tick_labels = {np.format_float_positional(value, trim="-"): label for value, label in axis.ticks.items()}
    has_new_labels = tick_labels != widget.tick_labels
    with widget.scale.hold_sync():
        widget.scale.min, widget.scale.max = map(float, axis.limits)
    with widget.hold_sync():
        _set_changed_arrays(widget, tick_values=np.array(list(axis.ticks)))
        widget.label = axis.label
        widget.tick_labels = tick_labels
    if has_new_labels:  # a redraw that the front end has queued would restore the old labels, so queue a newer one
        widget.num_ticks = 101 if widget.num_ticks == 100 else 100


def _update_mark(mark: Any, layer: Layer) -> None:
    x = np.asarray(layer.x, float)
    y = np.asarray(layer.y, float)
    opacity = 1.0
    if layer.kind == "dots":  # a point between two NaNs is a zero-length path, which a round line cap renders as a dot
        y = np.stack([np.where(np.isnan(x), np.nan, y), np.full_like(y, np.nan)], axis=2).reshape(len(y), -1)
        x = np.repeat(np.nan_to_num(x), 2, axis=1)
        opacity = 0.8
    if layer.is_background:
        opacity = 0.3
    with mark.hold_sync():
        _set_changed_arrays(mark, x=x, y=y)
        mark.colors = mark.fill_colors = list(layer.colors)
        mark.fill = "inside" if layer.kind == "area" else "none"
        mark.stroke_width = layer.size
        mark.opacities = [opacity] * len(layer.colors)
        mark.fill_opacities = [layer.fill_opacity] * len(layer.colors)
