"""Resolve tokens to the user's variables."""

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from functools import reduce
from typing import Any

from nbshake._diagnostics import InputError, format_suggestion, format_value
from nbshake._result import unwrap_panel

type Scope = Mapping[str, Any]
type Namespace = MutableMapping[str, Any]

_IPYTHON_NAMES = ("In", "Out", "exit", "quit")


def is_variable(token: str, scope: Scope) -> bool:
    return token.removeprefix("@").split(".")[0] in scope


def resolve_variable(token: str, scope: Scope, parameter_name: str) -> Any:
    """Evaluate `name`, `@name` or `name.attribute`. A panel evaluates to its current result.

    Error messages begin with `parameter_name`.
    """
    name, *attributes = token.removeprefix("@").split(".")
    if name not in scope:
        suggestion = format_suggestion(name, list_public_names(scope))
        raise InputError(f"{parameter_name}: there is no variable {format_value(name)}. {suggestion}")
    try:
        return unwrap_panel(reduce(getattr, attributes, scope[name]))
    except AttributeError as error:
        raise InputError(f"{parameter_name}: {format_value(token)} cannot be resolved: {error}.") from None
    except InputError as error:
        raise InputError(f"{parameter_name}: {format_value(token)} cannot be used. {error}") from None


def list_public_names(scope: Scope) -> list[str]:
    # A form's thread reads the namespace while cells may change it, so iterate over a copy.
    return [name for name in list(scope) if not name.startswith("_") and name not in _IPYTHON_NAMES]


@contextmanager
def preserve_variables(namespace: Namespace, names: Iterable[str]) -> Iterator[None]:
    """Restore or remove `names` on exit, also after an error."""
    names = list(names)
    previous_values = {name: namespace[name] for name in names if name in namespace}
    try:
        yield
    finally:
        for name in names:
            namespace.pop(name, None)
        namespace.update(previous_values)
