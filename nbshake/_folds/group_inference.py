"""Choose, among the columns that folds keep intact, the groups that the folds were made from."""

from collections.abc import Collection, Hashable

import numpy as np

from nbshake._data.encoding import combine_codes, encode_column
from nbshake._data.groups import merge_groups
from nbshake._data.provenance import RowGroups
from nbshake._data.table import Table
from nbshake._folds.group_detection import (
    MAX_P_VALUE_PER_COLUMN,
    encode_candidates,
    find_intact_group_columns,
    sample_rows,
)
from nbshake._folds.group_suggestion import contains_entity_noun, is_entity_name

_MIN_CROSSED_FOLD_SHARE = 0.75  # of the folds, that the mean value of a column must occur in to be crossed with them


def infer_groups(table: Table, fold_codes: np.ndarray, excluded_columns: Collection[Hashable]) -> RowGroups | None:
    """Return the coarsest grouping that chance does not explain, or None if the folds keep no column intact.

    `fold_codes` holds each row's fold index, and is negative for rows that are never validated.
    """
    candidates = []
    for name in find_intact_group_columns(table, fold_codes):
        if name not in excluded_columns:
            codes = encode_column(table.get_column(name), sort=False).codes
            if not _is_derived_from_folds(table, name, codes, fold_codes):
                candidates.append(RowGroups.from_codes([name], merge_groups([codes])))
    if not candidates:
        return None
    fold_sizes = np.bincount(fold_codes[fold_codes >= 0])
    max_fold_share = fold_sizes.max() / fold_sizes.sum()
    groups, *coarser_candidates = sorted(candidates, key=lambda groups: -groups.count)
    for candidate in coarser_candidates:
        merged = RowGroups.from_codes([*groups.names, *candidate.names], merge_groups([groups.codes, candidate.codes]))
        is_nested = merged.count == candidate.count
        # An attribute of the groups with a few repeated values can stay intact by chance.
        is_significant = max_fold_share ** (groups.count - merged.count) < MAX_P_VALUE_PER_COLUMN
        has_better_name = is_entity_name(candidate.names[0]) and not any(map(is_entity_name, groups.names))
        if is_significant or (is_nested and has_better_name):
            groups = candidate if is_nested else merged
    return groups


def _is_derived_from_folds(table: Table, name: Hashable, codes: np.ndarray, fold_codes: np.ndarray) -> bool:
    """Whether the intact column `name` was computed from the fold, alone or with one other column."""
    is_counted = (codes >= 0) & (fold_codes >= 0)
    fold_count = np.count_nonzero(np.bincount(fold_codes[is_counted]))
    if fold_count < 2:
        return True
    if np.count_nonzero(np.bincount(codes[is_counted])) == fold_count:
        return not contains_entity_noun(name)  # only the name distinguishes leave-one-group-out from renamed folds
    if is_entity_name(name):
        return False
    row_indices = np.flatnonzero(is_counted)
    row_indices = row_indices[sample_rows(row_indices)]
    sample_codes = codes[row_indices]
    value_count = len(np.unique(sample_codes))
    max_source_count = value_count / (_MIN_CROSSED_FOLD_SHARE * fold_count)
    for source_codes in encode_candidates(table.take(row_indices)).values():
        if source_codes.max() + 1 <= max_source_count:
            pair_codes = combine_codes([fold_codes[row_indices], source_codes])
            if combine_codes([pair_codes, sample_codes]).max() == pair_codes.max():
                return True
    return False
