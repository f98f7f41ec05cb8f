"""Express fold constraints as a `BalanceObjective`, and minimize it."""

import numpy as np
import pandas as pd
from scipy import sparse

from nbshake._balancing.objective import BalanceObjective, append_columns, compute_column_weights
from nbshake._balancing.search import search_assignment
from nbshake._data.groups import sum_rows_by_code
from nbshake._data.labels import LabelMatrix, encode_one_hot
from nbshake._folds.constraints import Combinations, FoldConstraints

# These weights set the constraints' precedence. Exceeding a label's bound by one average unit costs 1.
_NONEMPTY_FOLD_WEIGHT = 1e12
_COVERAGE_WEIGHT = 1e9
_COMBINATION_COUNT_WEIGHT = 1e6
_SPREAD_COMBINATION_WEIGHT = 1e3
_FOLD_SIZE_WEIGHT = 1e3

_MAX_RANK = np.iinfo(np.uint16).max  # NumPy sorts 16-bit keys by radix sort


def assign_balanced_folds(constraints: FoldConstraints, n_splits: int, seed: int) -> np.ndarray:
    """Return each row's fold index."""
    labels = constraints.labels
    unit_codes = constraints.units
    if labels.is_nested and unit_codes is None:
        return _assign_in_value_order(labels, n_splits, seed)
    unit_sizes: np.ndarray
    if unit_codes is None:
        unit_sizes = np.ones(constraints.row_count, dtype=np.int32)
        counts = labels.matrix
    else:
        unit_sizes = np.bincount(unit_codes)
        counts = sum_rows_by_code(labels.matrix, unit_codes, len(unit_sizes))
    order = _sort_units(constraints, counts, unit_sizes, seed)
    if constraints.combinations is not None and unit_codes is not None:
        objective, greedy_weights = _build_compose_objective(
            counts, unit_sizes, order, n_splits, constraints.combinations, unit_codes
        )
        assignment, cost = search_assignment(objective, greedy_weights, 0, _compute_budget(objective, 3e5), seed)
        if cost >= _COMBINATION_COUNT_WEIGHT:  # a violated hard constraint justifies a longer search
            assignment, _ = search_assignment(objective, greedy_weights, 0, _compute_budget(objective, 1e8), seed)
    else:
        objective, greedy_weights = _build_objective(counts[order], unit_sizes[order], n_splits)
        is_grouped = unit_sizes.max() > 1
        pairable_count = 0 if is_grouped else counts.shape[1]
        operation_budget = _compute_budget(objective, 7e6 if is_grouped else 1e8)
        assignment, _ = search_assignment(objective, greedy_weights, pairable_count, operation_budget, seed)
    fold_by_unit = np.empty(len(unit_sizes), dtype=np.int64)
    fold_by_unit[order] = assignment
    return fold_by_unit if unit_codes is None else fold_by_unit[unit_codes]


def _assign_in_value_order(labels: LabelMatrix, n_splits: int, seed: int) -> np.ndarray:
    """Assign rows cyclically in order of value. Each value and each quantile is contiguous, so is balanced exactly."""
    assert labels.values is not None
    rng = np.random.RandomState(seed)
    value_codes, distinct_values = pd.factorize(labels.values, sort=True, use_na_sentinel=False)
    value_count = len(distinct_values)
    quantile_codes = np.empty(value_count, dtype=np.intp)
    quantile_codes[value_codes] = labels.matrix.indices[labels.matrix.indptr[:-1]]
    # Shuffling neighbouring values makes the folds of unrepeated values depend on the seed.
    jittered_ranks = np.arange(value_count) + rng.uniform(0, n_splits, value_count)
    value_ranks = np.argsort(np.lexsort([jittered_ranks, quantile_codes]))
    order = rng.permutation(len(value_codes))
    order = order[np.argsort(value_ranks[value_codes[order]], kind="stable")]
    fold_indices = np.empty(len(order), dtype=np.int64)
    fold_indices[order] = rng.permutation(n_splits)[np.arange(len(order)) % n_splits]
    return fold_indices


def _compute_budget(objective: BalanceObjective, max_base_budget: float) -> int:
    """Return the search's operation budget. It depends on the input's size, not on time, so folds are reproducible."""
    return int(min(2000 * objective.counts.nnz, max_base_budget)) + 20 * objective.counts.nnz


def _sort_units(
    constraints: FoldConstraints, counts: sparse.csr_array, unit_sizes: np.ndarray, seed: int
) -> np.ndarray:
    """Return the order of the greedy pass: large groups first, or rows with rare labels first; ties are shuffled."""
    order = np.random.RandomState(seed).permutation(len(unit_sizes))  # this stream is stable across NumPy versions
    if unit_sizes.max() > 1:
        return order[np.argsort(-(2 * np.log2(unit_sizes[order])).astype(np.int8), kind="stable")]
    values = constraints.labels.values
    if values is not None and constraints.units is None:
        # Adjacent values are then assigned to different folds, which equalizes the folds' means.
        order = order[np.argsort(-np.abs(values[order] - np.nanmedian(values)), kind="stable")]
    label_frequencies = np.bincount(counts.indices, minlength=counts.shape[1])
    label_ranks = np.minimum(np.argsort(np.argsort(label_frequencies, kind="stable")), _MAX_RANK - 1).astype(np.uint16)
    min_ranks = np.minimum.reduceat(np.append(label_ranks[counts.indices], np.uint16(_MAX_RANK)), counts.indptr[:-1])
    min_ranks[counts.indptr[1:] == counts.indptr[:-1]] = _MAX_RANK  # rows without labels
    return order[np.argsort(min_ranks[order], kind="stable")]


def _build_objective(
    counts: sparse.csr_array, unit_sizes: np.ndarray, n_splits: int
) -> tuple[BalanceObjective, np.ndarray]:
    """Bound each column's sum, and each fold's size, by the floor and ceiling of total / `n_splits`.

    Returns the objective and the column weights for the greedy pass. A column for the row count is appended to
    `counts` and, with groups, one for the unit count, which keeps every fold nonempty.
    """
    is_grouped = unit_sizes.max() > 1
    size_columns = [unit_sizes, np.ones_like(unit_sizes)] if is_grouped else [unit_sizes]
    counts = append_columns(counts, np.stack(size_columns, axis=1))
    totals, greedy_weights = compute_column_weights(counts)
    low = np.repeat(totals // n_splits, n_splits).reshape(-1, n_splits)
    high = np.repeat(-(-totals // n_splits), n_splits).reshape(-1, n_splits)
    weights = greedy_weights.copy()
    if not is_grouped:
        weights[-1] = _FOLD_SIZE_WEIGHT
        return BalanceObjective(counts, low, high, weights, violation_penalty=5.0, temperature=18.0), greedy_weights
    # An error of one unit is relatively larger for a rare label.
    weights[:-2] *= 1 + 10 / np.maximum(np.bincount(counts.indices)[:-2], 1)
    weights[-2] *= 30
    low[-1] = 1
    high[-1] = totals[-1]
    weights[-1] = _NONEMPTY_FOLD_WEIGHT
    greedy_weights[-1] = 0
    return BalanceObjective(counts, low, high, weights, violation_penalty=0.3, temperature=0.5), greedy_weights


def _build_compose_objective(
    counts: sparse.csr_array,
    unit_sizes: np.ndarray,
    order: np.ndarray,
    n_splits: int,
    combinations: Combinations,
    unit_codes: np.ndarray,
) -> tuple[BalanceObjective, np.ndarray]:
    """Extend `_build_objective` with the constraints of `compose`, as three more blocks of columns.

    They count the combinations that contain each value, the rows of each spread combination, and the unsplit
    combinations.
    """
    is_spread = combinations.is_spread
    row_counts = sum_rows_by_code(encode_one_hot(combinations.codes, len(is_spread)), unit_codes, len(unit_sizes))
    has_combination = row_counts != 0
    value_counts = has_combination @ combinations.value_labels.matrix
    unsplit_counts = sparse.csr_array((has_combination @ (~is_spread).astype(np.int32))[:, None])
    blocks = [counts, value_counts, row_counts[:, is_spread], unsplit_counts]
    all_counts = sparse.hstack(blocks, format="csr", dtype=np.int32)
    objective, greedy_weights = _build_objective(all_counts[order], unit_sizes[order], n_splits)
    value_start, spread_start, unsplit_column = np.cumsum([block.shape[1] for block in blocks[:3]])
    # A value is in two folds or more if no fold has all of its units.
    unit_counts = np.bincount(value_counts.indices, minlength=value_counts.shape[1])
    objective.low[value_start:spread_start] = 0
    objective.high[value_start:spread_start] = np.maximum(unit_counts - 1, 1)[:, None]
    objective.weight[value_start:spread_start] = _COVERAGE_WEIGHT
    objective.weight[spread_start:unsplit_column] = _SPREAD_COMBINATION_WEIGHT
    objective.weight[unsplit_column] = _COMBINATION_COUNT_WEIGHT
    return objective, greedy_weights
