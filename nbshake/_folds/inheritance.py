"""The groups and times behind predictions: those that `%%folds` recorded, or groups that a fold column keeps intact."""

from collections.abc import Collection, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from nbshake._data.groups import merge_groups
from nbshake._data.loader import PredictionLoader
from nbshake._data.provenance import RowGroups, get_provenance
from nbshake._data.table import Table
from nbshake._data.time_axis import TimeAxis
from nbshake._diagnostics import InputError, format_values
from nbshake._folds.constraints import read_constraints
from nbshake._folds.fold_column import find_fold_column_candidates, read_fold_column
from nbshake._folds.group_detection import find_intact_combination, find_intact_group_columns
from nbshake._folds.group_inference import infer_groups
from nbshake._folds.plan import SplitPlan
from nbshake._folds.result import Folds
from nbshake._folds.time_plan import TimePlan

# Crossed groupings merge into a few connected components. Above this ratio to the largest group of any one grouping,
# the components no longer resemble the groups.
_MAX_MERGED_SIZE_RATIO = 10
_MAX_FOLD_COUNT = 100


@dataclass(frozen=True)
class InheritedGroups:
    """`groups` is in the row order of the data. `origin` completes "inherited from"."""

    groups: RowGroups
    origin: str
    omitted_names: tuple[Hashable, ...] = ()  # of other groupings, which could not be merged with `groups`


def find_fold_groups(
    folds: Folds | SplitPlan, data: Table, truth_columns: Collection[Hashable]
) -> tuple[RowGroups, ...]:
    """Return the value of `Provenance.groups` for predictions that are made on `folds`."""
    constraints = folds.constraints if isinstance(folds, Folds) else None
    # Time blocks keep every calendar column intact, which is no evidence of groups.
    is_split_by_time = isinstance(folds.plan if isinstance(folds, Folds) else folds, TimePlan)
    if not is_split_by_time and (constraints is None or constraints.units is None):
        fold_indices = (folds.plan if isinstance(folds, Folds) else folds).partitions[0].fold_indices
        if (groups := infer_groups(data, fold_indices, truth_columns)) is not None:
            return (groups,)
        if names := find_intact_combination(data, fold_indices):
            constraints = read_constraints(data, False, None, names, None)
    if constraints is None or constraints.units is None:
        return ()
    compose_names = [] if constraints.combinations is None else constraints.combinations.columns
    return (RowGroups.from_codes([*constraints.group_names, *compose_names], constraints.units),)


def find_intact_groupings(data: Table, fold_column: Hashable) -> list[list[Hashable]]:
    """Return what `fold_column` keeps intact: single group columns, or else one combination of columns."""
    try:
        plan = read_fold_column(data, data.get_column(fold_column))
    except InputError:
        return []  # the column holds no usable folds
    if len(plan) > _MAX_FOLD_COUNT:
        return []
    if names := find_intact_group_columns(data, plan.fold_indices):
        return [[name] for name in names]
    combination = find_intact_combination(data, plan.fold_indices)
    return [combination] if combination else []


def find_inherited_groups(models: PredictionLoader) -> InheritedGroups | None:
    """Return the groups that a call on `models` uses if it has no `group`, or None if the rows appear independent."""
    if groupings := list(_iterate_recorded_groups(models)):
        return _merge_groupings(groupings, "the folds that %%folds ran")
    data = models.data
    excluded_columns = {*models.truth.columns.source_columns}
    for model in models.model_columns:
        excluded_columns.update(model.columns if model.table is data else [model.source_column])
    groups_by_fold_column = {}
    with suppress(InputError):  # a repeated column name, or a column of containers
        for name in find_fold_column_candidates(data):
            if name not in excluded_columns and (groups := _infer_from_column(data, name, excluded_columns)):
                groups_by_fold_column[name] = groups
    if not groups_by_fold_column:
        return None
    origin = f"the folds in column {format_values(list(groups_by_fold_column))}"
    return _merge_groupings(list(groups_by_fold_column.values()), origin)


def find_inherited_times(models: PredictionLoader) -> TimeAxis | None:
    """Return the time of the first model that time splits predicted, in the row order of the data."""
    for model in models.model_columns:
        provenance = get_provenance(model.table.source)
        if provenance is not None and provenance.rows is not None and provenance.times is not None:
            indices = model.alignment.indices
            return provenance.times if indices is None else provenance.times.take(indices)
    return None


def _iterate_recorded_groups(models: PredictionLoader) -> Iterator[RowGroups]:
    for model in models.model_columns:
        provenance = get_provenance(model.table.source)
        if provenance is not None and provenance.rows is not None:
            indices = model.alignment.indices
            for groups in provenance.groups:
                yield groups if indices is None else RowGroups.from_codes(groups.names, groups.codes[indices])


def _infer_from_column(data: Table, name: Hashable, excluded_columns: Collection[Hashable]) -> RowGroups | None:
    column = data.get_column(name)
    try:
        plan = read_fold_column(data, column.astype(object).fillna(-1) if column.hasnans else column)
    except InputError:  # the column holds no usable folds
        return None
    return infer_groups(data, plan.fold_indices, excluded_columns)


def _merge_groupings(groupings: list[RowGroups], origin: str) -> InheritedGroups | None:
    """Join rows that share a group in any grouping. If that chains most groups together, keep the coarsest one."""
    distinct: list[RowGroups] = []
    for groups in sorted(groupings, key=lambda groups: groups.count):
        if groups.count < len(groups.codes) and not any(groups.has_same_codes(other) for other in distinct):
            distinct.append(groups)
    if len(distinct) < 2:
        return InheritedGroups(distinct[0], origin) if distinct else None
    coarsest = distinct[0]
    names = list(dict.fromkeys(name for groups in distinct for name in groups.names))
    merged = RowGroups.from_codes(names, merge_groups([groups.codes for groups in distinct]))
    if merged.count == coarsest.count:
        return InheritedGroups(coarsest, origin)
    max_group_size = max(int(np.bincount(groups.codes).max()) for groups in distinct)
    if np.bincount(merged.codes).max() <= min(_MAX_MERGED_SIZE_RATIO * max_group_size, len(merged.codes) / 2):
        return InheritedGroups(merged, origin)
    return InheritedGroups(coarsest, origin, tuple(name for name in names if name not in coarsest.names))
