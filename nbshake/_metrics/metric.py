"""`Metric`: a metric with its options."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import pandas as pd

from nbshake._data.prediction_type import PredictionType
from nbshake._diagnostics import InputError, format_value
from nbshake._metrics.registry import MEAN, MetricDefinition, find_metric
from nbshake._typing import LabelWeights, MetricFunction, MetricLike
from nbshake._validation import is_number


@dataclass(frozen=True)
class Metric:
    """A metric's name or function, with options.

    Parameters
    ----------
    function_or_name : str or callable
        A name such as "auc" or "map@3", a function ``(y_true, y_pred)``, or Kaggle's
        ``score(solution, submission, row_id_column_name)``. "mean" needs no truth: each model's column already holds
        a score per row, and `greater_is_better` is required.
    greater_is_better : bool, optional
        By default it is known from the name, or inferred by scoring a perfect prediction.
    rowwise : bool, default False
        The function returns one value per row, and the score is their mean. It is then called once per model rather
        than once per resample, which makes `simulate` far faster.
    weights : list or mapping, optional
        A list with a weight per truth column or label, or a mapping from class to weight (1 if omitted).
    threshold : float, optional
        For a named metric of classes: a binary or multilabel score at or above it is a positive prediction. By default
        the scores must be probabilities, and the threshold is 0.5.
    pos_label : str, int or bool, optional
        For a named metric on two classes: the positive class, to which a single column of scores refers.
    group_by : column name or list of names, optional
        The score is the mean over this column's groups of the metric within each, as for a mean daily correlation.
        Several columns group by their combinations. Groups with no defined score are skipped and counted, and the
        boards of `simulate` hold whole groups.
    extra_columns : column name or list of names, optional
        Columns of the data that a function needs beside the truth. A function in Kaggle's form finds them in
        ``solution``, and any other takes them as keyword arguments.

    Attributes
    ----------
    name : str
        The canonical name of a named metric, or the function's name.

    Raises
    ------
    InputError
        If the name is unknown, an option is invalid, or the metric would ignore an option.

    See Also
    --------
    score : Score models on all rows.
    simulate : Forecast the scores on a public and a private leaderboard.

    Examples
    --------
    >>> import pandas as pd
    >>> from nbshake import Metric, score
    >>> data = pd.DataFrame({"y": ["ham", "ham", "spam", "spam"], "p": [0.125, 0.25, 0.375, 0.75]})
    >>> score(data, truth="y", pred="p", metric=Metric("recall", pos_label="spam", threshold=0.3)).to_dict()
    {'p': 1.0}

    A function with a value per row:

    >>> error = Metric(lambda y_true, y_pred: abs((y_true == "spam") - y_pred), rowwise=True, greater_is_better=False)
    >>> score(data, truth="y", pred="p", metric=error).to_dict()
    {'p': 0.3125}
    """

    function_or_name: str | MetricFunction
    _: KW_ONLY
    greater_is_better: bool | None = None
    rowwise: bool = False
    weights: LabelWeights | None = None
    threshold: float | None = None
    pos_label: Hashable | None = None
    group_by: Hashable | Sequence[Hashable] | None = None
    extra_columns: Hashable | Sequence[Hashable] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.function_or_name, str) and not callable(self.function_or_name):
            raise InputError(
                f"metric must be a name such as 'auc', a Metric, or a function (y_true, y_pred), "
                f"not {format_value(self.function_or_name)}."
            )
        if self.greater_is_better not in (None, True, False):
            raise InputError(f"greater_is_better must be True or False, not {format_value(self.greater_is_better)}.")
        if not self.needs_truth and self.greater_is_better is None:
            raise InputError(
                "The metric 'mean' averages your own scores, so its direction is unknown. Pass Metric('mean', "
                "greater_is_better=True), or False (in a magic, a variable that holds it)."
            )
        if self.definition is not None and self.rowwise:
            raise InputError(f"rowwise is for functions, and {self.name} is already fast. Remove rowwise.")
        if self.weights is not None:
            object.__setattr__(self, "weights", _validate_weights(self.weights))
        if self.threshold is not None:
            self._check_threshold()
        if self.pos_label is not None:
            self._check_pos_label()
        for parameter_name in ("group_by", "extra_columns"):
            if (names := getattr(self, parameter_name)) is not None:
                object.__setattr__(self, parameter_name, _validate_column_names(names, parameter_name))
        if self.extra_columns is not None and self.definition is not None:
            raise InputError(
                f"extra_columns is for functions, and {self.name} reads only the truth. Remove it, or use group_by "
                "for a mean over groups."
            )

    def _check_threshold(self) -> None:
        if not is_number(self.threshold):
            raise InputError(f"threshold must be a number, not {format_value(self.threshold)}.")
        if self.definition is None:
            raise InputError(
                f"threshold is for named metrics, and the function {self.name} receives the predictions unchanged. "
                f"Apply it in the function, as in y_pred >= {self.threshold}."
            )
        if self.prediction_type != PredictionType.CLASSES:
            raise InputError(f"threshold is for metrics of classes, such as f1, and {self.name} has none. Remove it.")

    def _check_pos_label(self) -> None:
        if not pd.api.types.is_scalar(self.pos_label):
            raise InputError(f"pos_label must be one class of the truth, not {format_value(self.pos_label)}.")
        if self.definition is None:
            raise InputError(
                f"pos_label is for named metrics, and the function {self.name} receives the truth unchanged. Apply "
                f"it in the function, as in y_true == {self.pos_label!r}, or bind it with functools.partial."
            )
        if self.prediction_type not in (PredictionType.SCORES, PredictionType.CLASSES):
            raise InputError(
                f"pos_label is for metrics of two classes, and {self.name} has no positive class. Remove it."
            )
        if isinstance(self.weights, tuple):
            raise InputError(
                "pos_label reorders the classes, so a list of weights is ambiguous. Pass a mapping, as in "
                f"weights={{{self.pos_label!r}: 2}}."
            )

    @property
    def definition(self) -> MetricDefinition | None:
        return find_metric(self.function_or_name) if isinstance(self.function_or_name, str) else None

    @property
    def name(self) -> str:
        if (definition := self.definition) is not None:
            return definition.name
        function = getattr(self.function_or_name, "func", self.function_or_name)  # unwraps functools.partial
        return str(getattr(function, "__name__", type(function).__name__))

    @property
    def needs_truth(self) -> bool:
        return self.definition is not MEAN

    @property
    def group_by_names(self) -> list[Hashable]:
        return list(self.group_by) if isinstance(self.group_by, tuple) else []

    @property
    def extra_column_names(self) -> list[Hashable]:
        return list(self.extra_columns) if isinstance(self.extra_columns, tuple) else []

    @property
    def base_name(self) -> str:
        """`name` without a parameter's value: "pauc" for "pauc@0.8"."""
        return self.name.partition("@")[0]

    @property
    def prediction_type(self) -> PredictionType:
        return PredictionType.RAW if self.definition is None else self.definition.prediction_type


def _validate_column_names(value: Any, parameter_name: str) -> tuple[Hashable, ...]:
    """Return a tuple of distinct names. Values per row are refused, since a metric also scores subsets of rows."""
    names = tuple(value) if isinstance(value, list | tuple | pd.Index) else (value,)
    are_names = all(pd.api.types.is_hashable(name) and not isinstance(name, bool | None) for name in names)
    if not names or not are_names or len(set(names)) < len(names):
        raise InputError(
            f"{parameter_name} must be a column name or a list of distinct names, not {format_value(value)}. Add "
            "the values to the data as a column, and pass its name."
        )
    return names


def _validate_weights(weights: Any) -> LabelWeights:
    """Return a copy of `weights` as a dict or a tuple."""
    if isinstance(weights, Mapping | pd.Series):
        weights = dict(weights.items())
    elif isinstance(weights, Iterable):
        weights = tuple(weights)
    else:
        raise InputError(f"weights must be a list or a mapping, not {format_value(weights)}.")
    values = list(weights.values() if isinstance(weights, dict) else weights)
    if not all(is_number(value) and value >= 0 for value in values) or weights == (0,) * len(values):
        raise InputError(f"weights must be numbers, 0 or more and not all 0, not {format_value(weights)}.")
    return weights


def read_metric(metric: MetricLike) -> Metric:
    return metric if isinstance(metric, Metric) else Metric(metric)
