"""Infer from the data which groups an existing fold column keeps intact."""

import re
from collections import Counter
from collections.abc import Hashable
from itertools import combinations

import numpy as np
import pandas as pd

from nbshake._data.encoding import combine_codes, to_dense_series
from nbshake._data.fold_names import contains_fold_word
from nbshake._data.table import Table, is_saved_index

_SAMPLE_ROW_COUNT = 20_000
MAX_P_VALUE_PER_COLUMN = 1e-5
_MAX_P_VALUE_PER_COMBINATION = 1e-8
_MAX_CANDIDATES_BY_SIZE = {2: 24, 3: 10}
_SPLIT_WORD = re.compile(r"(?<![a-z])(cv|split)(?![a-z])", re.IGNORECASE)


def is_fold_column_name(name: Hashable) -> bool:
    """Return whether `name` may denote folds or splits, such as `fold`, `kfold`, `fold_id` or `cv`."""
    return contains_fold_word(name) or _SPLIT_WORD.search(str(name)) is not None


def find_intact_group_columns(table: Table, fold_codes: np.ndarray) -> list[Hashable]:
    """Find the columns whose repeated values each lie in one fold, significantly more often than under random folds.

    Parameters
    ----------
    table : Table
        The data. Other fold columns are skipped. So are fractional numbers, because out-of-fold predictions and
        target encodings repeat only within a fold.
    fold_codes : ndarray of int
        Each row's fold index. Rows with a negative code are ignored.

    Returns
    -------
    list
        The column names, coarsest grouping first.
    """
    sample_indices = sample_rows(fold_codes)
    group_counts = {}
    for name, sample_codes in encode_candidates(table.take(sample_indices)).items():
        if _compute_intact_p_value(sample_codes, fold_codes[sample_indices]) is None:
            continue
        column = table.get_column(name)
        if column.dtype.kind in "iu" and np.array_equal(column.to_numpy(dtype=float, na_value=np.nan), fold_codes):
            continue  # a copy of the fold column
        codes = _encode_groups(column)
        p_value = None if codes is None else _compute_intact_p_value(codes, fold_codes)
        if codes is not None and p_value is not None and p_value < MAX_P_VALUE_PER_COLUMN:
            group_counts[name] = codes.max()
    return sorted(group_counts, key=group_counts.__getitem__)


def find_intact_combination(table: Table, fold_codes: np.ndarray) -> list[Hashable]:
    """Find two or three columns whose combinations each lie in one fold, as `compose` leaves them; or return []."""
    sample_indices = sample_rows(fold_codes)
    sample_folds = fold_codes[sample_indices]
    candidates = {
        name: codes + 1
        for name, codes in encode_candidates(table.take(sample_indices)).items()
        if 0 < codes.max() < len(codes) / 2 and _compute_intact_p_value(codes, sample_folds) is None
    }
    names = sorted(candidates, key=lambda name: -candidates[name].max())
    for size, max_count in _MAX_CANDIDATES_BY_SIZE.items():
        for subset in combinations(names[:max_count], size):
            columns = [candidates[name] for name in subset]
            p_value = _compute_intact_p_value(_encode_combinations(columns), sample_folds)
            if p_value is not None and p_value < _MAX_P_VALUE_PER_COMBINATION:
                return sorted(subset, key=(table.index_levels + table.columns).index)
    return []


def divides_groups(table: Table, names: list[Hashable], fold_codes: np.ndarray) -> bool:
    """Whether the folds divide a value of the one column in `names`, or a combination of its several columns."""
    columns = [codes for name in names if (codes := _encode_groups(table.get_column(name))) is not None]
    group_codes = columns[0] if len(columns) == 1 else _encode_combinations([codes + 1 for codes in columns])
    return _compute_intact_p_value(group_codes, fold_codes) is None


def sample_rows(fold_codes: np.ndarray) -> np.ndarray:
    """Return the sorted positions of a fixed random sample of the rows."""
    if len(fold_codes) <= _SAMPLE_ROW_COUNT:
        return np.arange(len(fold_codes))
    return np.sort(np.random.default_rng(0).choice(len(fold_codes), _SAMPLE_ROW_COUNT, replace=False))


def encode_candidates(table: Table) -> dict[Hashable, np.ndarray]:
    """Encode each column that can define groups."""
    names = [name for name, count in Counter(table.index_levels + table.columns).items() if count == 1]
    names = [name for name in names if not is_fold_column_name(name) and not is_saved_index(name)]
    return {name: codes for name in names if (codes := _encode_groups(table.get_column(name))) is not None}


def _encode_groups(column: pd.Series) -> np.ndarray | None:
    """Return a code per row, with -1 for missing values; None for fractional numbers and containers."""
    column = to_dense_series(column)
    if column.dtype.kind == "f":
        numbers = column.to_numpy(dtype=np.float64, na_value=np.nan)
        if (numbers > np.floor(numbers)).any():
            return None
    try:
        return np.asarray(pd.factorize(column)[0])
    except (TypeError, NotImplementedError):
        return None


def _encode_combinations(columns: list[np.ndarray]) -> np.ndarray:
    """Return a code per row, with -1 where a value occurs in one combination only: `compose` spreads those by row."""
    codes = combine_codes(columns)
    representative_rows = np.empty(codes.max() + 1, dtype=np.intp)
    representative_rows[codes] = np.arange(len(codes))
    is_spread = np.zeros(len(representative_rows), dtype=bool)
    for column in columns:
        values = column[representative_rows]
        is_spread |= np.bincount(values)[values] == 1
    return np.where(is_spread[codes], -1, codes)


def _compute_intact_p_value(group_codes: np.ndarray, fold_codes: np.ndarray) -> float | None:
    """Bound the probability that random folds keep every group intact. Return None if a group is divided."""
    is_counted = (group_codes >= 0) & (fold_codes >= 0)
    if not is_counted.any():
        return 1.0
    groups = group_codes[is_counted]
    folds = fold_codes[is_counted]
    fold_by_group = np.full(groups.max() + 1, -1)
    fold_by_group[groups] = folds
    if (fold_by_group[groups] != folds).any():
        return None
    repeat_count = len(groups) - np.count_nonzero(fold_by_group >= 0)
    fold_sizes = np.bincount(fold_codes[fold_codes >= 0])
    return float((fold_sizes.max() / fold_sizes.sum()) ** repeat_count)
