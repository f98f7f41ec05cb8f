"""Unique ids for the repeats of a row in a resample, in a format that the user's function can still parse."""

from collections.abc import Callable

import numpy as np

from nbshake._typing import IntArray

type IdFormat = Callable[[np.ndarray, IntArray], np.ndarray]  # (ids, copy indices) -> ids; copy 0 keeps its id


def list_id_formats(row_ids: np.ndarray) -> list[IdFormat]:
    """Return the formats that suit the dtype of `row_ids`, in order of preference."""
    if row_ids.dtype.kind in "iu":
        # Ids beyond the cap are hashes, which are too sparse to collide. A larger stride would overflow int64.
        stride = 10 ** min(len(str(2 * int(np.abs(row_ids).max()))), 15)
        return [lambda ids, copy_indices: ids + copy_indices * stride]
    if row_ids.dtype.kind == "M":
        return [lambda ids, copy_indices: ids + copy_indices.astype("timedelta64[us]")]
    return [_append_marker, _prepend_marker, _append_spaces]


def keep_ids(ids: np.ndarray, copy_indices: IntArray) -> np.ndarray:
    return ids


def _append_marker(ids: np.ndarray, copy_indices: IntArray) -> np.ndarray:
    return _format_repeats(ids, copy_indices, lambda row_id, index: f"{row_id}#{index}")


def _prepend_marker(ids: np.ndarray, copy_indices: IntArray) -> np.ndarray:
    return _format_repeats(ids, copy_indices, lambda row_id, index: f"{index}#{row_id}")


def _append_spaces(ids: np.ndarray, copy_indices: IntArray) -> np.ndarray:
    """`int` and `float` ignore trailing spaces, so a numeric last field keeps its value."""
    return _format_repeats(ids, copy_indices, lambda row_id, index: f"{row_id}{' ' * index}")


def _format_repeats(ids: np.ndarray, copy_indices: IntArray, format_id: Callable[[object, int], str]) -> np.ndarray:
    ids = ids.astype(object)
    repeats = np.flatnonzero(copy_indices)
    ids[repeats] = list(map(format_id, ids[repeats], copy_indices[repeats].tolist()))
    return ids
