"""A fast stable argsort that also reports ties."""

import numpy as np


def argsort_with_ties(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the stable order of finite `values`, and `np.diff(values[order]) > 0`.

    NumPy sorts integers several times faster than it argsorts. So the row index replaces the low bits of each value,
    and the few values that differ only in those bits are sorted again afterwards.

    >>> [array.tolist() for array in argsort_with_ties(np.array([0.0, -2.5, -0.0]))]
    [[1, 0, 2], [True, False]]
    """
    index_mask = (1 << len(values).bit_length()) - 1
    keys = np.add(values, 0.0, dtype=np.float64).view(np.int64)  # a copy, with no -0.0
    keys ^= (keys >> 63) & (2**63 - 1)  # the bits of negative floats are in descending order
    keys &= ~index_mask
    keys |= np.arange(len(values))
    keys.sort()
    is_increasing = (keys[1:] ^ keys[:-1]).view(np.uint64) > index_mask
    order = np.bitwise_and(keys, index_mask, out=keys)
    collisions = np.flatnonzero(~(np.append(is_increasing, True) & np.append(True, is_increasing)))
    collision_values = values[order[collisions]]
    collision_order = np.argsort(collision_values, kind="stable")
    order[collisions] = order[collisions[collision_order]]
    collision_values = collision_values[collision_order]
    is_increasing[collisions[:-1]] = collision_values[1:] != collision_values[:-1]
    return order, is_increasing
