"""Split plans: the training and validation rows of each split, computed on iteration."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from nbshake._data.time_axis import TimeAxis
from nbshake._diagnostics import format_count

TRAIN_ONLY = -1
"""The fold label, and the fold index, of rows that always train and are never validated."""


class Split(NamedTuple):
    """One split. Both index arrays are row positions; `train_indices` need not be the complement of `valid_indices`."""

    repeat: int
    label: Hashable
    train_indices: np.ndarray
    valid_indices: np.ndarray


class SplitPlan(ABC):
    """A sequence of splits over `row_count` rows. Plans are equal if they yield the same splits.

    Splits are ordered by repeat. Within one repeat, no row is validated twice.

    Attributes
    ----------
    labels : list
        The fold labels in order, without -1.
    row_count : int
        The number of rows that the indices refer to.
    repeat_count : int
        The number of repeats.
    times : TimeAxis or None
        The time that the splits were made or audited by, which predictions inherit.
    """

    times: TimeAxis | None = None

    def __init__(self, labels: Sequence[Hashable], row_count: int, repeat_count: int = 1) -> None:
        self.repeat_count = repeat_count
        self.labels = list(labels)
        self.row_count = row_count

    @abstractmethod
    def __iter__(self) -> Iterator[Split]: ...

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def validated_rows(self) -> np.ndarray:
        """A boolean mask of the rows that at least one split validates."""

    @cached_property
    def partitions(self) -> "list[FoldColumnPlan]":
        """For each repeat, the fold that validates each row. This describes validation rows only, not training rows."""
        index_by_label = {label: index for index, label in enumerate(self.labels)}
        fold_indices = np.full((self.repeat_count, self.row_count), TRAIN_ONLY, dtype=np.int32)
        for split in self:
            fold_indices[split.repeat, split.valid_indices] = index_by_label[split.label]
        return [FoldColumnPlan(indices, self.labels) for indices in fold_indices]

    @property
    def description(self) -> str:
        """A noun phrase, such as "5 folds" or "3 repeats of 5 folds"."""
        if self.repeat_count == 1 or len(self) != self.repeat_count * len(self.labels):
            return format_count(len(self), "fold")
        return f"{self.repeat_count:,} repeats of {format_count(len(self.labels), 'fold')}"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, SplitPlan):
            return NotImplemented
        if (self.row_count, len(self)) != (other.row_count, len(other)):
            return False
        return all(map(_are_splits_equal, self, other))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(labels={self.labels!r}, row_count={self.row_count})"


def _are_splits_equal(left: Split, right: Split) -> bool:
    return (
        (left.repeat, left.label) == (right.repeat, right.label)
        and np.array_equal(left.valid_indices, right.valid_indices)
        and np.array_equal(left.train_indices, right.train_indices)
    )


class FoldColumnPlan(SplitPlan):
    """One split per fold label: it validates that fold's rows and trains on all others.

    Parameters
    ----------
    fold_indices : ndarray of int
        Each row's index into `labels`, or `TRAIN_ONLY`.
    labels : sequence
        The fold labels in order, without -1.
    """

    def __init__(self, fold_indices: np.ndarray, labels: Sequence[Hashable]) -> None:
        super().__init__(labels, len(fold_indices))
        self.fold_indices = fold_indices.astype(np.int32)

    def __iter__(self) -> Iterator[Split]:
        for fold_index, label in enumerate(self.labels):
            is_valid = self.fold_indices == fold_index
            yield Split(0, label, np.flatnonzero(~is_valid), np.flatnonzero(is_valid))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def validated_rows(self) -> np.ndarray:
        """A boolean mask of the rows that at least one split validates."""
        return np.asarray(self.fold_indices != TRAIN_ONLY)

    @property
    def partitions(self) -> "list[FoldColumnPlan]":
        """This plan alone."""
        return [self]

    @property
    def partition_indices(self) -> np.ndarray:
        """As `fold_indices`, with the train-only rows as one more partition, at index `len(self)`."""
        return np.where(self.validated_rows, self.fold_indices, len(self))

    @property
    def train_only_label(self) -> int | str:
        """-1, as text if the labels are text."""
        return str(TRAIN_ONLY) if isinstance(self.labels[0], str) else TRAIN_ONLY

    def build_column(self) -> np.ndarray:
        """Each row's fold label."""
        labels = self.labels if self.validated_rows.all() else [*self.labels, self.train_only_label]
        return np.asarray(pd.Series(labels).to_numpy()[self.fold_indices])


class RepeatedPlan(SplitPlan):
    """The splits of several fold columns with the same labels, one per repeat."""

    def __init__(self, repeats: Sequence[FoldColumnPlan]) -> None:
        super().__init__(repeats[0].labels, repeats[0].row_count, len(repeats))
        self._repeats = list(repeats)

    def __iter__(self) -> Iterator[Split]:
        for repeat, plan in enumerate(self._repeats):
            for split in plan:
                yield split._replace(repeat=repeat)

    def __len__(self) -> int:
        return self.repeat_count * len(self.labels)

    @property
    def validated_rows(self) -> np.ndarray:
        """A boolean mask of the rows that at least one split validates."""
        return np.asarray(np.any([plan.validated_rows for plan in self._repeats], axis=0))

    @property
    def partitions(self) -> list[FoldColumnPlan]:
        """The plan of each repeat."""
        return self._repeats
