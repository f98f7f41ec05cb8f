"""Create and observe widgets, and close them together."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import ipywidgets as widgets

_CALLBACKS_SUPPRESSED = ContextVar("callbacks_suppressed", default=False)


@contextmanager
def suppress_callbacks() -> Iterator[None]:
    """Within the block, changes that this thread makes to widgets trigger no `observe_changes` callback."""
    token = _CALLBACKS_SUPPRESSED.set(True)
    try:
        yield
    finally:
        _CALLBACKS_SUPPRESSED.reset(token)


def observe_changes(widget: Any, callback: Callable[[Any], object], trait: str = "value") -> None:
    """Call `callback` with each new value of `trait`."""
    widget.observe(lambda change: _CALLBACKS_SUPPRESSED.get() or callback(change["new"]), trait)


def set_visible(widget: Any, is_visible: bool) -> None:
    widget.layout.display = None if is_visible else "none"


class WidgetFactory:
    """Owns a panel's widgets. ipywidgets keeps a widget alive until it is closed, and `close` is not recursive."""

    def __init__(self) -> None:
        self._widgets: list[Any] = []

    def register_widget(self, widget: Any) -> Any:
        self._widgets.append(widget)
        return widget

    def create_html(self, value: str = "") -> Any:
        return self.register_widget(widgets.HTML(value, layout={"min_width": "0"}))

    def create_row(self, *children: Any, **layout: str) -> Any:
        layout = {"flex_flow": "row wrap", "overflow": "visible"} | layout
        return self.register_widget(widgets.Box(children, layout=layout))

    def create_column(self, *children: Any, **layout: str) -> Any:
        return self.register_widget(widgets.VBox(children, layout={"overflow": "visible"} | layout))

    def create_button(self, description: str, callback: Callable[[], object], **options: Any) -> Any:
        button = self.register_widget(widgets.Button(description=description, layout={"width": "auto"}, **options))
        button.on_click(lambda _: callback())
        return button

    def create_link(self, description: str, callback: Callable[[], object]) -> Any:
        """Return a button that the control stylesheet draws as a link."""
        return self.create_button(description, callback).add_class("nbshake-link")

    def create_field(self, name: str, label_html: str, control: Any, width: int = 150) -> Any:
        """Return a column of a label and `control`, which gets the CSS class nbshake-NAME."""
        self.register_widget(control).layout.width = "auto"
        control.add_class(f"nbshake-{name}")
        label = self.create_html(label_html).add_class("nbshake-label")
        return self.create_column(label, control, flex=f"1 1 {width}px", max_width=f"{2 * width}px", min_width="0")

    def close(self) -> None:
        while self._widgets:
            widget = self._widgets.pop()
            for component in (widget, getattr(widget, "layout", None), getattr(widget, "style", None)):
                if isinstance(component, widgets.Widget):
                    widgets.Widget.close(component)
