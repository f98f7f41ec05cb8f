"""Static analysis of the outer variables that a cell or a function reads, and of how it uses each."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType

_FIT_METHODS = {"fit", "fit_transform", "fit_predict"}
_APPEND_METHODS = {"append", "extend", "add", "update"}
_PYTHON_MAGICS = {"time", "timeit", "prun", "capture"}
_SHELL_METHODS = {"system", "getoutput", "run_line_magic", "run_cell_magic"}
DYNAMIC_LOOKUPS = {"eval", "exec", "globals", "locals", "vars", "get_ipython"}


@dataclass
class NameUsage:
    """How code uses a variable that it may not have assigned.

    Attributes
    ----------
    assigned_names : set of str
        The names that are assigned at every use. A function in this variable does not see their outer values.
    is_read : bool
        False if the code only accumulates into the variable, as in `models.append(model)` or `total += score`.
    is_modified : bool
        Whether the code accumulates into the variable.
    reads_fitted_state : bool
        False if every use is `clone(name)`, or is or follows `name.fit(...)`.
    is_assigned_in_loop : bool
        Whether every use follows a loop that assigns the variable, unless it has no iterations.
    overwritten_keys : set or None
        The constant keys that `name[key] = ...` assigns before every read. None before the first read.
    """

    assigned_names: set[str]
    is_read: bool = False
    is_modified: bool = False
    reads_fitted_state: bool = False
    is_assigned_in_loop: bool = True
    overwritten_keys: set[object] | None = None


@dataclass
class _FlowState:
    """What holds on every path to the current statement."""

    assigned: set[str] = field(default_factory=set)
    assigned_in_loop: set[str] = field(default_factory=set)
    fitted: set[str] = field(default_factory=set)
    assigned_items: set[tuple[str, object]] = field(default_factory=set)

    def intersect(self, other: "_FlowState") -> "_FlowState":
        return _FlowState(*(facts & getattr(other, name) for name, facts in vars(self).items()))

    def copy(self) -> "_FlowState":
        return self.intersect(self)


def analyze_cell(module: ast.Module, bound_names: Iterable[str]) -> dict[str, NameUsage]:
    """Return the variables that `module` may use before it assigns them. `bound_names` are assigned beforehand."""
    visitor = _UsageVisitor(bound_names)
    visitor.visit_all(module.body)
    return visitor.usages


@lru_cache(maxsize=256)
def analyze_function(code: CodeType) -> dict[str, NameUsage]:
    """Return the usage of each name in the source of `code`. Empty for a lambda, or if the source is unavailable."""
    visitor = _UsageVisitor(())
    with suppress(OSError, SyntaxError):
        definition = ast.parse(textwrap.dedent(inspect.getsource(code))).body[0]
        if isinstance(definition, ast.FunctionDef) and definition.name == code.co_name:
            visitor.visit_all(definition.body)
    return visitor.usages


def find_query_names(text: str) -> list[str]:
    """Return the variables that `DataFrame.query(text)` would read."""
    return re.findall(r"(?<!\w)@([^\W\d]\w*)", text)


class _UsageVisitor(ast.NodeVisitor):
    """Definite-assignment analysis. Nodes are visited in evaluation order."""

    def __init__(self, bound_names: Iterable[str]) -> None:
        self.usages: dict[str, NameUsage] = {}
        self._state = _FlowState(set(bound_names))
        self._local_names: set[str] = set()
        self._definitions: dict[str, list[ast.FunctionDef | ast.AsyncFunctionDef]] = {}
        self._active_definitions: set[ast.AST] = set()

    def visit_all(self, nodes: Iterable[ast.AST | None]) -> None:
        for node in nodes:
            if node is not None:
                self.visit(node)

    @contextmanager
    def _enter_branch(self, local_names: Iterable[str] = ()) -> Iterator[None]:
        """Discard the assignments of code that may not run."""
        state = self._state.copy()
        outer_names = self._local_names
        self._local_names = outer_names | set(local_names)
        yield
        self._state = state
        self._local_names = outer_names

    def _visit_alternatives(self, alternatives: Iterable[Sequence[ast.AST]]) -> None:
        final_state = None
        for nodes in alternatives:
            with self._enter_branch():
                self.visit_all(nodes)
                if not (nodes and isinstance(nodes[-1], ast.Raise)):
                    final_state = self._state.intersect(final_state or self._state)
        self._state = final_state or self._state

    def _record_use(self, name: str, *, is_read: bool = True, reads_fitted_state: bool = True) -> None:
        state = self._state
        if name in self._local_names:
            return
        for definition in self._definitions.get(name, ()):
            self._visit_function_body(definition)
        if name in state.assigned:
            return
        usage = self.usages.setdefault(name, NameUsage(set(state.assigned)))
        usage.assigned_names &= state.assigned
        usage.is_assigned_in_loop &= name in state.assigned_in_loop
        usage.is_modified |= not is_read
        if is_read:
            usage.is_read = True
            usage.reads_fitted_state |= reads_fitted_state and name not in state.fitted
            keys = {key for owner, key in state.assigned_items if owner == name}
            usage.overwritten_keys = keys if usage.overwritten_keys is None else keys & usage.overwritten_keys

    def _record_assignment(self, name: str | None) -> None:
        if name is not None and name not in self._local_names:
            self._state.assigned.add(name)

    def _visit_modified(self, target: ast.expr) -> None:
        """Visit `name` or `name[...]`, whose value is changed and not otherwise used."""
        if isinstance(target, ast.Name):
            self._record_use(target.id, is_read=False)
        elif isinstance(target, ast.Subscript):
            self._visit_modified(target.value)
            self.visit(target.slice)
        elif isinstance(target, ast.Attribute) and target.attr in ("loc", "iloc"):
            self._visit_modified(target.value)
        else:
            self.visit(target)

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Store):
            self._record_assignment(node.id)
        elif isinstance(node.ctx, ast.Load):
            self._record_use(node.id)

    def visit_Constant(self, node: ast.Constant) -> None:
        for name in find_query_names(node.value) if isinstance(node.value, str) else ():
            self._record_use(name)

    def visit_Subscript(self, node: ast.Subscript) -> None:
        if not isinstance(node.ctx, ast.Store):
            self.generic_visit(node)
            return
        self._visit_modified(node)
        if isinstance(node.value, ast.Name) and isinstance(node.slice, ast.Constant):
            self._state.assigned_items.add((node.value.id, node.slice.value))

    def visit_Assign(self, node: ast.Assign) -> None:
        self.visit_all([node.value, *node.targets])

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is not None:
            self.visit_all([node.value, node.target])

    def visit_NamedExpr(self, node: ast.NamedExpr) -> None:
        self.visit_all([node.value, node.target])

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        self._visit_modified(node.target)
        self.visit(node.value)

    def visit_Expr(self, node: ast.Expr) -> None:
        match node.value:
            case ast.Call(ast.Attribute(target, method), arguments, keywords) if method in _APPEND_METHODS:
                self._visit_modified(target)
                self.visit_all([*arguments, *keywords])
            case _:
                self.visit(node.value)

    def visit_Call(self, node: ast.Call) -> None:
        match node:
            case ast.Call(ast.Attribute(ast.Name(name), method)) if method in _FIT_METHODS:
                self._record_use(name, reads_fitted_state=False)
                self.visit_all([*node.args, *node.keywords])
                if name not in self._local_names:
                    self._state.fitted.add(name)
            case ast.Call(
                ast.Name("clone") | ast.Attribute(ast.Name("base") | ast.Attribute(_, "base"), "clone"),
                [ast.Name(name)],
            ):
                self.visit(node.func)
                self._record_use(name, reads_fitted_state=False)
            case ast.Call(ast.Attribute(ast.Call(ast.Name("get_ipython")), method)) if method in _SHELL_METHODS:
                self._visit_magic(node)
            case ast.Call(ast.Name("vars"), [argument]):
                self.visit(argument)
            case _:
                self.generic_visit(node)

    def _visit_magic(self, node: ast.Call) -> None:
        texts = [str(argument.value) for argument in node.args if isinstance(argument, ast.Constant)]
        if len(texts) != len(node.args) or texts[:1] == ["run"]:
            self.generic_visit(node)  # records get_ipython, a dynamic lookup
            return
        if len(texts) > 1 and texts[0] in _PYTHON_MAGICS:
            with suppress(SyntaxError):  # the magic has options
                statements = ast.parse(texts[-1].strip()).body
                self._visit_alternatives([statements, []] if texts[0] == "timeit" else [statements])
                return
        text = " ".join(texts)
        if len(texts) == 1:  # a shell command reads variables only through {expression} and $name
            text = " ".join(re.findall(r"\{.*\}|\$[\w.]+", text))
        for name in re.findall(r"[^\W\d]\w*", text):
            self._record_use(name)

    def visit_alias(self, node: ast.alias) -> None:
        self._record_assignment(node.asname or node.name.partition(".")[0])

    def visit_If(self, node: ast.If) -> None:
        self.visit(node.test)
        self._visit_alternatives([node.body, node.orelse])

    def visit_IfExp(self, node: ast.IfExp) -> None:
        self.visit(node.test)
        self._visit_alternatives([[node.body], [node.orelse]])

    def visit_BoolOp(self, node: ast.BoolOp) -> None:
        self.visit(node.values[0])
        self._visit_alternatives([[*node.values[1:]], []])

    def visit_Match(self, node: ast.Match) -> None:
        self.visit(node.subject)
        has_default = ast.unparse(node.cases[-1].pattern) == "_" and node.cases[-1].guard is None
        self._visit_alternatives([[case] for case in node.cases] + ([] if has_default else [[]]))

    def visit_MatchAs(self, node: ast.MatchAs) -> None:
        self.generic_visit(node)
        self._record_assignment(node.name)

    def visit_Try(self, node: ast.Try | ast.TryStar) -> None:
        with self._enter_branch():
            self.visit_all(node.finalbody)
        self._visit_alternatives([[*node.body, *node.orelse], *([handler] for handler in node.handlers)])
        self.visit_all(node.finalbody)

    visit_TryStar = visit_Try

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> None:
        self._record_assignment(node.name)
        self.generic_visit(node)

    def visit_With(self, node: ast.With) -> None:
        self.visit_all(node.items)
        may_suppress = any("suppress" in ast.unparse(item.context_expr) for item in node.items)
        self._visit_alternatives([node.body, []] if may_suppress else [node.body])

    def visit_For(self, node: ast.For | ast.AsyncFor | ast.While) -> None:
        self.visit(node.test if isinstance(node, ast.While) else node.iter)
        with self._enter_branch():
            self.visit_all(node.body if isinstance(node, ast.While) else [node.target, *node.body])
            loop_names = self._state.assigned | self._state.assigned_in_loop
        self._state.assigned_in_loop |= loop_names
        self._visit_alternatives([node.orelse, []])

    visit_AsyncFor = visit_While = visit_For

    def visit_ListComp(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> None:
        with self._enter_branch():
            for generator in node.generators:
                self.visit(generator.iter)
                self._local_names |= _find_stored_names(generator.target)
                self.visit_all(generator.ifs)
            self.visit_all([node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt])

    visit_SetComp = visit_GeneratorExp = visit_DictComp = visit_ListComp

    def visit_Lambda(self, node: ast.Lambda) -> None:
        self.visit_all([*node.args.defaults, *node.args.kw_defaults])
        with self._enter_branch(_find_parameter_names(node.args)):
            self.visit(node.body)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        self.visit_all([*node.decorator_list, *node.args.defaults, *node.args.kw_defaults])
        self._record_assignment(node.name)
        if node.decorator_list or self._local_names or self._active_definitions:
            self._visit_function_body(node)
        else:  # the body reads variables when it is called, which is after its name is read
            self._definitions.setdefault(node.name, []).append(node)

    visit_AsyncFunctionDef = visit_FunctionDef

    def _visit_function_body(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        if node in self._active_definitions:
            return
        self._active_definitions.add(node)
        with self._enter_branch():
            self._local_names = set() if node in self._definitions.get(node.name, ()) else self._local_names
            self._local_names |= _find_parameter_names(node.args) | _find_local_names(node.body)
            self.visit_all(node.body)
        self._active_definitions.remove(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self.visit_all([*node.decorator_list, *node.bases, *node.keywords])
        methods = [item for item in node.body if isinstance(item, ast.FunctionDef | ast.AsyncFunctionDef)]
        with self._enter_branch():
            for item in node.body:
                if isinstance(item, ast.FunctionDef | ast.AsyncFunctionDef):
                    self.visit_all([*item.decorator_list, *item.args.defaults, *item.args.kw_defaults])
                else:
                    self.visit(item)
        self._record_assignment(node.name)
        for method in methods:  # a method does not see the class attributes
            self._visit_function_body(method)


def _find_stored_names(target: ast.expr) -> set[str]:
    return {node.id for node in ast.walk(target) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def _find_parameter_names(arguments: ast.arguments) -> set[str]:
    return {node.arg for node in ast.iter_child_nodes(arguments) if isinstance(node, ast.arg)}


def _find_local_names(body: list[ast.stmt]) -> set[str]:
    """Return the names that a function's own scope assigns."""
    names: set[str] = set()
    outer_names: set[str] = set()
    pending: list[ast.AST] = list(body)
    while pending:
        match node := pending.pop():
            case ast.Name(name, ast.Store()) | ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                names.add(name)
            case ast.Global(declared_names) | ast.Nonlocal(declared_names):
                outer_names.update(declared_names)
            case ast.comprehension() | ast.Lambda():
                pass
            case _:
                pending.extend(ast.iter_child_nodes(node))
    return names - outer_names
