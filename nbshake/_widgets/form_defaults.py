"""Infer a form's initial options from the data and the user's variables."""

import re
from collections.abc import Hashable
from contextlib import suppress
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from nbshake._commands.command import MagicCommand
from nbshake._commands.common_options import METRIC, PRED
from nbshake._commands.option import Inference
from nbshake._commands.variables import Scope, list_public_names
from nbshake._data import column_roles
from nbshake._data.encoding import is_numeric
from nbshake._data.ids import is_id_column
from nbshake._data.prediction_type import PredictionType
from nbshake._data.provenance import OutOfFoldModel
from nbshake._data.table import Table
from nbshake._data.time_axis import TimeAxis
from nbshake._data.times import read_time_axis
from nbshake._data.truth import Truth, read_truth
from nbshake._diagnostics import InputError
from nbshake._metrics.evaluation_data import load_evaluation_data
from nbshake._metrics.evaluator import Evaluator
from nbshake._result import peek_result
from nbshake._typing import IntArray
from nbshake._widgets.form_choices import collapse_column_ranges, list_array_variables

_TARGET_NAME_PATTERN = re.compile(r"(?i)(target|label|truth|class|y|y_?true|tag|outcome)(s|es)?|attribute_ids")
_GROUP_NAME_PATTERN = re.compile(r"(?i)(group|patient|user|customer|session|subject|drug|speaker|author)(_?id)?")
_MODEL_NAME_PATTERN = re.compile(
    r"(?i)(?<![a-z])(oof|pred|sub(?!j)|model|proba|blend|stack|ensemble|lgb|xgb|catb)|^m_?\d|^p_?\d*$"
)
_ISO_DATE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d([T ]\d.*)?")
_BIRTH_DATE_NAME_PATTERN = re.compile(r"(?i)birth|(?<![a-z])(dob|born)(?![a-z])")
_MIN_TIME_VALUE_COUNT = 6  # five forward splits need six blocks
_SAMPLE_ROW_COUNT = 2000
_MAX_MODEL_VARIABLES = 20
_MAX_CLASS_COUNT = 20  # a numeric target with more distinct values is treated as continuous
_MIN_CORRELATION = 0.2


def infer_options(command: MagicCommand, scope: Scope) -> MagicCommand:
    """Return `command` with the likely target, group, time, models and metric, for the options that take them."""
    table = command.load_table(scope)
    names = [name for name in table.columns if table.columns.count(name) == 1 and not column_roles.is_bookkeeping(name)]
    target_names = _find_target_columns(table, names)
    group_names = [name for name in names if _GROUP_NAME_PATTERN.fullmatch(str(name)) and not is_id_column(table, name)]
    times = _find_time_axis(table, [name for name in names if name not in target_names])
    if times is not None:  # a group that spans the data, as in a panel, cannot be confined to one period
        group_names = [name for name in group_names if not times.has_long_groups(_encode_groups(table, name))]
    tokens_by_inference = {
        Inference.TIME_COLUMN: [] if times is None else [str(times.name)],
        Inference.TARGET_COLUMNS: _format_columns(table, target_names),
        Inference.GROUP_COLUMN: _format_columns(table, group_names[:1]),
    }
    specification = command.specification
    tokens = {
        option.name: tokens_by_inference[option.inference] for option in specification.options if option.inference
    }
    if target_names and PRED.name in specification.options_by_name:
        with suppress(InputError):
            truth = read_truth(table, target_names, None, PredictionType.RAW)
            # An earlier result of the same command, such as a blend, is no default input to the next.
            inputs = {
                name: scope[name]
                for name in list_public_names(scope)
                if type(peek_result(scope[name])).__name__ != specification.result_type_name
            }
            tokens |= _infer_models_and_metric(table, truth, names, inputs)
    return command.with_options(**{name: values for name, values in tokens.items() if values})


def _format_columns(table: Table, names: list[Hashable]) -> list[str]:
    return collapse_column_ranges(table, list(map(str, names)))


def _encode_groups(table: Table, name: Hashable) -> IntArray:
    return pd.factorize(table.get_column(name), use_na_sentinel=False)[0]


def _is_date(value: object) -> bool:
    return isinstance(value, date | pd.Period) or (isinstance(value, str) and bool(_ISO_DATE_PATTERN.fullmatch(value)))


def _find_time_axis(table: Table, names: list[Hashable]) -> TimeAxis | None:
    """Return the first column or index level of dates that is valid as `time`, other than a date of birth."""
    first_row = table.take(np.arange(min(len(table), 1)))
    for name in [*table.index_levels, *names]:
        if _BIRTH_DATE_NAME_PATTERN.search(str(name)) or not any(map(_is_date, first_row.get_column(name))):
            continue
        with suppress(InputError):
            if len((times := read_time_axis(table, name)).values) >= _MIN_TIME_VALUE_COUNT:
                return times
    return None


def _find_target_columns(table: Table, names: list[Hashable]) -> list[Hashable]:
    """Return a column with a typical target name, or else three or more 0/1 columns that are most of `names`."""
    if matching_names := [name for name in names if _TARGET_NAME_PATTERN.fullmatch(str(name))]:
        return matching_names[:1]
    sample = table.take(np.arange(0, len(table), len(table) // _SAMPLE_ROW_COUNT + 1))
    indicator_names = [
        name for name in names if is_numeric(sample.get_column(name)) and sample.get_column(name).isin([0, 1]).all()
    ]
    return indicator_names if len(indicator_names) >= max(3, len(names) / 2) else []


def _resembles_predictions(value: object, truth: Truth) -> bool:
    """Whether `value` holds floats on the scale of `truth` that correlate with it."""
    if not isinstance(value, np.ndarray | pd.Series) or value.dtype.kind != "f" or len(value) != truth.row_count:
        return False
    step = truth.row_count // _SAMPLE_ROW_COUNT + 1
    y_pred = np.asarray(value[::step], dtype=np.float64)
    target_column = truth.columns.frame.iloc[::step, 0]
    is_probability = bool(((y_pred >= 0) & (y_pred <= 1)).all())
    if y_pred.ndim > 1 or len(truth.names) > 1 or not (truth.is_binary or is_numeric(target_column)):
        return is_probability and y_pred.shape[1:] == (len(truth.labels),)
    y_true = truth.classes[0].codes[::step] if truth.is_binary else target_column.to_numpy(dtype=np.float64)
    true_std = y_true.std()
    if truth.is_binary:
        has_same_scale = is_probability
    else:
        has_same_scale = abs(y_pred.mean() - y_true.mean()) < true_std / 4 and y_pred.std() < 1.25 * true_std
    if not has_same_scale:
        return False
    covariance = np.mean((y_pred - y_pred.mean()) * y_true)
    return bool(covariance > _MIN_CORRELATION * y_pred.std() * true_std > 0)


def _list_candidate_metrics(truth: Truth) -> list[str]:
    if truth.label_sets is not None:
        return ["lwlrap", "f1_samples"] if len(truth.names) == 1 else ["auc"]
    if truth.numbers is not None or (
        len(truth.labels) > _MAX_CLASS_COUNT and is_numeric(truth.columns.frame.iloc[:, 0])
    ):
        return ["rmse", "logloss"]
    return ["auc", "accuracy"] if truth.is_binary else ["logloss", "map@3", "accuracy", "rmse"]


def _list_candidate_models(
    table: Table, truth: Truth, names: list[Hashable], scope: Scope
) -> list[tuple[list[str], Any]]:
    """Return the tokens and the `pred` value of each candidate: the likely columns together, and each variable."""
    columns = [
        name
        for name in names
        if name not in truth.names
        and not column_roles.is_id_or_fold(table, name)
        and (_MODEL_NAME_PATTERN.search(str(name)) or _resembles_predictions(table.get_column(name), truth))
    ]
    variables = {
        token: peek_result(scope[token.removeprefix("@")])
        for token in list_array_variables(table, scope, includes_models=True)
    }
    candidates: list[tuple[list[str], Any]] = [
        ([token], value)
        for token, value in variables.items()
        if isinstance(value, OutOfFoldModel)
        or _MODEL_NAME_PATTERN.search(token)
        or _resembles_predictions(value, truth)
    ][:_MAX_MODEL_VARIABLES]
    return [(_format_columns(table, columns), columns), *candidates] if columns else candidates


def _infer_models_and_metric(table: Table, truth: Truth, names: list[Hashable], scope: Scope) -> dict[str, list[str]]:
    """Return the first candidate metric that can score any candidate model, with those models."""
    metrics = _list_candidate_metrics(truth)
    candidates = _list_candidate_models(table, truth, names, scope)
    for metric in metrics:
        model_tokens = []
        for tokens, pred in candidates:
            with suppress(InputError):
                if Evaluator(load_evaluation_data(table, truth=truth.names, pred=pred, metric=metric)).scorers:
                    model_tokens += tokens
        if model_tokens:
            return {PRED.name: model_tokens, METRIC.name: [metric]}
    return {METRIC.name: metrics[:1]}
