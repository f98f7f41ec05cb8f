"""A command's three stages: its specification, a parsed line, and an invocation with the user's variables."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

from nbshake._commands.cell import Cell
from nbshake._commands.option import Kind, Option, Target
from nbshake._commands.option_values import resolve_option_value
from nbshake._commands.row_filter import filter_rows
from nbshake._commands.tokenizer import quote_token
from nbshake._commands.variables import Namespace, Scope, resolve_variable
from nbshake._data.table import Table, is_frame, read_data
from nbshake._diagnostics import InputError, format_value
from nbshake._result import Result

type Arguments = dict[str, Any]
"""Resolved option values, by option name."""


@dataclass(frozen=True, eq=False, kw_only=True)
class CommandSpecification:
    """The declaration of one magic, which the parser, the help, completion and the forms all read.

    Attributes
    ----------
    magic : str
        The name, with its `%` or `%%`.
    summary, returns, notes, example : str
        The sections of the help.
    options : tuple of Option
        The options, in the order of the help and of a formatted line.
    execute : callable
        Executes an `Invocation`, and returns its result.
    function_names : tuple of str
        The public functions that receive the `Target.FUNCTION` options.
    result_type_name : str
        The public class of the result, if there is one.
    """

    magic: str
    summary: str
    returns: str = ""
    notes: str = ""
    example: str
    options: tuple[Option, ...] = field(repr=False)
    execute: Callable[["Invocation"], Result | None]
    function_names: tuple[str, ...] = ()
    result_type_name: str = ""

    @property
    def magic_kind(self) -> Literal["line", "cell"]:
        return "cell" if self.magic.startswith("%%") else "line"

    @cached_property
    def options_by_name(self) -> dict[str, Option]:
        return {option.name: option for option in self.options}

    @cached_property
    def options_by_flag(self) -> dict[str, Option]:
        return {option.flag: option for option in self.options}

    @cached_property
    def form_rows(self) -> list[list[Option]]:
        """The options that have a form control, by row. Empty if the command has no form."""
        positions = {option: option.form_position for option in self.options if option.form_position}
        rows: dict[int, list[Option]] = {}
        for option, (row, _) in sorted(positions.items(), key=lambda item: item[1]):
            rows.setdefault(row, []).append(option)
        return list(rows.values())

    def select_arguments(self, arguments: Arguments, target: Target) -> dict[str, Any]:
        """Return the keyword arguments for `target`."""
        return {
            option.parameter_name: arguments[option.name]
            for option in self.options
            if option.target is target and option.name in arguments
        }


@dataclass(frozen=True)
class MagicCommand:
    """A parsed magic line. `data` is the token for DATA, and `tokens` holds each given option's tokens by name."""

    specification: CommandSpecification
    data: str
    tokens: Mapping[str, list[str]] = field(default_factory=dict)

    @property
    def line(self) -> str:
        parts = [self.specification.magic, self.data]
        for option in self.specification.options:
            if option.name in self.tokens:
                parts += [option.flag, *map(quote_token, self.tokens[option.name])]
        return " ".join(parts)

    @property
    def missing_options(self) -> list[Option]:
        options = self.specification.options
        return [option for option in options if option.is_required and option.name not in self.tokens]

    def with_options(self, **tokens: list[str]) -> Self:
        return replace(self, tokens={**self.tokens, **tokens})

    def without_options(self, *names: str) -> Self:
        return replace(self, tokens={name: tokens for name, tokens in self.tokens.items() if name not in names})

    def load_unfiltered_table(self, scope: Scope) -> Table:
        data = resolve_variable(self.data, scope, "DATA")
        if not is_frame(data):
            raise InputError(f"{format_value(self.data)} is a {type(data).__name__}, not a pandas or polars frame.")
        return read_data(data)

    def load_table(self, scope: Scope) -> Table:
        """Return the rows of DATA that pass the row filters."""
        table = self.load_unfiltered_table(scope)
        for option in self.specification.options:
            if option.kind is Kind.ROW_FILTER and option.name in self.tokens:
                table = filter_rows(table, option, self.tokens[option.name])
        return table

    def resolve_arguments(self, table: Table, scope: Scope) -> Arguments:
        options = self.specification.options_by_name
        return {name: resolve_option_value(options[name], tokens, table, scope) for name, tokens in self.tokens.items()}


@dataclass(frozen=True)
class Invocation:
    """A command with the variables that its tokens refer to and, for a cell magic, the cell."""

    command: MagicCommand
    scope: Namespace
    cell: Cell | None = None

    def resolve_inputs(self) -> tuple[Table, Arguments]:
        """Return DATA and the option values. Raise InputError if a required option is missing."""
        table = self.command.load_table(self.scope)
        arguments = self.command.resolve_arguments(table, self.scope)
        if flags := [option.flag for option in self.command.missing_options]:
            specification = self.command.specification
            hint = " With no options, it opens a form." if specification.form_rows else ""
            raise InputError(f"{specification.magic} needs {' and '.join(flags)}, as in {specification.example}.{hint}")
        return table, arguments
