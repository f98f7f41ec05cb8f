"""The report builder and the view class of each result type. A new result type is registered here only."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from nbshake._cross_validation.results import FoldResults
from nbshake._ensemble.result import Blend
from nbshake._folds.result import Folds
from nbshake._reporting.blend_report import build_blend_report
from nbshake._reporting.blend_view import BlendView
from nbshake._reporting.chart_data import Ranges, ViewState
from nbshake._reporting.fold_results_report import build_fold_results_report
from nbshake._reporting.fold_results_view import FoldResultsView
from nbshake._reporting.folds_report import build_folds_report
from nbshake._reporting.folds_view import FoldsView
from nbshake._reporting.report import Report
from nbshake._reporting.shakeup_report import build_shakeup_report
from nbshake._reporting.shakeup_view import ShakeupView
from nbshake._reporting.shift_report import build_shift_report
from nbshake._reporting.shift_view import ShiftView
from nbshake._result import Result
from nbshake._shakeup.result import Shakeup
from nbshake._shift.result import Shift


class View(Protocol):
    """Converts a result to chart data."""

    def __init__(self, result: Any) -> None: ...

    def build_view_state(self, ranges: Ranges) -> ViewState:
        """Return the charts with `ranges` selected. Empty `ranges` select everything."""


class _Registration(NamedTuple):
    view_class: type[View]
    build_report: Callable[[Any], Report]


_REGISTRY: dict[type[Result], _Registration] = {
    Blend: _Registration(BlendView, build_blend_report),
    Folds: _Registration(FoldsView, build_folds_report),
    FoldResults: _Registration(FoldResultsView, build_fold_results_report),
    Shakeup: _Registration(ShakeupView, build_shakeup_report),
    Shift: _Registration(ShiftView, build_shift_report),
}


def get_view_class(result: Result) -> type[View]:
    """Return the view class registered for the type of `result`."""
    return _REGISTRY[type(result)].view_class


def build_report(result: Result) -> Report:
    """Return the text content of `result`'s output."""
    return _REGISTRY[type(result)].build_report(result)
