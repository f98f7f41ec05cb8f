"""Inputs for observed public scores, each beside its model's full name."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import ipywidgets as widgets

from nbshake._reporting import html
from nbshake._widgets.field_message import FieldMessage
from nbshake._widgets.widget_factory import WidgetFactory, observe_changes, set_visible, suppress_callbacks

_PAGE_SIZE = 6


class _ScoreRow(NamedTuple):
    widget: Any
    score_input: Any
    message: FieldMessage


class PublicScoreTable:
    """Lists the first models, and every model with a score. `on_change` receives the tokens of `--seen`, or None."""

    def __init__(self, factory: WidgetFactory, on_change: Callable[[list[str] | None], None]) -> None:
        self._factory = factory
        self._on_change = on_change
        self._models: list[str] = []
        self._scores: dict[str, str] = {}  # the text as typed, which may be invalid
        self._rows: dict[str, _ScoreRow] = {}
        self._edited_model: str | None = None
        self._listed_count = _PAGE_SIZE
        self._search_input = factory.register_widget(widgets.Text(placeholder="Search models"))
        self._search_input.add_class("nbshake-score-search")
        observe_changes(self._search_input, lambda _: self._list_rows())
        self._row_box = factory.create_row().add_class("nbshake-scores")
        self._more_button = factory.create_link("", self._list_next_page)
        title = factory.create_html("<b>Public scores</b> &ensp;Type any that you have seen, to update the forecast.")
        self.widget = factory.create_column(margin="8px 0").add_class("nbshake-seen")
        self._message = FieldMessage(factory, title)
        self.widget.children = [
            factory.create_row(title, self._search_input, align_items="center", justify_content="space-between"),
            self._row_box,
            factory.create_row(self._more_button),
            self._message.widget,
        ]

    def set_models(self, models: Sequence[str]) -> None:
        """List `models` in the given order."""
        self._models = list(models)
        is_searchable = len(models) > _PAGE_SIZE
        set_visible(self._search_input, is_searchable)
        if not is_searchable:
            self._search_input.value = ""
        self._list_rows()

    def set_tokens(self, tokens: list[str] | None) -> None:
        """Fill the inputs from the tokens of `--seen`. A variable's scores are known only from a result."""
        if all("=" in token for token in tokens or []):
            self._scores = {model: score for model, _, score in (token.rpartition("=") for token in tokens or [])}
            self._list_rows()

    def show_message(self, text: str, is_error: bool = False) -> None:
        """Show `text` at the score that it quotes, or else at the last edited one. Empty text hides the message."""
        for message in (self._message, *(row.message for row in self._rows.values())):
            message.show_message("")
        quoted_models = [model for model, score in self._scores.items() if f"'{model}'" in text or f"'{score}'" in text]
        model = quoted_models[0] if len(quoted_models) == 1 else self._edited_model
        message = self._get_row(model).message if model is not None and model in self._scores else self._message
        message.show_message(text, is_error)

    def _list_next_page(self) -> None:
        self._listed_count += 4 * _PAGE_SIZE
        self._list_rows()

    def _list_rows(self) -> None:
        text = self._search_input.value.strip().casefold()
        matches = [model for model in self._models if text in model.casefold()]
        models = list(dict.fromkeys([*matches[: self._listed_count], *self._scores]))
        with suppress_callbacks():
            for model in models:
                self._get_row(model).score_input.value = self._scores.get(model, "")
        self._row_box.children = [self._rows[model].widget for model in models]
        remaining_count = len(set(matches).difference(models))
        self._more_button.description = f"Show more ({remaining_count:,} left)"
        set_visible(self._more_button, remaining_count > 0)

    def _get_row(self, model: str) -> _ScoreRow:
        if model not in self._rows:
            factory = self._factory
            score_input = widgets.Text(placeholder="not seen", continuous_update=False, layout={"width": "auto"})
            observe_changes(factory.register_widget(score_input), partial(self._on_score_change, model))
            row = factory.create_row().add_class("nbshake-score")
            message = FieldMessage(factory, row)
            row.children = [score_input, factory.create_html(html.render_line(html.escape_text(model))), message.widget]
            self._rows[model] = _ScoreRow(row, score_input, message)
        return self._rows[model]

    def _on_score_change(self, model: str, text: str) -> None:
        self._edited_model = model
        scores = self._scores | {model: text.strip()}
        self._on_change([f"{name}={score}" for name, score in scores.items() if score] or None)
