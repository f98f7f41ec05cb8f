"""Boards of consecutive time values: a circular block bootstrap."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from nbshake._data.time_axis import TimeAxis
from nbshake._data.times import is_duration, read_duration
from nbshake._diagnostics import InputError, format_value
from nbshake._metrics.resample_batch import RESAMPLES_PER_BATCH, ResampleBatch, UnitBatch
from nbshake._shakeup.sampler import BoardSizes, get_resample_indices
from nbshake._typing import FloatArray, IntArray

_BLOCKS_PER_HISTORY = 6  # the longest block is this share of the data, which leaves about 8 degrees of freedom
_DAYS_PER_MONTH = 365.25 / 12
_SECOND = pd.Timedelta(seconds=1)


def convert_duration_to_rows(length: Any, parameter_name: str, times: TimeAxis | None) -> Any:
    """Return a duration's time value count x the mean rows per value. Any other `length` is returned unchanged."""
    if not is_duration(length):
        return length
    if times is None:
        raise InputError(
            f"{parameter_name} must be a number of rows, not {format_value(length)}. A duration such as '30D' needs "
            "time."
        )
    duration = read_duration(length, parameter_name, times)
    if isinstance(duration, pd.DateOffset):
        duration = pd.Timedelta(days=_DAYS_PER_MONTH * duration.kwds["months"])
    steps = times.values[1:] - times.values[:-1]
    if (value_count := _estimate_value_count((steps / _SECOND).to_numpy(), duration / _SECOND)) < 1:
        raise InputError(
            f"{parameter_name}={format_value(length)} is shorter than the step between time values, "
            f"{steps.median()}. Give a longer duration."
        )
    return round(value_count * len(times.codes) / len(times.values))


def _estimate_value_count(steps: FloatArray, duration: float) -> int:
    """Return the median count of time values in a window of `duration` that starts at a time value.

    `steps` holds the differences of consecutive time values, in the unit of `duration`. Their mean is no estimate of
    the sampling interval, since one outlier or one interval without data can dominate it.
    """
    median_step = np.median(steps)
    # No window contains a step above `duration`. The appended step makes the axis circular, as in the bootstrap.
    circular_steps = np.append(np.where(steps > duration, median_step, steps), median_step)
    offsets = np.append(0, circular_steps.cumsum())
    wrap_counts, end_offsets = np.divmod(offsets[:-1] + duration, offsets[-1])
    indices = np.arange(len(offsets))
    end_indices = wrap_counts * len(circular_steps) + np.interp(end_offsets, offsets, indices)
    return round(float(np.median(end_indices - indices[:-1])))


@dataclass(frozen=True)
class TimeSampler:
    """A board joins blocks of consecutive time values, so that it keeps the dependence between them."""

    times: TimeAxis
    requested_sizes: BoardSizes
    seed: int

    is_forecast: ClassVar[bool] = True

    @property
    def value_count(self) -> int:
        return len(self.times.values)

    @cached_property
    def lengths(self) -> tuple[int, int]:
        """The time values on the public and the private board."""
        public, private = (max(round(size / self._rows_per_value), 1) for size in self.requested_sizes)
        return public, private

    @cached_property
    def sizes(self) -> BoardSizes:
        return BoardSizes(*(round(length * self._rows_per_value) for length in self.lengths))

    @cached_property
    def row_permutation(self) -> IntArray:
        return np.arange(len(self.times.codes))

    @property
    def effective_sample_size(self) -> float:
        """As if time values were independent. `TemporalModel` corrects it, from the scores."""
        return len(self.times.codes)

    @cached_property
    def independent_unit_count(self) -> float:
        return float(len(self.times.codes) ** 2 / (np.bincount(self.times.codes) ** 2.0).sum())

    @property
    def batch_bytes(self) -> int:
        return RESAMPLES_PER_BATCH * (len(self.times.codes) + self.value_count) * self._dtype.itemsize

    def get_block_lengths(self, board: int) -> IntArray:
        """Return the lengths of the blocks of the public (0) or the private (1) board. They differ by at most 1."""
        max_length = max(round(self.value_count / _BLOCKS_PER_HISTORY), 1)
        block_count = -(-self.lengths[board] // max_length)
        return np.diff(np.arange(block_count + 1) * self.lengths[board] // block_count)

    def draw_batch(self, batch_index: int, runs: range) -> ResampleBatch:
        rng = np.random.default_rng([self.seed, batch_index])
        changes = np.zeros((self.value_count + 1, RESAMPLES_PER_BATCH), self._dtype)
        for board in (0, 1):
            block_lengths = self.get_block_lengths(board)
            resamples = np.arange(board, RESAMPLES_PER_BATCH, 2)[:, None]
            starts = rng.integers(self.value_count, size=(len(resamples), len(block_lengths)))
            wraps, stops = np.divmod(starts + block_lengths, self.value_count)
            # Unsigned overflow cancels in the cumulative sum.
            np.add.at(changes, (starts, resamples), 1)
            np.subtract.at(changes, (stops, resamples), 1)
            changes[0, board::2] += wraps.sum(axis=1).astype(self._dtype)
        return self.build_batch(changes[:-1].cumsum(axis=0, dtype=self._dtype), get_resample_indices(runs))

    def build_batch(self, value_counts: np.ndarray, resample_indices: range) -> ResampleBatch:
        """`value_counts` has shape (value_count, RESAMPLES_PER_BATCH)."""
        return UnitBatch(value_counts, self.times.codes, self.row_permutation, resample_indices)

    @property
    def _rows_per_value(self) -> float:
        return len(self.times.codes) / self.value_count

    @cached_property
    def _dtype(self) -> np.dtype:
        return np.min_scalar_type(max(len(self.get_block_lengths(board)) for board in (0, 1)))
