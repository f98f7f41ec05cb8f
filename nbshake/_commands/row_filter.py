"""Filter the rows of DATA by `COL=VALUE` conditions."""

from collections.abc import Hashable

import numpy as np

from nbshake._commands.option import Option
from nbshake._commands.option_values import parse_pair
from nbshake._data.encoding import encode_column, normalize_key
from nbshake._data.table import Table
from nbshake._diagnostics import InputError, format_suggestion


def filter_rows(table: Table, option: Option, conditions: list[str]) -> Table:
    """Keep the rows that have, in each named column, one of the values given for that column."""
    masks: dict[Hashable, np.ndarray] = {}
    for condition in conditions:
        name, value = parse_pair(condition, option.flag, option.metavar, splits_at_first=True)
        column_name = table.require_columns(name, option.flag)[0]
        column = encode_column(table.get_column(column_name))
        codes = [code for code, label in enumerate(column.values) if normalize_key(label) == normalize_key(value)]
        if not codes:
            hint = format_suggestion(value, column.values)
            if "," in value:
                example = " ".join(f"{name}={part}" for part in value.split(","))
                hint = f"For several values, repeat the column: {example}."
            raise InputError(f"{option.flag}: no row has {name}={value}. {hint}")
        masks[column_name] = masks.get(column_name, False) | np.isin(column.codes, codes)
    row_indices = np.flatnonzero(np.all(list(masks.values()), axis=0))
    if not len(row_indices):
        raise InputError(f"{option.flag}: no row meets all of {' '.join(conditions)}. Remove a condition.")
    return table.take(row_indices)
