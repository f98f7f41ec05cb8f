"""A form with a control for each option that has a form position."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

import ipywidgets as widgets

from nbshake._commands.command import CommandSpecification, MagicCommand
from nbshake._commands.option import Arity, Kind, Option
from nbshake._commands.tokenizer import quote_token, tokenize_line
from nbshake._commands.variables import Scope
from nbshake._data.table import Table
from nbshake._diagnostics import InputError
from nbshake._metrics.registry import METRICS
from nbshake._reporting import html
from nbshake._widgets.checklist import Checklist
from nbshake._widgets.control_styles import create_control_stylesheet
from nbshake._widgets.field_message import FieldMessage, translate_error
from nbshake._widgets.form_choices import (
    collapse_column_ranges,
    list_array_variables,
    list_metric_variables,
    list_shift_variables,
)
from nbshake._widgets.form_rules import find_missing_size, is_applicable, remove_stale_scores
from nbshake._widgets.widget_factory import WidgetFactory, observe_changes, set_visible, suppress_callbacks

_OMITTED_CHOICE = "(none)"
_TRUTH_CHOICE = "(the truth)"  # the option's flag without tokens
_FALSE_CHOICE = "False"


class ExternalField(Protocol):
    """An option's control that a panel displays outside its form."""

    def set_tokens(self, tokens: list[str] | None) -> None: ...

    def show_message(self, text: str, is_error: bool = False) -> None: ...


class Form:
    """`on_change` receives an option's name and its new tokens, or None if the option is now omitted."""

    def __init__(
        self,
        factory: WidgetFactory,
        specification: CommandSpecification,
        on_change: Callable[[str, list[str] | None], None],
    ) -> None:
        self._on_change = on_change
        self._options = specification.options_by_name
        self._table: Table | None = None
        self._controls: dict[Option, Any] = {}
        self._fields: dict[Option, Any] = {}
        self._external_fields: dict[str, ExternalField] = {}
        self._messages: dict[str, FieldMessage | ExternalField] = {}
        self._inapplicable_tokens: dict[str, list[str]] = {}  # restored when their options apply again
        self._edited_name: str | None = None
        self._names_by_error: dict[str, str | None] = {}
        self._advanced_count = 0
        for row in specification.form_rows:
            for option in row:
                self._add_field(factory, option)
        basic_fields = [field for option, field in self._fields.items() if not option.is_advanced]
        advanced_fields = [field for option, field in self._fields.items() if option.is_advanced]
        self._advanced_grid = factory.create_row(*advanced_fields).add_class("nbshake-grid")
        self._advanced_toggle = factory.create_link("", lambda: self._set_expanded(not self._is_expanded))
        self._set_expanded(False)
        self.widget = factory.create_column(
            create_control_stylesheet(factory),
            factory.create_row(*basic_fields).add_class("nbshake-grid"),
            factory.create_row(self._advanced_toggle, margin="4px 0 0"),
            self._advanced_grid,
        ).add_class("nbshake-form")

    def attach_field(self, name: str, field: ExternalField) -> None:
        """Send the tokens and the messages of the option `name` to `field`."""
        self._external_fields[name] = field
        self._messages[name] = field

    def populate(self, command: MagicCommand, table: Table, scope: Scope) -> None:
        """List the current columns and variables as choices, and select the values of `command`."""
        self._table = table
        self._edited_name = None
        self._inapplicable_tokens.clear()
        self._clear_messages()
        columns = list(dict.fromkeys(map(str, table.index_levels + table.columns)))
        choices_by_kind = {
            Kind.COLUMNS: [*columns, *list_array_variables(table, scope)],
            Kind.MODELS: [*list_array_variables(table, scope, includes_models=True), *columns],
            Kind.METRIC: [_OMITTED_CHOICE, *METRICS, *list_metric_variables(scope)],
            Kind.VARIABLE: [_OMITTED_CHOICE, *list_shift_variables(table, scope)],
        }
        with suppress_callbacks():
            for option, control in self._controls.items():
                tokens = command.tokens.get(option.name)
                if option.kind is Kind.SWITCH:
                    control.value = tokens is not None
                elif isinstance(control, widgets.Text):
                    control.value = " ".join(map(quote_token if option.is_variadic else str, tokens or []))
                elif isinstance(control, Checklist):
                    self._populate_checklist(option, choices_by_kind[option.kind], tokens)
                else:
                    _populate_dropdown(control, option, list(option.choices) or choices_by_kind[option.kind], tokens)
        self._update_fields(command)

    def apply_edit(self, command: MagicCommand, name: str, tokens: list[str] | None) -> MagicCommand:
        """Return `command` with the option `name` set to `tokens`, or omitted if `tokens` is None.

        Options that the edit makes inapplicable are omitted until they apply again. Stale public scores are removed.
        """
        self._edited_name = name
        self._clear_messages()
        previous_models = self._expand_tokens(command.tokens.get("pred", []))
        command = command.with_options(**self._inapplicable_tokens)
        command = command.without_options(name) if tokens is None else command.with_options(**{name: tokens})
        self._inapplicable_tokens = {
            key: values
            for key, values in command.tokens.items()
            if not is_applicable(self._options[key], command.tokens)
        }
        command = command.without_options(*self._inapplicable_tokens)
        models = self._expand_tokens(command.tokens.get("pred", []))
        command, note = remove_stale_scores(command, self._options[name], previous_models, models)
        self._update_fields(command)
        if note:
            self._messages[name].show_message(note)
        return command

    def prompt_for_missing_input(self, command: MagicCommand) -> str:
        """Return a request for the input that `command` still needs, or "" if it is complete."""
        if missing_labels := [option.form_label for option in command.missing_options]:
            return f"Choose {' and '.join(missing_labels)}."
        if missing_size := find_missing_size(command):
            name, request = missing_size
            self._messages[name].show_message(request)
            return f"Waiting for {self._options[name].form_label}."
        return ""

    def show_error(self, error: InputError) -> str:
        """Show `error` at the control that caused it, and return the text for the panel's status line.

        That control is the one that the message starts with, or else the one edited before it first occurred.
        """
        text, subject = translate_error(str(error), [self._options[name] for name in self._messages])
        is_about_other_flag = text.startswith("--")
        name = subject.name if subject else self._names_by_error.get(text, self._edited_name)
        self._names_by_error = {text: name}
        if name not in self._messages or is_about_other_flag:
            return text
        option = self._options[name]
        if option in self._fields and self._fields[option].layout.display == "none":
            return text
        self._messages[name].show_message(text, is_error=True)
        if option.is_advanced:
            self._set_expanded(True)
        return f"Not updated: see the message at {option.form_label}."

    def _add_field(self, factory: WidgetFactory, option: Option) -> None:
        control = _create_control(factory, option)
        observe_changes(control, partial(self._on_control_change, option))
        label = f'<span title="{html.escape_text(option.help_text)}">{option.form_label}</span>'
        field = factory.create_field(option.name, label, control).add_class(f"nbshake-field-{option.name}")
        field.layout.max_width = None
        message = FieldMessage(factory, field)
        field.children += (message.widget,)
        self._controls[option] = control
        self._fields[option] = field
        self._messages[option.name] = message

    def _clear_messages(self) -> None:
        for message in self._messages.values():
            message.show_message("")

    def _update_fields(self, command: MagicCommand) -> None:
        for option, field in self._fields.items():
            set_visible(field, is_applicable(option, command.tokens))
        for name, external_field in self._external_fields.items():
            external_field.set_tokens(command.tokens.get(name))
        self._advanced_count = sum(self._options[name].is_advanced for name in command.tokens)
        self._set_expanded(self._is_expanded)

    def _set_expanded(self, is_expanded: bool) -> None:
        self._is_expanded = is_expanded
        set_visible(self._advanced_grid, is_expanded)
        collapsed_text = f"More options ({self._advanced_count} set)" if self._advanced_count else "More options"
        self._advanced_toggle.description = "Fewer options" if is_expanded else collapsed_text

    def _populate_checklist(self, option: Option, choices: list[str], tokens: list[str] | None) -> None:
        selected = [_TRUTH_CHOICE] if tokens == [] else self._expand_tokens(tokens or [])
        exclusive_labels = {_TRUTH_CHOICE: _TRUTH_CHOICE} if option.arity is Arity.ZERO_OR_MORE else {}
        if option.accepts_false:
            exclusive_labels[_FALSE_CHOICE] = f"(ignore the folds' {option.name})"
        keys = [*choices, *exclusive_labels] if option.accepts_false else [*exclusive_labels, *choices]
        selected_keys = set(selected)
        if [key for key in keys if key in selected_keys] != selected:  # keep the typed order through later edits
            keys = [*selected, *keys]
        control = self._controls[option]
        control.set_options({key: exclusive_labels.get(key, key) for key in keys}, exclusive_labels, self._expand_range)
        control.value = tuple(selected)

    def _expand_range(self, text: str) -> list[str]:
        """Return the columns of the range `text`, or none if it is not a valid range."""
        with suppress(InputError):
            if ":" in text and self._table is not None:
                return [str(name) for name in self._table.expand_token(text) or []]
        return []

    def _expand_tokens(self, tokens: list[str]) -> list[str]:
        return [name for token in tokens for name in self._expand_range(token) or [token]]

    def _on_control_change(self, option: Option, value: bool | str | tuple[str, ...]) -> None:
        self._on_change(option.name, self._convert_to_tokens(option, value))

    def _convert_to_tokens(self, option: Option, value: bool | str | tuple[str, ...]) -> list[str] | None:
        if isinstance(value, bool):
            return [] if value else None
        if isinstance(value, tuple):
            assert self._table is not None
            return [] if _TRUTH_CHOICE in value else collapse_column_ranges(self._table, list(value)) or None
        if option.is_variadic:
            return [token.text for token in tokenize_line(value, strict=False)] or None
        token = value.strip() if option.kind in (Kind.NUMBER, Kind.LENGTH) else value
        is_default_choice = option.kind is Kind.CHOICE and token == option.default
        return None if is_default_choice or token in ("", _OMITTED_CHOICE) else [token]


def _create_control(factory: WidgetFactory, option: Option) -> Any:
    if option.kind in (Kind.COLUMNS, Kind.MODELS):
        placeholder = "Choose…" if option.is_required else _OMITTED_CHOICE
        return Checklist(factory, None if option.is_variadic else 1, placeholder)
    if option.kind in (Kind.METRIC, Kind.CHOICE, Kind.VARIABLE):
        return widgets.Dropdown()
    if option.kind is Kind.SWITCH:
        return widgets.Checkbox(indent=False)
    return widgets.Text(placeholder=option.form_placeholder, continuous_update=False)


def _populate_dropdown(control: Any, option: Option, choices: list[str], tokens: list[str] | None) -> None:
    default_choice = _OMITTED_CHOICE if option.default is None else str(option.default)
    selected = tokens[0] if tokens else default_choice
    control.options = list(dict.fromkeys([*choices, selected]))
    control.value = selected
