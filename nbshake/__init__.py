"""Balanced cross-validation folds and leaderboard shake-up forecasts, inside Jupyter."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from IPython import InteractiveShell

    from nbshake._cross_validation.cache.loading import load_results
    from nbshake._cross_validation.results import FoldResults
    from nbshake._cross_validation.run import run_folds
    from nbshake._diagnostics import InputError
    from nbshake._ensemble.fit import fit_blend
    from nbshake._ensemble.result import Blend
    from nbshake._folds.make import audit, make_folds
    from nbshake._folds.result import Folds
    from nbshake._folds.splitter import FoldSplitter
    from nbshake._metrics.metric import Metric
    from nbshake._metrics.score import score
    from nbshake._shakeup.result import Shakeup
    from nbshake._shakeup.simulate import simulate
    from nbshake._shift.measure import measure_shift
    from nbshake._shift.result import Shift

__version__ = "0.1.0"

__all__ = [
    "Blend",
    "FoldResults",
    "FoldSplitter",
    "Folds",
    "InputError",
    "Metric",
    "Shakeup",
    "Shift",
    "audit",
    "fit_blend",
    "load_ipython_extension",
    "load_results",
    "make_folds",
    "measure_shift",
    "run_folds",
    "score",
    "simulate",
]

# Names are imported on first access, so that `%load_ext nbshake` imports neither Numba nor scikit-learn.
_MODULE_BY_NAME = {
    "audit": "_folds.make",
    "make_folds": "_folds.make",
    "Folds": "_folds.result",
    "FoldSplitter": "_folds.splitter",
    "FoldResults": "_cross_validation.results",
    "load_results": "_cross_validation.cache.loading",
    "run_folds": "_cross_validation.run",
    "Blend": "_ensemble.result",
    "fit_blend": "_ensemble.fit",
    "Shift": "_shift.result",
    "measure_shift": "_shift.measure",
    "InputError": "_diagnostics",
    "Metric": "_metrics.metric",
    "score": "_metrics.score",
    "Shakeup": "_shakeup.result",
    "simulate": "_shakeup.simulate",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'nbshake' has no attribute {name!r}")
    return getattr(import_module(f"nbshake.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """Register `%folds`, `%%folds`, `%blend` and `%shakeup`. `%load_ext nbshake` calls this.

    Parameters
    ----------
    shell : IPython.InteractiveShell
        The shell that receives the magics and their tab completion.
    """
    from nbshake._ipython.magics import register_magics

    register_magics(shell)
