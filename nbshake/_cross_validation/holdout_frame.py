"""The test frame: checking it, and keeping the columns that identify its rows."""

import pandas as pd

from nbshake._data.table import Table, is_frame
from nbshake._diagnostics import InputError

_SAMPLE_ROW_COUNT = 1000
_LEADING_COLUMN_COUNT = 3


def read_test_frame(test: object, parameter_name: str) -> Table:
    if not is_frame(test):
        raise InputError(f"{parameter_name} must be a pandas or polars frame, not a {type(test).__name__}.")
    table = Table(test, "the test frame")
    if not len(table):
        raise InputError(f"{parameter_name}: the test frame has 0 rows. Check the filter or the file that made it.")
    return table


def select_test_ids(test: Table) -> pd.DataFrame:
    """Return a copy of the index and the columns that may identify rows, alone or together.

    These are the leading columns, and each other column that starts with unique values. Fractions are never ids.
    """
    names = []
    for position, name in enumerate(test.columns):
        if test.columns.count(name) > 1:
            continue
        sample = test.get_column(name).iloc[:_SAMPLE_ROW_COUNT]
        has_fractions = sample.dtype.kind == "f" and (sample % 1 != 0).any()
        if has_fractions or not all(map(pd.api.types.is_hashable, sample)):
            continue
        if position < _LEADING_COLUMN_COUNT or sample.is_unique:
            names.append(name)
    return test.get_columns(names).set_axis(test.index).copy() if names else pd.DataFrame(index=test.index)
