"""Text and tables as HTML. Styles are inline, because untrusted notebooks remove <style> elements."""

from collections.abc import Mapping
from html import escape

import pandas as pd

from nbshake._reporting.report import MAX_VISIBLE_MESSAGES, Report, split_message

_LINE_STYLE = "margin:3px 0;line-height:1.45;overflow-wrap:anywhere"
_NOTE_STYLE = "opacity:0.75;font-size:0.9em"
_WARNING_STYLE = "border-left:3px solid #e69f00;padding-left:8px"
_NEUTRAL_STYLE = "border-left:3px solid rgba(138,143,152,0.5);padding-left:8px"
_ALERT_STYLE = "border-left:6px solid #d32f2f;background-color:rgba(211,47,47,0.16);padding:6px 10px"
_TOOLTIP_STYLE = "cursor:help;text-decoration:underline dotted rgba(138,143,152,0.8)"
_TABLE_STYLE = "border-collapse:collapse;table-layout:auto;margin:4px 0;font-variant-numeric:tabular-nums"
_CELL_STYLE = "padding:0.15em 0.45em;border-bottom:1px solid rgba(138,143,152,0.3);line-height:1.5"
_MAX_FULL_SIZE_COLUMNS = 6  # more columns fit in a 700 px window only with smaller text


def escape_text(value: object) -> str:
    """Escape `value` for HTML. Each $ and backslash is wrapped in a span, so that MathJax finds no delimiter."""
    return escape(str(value)).replace("\\", "<span>\\</span>").replace("$", "<span>$</span>")


def render_line(markup: str, style: str = "") -> str:
    """Wrap `markup`, which is already escaped, in a block that MathJax ignores."""
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{_LINE_STYLE};{style}">{markup}</div>'


def render_note(text: str) -> str:
    return render_line(escape_text(text), _NOTE_STYLE) if text else ""


def render_warning(text: str) -> str:
    return render_line(escape_text(text), _WARNING_STYLE)


def render_legend(colors: dict[str, str]) -> str:
    entries = (_render_swatch(color) + escape_text(name) for name, color in colors.items())
    return render_line("".join(f'<span style="display:inline-block;margin-right:1em">{one}</span>' for one in entries))


def render_table(frame: pd.DataFrame, colors: dict[str, str], tooltips: Mapping[str, str] | None = None) -> str:
    """Render `frame`, with a swatch before each index label that is a key of `colors`. `tooltips` is by header."""
    tooltips = tooltips or {}
    # A transparent swatch aligns the labels that have no color with those that have one.
    default_color = "transparent" if any(str(name) in colors for name in frame.index) else None
    corner, *headers = (_render_label(name, tooltips) for name in [frame.index.name or "", *frame.columns])
    rows = [_render_row("th", corner, headers)]
    for name, cells in zip(frame.index, frame.to_numpy().tolist(), strict=True):
        swatch = _render_swatch(colors.get(str(name), default_color))
        rows.append(_render_row("td", swatch + _render_label(name, tooltips), list(map(escape_text, cells))))
    style = f"{_TABLE_STYLE};font-size:0.87em" if len(headers) > _MAX_FULL_SIZE_COLUMNS else _TABLE_STYLE
    return render_line(f'<table style="{style}">{"".join(rows)}</table>', "overflow-x:auto;overflow-wrap:normal")


def render_header(report: Report, colors: dict[str, str]) -> str:
    """Render the part of `report` above the charts."""
    verdict = render_line(f"<b>{escape_text(report.headline)}</b>", "font-size:1.1em")
    if report.alerts:
        verdict = render_line(verdict + _render_messages(report.alerts, ""), _ALERT_STYLE)
    blocks = [
        verdict,
        render_line(escape_text(report.subtitle)) if report.subtitle else "",
        render_table(report.table, colors, report.tooltips),
        render_note(report.table_note),
        _render_messages(report.problems, _WARNING_STYLE),
    ]
    return "".join(blocks)


def render_footer(report: Report) -> str:
    """Render the part of `report` below the charts."""
    blocks = [
        *(render_line(f"<b>{escape_text(name)}</b> {_render_text(text)}") for name, text in report.details.items()),
        _render_messages(report.notes, _NEUTRAL_STYLE),
        render_note(f"Read as: {report.reading}"),
    ]
    return "".join(blocks)


def _render_swatch(color: str | None) -> str:
    return f'<span style="color:{color}">■</span> ' if color else ""


def _render_label(name: object, tooltips: Mapping[str, str]) -> str:
    if (tooltip := tooltips.get(str(name))) is None:
        return escape_text(name)
    return f'<span title="{escape(tooltip)}" style="{_TOOLTIP_STYLE}">{escape_text(name)}</span>'


def _render_disclosure(summary_markup: str, markup: str) -> str:
    return f'<details><summary style="cursor:pointer">{summary_markup}</summary>{markup}</details>'


def _render_text(text: str) -> str:
    """Escape `text`. If it is long, all but its start is collapsed."""
    preview, remainder = split_message(text)
    if not remainder:
        return escape_text(text)
    return _render_disclosure(f"{escape_text(preview)}<u>show&nbsp;all</u>", escape_text(remainder))


def _render_messages(messages: list[str], style: str) -> str:
    lines = [render_line(_render_text(message), style) for message in messages]
    if collapsed_lines := lines[MAX_VISIBLE_MESSAGES:]:
        disclosure = _render_disclosure(f"{len(collapsed_lines):,} more", "".join(collapsed_lines))
        lines[MAX_VISIBLE_MESSAGES:] = [render_line(disclosure)]
    return "".join(lines)


def _render_row(tag: str, label_markup: str, cell_markups: list[str]) -> str:
    # Headers wrap in a narrow page, and values do not.
    style = f"{_CELL_STYLE};vertical-align:bottom;white-space:{'normal' if tag == 'th' else 'nowrap'}"
    cells = "".join(f'<{tag} style="{style};text-align:right">{markup}</{tag}>' for markup in cell_markups)
    return f'<tr><{tag} style="{style};text-align:left">{label_markup}</{tag}>{cells}</tr>'
