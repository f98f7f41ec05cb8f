"""Decide which splits run: those of the `folds` argument, narrowed by `only`."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from nbshake._data.encoding import normalize_key
from nbshake._data.table import Table
from nbshake._diagnostics import InputError, format_value, format_values
from nbshake._folds.group_detection import is_fold_column_name
from nbshake._folds.inheritance import find_intact_groupings
from nbshake._folds.plan import SplitPlan


def select_labels(tokens: list[Any], labels: list[Hashable], parameter_name: str) -> list[Hashable]:
    """Return the fold labels that the values of `only` name."""
    label_by_key = {normalize_key(label): label for label in labels}
    if not tokens:
        raise InputError(f"{parameter_name} is empty, so no fold would run. The folds are {format_values(labels, 12)}.")
    if unknown_tokens := [token for token in tokens if normalize_key(token) not in label_by_key]:
        raise InputError(
            f"{parameter_name}: there is no fold {format_values(unknown_tokens)}. The folds are "
            f"{format_values(labels, 12)}."
        )
    return list(dict.fromkeys(label_by_key[normalize_key(token)] for token in tokens))


def check_splitter_keeps_groups(data: Table, plan: SplitPlan, origin: str, group_prefix: str) -> None:
    """Refuse a splitter's `plan` if it divides the groups that a fold column of `data` keeps intact.

    `group_prefix` is how the caller spells the group argument before its value.
    """
    for fold_column in filter(is_fold_column_name, data.columns):
        for names in find_intact_groupings(data, fold_column):
            if _divides_groups(data, names, plan):
                raise InputError(
                    f"Column {format_value(fold_column)} keeps the groups of {format_values(names)} intact, but the "
                    f"splits {origin} divide them, which leaks. Use a group splitter with {group_prefix}"
                    f"{format_value(names[0])}, or allow it with {group_prefix}False."
                )


def _divides_groups(data: Table, names: list[Hashable], plan: SplitPlan) -> bool:
    codes = data.get_columns(names).reset_index(drop=True).groupby(names, sort=False, observed=True).ngroup()
    group_codes = codes.fillna(-1).to_numpy(dtype=np.intp)  # a missing value belongs to no group
    for split in plan:
        valid_codes = group_codes[split.valid_indices]
        if np.isin(valid_codes[valid_codes >= 0], group_codes[split.train_indices]).any():
            return True
    return False
