"""`run_folds`: the fold loop as a function."""

import os
from collections.abc import Callable, Hashable, Iterable
from numbers import Integral

from nbshake._cross_validation.cache.code_state import CodeState, get_function_name
from nbshake._cross_validation.cache.run_cache import RunCache, read_cache_directory
from nbshake._cross_validation.fold_function import FoldFunction
from nbshake._cross_validation.fold_scorer import FoldScorer
from nbshake._cross_validation.holdout_frame import read_test_frame
from nbshake._cross_validation.results import UNKNOWN_CODE, FoldResults
from nbshake._cross_validation.run_log import print_header
from nbshake._cross_validation.runner import CrossValidationRunner
from nbshake._cross_validation.split_selection import check_splitter_keeps_groups, select_labels
from nbshake._data.columns import find_named_columns, is_scalar, read_weight
from nbshake._data.prediction_type import PredictionType
from nbshake._data.table import read_data
from nbshake._data.truth import read_truth
from nbshake._diagnostics import InputError, format_value
from nbshake._folds.inheritance import find_fold_groups
from nbshake._folds.plan_reader import FoldsLike, read_row_groups, read_split_plan
from nbshake._folds.result import Folds
from nbshake._metrics.metric import read_metric
from nbshake._metrics.metric_truth import read_metric_truth
from nbshake._result import unwrap_panel
from nbshake._typing import ColumnsLike, DataFrameLike, MetricLike


def run_folds(
    data: DataFrameLike,
    function: Callable[..., object],
    *,
    folds: FoldsLike = "fold",
    test: DataFrameLike | None = None,
    truth: ColumnsLike | None = None,
    metric: MetricLike | None = None,
    group: ColumnsLike | None = None,
    only: Hashable | Iterable[Hashable] | None = None,
    cache_directory: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
) -> FoldResults:
    """Call `function` once per split, and collect its out-of-fold and test predictions.

    It prints each split's score with the time left, and then the mean, the standard deviation and the out-of-fold
    score.

    Parameters
    ----------
    data : DataFrame
        The training rows, as a pandas or polars frame.
    function : callable
        `function(train, valid)` returns the prediction for `valid`. With `test`, it is `function(train, valid, test)`
        and returns `(valid_pred, test_pred)`. The frames are copies. If it reorders one, its prediction must keep an
        id column or the index.
    folds : column, Folds, scikit-learn splitter or list of (train, valid) positions, default "fold"
        The splits. A splitter receives `truth` as `y`, and `group` as `groups`.
    test : DataFrame, optional
        A frame that each split also predicts.
    truth : column or columns, optional
        The target. With `metric`, it also decides whether integer predictions are class labels.
    metric : str, callable or Metric, optional
        Scores each split and the out-of-fold predictions. Requires `truth`.
    group : column, columns or False, optional
        Groups that no split may divide. By default, a splitter must keep the groups that the fold column of `data`
        keeps; False allows it to divide them.
    only : fold label or list of labels, optional
        Run only these folds, in every repeat. The result is then partial.
    cache_directory : str or path, optional
        Save each finished split here, under the function's name. A rerun loads a split if the frames, the split, the
        function and the values that it reads are unchanged. Files and imported modules are not checked.
    n_jobs : int, optional
        The number of splits that run at once, through joblib; -1 for all cores. By default one, unless
        `joblib.parallel_config` says otherwise.

    Returns
    -------
    FoldResults
        `.oof`, `.test`, `.scores` and `.score`.

    Raises
    ------
    InputError
        For an invalid argument, before `function` is called; or for a value that cannot be matched to the rows. Any
        exception from the loop has the attributes `fold_results`, with the finished splits, and `refused_prediction`,
        with the value that was refused or None.

    See Also
    --------
    make_folds : Make the folds.
    FoldResults : The result.
    load_results : Open the runs in a cache directory.

    Examples
    --------
    >>> import nbshake, pandas as pd
    >>> data = pd.DataFrame({"y": [1.0, 2.0, 3.0, 6.0], "fold": [0, 0, 1, 1]})
    >>> def predict_mean(train, valid, test):
    ...     return [train.y.mean()] * len(valid), [train.y.mean()] * len(test)
    >>> test = pd.DataFrame({"id": [7, 8]})
    >>> results = nbshake.run_folds(data, predict_mean, test=test, truth="y", metric="mae")  # doctest: +ELLIPSIS
    2 folds from column 'fold': 0, 1.
    ...
    Out of fold: mae 3
    >>> results.oof, results.test
    (array([4.5, 4.5, 1.5, 1.5]), array([3., 3.]))
    """
    __tracebackhide__ = True
    table = read_data(data)
    folds = unwrap_panel(folds)
    test_table = None if test is None else read_test_frame(test, "test")
    fold_function = FoldFunction(function, has_test=test is not None)
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or isinstance(n_jobs, bool) or n_jobs == 0):
        raise InputError(f"n_jobs must be a nonzero integer, not {format_value(n_jobs)}.")
    scorer = None
    parsed_truth = None
    if metric is not None:
        metric = read_metric(metric)
        parsed_truth = read_metric_truth(table, truth, None, metric)
        scorer = FoldScorer(parsed_truth, metric, None, read_weight(table, None))
        scorer.check_groups(table)
    elif truth is not None:
        parsed_truth = read_truth(table, truth, None, PredictionType.RAW)
    plan, origin = read_split_plan(table, folds, y=truth, groups=group)
    if group is None and hasattr(folds, "get_n_splits") and not isinstance(folds, Folds):
        check_splitter_keeps_groups(table, plan, origin, "group=")
    labels = plan.labels
    if only is not None:
        labels = select_labels([only] if is_scalar(only) else list(only), labels, "only")  # type: ignore[arg-type]
    if (row_groups := read_row_groups(table, group)) is None:
        groups = find_fold_groups(folds if isinstance(folds, Folds) else plan, table, find_named_columns(table, truth))
    else:
        groups = (row_groups,)
    runner = CrossValidationRunner(table, plan, test=test_table, truth=parsed_truth, scorer=scorer, groups=groups)
    if cache_directory is not None:
        path = read_cache_directory(cache_directory, "cache_directory")
        runner.cache = RunCache(path, get_function_name(function), CodeState.from_function(function))
    print_header(plan, origin, labels)
    log = runner.create_log(labels)
    try:
        runner.run(fold_function, labels, UNKNOWN_CODE, log, n_jobs=n_jobs)
    except BaseException as error:
        _attach_partial_results(error, runner)
        raise
    log.print_summary(runner.results, UNKNOWN_CODE, "The result")
    return runner.results


def _attach_partial_results(error: BaseException, runner: CrossValidationRunner) -> None:
    vars(error).update(fold_results=runner.results, refused_prediction=runner.refused_value)
    note = "The exception (sys.last_exc in a notebook) keeps the finished splits in .fold_results"
    note += "." if runner.refused_value is None else ", and the function's value in .refused_prediction."
    if isinstance(error, InputError):  # a notebook shows only its message
        error.args = (f"{error} {note}",)
    else:
        error.add_note(note)
