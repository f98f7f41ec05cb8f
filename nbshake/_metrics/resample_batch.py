"""A batch of resamples stored as a count per row, and the weighted sums that metrics request from it.

Rows are addressed by storage index: `row_permutation[row_index]`. Every sum has a last axis of length
`RESAMPLES_PER_BATCH`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import DTypeLike

from nbshake._metrics.kernels import LANES, TILE_ROWS, sum_dense_values, sum_shifted_values, sum_sparse_values
from nbshake._metrics.simd import VECTOR_WIDTH

RESAMPLES_PER_BATCH = LANES
_CACHE_LINE_BYTES = 64
_SHIFT_CHUNK_SIZE = 2048


def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> np.ndarray:
    """Allocate zeros that start on a cache line, so that vector loads are aligned."""
    byte_count = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(byte_count + _CACHE_LINE_BYTES, dtype=np.uint8)
    offset = -memory.ctypes.data % _CACHE_LINE_BYTES
    return memory[offset : offset + byte_count].view(dtype).reshape(shape)


def as_kernel_array(array: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Return `array` as contiguous and writable, since any other layout makes Numba compile a kernel again."""
    return np.require(array, dtype, ["C", "W"])


@dataclass(frozen=True, eq=False)
class SparseContributions:
    """Entry i adds `values[i]` to bin `bin_indices[i]`, once per occurrence of row `storage_indices[i]`."""

    storage_indices: np.ndarray
    bin_indices: np.ndarray
    values: np.ndarray
    bin_count: int


class RowValueBuffer:
    """Vectors with a value per row. Several models share a buffer, so that one pass over the counts sums them all."""

    def __init__(self, capacity: int, row_count: int) -> None:
        self.values = np.empty((capacity, row_count + 2 * VECTOR_WIDTH))  # zero-padded at both ends
        self.vector_count = 0
        self.starts_with_ones = False  # the sum of the first vector is then the resample's size
        self.is_sealed = False  # a batch has cached the sums, which would lack any later vector

    def can_append(self, vector_count: int) -> bool:
        return not self.is_sealed and self.vector_count + vector_count <= len(self.values)

    def append(self, values: np.ndarray, row_weights: np.ndarray, row_permutation: np.ndarray) -> "RowValueSlice":
        """Store each column of `values`, multiplied by `row_weights`, in storage order."""
        start = self.vector_count
        self.vector_count += values.shape[1]
        for vector, column in zip(self.values[start : self.vector_count], values.T, strict=True):
            vector[:VECTOR_WIDTH] = vector[-VECTOR_WIDTH:] = 0
            vector[VECTOR_WIDTH:][row_permutation] = column * row_weights
        if start == 0:
            self.starts_with_ones = bool((self.values[0, VECTOR_WIDTH:-VECTOR_WIDTH] == 1).all())
        return RowValueSlice(self, slice(start, self.vector_count))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"values": self.values[: self.vector_count]}


@dataclass(frozen=True)
class RowValueSlice:
    buffer: RowValueBuffer
    vectors: slice


class ResampleBatch:
    """`counts[storage_index * stride + resample_index]` is the number of occurrences of a row in a resample.

    `resample_indices` lists the resamples whose scores the caller reads. An expensive metric may skip the others.
    """

    def __init__(
        self, counts: np.ndarray, stride: int, row_permutation: np.ndarray, resample_indices: Sequence[int]
    ) -> None:
        self.counts = counts
        self.stride = stride
        self.row_permutation = row_permutation
        self.resample_indices = resample_indices
        # Weak keys, so that a reused batch does not keep the buffers of discarded scorers alive.
        self._cached_sums: WeakKeyDictionary[SparseContributions | RowValueBuffer, np.ndarray] = WeakKeyDictionary()

    @classmethod
    def for_full_data(cls, row_permutation: np.ndarray) -> "ResampleBatch":
        """Build a batch whose resample 0 contains every row once."""
        return cls(np.ones(RESAMPLES_PER_BATCH, np.uint8), 0, row_permutation, [0])

    def sum_values(self, row_values: RowValueSlice) -> np.ndarray:
        """Sum each vector over each resample, giving shape (vector_count, RESAMPLES_PER_BATCH)."""
        buffer = row_values.buffer
        if (sums := self._cached_sums.get(buffer)) is None:
            buffer.is_sealed = True
            sums = self._cached_sums[buffer] = self._sum_buffer(buffer)
        return sums[row_values.vectors]

    def _sum_buffer(self, buffer: RowValueBuffer) -> np.ndarray:
        sums = allocate_aligned((buffer.vector_count, RESAMPLES_PER_BATCH))
        tile = allocate_aligned((TILE_ROWS, RESAMPLES_PER_BATCH))
        sum_dense_values(self.counts, self.stride, buffer.values[: buffer.vector_count], tile, sums)
        return sums

    def sum_bins(self, contributions: SparseContributions) -> np.ndarray:
        """Sum each bin over each resample, giving shape (bin_count, RESAMPLES_PER_BATCH)."""
        sums = allocate_aligned((contributions.bin_count, RESAMPLES_PER_BATCH))
        sum_sparse_values(
            self.counts,
            self.stride,
            contributions.storage_indices,
            contributions.bin_indices,
            contributions.values,
            sums,
        )
        return sums

    def sum_shared_bins(self, contributions: SparseContributions) -> np.ndarray:
        """Like `sum_bins`, but cached, for contributions that are the same for every model."""
        if (sums := self._cached_sums.get(contributions)) is None:
            sums = self._cached_sums[contributions] = self.sum_bins(contributions)
        return sums

    def select_rows(self, row_indices: np.ndarray) -> "ResampleBatch":
        """Return the same resamples of only `row_indices`, which are stored in that order."""
        offsets = self.row_permutation[row_indices] * self.stride
        return self._build_batch(sliding_window_view(self.counts, RESAMPLES_PER_BATCH)[offsets])

    def _build_batch(self, counts: np.ndarray) -> "ResampleBatch":
        aligned = allocate_aligned(counts.shape, counts.dtype)
        aligned[:] = counts
        return ResampleBatch(aligned.ravel(), RESAMPLES_PER_BATCH, np.arange(len(counts)), self.resample_indices)

    def get_rows(self, resample_index: int) -> np.ndarray:
        """Return the sorted row indices of one resample, with repeats."""
        return np.repeat(np.arange(len(self.row_permutation)), self._counts_by_resample[resample_index])

    @cached_property
    def _counts_by_resample(self) -> dict[int, np.ndarray]:
        offsets = self.row_permutation * self.stride
        return {index: self.counts[index:].take(offsets) for index in self.resample_indices}


class UnitBatch(ResampleBatch):
    """A batch of whole units, such as groups. The counts per row are built only if a scorer reads them.

    `unit_counts` has shape (unit_count, RESAMPLES_PER_BATCH), and `unit_codes` holds each row's unit.
    """

    def __init__(
        self,
        unit_counts: np.ndarray,
        unit_codes: np.ndarray,
        row_permutation: np.ndarray,
        resample_indices: Sequence[int],
    ) -> None:
        super().__init__(unit_counts, RESAMPLES_PER_BATCH, row_permutation, resample_indices)
        del self.counts  # exposes the cached property
        self._unit_counts = unit_counts
        self._unit_codes = unit_codes

    @cached_property
    def counts(self) -> np.ndarray:  # type: ignore[override]
        counts = allocate_aligned((len(self._unit_codes), RESAMPLES_PER_BATCH), self._unit_counts.dtype)
        return self._unit_counts.take(self._unit_codes, 0, counts, "clip").ravel()

    def select_rows(self, row_indices: np.ndarray) -> ResampleBatch:
        return self._build_batch(self._unit_counts[self._unit_codes[row_indices]])


class CyclicShiftBatch(ResampleBatch):
    """A batch in which each run's counts are those of the previous run, shifted by one storage index.

    A run is a public and a private resample, whose row counts are `sizes`.
    """

    STEP = 2

    def __init__(
        self, counts: np.ndarray, sizes: tuple[int, int], row_permutation: np.ndarray, resample_indices: Sequence[int]
    ) -> None:
        super().__init__(counts, self.STEP, row_permutation, resample_indices)
        self.sizes = sizes

    def _sum_buffer(self, buffer: RowValueBuffer) -> np.ndarray:
        sums = allocate_aligned((buffer.vector_count, 2, VECTOR_WIDTH))
        start = int(buffer.starts_with_ones)
        sums[:start] = np.array(self.sizes)[:, None]
        nonzero_indices = np.empty(_SHIFT_CHUNK_SIZE, np.int64)
        sum_shifted_values(self.counts, buffer.values[start : buffer.vector_count], nonzero_indices, sums[start:])
        return sums[:, :, ::-1].transpose(0, 2, 1).reshape(-1, RESAMPLES_PER_BATCH)


@dataclass(frozen=True)
class ScoreComponents:
    """A score per resample, as the weighted mean of components such as per-label scores. NaN components are skipped."""

    values: np.ndarray  # (component_count, resample_count)
    weights: np.ndarray | float = 1.0  # broadcasts against `values`
    by_label: bool = False  # the leading components correspond to the truth's labels
    # The per-label components on all rows, where `values` was averaged over labels in advance for speed.
    full_data_components: "ScoreComponents | None" = None

    @property
    def effective_weights(self) -> np.ndarray:
        return np.where(np.isnan(self.values), 0.0, self.weights)

    @property
    def mean(self) -> np.ndarray:
        if len(self.values) == 1:
            return self.values[0]
        weights = self.effective_weights
        return safe_divide((np.nan_to_num(self.values) * weights).sum(axis=0), weights.sum(axis=0))


type Scorer = Callable[[ResampleBatch], ScoreComponents]
type BatchStatistic = Callable[[ResampleBatch], np.ndarray]


def safe_divide(numerator: np.ndarray, denominator: np.ndarray, default: np.ndarray | float = np.nan) -> np.ndarray:
    """Divide, giving `default` where `denominator` is not positive."""
    is_defined = denominator > 0
    return np.where(is_defined, numerator / np.where(is_defined, denominator, 1.0), default)


def subtract_with_tolerance(total: np.ndarray, subtotal: np.ndarray) -> np.ndarray:
    """Return `total - subtotal`, or exactly 0 where the difference is within rounding error."""
    difference = total - subtotal
    return np.where(difference > 1e-12 * total, difference, 0.0)
