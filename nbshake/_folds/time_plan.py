"""Splits by time: each validates a block of consecutive time values."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nbshake._data.time_axis import LabelIntervals, TimeAxis
from nbshake._diagnostics import format_count
from nbshake._folds.plan import TRAIN_ONLY, FoldColumnPlan, Split, SplitPlan
from nbshake._typing import IntArray


class TimeBlock(NamedTuple):
    """One split's ascending bounds, as time codes. Each `stop` is exclusive.

    Training is [train_start, gap_start) and [gap_stop, train_stop), and validation is [valid_start, valid_stop).
    """

    train_start: int
    gap_start: int
    valid_start: int
    valid_stop: int
    gap_stop: int
    train_stop: int


class TimePlan(SplitPlan):
    """One split per block. Training omits rows whose label interval overlaps the block's, or whose unit it holds."""

    def __init__(
        self,
        times: TimeAxis,
        scheme: str,
        blocks: Sequence[TimeBlock],
        intervals: LabelIntervals | None,
        units: IntArray | None,
    ) -> None:
        super().__init__(range(len(blocks)), len(times.codes))
        self.times = times
        self.scheme = scheme
        self.blocks = list(blocks)
        self._codes = times.codes.astype(np.int32)
        self._intervals = intervals
        self._units = units

    def __iter__(self) -> Iterator[Split]:
        for label, block in enumerate(self.blocks):
            is_train, is_valid = self.compute_masks(block)
            yield Split(0, label, np.flatnonzero(is_train), np.flatnonzero(is_valid))

    def __len__(self) -> int:
        return len(self.blocks)

    @property
    def has_label_intervals(self) -> bool:
        """Whether `label_end` purges the training rows."""
        return self._intervals is not None

    def select_rows(self, start: int, stop: int) -> np.ndarray:
        """Return a mask of the rows whose time code is in [start, stop)."""
        return np.asarray((self._codes >= start) & (self._codes < stop))

    def compute_masks(self, block: TimeBlock) -> tuple[np.ndarray, np.ndarray]:
        """Return the masks of the training rows and of the validation rows."""
        is_valid = self.select_rows(block.valid_start, block.valid_stop)
        is_train = self.select_rows(block.train_start, block.gap_start)
        is_train |= self.select_rows(block.gap_stop, block.train_stop)
        if self._intervals is not None:
            is_train &= ~self._intervals.find_overlaps(is_valid)
        if self._units is not None:
            is_validated_unit = np.zeros(self._units.max() + 1, dtype=bool)
            is_validated_unit[self._units[is_valid]] = True
            is_train &= ~is_validated_unit[self._units]
        return is_train, is_valid

    @property
    def validated_rows(self) -> np.ndarray:
        """A boolean mask of the rows that a split validates."""
        return self.select_rows(self.blocks[0].valid_start, self.blocks[-1].valid_stop)

    @cached_property
    def partitions(self) -> list[FoldColumnPlan]:
        """The fold that validates each row. This describes validation rows only, not training rows."""
        fold_index_by_code = np.full(self.blocks[-1].valid_stop, TRAIN_ONLY, dtype=np.int32)
        for fold_index, block in enumerate(self.blocks):
            fold_index_by_code[block.valid_start : block.valid_stop] = fold_index
        return [FoldColumnPlan(fold_index_by_code[self._codes], self.labels)]

    @property
    def description(self) -> str:
        """A noun phrase, such as "5 forward time splits"."""
        return format_count(len(self), f"{self.scheme} time split")
