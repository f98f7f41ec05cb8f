"""Group columns: reading them, merging them, and summing rows by group."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from nbshake._data.columns import ColumnSelection
from nbshake._data.encoding import EncodedColumn, encode_column
from nbshake._diagnostics import InputError, format_value


def read_groups(columns: ColumnSelection) -> list[EncodedColumn]:
    groups = [encode_column(column, sort=False) for _, column in columns.frame.items()]
    if not any(group.values for group in groups):
        raise InputError(
            f"group: column {format_value(columns.names[0])} is empty in every row, so it defines no groups. "
            "Choose another, or, if the file's lines end with a separator, read it with index_col=False."
        )
    return groups


def merge_groups(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Label the connected components of rows that share a code in any column. Code -1 connects no rows."""
    row_indices = np.arange(len(columns[0]))
    if len(columns) == 1:
        codes = columns[0]
        is_missing = codes < 0
        return np.where(is_missing, codes.max() + np.cumsum(is_missing), codes) if is_missing.any() else codes
    from scipy.sparse.csgraph import connected_components

    edge_targets = []
    for codes in columns:
        row_by_code = np.zeros(codes.max() + 2, dtype=np.intp)
        row_by_code[codes] = row_indices
        edge_targets.append(np.where(codes < 0, row_indices, row_by_code[codes]))
    edges = (np.tile(row_indices, len(columns)), np.concatenate(edge_targets))
    graph = sparse.coo_array((np.ones(len(edges[0]), dtype=bool), edges), shape=(len(row_indices), len(row_indices)))
    return np.asarray(pd.factorize(connected_components(graph, directed=False)[1])[0])


def sum_rows_by_code(matrix: sparse.csr_array, codes: np.ndarray, code_count: int) -> sparse.csr_array:
    """Sum the rows of `matrix` by code. The result has `code_count` rows."""
    row_count = len(codes)
    csc_arrays = (np.ones(row_count, dtype=np.int32), codes.astype(np.int32), np.arange(row_count + 1, dtype=np.int32))
    summed = sparse.csc_array(csc_arrays, shape=(code_count, row_count)).tocsr() @ matrix
    summed.sort_indices()
    return summed
