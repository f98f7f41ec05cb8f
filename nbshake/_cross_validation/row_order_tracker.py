"""Track the row order of the values that a `%%folds` cell derives from `valid`, or from `test`.

An array has no row labels, so its order is that of the values it was computed from. After each top-level statement,
an assigned frame gets its order from its own columns, and any other value inherits the orders of the names that its
expression reads. An order is certain only if exactly one order reaches the value, through no reordering operation.
A selection by mask or by group keeps the order of its rows, but a concatenation of such subsets has an unknown order.
"""

import ast
import inspect
import textwrap
from collections.abc import Iterable, Mapping
from numbers import Number
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nbshake._cross_validation.code_inspection import get_pair_elements
from nbshake._cross_validation.fold_output import FoldOutput
from nbshake._data.row_identity import RowIdentity, UnidentifiedRowsError, is_default_index
from nbshake._data.table import Table, is_frame
from nbshake._diagnostics import InputError

Orders = frozenset[bytes]
"""Each order is the buffer of an index array: for each row of a value, its position in the original `valid`."""

_NO_ORDER: Orders = frozenset()
_UNKNOWN_ORDER: Orders = frozenset([b""])
_SUBSET: Orders = frozenset([b"subset"])  # a marker beside the orders; alone, it denotes one row per group
_REORDERING_CALLS = {
    *("sort_values", "sort_index", "sort", "sorted", "sort_by", "sample", "shuffle", "permutation"),
    *("nlargest", "nsmallest", "reverse", "reversed", "flip", "flipud"),
}
_GROUPING_CALLS = {"groupby", "group_by", "partition_by"}
_GROUP_ORDERED_CALLS = {"rolling", "expanding", "ewm", "apply", "map_groups", "resample"}
_SELECTING_CALLS = {"query", "filter", "get_group", "xs", "partition_by", "drop_duplicates", "compress", "extract"}
_CONCATENATING_CALLS = {
    "concat",
    "concatenate",
    "cat",
    "vstack",
    "hstack",
    "extend",
    "explode",
    "chain",
    "from_iterable",
}
_REDUCING_CALLS = {"mean", "median", "sum", "min", "max", "std", "var", "count", "item", "any", "all"}
_AGGREGATING_CALLS = {*_REDUCING_CALLS, "agg", "aggregate", "first", "last"}
_FRAME_RETURNING_CALLS = {"select", "with_columns", "filter", "drop", "lazy", "collect", "join", "clone", "rename"}
_MUTATING_CALLS = {"append", "extend", "insert", "sort", "reverse"}
_INDEX_REPLACING_NAMES = {"reset_index", "ignore_index", "set_index", "set_axis", "merge", "to_pandas"}
_ROW_FREE_NAMES = {
    *("columns", "shape", "dtypes", "schema", "size", "height", "len"),
    *("unique", "nunique", "value_counts", "to_dict", "set", "dict"),
}
_MAX_CALL_DEPTH = 3


class FunctionOrder(NamedTuple):
    """What a function's source shows about the row order of its result."""

    is_unchanged: bool = True
    is_sorted_by_index: bool = False
    may_replace_index: bool = False


class RowOrderTracker:
    """Follows one fold's statements. `namespace` holds the frame `frame_name` unchanged when the tracker is created.

    Calls are followed into the functions that are defined in `function_globals`, by default `namespace`.
    """

    def __init__(
        self, namespace: Mapping[str, Any], frame_name: str = "valid", function_globals: Mapping[str, Any] | None = None
    ) -> None:
        frame = Table(namespace[frame_name], frame_name)
        self._namespace = namespace
        self._function_globals = namespace if function_globals is None else function_globals
        self._frame_name = frame_name
        self._identity = RowIdentity.from_table(frame)
        self._row_count = len(frame)
        self._original_order = _to_orders(np.arange(len(frame)))
        self._orders: dict[str, Orders] = {frame_name: self._original_order}
        self._returned_orders: list[Orders] = []
        self._returned_index: int | None = None  # the element of a returned pair that is being followed
        self._loop_orders = _NO_ORDER
        self._may_replace_index = False

    def observe_statement(self, statement: ast.stmt) -> None:
        """Update the orders after `statement` has run."""
        previous_orders = dict(self._orders)
        self._note_index_replacement(statement)
        self._apply_statement(statement, is_conditional=False)
        assigned_names = {name for name, orders in self._orders.items() if orders is not previous_orders.get(name)}
        if self._frame_name not in assigned_names:
            # A function may have sorted the frame in place, before or after it computed the statement's values.
            frame_orders = self._inspect_frame()
            if frame_orders != self._orders[self._frame_name]:
                self._orders |= {name: self._orders[name] | frame_orders for name in assigned_names}
                self._orders[self._frame_name] = frame_orders
        for name in assigned_names:
            if self._orders[name] and name in self._namespace:
                self._orders[name] = self._inspect_value(self._namespace[name], self._orders[name])

    def is_derived_from_frame(self, expression: ast.expr) -> bool:
        """Whether the rows of `expression` derive from those of the tracked frame."""
        return bool(self._infer_orders(expression))

    def describe_output(self, expression: ast.expr, value: Any) -> FoldOutput:
        """Return `value`, the result of the cell's last `expression`, with its row order."""
        self._note_index_replacement(expression)
        return self._describe_value(self._infer_orders(expression), value)

    def infer_function_order(self, body: list[ast.stmt], element_index: int | None) -> FunctionOrder:
        """Return what a function with this `body` does to the frame's rows, without running it.

        The frame's index must be in descending order, so that `sort_index` is distinguishable. `element_index`
        selects one element of a returned pair.
        """
        self._returned_index = element_index
        self._returned_orders.append(_NO_ORDER)
        for statement in body:
            self._note_index_replacement(statement)
            self._apply_statement(statement, is_conditional=False)
        orders = self._returned_orders.pop() - _SUBSET
        is_sorted_by_index = orders == _to_orders(self._identity.index.argsort())
        return FunctionOrder(orders <= self._original_order, is_sorted_by_index, self._may_replace_index)

    def describe_function_output(self, order: FunctionOrder, value: Any) -> FoldOutput:
        """Return `value`, the result of a function that was called with the frame, with its row order."""
        self._may_replace_index = order.may_replace_index
        orders = self._original_order if order.is_unchanged else _UNKNOWN_ORDER
        if order.is_sorted_by_index and self._identity.index.is_unique:
            orders = _to_orders(self._identity.index.argsort())
        return self._describe_value(orders, value)

    def _inspect_frame(self) -> Orders:
        return self._inspect_value(self._namespace.get(self._frame_name), self._orders[self._frame_name])

    def _describe_value(self, orders: Orders, value: Any) -> FoldOutput:
        frame_orders = self._inspect_frame()
        if frame_orders != self._orders[self._frame_name]:
            orders |= frame_orders
        if not orders:  # computed from outside values, such as oof[mask], or by code that is not analyzed
            orders = self._original_order | frame_orders
        if _is_eager_frame(value) and len(orders - self._original_order) > 0:
            orders = self._inspect_value(value, orders)
        orders = orders - _SUBSET
        is_certain = len(orders) == 1 and orders != _UNKNOWN_ORDER
        row_order = np.frombuffer(next(iter(orders)), dtype=np.intp) if is_certain else None
        if isinstance(value, pd.Series | pd.DataFrame):
            return self._describe_labeled_output(value, row_order)
        return FoldOutput(value, row_order)

    def _describe_labeled_output(self, value: pd.Series | pd.DataFrame, row_order: np.ndarray | None) -> FoldOutput:
        """Decide whether the index of `value` holds the original labels of `valid`, or ones that the cell assigned."""
        has_permuted_positions = _is_permutation(value.index, self._row_count) and not is_default_index(value.index)
        if not self._may_replace_index:
            if has_permuted_positions and is_default_index(self._identity.index):
                return FoldOutput(value, value.index.to_numpy(), ignores_index=True)
            return FoldOutput(value, row_order)
        if row_order is not None:
            frame = self._namespace.get(self._frame_name)
            has_current_labels = isinstance(frame, pd.DataFrame) and value.index.equals(frame.index)
            if has_current_labels or value.index.equals(self._identity.index.take(row_order)):
                return FoldOutput(value, row_order, ignores_index=True)
        if has_permuted_positions:  # the original labels, or those of reset_index
            return FoldOutput(value, None, ignores_index=True)
        return FoldOutput(value, row_order)

    def _note_index_replacement(self, tree: ast.AST) -> None:
        names = {getattr(node, "attr", None) or getattr(node, "arg", None) for node in ast.walk(tree)}
        self._may_replace_index |= bool(names & _INDEX_REPLACING_NAMES)

    def _inspect_value(self, value: Any, inherited: Orders) -> Orders:
        """Return the orders that `value` itself shows, or else `inherited`."""
        if isinstance(value, Number | str | ModuleType) or hasattr(type(value), "fit"):
            return _NO_ORDER
        if isinstance(value, np.ndarray) and value.shape[:1] == (self._row_count,):
            return inherited - _SUBSET or inherited
        if not (_is_eager_frame(value) or isinstance(value, pd.Series)) or len(value) != self._row_count:
            return inherited
        indices = None
        if _is_eager_frame(value):
            try:
                indices = self._identity.find_rows(Table(value, self._frame_name))
            except UnidentifiedRowsError as error:
                if error.is_reordered:
                    return _UNKNOWN_ORDER
        if indices is None and isinstance(value, pd.Series | pd.DataFrame) and not self._may_replace_index:
            index = self._identity.index
            if index.is_unique and value.index.nlevels == index.nlevels and not is_default_index(value.index):
                indices = index.get_indexer(value.index)
        if indices is None:
            return inherited
        return _to_orders(indices) if _is_permutation(indices, self._row_count) else inherited | _UNKNOWN_ORDER

    def _apply_statement(self, statement: ast.AST, is_conditional: bool) -> None:
        match statement:
            case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Tuple(elts=values)) if len(names) == len(
                values
            ) and not any(isinstance(node, ast.Starred) for node in (*names, *values)):
                element_orders = [self._infer_orders(value) | self._loop_orders for value in values]
                for target, orders in zip(names, element_orders, strict=True):
                    self._assign_orders(target, orders, is_conditional)
            case ast.Assign(targets=targets, value=value):
                orders = self._infer_orders(value)
                if {ast.unparse(target) for target in targets} & _get_names(value):
                    orders |= self._loop_orders  # an accumulation, such as p = np.append(p, part)
                for target in targets:
                    self._assign_orders(target, orders, is_conditional)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._assign_orders(target, self._infer_orders(value), is_conditional)
            case ast.AugAssign(target=target, value=value):
                orders = self._infer_orders(value) | self._loop_orders
                if self._is_list(target) or self._is_list(value):
                    orders = _concatenate_orders(orders)
                self._assign_orders(target, orders, is_conditional=True)
            case ast.Return(value=ast.expr() as value) if self._returned_orders:
                if self._returned_index is not None and len(self._returned_orders) == 1:
                    value = get_pair_elements(value)[self._returned_index]
                self._returned_orders[-1] |= self._infer_orders(value)
            case ast.Expr(value=ast.Call() as call):
                self._apply_mutation(call)
            case ast.For() | ast.AsyncFor():
                self._apply_loop(statement, is_conditional)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                pass
            case _:
                has_branches = isinstance(statement, ast.If | ast.Try | ast.Match)
                for child in ast.iter_child_nodes(statement):
                    if not isinstance(child, ast.expr):
                        self._apply_statement(child, is_conditional or has_branches)

    def _apply_loop(self, loop: ast.For | ast.AsyncFor, is_conditional: bool) -> None:
        """What a loop accumulates is in the order of its iterable. Sorting within one element moves no rows."""
        orders = self._infer_iteration_orders(loop.iter)
        iterates_over_frames = isinstance(loop.iter, ast.List | ast.Tuple)
        element_orders = _SUBSET if orders == _UNKNOWN_ORDER else _NO_ORDER
        self._assign_orders(loop.target, orders if iterates_over_frames else element_orders, is_conditional=False)
        outer_orders = self._loop_orders
        self._loop_orders |= orders
        for statement in loop.body + loop.orelse:
            self._apply_statement(statement, is_conditional)
        self._loop_orders = outer_orders

    def _apply_mutation(self, call: ast.Call) -> None:
        name = _get_call_name(call)
        if name == "shuffle" and call.args and self._infer_orders(call.args[0]):
            self._assign_orders(call.args[0], _UNKNOWN_ORDER, is_conditional=True)
        elif isinstance(call.func, ast.Attribute) and (name in _MUTATING_CALLS or _has_keyword(call, "inplace")):
            self._assign_orders(call.func.value, self._infer_orders(call) | self._loop_orders, is_conditional=True)

    def _assign_orders(self, target: ast.expr, orders: Orders, is_conditional: bool) -> None:
        match target:
            case ast.Name(id=name):
                # A new set object marks the name as assigned, even if its orders are equal.
                self._orders[name] = frozenset([*orders, *(self._orders.get(name, ()) if is_conditional else ())])
            case ast.Tuple(elts=elements) | ast.List(elts=elements):
                for element in elements:
                    self._assign_orders(element, orders, is_conditional)
            case ast.Subscript(value=container, slice=key):
                # `p[indices] = ...` names each value's row, whereas `p[:, 0] = ...` and `frame["p"] = ...` do not.
                if isinstance(_get_row_key(key), ast.Slice | ast.Constant | ast.JoinedStr):
                    self._assign_orders(container, orders, is_conditional=True)
                elif orders >= _SUBSET and isinstance(self._get_value(container), dict | list):
                    self._assign_orders(container, _SUBSET, is_conditional=True)
            case ast.Attribute(value=container) | ast.Starred(value=container):
                self._assign_orders(container, orders, is_conditional=True)

    def _infer_orders(self, node: ast.AST) -> Orders:
        match node:
            case ast.Name(id=name):
                return self._orders.get(name, _NO_ORDER)
            case ast.Attribute(attr=name) if name in _ROW_FREE_NAMES:
                return _NO_ORDER
            case ast.Call():
                return self._infer_call_orders(node)
            case ast.Subscript():
                return self._infer_subscript_orders(node)
            case ast.comprehension(iter=iterable):
                return self._infer_iteration_orders(iterable)
            case ast.ListComp(generators=[_, _, *_]) | ast.GeneratorExp(generators=[_, _, *_]):
                return _concatenate_orders(self._merge_orders(ast.iter_child_nodes(node)))
            case ast.BinOp(op=ast.Add(), left=left, right=right) if self._is_list(left) and self._is_list(right):
                return _concatenate_orders(self._merge_orders([left, right]))
            case ast.List(elts=[ast.Starred(), _, *_]):
                return _concatenate_orders(self._merge_orders(node.elts))
            case ast.NamedExpr(target=target, value=value):
                self._assign_orders(target, self._infer_orders(value), is_conditional=False)
        return self._merge_orders(ast.iter_child_nodes(node))

    def _merge_orders(self, nodes: Iterable[ast.AST]) -> Orders:
        return _NO_ORDER.union(*map(self._infer_orders, nodes))

    def _infer_iteration_orders(self, iterable: ast.expr) -> Orders:
        orders = self._infer_orders(iterable)
        if orders and (_contains_call(iterable, _GROUPING_CALLS) or self._is_grouped(iterable)):
            return _UNKNOWN_ORDER
        elements = self._get_value(iterable)
        has_masks = isinstance(elements, list | tuple) and len(elements) > 0 and _is_mask(elements[0])
        if isinstance(iterable, ast.List | ast.Tuple):
            has_masks = any(map(self._is_mask_expression, iterable.elts))
        return orders | _SUBSET if orders and has_masks else orders

    def _get_value(self, node: ast.AST) -> Any:
        """Return the current value of a global name, and None for any other expression."""
        return self._namespace.get(node.id) if isinstance(node, ast.Name) else None

    def _is_list(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Call):
            return _get_call_name(node) in ("list", "tolist", "to_list")
        return isinstance(node, ast.List | ast.ListComp) or isinstance(self._get_value(node), list)

    def _is_grouped(self, node: ast.expr) -> bool:
        """Whether `node` is a group-by object, or a selection of its columns."""
        while isinstance(node, ast.Attribute | ast.Subscript):
            node = node.value
        if isinstance(node, ast.Call):
            return _get_call_name(node) in _GROUPING_CALLS
        return type(self._get_value(node)).__name__.endswith("GroupBy")

    def _is_mask_expression(self, node: ast.expr) -> bool:
        return any(isinstance(child, ast.Compare) or _is_mask(self._get_value(child)) for child in ast.walk(node))

    def _is_column_selection(self, key: ast.expr) -> bool:
        value = self._get_value(key)
        if isinstance(value, list | pd.Index):
            return len(value) > 0 and isinstance(value[0], str)
        return isinstance(key, ast.List | ast.ListComp)

    def _infer_subscript_orders(self, node: ast.Subscript) -> Orders:
        row_key = _get_row_key(node.slice)
        container_orders = self._infer_orders(node.value)
        key_orders = self._infer_orders(row_key)
        accessor = getattr(node.value, "attr", None)
        if accessor == "r_":
            return _concatenate_orders(self._infer_orders(node.slice))
        if container_orders == _SUBSET and (key_orders or isinstance(self._get_value(node.value), dict)):
            return key_orders  # a lookup by group
        if not container_orders:
            return key_orders | _SUBSET if key_orders and self._is_mask_expression(row_key) else key_orders
        marker = _SUBSET if self._is_selecting_key(row_key, key_orders) else _NO_ORDER
        if key_orders and accessor == "loc":
            return key_orders | marker
        return _UNKNOWN_ORDER if self._is_reordering_key(row_key) else container_orders | marker

    def _is_selecting_key(self, key: ast.expr, key_orders: Orders) -> bool:
        """Whether `key` selects rows that need not be consecutive."""
        if isinstance(key, ast.Slice):
            return key.step is not None
        if self._is_column_selection(key):
            return False
        if self._is_mask_expression(key):
            return True
        is_index = getattr(key, "attr", None) == "index"
        return bool(key_orders) and not is_index and not any(isinstance(node, ast.Slice) for node in ast.walk(key))

    def _is_reordering_key(self, key: ast.expr) -> bool:
        match key:
            case ast.Slice(step=ast.UnaryOp(op=ast.USub())):
                return True
            case ast.Name(id=name):
                value = self._namespace.get(name)
                if isinstance(value, np.ndarray | pd.Series | pd.Index) and _is_permutation(value, self._row_count):
                    return _to_orders(np.asarray(value)) != self._original_order
        return _contains_call(key, {"argsort", "arg_sort", "lexsort", "permutation"})

    def _infer_call_orders(self, call: ast.Call) -> Orders:
        name = _get_call_name(call)
        if name in _ROW_FREE_NAMES:
            return self._infer_conversion_orders(call, name)
        if isinstance(call.func, ast.Name) and (orders := self._infer_function_orders(call, name)) is not None:
            return orders
        receiver_orders = self._infer_orders(call.func)
        argument_orders = self._merge_orders([*call.args, *call.keywords])
        orders = receiver_orders | argument_orders
        if not orders:
            return orders
        if (name == "reindex" or name.startswith("predict")) and argument_orders:
            return argument_orders
        if name == "sort_index" and self._can_sort_by_original_index(call):
            return _to_orders(self._identity.index.argsort())
        if name in _REORDERING_CALLS and not _is_along_columns(call):
            return _UNKNOWN_ORDER
        if name in _GROUP_ORDERED_CALLS and _contains_call(call.func, _GROUPING_CALLS):
            # With group_keys=False, pandas restores the input's order.
            keeps_order = name == "apply" and any(_has_keyword(node, "group_keys") for node in ast.walk(call.func))
            return orders if keeps_order else _UNKNOWN_ORDER
        if name in ("take", "gather") and any(map(self._is_reordering_key, call.args)):
            return _UNKNOWN_ORDER
        if name in ("merge", "join"):
            return self._infer_join_orders(call, orders)
        if name == "map" and receiver_orders:
            return receiver_orders
        return self._infer_subset_orders(call, name, orders)

    def _infer_conversion_orders(self, call: ast.Call, name: str) -> Orders:
        """`to_dict("records")` and a frame's `unique()` return rows, unlike the other calls in `_ROW_FREE_NAMES`."""
        if not isinstance(call.func, ast.Attribute):
            return _NO_ORDER
        receiver = call.func.value
        orders = self._infer_orders(receiver)
        if name == "to_dict" and (call.args or call.keywords):
            return orders
        if name != "unique" or not orders:
            return _NO_ORDER
        if isinstance(receiver, ast.Call):
            is_frame_method = _get_call_name(receiver) in _FRAME_RETURNING_CALLS
        elif isinstance(receiver, ast.Subscript):
            is_frame_method = self._is_column_selection(receiver.slice)
        else:
            value = self._get_value(receiver)
            is_frame_method = isinstance(receiver, ast.Name) and (value is None or hasattr(type(value), "columns"))
        if not is_frame_method:
            return _NO_ORDER
        return orders | _SUBSET if _get_options(call).get("maintain_order") == "True" else _UNKNOWN_ORDER

    def _infer_subset_orders(self, call: ast.Call, name: str, orders: Orders) -> Orders:
        """Add, remove or resolve the `_SUBSET` marker in `orders`, which are those of the inputs of `call`."""
        receiver = call.func.value if isinstance(call.func, ast.Attribute) else None
        is_method = receiver is not None and not isinstance(self._get_value(receiver), ModuleType)
        if name in _AGGREGATING_CALLS and receiver is not None and self._is_grouped(receiver):
            return _SUBSET
        if name in _REDUCING_CALLS and not call.keywords and len(call.args) == (0 if is_method else 1):
            return orders - _SUBSET
        if name in _SELECTING_CALLS and not (name == "filter" and all(map(self._is_column_selection, call.args))):
            return orders | _SUBSET
        is_concatenation = (
            name in _CONCATENATING_CALLS
            or (name == "append" and not is_method)
            or (name == "sum" and receiver is None)
            or (name in ("ravel", "flatten", "reshape") and _contains_call(call, {"array", "stack"}))
        )
        return _concatenate_orders(orders) if is_concatenation and not _is_along_columns(call) else orders

    def _infer_join_orders(self, call: ast.Call, input_orders: Orders) -> Orders:
        """A join follows its left frame, or its right frame with how="right"."""
        operands = [
            *call.args,
            *(keyword.value for keyword in call.keywords if keyword.arg in ("left", "right", "other")),
        ]
        if isinstance(call.func, ast.Attribute):
            receiver = call.func.value
            value = self._get_value(receiver)
            if isinstance(receiver, ast.Constant) or isinstance(value, str) or ast.unparse(receiver) == "os.path":
                return input_orders
            if not isinstance(value, ModuleType):
                operands.insert(0, receiver)
        options = _get_options(call)
        if len(operands) < 2:
            return input_orders
        if options.get("sort") == "True" or options.get("how") in ("'outer'", "'full'"):
            return _UNKNOWN_ORDER
        leading_orders, other_orders = map(self._infer_orders, operands[:2])
        if options.get("how") == "'right'" or options.get("maintain_order", "").startswith("'right"):
            leading_orders, other_orders = other_orders, leading_orders
        if other_orders - _SUBSET and (not leading_orders or leading_orders >= _SUBSET):
            return _UNKNOWN_ORDER
        return leading_orders

    def _can_sort_by_original_index(self, call: ast.Call) -> bool:
        return not (self._may_replace_index or call.args or call.keywords) and self._identity.index.is_unique

    def _infer_function_orders(self, call: ast.Call, name: str) -> Orders | None:
        """Follow a call into a function of the notebook. Return None for any other callable."""
        function = self._namespace.get(name)
        if not isinstance(function, FunctionType) or function.__globals__ is not self._function_globals:
            return None
        if len(self._returned_orders) >= _MAX_CALL_DEPTH or any(isinstance(node, ast.Starred) for node in call.args):
            return None
        try:
            definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
        except (OSError, SyntaxError):
            return None
        if not isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef) or definition.args.vararg:
            return None
        parameter_names = [parameter.arg for parameter in definition.args.posonlyargs + definition.args.args]
        arguments = dict(zip(parameter_names, call.args, strict=False))
        arguments |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
        caller_orders = self._orders
        self._orders = caller_orders | {name: self._infer_orders(value) for name, value in arguments.items()}
        self._note_index_replacement(definition)
        self._returned_orders.append(_NO_ORDER)
        for statement in definition.body:
            self._apply_statement(statement, is_conditional=False)
        self._orders = caller_orders
        return self._returned_orders.pop() or None


def _to_orders(indices: np.ndarray) -> Orders:
    return frozenset([indices.astype(np.intp).tobytes()])


def _concatenate_orders(orders: Orders) -> Orders:
    return _UNKNOWN_ORDER if orders >= _SUBSET else orders


def _is_mask(value: object) -> bool:
    return getattr(value, "shape", ()) != () and str(getattr(value, "dtype", "")).lower() in ("bool", "boolean")


def _is_permutation(values: Any, row_count: int) -> bool:
    if values.shape != (row_count,) or values.dtype.kind not in "iu":
        return False
    return np.array_equal(np.sort(values), np.arange(row_count))


def _get_row_key(key: ast.expr) -> ast.expr:
    return key.elts[0] if isinstance(key, ast.Tuple) and key.elts else key


def _get_names(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def _is_eager_frame(value: object) -> bool:
    try:
        return is_frame(value)
    except InputError:  # a lazy frame
        return False


def _get_call_name(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _contains_call(tree: ast.AST, names: set[str]) -> bool:
    return any(isinstance(node, ast.Call) and _get_call_name(node) in names for node in ast.walk(tree))


def _has_keyword(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Call) and any(keyword.arg == name for keyword in node.keywords)


def _is_along_columns(call: ast.Call) -> bool:
    axes = [keyword.value for keyword in call.keywords if keyword.arg in ("axis", "dim")]
    if _get_call_name(call) in ("sort", "flip"):
        axes += call.args[-1:]
    is_horizontal = _get_options(call).get("how") == "'horizontal'"
    return is_horizontal or any(ast.unparse(axis) in ("1", "-1", "'columns'") for axis in axes)


def _get_options(call: ast.Call) -> dict[str | None, str]:
    return {keyword.arg: ast.unparse(keyword.value) for keyword in call.keywords}
