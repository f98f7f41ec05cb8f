"""Out-of-fold predictions that carry the rows, splits and code that produced them."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from nbshake._data.row_identity import RowIdentity, UnidentifiedRowsError
from nbshake._data.table import Table
from nbshake._data.time_axis import TimeAxis
from nbshake._diagnostics import InputError

_ATTRS_KEY = "nbshake"
_JOINING_FUNCTIONS = (np.stack, np.vstack, np.hstack, np.column_stack, np.concatenate)
_AVERAGING_FUNCTIONS = (np.mean, np.average, np.median, np.nanmean, np.nanmedian)


@dataclass(frozen=True, eq=False)
class RowGroups:
    """The columns that define groups, and each row's group code. Codes are numbered by first appearance."""

    names: tuple[Hashable, ...]
    codes: np.ndarray
    count: int

    @classmethod
    def from_codes(cls, names: Iterable[Hashable], codes: np.ndarray) -> "RowGroups":
        """Renumber `codes`, so that equal groupings have equal codes."""
        dense_codes, distinct_codes = pd.factorize(codes)
        return cls(tuple(names), dense_codes, len(distinct_codes))

    def has_same_codes(self, other: "RowGroups") -> bool:
        return self.count == other.count and np.array_equal(self.codes, other.codes)


@dataclass(frozen=True, eq=False)
class Provenance:
    """`code_by_split` maps each finished split's (repeat, label) to a fingerprint of its code.

    `rows` is None for a combination of predictions that were in different row orders. `groups` holds the groups
    that the splits keep intact; a combination of predictions has those of each. `times` is the time of time splits.
    """

    rows: RowIdentity | None
    plan: object
    code_by_split: Mapping[tuple[int, Hashable], str]
    groups: tuple[RowGroups, ...] = ()
    times: TimeAxis | None = None
    fit: object = None  # what fitted these values to their own rows, as for a blend


@runtime_checkable
class OutOfFoldModel(Protocol):
    """A result, such as `FoldResults`, that stands for its out-of-fold predictions wherever `pred` is taken."""

    @property
    def oof(self) -> np.ndarray | pd.DataFrame | None: ...

    @property
    def is_complete(self) -> bool: ...


def _keep_provenance(method: Callable[..., Any]) -> Any:
    def call_method(self: "PredictionArray", *args: Any, **kwargs: Any) -> Any:
        return self._wrap_result(method(np.asarray(self), *args, **kwargs), self.provenance)

    return call_method


class PredictionArray(np.ndarray):
    """An array that keeps `provenance` through operations that leave each row in its position.

    A stack of models has its rows on axis 1. It holds `stack_provenance` instead, until axis 0 is reduced.
    """

    provenance: Provenance | None = None
    stack_provenance: Provenance | None = None

    copy = _keep_provenance(np.ndarray.copy)
    __copy__ = _keep_provenance(np.ndarray.__copy__)
    __deepcopy__ = _keep_provenance(np.ndarray.__deepcopy__)
    astype = _keep_provenance(np.ndarray.astype)
    round = _keep_provenance(np.ndarray.round)
    reshape = _keep_provenance(np.ndarray.reshape)
    ravel = _keep_provenance(np.ndarray.ravel)
    squeeze = _keep_provenance(np.ndarray.squeeze)
    argmax = _keep_provenance(np.ndarray.argmax)

    def _wrap_result(self, result: Any, provenance: Provenance | None) -> Any:
        if provenance is None or type(result) is not np.ndarray or result.shape[:1] != self.shape[:1]:
            return result
        return attach_provenance(result, provenance)

    def __getitem__(self, key: Any) -> Any:
        row_key = key[0] if isinstance(key, tuple) and key else key
        keeps_rows = (row_key is Ellipsis and self.ndim > 1) or (isinstance(row_key, slice) and row_key == slice(None))
        result = np.asarray(self)[key]
        provenance = self.provenance if keeps_rows else None
        if provenance is not None and provenance.fit is not None and np.size(result) != self.size:
            provenance = replace(provenance, fit=None)
        return self._wrap_result(result, provenance)

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **kwargs: Any) -> Any:
        outputs = kwargs.get("out")
        arguments = {name: _to_plain_arrays(value) for name, value in kwargs.items()}
        result = getattr(ufunc, method)(*_to_plain_arrays(inputs), **arguments)
        provenance = None
        stack_provenance = None
        if method == "__call__" and ufunc.signature is None:
            provenance = _merge_provenance(inputs)
            if stacks := [value for value in inputs if getattr(value, "stack_provenance", None)]:
                if all(stack.shape == np.shape(result) for stack in stacks):
                    stack_provenance = _merge_records([provenance, *(stack.stack_provenance for stack in stacks)])
                provenance = None
        elif method == "reduce" and inputs[0] is self:
            provenance = self._get_reduced_provenance(kwargs.get("axis", 0), result)
        elif ufunc is np.matmul and method == "__call__" and np.ndim(result) == 1:
            if inputs[0] is self and self.ndim == 2:
                provenance = self.provenance
            elif inputs[1] is self and self.ndim == 2:
                provenance = self.stack_provenance
        if outputs is not None and len(outputs) == 1:
            if isinstance(outputs[0], PredictionArray):
                outputs[0].provenance = provenance
                outputs[0].stack_provenance = stack_provenance
            return outputs[0]
        if stack_provenance is not None:
            return _attach_stack_provenance(result, stack_provenance)
        if self.stack_provenance is not None and provenance is not None:
            return attach_provenance(result, provenance)
        return self._wrap_result(result, provenance)

    def _get_reduced_provenance(self, axis: Any, result: Any) -> Provenance | None:
        """Return the provenance of `result`, a reduction over `axis`, if that leaves the rows on axis 0."""
        if not isinstance(axis, int | np.integer) or self.ndim < 2:
            return None
        if axis % self.ndim > 0:
            return self.provenance
        return self.stack_provenance if np.shape(result) == self.shape[1:] else None

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = super().__array_function__(function, types, args, kwargs)
        if not isinstance(result, np.ndarray) or not args:
            return result
        axis = args[1] if len(args) > 1 else kwargs.get("axis")
        if function in (np.where, np.nan_to_num):
            return self._wrap_result(np.asarray(result), _merge_provenance(args))
        if function in _AVERAGING_FUNCTIONS and args[0] is self:
            provenance = self._get_reduced_provenance(axis, result)
            return result if provenance is None else attach_provenance(np.asarray(result), provenance)
        if function in _JOINING_FUNCTIONS and isinstance(args[0], list | tuple):
            provenance = _merge_provenance(args[0])
            is_stack = function is np.stack and (axis or 0) % result.ndim == 0
            if is_stack or (function is np.vstack and all(np.ndim(part) == 1 for part in args[0])):
                return result if provenance is None else _attach_stack_provenance(result, provenance)
            return self._wrap_result(np.asarray(result), provenance)
        return result

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle as a plain array, which loads without nbshake and holds none of the user's columns."""
        return np.asarray(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


class _FrameTag(str):
    """A value for `DataFrame.attrs`. It is text because `to_parquet` writes `attrs` as JSON."""

    provenance: Provenance
    index: Any

    def __deepcopy__(self, memo: Any) -> "_FrameTag":
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        return str, (str(self),)


def _to_plain_arrays(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_to_plain_arrays, value))
    return np.asarray(value) if isinstance(value, PredictionArray) else value


def _merge_provenance(values: Any) -> Provenance | None:
    return _merge_records(list(map(get_provenance, values)))


def _merge_records(candidates: list[Provenance | None]) -> Provenance | None:
    records = [record for record in candidates if record is not None]
    for record in records[1:]:
        if record.rows is None or records[0].rows is None or not records[0].rows.has_same_order(record.rows):
            return replace(record, rows=None)
    groups = tuple(dict.fromkeys(groups for record in records for groups in record.groups))
    times = next((record.times for record in records if record.times is not None), None)
    return replace(records[0], groups=groups, times=times, fit=None) if records else None


def _attach_stack_provenance(value: np.ndarray, provenance: Provenance) -> PredictionArray:
    stack = value.view(PredictionArray)
    stack.stack_provenance = provenance
    return stack


def attach_provenance(value: np.ndarray | pd.DataFrame, provenance: Provenance) -> Any:
    """Return a view of `value` that carries `provenance`."""
    if isinstance(value, np.ndarray):
        array = value.view(PredictionArray)
        array.provenance = provenance
        return array
    frame = value.copy(deep=False)
    tag = _FrameTag("out-of-fold predictions")
    tag.provenance = provenance
    tag.index = frame.index
    frame.attrs = {_ATTRS_KEY: tag}
    return frame


def get_provenance(value: object) -> Provenance | None:
    """Return the provenance of `value`, or None if it has none or its rows were selected or reordered."""
    if isinstance(value, PredictionArray):
        return value.provenance
    if isinstance(value, pd.DataFrame | pd.Series) and isinstance(tag := value.attrs.get(_ATTRS_KEY), _FrameTag):
        # pandas propagates attrs through a sort too, but only row-preserving operations keep a view of the index.
        return tag.provenance if value.index.is_(tag.index) else None
    return None


def find_recorded_rows(data: Table, source: Table) -> np.ndarray | None:
    """Return each row of `data` as a position in `source`, or None if no provenance relates the two."""
    provenance = get_provenance(source.source)
    if provenance is None:
        return None
    if provenance.rows is None:
        raise InputError(
            f"The values of {source.source_name} combine out-of-fold predictions that are in different row orders. Run "
            "%%folds for each on the same frame, or pass the models separately."
        )
    try:
        return provenance.rows.find_rows(data)
    except UnidentifiedRowsError:
        raise InputError(
            f"The rows of the data cannot be matched to the rows that %%folds predicted for {source.source_name}: the "
            "frame was reordered, resampled or transformed, and no unchanged columns identify them. Store the "
            "predictions as a column before changing the frame, or pass np.asarray(...) if the row order is unchanged."
        ) from None


def check_column_is_current(data: Table, name: str, variable: Any) -> None:
    """Refuse a column `name` that differs from the out-of-fold predictions in the variable of the same name."""
    if isinstance(variable, OutOfFoldModel):
        variable = variable.oof
    if get_provenance(variable) is None or (column_name := data.find_column(name)) is None:
        return
    source = Table(variable, f"@{name}")
    column = data.get_column(column_name).reset_index(drop=True)
    with suppress(InputError, TypeError, ValueError):  # other rows, or values that cannot be compared
        indices = find_recorded_rows(data, source)
        for _, values in (source if indices is None else source.take(indices)).get_columns(source.columns).items():
            if np.array_equal(values, column) or np.allclose(values, column, rtol=1e-6, atol=0, equal_nan=True):
                return
    raise InputError(
        f"--pred: {name!r} is both a column of the data and a variable from %%folds, with different values. Write "
        f"@{name} for the variable, or rename the column to use it."
    )
