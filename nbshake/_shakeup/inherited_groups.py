"""Simulate with the groups behind the predictions, for a call that has no `group`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from nbshake._data.provenance import RowGroups
from nbshake._diagnostics import Diagnostic, DiagnosticKind, InputError, format_count, format_values
from nbshake._folds.inheritance import InheritedGroups, find_inherited_groups
from nbshake._metrics.evaluation_data import EvaluationData
from nbshake._shakeup.result import Shakeup
from nbshake._shakeup.sampler_factory import Groups, SamplingDesign, read_board_groups
from nbshake._typing import ColumnsLike

type Simulation = Callable[[SamplingDesign, ColumnsLike | None], Shakeup]
"""Runs a design. The second argument holds the columns or values that the design's groups came from."""


def simulate_with_inherited_groups(simulation: Simulation, design: SamplingDesign, data: EvaluationData) -> Shakeup:
    """Run `design` with the inherited groups. If they cannot be used, run it without them and mark it rough."""
    inherited = find_inherited_groups(data.models)
    if inherited is None:
        return simulation(design, None)
    names = format_values(inherited.groups.names)
    try:
        result = _simulate_with_groups(simulation, design, data, inherited)
    except InputError as error:
        message = (
            f"The boards divide the groups of {names} from {inherited.origin}, so the spread may be understated. "
            f"{error} To state that the rows are independent, pass group=False."
        )
    else:
        if not inherited.omitted_names:
            return result
        return _mark_rough(
            result,
            "The models' folds have different groups, which cannot all be kept whole. The boards hold those of "
            f"{names} and divide those of {format_values(inherited.omitted_names)}. Pass group to choose.",
        )
    return _mark_rough(simulation(design, None), message)  # an error that the groups did not cause is raised again


def _simulate_with_groups(
    simulation: Simulation, design: SamplingDesign, data: EvaluationData, inherited: InheritedGroups
) -> Shakeup:
    groups = inherited.groups
    if groups.count < 2:
        raise InputError("All rows are in 1 group, and two boards need 2 or more.")
    mean_group_size = design.row_count / groups.count
    if (board_size := min(design.sizes)) < mean_group_size:
        raise InputError(
            f"A group has {mean_group_size:,.0f} rows on average, more than a board of "
            f"{format_count(board_size, 'row')}."
        )
    description = (
        f"hold whole groups of {format_values(groups.names)} ({groups.count:,}; inherited from {inherited.origin}, "
        "which group=False overrides)"
    )
    result = simulation(replace(design, groups=Groups(groups.codes, description)), _select_group_argument(data, groups))
    if np.isnan(result.raw_scores).all(axis=0).any():
        raise InputError(f"No board of whole groups has a defined {result.metric}.")
    return result


def _select_group_argument(data: EvaluationData, groups: RowGroups) -> ColumnsLike:
    """Prefer the group columns to their codes, so that a function that depends on the columns' values is detected."""
    if data.metric.definition is None:
        with suppress(InputError):  # the columns were dropped after the folds were run
            codes = read_board_groups(data.table, list(groups.names)).codes
            if groups.has_same_codes(RowGroups.from_codes(groups.names, codes)):
                return list(groups.names)
    return groups.codes


def _mark_rough(result: Shakeup, message: str) -> Shakeup:
    diagnostics = (Diagnostic(DiagnosticKind.DIVIDED_GROUPS, message), *result.diagnostics)
    return replace(result, diagnostics=diagnostics, rough=result.method == "forecast")
