"""Numba kernels over groups of rows. Group g has the rows `order[starts[g] : starts[g + 1]]`."""

import numpy as np

from nbshake._numba import compile_kernel


@compile_kernel
def partition_by_group(rows: np.ndarray, codes: np.ndarray, cursors: np.ndarray, order: np.ndarray) -> None:
    """Stably sort `rows` by their code into `order`. `cursors` starts as each group's first index in `order`."""
    for row in rows:
        code = codes[row]
        order[cursors[code]] = row
        cursors[code] += 1


@compile_kernel
def compute_midranks(
    values: np.ndarray, weights: np.ndarray, order: np.ndarray, starts: np.ndarray, ranks: np.ndarray
) -> None:
    """Set each row's rank to the weight below it in its group, plus half of the weight of its ties.

    `order` is ascending by `values` within each group.
    """
    for group in range(len(starts) - 1):
        start = starts[group]
        weight_below = 0.0
        while start < starts[group + 1]:
            stop = start
            tie_weight = 0.0
            while stop < starts[group + 1] and values[order[stop]] == values[order[start]]:
                tie_weight += weights[order[stop]]
                stop += 1
            for index in range(start, stop):
                ranks[order[index]] = weight_below + tie_weight / 2
            weight_below += tie_weight
            start = stop


@compile_kernel
def compute_correlations(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, order: np.ndarray, starts: np.ndarray, scores: np.ndarray
) -> None:
    """Compute each group's weighted Pearson correlation, which is NaN if `x` or `y` is constant.

    Values are taken relative to the group's heaviest row, so that a constant has a variance of exactly 0.
    """
    for group in range(len(scores)):
        origin = order[starts[group]]
        for index in range(starts[group], starts[group + 1]):
            if weights[order[index]] > weights[origin]:
                origin = order[index]
        total = sum_x = sum_y = sum_xx = sum_yy = sum_xy = 0.0
        for index in range(starts[group], starts[group + 1]):
            row = order[index]
            weight = weights[row]
            dx = x[row] - x[origin]
            dy = y[row] - y[origin]
            total += weight
            sum_x += weight * dx
            sum_y += weight * dy
            sum_xx += weight * dx * dx
            sum_yy += weight * dy * dy
            sum_xy += weight * dx * dy
        scale = np.sqrt(sum_xx - sum_x * sum_x / total) * np.sqrt(sum_yy - sum_y * sum_y / total)
        scores[group] = (sum_xy - sum_x * sum_y / total) / scale if scale > 0 else np.nan


@compile_kernel
def compute_discounted_gains(
    gains: np.ndarray, values: np.ndarray, order: np.ndarray, starts: np.ndarray, k: int, sums: np.ndarray
) -> None:
    """Compute each group's DCG of the `k` greatest `values`. Tied rows share their mean gain.

    `order` is ascending by `values` within each group.
    """
    for group in range(len(sums)):
        last = starts[group + 1] - 1
        index = last
        total = 0.0
        while index >= starts[group] and last - index < k:
            tie_start = index
            gain = discount = 0.0
            while index >= starts[group] and values[order[index]] == values[order[tie_start]]:
                gain += gains[order[index]]
                if last - index < k:
                    discount += 1 / np.log2(last - index + 2)
                index -= 1
            total += gain * discount / (tie_start - index)
        sums[group] = total
