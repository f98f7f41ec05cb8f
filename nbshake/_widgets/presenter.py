"""The entry points through which results and magics display themselves.

Each function imports only what it needs: `repr` loads no Matplotlib, and a batch run loads no ipywidgets.
"""

from typing import TYPE_CHECKING

from nbshake._result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from nbshake._commands.command import MagicCommand
    from nbshake._commands.variables import Namespace
    from nbshake._widgets.output import StaticOutput
    from nbshake._widgets.panel import Panel


def format_text(result: Result) -> str:
    from nbshake._reporting.views import build_report

    return build_report(result).format_text()


def render_html(result: Result) -> str:
    from nbshake._reporting.static_output import build_mime_bundle

    return build_mime_bundle(result)["text/html"]


def build_figure(result: Result) -> "Figure":
    from nbshake._reporting import static_output

    return static_output.build_figure(result)


def display_result(result: Result) -> None:
    """Display the static output, and then a panel if the front end supports widgets."""
    from nbshake._reporting.static_output import build_mime_bundle
    from nbshake._widgets.output import StaticOutput, supports_widgets

    has_panel = supports_widgets()
    output = StaticOutput(build_mime_bundle(result), has_panel=has_panel)
    if has_panel:
        build_panel(result, output).replace_static_output(output)


def get_panel(result: Result) -> "Panel":
    """Return the panel that displays `result`, or else a new one."""
    from nbshake._widgets.open_panels import find_displayed_panel

    return find_displayed_panel(result) or build_panel(result)


def build_panel(result: Result, output: "StaticOutput | None" = None) -> "Panel":
    """Build the panel for `result`. The image of `output`, its static output, is reused."""
    from IPython import get_ipython

    from nbshake._commands.command_builder import build_command
    from nbshake._widgets.open_panels import register_panel
    from nbshake._widgets.panel_classes import get_panel_class

    command, scope = build_command(result, getattr(get_ipython(), "user_ns", {}))
    mime_bundle = None if output is None else output.mime_bundle
    panel = get_panel_class(type(result).__name__)(command, scope, result, mime_bundle)
    register_panel(panel, fallback_cell_id=None if output is None else getattr(result, "reading", None))
    return panel


def open_form(command: "MagicCommand", scope: "Namespace") -> "Panel":
    """Build a panel with inferred options in its form, and start executing them."""
    from nbshake._widgets.form_defaults import infer_options
    from nbshake._widgets.open_panels import register_panel
    from nbshake._widgets.panel_classes import get_panel_class

    panel = get_panel_class(command.specification.result_type_name)(infer_options(command, scope), scope)
    register_panel(panel, fallback_cell_id=command.line)
    return panel
