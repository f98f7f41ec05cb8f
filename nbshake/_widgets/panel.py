"""The base panel: a report, linked charts, a form, and the magic line that reproduces the result."""

import threading
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from typing import Any, Self
from weakref import WeakSet

import ipywidgets as widgets
from IPython.display import display

from nbshake._commands.command import MagicCommand
from nbshake._commands.command_builder import find_undefined_names
from nbshake._commands.execution import execute_command
from nbshake._commands.option import Kind
from nbshake._commands.variables import Namespace
from nbshake._diagnostics import InputError
from nbshake._reporting import html
from nbshake._reporting.static_output import build_mime_bundle
from nbshake._reporting.views import build_report, get_view_class
from nbshake._result import Result, ResultHolder
from nbshake._typing import IntArray
from nbshake._widgets.bqplot_renderer import create_bqplot_probe
from nbshake._widgets.form import Form
from nbshake._widgets.linked_charts import LinkedCharts
from nbshake._widgets.open_panels import Execution, get_current_execution, unregister_panel
from nbshake._widgets.output import (
    DISCONNECTED_PANEL,
    UNSAVED_NOTICE_CLASS,
    MimeBundle,
    StaticOutput,
    build_widget_reference,
    supports_widgets,
)
from nbshake._widgets.widget_factory import WidgetFactory, set_visible
from nbshake._widgets.worker import BackgroundWorker

_CSS = """
.nbshake { max-width: 980px; }
.nbshake .widget-html-content { line-height: 1.45; min-width: 0; color: var(--jp-content-font-color1, inherit); }
.nbshake .nbshake-label { height: auto; margin: 6px 2px 0; font-size: 0.9em; opacity: 0.8; }
.nbshake .nbshake-probe { position: absolute; visibility: hidden; height: 0; width: 200px; overflow: hidden; }
.nbshake .nbshake-line code { user-select: all; white-space: pre-wrap; display: block; padding: 6px 8px;
  background: rgba(138, 143, 152, 0.14); border-radius: 3px; }
.nbshake .bqplot .line { stroke-linecap: round; stroke-linejoin: round; }
.nbshake .bqplot .axis .tick line { stroke: rgba(138, 143, 152, 0.25) !important; }
.nbshake .bqplot .axis .domain { stroke: none !important; }
.nbshake .bqplot :is(.axislabel, .mainheading) { fill: var(--jp-content-font-color1, #777d87) !important; }
.nbshake .bqplot .axislabel { font-size: 12px !important; }
.nbshake .bqplot .mainheading { translate: 0 -6px; }
.nbshake .widget-hslider { margin: 0 10px; }
.nbshake .bqplot .toolbar_div { display: none !important; }
.nbshake .nbshake-stale > :not(.nbshake-seen) { opacity: 0.45; transition: opacity 0.2s 0.3s; }
"""
_HIDING_CSS = f"{DISCONNECTED_PANEL} {{ display: none !important; }} .{UNSAVED_NOTICE_CLASS} {{ display: none; }}"
_STALE_NOTICE = "The dimmed result above belongs to the previous settings."
_UNSAVED_NOTICE = (
    "The page was reloaded, so saving or exporting the notebook keeps an earlier result. To keep this one, copy the "
    "line below into the cell, and run the cell again."
)


def _list_public_attributes(result_type: type[Result]) -> set[str]:
    names = [*dir(result_type), *(field.name for field in fields(result_type))]
    return {name for name in names if not name.startswith("_")}


class Panel(widgets.VBox, ResultHolder):
    """An interactive view of a result, with a form that recomputes it in the background.

    `result.panel()` returns one, and so does a magic that is given no options. A panel stands for the result of the
    settings that its form shows: it has that result's attributes, and is accepted in its place. Such a use waits for
    the computation, and raises `InputError` if the settings have no result.

    Attributes
    ----------
    result : Folds, Blend, Shakeup or None
        The latest completed result, or None before the first.
    selection : ndarray of int
        The selected runs of a shake-up, or row positions of folds. All of them if no range is selected.
    line : str
        The magic line that reproduces `result`.

    Examples
    --------
    >>> import nbshake, pandas as pd
    >>> panel = nbshake.make_folds(pd.DataFrame({"y": [0, 1] * 10}), stratify="y").panel()
    >>> panel.result.get_n_splits()
    5
    >>> panel.close()
    """

    def __init__(
        self,
        command: MagicCommand | None,
        scope: Namespace,
        result: Result | None = None,
        mime_bundle: MimeBundle | None = None,
    ) -> None:
        self._factory = factory = WidgetFactory()
        self._update_lock = threading.RLock()
        super().__init__()
        factory.register_widget(self.add_class("nbshake"))
        self.result: Any = None
        self._scope = scope
        self._pending_command = command
        self._completed_command = command
        self._is_stale = False  # whether the form shows other settings than those of `result`
        self._past_results: WeakSet[Result] = WeakSet()
        self._static_outputs: dict[StaticOutput, Execution] = {}
        self._mime_bundle: MimeBundle = {}
        self._worker = BackgroundWorker(factory, self._update_lock)
        self._stylesheet = factory.create_html()
        self._header = factory.create_html()
        self._footer = factory.create_html()
        self._line_html = factory.create_html().add_class("nbshake-line")
        self._linked_charts: list[LinkedCharts] = []
        self._body = factory.create_column(self._header, *self._create_content(), self._footer, display="none")
        self.form: Form | None = None
        form_widgets = []
        if command is not None:  # an unpickled result has no data to execute on
            self.form = Form(factory, command.specification, self._set_option)
            self._worker.show_error_at_control = self.form.show_error
            reread_button = factory.create_button("Reread the data", self.reread)
            form_widgets = [self.form.widget, factory.create_row(reread_button, margin="6px 0 0 0")]
        self._stale_notice = factory.create_html()
        unsaved_markup = f'<div class="{UNSAVED_NOTICE_CLASS}">{html.render_warning(_UNSAVED_NOTICE)}</div>'
        notices = [self._worker.widget, self._stale_notice, factory.create_html(unsaved_markup)]
        sections = [self._body, factory.create_column(*form_widgets, *notices, self._line_html)]
        self.children = [self._stylesheet, *sections, create_bqplot_probe(factory, self._enable_bqplot)]
        self._update_stylesheet()
        if result is None:
            self.reread()
        else:
            self._set_result(command, result, mime_bundle)
            with suppress(InputError):  # DATA was deleted, which the next execution reports
                self._populate_form()

    def __getattr__(self, name: str) -> Any:
        """Forward the result's attributes. Probes for other names, as by a variable inspector, must not block."""
        if name.startswith("_") or name not in self._list_result_attributes():
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self._get_current_result(), name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._list_result_attributes()})

    def panel(self) -> Self:
        """Return this panel, as `panel()` of its result does."""
        return self

    def has_displayed(self, result: Result) -> bool:
        """Whether the panel is on screen, and `result` is its current or an earlier result."""
        return bool(self._static_outputs) and result in self._past_results

    @property
    def selection(self) -> IntArray:
        return self._linked_charts[0].view_state.selection

    @property
    def line(self) -> str:
        if self._completed_command is None:
            return ""
        undefined_names = find_undefined_names(self._completed_command, self._scope)
        comment = f"  # first define {', '.join(undefined_names)}" if undefined_names else ""
        return self._completed_command.line + comment

    def select(self, **ranges: tuple[float, float] | None) -> None:
        """Select a range on one or more charts, as dragging across them does.

        Parameters
        ----------
        **ranges : (float, float) or None
            The interval for each chart, as in `public=(0.55, 0.6)`. None clears that chart's range.

        Raises
        ------
        InputError
            If a keyword is not a selectable chart. The message lists the valid ones.
        """
        charts = self._linked_charts[0]
        for key, bounds in ranges.items():
            valid_keys = [chart.key for chart in charts.selectable_charts]
            if key not in valid_keys:
                raise InputError(f"There is no selectable chart {key!r}. Choose from {', '.join(valid_keys)}.")
            charts.select_range(key, bounds and (float(min(bounds)), float(max(bounds))))

    def wait(self, timeout: float | None = None) -> Any:
        """Block until the background computation ends.

        Parameters
        ----------
        timeout : float, optional
            The maximum time to block, in seconds. By default there is no limit.

        Returns
        -------
        Folds, Blend, Shakeup or None
            `result`. After a timeout or an error, this is the previous result.
        """
        self._worker.wait(timeout)
        return self.result

    def reread(self) -> None:
        """Read the current DATA and variables, and recompute the result in the background."""
        try:
            self._populate_form()
        except InputError as error:
            self._report_error(error)
        else:
            self._submit_pending_command()

    def close(self) -> None:
        """Cancel the background computation and release the widgets. The static output becomes visible again."""
        if self.comm is not None:
            with self._update_lock:
                self._worker.cancel()
                unregister_panel(self)
                self._static_outputs.clear()
                self._factory.close()

    def replace_static_output(self, output: StaticOutput) -> None:
        """Display the panel, and hide `output` while the panel is open."""
        execution = get_current_execution()
        with self._update_lock:
            outputs = self._static_outputs.items()
            self._static_outputs = {kept: origin for kept, origin in outputs if not execution.supersedes(origin)}
            self._static_outputs[output] = execution
            self._update_stylesheet()
        display(build_widget_reference(self.model_id) | {"text/plain": ""}, raw=True)

    def _ipython_display_(self, **_: Any) -> None:
        is_interactive = supports_widgets() and self.comm is not None
        if not is_interactive:
            self.wait()
        with self._update_lock:
            output = StaticOutput(self._build_static_bundle(), has_panel=is_interactive)
            if is_interactive:
                self.replace_static_output(output)

    def _list_result_attributes(self) -> set[str]:
        attributes = vars(self)  # traitlets reads attributes before `__init__` has set these
        if (result := attributes.get("result")) is not None:
            return _list_public_attributes(type(result))
        if (command := attributes.get("_pending_command")) is None:
            return set()
        result_types = {result_type.__name__: result_type for result_type in Result.__subclasses__()}
        return _list_public_attributes(result_types[command.specification.result_type_name])

    def _get_current_result(self) -> Any:
        if self._worker.is_current_thread:
            raise InputError("A form's result cannot be an input of the same form.")
        self.wait()
        if self._is_stale:
            reason = f" It shows: {self._worker.status_text}" if self._worker.status_text else ""
            raise InputError(f"The form has no result for its current settings, so complete or correct it.{reason}")
        return self.result

    def _create_content(self) -> list[Any]:
        """Create the widgets between the report's header and footer. Subclasses add their controls here."""
        return [self._create_linked_charts().widget]

    def _render_result(self, png: bytes | None) -> dict[str, str]:
        """Render `result`, whose image may be given as `png`, and return the color of each legend entry."""
        self._linked_charts[0].set_view(get_view_class(self.result)(self.result).build_view_state, png)
        return {}

    def _create_linked_charts(self, *controls: Any) -> LinkedCharts:
        """Create a set of charts. `selection` and `select` refer to the first set."""
        self._linked_charts.append(LinkedCharts(self._factory, self._update_lock, *controls))
        return self._linked_charts[-1]

    def _enable_bqplot(self) -> None:
        for charts in self._linked_charts:
            charts.enable_bqplot()

    def _update_stylesheet(self) -> None:
        output_rules = "".join(output.build_panel_css() for output in self._static_outputs)
        self._stylesheet.value = f"<style>{_CSS}{_HIDING_CSS}{output_rules}</style>"

    def _build_static_bundle(self) -> MimeBundle:
        if self.result is None:
            text = f"No result yet. Fill in the form, or complete this line: {self.line}"
            return {"text/plain": text, "text/html": html.render_note(text)}
        self._mime_bundle = self._mime_bundle or build_mime_bundle(self.result)
        return self._mime_bundle | {"text/html": self._mime_bundle["text/html"] + html.render_note(self.line)}

    def _populate_form(self) -> None:
        command = self._pending_command
        if self.form is not None and command is not None:
            self.form.populate(command, command.load_unfiltered_table(self._scope), self._scope)

    def _set_option(self, name: str, tokens: list[str] | None) -> None:
        command = self._pending_command
        assert command is not None
        assert self.form is not None
        self._pending_command = self.form.apply_edit(command, name, tokens)
        self._submit_pending_command()

    def _set_stale(self, is_stale: bool) -> None:
        self._is_stale = is_stale
        (self._body.add_class if is_stale else self._body.remove_class)("nbshake-stale")
        self._stale_notice.value = html.render_note(_STALE_NOTICE if is_stale and self.result is not None else "")

    def _report_error(self, error: InputError) -> None:
        with self._update_lock:
            self._set_stale(True)
            self._worker.report_error(error)

    def _submit_pending_command(self, on_result: Callable[[], object] = lambda: None) -> None:
        """Omit output options such as `--to`: editing the form must not modify the user's data."""
        command = self._pending_command
        assert command is not None
        output_names = [option.name for option in command.specification.options if option.kind is Kind.NAME]
        with self._update_lock:
            self._set_stale(True)
            self._submit_command(command.without_options(*output_names), on_result)

    def _submit_command(self, command: MagicCommand, on_result: Callable[[], object]) -> None:
        assert self.form is not None
        if prompt := self.form.prompt_for_missing_input(command):
            self._worker.cancel(prompt)
            return

        def compute_result() -> tuple[Result, MimeBundle]:
            result = execute_command(command, self._scope)
            assert result is not None
            return result, build_mime_bundle(result)

        def accept_result(outputs: tuple[Result, MimeBundle]) -> None:
            self._set_stale(False)
            self._set_result(command, *outputs)
            on_result()

        self._worker.submit(compute_result, accept_result)

    def _set_result(self, command: MagicCommand | None, result: Result, mime_bundle: MimeBundle | None) -> None:
        with self._update_lock:
            self.result = result
            self._past_results.add(result)
            self._completed_command = command
            self._mime_bundle = mime_bundle or {}
            png = b64decode(mime_bundle["image/png"]) if mime_bundle else None
            self._render_report(self._render_result(png))
            self._line_html.value = html.render_line(f"<code>{html.escape_text(self.line)}</code>") if command else ""
            set_visible(self._body, True)
            for output in self._static_outputs:
                output.update(self._build_static_bundle())
            self._update_stylesheet()

    def _render_report(self, legend: dict[str, str]) -> None:
        report = build_report(self.result)
        self._header.value = html.render_header(report, legend)
        self._footer.value = html.render_footer(report)
