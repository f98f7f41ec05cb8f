"""Decide which folds a `%%folds` cell runs on."""

from collections.abc import Hashable
from dataclasses import dataclass

from nbshake._commands.command import Arguments, Invocation
from nbshake._commands.fold_creation import make_or_audit_folds
from nbshake._commands.fold_options import FOLD_OPTIONS
from nbshake._commands.tokenizer import quote_token
from nbshake._cross_validation.split_selection import check_splitter_keeps_groups
from nbshake._data.provenance import RowGroups
from nbshake._data.table import Table
from nbshake._diagnostics import InputError, format_value, format_values
from nbshake._folds.fold_column import find_fold_column
from nbshake._folds.group_detection import is_fold_column_name
from nbshake._folds.inheritance import find_fold_groups
from nbshake._folds.make import audit
from nbshake._folds.plan import SplitPlan
from nbshake._folds.plan_reader import read_row_groups, read_split_plan
from nbshake._folds.result import Folds


@dataclass(frozen=True)
class SelectedSplits:
    """The splits of a cell. `origin` completes "5 folds", and `folds` is None for the splits of `--cv`."""

    plan: SplitPlan
    origin: str
    folds: Folds | None = None
    named_groups: RowGroups | None = None

    @property
    def problems(self) -> list[str]:
        return [] if self.folds is None else self.folds.problems

    def find_groups(self, data: Table, truth_columns: list[Hashable]) -> tuple[RowGroups, ...]:
        """Return the groups that the splits keep intact."""
        if self.named_groups is not None:
            return (self.named_groups,)
        return find_fold_groups(self.plan if self.folds is None else self.folds, data, truth_columns)


def select_splits(invocation: Invocation, source: object, data: Table, arguments: Arguments) -> SelectedSplits:
    """Return the splits for `source`, the value of DATA."""
    if "cv" not in arguments:
        folds, origin = _select_folds(invocation, source, data, arguments)
        return SelectedSplits(folds.plan, origin, folds)
    if isinstance(source, Folds):
        raise InputError(f"{invocation.command.data} already holds folds, so leave out --cv.")
    unused_options = [option for option in FOLD_OPTIONS if option.name not in ("group", "sep")]
    if flags := [option.flag for option in unused_options if option.name in arguments]:
        raise InputError(f"--cv defines the splits, so leave out {' and '.join(flags)}, or set it on the splitter.")
    group = arguments.get("group")
    plan, origin = read_split_plan(data, arguments["cv"], y=arguments.get("truth"), groups=group)
    if group is None:
        check_splitter_keeps_groups(data, plan, origin, "--group ")
    return SelectedSplits(plan, origin, named_groups=read_row_groups(data, group))


def _select_folds(invocation: Invocation, source: object, data: Table, arguments: Arguments) -> tuple[Folds, str]:
    """Return the folds for `source`, the value of DATA, and a phrase that says where they come from."""
    command = invocation.command
    flag_by_name = {option.name: option.flag for option in FOLD_OPTIONS if option.name != "sep"}
    option_names = [name for name in command.tokens if name in flag_by_name]
    flags = [flag_by_name[name] for name in option_names]
    if isinstance(source, Folds):
        if flags:
            raise InputError(f"{command.data} already holds folds, so leave out {' and '.join(flags)}.")
        return source, f"from {command.data}"
    if not flags:
        if (fold_column := find_fold_column(data)) is None:
            raise InputError(
                f"{command.data} has no column 'fold'. Make it first (%folds {command.data} --stratify COL --to "
                "fold), name another with --audit COL, or give fold options here."
            )
        # The audit's advice to name a group does not apply here, where --group makes new folds.
        return audit(data.source, fold_column, group=False), f"from column {format_value(fold_column)}"
    if "audit" in option_names:
        return make_or_audit_folds(invocation, data, arguments), f"from {format_values(command.tokens['audit'])}"
    fold_columns = [name for name in data.columns if is_fold_column_name(name)]
    options = " ".join(
        " ".join([flag, *map(quote_token, command.tokens[name])])
        for name, flag in zip(option_names, flags, strict=True)
    )
    description = f"newly made with {options}"
    if fold_columns and "to" not in option_names:
        description += f", not those in column {format_value(fold_columns[0])}"
    return make_or_audit_folds(invocation, data, arguments, fold_columns), description
