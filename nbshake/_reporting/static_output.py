"""A result as a static output, which renders without a kernel or JavaScript, and in an untrusted notebook."""

from base64 import b64encode
from html import escape

from nbshake._reporting import html
from nbshake._reporting.chart_data import ViewState
from nbshake._reporting.matplotlib_renderer import FIGURE_WIDTH, NotebookFigure, draw_figure
from nbshake._reporting.views import build_report, get_view_class
from nbshake._result import Result


def build_figure(result: Result) -> NotebookFigure:
    """Return the charts of `result` as a Matplotlib figure."""
    return draw_figure(_build_initial_view_state(result))


def build_mime_bundle(result: Result) -> dict[str, str]:
    """Return the output of `result`, keyed by MIME type: HTML, a base64-encoded PNG and plain text."""
    report = build_report(result)
    view_state = _build_initial_view_state(result)
    png = b64encode(draw_figure(view_state)._repr_png_()).decode()
    titles = escape(", ".join(chart.title for row in view_state.chart_rows for chart in row))
    image = (
        f'<img src="data:image/png;base64,{png}" alt="Charts: {titles}" width="{FIGURE_WIDTH}" style="max-width:100%">'
    )
    markup = html.render_header(report, view_state.legend) + image + html.render_footer(report)
    return {"text/html": markup, "image/png": png, "text/plain": report.format_text()}


def _build_initial_view_state(result: Result) -> ViewState:
    return get_view_class(result)(result).build_view_state({})
