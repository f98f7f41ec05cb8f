"""Numba kernels that score a batch of resamples in one pass, with one SIMD lane per resample.

`counts[storage_index * stride + lane]` is the number of occurrences of a row in a resample. Kernels allocate nothing:
callers pass zeroed outputs and scratch arrays. Indices are cast to unsigned, which skips Numba's negative-index check.
"""

import numpy as np
from numpy import ndarray as Array

from nbshake._metrics.simd import VECTOR_WIDTH, load_vector, multiply_add, prefetch, store_vector
from nbshake._numba import compile_inline, compile_kernel

LANES = 2 * VECTOR_WIDTH
TILE_ROWS = 16
RANK_LANES = 16  # ranks take memory per row and lane, so fewer lanes are processed per pass
_PREFETCH_DISTANCE = 48  # rows sorted by score are scattered in memory
_QUANTILE_TOLERANCE = 1e-12  # relative; a smaller difference of cumulative weights is rounding error
_PARTIAL_SUM_ROWS = 64  # few enough that int32 partial sums of uint8 counts cannot overflow


@compile_inline
def _get_count_offset(counts: Array, stride: int, storage_indices: Array, i: int) -> np.uint64:
    """Return the offset in `counts` of row `storage_indices[i]`, and prefetch the counts of a later row."""
    later_offset = storage_indices[np.uint64(min(i + _PREFETCH_DISTANCE, len(storage_indices) - 1))] * stride
    prefetch(counts, later_offset)
    prefetch(counts, later_offset + LANES - 1)
    return np.uint64(storage_indices[np.uint64(i)] * stride)


@compile_kernel
def sum_dense_values(counts: Array, stride: int, values: Array, tile: Array, sums: Array) -> None:
    """Add `values[k, VECTOR_WIDTH + storage_index]`, multiplied by the row's count, to `sums[k, lane]`.

    `values` is zero-padded at both ends. Each tile of counts is converted to floats once, and reused for every k.
    """
    row_count = values.shape[1] - 2 * VECTOR_WIDTH
    for start in range(0, row_count, TILE_ROWS):
        for j in range(min(TILE_ROWS, row_count - start)):
            for lane in range(0, LANES, VECTOR_WIDTH):
                store_vector(tile, j * LANES + lane, load_vector(counts, (start + j) * stride + lane))
        for k in range(len(values)):
            low_sums = load_vector(sums, k * LANES)
            high_sums = load_vector(sums, k * LANES + VECTOR_WIDTH)
            for j in range(TILE_ROWS):
                value = values[k, np.uint64(VECTOR_WIDTH + start + j)]
                low_sums = multiply_add(low_sums, value, load_vector(tile, j * LANES))
                high_sums = multiply_add(high_sums, value, load_vector(tile, j * LANES + VECTOR_WIDTH))
            store_vector(sums, k * LANES, low_sums)
            store_vector(sums, k * LANES + VECTOR_WIDTH, high_sums)


@compile_kernel
def sum_shifted_values(counts: Array, values: Array, nonzero_indices: Array, sums: Array) -> None:
    """Compute `sum_dense_values` for a stride of 2, as `sums[k, side, run]` with the runs in reverse order.

    `side` is 0 for the public resample and 1 for the private one. Each count applies to 32 consecutive rows, one per
    run, so the vectors extend along `values` and zero counts (about two thirds) are skipped. `nonzero_indices` is
    scratch space.
    """
    for start in range(0, len(counts) // 2, len(nonzero_indices)):
        for side in range(2):
            nonzero_count = np.uint64(0)
            for index in range(start, min(start + len(nonzero_indices), len(counts) // 2)):
                nonzero_indices[nonzero_count] = index
                nonzero_count += np.uint64(counts[np.uint64(2 * index + side)] > 0)
            for k in range(len(values)):
                total = load_vector(sums, (2 * k + side) * VECTOR_WIDTH)
                for i in range(nonzero_count):
                    count = counts[np.uint64(2 * nonzero_indices[i] + side)]
                    vector = load_vector(values, k * values.shape[1] + nonzero_indices[i] + 1)
                    total = multiply_add(total, count, vector)
                store_vector(sums, (2 * k + side) * VECTOR_WIDTH, total)


@compile_kernel
def sum_sparse_values(
    counts: Array, stride: int, storage_indices: Array, bin_indices: Array, values: Array, sums: Array
) -> None:
    """Add `values[i]`, multiplied by the count of row `storage_indices[i]`, to `sums[bin_indices[i], lane]`."""
    for i in range(len(storage_indices)):
        offset = np.int64(_get_count_offset(counts, stride, storage_indices, i))
        for lane in range(0, LANES, VECTOR_WIDTH):
            index = bin_indices[i] * LANES + lane
            total = multiply_add(load_vector(sums, index), values[i], load_vector(counts, offset + lane))
            store_vector(sums, index, total)


@compile_kernel
def count_concordant_pairs(
    counts: Array, stride: int, storage_indices: Array, signed_weights: Array, partial_sums: Array, sums: Array
) -> None:
    """Accumulate the terms of the AUC, for rows in ascending order of score.

    `signed_weights` is each row's weight, negated for the negative class. `sums[0]` receives the weight of the pairs
    in which a negative precedes a positive, `sums[1]` that of the negatives, and `sums[2]` that of the positives.
    `partial_sums` holds the same three per chunk of rows, in the dtype of `signed_weights`.
    """
    for start in range(0, len(storage_indices), _PARTIAL_SUM_ROWS):
        for i in range(start, min(start + _PARTIAL_SUM_ROWS, len(storage_indices))):
            offset = _get_count_offset(counts, stride, storage_indices, i)
            weight = signed_weights[i]
            if weight < 0:
                for lane in range(LANES):
                    partial_sums[LANES + lane] -= weight * counts[offset + np.uint64(lane)]
            else:
                for lane in range(LANES):
                    weighted_count = weight * counts[offset + np.uint64(lane)]
                    partial_sums[lane] += weighted_count * partial_sums[LANES + lane]
                    partial_sums[2 * LANES + lane] += weighted_count
        for lane in range(sums.shape[1]):
            sums[0, lane] += partial_sums[lane] + partial_sums[2 * LANES + lane] * sums[1, lane]
            sums[1, lane] += partial_sums[LANES + lane]
            sums[2, lane] += partial_sums[2 * LANES + lane]
        for index in range(len(partial_sums)):
            partial_sums[index] = 0


@compile_kernel
def sum_precisions(counts: Array, stride: int, storage_indices: Array, signed_weights: Array, sums: Array) -> None:
    """Accumulate the terms of the average precision, for rows in descending order of score.

    `signed_weights` is each row's weight, negated for the negative class; a 0 marks the end of a tie group. `sums[0]`
    receives the weighted sum of the precision at each positive, and `sums[1]` the weight of the positives. `sums[2]`
    holds the positives of the current tie group, and `sums[3]` all negatives so far.
    """
    for i in range(len(storage_indices)):
        offset = _get_count_offset(counts, stride, storage_indices, i)
        weight = signed_weights[i]
        if weight != 0:
            sum_index = 2 if weight > 0 else 3
            for lane in range(LANES):
                sums[sum_index, lane] += abs(weight) * np.int32(counts[offset + np.uint64(lane)])
        else:
            for lane in range(LANES):
                sums[1, lane] += sums[2, lane]
                sums[0, lane] += sums[2, lane] * sums[1, lane] / (sums[1, lane] + sums[3, lane] + 1e-300)
                sums[2, lane] = 0.0


@compile_kernel
def sum_rank_moments(
    counts: Array, stride: int, first_lane: int, storage_indices: Array, weights: Array, is_group_end: Array,
    other_groups: Array, other_ranks: Array, ranks: Array, sums: Array,
) -> None:  # fmt: skip
    """Write each tie group's midrank to `ranks`, for rows in ascending order and `RANK_LANES` lanes from `first_lane`.

    Ranks start from the initial value of `sums[2]`. `sums[0]` receives their weighted sum of squares, and `sums[1]`
    their weighted sum of products with `other_ranks[other_groups]`. `sums[3:]` accumulate the current tie group.
    """
    group_index = 0
    for i in range(len(storage_indices)):
        prefetch(other_ranks, other_groups[min(i + _PREFETCH_DISTANCE, len(storage_indices) - 1)] * RANK_LANES)
        offset = _get_count_offset(counts, stride, storage_indices, i) + np.uint64(first_lane)
        other_group = np.uint32(other_groups[i])
        weight = weights[i]
        for lane in range(RANK_LANES):
            weighted_count = weight * np.int32(counts[offset + np.uint64(lane)])
            sums[3, lane] += weighted_count
            sums[4, lane] += weighted_count * other_ranks[other_group, lane]
        if is_group_end[i]:
            output_index = min(group_index, len(ranks) - 1)  # a caller that needs no ranks passes one row
            for lane in range(RANK_LANES):
                rank = sums[2, lane] + sums[3, lane] / 2
                ranks[output_index, lane] = rank
                sums[0, lane] += sums[3, lane] * rank * rank
                sums[1, lane] += sums[4, lane] * rank
                sums[2, lane] += sums[3, lane]
                sums[3, lane] = sums[4, lane] = 0.0
            group_index += 1


@compile_kernel
def sum_partial_area(
    counts: Array, stride: int, storage_indices: Array, signed_weights: Array, limits: Array, sums: Array
) -> None:
    """Accumulate the concordant pairs of the lowest positives, up to a weight of `limits`, in `sums[0]`.

    Rows are in ascending order of score. `signed_weights` is each row's weight, negated for the negative class; a 0
    ends a straight segment of the ROC curve. `sums[1:3]` hold the positives and the negatives before the current
    segment, and `sums[3:5]` those within it.
    """
    for i in range(len(storage_indices)):
        offset = _get_count_offset(counts, stride, storage_indices, i)
        weight = signed_weights[i]
        if weight != 0:
            sum_index = 3 if weight > 0 else 4
            for lane in range(LANES):
                sums[sum_index, lane] += abs(weight) * np.int32(counts[offset + np.uint64(lane)])
            continue
        open_lane_count = 0
        for lane in range(LANES):
            included = min(max(limits[lane] - sums[1, lane], 0.0), sums[3, lane])
            sums[0, lane] += included * (sums[2, lane] + sums[4, lane] * included / (2 * sums[3, lane] + 1e-300))
            sums[1, lane] += sums[3, lane]
            sums[2, lane] += sums[4, lane]
            sums[3, lane] = sums[4, lane] = 0.0
            open_lane_count += sums[1, lane] < limits[lane]
        if open_lane_count == 0:
            return


@compile_kernel
def scan_to_quantile(
    counts: Array, stride: int, storage_indices: Array, weights: Array, values: Array, targets: Array, sums: Array
) -> None:
    """Scan sorted `values` until the cumulative weight, `sums[0]`, exceeds `targets` in every lane.

    `sums[1]` accumulates the weighted values up to the target. `sums[2]` and `sums[3]` receive the lower and the upper
    quantile, which differ if the cumulative weight equals the target between two rows.
    """
    for i in range(len(storage_indices)):
        offset = _get_count_offset(counts, stride, storage_indices, i)
        weight = weights[i]
        value = values[i]
        open_lane_count = 0
        for lane in range(LANES):
            weighted_count = weight * np.int32(counts[offset + np.uint64(lane)])
            remaining = targets[lane] - sums[0, lane]
            tolerance = _QUANTILE_TOLERANCE * targets[lane]
            sums[0, lane] += weighted_count
            sums[1, lane] += value * min(max(remaining, 0.0), weighted_count)
            sums[2, lane] = value if remaining > tolerance else sums[2, lane]
            sums[3, lane] = value if remaining >= -tolerance else sums[3, lane]
            open_lane_count += remaining - weighted_count >= -tolerance
        if open_lane_count == 0:
            return


@compile_kernel
def count_survival_pairs(
    counts: Array, stride: int, first_lane: int, storage_indices: Array, signed_weights: Array, nodes: Array,
    tree: Array, sums: Array,
) -> None:  # fmt: skip
    """Accumulate the concordant pairs of Harrell's C in `sums[0]`, for `VECTOR_WIDTH` lanes from `first_lane`.

    An entry of positive weight inserts a row into the Fenwick `tree` at its node. An entry of negative weight pairs an
    event with the rows inserted up to its node. `tree[0]` stays 0, and `sums[1]` is scratch space.
    """
    for i in range(len(storage_indices)):
        offset = _get_count_offset(counts, stride, storage_indices, i) + np.uint64(first_lane)
        weight = signed_weights[i]
        node = np.int64(nodes[i])
        if weight > 0:
            row_counts = load_vector(counts, offset)
            while node < len(tree):
                index = node * VECTOR_WIDTH
                store_vector(tree, index, multiply_add(load_vector(tree, index), weight, row_counts))
                node += node & -node
        else:
            prefix_sums = load_vector(tree, 0)
            while node > 0:
                prefix_sums = multiply_add(prefix_sums, -weight, load_vector(tree, node * VECTOR_WIDTH))
                node -= node & -node
            store_vector(sums, VECTOR_WIDTH, prefix_sums)
            for lane in range(VECTOR_WIDTH):
                sums[0, lane] += sums[1, lane] * np.int32(counts[offset + np.uint64(lane)])
