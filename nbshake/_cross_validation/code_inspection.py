"""What the user's code shows before it runs."""

import ast
import inspect
from collections.abc import Callable, Iterable, Iterator

_SINGLE_VALUE_NODES = (ast.Constant, ast.Compare, ast.Dict, ast.UnaryOp)
_SINGLE_VALUE_METHODS = {"predict", "predict_proba", "decision_function", "to_numpy", "numpy", "zeros", "ones", "full"}
_SCOPE_NODES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)

type FunctionNode = ast.FunctionDef | ast.Lambda


def is_pair(value: object) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2


def get_pair_elements(expression: ast.expr) -> list[ast.expr]:
    """Return the expression for each element of a pair: its own if the pair is a literal, or else the whole."""
    match expression:
        case ast.Tuple(elts=[_, _] as elements) | ast.List(elts=[_, _] as elements):
            return elements
    return [expression, expression]


def is_visibly_not_pair(expression: ast.expr, frame_names: Iterable[str]) -> bool:
    """Whether the syntax of `expression` rules out a pair. `frame_names` are the variables that hold frames."""
    match expression:
        case ast.Tuple(elts=elements) | ast.List(elts=elements):
            return len(elements) != 2 and not any(isinstance(element, ast.Starred) for element in elements)
        case ast.Call(func=ast.Attribute(attr=name), args=[] | [_]) if name in _SINGLE_VALUE_METHODS:
            return True
        case ast.Name(id=name):
            return name in frame_names
        case ast.Subscript(slice=ast.Tuple(elts=[ast.Slice(), *_])):
            return True
        case ast.Attribute(value=ast.Name(id=name)) | ast.Subscript(value=ast.Name(id=name)):
            return name in frame_names
        case ast.BinOp(op=operator):
            return not isinstance(operator, ast.Add | ast.Mult)  # these two also build tuples
    return isinstance(expression, _SINGLE_VALUE_NODES)


def find_assigned_names(tree: ast.AST) -> set[str]:
    """Return the names that `tree` binds in its own scope, or declares global in a function."""
    names = {name for node in ast.walk(tree) if isinstance(node, ast.Global) for name in node.names}
    for node in _walk_scope([tree]):
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.MatchAs(name=str(name)):
                names.add(name)
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                names.add(name)
            case ast.alias(name=name, asname=alias):
                names.add(alias or name.partition(".")[0])
    return names


def find_function_nodes(function: Callable[..., object]) -> list[FunctionNode]:
    """Return the definitions that may be `function`: several for lambdas on one line, and none without source."""
    if not inspect.isfunction(function):
        return []
    try:
        module = ast.parse("".join(inspect.findsource(function)[0]))
    except (OSError, SyntaxError):
        return []
    code = function.__code__
    candidates = [
        node
        for node in ast.walk(module)
        if isinstance(node, ast.FunctionDef | ast.Lambda)
        and getattr(node, "name", "<lambda>") == code.co_name
        and min(part.lineno for part in [node, *getattr(node, "decorator_list", [])]) == code.co_firstlineno
        and len(node.args.posonlyargs + node.args.args) == code.co_argcount
    ]
    starts = {(line, column) for line, _, column, _ in code.co_positions()}
    matches: list[FunctionNode] = [
        node
        for node in candidates
        if isinstance(node, ast.Lambda) and (node.body.lineno, node.body.col_offset) in starts
    ]
    return matches or candidates


def get_function_body(node: FunctionNode) -> list[ast.stmt]:
    return [ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body


def find_returned_expressions(node: FunctionNode) -> list[ast.expr]:
    return [
        child.value for child in _walk_scope(get_function_body(node)) if isinstance(child, ast.Return) and child.value
    ]


def _walk_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """As `ast.walk`, without the bodies of nested functions and classes, or the targets of comprehensions."""
    for node in nodes:
        yield node
        if isinstance(node, ast.comprehension):
            yield from _walk_scope([node.iter, *node.ifs])
        elif not isinstance(node, _SCOPE_NODES):
            yield from _walk_scope(ast.iter_child_nodes(node))
