"""Test-set samplers that turn draws of units into counts per row: one class per scheme."""

from dataclasses import dataclass, field

import numpy as np

from nbshake._metrics.resample_batch import (
    RESAMPLES_PER_BATCH,
    CyclicShiftBatch,
    ResampleBatch,
    UnitBatch,
    allocate_aligned,
)
from nbshake._shakeup.sampler import RUNS_PER_BATCH, BoardSizes, get_resample_indices
from nbshake._shakeup.unit_samplers import UnitSampler
from nbshake._typing import FloatArray, IntArray

MIN_ROWS_PER_SHIFT_BATCH = 20_000  # with this many rows per batch, shifted runs vary as independent ones do
_MAX_MOVED_SHARE = 0.1  # in standard errors
_BLOCK_ROW_COUNT = 4096


def can_use_cyclic_shifts(row_count: int) -> bool:
    return row_count >= MIN_ROWS_PER_SHIFT_BATCH


def can_shift_strata(shares: FloatArray, stratum_sizes: IntArray) -> bool:
    """Whether the draws that a cyclic shift moves across strata are negligible beside the sampling error."""
    rates = shares / stratum_sizes
    standard_error = np.sqrt(shares @ rates)
    is_large = standard_error**-2 >= MIN_ROWS_PER_SHIFT_BATCH and rates.min() > 0
    return bool(is_large and RUNS_PER_BATCH / 2 * np.ptp(rates) <= _MAX_MOVED_SHARE * standard_error)


@dataclass(frozen=True)
class RowSampler:
    """Each row is a unit, and each run has a draw of its own."""

    unit_sampler: UnitSampler
    row_permutation: IntArray  # each row's storage index in a batch

    @property
    def sizes(self) -> BoardSizes:
        return self.unit_sampler.sizes

    @property
    def is_forecast(self) -> bool:
        return self.unit_sampler.with_replacement

    @property
    def independent_unit_count(self) -> float:
        return self.unit_sampler.cells.effective_unit_count

    @property
    def effective_sample_size(self) -> float:
        rows_per_unit = sum(self.sizes) / self.unit_sampler.cells.quotas.sum()
        return float(self.independent_unit_count * rows_per_unit)

    @property
    def batch_bytes(self) -> int:
        return len(self.row_permutation) * RESAMPLES_PER_BATCH * self.unit_sampler.dtype.itemsize

    def draw_batch(self, batch_index: int, runs: range) -> ResampleBatch:
        counts = self.unit_sampler.draw_counts(batch_index, RUNS_PER_BATCH)
        return ResampleBatch(counts.ravel(), RESAMPLES_PER_BATCH, self.row_permutation, get_resample_indices(runs))


@dataclass(frozen=True)
class GroupSampler(RowSampler):
    """Each group is a unit, so the boards hold whole groups."""

    group_codes: IntArray

    def draw_batch(self, batch_index: int, runs: range) -> ResampleBatch:
        counts = self.unit_sampler.draw_counts(batch_index, RUNS_PER_BATCH)
        return UnitBatch(counts, self.group_codes, self.row_permutation, get_resample_indices(runs))


@dataclass(frozen=True)
class ThinnedGroupSampler(GroupSampler):
    """Draws whole groups, and then repeats or drops each row in proportion to `row_weights`, whose mean is 1."""

    row_weights: FloatArray

    @property
    def effective_sample_size(self) -> float:
        return super().effective_sample_size / float(np.mean(self.row_weights**2))

    def draw_batch(self, batch_index: int, runs: range) -> ResampleBatch:
        group_counts = self.unit_sampler.draw_counts(batch_index, RUNS_PER_BATCH)
        rng = np.random.default_rng([self.unit_sampler.seed, batch_index, 1])
        dtype = np.min_scalar_type(int(int(group_counts.max()) * self.row_weights.max()) + 1)
        counts = allocate_aligned((len(self.group_codes), RESAMPLES_PER_BATCH), dtype)
        for start in range(0, len(counts), _BLOCK_ROW_COUNT):
            rows = slice(start, start + _BLOCK_ROW_COUNT)
            expected = group_counts[self.group_codes[rows]] * self.row_weights[rows, None].astype(np.float32)
            counts[rows] = expected + rng.random(expected.shape, np.float32)  # the cast rounds down
        return ResampleBatch(counts.ravel(), RESAMPLES_PER_BATCH, self.row_permutation, get_resample_indices(runs))


@dataclass(frozen=True)
class CyclicShiftSampler(RowSampler):
    """Several runs share one draw over shuffled rows, each shifted cyclically by one more position.

    The rows are exchangeable, so every shift is an exact draw too, and it falls on unrelated rows.
    """

    _cached_draw: dict[int, IntArray] = field(default_factory=dict, init=False)

    @property
    def batch_bytes(self) -> int:
        return super().batch_bytes // RUNS_PER_BATCH

    def draw_batch(self, batch_index: int, runs: range) -> ResampleBatch:
        row_count = len(self.row_permutation)
        # The runs of one draw divide each stratum between the boards alike, so strata need more draws.
        batches_per_draw = row_count // MIN_ROWS_PER_SHIFT_BATCH if len(self.unit_sampler.cells.quotas) == 1 else 1
        draw_index, batch_offset = divmod(batch_index, batches_per_draw)
        if (base_resample := self._cached_draw.get(draw_index)) is None:
            wrapped_rows = [(0, RUNS_PER_BATCH * batches_per_draw), (0, 0)]
            base_resample = np.pad(self.unit_sampler.draw_counts(draw_index, 1), wrapped_rows, "wrap")
            self._cached_draw.clear()  # only the latest is kept, for the next batch on any thread
            self._cached_draw[draw_index] = base_resample
        counts = base_resample[batch_offset * RUNS_PER_BATCH :][: row_count + RUNS_PER_BATCH - 1]
        return CyclicShiftBatch(counts.ravel(), self.sizes, self.row_permutation, get_resample_indices(runs))
