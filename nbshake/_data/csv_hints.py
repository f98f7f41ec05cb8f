"""Hints for a frame that was probably read from a CSV file with the wrong arguments."""

import re
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from nbshake._data.encoding import normalize_key
from nbshake._diagnostics import format_value, format_values

_DELIMITERS = ";\t|,"


def suggest_read_csv_arguments(
    column_names: Sequence[Hashable], first_rows: Iterable[Iterable[Any]], expected_names: Iterable[Any]
) -> str:
    """Return a sentence with the probable parsing error and the `read_csv` argument that fixes it, or ""."""
    prefix = f"Its columns are {format_values(column_names, 4)}"
    expected_texts = set(map(str, expected_names))
    for row_index, row in enumerate(first_rows):
        fields = re.split(f"[{_DELIMITERS}]", ",".join(map(normalize_key, row)))
        if matches := expected_texts.intersection(fields):
            return (
                f"{prefix}, and {format_value(min(matches))} is in row {row_index}, so a title line was probably read "
                f"as the header. Read the file with skiprows={row_index + 1} or header={row_index + 1}."
            )
    for delimiter in _DELIMITERS:
        if delimiter in str(column_names[0]) and (len(column_names) == 1 or delimiter in ";\t"):
            return f"{prefix}, so the file probably has another delimiter. Read it with sep={delimiter!r}."
    if any(re.fullmatch(r"-?\d+\.\d+", str(name)) for name in column_names):
        return f"{prefix}, so the file probably has no header line. Read it with header=None, names=[...]."
    return ""
