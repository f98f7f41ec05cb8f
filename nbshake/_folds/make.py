"""`make_folds` and `audit`."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from nbshake._balancing.objective import count_by_fold
from nbshake._data.columns import find_named_columns, select_column
from nbshake._data.table import Table, read_data
from nbshake._diagnostics import Diagnostic, DiagnosticKind, InputError, format_count, format_value, format_values
from nbshake._folds.balanced import assign_balanced_folds
from nbshake._folds.constraints import FoldConstraints, read_constraints
from nbshake._folds.diagnostics import diagnose_repeats, find_imbalance, find_leaks
from nbshake._folds.fold_column import find_fold_column, read_fold_column
from nbshake._folds.group_suggestion import suggest_group_columns
from nbshake._folds.plan import FoldColumnPlan, RepeatedPlan, SplitPlan
from nbshake._folds.result import Folds
from nbshake._folds.time_plan import TimePlan
from nbshake._folds.time_splits import TimeArguments, build_time_plan, describe_time_plan
from nbshake._folds.time_summary import compute_target_by_period, diagnose_time_labels, find_time_leaks
from nbshake._result import Call
from nbshake._typing import ColumnsLike, DataFrameLike, Separator, TimeLength
from nbshake._validation import ENGINES, check_limit, validate_choice, validate_integer, validate_seed

_LEAKS_NOT_CHECKED = "No group was given, so leaks were not checked."


def make_folds(
    data: DataFrameLike,
    n_splits: int = 5,
    *,
    stratify: ColumnsLike | None = None,
    group: ColumnsLike | None = None,
    compose: ColumnsLike | None = None,
    sep: Separator = None,
    seed: int = 0,
    engine: str = "balanced",
    n_repeats: int = 1,
    time: ColumnsLike | None = None,
    scheme: str = "forward",
    horizon: TimeLength | None = None,
    gap: TimeLength = 0,
    window: TimeLength | None = None,
    label_end: ColumnsLike | None = None,
) -> Folds:
    """Split the rows of a frame into stratified folds that never divide a group, or split them by time.

    `stratify`, `group` and `compose` each take a column name, a list of names, a range "first:last", or
    array-like values with one entry per row. With none of them, the folds are random and of equal size.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame. It is not modified.
    n_splits : int, default 5
        The number of folds, at least 2.
    stratify : column name, list of names or array-like, optional
        The labels to balance: classes, 0/1 columns, lists of labels, or text such as "Bark,Meow". An ordered
        target, such as prices or dates, is balanced by quantile.
    group : column name, list of names or array-like, optional
        Rows that share a value in any of these columns are assigned to the same fold. This takes precedence
        over `stratify`. A missing value joins no group.
    compose : list of names or array-like, optional
        Two or more columns. Each combination of their values is in one fold, and each single value is in at
        least two, so validation tests unseen combinations of seen values. `stratify` defaults to these columns.
    sep : str or False, optional
        The separator between the labels in a text cell, or False if each cell is one class. Inferred by default.
    seed : int, default 0
        The random seed, below 2**32. The same input and seed give the same folds on every machine.
    engine : {"balanced", "iterstrat"}, default "balanced"
        "iterstrat" gives the folds of iterative-stratification's `MultilabelStratifiedKFold`. It requires
        `stratify`, and supports neither `group` nor `compose`.
    n_repeats : int, default 1
        Split the rows this many times, for `n_repeats` x `n_splits` splits. The first repeat equals `n_repeats=1`.
        One column cannot describe repeats, so the result then has no `.fold` or `.assign()`.
    time : column name or array-like, optional
        Datetimes, dates, ISO date text or numbers, in any row order. Each split then validates a block of
        consecutive time values, `stratify` only reports balance, and `group` removes the block's groups from
        training. The result has no `.fold` or `.assign()`.
    scheme : {"forward", "purged"}, default "forward"
        "forward" validates the last `n_splits` blocks, each trained on earlier rows only. "purged" validates every
        row, and trains on both sides of the block.
    horizon : int or duration, optional
        A forward block's length: a count of distinct time values, or a duration such as "28D". By default, the
        number of time values // (`n_splits` + 1).
    gap : int or duration, default 0
        The length left out of training beside the block. It never shortens validation.
    window : int or duration, optional
        The maximum length of a forward split's training part. By default it expands.
    label_end : column name or array-like, optional
        When each row's label is known. A training row is left out if [`time`, `label_end`] overlaps the block's
        span, from its first time to its latest `label_end`.

    Returns
    -------
    Folds
        Folds labelled 0 to `n_splits` - 1. Use it as `cv=`, or call `.assign()` to get a fold column.
        `.problems` lists rare labels and oversized groups.

    Raises
    ------
    InputError
        If a column is absent or ambiguous, or there are fewer rows or groups than folds. With `time`, also if a
        time is missing or ambiguous, a split has no training rows, or an argument does not apply to the scheme.

    See Also
    --------
    audit : Check existing folds.
    FoldSplitter : The same algorithm as a scikit-learn splitter.

    Examples
    --------
    Each label has the same count in each fold:

    >>> import pandas as pd
    >>> from nbshake import make_folds
    >>> data = pd.DataFrame({"labels": ["Bark", "Bark,Meow", "Meow", "Bark,Meow", "Meow", "Bark"]})
    >>> make_folds(data, 2, stratify="labels").counts.to_numpy().tolist()
    [[2, 2], [2, 2]]

    Each patient is in one fold:

    >>> data = pd.DataFrame({"patient": list("aabbccdd"), "target": [0, 1] * 4})
    >>> with_folds = make_folds(data, 2, stratify="target", group="patient").assign()
    >>> with_folds.groupby("patient")["fold"].nunique().tolist()
    [1, 1, 1, 1]

    Forward splits train on earlier rows only:

    >>> folds = make_folds(pd.DataFrame({"day": range(9)}), 2, time="day", gap=1)
    >>> [(train.tolist(), valid.tolist()) for train, valid in folds.split()]
    [([0, 1], [3, 4, 5]), ([0, 1, 2, 3, 4], [6, 7, 8])]
    """
    table = read_data(data)
    n_splits = validate_integer("n_splits", n_splits, 2)
    n_repeats = validate_integer("n_repeats", n_repeats, 1)
    seed = validate_seed(seed)
    if n_splits > len(table):
        raise InputError(f"n_splits={n_splits} requires at least {n_splits:,} rows, but the data has {len(table):,}.")
    check_limit("folds", n_splits * n_repeats, "Use fewer folds or repeats.")
    engine = validate_choice("engine", engine, ENGINES)
    time_arguments = TimeArguments(time, scheme, horizon, gap, window, label_end)
    times, intervals = time_arguments.read_columns(table)
    if times is not None:
        _check_time_compatibility(n_repeats, compose, engine)
    if engine == "iterstrat" and (group is not None or compose is not None or stratify is None):
        raise InputError(
            "engine='iterstrat' requires stratify, and does not support group or compose. Use engine='balanced'."
        )
    constraints = read_constraints(table, stratify, group, compose, sep)
    column_arguments = {"stratify": stratify, "group": group, "compose": compose, "sep": sep}
    arguments = {"n_splits": n_splits, **column_arguments, "seed": seed, "engine": engine, "n_repeats": n_repeats}
    call = Call(data, arguments | vars(time_arguments))
    check_limit("labels x folds", len(constraints.labels.names) * n_splits * n_repeats, "Use fewer labels or folds.")
    if times is not None:
        time_plan = build_time_plan(times, n_splits, time_arguments, intervals, constraints.units)
        description = f"{constraints.description} {describe_time_plan(time_plan, times, time_arguments)}"
        return _build_result(table, constraints, time_plan, description, call)
    _check_group_count(constraints, n_splits)
    assign_folds = _assign_iterstrat_folds if engine == "iterstrat" else assign_balanced_folds
    repeats = [
        FoldColumnPlan(assign_folds(constraints, n_splits, _derive_seed(seed, repeat)), range(n_splits))
        for repeat in range(n_repeats)
    ]
    plan = repeats[0] if n_repeats == 1 else RepeatedPlan(repeats)
    result = _build_result(table, constraints, plan, constraints.description, call)
    return replace(result, is_leak_check_skipped=group is None and compose is None)


def _check_time_compatibility(n_repeats: int, compose: ColumnsLike | None, engine: str) -> None:
    for name, is_given in (
        ("n_repeats", n_repeats > 1),
        ("compose", compose is not None),
        ("engine", engine != "balanced"),
    ):
        if is_given:
            raise InputError(f"time determines each row's fold, so {name} does not apply. Omit {name} or time.")


def _derive_seed(seed: int, repeat: int) -> int:
    """Hash the pair, since with `seed + repeat` the runs of consecutive seeds would share repeats."""
    return int(np.random.SeedSequence(seed, spawn_key=(repeat,)).generate_state(1)[0]) if repeat else seed


def audit(
    data: DataFrameLike,
    fold: ColumnsLike = "fold",
    *,
    stratify: ColumnsLike | None = None,
    group: ColumnsLike | None = None,
    compose: ColumnsLike | None = None,
    sep: Separator = None,
    time: ColumnsLike | None = None,
    label_end: ColumnsLike | None = None,
) -> Folds:
    """Check existing folds for leaks and imbalance.

    Leaks are checked only if `group`, `compose` or `time` is given.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame. It is not modified.
    fold : column name or array-like, default "fold"
        Each row's fold label, which is kept. Rows labelled -1 always train and are never validated. Without a
        column "fold", the default is the one column with a name such as "kfold" or "FOLD".
    stratify : column name, list of names or array-like, optional
        The labels whose balance is checked, in any form that `make_folds` takes.
    group : column name, list of names, array-like or False, optional
        A value of these columns that is in more than one fold is a leak. False states that the rows are
        independent, so no group columns are suggested.
    compose : list of names or array-like, optional
        A combination of these columns that is in more than one fold is a leak. Single values that are in one
        fold only are reported too.
    sep : str or False, optional
        The separator between the labels in a text cell, or False if each cell is one class. Inferred by default.
    time : column name or array-like, optional
        A training row after a validation row, or at the same time, is a leak.
    label_end : column name or array-like, optional
        When each row's label is known. A training row whose [`time`, `label_end`] overlaps a fold's span is a leak.

    Returns
    -------
    Folds
        The same folds, with the findings in `.problems`, leaks first.

    Raises
    ------
    InputError
        If the fold column is absent or ambiguous, has missing values, or has one value only.

    See Also
    --------
    make_folds : Build folds.

    Examples
    --------
    >>> import pandas as pd
    >>> from nbshake import audit
    >>> data = pd.DataFrame({"fold": [0, 1, 0, 1], "patient": ["a", "a", "b", "c"]})
    >>> audit(data, group="patient").problems
    ["Leak: 1 group of 'patient' (2 rows) is in more than one fold: 'a'."]
    """
    table = read_data(data)
    if isinstance(fold, str) and fold == "fold":
        fold = find_fold_column(table) or fold
    column = select_column(table, fold, "fold")
    plan = read_fold_column(table, column)
    constraints = read_constraints(table, stratify, group, compose, sep)
    check_limit("labels x folds", len(constraints.labels.names) * len(plan), "Use fewer labels.")
    description = f"{constraints.description} Folds from {format_value(column.name)}"
    if train_only_count := np.count_nonzero(~plan.validated_rows):
        description += f"; -1 marks {format_count(train_only_count, 'row')} for training only"
    description += "."
    leaks = find_leaks(constraints, plan)
    times, intervals = TimeArguments(time, label_end=label_end).read_columns(table)
    if times is not None:
        description += f" Checked for look-ahead in {format_value(times.name)}."
        plan.times = times
        leaks += find_time_leaks(plan, times, intervals)
    is_leak_check_skipped = group is None and compose is None and times is None
    if is_leak_check_skipped:
        description += f" {_LEAKS_NOT_CHECKED}"
        leaks = _diagnose_unchecked_groups(table, [column.name, *find_named_columns(table, stratify)])
    column_arguments = {"stratify": stratify, "group": group, "compose": compose, "sep": sep}
    call = Call(data, {"fold": fold, **column_arguments, "time": time, "label_end": label_end})
    result = _build_result(table, constraints, plan, description, call)
    diagnostics = (*leaks, *result.diagnostics, *find_imbalance(result.counts, result.sizes))
    return replace(result, diagnostics=diagnostics, is_leak_check_skipped=is_leak_check_skipped)


def _diagnose_unchecked_groups(table: Table, excluded_columns: list[Hashable]) -> list[Diagnostic]:
    names = suggest_group_columns(table, excluded_columns)
    if not names:
        return []
    message = (
        f"{_LEAKS_NOT_CHECKED} Likely group columns: {format_values(names)}. Pass group={format_value(names[0])} "
        "(--group in a magic), or group=False if the rows are independent."
    )
    return [Diagnostic(DiagnosticKind.UNCHECKED_LEAK, message)]


def _check_group_count(constraints: FoldConstraints, n_splits: int) -> None:
    if constraints.units is not None and (unit_count := constraints.units.max() + 1) < n_splits:
        raise InputError(
            f"n_splits={n_splits} requires at least {n_splits} groups, but the rows form "
            f"{format_count(unit_count, 'group')}. Use fewer folds, or a finer grouping."
        )


def _assign_iterstrat_folds(constraints: FoldConstraints, n_splits: int, seed: int) -> np.ndarray:
    from iterstrat.ml_stratifiers import MultilabelStratifiedKFold

    matrix = constraints.labels.matrix
    check_limit("rows x labels", matrix.shape[0] * matrix.shape[1], "Use engine='balanced'.")
    if matrix.shape[1] < 2:
        raise InputError("engine='iterstrat' requires two or more labels. Use engine='balanced'.")
    fold_indices = np.empty(constraints.row_count, dtype=np.int64)
    splitter = MultilabelStratifiedKFold(n_splits, shuffle=True, random_state=seed)
    for fold_index, (_, valid_indices) in enumerate(splitter.split(fold_indices, matrix.toarray())):
        if not len(valid_indices):
            raise InputError(f"iterative-stratification left fold {fold_index} empty. Use engine='balanced'.")
        fold_indices[valid_indices] = fold_index
    return fold_indices


def _build_result(table: Table, constraints: FoldConstraints, plan: SplitPlan, description: str, call: Call) -> Folds:
    labels = pd.Index(constraints.labels.names, name="label", tupleize_cols=False)
    counts_by_repeat = [
        count_by_fold(constraints.labels.matrix, partition.partition_indices, len(partition) + 1)
        for partition in plan.partitions
    ]
    columns = pd.Index(plan.labels, name="fold", tupleize_cols=False)
    if plan.repeat_count > 1:
        columns = pd.MultiIndex.from_product([range(plan.repeat_count), columns], names=["repeat", "fold"])
    if isinstance(plan, TimePlan):
        diagnostics = diagnose_time_labels(constraints.labels, plan, counts_by_repeat[0][:, :-1])
    else:
        diagnostics = diagnose_repeats(constraints, plan, counts_by_repeat)
    target_by_period = None
    if plan.times is not None and (stratify := call.arguments["stratify"]) is not None and stratify is not False:
        target_by_period = compute_target_by_period(table, stratify, constraints.labels, plan.times)
    return Folds(
        index=table.index,
        counts=pd.DataFrame(np.hstack([counts[:, :-1] for counts in counts_by_repeat]), labels, columns),
        diagnostics=tuple(diagnostics),
        reading=description,
        plan=plan,
        _data=table.copy_shallow(),
        constraints=constraints,
        target_by_period=target_by_period,
        call=call,
    )
