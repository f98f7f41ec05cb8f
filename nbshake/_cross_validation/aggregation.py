"""Combine the predictions of several splits: the mean of numbers, and the most frequent value of class labels."""

from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nbshake._cross_validation.rank_fusion import fuse_ranking_column, fuse_ranking_matrix, has_distinct_labels_per_row
from nbshake._cross_validation.submission import TargetLayout
from nbshake._data.encoding import has_numpy_numeric_dtypes
from nbshake._data.row_identity import is_default_index
from nbshake._diagnostics import InputError, format_count, format_values

type FoldPrediction = np.ndarray | pd.DataFrame

_MAX_CLASS_CODE_COUNT = 50


class PredictionPart(NamedTuple):
    """One split's prediction, the distinct row of the result for each of its rows, and its columns of class labels."""

    prediction: FoldPrediction
    row_indices: np.ndarray
    label_column_indices: Collection[int] = ()


def is_probability_matrix(prediction: FoldPrediction) -> bool:
    """Whether `prediction` has two or more numeric columns, and each row is a probability distribution."""
    if prediction.ndim != 2 or prediction.shape[1] < 2 or not has_numpy_numeric_dtypes(to_frame(prediction)):
        return False
    values = np.asarray(prediction, dtype=np.float64)
    return bool((values >= 0).all() and np.allclose(values.sum(axis=1), 1, atol=1e-3))


def to_frame(prediction: FoldPrediction) -> pd.DataFrame:
    """Return `prediction` as a frame, without copying it or converting its dtype."""
    if isinstance(prediction, pd.DataFrame):
        return prediction
    return pd.DataFrame(prediction, dtype=prediction.dtype if prediction.dtype == object else None, copy=False)


def check_same_layout(previous: FoldPrediction, current: FoldPrediction, label: Hashable) -> None:
    """Raise `InputError` unless `current`, the prediction of fold `label`, can be combined with `previous`."""
    if isinstance(previous, pd.DataFrame) and isinstance(current, pd.DataFrame):
        if set(previous.columns) == set(current.columns):
            return
        differing = previous.columns.symmetric_difference(current.columns, sort=False)
        class_parts = [_select_class_columns(part, differing) for part in (previous, current)]
        # Columns 0..k-1 of different lengths are positions, so they do not say which class is missing.
        has_positional_columns = any(isinstance(part.columns, pd.RangeIndex) for part in (previous, current))
        if has_positional_columns or not all(map(is_probability_matrix, class_parts)):
            raise InputError(
                f"Fold {label} gave the columns {format_values(list(current.columns))}, and the folds before it "
                f"{format_values(list(previous.columns))}. Give the same ones in every fold, or class probabilities "
                "with columns=model.classes_."
            )
    elif describe_layout(previous) != describe_layout(current):
        raise InputError(
            f"Fold {label} gave {describe_layout(current)}, and the folds before it {describe_layout(previous)}. If a "
            "class is missing from a fold's training rows, return pd.DataFrame(probabilities, columns=model.classes_)."
        )


def describe_layout(prediction: FoldPrediction) -> str:
    kind = "a frame" if isinstance(prediction, pd.DataFrame) else "an array"
    return f"{kind} of {format_count(prediction.shape[1] if prediction.ndim > 1 else 1, 'column')}"


def combine_predictions(parts: Sequence[PredictionPart], index: pd.Index, target: TargetLayout) -> FoldPrediction:
    """Return one prediction for each entry of `index`, NaN in the rows that no part covers.

    The parts must pass `check_same_layout`. A class column that a part lacks counts as probability 0.
    """
    counts = np.zeros(len(index), dtype=np.int32)
    for part in parts:
        counts[part.row_indices] += 1
    if counts.max() > 1 and not target.names:
        parts = _mark_class_codes(parts)
    row_indices = [part.row_indices for part in parts]
    predictions = [part.prediction for part in parts]
    is_array = isinstance(predictions[0], np.ndarray)
    has_labels = all(part.label_column_indices for part in parts)
    if is_array and not has_labels and all(values.dtype.kind in "biuf" for values in predictions):
        return _compute_mean([np.asarray(values) for values in predictions], row_indices, counts)
    frames = [to_frame(prediction) for prediction in predictions]
    label_names = [
        set(frame.columns[list(part.label_column_indices)]) for frame, part in zip(frames, parts, strict=True)
    ]
    names = _unify_column_names(frames)
    if counts.max() > 1 and (guesses := _stack_guesses(parts, target)) is not None:
        combined = fuse_ranking_matrix(guesses, np.concatenate(row_indices)).reindex(range(len(index)))
    else:
        columns = []
        for name in names:
            values = [frame[name] if name in frame else pd.Series(0.0, range(len(frame))) for frame in frames]
            is_label = all(name in part_names for part_names in label_names)
            columns.append(_combine_column(values, row_indices, counts, is_label, target))
        combined = pd.concat(columns, axis=1)
    combined = combined.set_axis(names, axis=1).set_axis(index.copy())
    if not is_array:
        return combined
    array = combined.to_numpy(copy=True)
    return array[:, 0] if predictions[0].ndim == 1 else array


def _mark_class_codes(parts: Sequence[PredictionPart]) -> Sequence[PredictionPart]:
    """Without a truth, mark a single column of floats as class labels if it holds a few whole numbers in all parts."""
    arrays = [np.asarray(part.prediction) for part in parts]
    if any(values.size != len(values) or values.dtype.kind not in "iuf" for values in arrays):
        return parts
    if not all((values == np.floor(values)).all() for values in arrays):
        return parts
    distinct_values = [set(pd.unique(values.ravel()).tolist()) for values in arrays]
    codes = set().union(*distinct_values)
    is_constant = all(len(values) == 1 for values in distinct_values)  # a baseline, such as each split's median
    is_probability = codes <= {0, 1}  # as from a fully grown tree
    if is_constant or is_probability or len(codes) > _MAX_CLASS_CODE_COUNT:
        return parts
    return [part._replace(label_column_indices=(0,)) for part in parts]


def _stack_guesses(parts: Sequence[PredictionPart], target: TargetLayout) -> np.ndarray | None:
    """Return the rows of all parts if they are unnamed matrices of ranked labels, and otherwise None."""
    for part in parts:
        columns = to_frame(part.prediction).columns
        if not is_default_index(columns) or not 1 < len(columns) == len(part.label_column_indices):
            return None
    matrix = np.concatenate([np.asarray(part.prediction) for part in parts])
    if matrix.dtype.kind == "b" or pd.isna(matrix).any() or not pd.api.types.is_scalar(matrix[0, 0]):
        return None
    if not target.ranked_labels:
        return matrix if len(target.names) <= 1 and has_distinct_labels_per_row(matrix) else None
    may_be_scores = matrix.dtype.kind in "iu" and matrix.shape[1] == len(target.ranked_labels)
    return matrix if not may_be_scores or has_distinct_labels_per_row(matrix) else None


def _stack_score_vectors(values: list[pd.Series]) -> list[np.ndarray] | None:
    """Return a matrix per part if every cell is a vector of floats of one length, and otherwise None."""
    shapes = set()
    for part in values:
        for cell in part:
            if not isinstance(cell, list | tuple | np.ndarray) or np.asarray(cell).dtype.kind != "f":
                return None
            shapes.add(np.shape(cell))
    return [np.array(part.tolist()) for part in values] if len(shapes) == 1 else None


def _unify_column_names(frames: list[pd.DataFrame]) -> pd.Index:
    names = list(dict.fromkeys(name for frame in frames for name in frame.columns))
    differing = [name for name in names if not all(name in frame for frame in frames)]
    if not differing:
        return frames[0].columns
    classes = list(dict.fromkeys(name for frame in frames for name in _select_class_columns(frame, differing)))
    with suppress(TypeError):  # mixed types have no order
        classes = sorted(classes)
    return pd.Index([name for name in names if name not in classes] + classes)


def _select_class_columns(frame: pd.DataFrame, differing: Collection[Hashable]) -> pd.DataFrame:
    """Leave out shared columns that cannot be probabilities, such as an id."""
    is_class = [
        name in differing or (column.dtype.kind == "f" and column.between(0, 1).all()) for name, column in frame.items()
    ]
    return frame.loc[:, is_class]


def _combine_column(
    values: list[pd.Series], row_indices: list[np.ndarray], counts: np.ndarray, is_label: bool, target: TargetLayout
) -> pd.Series:
    is_averaged = not is_label and counts.max() > 1 and all(part.dtype.kind in "biuf" for part in values)
    if is_averaged:
        arrays = [part.to_numpy(dtype=np.float64, na_value=np.nan) for part in values]
        return pd.Series(_compute_mean(arrays, row_indices, counts))
    if counts.max() > 1 and (matrices := _stack_score_vectors(values)) is not None:
        return pd.Series(list(_compute_mean(matrices, row_indices, counts))).where(counts > 0)
    stacked = pd.concat(values, ignore_index=True)
    for dtype in {part.dtype for part in values if part.dtype.kind in "iub"} - {stacked.dtype}:
        # A part that was recovered from a frame with NaN rows holds its integers, such as ids, as floats.
        if stacked.notna().all() and stacked.dtype.kind == "f" and (stacked.astype(dtype) == stacked).all():
            stacked = stacked.astype(dtype)
    rows = np.concatenate(row_indices)
    if counts.max() > 1:
        fused = (
            fuse_ranking_column(stacked, rows, set(target.ranked_labels), target.sep) if target.ranked_labels else None
        )
        if fused is not None:
            return fused.reindex(range(len(counts)))
        positions = _find_most_frequent(stacked, rows)
        stacked = stacked.take(positions)
        rows = rows[positions]
    return stacked.set_axis(rows).reindex(range(len(counts)))


def _compute_mean(values: list[np.ndarray], row_indices: list[np.ndarray], counts: np.ndarray) -> np.ndarray:
    total = np.zeros((len(counts), *values[0].shape[1:]))
    with np.errstate(invalid="ignore"):  # 0 / 0 is the NaN of a row that no part covers
        for part, indices in zip(values, row_indices, strict=True):
            total[indices] += part
        total /= counts.reshape(-1, *[1] * (total.ndim - 1))
    return total


def _find_most_frequent(values: pd.Series, rows: np.ndarray) -> np.ndarray:
    """Return, for each distinct entry of `rows`, a position of its most frequent value. The smallest wins a tie."""
    codes: Any
    try:
        codes = pd.factorize(values, sort=True, use_na_sentinel=False)[0]
    except TypeError:  # lists of labels, which are unhashable
        codes = pd.factorize(values.map(repr), sort=True)[0]
    pairs = rows.astype(np.int64) * (codes.max() + 1) + codes
    _, positions, counts = np.unique(pairs, return_index=True, return_counts=True)
    ranked = positions[np.lexsort((-counts, rows[positions]))]
    return np.asarray(ranked[np.diff(rows[ranked], prepend=-1) > 0])
