"""The named metrics. To add one, write its scorer builder and add a definition here.

`%load_ext nbshake` imports this module, so it imports neither Numba nor the modules that implement the metrics.
"""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from pkgutil import resolve_name
from typing import Any, NamedTuple

from nbshake._data.prediction_type import PredictionType
from nbshake._diagnostics import InputError, format_suggestion, format_value


@dataclass(frozen=True)
class MetricDefinition:
    """A named metric.

    Attributes
    ----------
    name : str
        The canonical name. A parametrized metric is registered with an example value, as in "map@3".
    builder : str
        "module:function" in this package, imported on first use. The function takes a `ScoringContext`, a
        `Prediction` and `arguments`, and returns a `Scorer`.
    perfect_score, worst_score : float
        The bounds of the score. `worst_score` is infinite if the metric is unbounded.
    is_macro_average : bool
        Whether a rare class or label has the same weight as a frequent one.
    parameter : str, optional
        The keyword argument of `builder` that receives the number after "@" in the name: a key of `_PARAMETERS`.
    model_check : str, optional
        "module:function", like `builder`. It takes a context and one of the user's models, and raises if the model is
        clearly not what the metric takes.
    """

    name: str
    builder: str
    _: KW_ONLY
    prediction_type: PredictionType
    perfect_score: float
    worst_score: float
    aliases: tuple[str, ...] = ()
    is_macro_average: bool = False
    arguments: Mapping[str, float] = field(default_factory=dict)
    parameter: str | None = None
    model_check: str | None = None

    @property
    def base_name(self) -> str:
        """The name without its parameter's value."""
        return self.name.partition("@")[0]

    @property
    def greater_is_better(self) -> bool:
        return self.perfect_score > self.worst_score

    def load_scorer_builder(self) -> Callable[..., Any]:
        return partial(resolve_name(f"{__package__}.{self.builder}"), **self.arguments)

    def load_model_check(self) -> Callable[..., None] | None:
        return None if self.model_check is None else resolve_name(f"{__package__}.{self.model_check}")


class _Parameter(NamedTuple):
    symbol: str
    pattern: str
    description: str


_PARAMETERS = {
    "k": _Parameter("K", r"[1-9][0-9]{0,8}", "1 or more"),
    "beta": _Parameter("B", r"(?=.*[1-9])[0-9]{0,9}\.?[0-9]{1,9}", "above 0"),
    "quantile": _Parameter("Q", r"(?=.*[1-9])0?\.[0-9]{1,9}", "above 0 and below 1"),
    "min_tpr": _Parameter("TPR", r"0|0?\.[0-9]{1,9}", "0 or more and below 1"),
}

_define_score = partial(MetricDefinition, perfect_score=1.0, worst_score=0.0)
_define_loss = partial(MetricDefinition, perfect_score=0.0, worst_score=math.inf)
_define_curve_score = partial(_define_score, prediction_type=PredictionType.SCORES, is_macro_average=True)
_define_probability_loss = partial(_define_loss, prediction_type=PredictionType.SCORES)
_define_class_score = partial(_define_score, prediction_type=PredictionType.CLASSES)
_define_regression_loss = partial(_define_loss, prediction_type=PredictionType.NUMBERS)
_define_regression_score = partial(_define_score, prediction_type=PredictionType.NUMBERS)
_define_fbeta = partial(_define_class_score, arguments={"beta": 2}, parameter="beta")
_define_skill_score = partial(_define_score, prediction_type=PredictionType.SCORES, worst_score=-math.inf)

_DEFINITIONS = (
    _define_curve_score("auc", "curves:auc", aliases=("roc_auc", "roc_auc_ovr")),
    _define_curve_score("gini", "curves:gini", worst_score=-1.0),
    _define_curve_score("average_precision", "curves:average_precision"),
    _define_curve_score("pauc@0.8", "curves:pauc", arguments={"min_tpr": 0.8}, parameter="min_tpr", perfect_score=0.2),
    _define_curve_score("roc_auc_ovr_weighted", "curves:auc_weighted", is_macro_average=False),
    _define_curve_score("roc_auc_ovo", "curves:auc_one_vs_one"),
    _define_curve_score("roc_auc_ovo_weighted", "curves:auc_one_vs_one", arguments={"is_weighted": True}),
    _define_probability_loss("logloss", "probability:logloss", aliases=("log_loss",)),
    _define_probability_loss(
        "balanced_logloss", "probability:balanced_logloss", aliases=("balanced_log_loss",), is_macro_average=True
    ),
    # The upper bound is 1 for a binary or multilabel truth.
    _define_probability_loss(
        "brier", "probability:brier", aliases=("brier_score", "brier_score_loss"), worst_score=2.0
    ),
    _define_skill_score("d2_log_loss_score", "probability:d2_logloss"),
    _define_skill_score("d2_brier_score", "probability:d2_brier"),
    _define_regression_loss("kl", "soft_labels:kl", aliases=("kl_divergence",)),
    _define_class_score("accuracy", "confusion:accuracy"),
    _define_class_score("hamming_accuracy", "confusion:hamming_accuracy"),
    _define_class_score("balanced_accuracy", "confusion:balanced_accuracy", is_macro_average=True),
    _define_class_score("f1", "confusion:fbeta", is_macro_average=True),
    _define_class_score("f1_macro", "confusion:fbeta_macro", is_macro_average=True),
    _define_class_score("f1_micro", "confusion:fbeta_micro"),
    _define_class_score("f1_weighted", "confusion:f1_weighted"),
    _define_class_score("f1_samples", "confusion:fbeta_samples", arguments={"beta": 1}),
    _define_class_score("f2_samples", "confusion:fbeta_samples", arguments={"beta": 2}),
    _define_fbeta("fbeta@2", "confusion:fbeta", is_macro_average=True),
    _define_fbeta("fbeta_macro@2", "confusion:fbeta_macro", is_macro_average=True),
    _define_fbeta("fbeta_micro@2", "confusion:fbeta_micro"),
    _define_fbeta("fbeta_samples@2", "confusion:fbeta_samples"),
    *(
        _define_class_score(name + suffix, f"confusion:{name}{suffix}", is_macro_average=suffix in ("", "_macro"))
        for name in ("precision", "recall", "jaccard")
        for suffix in ("", "_macro", "_micro", "_weighted", "_samples")
    ),
    _define_class_score(
        "positive_likelihood_ratio",
        "confusion:positive_likelihood_ratio",
        perfect_score=math.inf,
        is_macro_average=True,
    ),
    _define_loss(
        "negative_likelihood_ratio",
        "confusion:negative_likelihood_ratio",
        prediction_type=PredictionType.CLASSES,
        is_macro_average=True,
    ),
    _define_class_score("mcc", "confusion:mcc", aliases=("matthews_corrcoef",), worst_score=-1.0),
    _define_class_score("qwk", "confusion:qwk", worst_score=-1.0),
    _define_score("lwlrap", "ranking:lwlrap", prediction_type=PredictionType.LABEL_SCORES),
    _define_score(
        "map@3", "ranking:map_at_k", prediction_type=PredictionType.RANKED_LABELS, arguments={"k": 3}, parameter="k"
    ),
    _define_score(
        "top_k_accuracy@2",
        "ranking:top_k_accuracy",
        prediction_type=PredictionType.LABEL_SCORES,
        aliases=("top_k_accuracy",),
        arguments={"k": 2},
        parameter="k",
    ),
    _define_regression_score("ndcg@10", "ndcg:ndcg_at_k", arguments={"k": 10}, parameter="k"),
    _define_regression_loss("rmse", "regression:rmse", aliases=("root_mean_squared_error", "mcrmse")),
    _define_regression_loss("mse", "regression:mse", aliases=("mean_squared_error",)),
    _define_regression_loss("rmsle", "regression:rmsle", aliases=("root_mean_squared_log_error",)),
    _define_regression_loss("msle", "regression:msle", aliases=("mean_squared_log_error",)),
    _define_regression_loss("mae", "regression:mae", aliases=("mean_absolute_error",)),
    _define_regression_loss("mape", "regression:mape", aliases=("mean_absolute_percentage_error",)),
    _define_regression_loss("smape", "regression:smape", worst_score=200.0),
    _define_regression_loss("pinball@0.9", "regression:pinball", arguments={"quantile": 0.9}, parameter="quantile"),
    _define_regression_loss("median_ae", "order_statistics:median_ae", aliases=("median_absolute_error",)),
    _define_regression_loss("max_error", "order_statistics:max_error"),
    _define_regression_loss("mean_poisson_deviance", "regression:poisson_deviance"),
    _define_regression_loss("mean_gamma_deviance", "regression:gamma_deviance"),
    _define_regression_score("explained_variance", "regression:explained_variance", worst_score=-math.inf),
    _define_regression_score("d2_absolute_error_score", "order_statistics:d2_absolute_error", worst_score=-math.inf),
    _define_regression_score("c_index", "survival:c_index", model_check="survival:check_risk_direction"),
    _define_regression_score("r2", "regression:r2", worst_score=-math.inf),
    _define_regression_score("pearson", "regression:pearson", worst_score=-1.0),
    _define_regression_score("spearman", "regression:spearman", worst_score=-1.0),
)

# Not in `METRICS`, since its name alone is no metric: it requires `greater_is_better`.
MEAN = _define_regression_score("mean", "row_scores:mean", perfect_score=math.inf, worst_score=-math.inf)

METRICS = {definition.name: definition for definition in _DEFINITIONS}
_BY_ALIAS = {alias: definition for definition in _DEFINITIONS for alias in (definition.name, *definition.aliases)}
_BY_ALIAS |= {f"neg_{alias}": definition for alias, definition in _BY_ALIAS.items() if not definition.greater_is_better}
_BY_PREFIX = {definition.base_name: definition for definition in _DEFINITIONS if definition.parameter}


def find_metric(name: str) -> MetricDefinition:
    """Look up a metric by its name or an alias, in any letter case."""
    key = name.strip().lower()
    if key == MEAN.name:
        return MEAN
    if key in _BY_ALIAS:
        return _BY_ALIAS[key]
    prefix, _, text = key.partition("@")
    definition = _BY_PREFIX.get(prefix)
    if definition is None or definition.parameter is None:
        raise InputError(
            f"There is no metric {format_value(name)}. {format_suggestion(key, _BY_ALIAS)} Any other can be given as a "
            "function (y_true, y_pred)."
        )
    parameter = _PARAMETERS[definition.parameter]
    if not re.fullmatch(parameter.pattern, text):
        raise InputError(
            f"There is no metric {format_value(name)}. Give {parameter.symbol} as a number, {parameter.description}, "
            f"as in {definition.name!r}."
        )
    value = int(text) if text.isdecimal() else float(text)
    return replace(
        definition,
        name=key,
        arguments={**definition.arguments, definition.parameter: value},
        perfect_score=1.0 - value if definition.parameter == "min_tpr" else definition.perfect_score,
    )
