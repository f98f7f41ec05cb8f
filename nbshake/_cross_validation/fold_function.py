"""Adapt the function that `run_folds` takes to the runner."""

import inspect
from collections import ChainMap
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import pandas as pd

from nbshake._cross_validation.code_inspection import (
    FunctionNode,
    find_function_nodes,
    find_returned_expressions,
    get_function_body,
    is_pair,
    is_visibly_not_pair,
)
from nbshake._cross_validation.fold_output import SplitOutput
from nbshake._cross_validation.row_order_tracker import FunctionOrder, RowOrderTracker
from nbshake._diagnostics import InputError
from nbshake._folds.plan import Split


class FoldFunction:
    """A checked `function(train, valid[, test])`, with what its source shows about the row order of its result.

    The source is analyzed here, once, because a worker process may not have it.
    """

    def __init__(self, function: Callable[..., object], has_test: bool) -> None:
        self._function = function
        self._frame_names = ["valid", "test"] if has_test else ["valid"]
        _check_signature(function, ["train", *self._frame_names])
        source_function, bound_count = _unwrap_function(function)
        nodes = find_function_nodes(source_function)
        self._orders = [FunctionOrder()] * len(self._frame_names)
        if len(nodes) != 1:
            return
        parameters = [parameter.arg for parameter in nodes[0].args.posonlyargs + nodes[0].args.args][bound_count:]
        returned = find_returned_expressions(nodes[0])
        is_undecorated = not hasattr(function, "__wrapped__")
        if has_test and is_undecorated and all(is_visibly_not_pair(node, parameters[:3]) for node in returned):
            raise InputError("With test, function must return a pair, as in: return valid_pred, test_pred.")
        for index, name in enumerate(parameters[1 : len(self._frame_names) + 1]):
            self._orders[index] = _infer_order(source_function, nodes[0], name, index if has_test else None)

    def __call__(self, frames: dict[str, Any], split: Split) -> SplitOutput:
        __tracebackhide__ = True
        trackers = [RowOrderTracker(frames, name) for name in self._frame_names]
        value: Any = self._function(*frames.values())
        if len(trackers) == 2 and not is_pair(value):
            return SplitOutput(value)
        values = value if len(trackers) == 2 else [value]
        return SplitOutput(value, tuple(map(RowOrderTracker.describe_function_output, trackers, self._orders, values)))


def _check_signature(function: object, parameter_names: list[str]) -> None:
    usage = f"function({', '.join(parameter_names)})"
    if not callable(function):
        raise InputError(f"function must be callable as {usage}, not a {type(function).__name__}.")
    if inspect.isbuiltin(function):  # it may have no signature
        return
    signature = inspect.signature(function, follow_wrapped=False)
    try:
        signature.bind(*parameter_names)
    except TypeError as error:
        hint = "Give it these parameters. It takes the third, test, only if run_folds is given test."
        raise InputError(f"function{signature} cannot be called as {usage}: {error}. {hint}") from None


def _unwrap_function(function: Any) -> tuple[Any, int]:
    """Return the plain function behind `function`, and the number of its leading parameters that are bound."""
    if isinstance(function, partial):
        inner, bound_count = _unwrap_function(function.func)
        return inner, bound_count + len(function.args)
    if inspect.ismethod(function):
        return inspect.unwrap(function.__func__), 1
    if inspect.isfunction(type(function).__call__):
        return inspect.unwrap(type(function).__call__), 1
    return inspect.unwrap(function), 0


def _infer_order(function: Any, node: FunctionNode, parameter_name: str, element_index: int | None) -> FunctionOrder:
    closure = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # a variable that is not assigned yet
            closure[name] = cell.cell_contents
    placeholder = {parameter_name: pd.DataFrame({"row": [0, 1, 2]}, index=[2, 1, 0])}
    local_variables = dict.fromkeys(function.__code__.co_varnames)  # they hide globals, and have no value yet
    namespace: ChainMap[str, Any] = ChainMap(placeholder, local_variables, closure, function.__globals__)
    tracker = RowOrderTracker(namespace, parameter_name, function.__globals__)
    return tracker.infer_function_order(get_function_body(node), element_index)
