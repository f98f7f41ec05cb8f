"""A searchable checklist made of core widgets."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import ipywidgets as widgets
from traitlets import Tuple

from nbshake._reporting import html
from nbshake._widgets.widget_factory import WidgetFactory, observe_changes, set_visible, suppress_callbacks

_PAGE_SIZE = 30
_MAX_SUMMARY_LABELS = 4
_MAX_SUMMARY_LENGTH = 44  # two lines of the narrowest field


class Checklist(widgets.VBox):
    """A button that summarizes the selection, and expands to a search box and a list of checkable items.

    Item widgets are created when they are first listed, a page at a time, so the number of options costs nothing.
    They are toggle buttons, because a checkbox's description is parsed as LaTeX, and in ipywidgets 7 as HTML.

    Parameters
    ----------
    factory : WidgetFactory
        The owner of the widgets.
    max_count : int, optional
        The maximum number of selected keys. With 1, a new selection replaces the previous one.
    placeholder : str
        The summary of an empty selection.

    Attributes
    ----------
    value : tuple
        The selected keys, in the order of the options.
    """

    value = Tuple()

    def __init__(self, factory: WidgetFactory, max_count: int | None = None, placeholder: str = "(none)") -> None:
        super().__init__()
        self._factory = factory
        self._max_count = max_count
        self._placeholder = placeholder
        self.options: dict[Hashable, str] = {}
        self._exclusive_keys: Collection[Hashable] = ()
        self._expand_range: Callable[[str], Sequence[Hashable]] = lambda _: ()
        self._matches: list[Hashable] = []
        self._listed_count = 0
        self._items: dict[Hashable, Any] = {}
        self._menu: Any = None
        self._summary = factory.register_widget(widgets.ToggleButton()).add_class("nbshake-summary")
        observe_changes(self._summary, self._set_expanded)
        self.observe(lambda _: self._render_selection(), "value")
        self.children = [self._summary]
        self.add_class("nbshake-checklist")
        if max_count == 1:
            self.add_class("nbshake-single")

    def set_options(
        self,
        options: Mapping[Any, str],
        exclusive_keys: Collection[Hashable] = (),
        expand_range: Callable[[str], Sequence[Hashable]] = lambda _: (),
    ) -> None:
        """Set the label of each key.

        A key in `exclusive_keys` is never selected with another. `expand_range` returns the keys of a search text
        such as `first:last`, or none if the text is not a range.
        """
        has_changed = list(options.items()) != list(self.options.items())
        self.options = dict(options)
        self._exclusive_keys = exclusive_keys
        self._expand_range = expand_range
        if has_changed and self._summary.value:
            self._update_matches()
        self._render_selection()

    def _set_expanded(self, is_expanded: bool) -> None:
        if self._menu is None:
            self._create_menu()
        if is_expanded:
            with suppress_callbacks():
                self._search_input.value = ""
            self._update_matches()
        set_visible(self._menu, is_expanded)

    def _create_menu(self) -> None:
        factory = self._factory
        self._search_input = factory.register_widget(widgets.Text(placeholder="Search", layout={"width": "auto"}))
        if self._max_count is None:
            self._search_input.placeholder = "Search, or first:last"
        observe_changes(self._search_input, lambda _: self._update_matches())
        self._item_box = factory.register_widget(widgets.VBox()).add_class("nbshake-items")
        self._more_button = factory.create_link("", self._list_next_page)
        self._empty_note = factory.create_html(html.render_note("No match."))
        self._select_all_button = factory.create_link("", self._select_matches)
        actions = factory.create_row(
            factory.create_link("Clear", partial(self._set_selection, ())),
            self._select_all_button,
            justify_content="space-between",
        )
        self._menu = factory.create_column(self._search_input, self._item_box, actions).add_class("nbshake-menu")
        self.children = [self._summary, self._menu]

    def _update_matches(self) -> None:
        """List the keys that match the search text. Without one, selected keys come first."""
        text = self._search_input.value.strip()
        if not text:
            selected_keys = set(self.value)
            self._matches = sorted(self.options, key=lambda key: key not in selected_keys)
        elif range_keys := self._expand_range(text):
            self._matches = [key for key in range_keys if key in self.options]
        else:
            terms = text.casefold().split()
            keys = [key for key, label in self.options.items() if all(term in label.casefold() for term in terms)]
            self._matches = sorted(keys, key=lambda key: self.options[key].casefold() != text.casefold())
        match_count = sum(key not in self._exclusive_keys for key in self._matches)
        self._select_all_button.description = f"Select all {match_count:,}"
        set_visible(self._select_all_button, self._max_count is None and bool(text) and match_count > 1)
        self._listed_count = 0
        self._list_next_page()

    def _list_next_page(self) -> None:
        self._listed_count += _PAGE_SIZE
        children = [self._get_item(key) for key in self._matches[: self._listed_count]]
        if (remaining_count := len(self._matches) - len(children)) > 0:
            self._more_button.description = f"Show more ({remaining_count:,} left)"
            children.append(self._more_button)
        self._render_selection()
        self._item_box.children = children or [self._empty_note]

    def _get_item(self, key: Hashable) -> Any:
        if key not in self._items:
            # Sharing the layout and the style opens one comm per item instead of three.
            item = widgets.ToggleButton(
                key in self.value,
                description=self.options[key],
                layout=self._summary.layout,
                style=self._summary.style,
                _dom_classes=["nbshake-item"],
            )
            observe_changes(item, partial(self._on_item_change, key))
            self._items[key] = self._factory.register_widget(item)
        self._items[key].description = self.options[key]
        return self._items[key]

    def _on_item_change(self, key: Hashable, is_checked: bool) -> None:
        if not is_checked:
            self._set_selection(set(self.value) - {key})
        elif self._max_count == 1 or key in self._exclusive_keys:
            self._set_selection({key})
        else:
            self._set_selection({*self.value, key}.difference(self._exclusive_keys))
        if self._max_count == 1:
            self._summary.value = False

    def _select_matches(self) -> None:
        self._set_selection({*self.value, *self._matches}.difference(self._exclusive_keys))

    def _set_selection(self, keys: Collection[Hashable]) -> None:
        self.value = tuple(key for key in self.options if key in keys)

    def _render_selection(self) -> None:
        self._summary.description = self._format_summary()
        selected_keys = set(self.value)
        is_full = self._max_count != 1 and len(selected_keys) == self._max_count
        with suppress_callbacks():
            for key, item in self._items.items():
                item.value = key in selected_keys
                item.disabled = is_full and not item.value

    def _format_summary(self) -> str:
        labels = [self.options.get(key, str(key)) for key in self.value]
        text = ", ".join(labels) or self._placeholder
        if len(labels) <= 1 or (len(labels) <= _MAX_SUMMARY_LABELS and len(text) <= _MAX_SUMMARY_LENGTH):
            return text
        count_text = f"{len(labels):,} selected"
        text = f"{count_text}: {labels[0]} … {labels[-1]}"
        return text if len(text) <= _MAX_SUMMARY_LENGTH else count_text
