"""Placeholders for the missing cells of a target, so that parsers and scorers see only valid values."""

import numpy as np
import pandas as pd

from nbshake._data.encoding import to_dense_series
from nbshake._typing import BoolArray, IntArray


def find_missing_cells(frame: pd.DataFrame) -> BoolArray:
    """Return a mask of the shape of `frame`. Blank text is missing too."""
    is_missing = np.array(frame.isna(), dtype=bool)
    for index, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O":
            is_missing[:, index] |= frame.iloc[:, index].isin([""]).to_numpy(dtype=bool)
    return is_missing


def get_placeholder_rows(is_missing: BoolArray) -> IntArray:
    """Return each row's own index, or where one column's `is_missing` is true, that of its first present row."""
    return np.where(is_missing, is_missing.argmin(), np.arange(len(is_missing)))


def fill_cells(frame: pd.DataFrame, is_missing: BoolArray) -> pd.DataFrame:
    """Return a copy in which each missing cell holds its column's first present value, or 0 if there is none."""
    columns = [
        pd.Series(np.zeros(len(frame)))
        if mask.all()
        else to_dense_series(column).take(get_placeholder_rows(mask)).reset_index(drop=True)
        for (_, column), mask in zip(frame.items(), is_missing.T, strict=True)
    ]
    return pd.concat(columns, axis=1).set_axis(frame.columns, axis=1)


def fill_unscored_predictions(frame: pd.DataFrame, is_truth_missing: BoolArray | None) -> pd.DataFrame:
    """Fill the missing predictions whose truth is missing too, and leave any other for the caller to report."""
    if is_truth_missing is None or len(frame) != len(is_truth_missing):
        return frame
    if frame.shape != is_truth_missing.shape:
        is_truth_missing = is_truth_missing.all(axis=1, keepdims=True)
    is_unscored = frame.isna().to_numpy() & is_truth_missing
    return fill_cells(frame, is_unscored) if is_unscored.any() else frame
