"""A split plan that stores arbitrary splits compactly, and the validation of those splits."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from nbshake._diagnostics import InputError, format_count
from nbshake._folds.plan import Split, SplitPlan
from nbshake._validation import check_limit


class _PackedIndices(NamedTuple):
    """Row positions: a bit mask if they are strictly increasing, and otherwise int32, since order affects training."""

    values: np.ndarray

    @classmethod
    def pack(cls, indices: np.ndarray, mask: np.ndarray) -> "_PackedIndices":
        is_mask_smaller = len(mask) < 32 * len(indices)
        if is_mask_smaller and (indices[1:] > indices[:-1]).all():
            return cls(np.packbits(mask))
        return cls(indices.astype(np.int32))

    def unpack(self) -> np.ndarray:
        if self.values.dtype == np.uint8:
            return np.flatnonzero(np.unpackbits(self.values).view(bool))
        return self.values.astype(np.intp)


class ExplicitPlan(SplitPlan):
    """The splits of a scikit-learn splitter or of a list, consumed once and validated.

    A new repeat starts with each split that validates a row which the current repeat has already validated. If the
    repeats are equally long and validate the same rows, as those of `RepeatedKFold` do, each numbers its folds from 0.
    Otherwise, as for `ShuffleSplit`, the folds are numbered consecutively.

    Parameters
    ----------
    splits : iterable of (train, valid)
        Row positions or boolean masks.
    row_count : int
        The number of rows that they refer to.
    """

    def __init__(self, splits: Iterable[Any], row_count: int) -> None:
        self._packed_splits: list[tuple[_PackedIndices, _PackedIndices]] = []
        repeats: list[int] = []
        repeat = 0
        last_repeat_by_row = np.full(row_count, -1, dtype=np.int16)
        validated_counts: Counter[int] = Counter()
        for split_index, split in enumerate(splits):
            check_limit("folds", split_index + 1, "Use fewer splits.")
            train_indices, valid_indices = _read_split(split, split_index, row_count)
            self._packed_splits.append(_pack_split(train_indices, valid_indices, split_index, row_count))
            if (last_repeat_by_row[valid_indices] == repeat).any():
                repeat += 1
            last_repeat_by_row[valid_indices] = repeat
            validated_counts[repeat] += len(valid_indices)
            repeats.append(repeat)
        if not repeats:
            raise InputError("folds has no splits. A generator is empty after one use; pass list(splitter.split(...)).")
        self._validated_rows = last_repeat_by_row >= 0
        validates_same_rows = set(validated_counts.values()) == {np.count_nonzero(self._validated_rows)}
        is_regular = validates_same_rows and len(set(Counter(repeats).values())) == 1
        fold_count = repeats.count(0) if is_regular else len(repeats)
        self._keys = [(repeat, split_index % fold_count) for split_index, repeat in enumerate(repeats)]
        super().__init__(range(fold_count), row_count, repeat + 1)

    def __iter__(self) -> Iterator[Split]:
        for (repeat, label), (train, valid) in zip(self._keys, self._packed_splits, strict=True):
            yield Split(repeat, label, train.unpack(), valid.unpack())

    def __len__(self) -> int:
        return len(self._keys)

    @property
    def validated_rows(self) -> np.ndarray:
        """A boolean mask of the rows that at least one split validates."""
        return self._validated_rows


def _read_split(split: Any, split_index: int, row_count: int) -> tuple[np.ndarray, np.ndarray]:
    try:
        train, valid = split
    except (TypeError, ValueError):
        raise InputError(f"Split {split_index} of folds is not a pair (training rows, validation rows).") from None
    return (
        _read_indices(train, f"The training part of split {split_index}", row_count),
        _read_indices(valid, f"The validation part of split {split_index}", row_count),
    )


def _read_indices(rows: Any, subject: str, row_count: int) -> np.ndarray:
    values = np.asarray(rows)
    if values.ndim == 1 and values.dtype.kind == "b":
        if len(values) != row_count:
            raise InputError(f"{subject} is a mask of {len(values):,} values, but the data has {row_count:,} rows.")
        values = np.flatnonzero(values)
    if not values.size:
        raise InputError(f"{subject} is empty.")
    if values.ndim != 1 or values.dtype.kind not in "iu":
        raise InputError(
            f"{subject} has dtype {values.dtype} and shape {values.shape}. Pass one-dimensional integer row "
            "positions, or a boolean mask."
        )
    if values.min() < 0 or values.max() >= row_count:
        raise InputError(
            f"{subject} has position {values.min() if values.min() < 0 else values.max()}, outside 0 to "
            f"{row_count - 1:,}. Pass row positions, not index labels; data.index.get_indexer(labels) converts them."
        )
    return values


def _pack_split(
    train_indices: np.ndarray, valid_indices: np.ndarray, split_index: int, row_count: int
) -> tuple[_PackedIndices, _PackedIndices]:
    """Training rows may repeat, as after oversampling. Validation rows may neither repeat nor be trained on."""
    is_train = np.zeros(row_count, dtype=bool)
    is_train[train_indices] = True
    is_valid = np.zeros(row_count, dtype=bool)
    is_valid[valid_indices] = True
    if np.count_nonzero(is_valid) < len(valid_indices):
        raise InputError(f"The validation part of split {split_index} repeats a row. List each position once.")
    if len(shared_rows := np.flatnonzero(is_train & is_valid)):
        raise InputError(
            f"Split {split_index} has {format_count(len(shared_rows), 'row')} in both training and validation (first: "
            f"position {shared_rows[0]}), which leaks. Remove them from one part."
        )
    return _PackedIndices.pack(train_indices, is_train), _PackedIndices.pack(valid_indices, is_valid)
