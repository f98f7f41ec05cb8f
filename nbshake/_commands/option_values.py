"""Convert an option's tokens to the value of a function argument."""

import re
from contextlib import suppress
from typing import Any, assert_never

import numpy as np

from nbshake._commands.option import Kind, Option
from nbshake._commands.tokenizer import quote_token
from nbshake._commands.variables import Scope, is_variable, list_public_names, resolve_variable
from nbshake._data.provenance import check_column_is_current
from nbshake._data.table import Table
from nbshake._diagnostics import InputError, format_suggestion, format_value, format_values
from nbshake._result import peek_result

_GROUPED_DIGITS_PATTERN = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+")
_DURATION_PATTERN = re.compile(r"[0-9.]+ ?(?![eE][-+]?[0-9])[A-Za-z].*")  # a number and a unit, but not 1e4
_SEPARATOR_KEYWORDS = {"false": False, "none": False, "\\t": "\t"}


def resolve_option_value(option: Option, tokens: list[str], table: Table, scope: Scope) -> Any:
    """Convert `tokens` by `option.kind`. An option without tokens is True."""
    if not tokens:
        return True
    token = tokens[0]
    match option.kind:
        case Kind.COLUMNS | Kind.MODELS:
            return _resolve_columns(option, tokens, table, scope)
        case Kind.NUMBER if option.is_variadic:
            comma_hint = "Separate numbers with spaces, not commas."
            return np.hstack([_parse_number(option, token, scope, comma_hint) for token in tokens]).tolist()
        case Kind.LENGTH if _DURATION_PATTERN.fullmatch(token):
            return token
        case Kind.NUMBER | Kind.LENGTH:
            return _parse_number(option, token, scope)
        case Kind.NUMBER_MAPPING:
            return _parse_number_mapping(option, tokens, scope)
        case Kind.WEIGHTS:
            return _parse_weights(option, tokens, scope)
        case Kind.MIXTURE:
            return _parse_mixture(option, tokens, table, scope)
        case Kind.JOIN_KEYS:
            return _parse_join_keys(option, tokens, table, scope)
        case Kind.VARIABLE:
            return resolve_variable(token, scope, option.flag)
        case Kind.LABEL:
            is_reference = token.startswith("@") and is_variable(token, scope)
            return resolve_variable(token, scope, option.flag) if is_reference else token
        case Kind.SEPARATOR if len(token) > 1 and token.startswith("@"):
            return resolve_variable(token, scope, option.flag)
        case Kind.SEPARATOR:
            return _SEPARATOR_KEYWORDS.get(token.lower(), token)
        case Kind.METRIC | Kind.CHOICE | Kind.NAME:  # `resolve_metric` converts a metric, together with its options
            return token
        case Kind.SWITCH:
            return True
        case Kind.ROW_FILTER:  # `MagicCommand.load_table` applies it
            return tokens
        case _:
            assert_never(option.kind)


def parse_pair(token: str, flag: str, syntax: str, *, splits_at_first: bool = False) -> tuple[str, str]:
    """Split `token` at its last `=`, or at its first. `syntax` is the expected form, for the error message."""
    key, operator, value = token.partition("=") if splits_at_first else token.rpartition("=")
    if not operator or not key:
        raise InputError(f"{flag} takes {syntax}, with no spaces around the =, not {format_value(token)}.")
    return key, value


def _resolve_columns(option: Option, tokens: list[str], table: Table, scope: Scope) -> Any:
    values = [_resolve_column_or_variable(option, token, table, scope) for token in tokens]
    if option.kind is Kind.MODELS and not all(isinstance(value, str) for value in values):
        names = [token.removeprefix("@") for token in tokens]
        unique_names = [token if names.count(name) > 1 else name for token, name in zip(tokens, names, strict=True)]
        return dict(zip(unique_names, values, strict=True))
    return values[0] if len(values) == 1 else values


def _resolve_column_or_variable(option: Option, token: str, table: Table, scope: Scope) -> Any:
    """Return `token` if it names columns of `table`, and otherwise the variable's value."""
    if token.startswith("@") and (is_variable(token, scope) or table.find_column(token) is None):
        return resolve_variable(token, scope, option.flag)
    if table.expand_token(token) is not None:
        if option.kind is Kind.MODELS and token in scope:
            check_column_is_current(table, token, peek_result(scope[token]))
        return token
    if option.accepts_false and token == "False":
        return False
    if is_variable(token, scope):
        return resolve_variable(token, scope, option.flag)
    if ":" in token:
        table.require_columns(token, option.flag)
    hint = _format_unknown_name_hint(token, table, scope)
    raise InputError(f"{option.flag}: {format_value(token)} is neither a column of the data nor a variable. {hint}")


def _format_unknown_name_hint(token: str, table: Table, scope: Scope) -> str:
    if "," in token and all(table.find_column(part) is not None for part in token.split(",") if part):
        return "Separate names with spaces, not commas."
    if longer_names := [str(name) for name in table.columns if str(name).startswith(f"{token} ")]:
        return f"Put a name with spaces in quotes, as in {quote_token(longer_names[0])}."
    return table.diagnose_csv_parsing(token) or format_suggestion(token, [*table.columns, *list_public_names(scope)])


def _parse_number(option: Option, token: str, scope: Scope, comma_hint: str = "Write decimals with a point.") -> Any:
    text = token.replace(",", "") if _GROUPED_DIGITS_PATTERN.fullmatch(token) else token
    for parse in (int, float, _parse_percentage):
        with suppress(ValueError):
            return parse(text)
    if is_variable(token, scope):
        return resolve_variable(token, scope, option.flag)
    hint = f" {comma_hint}" if "," in token else ""
    expected = "a number or a duration" if option.kind is Kind.LENGTH else "a number"
    raise InputError(f"{option.flag} takes {expected}, not {format_value(token)}.{hint}")


def _parse_percentage(text: str) -> float:
    return float(text.removesuffix("%")) / 100


def _parse_number_mapping(option: Option, tokens: list[str], scope: Scope) -> Any:
    if len(tokens) == 1 and "=" not in tokens[0] and is_variable(tokens[0], scope):
        return resolve_variable(tokens[0], scope, option.flag)
    pairs = [parse_pair(token, option.flag, option.value_syntax) for token in tokens]
    if len(dict(pairs)) < len(pairs):
        raise InputError(f"{option.flag} has the same key twice: {format_values(tokens)}. Give each key one value.")
    return {key: _parse_number(option, value, scope) for key, value in pairs}


def _parse_weights(option: Option, tokens: list[str], scope: Scope) -> Any:
    if any("=" in token for token in tokens):
        return _parse_number_mapping(option, tokens, scope)
    comma_hint = "Separate weights with spaces, and write decimals with a point."
    weights = [_parse_number(option, token, scope, comma_hint) for token in tokens]
    return weights if np.isscalar(weights[0]) else weights[0]


def _parse_mixture(option: Option, tokens: list[str], table: Table, scope: Scope) -> tuple[Any, Any]:
    if len(tokens) == 1:
        raise InputError(f"{option.flag} takes a column and then shares, as in {option.flag} site a=0.8 b=0.2.")
    column = _resolve_column_or_variable(option, tokens[0], table, scope)
    return column, _parse_number_mapping(option, tokens[1:], scope)


def _parse_join_keys(option: Option, tokens: list[str], table: Table, scope: Scope) -> Any:
    if any("=" in token and table.find_column(token) is None for token in tokens):
        syntax = "DATA_COL=PRED_COL"
        return dict(parse_pair(token, option.flag, syntax) if "=" in token else (token, token) for token in tokens)
    is_reference = tokens[0].startswith("@") or (table.find_column(tokens[0]) is None and tokens[0] in scope)
    value = resolve_variable(tokens[0], scope, option.flag) if is_reference else None
    return value if isinstance(value, str | list | dict) else tokens
