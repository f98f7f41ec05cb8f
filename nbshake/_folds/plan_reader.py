"""Read the `folds` argument of `run_folds` as a split plan."""

import inspect
from collections.abc import Iterable, Iterator
from typing import Any, Protocol, cast

import numpy as np
import pandas as pd

from nbshake._data.columns import is_scalar, select_column, select_columns
from nbshake._data.groups import merge_groups, read_groups
from nbshake._data.provenance import RowGroups
from nbshake._data.row_identity import is_default_index
from nbshake._data.table import Table
from nbshake._diagnostics import InputError, format_count, format_value, format_values
from nbshake._folds.explicit_plan import ExplicitPlan
from nbshake._folds.fold_column import find_fold_column, read_fold_column
from nbshake._folds.plan import SplitPlan
from nbshake._folds.result import Folds
from nbshake._typing import ColumnsLike
from nbshake._warnings import ignore_warnings


class Splitter(Protocol):
    """A scikit-learn cross-validator."""

    def split(self, X: Any, y: Any = ..., groups: Any = ...) -> Iterable[Any]: ...


type FoldsLike = ColumnsLike | Folds | Splitter | Iterable[tuple[Any, Any]]
"""A fold column's name or values, a `Folds`, a scikit-learn splitter, or (train, valid) pairs."""


def read_split_plan(
    table: Table, folds: FoldsLike, *, y: ColumnsLike | None = None, groups: ColumnsLike | None = None
) -> tuple[SplitPlan, str]:
    """Return the plan, and a phrase for its origin, such as "from column 'fold'".

    `y` and `groups` are column names or values, and are passed to a splitter. Splits of any origin that divide
    `groups` are refused.
    """
    row_groups = read_row_groups(table, groups)
    plan: SplitPlan
    if isinstance(folds, Folds):
        folds.check_rows(table.source, "data")
        plan = folds.plan
        description = "from a Folds"
    elif not is_scalar(folds) and callable(getattr(folds, "split", None)):
        plan = _read_splitter(table, folds, y, groups, row_groups)
        description = f"from {type(folds).__name__}"
    elif table.find_column(folds) is None and _is_split_list(folds):
        plan = ExplicitPlan(_check_no_index_labels(table, folds), len(table))  # type: ignore[arg-type]
        description = "from a list of splits"
    else:
        column = _select_fold_column(table, folds)
        plan = read_fold_column(table, column)
        is_named = table.find_column(column.name) is not None
        description = f"from column {format_value(column.name)}" if is_named else "from the given fold labels"
    if row_groups is not None:
        _check_groups_are_intact(plan, row_groups, description)
    return plan, description


def read_row_groups(table: Table, groups: ColumnsLike | None) -> RowGroups | None:
    """Read `groups` as `make_folds` reads `group`. None and False mean no groups."""
    if groups is None or groups is False:
        return None
    selection = select_columns(table, groups, "group")
    return RowGroups.from_codes(selection.names, merge_groups([column.codes for column in read_groups(selection)]))


def _is_split_list(folds: Any) -> bool:
    if isinstance(folds, list | tuple):
        return not any(map(is_scalar, folds[:1]))
    return isinstance(folds, Iterator)


def _check_no_index_labels(table: Table, splits: Iterable[Any]) -> Iterator[Any]:
    """Yield `splits`, unless a part is a pandas object whose labels and positions select different rows."""
    for split_index, split in enumerate(splits):
        for rows in split if isinstance(split, list | tuple) else ():
            if isinstance(rows, pd.Index) and rows.dtype.kind != "b" and not is_default_index(table.index):
                raise InputError(
                    f"Split {split_index} of folds holds a pandas Index, which could be index labels or positions. "
                    "Pass data.index.get_indexer(labels) for labels, or .to_numpy() for positions."
                )
            if isinstance(rows, pd.Series) and rows.dtype.kind == "b" and not rows.index.equals(table.index):
                raise InputError(
                    f"Split {split_index} of folds holds a mask whose index differs from the data's. Pass "
                    "mask.loc[data.index], or .to_numpy() if it is in the data's row order."
                )
        yield split


def _select_fold_column(table: Table, folds: Any) -> pd.Series:
    if isinstance(folds, str) and folds == "fold":
        folds = find_fold_column(table) or folds
    elif folds is None or (isinstance(folds, int | np.integer) and table.find_column(folds) is None):
        raise InputError(
            f"folds={folds} is not a column, a Folds, a splitter or a list of splits. To make folds, pass "
            f"make_folds(data, {folds or 5}, stratify=..., group=...)."
        )
    return select_column(table, folds, "folds")


def _read_splitter(
    table: Table, splitter: Any, y: ColumnsLike | None, groups: ColumnsLike | None, row_groups: RowGroups | None
) -> SplitPlan:
    if isinstance(splitter, type):
        raise InputError(f"folds is the class {splitter.__name__}. Pass an instance, as in {splitter.__name__}().")
    name = type(splitter).__name__
    y_values = None if y is None else _read_values(table, y, "truth")
    group_values = None
    if row_groups is not None:
        # Splitters order groups by value, so only the original values reproduce published folds.
        group_values = _read_values(table, groups, "group")
        if group_values.ndim > 1 or pd.isna(group_values).any():
            group_values = row_groups.codes
    parameters = inspect.signature(splitter.split).parameters.values()
    is_variadic = any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters)
    arguments = [table.copy_shallow(), y_values, group_values][: None if is_variadic else len(parameters)]
    try:
        with ignore_warnings():  # a splitter warns that it ignores groups; divided groups are refused afterwards
            if getattr(splitter, "time", None) is not None and hasattr(splitter, "_make_folds"):
                # A FoldSplitter's own plan carries its time. Importing that class would load scikit-learn.
                return cast(Folds, splitter._make_folds(*arguments)).plan
            return ExplicitPlan(splitter.split(*arguments), len(table))
    except (ValueError, TypeError, IndexError, AttributeError) as error:
        if row_groups is None and ("Group" in name or "groups" in str(error)):
            raise InputError(
                f"{name} requires groups. Add --group COL in a magic, or pass list(splitter.split(data, y, groups))."
            ) from error
        if y is None and ("Stratified" in name or "None" in str(error)):
            raise InputError(f"{name} requires y. Pass truth (--truth COL in a magic).") from error
        raise InputError(f"{name} cannot split the data: {error}") from error


def _read_values(table: Table, columns: ColumnsLike, parameter_name: str) -> np.ndarray:
    frame = select_columns(table, columns, parameter_name).frame
    return np.array(frame.iloc[:, 0] if frame.shape[1] == 1 else frame)


def _check_groups_are_intact(plan: SplitPlan, groups: RowGroups, description: str) -> None:
    for split in plan:
        is_trained = np.zeros(groups.count, dtype=bool)
        is_trained[groups.codes[split.train_indices]] = True
        valid_codes = groups.codes[split.valid_indices]
        if divided_count := len(np.unique(valid_codes[is_trained[valid_codes]])):
            raise InputError(
                f"Fold {split.label} {description} has {format_count(divided_count, 'group')} of "
                f"{format_values(groups.names)} in both training and validation, which leaks. Use a group splitter, "
                "such as GroupKFold or StratifiedGroupKFold, or omit the group."
            )
