"""Split a magic line into tokens, and quote tokens for a line."""

import re
from typing import NamedTuple

from nbshake._diagnostics import InputError

_QUOTED_PATTERN = r"""(?:"(?:[^"]|"")*"|'(?:[^']|'')*')"""
_TOKEN_PATTERN = re.compile(
    rf"""(?P<comment>\#(?:\s.*|$))
      | (?P<prefix>[^\s'"]*=|[^\s'"]*:)??(?P<quoted>{_QUOTED_PATTERN})
        (?:(?P<operator>[=:])(?P<second_quoted>{_QUOTED_PATTERN})|(?P<suffix>[=:]\S*))?(?=;?(?:\s|$))
      | \S+""",
    re.VERBOSE | re.DOTALL,
)


class Token(NamedTuple):
    text: str
    is_quoted: bool


def tokenize_line(line: str, strict: bool = True) -> list[Token]:
    """Split `line` at whitespace. With `strict`, an unclosed quote raises InputError.

    A quote opens only at a token's start or after `=` or `:`, so an apostrophe within a name is kept.
    """
    tokens = []
    for match in _TOKEN_PATTERN.finditer(line):
        if quoted := match["quoted"]:
            prefix = match["prefix"] or ""
            suffix = match["operator"] + _unquote_text(match["second_quoted"]) if match["operator"] else match["suffix"]
            tokens.append(Token(prefix + _unquote_text(quoted) + (suffix or ""), is_quoted=not prefix))
        elif match[0][0] in "'\"" and strict:
            raise InputError(f'The quote in {match[0]} is not closed. Quote the entire token, as in "a b:c d".')
        elif not match["comment"]:
            tokens.append(Token(match[0].lstrip("'\""), is_quoted=False))
    return tokens


def strip_semicolon(line: str) -> str:
    """Remove the `;` that ends the last token, with any comment after it. The value in `--sep ;` is kept."""
    matches = [match for match in _TOKEN_PATTERN.finditer(line) if not match["comment"]]
    tokens = [match[0] for match in matches]
    if not tokens or not tokens[-1].endswith(";") or tokens[-2:] == ["--sep", ";"] or tokens[-1] == "--sep=;":
        return line
    return line[: matches[-1].end() - 1]


def quote_token(token: str) -> str:
    """Quote `token` if `tokenize_line` would otherwise change it. A doubled quote escapes a quote."""
    if token and not re.search(r"\s|^[-#]|;$|(^|[=:])['\"]", token):
        return token
    return f"'{token}'" if '"' in token and "'" not in token else '"' + token.replace('"', '""') + '"'


def _unquote_text(text: str) -> str:
    return text[1:-1].replace(text[0] * 2, text[0])
