"""Make or audit folds from the fold options, and write the `--to` column."""

import inspect
from collections.abc import Hashable, Sequence

from nbshake._commands.command import Arguments, Invocation
from nbshake._commands.fold_options import FOLD_OPTIONS
from nbshake._commands.group_guard import check_no_lost_groups
from nbshake._commands.option import Kind, Target
from nbshake._data.columns import find_named_columns
from nbshake._data.table import Table
from nbshake._diagnostics import InputError, format_value
from nbshake._folds.make import audit, make_folds
from nbshake._folds.result import Folds
from nbshake._warnings import ignore_warnings

_TIME_OPTION_NAMES = ("scheme", "horizon", "gap", "window", "label_end")


def make_or_audit_folds(
    invocation: Invocation, table: Table, arguments: Arguments, superseded_columns: Sequence[Hashable] = ()
) -> Folds:
    """Call `audit` if `--audit` is given, and otherwise `make_folds`. Only the fold options in `arguments` are read.

    The folds must keep the groups of `superseded_columns`, and of the column that `--to` overwrites.
    """
    options = [option for option in FOLD_OPTIONS if option.name in arguments and option.target is Target.FUNCTION]
    keywords = {option.parameter_name: arguments[option.name] for option in options}
    time_flags = [option.flag for option in options if option.name in _TIME_OPTION_NAMES]
    if time_flags and "time" not in keywords:  # `make_folds` cannot tell a given default from an omitted argument
        raise InputError(f"Without --time, {' and '.join(time_flags)} would be ignored. Add --time COL.")
    fold_column = keywords.pop("fold", None)
    if fold_column is None:
        folds = make_folds(table.source, **keywords)
    else:
        parameters = inspect.signature(audit).parameters
        if flags := [option.flag for option in options if option.parameter_name not in parameters]:
            raise InputError(f"--audit checks existing folds, so it takes no {' or '.join(flags)}.")
        folds = audit(table.source, fold_column, **keywords)
    store_folds(invocation, table, arguments, folds, superseded_columns)
    return folds


def store_folds(
    invocation: Invocation,
    table: Table,
    arguments: Arguments,
    folds: Folds,
    superseded_columns: Sequence[Hashable] = (),
) -> None:
    """Check that `folds` keep the groups of the columns that they replace, and write the `--to` column if given."""
    output_column = _resolve_output_column(table, arguments) if "to" in arguments else None
    overwritten_columns = [output_column] if output_column in table.columns else []
    check_no_lost_groups(table, list(dict.fromkeys([*overwritten_columns, *superseded_columns])), folds, arguments)
    if output_column is not None:
        _write_fold_column(invocation, table, output_column, folds)


def _resolve_output_column(table: Table, arguments: Arguments) -> Hashable:
    """Return the `--to` column, which must not be an input of the folds."""
    existing_column = table.find_column(arguments["to"])
    column: Hashable = arguments["to"] if existing_column is None else existing_column
    for option in FOLD_OPTIONS:
        is_input = option.kind is Kind.COLUMNS and option.name != "audit"
        if is_input and column in find_named_columns(table, arguments.get(option.name)):
            raise InputError(
                f"--to would overwrite {format_value(column)}, the {option.flag} column. Choose another name."
            )
    return column


def _write_fold_column(invocation: Invocation, table: Table, column: Hashable, folds: Folds) -> None:
    variable_name = invocation.command.data.removeprefix("@")
    if not table.is_foreign:
        with ignore_warnings():  # pandas 2 warns if the frame is the result of a filter
            table.source[column] = folds.fold.to_numpy(copy=True)
    elif "." in variable_name:
        raise InputError(f"--to rebinds a polars frame, so DATA must be a variable, not {format_value(variable_name)}.")
    else:
        invocation.scope[variable_name] = folds.assign(column)
