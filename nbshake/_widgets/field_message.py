"""An error or a note below a control, in the form's terms."""

import re
from collections.abc import Iterable
from typing import Any

from nbshake._commands.option import Option
from nbshake._reporting import html
from nbshake._widgets.widget_factory import WidgetFactory, set_visible

# Quoted values and function calls are the user's text or code, and are never rewritten.
_TERM_PATTERN = re.compile(
    r"""(?P<literal>(?<!\w)'.*?'(?!\w)|[\w.]+\([^()]*\))
      | (?P<example>as\ in\ )?(?<![\w-])(?P<flag>--[a-z][a-z-]*|-[a-z]\b)(?:\ [A-Z]+\b(?!\ [a-z]))?
      | \b(?P<name>[a-z][a-z_]*)\b(?P<equals>=)?""",
    re.VERBOSE,
)


class FieldMessage:
    """`widget` shows the message. While it is an error, `container` has the CSS class that outlines its control."""

    def __init__(self, factory: WidgetFactory, container: Any) -> None:
        self._container = container
        self.widget = factory.create_html().add_class("nbshake-field-message")
        set_visible(self.widget, False)

    def show_message(self, text: str, is_error: bool = False) -> None:
        """Show `text`, or hide the message if it is empty."""
        role = 'role="alert" class="nbshake-error"' if is_error else 'role="status"'
        self.widget.value = f"<div {role}>{html.render_line(html.escape_text(text))}</div>" if text else ""
        set_visible(self.widget, bool(text))
        if is_error:
            self._container.add_class("nbshake-invalid")
        else:
            self._container.remove_class("nbshake-invalid")


def translate_error(message: str, options: Iterable[Option]) -> tuple[str, Option | None]:
    """Replace the flags and parameter names of `options` in `message` by their form labels.

    Returns the new message, and the option that is its first word, if any.
    """
    options_by_term = {
        term: option for option in reversed(list(options)) for term in (option.parameter_name, option.name, option.flag)
    }
    subjects = []

    def replace_term(match: re.Match[str]) -> str:
        option = options_by_term.get(match["flag"] or match["name"])
        name = match["name"]
        is_prose = name and "_" not in name and not match["equals"] and match.start() > 0
        if option is None or is_prose:
            return match[0]
        if match.start() == 0:
            subjects.append(option)
        if match["example"]:
            return "as in"
        return f"{option.form_label} = " if match["equals"] else option.form_label

    return _TERM_PATTERN.sub(replace_term, message), next(iter(subjects), None)
