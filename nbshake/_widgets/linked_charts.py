"""Charts that share a selection: a Matplotlib image with sliders, or bqplot once the front end can render it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import ipywidgets as widgets

from nbshake._reporting import html
from nbshake._reporting.chart_data import Chart, Range, Ranges, ViewState
from nbshake._reporting.matplotlib_renderer import FIGURE_WIDTH, CachedRenderer, compute_row_height
from nbshake._widgets.bqplot_renderer import BqplotChart
from nbshake._widgets.widget_factory import WidgetFactory, observe_changes, set_visible, suppress_callbacks

_SLIDER_STEP_COUNT = 200


class LinkedCharts:
    """Renders a view's state for the selected `ranges`, and calls `on_rendered` after each rendering."""

    def __init__(self, factory: WidgetFactory, lock: AbstractContextManager[object], *controls: Any) -> None:
        self.ranges: Ranges = {}
        self.view_state = ViewState([])
        self.on_rendered: Callable[[], object] = lambda: None
        self.bqplot_charts: dict[str, BqplotChart] = {}
        self._factory = factory
        self._lock = lock
        self._uses_bqplot = False
        self._build_view_state: Callable[[Ranges], ViewState] | None = None
        self._image_renderer = CachedRenderer()
        self._sliders: dict[str, Any] = {}
        self._slider_fields: dict[str, Any] = {}
        self._chart_rows: list[Any] = []
        self._image = factory.register_widget(
            widgets.Image(format="png", layout={"width": "100%", "max_width": f"{FIGURE_WIDTH}px"})
        )
        self._legend = factory.create_html()
        self._table = factory.create_html()
        self._slider_row = factory.create_row()
        self._caption = factory.create_html().add_class("nbshake-caption")
        self._clear_button = factory.create_button("Clear selection", self.clear_selection)
        self._chart_area = factory.create_column()
        caption_row = factory.create_row(self._caption, self._clear_button, align_items="center", min_height="32px")
        self.widget = factory.create_column(
            factory.create_row(*controls), self._legend, self._chart_area, caption_row, self._table
        )

    def set_view(self, build_view_state: Callable[[Ranges], ViewState], png: bytes | None = None) -> None:
        """Render a new view with no selection. `png` is its image, if that is already rendered."""
        with self._lock:
            self._build_view_state = build_view_state
            self.ranges = {}
            self._render(png)

    def select_range(self, key: str, selected_range: Range | None) -> None:
        with self._lock:
            self.ranges = {name: value for name, value in (self.ranges | {key: selected_range}).items() if value}
            self._render()

    def clear_selection(self) -> None:
        with self._lock:
            self.ranges = {}
            self._render()

    def enable_bqplot(self) -> None:
        with self._lock:
            self._uses_bqplot = True
            self._render()

    @property
    def selectable_charts(self) -> list[Chart]:
        return [chart for row in self.view_state.chart_rows for chart in row if chart.brush_label]

    def _render(self, png: bytes | None = None) -> None:
        if self._build_view_state is None:
            return
        state = self.view_state = self._build_view_state(self.ranges)
        if self._uses_bqplot:
            self._render_with_bqplot(state)
        else:
            self._image.value = png or self._image_renderer.render_png(state)
            self._slider_row.children = [self._update_slider(chart) for chart in self.selectable_charts]
            self._chart_area.children = [self._slider_row, self._image]
        caption = state.caption
        if self.selectable_charts and not self.ranges:
            *other_titles, last_title = (f"“{chart.title}”" for chart in self.selectable_charts)
            titles = f"{', '.join(other_titles)} or {last_title}" if other_titles else last_title
            caption += f" Drag across {titles} to select." if self._uses_bqplot else " Move a slider to select."
        self._caption.value = html.render_line(html.escape_text(caption))
        self._table.value = "" if state.table is None else html.render_table(state.table, state.legend, state.tooltips)
        set_visible(self._clear_button, bool(self.ranges))
        self.on_rendered()

    def _render_with_bqplot(self, state: ViewState) -> None:
        while len(self._chart_rows) < len(state.chart_rows):
            self._chart_rows.append(self._factory.create_row())
        for container, charts in zip(self._chart_rows, state.chart_rows, strict=False):
            container.children = [self._update_figure(chart, compute_row_height(charts)) for chart in charts]
        self._chart_area.children = self._chart_rows[: len(state.chart_rows)]
        self._legend.value = html.render_legend(state.legend)

    def _update_figure(self, chart: Chart, height: int) -> Any:
        if chart.key not in self.bqplot_charts:
            on_brush = partial(self.select_range, chart.key) if chart.brush_label else None
            self.bqplot_charts[chart.key] = BqplotChart(self._factory, chart.key, on_brush)
        self.bqplot_charts[chart.key].update(chart, height, self.ranges.get(chart.key))
        return self.bqplot_charts[chart.key].figure

    def _update_slider(self, chart: Chart) -> Any:
        if chart.key not in self._sliders:
            slider = self._sliders[chart.key] = widgets.FloatRangeSlider(readout=False)
            label = f"Select by {chart.brush_label}"
            self._slider_fields[chart.key] = self._factory.create_field(f"slider-{chart.key}", label, slider, 180)
            observe_changes(slider, partial(self._on_slider_change, chart.key))
        slider = self._sliders[chart.key]
        low, high = chart.x.limits
        with suppress_callbacks(), slider.hold_sync():
            if (slider.min, slider.max) != (low, high):
                slider.min = min(low, slider.min)  # ipywidgets requires min <= max after every assignment
                slider.max = high
                slider.min = low
                slider.step = (high - low) / _SLIDER_STEP_COUNT
            slider.value = self.ranges.get(chart.key, (low, high))
        return self._slider_fields[chart.key]

    def _on_slider_change(self, key: str, selected_range: Range) -> None:
        slider = self._sliders[key]
        low, high = selected_range
        is_full_range = low < slider.min + slider.step / 2 and high > slider.max - slider.step / 2
        self.select_range(key, None if is_full_range else selected_range)
