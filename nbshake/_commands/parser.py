"""Parse a magic line into a MagicCommand."""

import re

from nbshake._commands.command import CommandSpecification, MagicCommand
from nbshake._commands.help_text import format_options
from nbshake._commands.option import Arity, Kind, Option
from nbshake._commands.registry import SPECIFICATIONS
from nbshake._commands.tokenizer import Token, strip_semicolon, tokenize_line
from nbshake._diagnostics import InputError, format_suggestion, format_value

_FLAG_PATTERN = re.compile(r"(?P<flag>--[A-Za-z][\w-]*|-[A-Za-z])(?P<equals>=?)(?P<value>.*)", re.DOTALL)


def parse_command(specification: CommandSpecification, line: str) -> MagicCommand:
    """Parse `line`, the text after the magic's name. No variable is read."""
    magic = specification.magic
    tokens = tokenize_line(strip_semicolon(line))
    if any(token.text in ("--help", "-h") and not token.is_quoted for token in tokens):
        raise InputError(f"For the full help, run {magic}?\n{format_options(specification)}")
    if not tokens or _match_flag(tokens[0]):
        raise InputError(f"{magic} needs a frame's variable first, as in {magic} train. {magic}? lists the options.")
    values_by_name: dict[str, list[str]] = {}
    option = None
    for token in tokens[1:]:
        if match := _match_flag(token):
            option = _get_option(specification, match["flag"])
            if option.name in values_by_name and not option.is_variadic:
                raise InputError(f"{option.flag} is given twice. Give it once.")
            values = values_by_name.setdefault(option.name, [])
            if match["equals"] or match["value"]:
                values.append(match["value"])
        elif option is None:
            raise InputError(
                f"{format_value(token.text)} follows {format_value(tokens[0].text)} with no option before it. "
                f"DATA must be one variable, not an expression; {magic}? lists the options."
            )
        else:
            values_by_name[option.name].append(token.text)
    for name, values in values_by_name.items():
        _check_arity(specification.options_by_name[name], len(values))
    return MagicCommand(specification, tokens[0].text, values_by_name)


def is_silenced(line: str) -> bool:
    """Whether `line` ends in a `;` that suppresses the output.

    IPython's `output_can_be_silenced` is absent from 7.34, and would also silence `--sep ;`.
    """
    return strip_semicolon(line) != line


def _match_flag(token: Token) -> re.Match[str] | None:
    return None if token.is_quoted else _FLAG_PATTERN.fullmatch(token.text)


def _check_arity(option: Option, value_count: int) -> None:
    if value_count and option.arity is Arity.ZERO:
        raise InputError(f"{option.flag} takes no value. Give the flag alone, or leave it out.")
    if value_count == 0 and option.arity in (Arity.ONE, Arity.ONE_OR_MORE):
        hint = " Put a space or a # in quotes." if option.kind is Kind.SEPARATOR else ""
        raise InputError(f"{option.flag} needs a value: {option.flag} {option.value_syntax}.{hint}")
    if value_count > 1 and not option.is_variadic:
        raise InputError(f"{option.flag} takes one value, not {value_count}. Put a name with spaces in quotes.")


def _get_option(specification: CommandSpecification, flag: str) -> Option:
    normalized_flag = flag.replace("_", "-")
    if option := specification.options_by_flag.get(normalized_flag):
        return option
    other_magics = [magic for magic, other in SPECIFICATIONS.items() if normalized_flag in other.options_by_flag]
    intended_flags = [option.flag for option in specification.options if normalized_flag in option.mistaken_flags]
    if other_magics:
        hint = f"It is an option of {' and '.join(other_magics)}."
        if other_magics == [f"%{specification.magic}"]:
            hint += f" Start the cell with {other_magics[0]}, and put the training code below it."
    elif intended_flags:
        hint = f"Did you mean {format_value(intended_flags[0])}?"
    else:
        hint = format_suggestion(flag, specification.options_by_flag)
    raise InputError(f"{specification.magic} has no option {flag}. {hint}")
