"""Call a user's metric function according to its signature, and validate its return value."""

import inspect
import traceback
from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from nbshake._data.truth import Truth
from nbshake._diagnostics import InputError, format_count, format_value
from nbshake._metrics.metric import Metric
from nbshake._typing import FloatArray

_ROW_ID_PARAMETER = "row_id_column_name"
_WIDTH_HINT = (
    " If a model has several columns, nest them, as in pred=[['mean', 'sigma']] (in a magic, a range or a frame). If "
    "the function reads other columns of the data, name them in Metric(function, extra_columns=[...])."
)


class MetricFunctionError(InputError):
    """The user's function failed, so IPython also shows the traceback from inside it."""

    def _render_traceback_(self) -> list[str]:
        lines = []
        if (cause := self.__cause__) is not None:
            user_traceback = cause.__traceback__.tb_next if cause.__traceback__ else None
            lines = traceback.format_exception(type(cause), cause, user_traceback)
        return ["".join(lines), *super()._render_traceback_()]


class FunctionSignature:
    """The parameters of a metric's function, and the calling convention that they imply."""

    def __init__(self, metric: Metric) -> None:
        assert callable(metric.function_or_name)
        self.parameters: Mapping[str, inspect.Parameter] = {}
        with suppress(ValueError):  # some compiled functions have no signature
            self.parameters = inspect.signature(metric.function_or_name).parameters
        self.row_id_parameter = self.parameters.get(_ROW_ID_PARAMETER)
        self.takes_frames = self.row_id_parameter is not None or list(self.parameters)[:2] == ["solution", "submission"]
        default = None if self.row_id_parameter is None else self.row_id_parameter.default
        self.row_id_default = default if isinstance(default, str) else None  # also what a partial has bound


class FunctionAdapter:
    """A function (y_true, y_pred) on arrays, or Kaggle's (solution, submission, row_id_column_name) on frames."""

    def __init__(self, metric: Metric, row_weights: FloatArray, truth: Truth) -> None:
        assert callable(metric.function_or_name)
        self.name = metric.name
        self.is_rowwise = metric.rowwise
        self._function = metric.function_or_name
        signature = FunctionSignature(metric)
        parameters = signature.parameters
        self.takes_frames = signature.takes_frames
        self._row_id_parameter = signature.row_id_parameter
        self._row_id_name = signature.row_id_default or ("row_id" if truth.row_ids is None else truth.row_ids.name)
        self._has_real_row_id_name = truth.row_ids is not None and truth.row_ids.name == self._row_id_name
        extra_names = [] if truth.extra_columns is None else list(truth.extra_columns.columns)
        self._keyword_columns = self._select_keyword_columns(extra_names, parameters)
        self._sample_weight = None if self.is_rowwise or (row_weights == 1).all() else row_weights
        if self._sample_weight is not None and "sample_weight" not in parameters:
            raise InputError(
                f"The metric {self.name} has no sample_weight argument, so it cannot use weights. Add one, or "
                "return a value per row with Metric(function, rowwise=True)."
            )
        if self._sample_weight is not None and "sample_weight" in self._keyword_columns:
            raise InputError("weight and extra_columns both supply sample_weight. Remove one of them.")
        if self.takes_frames:
            self._check_required_parameters(list(parameters.values())[2:])

    def evaluate(
        self,
        arguments: list[Any],
        row_indices: np.ndarray,
        model_name: object,
        row_ids: np.ndarray | None,
        reverses_submission: bool = False,
    ) -> FloatArray:
        """Call the function on `arguments`: copies of the truth, the prediction and any extra columns at `row_indices`.

        If `row_ids` is None, a function that takes ids receives row numbers. `reverses_submission` reverses the
        rows of the submission with their ids, which tests whether the function joins on them.
        """
        keywords: dict[str, Any] = {str(name): np.array(arguments[2][name]) for name in self._keyword_columns}
        if self.takes_frames and len(arguments) > 2:
            extra_columns = arguments[2]
            if self._has_real_row_id_name:
                extra_columns = extra_columns.drop(columns=self._row_id_name, errors="ignore")
            arguments = [pd.concat([arguments[0], extra_columns], axis=1), arguments[1]]
        arguments = arguments[:2]
        is_single_column = np.ndim(arguments[1]) == 1 or arguments[1].shape[1] == 1
        if self._sample_weight is not None:
            keywords["sample_weight"] = self._sample_weight[row_indices]
        if (parameter := self._row_id_parameter) is not None:
            row_id_name = _insert_row_ids(arguments, self._row_id_name, row_ids)
            if reverses_submission:
                arguments[1] = arguments[1].iloc[::-1].reset_index(drop=True)
            if parameter.kind is parameter.POSITIONAL_ONLY:
                arguments = [*arguments, row_id_name]
            else:
                keywords[_ROW_ID_PARAMETER] = row_id_name
        location = f"on {format_count(len(row_indices), 'row')} of model {format_value(model_name)}"
        try:
            result = self._function(*arguments, **keywords)
        except Exception as error:
            hint = _WIDTH_HINT if is_single_column and isinstance(error, LookupError) else ""
            raise MetricFunctionError(f"The metric {self.name} raised {error!r} {location}.{hint}") from error
        return self._validate_result(result, len(row_indices), location)

    def _validate_result(self, result: object, row_count: int, location: str) -> FloatArray:
        values = np.asarray(None if isinstance(result, tuple) else result)
        if values.dtype.kind not in "biuf":
            raise MetricFunctionError(
                f"The metric {self.name} returned {format_value(result)} {location}. It must be a number."
            )
        if self.is_rowwise and values.shape not in [(row_count,), (row_count, 1)]:
            raise MetricFunctionError(
                f"The metric {self.name} is rowwise, so it must return one value per row, but it returned the "
                f"shape {values.shape} {location}."
            )
        if not self.is_rowwise and values.size != 1:
            raise MetricFunctionError(
                f"The metric {self.name} returned an array of shape {values.shape} {location}. Return one number, "
                "or, if the score is the mean of a value per row, pass Metric(function, rowwise=True)."
            )
        return values.astype(np.float64).ravel()

    def _select_keyword_columns(
        self, names: list[Hashable], parameters: Mapping[str, inspect.Parameter]
    ) -> list[Hashable]:
        """A function on frames finds the columns in `solution`, so it receives only those that it requires."""
        keyword_parameters = dict(list(parameters.items())[2:])
        if self.takes_frames:
            required = [name for name, parameter in keyword_parameters.items() if parameter.default is parameter.empty]
            return [name for name in names if name in required]
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
            for name in names:
                if name not in keyword_parameters:
                    raise InputError(
                        f"extra_columns passes {format_value(name)} as a keyword argument, but the metric {self.name} "
                        "has no such parameter. Add it after y_true and y_pred, or rename the column."
                    )
        return names

    def _check_required_parameters(self, parameters: list[inspect.Parameter]) -> None:
        supplied = [_ROW_ID_PARAMETER] if self._sample_weight is None else [_ROW_ID_PARAMETER, "sample_weight"]
        supplied += map(str, self._keyword_columns)
        for parameter in parameters:
            is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if parameter.default is parameter.empty and not is_variadic and parameter.name not in supplied:
                raise InputError(
                    f"The metric {self.name} requires the argument {parameter.name!r}. If that is the id column's "
                    f"name, rename it to {_ROW_ID_PARAMETER}; otherwise pass functools.partial({self.name}, "
                    f"{parameter.name}=...)."
                )


def _insert_row_ids(frames: list[pd.DataFrame], name: Hashable, row_ids: np.ndarray | None) -> Hashable:
    """Insert `row_ids`, or else row numbers. Return the column's name, which is `name` unless that is in use."""
    while any(name in frame for frame in frames):
        name = f"nbshake_{name}"
    for frame in frames:
        frame.insert(0, name, np.arange(len(frame)) if row_ids is None else row_ids.copy())
    return name
