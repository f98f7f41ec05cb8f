"""The balancing objective. A unit (a row, a group or a combination) is a sparse vector of counts."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class BalanceObjective:
    """A cost that is 0 when each fold's column sums of `counts` lie within `low` and `high`.

    Attributes
    ----------
    counts : csr_array of int32, shape (unit_count, column_count)
        What each unit adds to its fold.
    low, high : ndarray of int, shape (column_count, n_splits)
        The inclusive bounds of each sum.
    weight : ndarray of float, shape (column_count,)
        The coefficient of a sum's squared distance from its bounds.
    violation_penalty : float
        The constant cost of each sum that is out of bounds.
    temperature : float
        The largest cost increase that the annealing search accepts.
    max_candidates : int
        The maximum number of units evaluated for one move.
    """

    counts: sparse.csr_array
    low: np.ndarray
    high: np.ndarray
    weight: np.ndarray
    violation_penalty: float
    temperature: float = 0.0
    max_candidates: int = 256

    @cached_property
    def units_by_column(self) -> sparse.csc_array:
        return self.counts.tocsc()

    def with_bounds(self, low: np.ndarray, high: np.ndarray) -> "BalanceObjective":
        """Return a copy with other bounds, which shares the cached `units_by_column`."""
        objective = replace(self, low=low, high=high)
        vars(objective)["units_by_column"] = self.units_by_column
        return objective

    def compute_cost(self, fold_counts: np.ndarray) -> float:
        """Compute the cost of `fold_counts`, of shape (column_count, n_splits)."""
        distances = np.maximum(np.maximum(fold_counts - self.high, self.low - fold_counts), 0).astype(np.int64)
        # cumsum adds in a fixed order, so the rounding is the same on every machine.
        squared_error = np.cumsum((distances**2).sum(axis=1) * self.weight)[-1]
        return float(squared_error + self.violation_penalty * np.count_nonzero(distances))


def append_columns(counts: sparse.csr_array, dense_columns: np.ndarray) -> sparse.csr_array:
    """Concatenate `counts` and a few `dense_columns` horizontally, with the int32 arrays that the kernels take."""
    unit_count, added_count = dense_columns.shape
    indptr = (counts.indptr + added_count * np.arange(unit_count + 1)).astype(np.int32)
    added_entries = (indptr[1:, None] - np.arange(added_count, 0, -1, dtype=np.int32)).ravel()
    is_original = np.ones(indptr[-1], dtype=bool)
    is_original[added_entries] = False
    indices = np.empty(indptr[-1], np.int32)
    indices[is_original] = counts.indices
    indices[added_entries] = np.tile(counts.shape[1] + np.arange(added_count), unit_count)
    values = np.empty(indptr[-1], np.int32)
    values[is_original] = counts.data
    values[added_entries] = dense_columns.ravel()
    return sparse.csr_array((values, indices, indptr), shape=(unit_count, counts.shape[1] + added_count))


def compute_column_weights(counts: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's sum, and its weight: the inverse square of its mean stored value.

    With that weight, a fold that exceeds a bound by one average unit costs 1.
    """
    column_count = counts.shape[1]
    entry_counts = np.bincount(counts.indices, minlength=column_count)
    if counts.data.max() == 1 and counts.data.all():
        return entry_counts, np.ones(column_count)
    totals = np.bincount(counts.indices, counts.data, minlength=column_count)
    inverse_means = np.maximum(entry_counts, 1) / np.maximum(totals, 1)
    return totals.astype(np.int64), inverse_means * inverse_means


def count_by_fold(counts: sparse.csr_array, fold_indices: np.ndarray, n_splits: int) -> np.ndarray:
    """Sum the rows of `counts` by fold. The result has shape (column_count, n_splits)."""
    cell_indices = counts.indices * np.intp(n_splits) + np.repeat(fold_indices, np.diff(counts.indptr))
    sums = np.bincount(cell_indices, None if counts.dtype == bool else counts.data, counts.shape[1] * n_splits)
    return sums.astype(np.int64).reshape(-1, n_splits)
