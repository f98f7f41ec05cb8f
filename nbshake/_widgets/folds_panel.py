"""The panel for `Folds`: a fold selector, and a button that writes the fold column."""

from typing import Any

import ipywidgets as widgets

from nbshake._commands.command import Invocation, MagicCommand
from nbshake._commands.fold_creation import store_folds
from nbshake._diagnostics import DiagnosticKind, InputError, format_value
from nbshake._reporting import html
from nbshake._widgets.panel import Panel
from nbshake._widgets.widget_factory import observe_changes, set_visible, suppress_callbacks

_ALL_FOLDS = "all"
_BAR_HALF_WIDTH = 0.45


class FoldsPanel(Panel):
    __doc__ = Panel.__doc__

    def _create_content(self) -> list[Any]:
        factory = self._factory
        self._fold_selector = widgets.Dropdown()
        observe_changes(self._fold_selector, self._on_fold_change)
        self._charts = self._create_linked_charts(factory.create_field("fold", "Show fold", self._fold_selector, 60))
        self._charts.on_rendered = self._synchronize_fold_selector

        self._confirmation_text = factory.create_html()
        self._confirmation_row = factory.create_row(
            self._confirmation_text,
            factory.create_button("Overwrite", lambda: self._write_column(overwrite=True), button_style="warning"),
            factory.create_button("Keep it", self._hide_confirmation),
            display="none",
            align_items="center",
        )

        self._column_name_input = widgets.Text("fold")
        observe_changes(self._column_name_input, lambda _: self._hide_confirmation())
        self._write_status = factory.create_html()
        write_row = factory.create_row(
            factory.create_field("to", "Fold column", self._column_name_input, 60),
            factory.create_button("Write to the frame", self._write_column, button_style="primary"),
            self._write_status,
            align_items="flex-end",
        )
        set_visible(write_row, self._pending_command is not None)
        self._write_row = write_row
        return [self._charts.widget, write_row, self._confirmation_row]

    def _render_result(self, png: bytes | None) -> dict[str, str]:
        fold_choices = [(str(label), index) for index, label in enumerate(self.result.plan.labels)]
        with suppress_callbacks():
            self._fold_selector.options = [(_ALL_FOLDS, _ALL_FOLDS), *fold_choices]
        set_visible(
            self._write_row, self._pending_command is not None and self.result.has_fold_column and not self._has_leak
        )
        legend = super()._render_result(png)
        tokens = self._completed_command.tokens.get("to") if self._completed_command else None
        status = html.render_line(f"Written to {html.escape_text(format_value(tokens[0]))}.") if tokens else ""
        self._write_status.value = status
        return legend

    @property
    def _has_leak(self) -> bool:
        return any(diagnostic.kind is DiagnosticKind.LEAK for diagnostic in self.result.diagnostics)

    def _set_stale(self, is_stale: bool) -> None:
        super()._set_stale(is_stale)
        if is_stale:
            self._write_status.value = ""
            self._hide_confirmation()

    def _on_fold_change(self, fold_index: Any) -> None:
        if fold_index == _ALL_FOLDS:
            self.select(folds=None)
        else:
            self.select(folds=(fold_index - _BAR_HALF_WIDTH, fold_index + _BAR_HALF_WIDTH))

    def _synchronize_fold_selector(self) -> None:
        low, high = self._charts.ranges.get("folds", (0, -1))
        selected_indices = [index for _, index in self._fold_selector.options[1:] if low <= index <= high]
        with suppress_callbacks():
            self._fold_selector.value = selected_indices[0] if len(selected_indices) == 1 else _ALL_FOLDS

    def _hide_confirmation(self) -> None:
        set_visible(self._confirmation_row, False)

    def _write_column(self, overwrite: bool = False) -> None:
        """Make the folds that the form shows from the current frame, which may have been sorted or filtered since."""
        command = self._pending_command
        assert command is not None
        name = self._column_name_input.value.strip() or "fold"
        try:
            needs_confirmation = not overwrite and command.load_table(self._scope).find_column(name) is not None
        except InputError as error:
            self._report_error(error)
            return
        if needs_confirmation:
            text = f"{command.data} already has a column {format_value(name)}."
            self._confirmation_text.value = html.render_line(html.escape_text(text))
            set_visible(self._confirmation_row, True)
        else:
            with self._update_lock:
                self._submit_pending_command(lambda: self._store_result(command.with_options(to=[name])))
                self._write_status.value = html.render_line("Not written yet.")  # it stays if the settings fail

    def _store_result(self, command: MagicCommand) -> None:
        """Write `result` to the `--to` column. This runs under the lock, so a superseded task never writes."""
        if self._has_leak:
            raise InputError("These folds leak, so they were not written.")  # the button's row is hidden by now
        invocation = Invocation(command, self._scope)
        try:
            table, arguments = invocation.resolve_inputs()
            self.result.check_rows(table.source)
            store_folds(invocation, table, arguments, self.result)
        except InputError:
            self._write_status.value = html.render_warning("Not written. The reason is in the form below.")
            raise
        self._set_result(command, self.result, self._mime_bundle)
