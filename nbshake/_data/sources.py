"""The `pred` argument, divided into named tables."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from nbshake._data.columns import get_name_tokens, is_scalar
from nbshake._data.prediction_type import PredictionType
from nbshake._data.table import Table, is_multioutput_probabilities
from nbshake._data.truth import Truth
from nbshake._diagnostics import InputError, format_value
from nbshake._validation import check_limit


@dataclass(frozen=True)
class PredictionSource:
    """A table that holds one model or several."""

    name: Hashable | None  # given by the user, if at all
    table: Table
    selected_columns: list[Hashable] | None = None  # the data's own columns, if `pred` names them
    explicit_columns: tuple[Hashable, ...] = ()  # those named one by one, and not by a range
    is_nested: bool = False  # an inner list, which asks for one model


def requires_matrix(truth: Truth, prediction_type: PredictionType) -> bool:
    """Return whether a model of scores needs a column for each label."""
    is_per_label = (
        truth.label_sets is not None
        or prediction_type == PredictionType.LABEL_SCORES
        or (prediction_type == PredictionType.SCORES and not truth.is_binary)
    )
    return len(truth.names) > 1 or (prediction_type != PredictionType.RAW and is_per_label)


def iterate_sources(
    data: Table, pred: Any, truth: Truth, prediction_type: PredictionType
) -> Iterator[PredictionSource]:
    if pred is None or (isinstance(pred, Mapping | list | tuple) and not len(pred)):
        raise InputError("pred is empty. Give a model's predictions, a list of them, or a mapping by name.")
    if isinstance(pred, Mapping):
        check_limit("models", len(pred), "Compare fewer at a time.")
        for name, model in pred.items():
            if isinstance(model, Mapping):
                yield from iterate_sources(data, model, truth, prediction_type)
            elif get_name_tokens(data, model) is None and _is_model_list(data, model, truth, prediction_type):
                members = {f"{name}[{index}]": member for index, member in enumerate(model)}
                yield from iterate_sources(data, members, truth, prediction_type)
            else:
                yield _build_source(data, name, model, f"model {format_value(name)}")
    elif (tokens := get_name_tokens(data, pred)) is not None:
        for group in _group_tokens(data, tokens, truth, prediction_type):
            yield _select_source(data, None, group, is_nested=False)
    elif _is_model_list(data, pred, truth, prediction_type):
        check_limit("models", len(pred), "Compare fewer at a time.")
        for index, model in enumerate(pred):
            yield _build_source(data, None, model, f"pred[{index}]")
    else:
        yield _build_source(data, None, pred, "pred")


def _group_tokens(data: Table, tokens: list[Any], truth: Truth, prediction_type: PredictionType) -> Iterator[list[Any]]:
    """Each range is a source, and so is each run of single names, unless only all together can form a model."""
    widths = {token: len(data.require_columns(token, "pred")) for token in tokens}
    is_one_model = requires_matrix(truth, prediction_type) and sum(widths.values()) == len(truth.labels)
    if is_one_model or max(widths.values(), default=1) == 1:
        yield tokens
    else:
        for is_range, run in groupby(widths, lambda token: widths[token] > 1):
            group = list(run)
            yield from [[token] for token in group] if is_range else [group]


def _build_source(data: Table, name: Hashable | None, model: Any, source_name: str) -> PredictionSource:
    if (tokens := get_name_tokens(data, model)) is not None:
        return _select_source(data, name, tokens, is_nested=isinstance(model, list | tuple))
    table = Table(model, source_name)
    if not len(table) or not table.columns:
        raise InputError(f"There are no predictions in {source_name}: it is empty.")
    return PredictionSource(name, table)


def _select_source(data: Table, name: Hashable | None, tokens: list[Any], is_nested: bool) -> PredictionSource:
    if not tokens:
        raise InputError("pred holds an empty list. Name the columns of each model.")
    expansions = [data.require_columns(token, "pred") for token in tokens]
    selected = list(dict.fromkeys(column for columns in expansions for column in columns))
    explicit = tuple(columns[0] for columns in expansions if len(columns) == 1)
    return PredictionSource(name, data, selected, explicit, is_nested)


def _is_model_list(data: Table, pred: Any, truth: Truth, prediction_type: PredictionType) -> bool:
    """Return whether `pred` is a list of models, and not one model's values by row or by output."""
    if not isinstance(pred, list | tuple) or all(map(is_scalar, pred)):
        return False
    is_multioutput = len(pred) == len(truth.labels) and (truth.label_sets is not None or len(truth.names) > 1)
    if is_multioutput and is_multioutput_probabilities(pred):
        if truth.label_sets is not None and len(pred) == 2 and (np.diff(truth.label_sets.indptr) == 1).all():
            raise InputError(
                "pred is two arrays of two class probabilities: two models, or one model with two outputs. Pass a "
                "mapping by name, or np.column_stack([part[:, 1] for part in pred])."
            )
        return False
    if len(pred) != len(data) or not all(isinstance(row, list | tuple | set | np.ndarray) for row in pred):
        return True
    if any(getattr(row, "ndim", 1) != 1 for row in pred):
        return True
    if all(
        isinstance(row, list) and row and all(isinstance(x, str) and data.expand_token(x) for x in row) for row in pred
    ):
        return True
    is_square = all(len(row) == len(data) for row in pred)
    return is_square and not (
        len(truth.labels) == len(data) and (prediction_type != PredictionType.CLASSES or truth.label_sets is not None)
    )
