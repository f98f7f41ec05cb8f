"""Tab completion of options, columns, variables and metrics."""

import re
from contextlib import suppress
from typing import Any

import IPython

from nbshake._commands.command import CommandSpecification
from nbshake._commands.option import Arity, Kind, Option
from nbshake._commands.registry import SPECIFICATIONS
from nbshake._commands.tokenizer import quote_token, tokenize_line
from nbshake._commands.variables import Scope, list_public_names, resolve_variable
from nbshake._data.provenance import OutOfFoldModel
from nbshake._data.table import Table, is_frame
from nbshake._diagnostics import InputError
from nbshake._metrics.registry import METRICS
from nbshake._result import peek_result
from nbshake._shift.result import Shift

_LITERAL_KINDS = (Kind.NUMBER, Kind.LENGTH, Kind.CHOICE, Kind.SEPARATOR, Kind.LABEL)
_QUOTES = ("'", '"')
# The text before the token at the cursor, and that token, which may have an unclosed quote.
_LAST_TOKEN_PATTERN = re.compile(
    r"""(?P<head>(?:\s*(?:(?:"[^"]*"|'[^']*')\S*|[^\s'"]\S*)(?=\s))*+\s*)(?P<token>.*)""", re.DOTALL
)
_MATCHER_API_VERSION = (8, 6)  # the first IPython release whose matchers can suppress Jedi


def register_completer(shell: Any) -> None:
    """Add a matcher that takes precedence over Python's completions, replacing that of an earlier `%load_ext`."""
    completer = shell.Completer

    def match_context(context: Any) -> dict[str, Any]:
        from IPython.core.completer import SimpleCompletion

        line = context.text_until_cursor
        fragment, tokens = _complete_line(line, context.line_with_cursor[len(line) :], shell.user_ns)
        completions = [SimpleCompletion(token, type="param") for token in tokens]
        return {"completions": completions, "matched_fragment": fragment, "suppress": True, "ordered": True}

    def match_line(line: str) -> list[str]:
        """In IPython 7, a match replaces only the text after the last delimiter, which may be part of a token."""
        head = completer.text_until_cursor
        fragment, tokens = _complete_line(head, line[len(head) :], shell.user_ns)
        kept_text = fragment.removesuffix(completer.splitter.split_line(head))
        return [token.removeprefix(kept_text) for token in tokens if token.startswith(kept_text)]

    vars(match_context).update(matcher_api_version=2, matcher_priority=100)
    matcher = match_context if IPython.version_info >= _MATCHER_API_VERSION else match_line
    other_matchers = [other for other in completer.magic_arg_matchers if other.__module__ != __name__]
    completer.magic_arg_matchers = [matcher, *other_matchers]


def list_completions(specification: CommandSpecification, text: str, scope: Scope) -> list[str]:
    """Return the tokens that can complete `text`, the line after the magic's name."""
    head, fragment = _split_last_token(text)
    tokens = [token.text for token in tokenize_line(head, strict=False)]
    options = specification.options_by_flag
    option = next((options[token] for token in reversed(tokens) if token in options), None)
    if not tokens:
        candidates = [name for name in list_public_names(scope) if is_frame(scope[name])]
    elif fragment.startswith("@"):
        candidates = [f"@{name}" for name in list_public_names(scope)]
    elif option is not None and not fragment.startswith("-") and _accepts_value(option, tokens[-1]):
        return _complete_value(fragment, _list_values(option, tokens[0], scope))
    else:
        candidates = list(options)
    return [candidate for candidate in candidates if candidate.startswith(fragment)]


def _complete_line(line: str, remainder: str, scope: Scope) -> tuple[str, list[str]]:
    """Return the token that ends `line`, and its replacements. `remainder` is the text after the cursor."""
    match = re.fullmatch(r"\s*(?:\w+\s*=\s*)?(%%?\w+)\s(.*)", line)
    if match is None or match[1] not in SPECIFICATIONS:
        return "", []
    _, fragment = _split_last_token(match[2])
    tokens = list_completions(SPECIFICATIONS[match[1]], match[2], scope)
    if fragment.startswith(_QUOTES) and remainder.startswith(fragment[0]):  # the editor has closed the quote
        tokens = [token[:-1] for token in tokens]
    if not tokens and fragment.startswith(("-", *_QUOTES)):  # IPython suppresses Jedi only if there is a match
        tokens = [fragment]
    return fragment, tokens


def _split_last_token(text: str) -> tuple[str, str]:
    match = _LAST_TOKEN_PATTERN.fullmatch(text)
    assert match is not None
    return match["head"], match["token"]


def _complete_value(fragment: str, values: list[str]) -> list[str]:
    """Return the `values` that continue `fragment`, in its quote if it opens one."""
    if not fragment.startswith(_QUOTES):
        return [quote_token(value) for value in values if value.startswith(fragment)]
    quote = fragment[0]
    tokens = [quote + value.replace(quote, 2 * quote) + quote for value in values]
    return [token for token in tokens if token.startswith(fragment)]


def _accepts_value(option: Option, previous_token: str) -> bool:
    return option.is_variadic or (option.arity is Arity.ONE and previous_token == option.flag)


def _list_values(option: Option, data_token: str, scope: Scope) -> list[str]:
    if option.kind is Kind.METRIC:
        return list(METRICS)
    if option.kind in _LITERAL_KINDS:
        return list(option.choices)
    columns = []
    with suppress(InputError):
        data = resolve_variable(data_token, scope, "DATA")
        if is_frame(data) and option.kind is not Kind.VARIABLE:
            columns = [str(name) for name in Table(data, "the data").columns]
    arrays = [name for name in list_public_names(scope) if hasattr(type(scope[name]), "shape") and name != data_token]
    if option.kind is Kind.MODELS:
        arrays += [name for name in list_public_names(scope) if isinstance(peek_result(scope[name]), OutOfFoldModel)]
    if option.name == "shift":
        arrays += [name for name in list_public_names(scope) if isinstance(scope[name], Shift)]
    return columns + arrays
