"""`Report`, the text content that a result's repr, static output and panel share."""

from dataclasses import dataclass, field

import pandas as pd

MAX_TABLE_ENTRIES = 10  # models
MAX_TABLE_FOLDS = 30
MAX_VISIBLE_MESSAGES = 4
_MAX_MESSAGE_LENGTH = 640
_PREVIEW_LENGTH = 200


@dataclass(frozen=True)
class Report:
    """A result's summary as unescaped text."""

    headline: str
    table: pd.DataFrame  # of formatted strings
    table_note: str  # what `table` omits; empty if it is complete
    details: dict[str, str]  # text by heading
    problems: list[str]
    reading: str  # how the input was interpreted
    tooltips: dict[str, str] = field(default_factory=dict)  # by column header or row header of `table`
    subtitle: str = ""
    notes: list[str] = field(default_factory=list)  # findings that require no action
    notes_attribute: str = "problems"  # the result's attribute that has the full content of `notes`
    alerts: list[str] = field(default_factory=list)  # findings that invalidate the result; shown with the headline

    def format_text(self) -> str:
        lines = [
            self.headline,
            *(f"Problem: {alert}" for alert in _truncate_messages(self.alerts)),
            self.subtitle,
            self.table.to_string(),
            self.table_note,
            *(f"{heading} {text}" for heading, text in self.details.items()),
            *(f"Problem: {problem}" for problem in _truncate_messages(self.problems)),
            *(f"Note: {note}" for note in _truncate_messages(self.notes, self.notes_attribute)),
            f"Read as: {self.reading}",
        ]
        return "\n".join(filter(None, lines))


def split_message(message: str) -> tuple[str, str]:
    """Split a long `message` into a preview and the remainder, between list items or else between words."""
    if len(message) > _MAX_MESSAGE_LENGTH:
        for separator in (", ", " "):
            if (index := message.rfind(separator, _PREVIEW_LENGTH // 2, _PREVIEW_LENGTH)) >= 0:
                index += len(separator)
                return message[:index], message[index:]
    return message, ""


def _truncate_messages(messages: list[str], attribute: str = "problems") -> list[str]:
    """Limit the number and the length of `messages` for plain text, which cannot expand."""
    lines = [
        f"{preview}... (all in .{attribute})" if remainder else preview
        for preview, remainder in map(split_message, messages[:MAX_VISIBLE_MESSAGES])
    ]
    if omitted_count := len(messages) - len(lines):
        lines.append(f"And {omitted_count:,} more, in .{attribute}.")
    return lines
