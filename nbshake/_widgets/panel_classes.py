"""The panel class of each result type."""

from nbshake._widgets.folds_panel import FoldsPanel
from nbshake._widgets.panel import Panel
from nbshake._widgets.shakeup_panel import ShakeupPanel

_PANEL_CLASSES: dict[str, type[Panel]] = {"Folds": FoldsPanel, "Shakeup": ShakeupPanel}


def get_panel_class(result_type_name: str) -> type[Panel]:
    """Return the class for a result type. A type without controls of its own gets the base class."""
    return _PANEL_CLASSES.get(result_type_name, Panel)
