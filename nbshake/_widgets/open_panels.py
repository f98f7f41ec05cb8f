"""Track the open panels, and close those that are superseded."""

from typing import Any, NamedTuple

from IPython import get_ipython

_MAX_OPEN_PANELS = 16  # beyond this the oldest panel closes, and its static output is visible again


class Execution(NamedTuple):
    """One execution of a notebook cell."""

    cell_id: str | None
    message_id: object

    def supersedes(self, other: "Execution") -> bool:
        """Whether this execution has cleared the outputs of `other`."""
        return self.cell_id is not None and self.cell_id == other.cell_id and self.message_id != other.message_id


_EXECUTION_BY_PANEL: dict[Any, Execution] = {}


def get_current_execution(fallback_cell_id: str | None = None) -> Execution:
    message = getattr(get_ipython(), "parent_header", None) or {}
    cell_id = message.get("metadata", {}).get("cellId") or message.get("content", {}).get("code") or fallback_cell_id
    return Execution(cell_id, message.get("header", {}).get("msg_id") or object())


def register_panel(panel: Any, fallback_cell_id: str | None) -> None:
    """Close the panels from earlier executions of the current cell, and the oldest ones beyond the limit."""
    current_execution = get_current_execution(fallback_cell_id)
    for open_panel, execution in list(_EXECUTION_BY_PANEL.items()):
        if current_execution.supersedes(execution) or len(_EXECUTION_BY_PANEL) >= _MAX_OPEN_PANELS:
            open_panel.close()
    _EXECUTION_BY_PANEL[panel] = current_execution


def unregister_panel(panel: Any) -> None:
    _EXECUTION_BY_PANEL.pop(panel, None)


def find_displayed_panel(result: object) -> Any:
    """Return the newest panel on screen that shows or has shown `result`, or None."""
    current_execution = get_current_execution()
    for panel, execution in reversed(list(_EXECUTION_BY_PANEL.items())):
        if not current_execution.supersedes(execution) and panel.has_displayed(result):
            return panel
    return None
