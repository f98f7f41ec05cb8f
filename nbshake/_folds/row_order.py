"""Check that `X` or `y` has the row order of the data that folds were made from, since splits are row positions.

Unlike `RowIdentity`, which must locate every row and fails without evidence, this rejects only on evidence of a
permutation: `X` is usually scaled, cast to float32, or reduced to columns that identify no row.
"""

import hashlib
from collections.abc import Hashable
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nbshake._data.encoding import to_numbers
from nbshake._data.row_identity import is_default_index
from nbshake._data.table import Table, is_frame
from nbshake._diagnostics import InputError, format_value

_MAX_COMPARED_COLUMN_COUNT = 8


class ColumnDigest(NamedTuple):
    """Two checksums of a column: `ordered` changes under a permutation of its rows, and `unordered` does not."""

    ordered: bytes
    unordered: int


type OrderFingerprint = dict[Hashable, ColumnDigest]


def compute_order_fingerprint(data: Any) -> OrderFingerprint:
    """Digest the first and last few columns of `data`, for a pickle that omits the frame."""
    table = Table(data, "the data")
    edge_columns = table.columns[:_MAX_COMPARED_COLUMN_COUNT] + table.columns[-_MAX_COMPARED_COLUMN_COUNT:]
    names = [name for name in dict.fromkeys(edge_columns) if isinstance(name, str) and table.columns.count(name) == 1]
    return {name: _compute_digest(_hash_values(table.get_column(name))) for name in names}


def count_rows(values: Any) -> int:
    return int(values.shape[0]) if hasattr(values, "shape") else len(values)


def check_row_order(
    values: Any, parameter_name: str, index: pd.Index, data: Any, fingerprint: OrderFingerprint | None
) -> None:
    """Raise `InputError` if `values` has another row count than `index`, or detectably another row order.

    `data` is the frame that the folds were made from, or None if only its `fingerprint` is available.
    """
    if (row_count := count_rows(values)) != len(index):
        raise InputError(
            f"These folds are for {len(index):,} rows, and {parameter_name} has {row_count:,}. Make them from the "
            "same rows."
        )
    is_pandas = isinstance(values, pd.DataFrame | pd.Series)
    message = f"{parameter_name} has the rows of these folds in another order"
    # A default index is uninformative: it also results from reset_index, or from wrapping a transformed array.
    has_other_index = is_pandas and not values.index.equals(index) and not is_default_index(values.index)
    if has_other_index and values.index.isin(index).all():
        raise InputError(f"{message}. Pass {parameter_name}.loc[folds.index], or make the folds again.")
    if not (is_frame(values) or isinstance(getattr(values, "name", None), str)):
        return
    reference = (fingerprint or {}) if data is None else Table(data, "the data")
    if (name := _find_permuted_column(Table(values, parameter_name), reference)) is not None:
        raise InputError(
            f"{message}, as column {format_value(name)} shows. Keep the data's row order, or make the folds again."
        )


def _find_permuted_column(candidate: Table, reference: Table | OrderFingerprint) -> Hashable | None:
    """Return a shared column whose values are permuted, unless the unchanged columns identify the rows.

    That exception admits a frame with one shuffled feature, as permutation importance uses.
    """
    reference_names = reference.columns if isinstance(reference, Table) else list(reference)
    data_columns = set(reference_names)
    shared_names = (name for name in candidate.columns if isinstance(name, str) and name in data_columns)
    comparable_names = (
        name for name in shared_names if candidate.columns.count(name) == reference_names.count(name) == 1
    )
    permuted_names = []
    unchanged_hashes = []
    for name in islice(comparable_names, _MAX_COMPARED_COLUMN_COUNT):
        candidate_hashes = _hash_values(candidate.get_column(name))
        digest = _compute_digest(candidate_hashes)
        if isinstance(reference, Table):
            expected = _compute_digest(_hash_values(reference.get_column(name)))
        else:
            expected = reference[name]
        if digest == expected:
            unchanged_hashes.append(candidate_hashes)
            if _identifies_rows(unchanged_hashes):
                return None
        elif digest.unordered == expected.unordered:
            permuted_names.append(name)
    return permuted_names[0] if permuted_names else None


def _compute_digest(hashes: np.ndarray) -> ColumnDigest:
    return ColumnDigest(hashlib.sha256(np.ascontiguousarray(hashes).data).digest()[:8], int(hashes.sum()))


def _identifies_rows(column_hashes: list[np.ndarray]) -> bool:
    row_hashes = np.sum([hashes * np.uint64(2 * index + 1) for index, hashes in enumerate(column_hashes)], axis=0)
    return len(pd.unique(row_hashes)) >= 0.9 * len(row_hashes)


def _hash_values(column: pd.Series) -> np.ndarray:
    """Return a hash per row that is invariant under a cast to float32. Containers all hash to 0."""
    if column.dtype.kind in "biuf":
        with np.errstate(over="ignore"):
            return np.asarray(pd.util.hash_array(to_numbers(column, "X").astype(np.float32)))
    try:
        codes, uniques = pd.factorize(column, use_na_sentinel=False)
    except (TypeError, NotImplementedError):
        return np.zeros(len(column), dtype=np.uint64)
    return np.asarray(pd.util.hash_pandas_object(pd.Index(uniques), categorize=False).to_numpy()[codes])
