"""The compiled loop that draws units."""

import numpy as np
from numpy import ndarray as Array

from nbshake._numba import advance_lcg_state, compile_kernel, draw_bounded_integer


@compile_kernel
def sample_units(
    units: Array, cell_starts: Array, cell_counts: Array, urn: Array, with_replacement: bool, state: np.uint64,
    unit_counts: Array,
) -> None:  # fmt: skip
    """Draw `cell_counts[cell, resample]` of each cell's units for each resample, and count them in `unit_counts`.

    Resamples 2r and 2r + 1 share the urn of run r. With replacement, a drawn unit goes back together with a copy of
    itself (a Pólya urn). `unit_counts` has shape (unit_count, resample_count), flattened.
    """
    one = np.uint64(1)  # unsigned sizes spare each index a check for being negative
    resample_count = cell_counts.shape[1]
    for cell in range(len(cell_counts)):
        start = cell_starts[cell]
        cell_size = cell_starts[cell + 1] - start
        if cell_size == 1:
            for resample in range(resample_count):
                unit_counts[np.int64(units[start]) * resample_count + resample] = cell_counts[cell, resample]
            continue
        for index in range(cell_size):
            urn[index] = units[start + index]
        urn_size = np.uint64(cell_size)
        for resample in range(resample_count):
            if resample % 2 == 0:
                urn_size = np.uint64(cell_size)
            for _ in range(cell_counts[cell, resample]):
                state = advance_lcg_state(state)
                urn_index = np.uint64(draw_bounded_integer(state, urn_size))
                unit = urn[urn_index]
                unit_counts[np.uint64(unit) * np.uint64(resample_count) + np.uint64(resample)] += 1
                if with_replacement:
                    urn[urn_size] = unit
                    urn_size += one
                else:
                    urn_size -= one
                    urn[urn_index], urn[urn_size] = urn[urn_size], unit
