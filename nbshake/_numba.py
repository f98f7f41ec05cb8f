"""Numba decorators and a random number generator, shared by all kernels."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable

from nbshake._diagnostics import InputError
from nbshake._progress import PROGRESS_REPORTER

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}


def compile_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use. Kernels allocate nothing, so they skip Numba's reference counting."""
    if cast(Any, numba.config).DISABLE_JIT:
        return cast(Function, _raise_jit_disabled)
    compiled = cast(Any, numba.njit)(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no cache directory is writable: compile in each process
        compiled.enable_caching()
    return cast(Function, compiled)


def _raise_jit_disabled(*arguments: Any) -> None:
    """Replace every kernel when Numba is off: the kernels use LLVM intrinsics, which Python cannot run."""
    raise InputError(
        "nbshake needs Numba's compiler, which NUMBA_DISABLE_JIT=1 turns off. Unset that environment variable and "
        "restart Python."
    )


def compile_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a function that is inlined into the kernels that call it."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


@compile_inline
def advance_lcg_state(state: np.uint64) -> np.uint64:
    """Return the next state of a 64-bit linear congruential generator (Knuth's constants)."""
    return state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)


@compile_inline
def draw_bounded_integer(state: np.uint64, limit: int | np.uint64) -> np.int64:
    """Map `state` to an integer in [0, `limit`). Uses the high bits, since an LCG's low bits have short periods."""
    return np.int64(((state >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32))


class _CompilationListener(event.Listener):
    """Reports the first kernel compilation, which delays the first call."""

    has_reported = False

    def on_start(self, compile_event: Any) -> None:
        if not self.has_reported and compile_event.data["dispatcher"].py_func.__module__.startswith("nbshake."):
            self.has_reported = True
            PROGRESS_REPORTER.get().report_message(
                "nbshake is compiling its inner loops. This takes a few seconds, once."
            )

    def on_end(self, compile_event: Any) -> None:
        """Do nothing; `event.Listener` requires this method."""


event.register("numba:compile", _CompilationListener())
