"""Read the truth for a metric, and name the metrics that suit it if this one does not."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nbshake._data.columns import ColumnSelection, select_columns
from nbshake._data.encoding import is_number_text, parse_boolean_labels
from nbshake._data.prediction_type import PredictionType
from nbshake._data.table import Table
from nbshake._data.truth import Truth, read_truth
from nbshake._diagnostics import InputError, format_value, format_values
from nbshake._metrics.function_truth import read_function_truth
from nbshake._metrics.metric import Metric

_PLACEHOLDER_NAME = "score per row"


def read_metric_truth(table: Table, spec: Any, sep: Any, metric: Metric) -> Truth:
    """Read `spec` in the form that `metric` takes."""
    if not metric.needs_truth:
        return _build_placeholder_truth(table, spec)
    if metric.definition is None:
        return read_function_truth(table, spec, sep, metric)
    truth = _read_named_metric_truth(table, spec, sep, metric)
    if truth.is_missing is not None and _needs_complete_rows(metric, truth):
        name = truth.names[truth.is_missing.any(axis=0).argmax()]
        raise InputError(
            f"{metric.name} needs every truth column of a row, but {format_value(name)} has missing values. Drop "
            "those rows."
        )
    return truth


def _needs_complete_rows(metric: Metric, truth: Truth) -> bool:
    """Whether the metric relates the columns to each other, so that no cell can be left out alone."""
    if metric.name == "logloss" and truth.numbers is not None and truth.is_missing is not None:
        row_sums = truth.numbers[~truth.is_missing.any(axis=1)].sum(axis=1)
        return len(row_sums) > 0 and np.allclose(row_sums, 1, atol=0.01)  # a distribution over classes
    return metric.name == "kl" or metric.name.startswith(("roc_auc_ov", "ndcg"))


def _read_named_metric_truth(table: Table, spec: Any, sep: Any, metric: Metric) -> Truth:
    name = metric.name
    if name == "c_index":
        return _read_survival_truth(table, spec)
    try:
        return read_truth(table, spec, sep, metric.prediction_type, metric.pos_label)
    except InputError as error:
        if (truth := _read_other_form(table, spec, sep, metric.prediction_type)) is None:
            raise
        if name == "logloss" and _has_soft_labels(truth):
            if metric.pos_label is not None:
                raise InputError("pos_label is for two classes, but the truth holds soft labels. Remove it.") from None
            return replace(truth, description=truth.description.replace("numbers", "soft labels", 1))
        if (message := _describe_mismatch(metric, truth)) is None:
            raise
        decimal_hint = ' If they are numbers, read the file with decimal=",".' if "decimal=" in str(error) else ""
        raise InputError(message + decimal_hint) from None


def _build_placeholder_truth(table: Table, spec: Any) -> Truth:
    """For `Metric("mean")`, return one column of zeros, so that each model is read as one column."""
    if spec is not None:
        raise InputError(
            "Metric('mean') averages scores that each model's column already holds, so it would ignore truth. Remove "
            "truth, or choose a metric that compares with it, such as mae."
        )
    zeros = np.zeros((len(table), 1))
    columns = ColumnSelection(pd.DataFrame(zeros, columns=[_PLACEHOLDER_NAME]), [_PLACEHOLDER_NAME], [])
    return Truth(columns, "none, since the models hold a score per row", [_PLACEHOLDER_NAME], numbers=zeros)


def _read_other_form(table: Table, spec: Any, sep: Any, prediction_type: PredictionType) -> Truth | None:
    """Read the truth as labels if the metric takes numbers, and otherwise as numbers. Return None if that fails."""
    other_type = PredictionType.CLASSES if prediction_type is PredictionType.NUMBERS else PredictionType.NUMBERS
    for separator in (sep, False):  # text that may or may not join labels is not numbers either way
        with suppress(InputError):
            return read_truth(table, spec, separator, other_type)
    return None


def _has_soft_labels(truth: Truth) -> bool:
    numbers = truth.numbers
    return numbers is not None and not ((numbers < 0) | (numbers > 1)).any() and bool((numbers % 1 > 0).any())


def _describe_mismatch(metric: Metric, truth: Truth) -> str | None:
    """Return None if the truth is of a kind that `metric` takes, so that the error has another cause."""
    if metric.prediction_type is not PredictionType.NUMBERS:
        if truth.numbers is None or not len(fractions := truth.numbers[truth.numbers % 1 > 0]):
            return None
        suitable = "logloss or kl for soft labels, or rmse" if _has_soft_labels(truth) else "rmse, mae or spearman"
        return (
            f"{metric.name} needs classes, but the truth is {truth.description}, such as {fractions[0]}. Use "
            f"{suitable}, or turn the truth into integers or text."
        )
    if truth.label_sets is not None:
        suitable = "f1_samples, f1_macro, lwlrap or map@3"
    elif any(is_number_text(str(label)) for label in truth.labels):
        return None
    elif len(truth.classes) > 1:
        suitable = "accuracy, f1_macro or recall_macro"
    else:
        suitable = "auc, logloss, f1 or accuracy" if truth.is_binary else "logloss, accuracy, f1_macro or map@3"
    return f"{metric.name} needs numbers, but the truth is {truth.description}. Use {suitable}."


def _read_survival_truth(table: Table, spec: Any) -> Truth:
    """Read [time, event] as a truth of one column, since a model has one, with `events` beside it."""
    columns = select_columns(table, spec, "truth")
    if len(columns.names) != 2:
        raise InputError(
            f"c_index needs truth=[time, event], but the truth is {format_values(columns.names)}. With no censoring, "
            "add an event column of 1s, or use spearman."
        )
    time_name, event_name = columns.names
    codes, values = pd.factorize(columns.frame.iloc[:, 1])
    is_event = parse_boolean_labels(values.tolist())
    if is_event is None or (codes < 0).any():
        raise InputError(
            f"c_index needs truth=[time, event], in that order, with an event of 1 (observed) or 0 (censored) in every "
            f"row. The second column, {format_value(event_name)}, holds "
            f"{format_values(columns.frame.iloc[:, 1].unique().tolist())}."
        )
    time_column = ColumnSelection(columns.frame.iloc[:, [0]], [time_name], columns.source_columns)
    times = read_truth(table, time_column.frame.to_numpy(), None, PredictionType.NUMBERS).numbers
    description = (
        f"times in {format_value(time_name)} and events in {format_value(event_name)}; a higher prediction means an "
        "earlier event"
    )
    return Truth(time_column, description, [time_name], numbers=times, events=np.asarray(is_event, bool)[codes])
