"""The body of a `%%folds` cell, compiled once and run in the user's namespace."""

import ast
import asyncio
import contextvars
import hashlib
import inspect
from collections.abc import Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import CodeType
from typing import Any

from nbshake._commands.variables import Namespace, Scope
from nbshake._cross_validation.code_inspection import (
    find_assigned_names,
    get_pair_elements,
    is_pair,
    is_visibly_not_pair,
)
from nbshake._cross_validation.fold_output import SplitOutput
from nbshake._cross_validation.row_order_tracker import RowOrderTracker
from nbshake._ipython.namespace import FunctionScope


class CompiledCell:
    """A cell's top-level statements, compiled separately so that row orders can be tracked between them.

    Implements the `Cell` protocol.
    """

    def __init__(self, shell: Any, line: str, cell: str, scope: Scope) -> None:
        self._shell = shell
        self.namespace: Namespace = shell.user_ns
        self.local_variables: Scope = scope.local_variables if isinstance(scope, FunctionScope) else {}
        blank_line_count = len(cell) - len(cell.lstrip("\n"))  # IPython drops these lines, and tracebacks need them
        source = f"# {line}\n" + "\n" * blank_line_count + shell.transform_cell(cell)
        filename = shell.compile.cache(source, shell.execution_count)
        module = shell.transform_ast(shell.compile.ast_parse(source, filename=filename))
        self.syntax_tree = ast.Module(list(module.body), [])
        self.fingerprint = hashlib.sha256(ast.dump(module).encode()).hexdigest()
        self.has_final_expression = bool(module.body) and isinstance(module.body[-1], ast.Expr)
        self.assigned_names = find_assigned_names(module) | _find_names_assigned_by_magics(module)
        self.read_names = {node.id for node in ast.walk(module) if isinstance(node, ast.Name)}
        self._expression = module.body.pop().value if self.has_final_expression else ast.Constant(None)
        frame_names = {"train", "valid", "test"} - self.assigned_names
        self.may_return_pair = not is_visibly_not_pair(self._expression, frame_names)
        self._statements: list[ast.stmt] = module.body
        expression = ast.fix_missing_locations(ast.Expression(self._expression))
        with shell.compile.extra_flags(ast.PyCF_ALLOW_TOP_LEVEL_AWAIT):
            self._codes = [shell.compile(ast.Module([node], []), filename, "exec") for node in self._statements]
            self._codes.append(shell.compile(expression, filename, "eval"))

    def run(self, frame_names: Sequence[str], artifact_names: Sequence[str]) -> SplitOutput:
        """Run the cell, and return the value of its final expression as a prediction for each of `frame_names`."""
        __tracebackhide__ = True
        trackers = [RowOrderTracker(self._shell.user_ns, name) for name in frame_names]
        value: Any
        if any(map(_is_coroutine_code, self._codes)):
            value = _run_coroutine(self._execute_async(trackers))
        else:
            for index in range(len(self._codes)):
                value = self._evaluate_step(index)
                self._finish_step(index, trackers)
        artifacts = {name: self.namespace.get(name) for name in artifact_names}
        if len(trackers) < 2:
            predictions = tuple(tracker.describe_output(self._expression, value) for tracker in trackers)
            return SplitOutput(value, predictions, artifacts)
        if not is_pair(value):
            return SplitOutput(value)
        elements = get_pair_elements(self._expression)
        derivations = [[tracker.is_derived_from_frame(element) for tracker in trackers] for element in elements]
        predictions = tuple(map(RowOrderTracker.describe_output, trackers, elements, value))
        return SplitOutput(value, predictions, artifacts, is_swapped=derivations == [[False, True], [True, False]])

    async def _execute_async(self, trackers: list[RowOrderTracker]) -> object:
        __tracebackhide__ = True
        for index, code in enumerate(self._codes):
            value = self._evaluate_step(index)
            if _is_coroutine_code(code):
                value = await value
            self._finish_step(index, trackers)
        return value

    def _evaluate_step(self, index: int) -> Any:
        __tracebackhide__ = True
        return eval(self._codes[index], self._shell.user_global_ns, self._shell.user_ns)

    def _finish_step(self, index: int, trackers: list[RowOrderTracker]) -> None:
        if index < len(self._statements):
            for tracker in trackers:
                tracker.observe_statement(self._statements[index])


def _find_names_assigned_by_magics(module: ast.Module) -> set[str]:
    """Return what lines such as `%time model = fit()` assign. IPython passes their code to the magic as text."""
    names: set[str] = set()
    for node in ast.walk(module):
        match node:
            case ast.Call(
                func=ast.Attribute(attr="run_line_magic" | "run_cell_magic"), args=[*_, ast.Constant(value=str(code))]
            ):
                with suppress(SyntaxError):
                    names |= find_assigned_names(ast.parse(code))
    return names


def _is_coroutine_code(code: CodeType) -> bool:
    return bool(code.co_flags & inspect.CO_COROUTINE)


def _run_coroutine(coroutine: Coroutine[Any, Any, object]) -> object:
    __tracebackhide__ = True
    # A kernel's event loop is blocked by the magic itself, so the cell gets its own loop in a worker thread.
    loop = asyncio.new_event_loop()
    task = loop.create_task(coroutine)
    try:
        with ThreadPoolExecutor(max_workers=1) as executor:
            future = executor.submit(contextvars.copy_context().run, loop.run_until_complete, task)
            try:
                return future.result()
            except KeyboardInterrupt:
                loop.call_soon_threadsafe(task.cancel)
                raise
    finally:
        loop.close()
