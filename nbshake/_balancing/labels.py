"""Read the `stratify` columns as the labels to balance."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nbshake._balancing.binning import MAX_CLASS_COUNT, BinnedColumn, bin_column
from nbshake._data.columns import ColumnSelection
from nbshake._data.encoding import EncodedColumn, parse_boolean_labels
from nbshake._data.labels import (
    LabelMatrix,
    add_prefix,
    append_missing_label,
    build_column_classes,
    check_label_count,
    encode_classes,
    find_case_collisions,
    stack_labels,
    to_indicator_matrix,
)
from nbshake._data.multilabel import LabelLists, parse_label_column
from nbshake._diagnostics import InputError, format_count, format_value, format_values
from nbshake._typing import Separator


def read_labels(columns: ColumnSelection, sep: Separator, max_frequent_count: int = MAX_CLASS_COUNT) -> LabelMatrix:
    """Read `columns` as labels. Missing values are a separate class, and ordered columns are binned by quantile.

    Up to `max_frequent_count` frequent values of a binned integer column become labels too.
    """
    names = columns.names
    check_label_count(len(names), names)
    if len(names) > 1 and (matrix := to_indicator_matrix(columns.values)) is not None:
        return LabelMatrix(matrix, names, f"{format_count(len(names), '0/1 column')} ({format_values(names, 3)})")
    parsed_columns = [_parse_column(column, sep, max_frequent_count) for _, column in columns.frame.items()]
    true_masks = [
        parse_boolean_labels(column.values) if isinstance(column, EncodedColumn) else None for column in parsed_columns
    ]
    # One boolean column is two classes. Several are a multilabel target, with one label each.
    is_multilabel = sum(is_true is not None for is_true in true_masks) > 1
    label_blocks = []
    for name, column, is_true in zip(names, parsed_columns, true_masks, strict=True):
        prefix = f"{name}=" if len(names) > 1 else ""
        if isinstance(column, LabelLists):
            label_blocks.append(_build_list_labels(name, column, prefix))
        elif is_multilabel and is_true is not None:
            label_blocks.append(_build_boolean_label(name, column, prefix, is_true))
        elif isinstance(column, BinnedColumn):
            label_blocks.append(_build_quantile_labels(name, column, prefix))
        else:
            label_blocks.append(build_column_classes(name, column, prefix))
    return stack_labels(label_blocks, names)


def _parse_column(column: pd.Series, sep: Separator, max_frequent_count: int) -> LabelLists | EncodedColumn:
    parsed = bin_column(column, max_frequent_count) or parse_label_column(column, sep, for_balancing=True)
    if not parsed.values and isinstance(parsed, EncodedColumn):
        raise InputError(
            f"Column {format_value(column.name)} is empty in every row. Choose another, or, if the file's lines end "
            "with a separator, read it with index_col=False."
        )
    check_label_count(len(parsed.values), [column.name])
    return parsed


def _build_list_labels(name: Any, column: LabelLists, prefix: str) -> LabelMatrix:
    description = f"{format_count(len(column.values), 'label')} in {format_value(name)} ({column.description})"
    diagnostics = find_case_collisions(column.values)
    labels = LabelMatrix(column.to_matrix(), add_prefix(column.values, prefix), description, diagnostics)
    return append_missing_label(labels, column.is_missing, name, prefix)


def _build_boolean_label(name: Any, column: EncodedColumn, prefix: str, is_true: np.ndarray) -> LabelMatrix:
    """Make one label, named after the column. `is_true` is a mask over `column.values`."""
    matrix = sparse.csr_array(np.append(is_true, False)[column.codes, None])
    labels = LabelMatrix(matrix, [name], f"1 yes/no label of {format_value(name)}")
    return append_missing_label(labels, column.codes < 0, name, prefix)


def _build_quantile_labels(name: Any, column: BinnedColumn, prefix: str) -> LabelMatrix:
    matrix = encode_classes(column)
    label_names = column.values
    description = format_count(len(label_names), "quantile")
    if column.frequent is not None:
        matrix = sparse.hstack([matrix, encode_classes(column.frequent)], format="csr")
        label_names = label_names + column.frequent.values
        description += f" and {format_count(len(column.frequent.values), 'frequent value')}"
    labels = LabelMatrix(
        matrix,
        add_prefix(label_names, prefix),
        f"{description} of {format_value(name)}",
        values=column.numbers,
        is_nested=column.frequent is not None,
    )
    return append_missing_label(labels, column.codes < 0, name, prefix)
