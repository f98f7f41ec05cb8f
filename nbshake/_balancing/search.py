"""Minimize a `BalanceObjective`: a greedy assignment, then simulated annealing."""

import numpy as np

from nbshake._balancing.kernels import assign_greedily, run_local_search
from nbshake._balancing.objective import BalanceObjective, count_by_fold

_MAX_PAIRED_LABEL_COUNT = 32
# A search over n units runs this // n times, since small problems have many local minima.
_RESTART_UNIT_BUDGET = 200
# The fraction of the objective's temperature in each stage.
_ANNEALING_SCHEDULE = (0, 1, 0.85, 0.7, 0.55, 0.4, 0.25, 0.125, 0)


def search_assignment(
    objective: BalanceObjective, greedy_weights: np.ndarray, pairable_count: int, operation_budget: int, seed: int
) -> tuple[np.ndarray, float]:
    """Return each unit's fold index in the best assignment found, and its cost.

    The greedy pass weights the columns by `greedy_weights`, and also balances pairs of the most frequent of the first
    `pairable_count` columns. Each annealing run stops at cost 0, or after about `operation_budget` operations.
    """
    best_indices, fold_counts = _build_initial_assignment(objective, greedy_weights, pairable_count, seed)
    best_cost = objective.compute_cost(fold_counts)
    fold_indices = best_indices.copy()
    unit_count = len(fold_indices)
    n_splits = fold_counts.shape[1]
    stage_budget = operation_budget // len(_ANNEALING_SCHEDULE)
    for restart in range(max(1, _RESTART_UNIT_BUDGET // unit_count)):
        if restart and best_cost:
            fold_indices = np.random.RandomState([seed, restart]).randint(n_splits, size=unit_count).astype(np.int16)
            fold_counts = count_by_fold(objective.counts, fold_indices, n_splits)
        for stage, fraction in enumerate(_ANNEALING_SCHEDULE):
            if best_cost == 0:
                return best_indices, best_cost
            temperature = fraction * objective.temperature
            stage_seed = seed + 16 * restart + stage
            improve_assignment(objective, fold_indices, fold_counts, stage_budget, temperature, stage_seed)
            if (cost := objective.compute_cost(fold_counts)) < best_cost:
                best_indices = fold_indices.copy()
                best_cost = cost
    return best_indices, best_cost


def improve_assignment(
    objective: BalanceObjective,
    fold_indices: np.ndarray,
    fold_counts: np.ndarray,
    operation_budget: int,
    temperature: float,
    seed: int,
) -> None:
    """Run the local search at one temperature. Updates `fold_indices` and `fold_counts` in place."""
    counts = objective.counts
    units_by_column = objective.units_by_column
    excess = (fold_counts - objective.high).astype(np.int32)
    slack = (objective.high - objective.low).astype(np.int32)
    queue = np.arange(len(excess))
    is_queued = np.ones(len(excess), dtype=bool)
    run_local_search(
        counts.indptr, counts.indices, counts.data, units_by_column.indptr, units_by_column.indices,
        objective.weight, excess, slack, fold_indices, queue, is_queued, objective.violation_penalty,
        int(operation_budget), float(temperature), objective.max_candidates, np.uint64(seed),
    )  # fmt: skip
    fold_counts[:] = excess + objective.high


def _build_initial_assignment(
    objective: BalanceObjective, greedy_weights: np.ndarray, pairable_count: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Assign the units greedily, in order. Return their fold indices, and the column sums by fold."""
    counts = objective.counts
    column_count, n_splits = objective.low.shape
    remaining_counts = np.bincount(counts.indices, minlength=column_count)
    paired_columns = np.argsort(-remaining_counts[:pairable_count], kind="stable")[:_MAX_PAIRED_LABEL_COUNT]
    pair_indices = np.full(column_count, -1, dtype=np.int8)
    pair_indices[paired_columns] = np.arange(len(paired_columns))
    fold_counts = np.zeros((column_count, n_splits), dtype=np.int32)
    pair_counts = np.zeros((_MAX_PAIRED_LABEL_COUNT, _MAX_PAIRED_LABEL_COUNT, n_splits), dtype=np.int32)
    fold_indices = np.empty(counts.shape[0], dtype=np.int16)
    assign_greedily(
        counts.indptr, counts.indices, counts.data, greedy_weights, remaining_counts, pair_indices,
        fold_counts, pair_counts, np.empty(n_splits), fold_indices, np.uint64(seed),
    )  # fmt: skip
    return fold_indices, fold_counts
