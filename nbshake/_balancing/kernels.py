"""The kernels of the balancing search.

`indptr`, `indices` and `values` are the CSR arrays of a count matrix of shape (unit_count, column_count). The kernels
use only integers and correctly rounded arithmetic, so a seed gives the same folds on every machine.
"""

import numpy as np
from numpy import ndarray as Array

from nbshake._numba import advance_lcg_state, compile_inline, compile_kernel, draw_bounded_integer

# The phases of one local-search step.
_MOVE = 0
_SWAP = 1
_REVERT = 2
_PRIME_STRIDE = 1000003  # visits all candidates in a scattered order, without a permutation array


@compile_kernel
def assign_greedily(
    indptr: Array, indices: Array, values: Array, weights: Array, remaining_counts: Array, pair_indices: Array,
    fold_counts: Array, pair_counts: Array, costs: Array, fold_indices: Array, rng_state: np.uint64,
) -> None:  # fmt: skip
    """Assign each unit, in order, to the fold with the lowest weighted counts in the unit's columns.

    A column's weight is divided by `remaining_counts`, its number of unassigned units, so rare labels dominate.
    Columns with `pair_indices >= 0` also add their co-occurrence counts, `pair_counts`, to the cost. `costs` is a
    scratch array of length n_splits. The results are written to `fold_indices` and `fold_counts`.
    """
    n_splits = len(costs)
    for unit in range(len(fold_indices)):
        for fold in range(n_splits):
            costs[fold] = 0.0
        for i in range(indptr[unit], indptr[unit + 1]):
            column = indices[i]
            greedy_weight = values[i] * weights[column] / remaining_counts[column]
            remaining_counts[column] -= 1
            for fold in range(n_splits):
                costs[fold] += greedy_weight * fold_counts[column, fold]
            if pair_indices[column] >= 0:
                for j in range(indptr[unit], i):
                    if pair_indices[indices[j]] >= 0:
                        for fold in range(n_splits):
                            pair_count = pair_counts[pair_indices[column], pair_indices[indices[j]], fold]
                            costs[fold] += greedy_weight * pair_count
        rng_state = advance_lcg_state(rng_state)
        best_fold = draw_bounded_integer(rng_state, n_splits)
        for fold in range(n_splits):
            if costs[fold] < costs[best_fold]:
                best_fold = np.int64(fold)
        fold_indices[unit] = best_fold
        for i in range(indptr[unit], indptr[unit + 1]):
            fold_counts[indices[i], best_fold] += values[i]
            if pair_indices[indices[i]] >= 0:
                for j in range(indptr[unit], i):
                    if pair_indices[indices[j]] >= 0:
                        pair_counts[pair_indices[indices[i]], pair_indices[indices[j]], best_fold] += 1


@compile_inline
def _compute_violation(excess: int, slack: int) -> int:
    """Return the distance of `excess` from the interval [-slack, 0]."""
    return (excess if excess > 0 else 0) - (excess + slack if excess + slack < 0 else 0)


@compile_kernel
def run_local_search(
    indptr: Array, indices: Array, values: Array, column_indptr: Array, column_units: Array, weights: Array,
    excess: Array, slack: Array, fold_indices: Array, queue: Array, is_queued: Array,
    violation_penalty: float, operation_budget: int, temperature: float, max_candidates: int, rng_state: np.uint64,
) -> None:  # fmt: skip
    """Move and swap units until every count is within bounds, or `operation_budget` array entries have been read.

    `excess` is each count minus its upper bound, and `slack` is the upper minus the lower bound; both have shape
    (column_count, n_splits). `column_indptr` and `column_units` are the count matrix's CSC arrays. `queue` lists the
    columns that may be out of bounds.

    Each step selects a count that is out of bounds, moves the best of a sample of that column's units, and may move
    the best of a sample of all units in the opposite direction. It is reverted if the cost increases by more than a
    uniform draw from [0, `temperature`). Updates `fold_indices` and `excess` in place.
    """
    n_splits = excess.shape[1]
    queue_length = len(queue)
    while queue_length > 0 and operation_budget > 0:
        rng_state = advance_lcg_state(rng_state)
        queue_index = draw_bounded_integer(rng_state, queue_length)
        violated_column = queue[queue_index]
        rng_state = advance_lcg_state(rng_state)
        offset = draw_bounded_integer(rng_state, n_splits)
        source = -1
        for i in range(n_splits):
            fold = (i + offset) % n_splits
            if excess[violated_column, fold] > 0 or excess[violated_column, fold] + slack[violated_column, fold] < 0:
                source = fold
        operation_budget -= n_splits
        if source < 0:
            queue_length -= 1
            queue[queue_index] = queue[queue_length]
            is_queued[violated_column] = False
            continue

        # Of three random other folds, take the one that deviates most in the opposite direction.
        sign = 1 if excess[violated_column, source] > 0 else -1
        target = -1
        for _ in range(3):
            rng_state = advance_lcg_state(rng_state)
            fold = (source + 1 + draw_bounded_integer(rng_state, n_splits - 1)) % n_splits
            if target < 0 or sign * excess[violated_column, fold] < sign * excess[violated_column, target]:
                target = fold
        if sign < 0:
            source, target = target, source

        rng_state = advance_lcg_state(rng_state)
        max_increase = temperature * draw_bounded_integer(rng_state, 1024) / 1024 + 1e-9
        moved_unit = -1
        step_delta = 0.0
        for phase in range(_REVERT + 1):
            best_unit = -1
            best_delta = np.inf
            pool_size = (
                column_indptr[violated_column + 1] - column_indptr[violated_column]
                if phase == _MOVE
                else len(fold_indices)
            )
            rng_state = advance_lcg_state(rng_state)
            candidate_count = 1 + draw_bounded_integer(rng_state, max_candidates) if phase == _MOVE else max_candidates
            rng_state = advance_lcg_state(rng_state)
            pool_index = draw_bounded_integer(rng_state, pool_size)
            stride = 1 if pool_size % _PRIME_STRIDE == 0 else _PRIME_STRIDE % pool_size
            for _ in range(pool_size if phase < _REVERT else 0):
                pool_index += stride - (pool_size if pool_index + stride >= pool_size else 0)
                unit = column_units[column_indptr[violated_column] + pool_index] if phase == _MOVE else pool_index
                if fold_indices[unit] != source or unit == moved_unit:
                    continue
                delta = 0.0
                for i in range(indptr[unit], indptr[unit + 1]):
                    column = np.uint32(indices[i])  # unsigned, so that Numba omits negative-index handling
                    value = values[i]
                    old_source = _compute_violation(excess[column, source], slack[column, source])
                    old_target = _compute_violation(excess[column, target], slack[column, target])
                    new_source = _compute_violation(excess[column, source] - value, slack[column, source])
                    new_target = _compute_violation(excess[column, target] + value, slack[column, target])
                    squares_delta = (new_source - old_source) * (new_source + old_source)
                    squares_delta += (new_target - old_target) * (new_target + old_target)
                    violations_delta = (new_source > 0) + (new_target > 0) - (old_source > 0) - (old_target > 0)
                    delta += weights[column] * squares_delta + violation_penalty * violations_delta
                operation_budget -= indptr[unit + 1] - indptr[unit] + n_splits
                if delta < best_delta:
                    best_unit = int(unit)
                    best_delta = delta
                candidate_count -= 1
                if candidate_count == 0 or (phase > _MOVE and step_delta + best_delta < -1e-9):
                    break
            if phase == _REVERT:
                best_unit = moved_unit if step_delta > max_increase else -1
            elif phase == _SWAP and (best_delta > 0.0 or step_delta + best_delta > max_increase):
                best_unit = -1
            if best_unit >= 0:
                step_delta += best_delta
                fold_indices[best_unit] = target
                for i in range(indptr[best_unit], indptr[best_unit + 1]):
                    column = indices[i]
                    excess[column, source] -= values[i]
                    excess[column, target] += values[i]
                    if not is_queued[column]:
                        is_queued[column] = True
                        queue[queue_length] = column
                        queue_length += 1
            if phase == _MOVE:
                if best_unit < 0:
                    break
                moved_unit = best_unit
                source, target = target, source
