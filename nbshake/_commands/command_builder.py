"""Build the magic command that reproduces a result."""

import re
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

from nbshake._commands.command import CommandSpecification, MagicCommand
from nbshake._commands.option import Kind, Option, Target
from nbshake._commands.registry import find_specification
from nbshake._commands.variables import Namespace, list_public_names
from nbshake._data.columns import get_name_tokens
from nbshake._data.table import Table
from nbshake._metrics.metric import Metric
from nbshake._result import Call, Result
from nbshake._validation import is_number

_MAX_COLUMN_TOKENS = 12  # a longer list of columns is referred to by a variable


def build_command(result: Result, namespace: Namespace) -> tuple[MagicCommand | None, Namespace]:
    """Return the command that reproduces `result`, and the scope that resolves its tokens.

    The scope has generated names for arguments that no variable holds. An unpickled result has no command.
    """
    call = result.call
    specification = find_specification(result)
    if call is None or specification is None:
        return None, namespace
    if call.command is None:
        builder = _CommandBuilder(specification, call, namespace)
        command = builder.build_command()
        scope: Namespace = ChainMap(namespace, builder.generated_variables)
    else:
        command = call.command
        scope = call.scope
    for option in specification.options:
        value = getattr(result, option.name) if option.target is Target.RESULT else None
        if tokens := _format_attribute(value):
            command = command.with_options(**{option.name: tokens})
    return command, scope


def find_undefined_names(command: MagicCommand, scope: Namespace) -> list[str]:
    """Return the generated names in `command`, which the user must define before running its line."""
    if not isinstance(scope, ChainMap):
        return []
    used_names = {token.removeprefix("@") for tokens in [[command.data], *command.tokens.values()] for token in tokens}
    return [name for name in scope.maps[1] if name in used_names and name not in scope.maps[0]]


def _format_attribute(value: object) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{key}={number!r}" for key, number in value.items()]
    return [] if value is None else [str(value)]


class _CommandBuilder:
    """Converts the arguments of a function call to tokens."""

    def __init__(self, specification: CommandSpecification, call: Call, namespace: Namespace) -> None:
        self._specification = specification
        self._arguments = call.arguments
        self._namespace = namespace
        self._table = Table(call.data, "the data")
        self.generated_variables: dict[str, Any] = {}

    def build_command(self) -> MagicCommand:
        tokens = {}
        for option in self._specification.options:
            value = self._arguments.get(option.parameter_name) if option.target is Target.FUNCTION else None
            if not _is_default(option, value):
                tokens[option.name] = self._format_value(option, value)
        data = self._get_reference(self._table.source, "data").removeprefix("@")
        return MagicCommand(self._specification, data, tokens)

    def _format_value(self, option: Option, value: Any) -> list[str]:
        match option.kind:
            case Kind.COLUMNS if value is True:
                return []
            case Kind.SWITCH:
                return []
            case Kind.METRIC:
                if isinstance(value, Metric) and value.needs_truth and value == Metric(value.function_or_name):
                    value = value.function_or_name
                return [value if isinstance(value, str) else self._get_reference(value, option.name)]
            case Kind.MIXTURE:
                return [*self._format_columns(value[0], option.name)[:1], *_format_attribute(dict(value[1].items()))]
            case Kind.JOIN_KEYS if isinstance(value, Mapping):
                return [f"{data_column}={pred_column}" for data_column, pred_column in value.items()]
            case Kind.MODELS if isinstance(value, Mapping):
                if all(isinstance(name, str) and self._namespace.get(name) is pred for name, pred in value.items()):
                    return [name if self._table.find_column(name) is None else f"@{name}" for name in value]
                return [self._get_reference(value, "models")]
            case Kind.MODELS:
                return self._format_columns(value, "models")
            case Kind.VARIABLE:
                return [self._get_reference(value, option.name)]
        return self._format_columns(value, option.name)

    def _format_columns(self, value: Any, preferred_name: str) -> list[str]:
        """Format a scalar or column names as literals, and any other value as a variable."""
        if isinstance(value, str | bool) or is_number(value):
            return [str(value)]
        tokens = get_name_tokens(self._table, value)
        if tokens is not None and len(tokens) <= _MAX_COLUMN_TOKENS:
            return list(map(str, tokens))
        return [self._get_reference(value, preferred_name)]

    def _get_reference(self, value: object, preferred_name: str) -> str:
        """Return `@name` for a variable that holds `value`, and generate one if there is none."""
        name = next((name for name in list_public_names(self._namespace) if self._namespace[name] is value), None)
        if name is None:
            name = re.sub(r"\W", "_", preferred_name)
            while name in self._namespace or name in self.generated_variables:
                name += "_"
            self.generated_variables[name] = value
        return f"@{name}"


def _is_default(option: Option, value: object) -> bool:
    if option.kind is Kind.SWITCH:
        return not value
    if value is False and option.kind is Kind.COLUMNS:
        return not option.accepts_false
    return value is None or (isinstance(value, str | int | float) and value == option.default)
