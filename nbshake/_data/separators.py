"""Whether a text column joins several labels per cell, and with which separator."""

import re
from collections.abc import Collection
from itertools import chain, pairwise
from typing import Any

from nbshake._data.encoding import DECIMAL_COMMA, INTEGER, normalize_key
from nbshake._diagnostics import InputError, format_value

_DELIMITERS = ";|\t,"
_SAMPLE_SIZE = 5000  # distinct cells
_BOUND = r"\s*([-+]?(?:inf|[0-9.]+(?:e[-+]?[0-9]+)?))\s*"
_INTERVAL = re.compile(rf"[\[(]{_BOUND},{_BOUND}[\])]")
_THOUSANDS = re.compile(r"(?<![0-9])[1-9][0-9]{0,2}(,[0-9]{3})+(?![0-9])")


def choose_separator(cells: list[str], sep: Any, known_labels: Collection[str]) -> str | None:
    """Return the separator that yields the most known labels, or None if whole cells do as well."""
    cells = cells[:_SAMPLE_SIZE]
    best_separator, max_count = None, sum(cell in known_labels for cell in cells)
    for separator in filter(None, [sep, *_DELIMITERS, " "]) if max_count < len(cells) else []:
        known_count = sum(normalize_key(token) in known_labels for cell in cells for token in cell.split(separator))
        if known_count > max_count:
            best_separator, max_count = separator, known_count
    return best_separator


def are_intervals(cells: list[str]) -> bool:
    """Return whether the cells are disjoint numeric bins, as `pd.cut` and polars write them."""
    if not cells or not all(map(_INTERVAL.fullmatch, cells)):
        return False
    bounds = sorted([float(bound) for bound in _INTERVAL.findall(cell)[0]] for cell in cells)
    return all(lower < upper for lower, upper in bounds) and all(a[1] <= b[0] for a, b in pairwise(bounds))


def infer_separator(cells: list[str], column_name: Any, for_balancing: bool) -> str | None:
    """Return the separator of the distinct `cells`, or None if each is one class.

    Labels recombine: they occur alone, or at several positions in a cell. The parts of a class name do not. Where the
    evidence is mixed this raises, unless `for_balancing`, for which either reading is harmless.
    """
    text = "\n".join(cells)
    delimiters = [delimiter for delimiter in _DELIMITERS if delimiter in text] or ([" "] if " " in text else [])
    if not delimiters:
        return None
    sep = delimiters[0]
    joined = [cell for cell in cells if sep in cell]
    sample = sorted(joined)[:: len(joined) // _SAMPLE_SIZE + 1]
    rows = [[token.strip() for token in cell.split(sep) if token.strip()] for cell in sample]
    singles, tokens = set(cells).difference(joined), set(chain.from_iterable(rows))
    moving = {row[0] for row in rows if row} & {token for row in rows for token in row[1:]}
    recombined_share = len(moving | (tokens & singles)) / max(len(tokens), 1)
    is_varied = bool(singles) or len({len(row) for row in rows}) > 1
    is_compressing = is_varied and recombined_share > 0 and len(cells) >= 1.5 * len(tokens | singles)
    is_integer = all(map(INTEGER.fullmatch, tokens))
    is_punctuation = sep == "," and not any("," in _THOUSANDS.sub("", cell) for cell in sample)
    hint = f"Pass sep={sep!r} if it joins labels, or sep=False if each value is one class."
    is_recombined = tokens <= singles or is_compressing
    if len(delimiters) > 1:
        hint = f"It holds both {sep!r} and {delimiters[1]!r}. Name the separator with sep=, or pass sep=False."
        if for_balancing and not is_recombined and len(cells) > _SAMPLE_SIZE / 5:
            for_balancing = False  # free text or several separators: neither reading balances anything
        sep = sep if is_recombined else ""
    elif tokens <= singles and not is_punctuation:
        return sep
    elif sep == "," and all(map(DECIMAL_COMMA.fullmatch, joined)):
        hint, for_balancing = f'If these are numbers, read the file with decimal=",". {hint}', False
    elif is_punctuation:
        sep = ""
    elif is_compressing or (is_integer and (sep == " " or is_varied)) or (sep != " " and recombined_share > 0.5):
        return sep
    elif sep == " " and recombined_share <= 0.5:
        return None
    elif sep == " " or not recombined_share or all(f"{sep} " in cell for cell in joined):
        sep = ""
    elif recombined_share == 0.5:  # with no space after it, the delimiter is not punctuation
        return sep
    if for_balancing:
        return sep or None
    raise InputError(
        f"Column {format_value(column_name)} can be read in two ways, as in {format_value(joined[0])}. {hint}"
    )
