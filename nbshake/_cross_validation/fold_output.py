"""Check one split's output, and put it in the order of the validation rows."""

from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from nbshake._cross_validation.aggregation import FoldPrediction, is_probability_matrix
from nbshake._data.encoding import has_numpy_numeric_dtypes
from nbshake._data.ids import find_id_columns
from nbshake._data.row_alignment import align_rows
from nbshake._data.row_identity import is_default_index
from nbshake._data.table import Table
from nbshake._diagnostics import InputError, format_count, format_value, format_values
from nbshake._folds.group_detection import is_fold_column_name
from nbshake._folds.plan import Split

_CLASS_SAMPLE_ROW_COUNT = 2000


@dataclass(frozen=True)
class FoldOutput:
    """What the user's code returned for one split, and what is known about its row order.

    Attributes
    ----------
    value : object
        The prediction as returned.
    row_order : ndarray or None
        For each row of `value`, its position in `valid`; None if that is unknown.
    ignores_index : bool
        Whether `row_order` overrides the index of `value`, as when the code has relabeled `valid`.
    """

    value: object
    row_order: np.ndarray | None
    ignores_index: bool = False


@dataclass(frozen=True)
class SplitOutput:
    """Everything that the user's code produced for one split.

    Attributes
    ----------
    value : object
        The value as returned.
    predictions : tuple of FoldOutput
        One for `valid`, and one for `test` if there is a test frame. Empty if `value` is not the required pair.
    artifacts : mapping
        The value of each `--collect` name.
    is_swapped : bool
        Whether the first prediction derives only from `test`, and the second only from `valid`.
    """

    value: object
    predictions: tuple[FoldOutput, ...] = ()
    artifacts: Mapping[str, object] = field(default_factory=dict)
    is_swapped: bool = False


def take_named_columns(data: Table, row_indices: np.ndarray, names: Collection[Hashable]) -> Table:
    """Return the rows at `row_indices`, with the index and only those of `names` that are columns of `data`."""
    matches = dict.fromkeys(data.find_column(name) for name in names)
    columns = [name for name in matches if name is not None and data.columns.count(name) == 1]
    frame = data.get_columns(columns).set_axis(data.index) if columns else pd.DataFrame(index=data.index)
    return Table(frame.take(row_indices), data.source_name)


def align_fold_output(
    output: FoldOutput,
    data: Table,
    row_indices: np.ndarray,
    label: Hashable,
    excluded_columns: Collection[Hashable],
    frame_name: str = "valid",
) -> FoldPrediction:
    """Return a copy of `output.value` in the order of `row_indices`: a frame if it is one, and otherwise an array.

    `frame_name` is the name under which the user's code received those rows of `data`.
    """
    if output.value is None:
        raise InputError(f"The prediction for {frame_name} is None in fold {label}. End the code with the prediction.")
    noun = "prediction" if frame_name == "valid" else f"{frame_name} prediction"
    source = Table(output.value, f"the {noun} of fold {label}")
    if len(source) != len(row_indices):
        raise InputError(
            f"The {noun} of fold {label} has {format_count(len(source), 'row')}, and {frame_name} has "
            f"{len(row_indices):,}. End the code with one prediction for each row of {frame_name}."
        )
    rows = take_named_columns(data, row_indices, [] if source.is_bare else [*source.columns, *source.index_levels])
    indices = _find_source_rows(output, source, data, rows, excluded_columns, frame_name)
    frame = source.get_columns(source.columns)
    # Either branch copies, because the user's code may reuse its buffer in the next split.
    frame = frame.copy() if indices is None else frame.take(indices)
    if source.is_frame:
        frame.index = pd.RangeIndex(len(frame))
        frame.attrs = {}
        return frame.infer_objects() if any(_holds_float_objects(column) for _, column in frame.items()) else frame
    values = _to_array(frame)
    return np.asarray(values[:, 0] if frame.shape[1] == 1 else values)


def _holds_float_objects(column: pd.Series) -> bool:
    """Whether `column` holds floats with dtype object, which would be combined as class labels."""
    return column.dtype == object and pd.api.types.infer_dtype(column) in ("floating", "mixed-integer-float")


def _to_array(frame: pd.DataFrame) -> np.ndarray:
    """Keep integers as integers, since they may be class labels."""
    if has_numpy_numeric_dtypes(frame):
        return np.asarray(frame.to_numpy(dtype=np.result_type(*frame.dtypes)))
    values = np.asarray(frame.to_numpy(dtype=object))
    is_number = pd.api.types.infer_dtype(values.ravel()) in ("floating", "mixed-integer-float")
    if is_number and not any(isinstance(dtype, pd.CategoricalDtype) for dtype in frame.dtypes):
        return np.where(pd.isna(values), np.nan, values).astype(np.float64)
    return values if frame.isna().any(axis=None) else np.asarray(pd.DataFrame(values).infer_objects().to_numpy())


def _find_source_rows(
    output: FoldOutput, source: Table, data: Table, rows: Table, excluded_columns: Collection[Hashable], frame_name: str
) -> np.ndarray | None:
    """Use the ids of `source`, then its index, and only then the tracked row order."""
    # Ids are chosen on the whole data, because a column can be unique within one fold by chance.
    if id_columns := find_id_columns(data, source, None, excluded_columns):
        return align_rows(rows, source, on=id_columns).indices
    if not output.ignores_index and _has_informative_index(source, rows):
        return align_rows(rows, source, excluded_columns=[*rows.columns, *rows.index_levels]).indices
    if output.row_order is None:
        raise InputError(
            f"The code reorders {frame_name}, or values derived from it, and {source.source_name} has no id column or "
            f"unique index to match its rows by. End the code with a frame that has the id column or {frame_name}'s "
            "index, or reorder a copy that the prediction does not use."
        )
    return None if (np.diff(output.row_order) > 0).all() else np.argsort(output.row_order)


def _has_informative_index(source: Table, valid: Table) -> bool:
    if source.is_bare or source.is_foreign:
        return False
    if source.index.equals(valid.index):
        # Equal labels prove nothing if they repeat, or if a reset of the index would give them too.
        return bool(valid.index.is_unique) and not is_default_index(valid.index)
    if is_default_index(source.index):
        return bool(valid.index.nlevels == 1 and valid.index.is_unique and valid.index.isin(source.index).all())
    return True


def check_class_coverage(prediction: FoldPrediction, data: Table, split: Split, truth_columns: list[Hashable]) -> None:
    """Refuse unlabeled class probabilities from a model whose training rows lack a class.

    Without `truth_columns`, the target is taken to be any column with one training value per probability column.
    """
    is_labeled = isinstance(prediction, pd.DataFrame) and not isinstance(prediction.columns, pd.RangeIndex)
    if is_labeled or len(truth_columns) > 1 or not is_probability_matrix(prediction):
        return
    column_count = prediction.shape[1]
    sample = data.take(split.train_indices[:_CLASS_SAMPLE_ROW_COUNT])
    missing_by_column = {}
    for name in truth_columns or [name for name in data.columns if not is_fold_column_name(name)]:
        with suppress(TypeError, NotImplementedError, InputError):  # containers, or a duplicated name
            if sample.get_column(name).nunique() > column_count:
                continue
            codes, classes = pd.factorize(data.get_column(name))
            if len(classes) == column_count:
                return
            is_trained = np.bincount(codes[split.train_indices] + 1, minlength=len(classes) + 1)[1:] > 0
            if is_trained.sum() == column_count:
                missing_by_column[name] = classes[~is_trained].tolist()
    for name, missing_classes in missing_by_column.items():
        raise InputError(
            f"The training rows of fold {split.label} lack {format_values(missing_classes)} in {format_value(name)}, "
            f"so the {column_count} probability columns do not say which classes they are. Return "
            "pd.DataFrame(probabilities, columns=model.classes_)."
        )
