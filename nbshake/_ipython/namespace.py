"""The variables that a magic sees: the calling function's locals, and the notebook's globals."""

import sys
from collections import ChainMap
from typing import Any

from nbshake._commands.variables import Namespace
from nbshake._diagnostics import InputError

_DISPATCH_PACKAGES = ("nbshake", "IPython", "decorator")


class FunctionScope(ChainMap[str, Any]):
    """A function's locals together with the notebook's globals. A name is rebound where it is defined."""

    def __init__(self, local_variables: Namespace, user_namespace: Namespace, *, prefers_locals: bool) -> None:
        self._user_namespace = user_namespace
        self._frame_variables = local_variables
        self.local_variables = {
            name: value for name, value in local_variables.items() if prefers_locals or name not in user_namespace
        }
        super().__init__(self.local_variables, user_namespace)

    def __setitem__(self, name: str, value: Any) -> None:
        if name not in self.local_variables:
            self._user_namespace[name] = value
        elif sys.version_info >= (3, 13):
            self._frame_variables[name] = self.local_variables[name] = value
        else:
            raise InputError(
                f"Python 3.12 cannot rebind the local variable {name!r}. Leave out --to, and write {name} = "
                "folds.assign() with the result of %folds."
            )


def get_caller_scope(user_namespace: Namespace) -> Namespace:
    """Return the variables of the code that called the magic.

    The locals of a function outside the notebook, which calls `run_line_magic`, never hide the notebook's variables.
    """
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _DISPATCH_PACKAGES:
        frame = frame.f_back
    if frame.f_locals is user_namespace or frame.f_locals is frame.f_globals:
        return user_namespace
    return FunctionScope(frame.f_locals, user_namespace, prefers_locals=frame.f_globals is user_namespace)
