"""An id column sorted for joining. A sort stays within the CPU cache where a hash table does not."""

import numpy as np
import pandas as pd

from nbshake._data.encoding import to_dense_series


class IdIndex:
    """Ids sorted by hash. Collisions and matches are verified on the ids themselves."""

    def __init__(self, column: pd.Series) -> None:
        self._column = column = to_dense_series(column)
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iumM":
            hashes = column.to_numpy().astype(np.int64)
        else:
            hashes = np.fromiter(map(hash, column.to_numpy(dtype=object)), np.int64, len(column))
        self._order = np.argsort(hashes)
        self._hashes = hashes[self._order]
        self._has_unique_hashes = bool(np.diff(self._hashes).all()) and not column.hasnans
        self.is_unique = self._has_unique_hashes or column.is_unique

    def locate(self, column: pd.Series) -> np.ndarray | None:
        """Return each id's position in `column`; None unless every id occurs there once, with the same dtype."""
        left, right = self._column.array, to_dense_series(column).array
        if left.dtype != right.dtype or not self._has_unique_hashes:
            return None
        if len(left) == len(right) and left.equals(right):
            return np.arange(len(left))
        try:
            other = IdIndex(column)
        except TypeError:  # the column holds lists
            return None
        indices = np.empty(len(left), dtype=np.intp)
        indices[self._order] = other._order.take(np.searchsorted(other._hashes, self._hashes), mode="clip")
        return indices if other._has_unique_hashes and left.equals(right.take(indices)) else None
