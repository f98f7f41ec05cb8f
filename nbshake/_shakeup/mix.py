"""The `mix` argument: the proportions in which the test set holds the values of a column."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from nbshake._data.columns import select_column
from nbshake._data.encoding import encode_column, normalize_key
from nbshake._data.scored_rows import ScoredRows
from nbshake._diagnostics import InputError, format_suggestion, format_value
from nbshake._typing import ColumnsLike, FloatArray, IntArray
from nbshake._validation import is_number

type MixLike = tuple[ColumnsLike, Mapping[Hashable, float] | pd.Series]
"""A column, and the share of the test set for each of its values."""

_SUM_TOLERANCE = 0.011  # shares may be rounded to two decimals


@dataclass(frozen=True)
class Mix:
    strata: IntArray  # per row
    shares: FloatArray  # per stratum, summing to 1
    description: str
    parameter_name: str = "mix"

    @cached_property
    def stratum_sizes(self) -> IntArray:
        return np.bincount(self.strata)

    @property
    def row_weights(self) -> FloatArray:
        """Each row's probability of being drawn."""
        return (self.shares / self.stratum_sizes)[self.strata]


def read_mix(rows: ScoredRows, mix: MixLike) -> Mix:
    """Read `mix`. The values that it does not name form one more stratum, with the remaining share."""
    if not isinstance(mix, tuple | list) or len(mix) != 2 or not isinstance(mix[1], Mapping | pd.Series):
        raise InputError("mix must be (column, {value: share}), as in mix=('site', {'a': 0.8, 'b': 0.2}).")
    column = select_column(rows.table, rows.restrict_columns(mix[0], "mix"), "mix")
    share_by_value = dict(mix[1].items())
    encoded = encode_column(column)
    code_by_key = {normalize_key(value): code for code, value in enumerate(encoded.values)}
    stratum_by_code = np.full(len(code_by_key) + 1, len(share_by_value))
    for stratum, (value, share) in enumerate(share_by_value.items()):
        code = code_by_key.get(normalize_key(value))
        if code is None or stratum_by_code[code] < stratum:
            suggestion = format_suggestion(value, encoded.values)
            raise InputError(f"mix: no row has {format_value(column.name)} {format_value(value)}. {suggestion}")
        if not is_number(share) or share < 0:
            raise InputError(f"mix: the share of {format_value(value)} must be 0 or more, not {format_value(share)}.")
        stratum_by_code[code] = stratum
    strata = stratum_by_code[encoded.codes]
    shares = np.array(list(share_by_value.values()), dtype=np.float64)
    has_remainder = strata.max() == len(shares)
    excess = shares.sum() - 1
    if not len(shares) or excess > _SUM_TOLERANCE or (not has_remainder and excess < -_SUM_TOLERANCE):
        raise InputError(f"mix: the shares sum to {shares.sum():.4g}. Give fractions that sum to 1.")
    if has_remainder:
        shares = np.append(shares, round(max(1 - shares.sum(), 0), 9))
    named = ", ".join(f"{share:.3g} {format_value(value)}" for value, share in list(share_by_value.items())[:6])
    return Mix(strata, shares / shares.sum(), f"mix {format_value(column.name)} as {named}")
