"""Digests of notebook values by content, which are equal in every process. Unknown state is an error, never a guess."""

import copyreg
import dis
import functools
import hashlib
import os
import sys
import types
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import narwhals.dependencies as frame_libraries
import numpy as np
import pandas as pd

from nbshake._cross_validation.cache.array_digests import digest_columns, digest_strings
from nbshake._cross_validation.cache.name_analysis import DYNAMIC_LOOKUPS, NameUsage, analyze_function, find_query_names

_SCALAR_TYPES = {type(None), bool, int, float, complex, str, type(Ellipsis)}
_ACCUMULATOR_TYPES = (list, dict, set, int, float, np.number, np.ndarray, pd.Series, pd.DataFrame)
_DERIVED_CLASS_ATTRIBUTES = {
    *("__dict__", "__weakref__", "__doc__", "__module__", "__firstlineno__", "__static_attributes__", "__slotnames__"),
    *("__annotations__", "__annotate__", "__annotate_func__", "__annotations_cache__", "_abc_impl"),
    *("__dataclass_fields__", "__dataclass_params__", "__orig_bases__", "__parameters__", "_value2member_map_"),
}
_ESTIMATOR_LIBRARIES = {"sklearn", "lightgbm", "xgboost", "catboost"}
INCREMENTAL_FIT_NAMES = {"partial_fit", "check_is_fitted"}


class UnhashableValueError(Exception):
    """A value has state that cannot be read."""


class _Undefined:
    """The value of a variable that does not exist."""


class ValueHasher:
    """Hashes values, following the notebook's own functions and classes into the variables that they read.

    Parameters
    ----------
    namespace : mapping
        The notebook's variables. Code from any other module, except `__main__`, is identified by its name.
    assigned_names : collection of str
        Variables of `namespace` that the cell assigns before any of the hashed functions can run.
    ignores_fitted_state : bool
        Whether estimators that start each fit afresh are hashed by their parameters alone.

    Attributes
    ----------
    variable_digests : dict
        The digest of each variable that a hashed function reads, to name the one that changed.
    accumulator_names : set of str
        The variables that hashed functions only accumulate into.
    fits_incrementally : bool
        Whether hashed code mentions a way to continue from an earlier fit.
    """

    def __init__(
        self, namespace: Mapping[str, Any], assigned_names: Collection[str] = (), *, ignores_fitted_state: bool = False
    ) -> None:
        self.variable_digests: dict[str, str] = {}
        self.accumulator_names: set[str] = set()
        self.fits_incrementally = False
        self._namespace = namespace
        self._assigned_names = assigned_names
        self._always_ignores_fitted_state = ignores_fitted_state
        self._ignores_fitted_state = ignores_fitted_state
        self._depth = 0
        self._notebook_modules = {"__main__", namespace.get("__name__")}
        self._memo: dict[tuple[int, bool], tuple[object, bytes]] = {}  # holding each value keeps its id unique

    def digest_variable(self, name: str, scope: Mapping[str, Any], usage: NameUsage | None) -> bytes:
        """Hash the part of `scope[name]` that code with `usage` can observe. Raises `UnhashableValueError`."""
        value = scope.get(name, _Undefined)
        if name in DYNAMIC_LOOKUPS and (value is _Undefined or name == "get_ipython"):
            raise UnhashableValueError(f"the code uses {name}(), which can read any variable")
        if usage is not None and usage.is_modified and isinstance(value, _ACCUMULATOR_TYPES):
            self.accumulator_names.add(name)
            if not usage.is_read:
                return b"accumulator"
        if usage is not None and usage.overwritten_keys and type(value) is dict:
            value = {key: item for key, item in value.items() if key not in usage.overwritten_keys}
        is_refitted = usage is not None and usage.is_read and not usage.reads_fitted_state and _is_estimator(value)
        try:
            digest = self._digest_in_mode(value, is_refitted or self._always_ignores_fitted_state)
        except UnhashableValueError:
            raise
        except Exception as error:  # __reduce_ex__ and get_params run arbitrary code
            raise UnhashableValueError(f"'{name}' cannot be hashed ({type(error).__name__}: {error})") from error
        if value is not _Undefined:
            self.variable_digests[name] = digest.hex()
        return digest

    def digest(self, value: Any) -> bytes:
        """Hash `value`."""
        if type(value) in _SCALAR_TYPES:
            return hashlib.sha256(ascii(value).encode()).digest()
        # `fit` refits the estimators in a pipeline's steps, but not one that a function or another object holds.
        can_be_refitted = type(value) in (list, tuple) or _is_estimator(value)
        return self._digest_in_mode(
            value, self._ignores_fitted_state and (can_be_refitted or self._always_ignores_fitted_state)
        )

    def _digest_in_mode(self, value: Any, ignores_fitted_state: bool) -> bytes:
        if type(value) in _SCALAR_TYPES:
            return self.digest(value)
        key = (id(value), ignores_fitted_state)
        if key not in self._memo:
            self._memo[key] = (value, hashlib.sha256(b"cycle %d" % self._depth).digest())
            outer_mode = self._ignores_fitted_state
            self._ignores_fitted_state = ignores_fitted_state
            self._depth += 1
            digest = hashlib.sha256()
            for part in self._iterate_parts(value):
                digest.update(hashlib.sha256(b"b" + part).digest() if type(part) is bytes else self.digest(part))
            self._depth -= 1
            self._ignores_fitted_state = outer_mode
            self._memo[key] = (value, digest.digest())
        return self._memo[key][1]

    def _iterate_parts(self, value: Any) -> Iterator[object]:
        value_type = type(value)
        if isinstance(value, type):
            yield from self._iterate_class_parts(value)
            return
        if value_type is bytes:
            yield from ("bytes", value)
        elif value_type in (list, tuple):
            yield value_type.__name__
            yield from [ascii(value).encode()] if set(map(type, value)) <= _SCALAR_TYPES else value
        elif value_type in (dict, types.MappingProxyType):
            yield from ("dict", list(value), list(value.values()))
        elif value_type in (set, frozenset):
            yield from ("set", b"".join(sorted(map(self.digest, value))))
        elif isinstance(value, types.ModuleType):
            yield from ("module", value.__name__)
        elif isinstance(value, types.FunctionType):
            yield from self._iterate_function_parts(value)
        elif isinstance(value, types.CodeType):
            yield from self._iterate_code_parts(value)
        elif isinstance(value, types.MethodType):
            yield from ("method", value.__func__, value.__self__)
        elif isinstance(value, np.ndarray) and not isinstance(value, np.ma.MaskedArray):
            yield from _iterate_array_parts(np.asarray(value))
        elif isinstance(value, pd.DataFrame | pd.Series | pd.Index):
            yield from _iterate_pandas_parts(value)
        elif frame_libraries.is_polars_dataframe(value) or frame_libraries.is_polars_series(value):
            yield from _iterate_polars_parts(value)
        else:
            yield from self._iterate_object_parts(value)

    def _iterate_object_parts(self, value: Any) -> Iterator[object]:
        value_type = type(value)
        yield value_type
        if isinstance(value, property):
            yield from (value.fget, value.fset)
        elif isinstance(value, functools.cached_property):
            yield value.func
        elif isinstance(value, staticmethod | classmethod):
            yield value.__func__
        elif isinstance(value, types.MemberDescriptorType | types.GetSetDescriptorType):
            yield value.__name__
        elif value_type.__name__ == "_lru_cache_wrapper":
            yield value.__wrapped__
        elif _get_library(value) == "numba" and hasattr(value, "py_func"):
            yield from (value.py_func, value.targetoptions)  # its pickle has a random id
        elif _get_library(value) == "torch" and hasattr(value, "detach"):
            tensor = value.detach().cpu()  # its pickle has a memory address
            yield from (str(value.dtype), value.requires_grad, tensor.numpy())
        elif isinstance(value, os.PathLike) and _get_library(value) == "pathlib":
            yield os.fspath(value)
        elif value is os.environ or any(value is stream for stream in (sys.stdout, sys.stderr)):
            return
        elif _is_estimator(value):
            yield from self._iterate_estimator_parts(value)
        else:
            yield from self._iterate_reduced_parts(value)

    def _iterate_reduced_parts(self, value: Any) -> Iterator[object]:
        """Yield the state that pickle would store, which is complete by contract."""
        reducer: Any = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(reduced, str):  # a global of a module, such as a ufunc
            yield from (getattr(value, "__module__", None), reduced)
            return
        yield from reduced[:3]
        yield from (None if items is None else list(items) for items in reduced[3:5])

    def _iterate_estimator_parts(self, estimator: Any) -> Iterator[object]:
        parameters = estimator.get_params(deep=False)
        is_library_class = _get_library(estimator) in _ESTIMATOR_LIBRARIES
        keeps_state = (
            parameters.get("warm_start")
            or parameters.get("prefit")
            or (isinstance(parameters.get("cv"), str) and parameters["cv"] == "prefit")
            or type(estimator).__name__ == "FrozenEstimator"
        )
        if keeps_state or (not self._ignores_fitted_state and _is_fitted(estimator)):
            yield self._digest_in_mode(list(self._iterate_reduced_parts(estimator)), ignores_fitted_state=False)
            return
        # A custom estimator may use a pretrained model among its parameters without refitting it.
        refits_parameters = self._ignores_fitted_state and (is_library_class or self._always_ignores_fitted_state)
        yield self._digest_in_mode(sorted(parameters.items()), refits_parameters)
        # Configuration outside the parameters: set_output, metadata requests, and attributes of custom estimators.
        yield {
            name: attribute
            for name, attribute in sorted(vars(estimator).items())
            if name in ("_sklearn_output_config", "_metadata_request")
            or not (is_library_class or name in parameters or name.endswith("_"))
        }

    def _is_imported(self, definition: Any) -> bool:
        """Whether a module other than the notebook exposes `definition` under its own name."""
        if definition.__module__ in self._notebook_modules:
            return False
        target: object = sys.modules.get(definition.__module__)
        for name in definition.__qualname__.split("."):
            target = getattr(target, name, None)
        return target is definition

    def _iterate_class_parts(self, cls: type) -> Iterator[object]:
        yield from ("class", cls.__qualname__)
        is_local = "<locals>" in cls.__qualname__ or cls.__module__ == "types"
        if cls.__module__ not in self._notebook_modules and (not is_local or self._is_imported(cls)):
            yield cls.__module__
            return
        yield cls.__bases__
        for name, attribute in sorted(vars(cls).items(), key=lambda item: item[0]):
            is_generated = type(attribute).__name__ == "RequestMethod"  # by scikit-learn, from the signatures
            if name not in _DERIVED_CLASS_ATTRIBUTES and not is_generated:
                yield from (name, attribute)

    def _iterate_function_parts(self, function: types.FunctionType) -> Iterator[object]:
        yield "function"
        if self._is_imported(function):
            yield from (function.__module__, function.__qualname__)
            return
        code = function.__code__
        yield from (code, function.__defaults__, function.__kwdefaults__, vars(function))
        is_notebook_function = function.__globals__.get("__name__") in self._notebook_modules
        usages = analyze_function(code) if is_notebook_function else {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if name != "repr_running":  # the recursion guard of a generated __repr__
                yield self.digest_variable(name, _read_closure_cell(name, cell), usages.get(name))
        if not is_notebook_function:
            yield function.__globals__.get("__name__")
            return
        for name in sorted(_find_global_names(code)):
            is_assigned = function.__globals__ is self._namespace and name in self._assigned_names
            is_analyzed_away = name in ("vars", "get_ipython") and usages and name not in usages
            if not is_assigned and not is_analyzed_away:
                yield self.digest_variable(name, function.__globals__, usages.get(name))
        if "get_ipython" in code.co_names:  # magics name their variables in text
            for name in sorted(set(usages) - {*code.co_varnames, *code.co_cellvars, *code.co_names}):
                yield self.digest_variable(name, function.__globals__, usages[name])

    def _iterate_code_parts(self, code: types.CodeType) -> Iterator[object]:
        """Yield what `code` computes, without its file name and line numbers."""
        self.fits_incrementally |= not INCREMENTAL_FIT_NAMES.isdisjoint(code.co_names)
        yield from ("code", code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags)
        yield from (code.co_varnames, code.co_exceptiontable)
        instructions = list(dis.get_instructions(code))
        for instruction, following in zip(instructions, [*instructions[1:], instructions[-1]], strict=True):
            if following.argval != "__firstlineno__":
                argument = instruction.argval if instruction.opcode in dis.hasconst else instruction.arg
                yield from (instruction.opname, argument)
        yield from (code.co_names, code.co_freevars)


def _find_global_names(code: types.CodeType) -> set[str]:
    names = {item.argval for item in dis.get_instructions(code) if item.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            names |= _find_global_names(constant)
        elif isinstance(constant, str):
            names.update(find_query_names(constant))
    return names


def _read_closure_cell(name: str, cell: types.CellType) -> dict[str, object]:
    try:
        return {name: cell.cell_contents}
    except ValueError:  # not assigned yet
        return {}


def _is_estimator(value: object) -> bool:
    return hasattr(type(value), "get_params") and hasattr(type(value), "fit")


def _get_library(value: object) -> str:
    return type(value).__module__.partition(".")[0]


def _is_fitted(estimator: Any) -> bool:
    """Whether `estimator` may hold learned state. Nested estimators among its parameters are checked separately."""
    if any(name.endswith("_") and not name.endswith("__") for name in vars(estimator)):
        return True
    if _get_library(estimator) == "sklearn":  # its stateless transformers report that they are fitted
        return False
    method = getattr(estimator, "__sklearn_is_fitted__", None) or getattr(estimator, "is_fitted", None)
    return bool(method()) if callable(method) else False


def _iterate_array_parts(array: np.ndarray) -> Iterator[object]:
    yield from ("array", str(array.dtype), array.shape)
    if array.dtype.names:  # the padding between fields is uninitialized
        yield from (array[name] for name in array.dtype.names)
    elif array.dtype.kind in "OT":
        items = array.ravel().tolist()
        yield digest_strings(items) if set(map(type, items)) == {str} else items
    else:
        yield digest_columns([np.atleast_1d(array)])


def _iterate_pandas_parts(value: pd.DataFrame | pd.Series | pd.Index) -> Iterator[object]:
    if isinstance(value, pd.RangeIndex):
        yield from ("range index", value.name, value.start, value.stop, value.step)
        return
    if isinstance(value, pd.MultiIndex):
        yield from ("multi-index", list(value.names), list(value.levels), list(value.codes))
        return
    if isinstance(value, pd.DataFrame):
        yield from ("frame", value.columns, value.index, value.attrs)
        columns = [column for _, column in value.items()]
    else:
        yield from ("column", value.name, value.index if isinstance(value, pd.Series) else None)
        columns = [value]
    plain_columns = []
    for column in columns:
        yield str(column.dtype)
        if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
            plain_columns.append(column.to_numpy())
        elif isinstance(column.dtype, pd.CategoricalDtype):
            yield from (column.dtype.categories, column.dtype.ordered, column.array.codes)
        elif isinstance(column.dtype, pd.DatetimeTZDtype | pd.PeriodDtype):
            yield column.array.asi8
        elif isinstance(column.dtype, np.dtype):
            yield column.to_numpy()
        else:
            is_missing = np.asarray(column.isna())
            yield from (is_missing, np.asarray(column.array[~is_missing]))
    yield digest_columns(plain_columns)


def _iterate_polars_parts(value: Any) -> Iterator[object]:
    yield type(value).__name__
    plain_columns = []
    for column in value.get_columns() if frame_libraries.is_polars_dataframe(value) else [value]:
        yield from (column.name, str(column.dtype))
        if column.null_count():
            yield column.is_null().to_numpy()
        if column.dtype.is_integer() or column.dtype.is_float() or column.dtype.is_temporal():
            plain_columns.append(column.to_physical().fill_null(0).to_numpy())
        else:
            yield column.to_list()
    yield digest_columns(plain_columns)
