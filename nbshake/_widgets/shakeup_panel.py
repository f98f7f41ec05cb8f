"""The panel for `Shakeup`: tabs, model selectors, and inputs for observed public scores."""

from functools import partial
from typing import Any

import ipywidgets as widgets
import numpy as np

from nbshake._commands.execution import execute_command
from nbshake._data.encoding import normalize_key
from nbshake._reporting.chart_data import COLORS
from nbshake._reporting.shakeup_view import ShakeupView, add_key_models, assign_colors, rank_models
from nbshake._shakeup.result import Shakeup
from nbshake._widgets.checklist import Checklist
from nbshake._widgets.control_styles import create_control_stylesheet
from nbshake._widgets.panel import Panel
from nbshake._widgets.public_scores import PublicScoreTable
from nbshake._widgets.widget_factory import observe_changes, set_visible, suppress_callbacks

_RUNS_TAB = "Runs"
_SAMPLING_TAB = "Random or stratified"
_LABELS_TAB = "Labels"


class ShakeupPanel(Panel):
    __doc__ = Panel.__doc__

    _view: ShakeupView

    def _create_content(self) -> list[Any]:
        factory = self._factory
        self._comparison_result: Shakeup | None = None  # the same command with stratification toggled
        self._tab_selector = factory.register_widget(widgets.ToggleButtons(style={"button_width": "auto"}))
        self._tab_selector.add_class("nbshake-tab")
        self._model_selector = Checklist(factory, max_count=len(COLORS))
        self._focus_selector = widgets.Dropdown()
        observe_changes(self._tab_selector, lambda _: self._show_selected_tab())
        observe_changes(self._model_selector, lambda _: self._on_model_selection_change())
        observe_changes(self._focus_selector, lambda _: self._on_model_selection_change())
        self._model_field = factory.create_field("models", f"Draw (up to {len(COLORS)})", self._model_selector, 120)
        self._focus_field = factory.create_field("focus", "Select by the scores of", self._focus_selector, 120)
        self._run_charts = self._create_linked_charts()
        self._secondary_charts = self._create_linked_charts()
        self._score_table = PublicScoreTable(factory, partial(self._set_option, "seen"))
        selector_row = factory.create_row(
            self._tab_selector, self._focus_field, self._model_field, align_items="flex-start", margin="8px 0"
        )
        self._tab_selector.layout.margin = "23px 2px 0"  # the height of the fields' labels
        return [
            create_control_stylesheet(factory),
            self._score_table.widget,
            selector_row,
            self._run_charts.widget,
            self._secondary_charts.widget,
        ]

    def _render_result(self, png: bytes | None) -> dict[str, str]:
        result = self.result
        view = ShakeupView(result)
        if hasattr(self, "_view") and self._view.result.models == result.models:
            colors = add_key_models(result, self._view.colors)
            if colors != view.colors:  # `png` shows the default models and colors
                png = None
            view = ShakeupView(result, colors, self._view.focus_index)
        tabs = [_RUNS_TAB]
        if self._completed_command is not None and result.by_period is None:  # periods cannot be stratified
            tabs.append(_SAMPLING_TAB)
        if result.by_label is not None:
            tabs.append(_LABELS_TAB)
        with suppress_callbacks():
            self._model_selector.set_options({index: str(result.models[index]) for index in rank_models(result)})
            if tuple(tabs) != self._tab_selector.options:
                self._tab_selector.options = tabs
                self._tab_selector.value = _RUNS_TAB
        set_visible(self._model_field, len(result.cv) > 3)
        set_visible(self._focus_field, len(result.cv) > 1)
        self._comparison_result = None
        self._set_view(view, png)
        self._update_score_table()
        return dict(view.legend)

    def _on_model_selection_change(self) -> None:
        with self._update_lock:
            indices = self._model_selector.value or [self._view.focus_index]  # the charts need at least one model
            colors = assign_colors(self.result, indices, self._view.colors)
            self._set_view(ShakeupView(self.result, colors, self._focus_selector.value))
            self._render_report(self._view.legend)

    def _set_view(self, view: ShakeupView, png: bytes | None = None) -> None:
        self._view = view
        with suppress_callbacks():
            self._model_selector.value = tuple(view.model_indices)
            self._focus_selector.options = [(str(self.result.models[index]), index) for index in view.model_indices]
            self._focus_selector.value = view.focus_index
        self._run_charts.set_view(view.build_view_state, png)
        self._show_selected_tab()

    def _show_selected_tab(self) -> None:
        tab = self._tab_selector.value
        has_comparison = self._comparison_result is not None
        set_visible(self._run_charts.widget, tab == _RUNS_TAB)
        set_visible(self._secondary_charts.widget, tab == _LABELS_TAB or (tab == _SAMPLING_TAB and has_comparison))
        if tab == _LABELS_TAB:
            self._secondary_charts.set_view(self._view.build_label_view_state)
        elif tab == _SAMPLING_TAB:
            self._show_sampling_comparison()

    def _show_sampling_comparison(self) -> None:
        command = self._completed_command
        assert command is not None
        is_stratified = "stratify" in command.tokens
        if self._comparison_result is not None:
            random_result = self._comparison_result if is_stratified else self.result
            stratified_result = self.result if is_stratified else self._comparison_result
            view_state = self._view.build_sampling_view_state(random_result, stratified_result)
            self._secondary_charts.set_view(lambda _: view_state)
        elif not self._is_stale:  # otherwise, rendering the pending result calls this method again
            toggled_command = (
                command.without_options("stratify") if is_stratified else command.with_options(stratify=[])
            )
            # Both commands are executed, because the data or a variable may have changed since `result`.
            self._worker.submit(
                lambda: [execute_command(side, self._scope) for side in (command, toggled_command)],
                self._set_comparison_results,
            )

    def _set_comparison_results(self, results: list[Shakeup]) -> None:
        current_result, comparison_result = results
        if not current_result.scores.equals(self.result.scores):
            self._set_result(self._completed_command, current_result, None)
            self._worker.cancel("The data has changed, so the whole result was recomputed.")
        self._comparison_result = comparison_result
        self._show_selected_tab()

    def _update_score_table(self) -> None:
        """List the models by CV score, an order that typing a public score does not change."""
        result = self.result
        command = self._pending_command
        set_visible(self._score_table.widget, self.form is not None and result.method == "forecast")
        if self.form is None or command is None:
            return
        self.form.attach_field("seen", self._score_table)
        order = np.argsort(-result.sign * result.cv.to_numpy(), kind="stable")
        self._score_table.set_models([normalize_key(result.models[index]) for index in order])
        tokens = command.tokens.get("seen", [])
        if any("=" not in token for token in tokens):  # a variable holds the scores
            tokens = [f"{normalize_key(model)}={score}" for model, score in result.seen.items()]
        self._score_table.set_tokens(tokens)
