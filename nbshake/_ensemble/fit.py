"""`fit_blend`."""

import numpy as np
import pandas as pd

from nbshake._data.prediction_type import PredictionType
from nbshake._data.table import read_data
from nbshake._diagnostics import InputError
from nbshake._ensemble.fitted import FittedBlend
from nbshake._ensemble.model_reader import read_models, switch_to_ranks
from nbshake._ensemble.problem import ORDER_METRICS, BlendProblem
from nbshake._ensemble.resamples import draw_resamples
from nbshake._ensemble.result import Blend, find_sources, read_model_replicates
from nbshake._ensemble.units import read_units
from nbshake._metrics.evaluation_data import load_evaluation_data
from nbshake._metrics.evaluator import Evaluator
from nbshake._metrics.metric import read_metric
from nbshake._result import Call, unwrap_panels
from nbshake._typing import (
    ColumnsLike,
    DataFrameLike,
    FloatArray,
    IntArray,
    JoinKeys,
    MetricLike,
    PredictionsLike,
    Separator,
)
from nbshake._validation import validate_seed

_MAX_SCALE_RATIO = 2.5  # between the models' standard deviations; above it, ranks are blended
_SAMPLE_ROW_COUNT = 4096


def fit_blend(
    data: DataFrameLike,
    *,
    truth: ColumnsLike | None = None,
    pred: PredictionsLike,
    metric: MetricLike,
    group: ColumnsLike | None = None,
    time: ColumnsLike | None = None,
    weight: ColumnsLike | None = None,
    sep: Separator = None,
    on: JoinKeys | None = None,
    allow_negative: bool = False,
    seed: int = 0,
) -> Blend:
    """Fit a weighted mean of models, and for a class metric its threshold, with the score to expect on new rows.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame, with a row per prediction.
    truth : column name, list of names, range or values
        What the models predict.
    pred : column name, frame, array, FoldResults, list or mapping
        The models' out-of-fold predictions. One model alone gets just a threshold.
    metric : str, function or Metric
        A name such as "auc", a function (y_true, y_pred), or a `Metric` with options.
    group, time : columns or False, optional
        Rows that depend on each other, which the expected score must respect. By default they are those of the folds
        behind the predictions; False states that the rows are independent.
    weight : column or values, optional
        A weight per row, as the metric's `sample_weight`.
    sep : str or False, optional
        The text between joined labels, or False for none. By default it is inferred.
    on : column name, list or mapping, optional
        The id that joins prediction frames to `data`.
    allow_negative : bool, default False
        Whether weights may be negative. They still sum to 1.
    seed : int, default 0
        The random seed of the bootstrap.

    Returns
    -------
    Blend
        `weights`, `threshold`, `score` and `predict`. It is also a model for `score` and `simulate`.

    Raises
    ------
    InputError
        If an argument is invalid, or the predictions cannot be averaged.

    See Also
    --------
    simulate : Forecast whether the blend beats its models on the private leaderboard.

    Examples
    --------
    >>> data = pd.DataFrame({"y": np.arange(100.0)}).eval("high = y + 1").eval("low = y - 3")
    >>> fit_blend(data, truth="y", pred=["high", "low"], metric="rmse").weights.round(2).to_dict()
    {'high': 0.75, 'low': 0.25}
    """
    pred = unwrap_panels(pred)
    call = Call(data, {name: value for name, value in locals().items() if name != "data"})
    if not isinstance(allow_negative, bool | np.bool_):
        raise InputError(f"allow_negative must be True or False, not {allow_negative!r}.")
    if not read_metric(metric).needs_truth:
        raise InputError(
            "fit_blend averages predictions, and Metric('mean') has only their scores, whose mean is not the score of "
            "a blend. Pass the predictions, with truth and the metric that scores them."
        )
    evaluation_data = load_evaluation_data(
        read_data(data),
        truth=truth,
        pred=pred,
        metric=metric,
        sep=sep,
        on=on,
        weight=weight,
        grouping_columns=(group, time),
    )
    evaluator = Evaluator(evaluation_data)
    readers, stack = read_models(evaluation_data)
    units = read_units(evaluation_data, group, time)
    is_class_metric = evaluator.metric.prediction_type == PredictionType.CLASSES
    fits_threshold = is_class_metric and evaluator.metric.threshold is None
    needs_order_only = evaluator.metric.base_name in ORDER_METRICS or (fits_threshold and evaluator.truth.is_binary)
    uses_ranks = needs_order_only and evaluation_data.groups is None and _have_different_scales(stack)
    if uses_ranks:
        readers = switch_to_ranks(readers, stack)
    elif not is_class_metric:
        _check_models_are_scorable(evaluator, stack)
    representatives = _find_representatives(stack, needs_order_only)
    distinct = np.unique(representatives[representatives >= 0])
    counts = draw_resamples(units.codes, stack.shape[1:], evaluator.is_callable_metric, validate_seed(seed))
    sources = find_sources(evaluation_data, pred)
    model_replicates = read_model_replicates(evaluation_data, sources, readers, stack)
    problem = BlendProblem(
        evaluator,
        stack if len(distinct) == len(stack) else stack[distinct],
        counts,
        bool(allow_negative),
        model_replicates,
    )
    fitted = FittedBlend(problem, problem.fit(), fits_threshold)
    is_copy = representatives == distinct[:, None]
    weights = fitted.fit.weights @ (is_copy / is_copy.sum(axis=1, keepdims=True))
    fitted_score = evaluator.score_prediction(fitted.build_prediction(evaluator, fitted.outputs))
    if np.isnan(fitted_score):
        raise InputError(f"The blend has no defined {evaluator.metric.name} on these rows, as when a class is absent.")
    remarks = " Ranks are blended, since the models' scales differ." if uses_ranks else ""
    if fits_threshold and evaluation_data.groups is not None:
        remarks += " The threshold is fitted to the pooled rows, and scored by group."
    return Blend.from_fit(
        fitted,
        weights=pd.Series(
            weights, pd.Index(evaluation_data.model_names, name="model", tupleize_cols=False), name="weight"
        ),
        fitted_score=fitted_score,
        readers=readers,
        stack=stack,
        units=units,
        sources=sources,
        reading=f"{evaluation_data.reading}{remarks} {units.description}",
        call=call,
    )


def _check_models_are_scorable(evaluator: Evaluator, stack: FloatArray) -> None:
    """Raise for a model that the metric refuses, such as logits under logloss, which a mean could hide."""
    if evaluator.metric.base_name in ORDER_METRICS | {"rmse", "mse", "r2"}:
        return
    takes_probabilities = evaluator.truth.numbers is None or evaluator.metric.name in ("logloss", "kl")
    if stack.min() < 0 or (stack.max() > 1 and takes_probabilities):
        _ = evaluator.scorers


def _have_different_scales(stack: FloatArray) -> bool:
    stds = stack[:, :: max(stack.shape[1] // _SAMPLE_ROW_COUNT, 1)].std(axis=1).mean(axis=1)
    stds = stds[stds > 1e-12 * np.abs(stack[:, 0]).max(axis=1)]
    return len(stds) > 1 and bool(stds.max() > _MAX_SCALE_RATIO * stds.min())


def _find_representatives(stack: FloatArray, drops_constants: bool) -> IntArray:
    """Return the index of each model's first exact copy, or -1 for a constant that cannot change an order."""
    representatives = np.arange(len(stack))
    indices_by_key: dict[bytes, list[int]] = {}
    for index, values in enumerate(stack):
        candidates = indices_by_key.setdefault(values[:: max(len(values) // 64, 1)].tobytes(), [])
        representatives[index] = next((other for other in candidates if np.array_equal(stack[other], values)), index)
        if representatives[index] == index:
            candidates.append(index)
    if drops_constants and (is_varying := np.ptp(stack, axis=1).any(axis=1)).any():
        representatives[~is_varying] = -1
    return representatives
