"""Cells that hold several labels: lists, 0/1 vectors, lists saved as text, and joined text."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nbshake._data.encoding import EncodedColumn, encode_column, normalize_key
from nbshake._data.separators import are_intervals, choose_separator, infer_separator
from nbshake._diagnostics import InputError, format_value

_CONTAINERS = (list, tuple, set, frozenset, np.ndarray)
_LIST_REPR = re.compile(r"\[.*\]|\(\)|\((['\"].*|[-\d]+,.*)\)|\{['\"\d].*\}|set\(\)", re.DOTALL)
_NUMPY_SCALAR_REPR = re.compile(r"np\.\w+\(('[^']*'|\"[^\"]*\"|[^()]*)\)")
_QUOTED_ITEM = re.compile(r"'((?:[^'\\]|\\.)*)'|\"((?:[^\"\\]|\\.)*)\"")
_NESTED_REPR = re.compile(r"\[\s*[\[{(]|\{\s*('[^']*'|\"[^\"]*\"|\d+)\s*:")


@dataclass(frozen=True)
class LabelLists:
    """Row i holds `codes[starts[i]:starts[i + 1]]`, in the order written. Codes index `values`."""

    starts: np.ndarray
    codes: np.ndarray
    values: list[Any]
    is_missing: np.ndarray
    description: str

    def to_matrix(self) -> sparse.csr_array:
        return build_indicator_matrix(self.starts, self.codes, len(self.values))


def build_indicator_matrix(starts: np.ndarray, codes: np.ndarray, column_count: int) -> sparse.csr_array:
    """Build a 0/1 matrix from each row's codes, in which a repeat counts once."""
    parts = (np.ones(len(codes), dtype=bool), codes.astype(np.int32), starts.astype(np.int32))
    matrix = sparse.csr_array(parts, shape=(len(starts) - 1, column_count))
    matrix.sum_duplicates()
    return matrix


def validate_separator(sep: Any) -> Any:
    if sep is None or sep is False or (isinstance(sep, str) and sep):
        return sep
    raise InputError(f"sep must be the text between labels, such as ',', or False for none, not {format_value(sep)}.")


def contains_lists(column: pd.Series) -> bool:
    if column.dtype != object:
        return isinstance(column.dtype, pd.ArrowDtype) and column.dtype.type is list
    kind = pd.api.types.infer_dtype(column, skipna=True)
    return kind.startswith("mixed") and any(isinstance(cell, _CONTAINERS) for cell in column.to_numpy())


def parse_label_column(
    column: pd.Series, sep: Any, known_labels: Collection[str] | None = None, *, for_balancing: bool = False
) -> LabelLists | EncodedColumn:
    """Read the column as lists of labels if it holds any, and otherwise as one class per row.

    `known_labels` are the truth's labels when the column is a prediction; they decide the separator.
    """
    if contains_lists(column):
        cells = column.tolist()
        missing = np.array([not isinstance(cell, _CONTAINERS) and pd.isna(cell) for cell in cells])
        lists = [
            cell if isinstance(cell, _CONTAINERS) else [] if is_missing else [cell]
            for cell, is_missing in zip(cells, missing, strict=True)
        ]
        return _encode_lists(lists, np.arange(len(lists)), missing, column.name, "lists", known_labels is None)
    if column.dtype.kind in "biufmM" or (sep is False and known_labels is None):
        return encode_column(column)
    encoded = encode_column(column, sort=False)
    texts = [str(value) for value in encoded.values]
    if sep is None and known_labels is None and are_intervals(texts):
        if not for_balancing and all(text[0] + text[-1] == "[]" for text in texts):
            raise InputError(
                f"Column {format_value(column.name)} can be read in two ways, as in {format_value(texts[0])}. Pass "
                "sep=False if each value is one interval, or sep=',' if it is a list of two labels."
            )
        return _sort_classes(encoded)
    if known_labels is not None and all(text in known_labels for text in texts):
        return _sort_classes(encoded)
    if texts and all(map(_LIST_REPR.fullmatch, texts)):
        lists, description = [_parse_list_repr(text, column.name) for text in texts], "lists saved as text"
    else:
        if known_labels is not None:
            sep = choose_separator(texts, sep, known_labels)
        elif sep is None:
            sep = infer_separator(texts, column.name, for_balancing)
        if not sep or not any(sep in text for text in texts):
            return _sort_classes(encoded)
        lists, description = [text.split(sep) for text in texts], f"text joined by {sep!r}"
    return _encode_lists(lists, encoded.codes, column.isna().to_numpy(), column.name, description, known_labels is None)


def _sort_classes(encoded: EncodedColumn) -> EncodedColumn:
    ordered = encode_column(pd.Series(encoded.values, dtype=object))
    return EncodedColumn(np.append(ordered.codes, -1)[encoded.codes], ordered.values)


def _encode_lists(
    lists: list[Any], list_indices: np.ndarray, missing: np.ndarray, name: Any, description: str, allows_vectors: bool
) -> LabelLists:
    """Give row i the labels of `lists[list_indices[i]]`, and none where that index is -1."""
    items = encode_column(pd.Series(list(chain.from_iterable(lists)), dtype=object, name=name))
    lengths = np.fromiter(map(len, lists), np.intp, len(lists))
    list_of_item = np.repeat(np.arange(len(lists)), lengths)
    codes, values, is_kept = items.codes, items.values, items.codes >= 0
    if allows_vectors and is_kept.all() and _are_indicator_vectors(items, lengths):
        is_kept = np.array([normalize_key(value) in ("1", "True") for value in values])[codes]
        codes = np.arange(len(codes)) % lengths.max()
        values, description = list(range(lengths.max())), "0/1 vectors"
    sizes = np.bincount(list_of_item[is_kept], minlength=len(lists) + 1)
    starts = np.concatenate([[0], np.cumsum(sizes[list_indices])])
    offsets = (np.cumsum(sizes) - sizes)[list_indices] - starts[:-1]
    row_codes = codes[is_kept][np.repeat(offsets, sizes[list_indices]) + np.arange(starts[-1])]
    return LabelLists(starts, row_codes, values, missing, description)


def _are_indicator_vectors(items: EncodedColumn, lengths: np.ndarray) -> bool:
    """Return whether the lists are 0/1 vectors of one length, and not lists of the labels 0 and 1."""
    keys = {normalize_key(value) for value in items.values[:3]}
    is_binary = len(items.values) <= 2 and (keys <= {"0", "1"} or keys <= {"False", "True"})
    return bool(is_binary and len(lengths) and lengths.max() > 1 and np.isin(lengths, (0, lengths.max())).all())


def _parse_list_repr(text: str, column_name: Any) -> list[str]:
    """Return the items of a list as `str` wrote it. NumPy writes no commas, so this is not Python syntax."""
    if _NESTED_REPR.match(text):
        raise InputError(
            f"Column {format_value(column_name)} holds nested records such as {format_value(text)}, not labels. "
            "Derive a label column from it, such as the number of records, or pass sep=False for one class per value."
        )
    inner = _NUMPY_SCALAR_REPR.sub(r"\1", text.removeprefix("set")[1:-1]).strip()
    if inner.startswith(("'", '"')):
        return [re.sub(r"\\([\\'\"])", r"\1", single or double) for single, double in _QUOTED_ITEM.findall(inner)]
    return inner.split(",") if "," in inner else [item.removesuffix(".") for item in inner.split()]
