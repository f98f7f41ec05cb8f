"""The part of a cache key that comes from the user's code: the code itself, and the values that it reads."""

import ast
import functools
import hashlib
import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from nbshake._cross_validation.cache.name_analysis import NameUsage, analyze_cell
from nbshake._cross_validation.cache.value_digests import INCREMENTAL_FIT_NAMES, UnhashableValueError, ValueHasher

_FUNCTION_NAME = "the function"


@dataclass
class CodeSnapshot:
    """The state of the values that code reads, at one moment.

    Attributes
    ----------
    digests : dict
        The digest of each variable that the code itself reads.
    variable_digests : dict
        The same, with the variables that are read through functions and classes. Used only in messages.
    accumulator_names : set of str
        The variables that the code accumulates into.
    errors : dict
        For each variable that cannot be hashed, the reason.
    """

    digests: dict[str, str] = field(default_factory=dict)
    variable_digests: dict[str, str] = field(default_factory=dict)
    accumulator_names: set[str] = field(default_factory=set)
    errors: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class CodeState:
    """Code, and the variables of `scope` that it reads. `namespace` holds the globals of the notebook's functions."""

    code_digest: str
    usages: Mapping[str, NameUsage]
    scope: Mapping[str, Any]
    namespace: Mapping[str, Any]
    fits_incrementally: bool = False

    @classmethod
    def from_cell(cls, module: ast.Module, namespace: Mapping[str, Any], bound_names: Collection[str]) -> "CodeState":
        """Describe a cell that runs in `namespace`, with `bound_names` assigned before each split."""
        identifiers = {getattr(node, "attr", None) or getattr(node, "id", None) for node in ast.walk(module)}
        code_digest = hashlib.sha256(ast.dump(module).encode("utf-8", "surrogatepass")).hexdigest()
        fits_incrementally = not INCREMENTAL_FIT_NAMES.isdisjoint(identifiers)
        return cls(code_digest, analyze_cell(module, bound_names), namespace, namespace, fits_incrementally)

    @classmethod
    def from_function(cls, function: Callable[..., object]) -> "CodeState":
        """Describe a callable. The module that defines it counts as the notebook."""
        usage = NameUsage(set(), is_read=True, reads_fitted_state=True, is_assigned_in_loop=False)
        namespace = getattr(_find_definition(function), "__globals__", {})
        return cls("", {_FUNCTION_NAME: usage}, {_FUNCTION_NAME: function}, namespace)

    def take_snapshot(self) -> CodeSnapshot:
        """Hash the current values."""
        snapshot = CodeSnapshot()
        for name, usage in self.usages.items():
            hasher = ValueHasher(self.namespace, usage.assigned_names)
            try:
                snapshot.digests[name] = hasher.digest_variable(name, self.scope, usage).hex()
            except UnhashableValueError as error:
                snapshot.errors[name] = str(error)
            snapshot.variable_digests |= hasher.variable_digests
            snapshot.accumulator_names |= hasher.accumulator_names
        return snapshot

    def find_carried_state(self, before: CodeSnapshot, after: CodeSnapshot) -> list[str]:
        """Return the variables whose change by one split can affect the next, such as a shared random generator."""
        names = [name for name, digest in before.digests.items() if after.digests.get(name) != digest]
        carried_names = [name for name in names if not self._is_reset_by_each_split(name, before.digests[name])]
        if carried_names == [_FUNCTION_NAME]:
            return find_changed_names(before.variable_digests, after.variable_digests)
        return carried_names

    def _is_reset_by_each_split(self, name: str, initial_digest: str) -> bool:
        """Whether the code reassigns the variable, or has only fitted estimators in it that started unfitted."""
        usage = self.usages[name]
        if usage.is_assigned_in_loop:
            return True
        hasher = ValueHasher(self.namespace, usage.assigned_names, ignores_fitted_state=True)
        try:
            digest = hasher.digest_variable(name, self.scope, usage).hex()
        except UnhashableValueError:
            return False
        return digest == initial_digest and not (self.fits_incrementally or hasher.fits_incrementally)


def find_changed_names(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """Return the variables whose digests differ, or the function if no variable explains its change."""
    names = [name for name, digest in after.items() if before.get(name, digest) != digest]
    return [name for name in names if name != _FUNCTION_NAME] or names


def get_function_name(function: Callable[..., object]) -> str:
    """Return the name under which `run_folds` stores the results of `function`."""
    while isinstance(function, functools.partial) and not hasattr(function, "__name__"):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


def _find_definition(function: Callable[..., object]) -> object:
    while isinstance(function, functools.partial):
        function = function.func
    function = inspect.unwrap(function)
    return function if inspect.isroutine(function) else type(function).__call__
