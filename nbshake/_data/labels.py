"""Labels as a sparse boolean indicator matrix of shape (row_count, label_count)."""

import unicodedata
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nbshake._data.encoding import EncodedColumn, has_numpy_numeric_dtypes, is_fraction_text
from nbshake._data.multilabel import build_indicator_matrix
from nbshake._diagnostics import Diagnostic, DiagnosticKind, format_count, format_value, format_values
from nbshake._validation import check_limit

_MISSING_LABEL = "(missing)"
_MAX_BLOCK_CELL_COUNT = 2**22
_MAX_DESCRIBED_COLUMN_COUNT = 4
_MAX_CASE_COLLISION_COUNT = 10


@dataclass(frozen=True)
class LabelMatrix:
    """An indicator matrix with a name for each column, and a description of how the labels were parsed."""

    matrix: sparse.csr_array
    names: list[Any]
    description: str
    diagnostics: tuple[Diagnostic, ...] = ()
    values: np.ndarray | None = None  # each row's number, if the labels are quantile bins
    is_nested: bool = False  # the labels are one column's quantile bins and its frequent values


def encode_one_hot(codes: np.ndarray, column_count: int) -> sparse.csr_array:
    """Build an indicator matrix from one code per row, or from a 2-D array with ascending codes in each row."""
    indptr = np.arange(len(codes) + 1, dtype=np.int32) * (codes.size // len(codes))
    indices = codes.astype(np.int32, copy=False).ravel()
    return sparse.csr_array((np.ones(codes.size, dtype=bool), indices, indptr), shape=(len(codes), column_count))


def encode_classes(column: EncodedColumn) -> sparse.csr_array:
    """Build a one-hot matrix in which a row with code -1 is all zeros."""
    is_present = column.codes >= 0
    if is_present.all():
        return encode_one_hot(column.codes, len(column.values))
    return build_indicator_matrix(np.append(0, np.cumsum(is_present)), column.codes[is_present], len(column.values))


def to_indicator_matrix(values: Any) -> sparse.csr_array | None:
    """Convert a pandas frame or a sparse matrix to an indicator matrix. Return None if a value is not 0 or 1."""
    if sparse.issparse(values):
        matrix = values if values.has_canonical_format else sparse.csr_array(values.tocoo())
        if not ((matrix.data == 0) | (matrix.data == 1)).all():
            return None
        return matrix.astype(bool) if matrix.data.all() else matrix != 0
    dtypes = set(values.dtypes.tolist())
    if all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in dtypes):
        return to_indicator_matrix(sparse.csr_array(values.sparse.to_coo()))
    if not has_numpy_numeric_dtypes(values):
        return None
    row_count, column_count = values.shape
    block_width = max(1, _MAX_BLOCK_CELL_COUNT // row_count)  # bounds the memory of the dense copy
    coordinates = []
    for start in range(0, column_count, block_width):
        frame = values if block_width >= column_count else values.iloc[:, start : start + block_width]
        block = frame.to_numpy(dtype=None if len(dtypes) == 1 else np.float64)
        is_row_major = block.flags.c_contiguous
        cells = block.ravel() if is_row_major else block.T.ravel()
        nonzero_indices = np.flatnonzero(cells != 0)
        if (cells[nonzero_indices] != 1).any():
            return None
        if is_row_major:
            row_indices, column_indices = np.divmod(nonzero_indices, block.shape[1])
        else:
            column_indices, row_indices = np.divmod(nonzero_indices, row_count)
        coordinates.append((row_indices.astype(np.int32), (column_indices + start).astype(np.int32)))
    row_indices, column_indices = map(np.concatenate, zip(*coordinates, strict=True))
    return sparse.csr_array((np.ones(len(row_indices), dtype=bool), (row_indices, column_indices)), shape=values.shape)


def check_label_count(label_count: int, column_names: list[Any]) -> None:
    hint = f"Check that {format_values(column_names, 3)} holds labels, not ids or free text."
    check_limit("labels", label_count, hint)


def find_case_collisions(labels: list[Any]) -> tuple[Diagnostic, ...]:
    """Report text labels that are equal after case folding and Unicode normalization."""
    variants_by_key = defaultdict(list)
    for label in labels:
        if isinstance(label, str):
            variants_by_key[unicodedata.normalize("NFKC", label).casefold()].append(label)
    collisions = [variants for variants in variants_by_key.values() if len(variants) > 1]
    return tuple(
        Diagnostic(
            DiagnosticKind.DATA_QUALITY,
            f"The labels {format_values(variants)} differ only in letter case or encoding, and remain distinct.",
        )
        for variants in collisions[:_MAX_CASE_COLLISION_COUNT]
    )


def build_class_labels(names: list[Any], columns: list[EncodedColumn], prefixed: bool = True) -> LabelMatrix:
    """Make a label of each distinct value of each column. With `prefixed`, labels are named "column=value"."""
    label_blocks = [
        build_column_classes(name, column, f"{name}=" if prefixed else "")
        for name, column in zip(names, columns, strict=True)
    ]
    return stack_labels(label_blocks, names)


def build_column_classes(column_name: Any, column: EncodedColumn, prefix: str) -> LabelMatrix:
    """Make a label of each distinct value of `column`, and one for missing values."""
    labels = LabelMatrix(
        encode_classes(column),
        add_prefix(column.values, prefix),
        f"{format_count(len(column.values), 'class')} of {format_value(column_name)}",
        find_case_collisions(column.values) + _diagnose_numeric_text(column_name, column.values),
    )
    return append_missing_label(labels, column.codes < 0, column_name, prefix)


def add_prefix(values: list[Any], prefix: str) -> list[Any]:
    return [f"{prefix}{value}" for value in values] if prefix else list(values)


def append_missing_label(labels: LabelMatrix, is_missing: np.ndarray, column_name: Any, prefix: str) -> LabelMatrix:
    """Append a label for the rows in the mask `is_missing`, if there are any."""
    if not is_missing.any():
        return labels
    message = (
        f"Column {format_value(column_name)} is missing (NaN) in {format_count(is_missing.sum(), 'row')}, "
        "balanced as a separate class."
    )
    return replace(
        labels,
        matrix=sparse.hstack([labels.matrix, sparse.csr_array(is_missing[:, None])], format="csr"),
        names=[*labels.names, prefix + _MISSING_LABEL],
        diagnostics=(*labels.diagnostics, Diagnostic(DiagnosticKind.DATA_QUALITY, message)),
    )


def stack_labels(label_blocks: list[LabelMatrix], column_names: list[Any]) -> LabelMatrix:
    """Concatenate the labels of several columns horizontally."""
    names = [name for block in label_blocks for name in block.names]
    check_label_count(len(names), column_names)
    if len(label_blocks) == 1:
        return label_blocks[0]
    descriptions = [block.description for block in label_blocks[:_MAX_DESCRIBED_COLUMN_COUNT]]
    if omitted_count := len(label_blocks) - len(descriptions):
        descriptions.append(f"and {omitted_count} more columns")
    return LabelMatrix(
        sparse.hstack([block.matrix for block in label_blocks], format="csr"),
        names,
        "; ".join(descriptions),
        tuple(diagnostic for block in label_blocks for diagnostic in block.diagnostics),
        next((block.values for block in label_blocks if block.values is not None), None),
    )


def _diagnose_numeric_text(column_name: Any, values: list[Any]) -> tuple[Diagnostic, ...]:
    """Report a text column of mostly decimal numbers: one non-numeric value makes pandas parse a column as text."""
    texts = [value for value in values[:: len(values) // 200 + 1] if isinstance(value, str)]
    if sum(map(is_fraction_text, texts)) <= max(len(texts) / 2, 4):
        return ()
    message = (
        f"Column {format_value(column_name)} is text, so each of its {len(values):,} values is a class, though most "
        "are numeric. To balance its quantiles, convert it with pd.to_numeric, which reports any non-numeric value."
    )
    return (Diagnostic(DiagnosticKind.DATA_QUALITY, message),)
