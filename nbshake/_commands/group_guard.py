"""Refuse new folds that divide the groups which a frame's existing fold column keeps intact."""

from collections.abc import Hashable

from nbshake._commands.command import Arguments
from nbshake._commands.tokenizer import quote_token
from nbshake._data.table import Table
from nbshake._diagnostics import InputError, format_value, format_values
from nbshake._folds.group_detection import divides_groups
from nbshake._folds.inheritance import find_intact_groupings
from nbshake._folds.result import Folds


def check_no_lost_groups(data: Table, fold_columns: list[Hashable], folds: Folds, arguments: Arguments) -> None:
    """Raise `InputError` if `folds` divide the groups of one of `fold_columns`.

    The change is deliberate with `--group False`, if a named grouping is written with `--to`, or if a named grouping
    agrees with another of `fold_columns`.
    """
    has_grouping = "group" in arguments or "compose" in arguments
    if arguments.get("group") is False or (has_grouping and "to" in arguments):
        return
    messages = []
    for fold_column in fold_columns:
        groupings = find_intact_groupings(data, fold_column)
        if lost := [names for names in groupings if divides_groups(data, names, folds.plan.partitions[0].fold_indices)]:
            messages.append(_format_refusal(fold_column, lost, has_grouping))
        elif groupings and has_grouping:
            return
    if messages:
        raise InputError(messages[0])


def _format_refusal(fold_column: Hashable, groupings: list[list[Hashable]], has_grouping: bool) -> str:
    names = [name for grouping in groupings for name in grouping]
    flag = "--group" if len(groupings[0]) == 1 else "--compose"
    tokens = " ".join(quote_token(str(name)) for name in names)
    column_token = quote_token(str(fold_column))
    usage = "" if fold_column == "fold" else f" --audit {column_token}"
    if has_grouping:
        override = f"To change the grouping, add --to {column_token}, or --to a new column."
    else:
        override = "For ungrouped folds, add --group False."
    return (
        f"Column {format_value(fold_column)} keeps the groups of {format_values(names)} intact, but the new folds "
        f"would divide them, which leaks. Add {flag} {tokens}, or use that column with %%folds DATA{usage}. {override}"
    )
