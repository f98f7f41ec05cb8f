"""Distinct ids for the copies of a group in a resample, so that a per-query function does not merge them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nbshake._data.columns import ColumnSelection
from nbshake._data.groups import merge_groups, read_groups


@dataclass(frozen=True)
class IdColumn:
    """A column of a function's arguments in which no value spans two groups."""

    positions: list[tuple[int, int]]  # (argument index, column index) of each column with these values
    name: Any
    codes: np.ndarray  # per row, in the order of the values
    value_count: int
    dtype: Any
    is_group_column: bool

    def write_ids(self, arguments: list[Any], codes: np.ndarray) -> None:
        """Overwrite the column in `arguments` with one value per code, keeping the dtype kind."""
        if self.dtype.kind in "biuf":
            ids: Any = codes.astype(np.float64 if self.dtype.kind == "f" else np.int64)
        elif self.dtype.kind == "M":
            ids = codes.astype("datetime64[s]")
        else:
            ids = np.strings.zfill(codes.astype(str), 12).astype(object)  # padded, to sort as the codes do
        for argument_index, column_index in self.positions:
            argument = arguments[argument_index]
            if isinstance(argument, pd.DataFrame):
                argument.isetitem(column_index, ids)
            else:
                argument[:, column_index] = ids


def find_id_candidates(frames: list[pd.DataFrame], groups: ColumnSelection) -> list[IdColumn]:
    """Find the columns of `frames` that may identify groups, or parts of groups.

    `frames` are the truth, the prediction and any extra columns. The only column of the first two is never an id.
    """
    unit_codes = merge_groups([encoded.codes for encoded in read_groups(groups)])
    group_values = [column.to_numpy(object, na_value=None) for _, column in groups.frame.items()]
    candidates: list[IdColumn] = []
    for argument_index, frame in enumerate(frames):
        if frame.shape[1] == 1 and argument_index < 2:
            continue
        for column_index, (name, column) in enumerate(frame.items()):
            if not pd.api.types.is_hashable(column.iloc[0]) or column.hasnans:
                continue
            codes, values = pd.factorize(column, sort=True)
            if not _determines(codes, unit_codes):
                continue
            is_group_column = any(np.array_equal(column, other) for other in group_values)
            if column.dtype.kind == "f" and not is_group_column and (column % 1).any():
                continue
            position = (argument_index, column_index)
            duplicate = next((other for other in candidates if _has_values(frames, other, column)), None)
            if duplicate is None:
                candidates.append(IdColumn([position], name, codes, len(values), column.dtype, is_group_column))
            else:
                duplicate.positions.append(position)
    return candidates


def _has_values(frames: list[pd.DataFrame], candidate: IdColumn, column: pd.Series) -> bool:
    argument_index, column_index = candidate.positions[0]
    return np.array_equal(frames[argument_index].iloc[:, column_index], column)


def _determines(codes: np.ndarray, other_codes: np.ndarray) -> bool:
    """Whether rows with equal `codes` have equal `other_codes`."""
    other_by_code = np.empty(codes.max() + 1, dtype=other_codes.dtype)
    other_by_code[codes] = other_codes
    return np.array_equal(other_by_code[codes], other_codes)


def separate_copies(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Reorder sorted `rows` by copy, so that contiguous groups stay contiguous. Return rows and copy indices."""
    copy_indices = np.arange(len(rows)) - np.searchsorted(rows, rows)
    order = np.argsort(copy_indices, kind="stable")
    return rows[order], copy_indices[order]
