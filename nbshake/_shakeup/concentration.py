"""Checks for a score that rests on a few rows or groups, whatever the size of the data. See docs/rough.md."""

from dataclasses import dataclass

import numpy as np

from nbshake._diagnostics import format_count, format_value
from nbshake._metrics.evaluator import Evaluator
from nbshake._metrics.group_mean import GroupMeanScorer
from nbshake._metrics.resample_batch import safe_divide
from nbshake._shakeup.influence import Influence, compute_influence
from nbshake._shakeup.sampler import TestSetSampler
from nbshake._shakeup.sampler_factory import SamplingDesign
from nbshake._shakeup.tails import compute_effective_count, estimate_tail_index
from nbshake._typing import FloatArray

MIN_UNIT_COUNT = 30  # effective rows or groups: in all, or of a class
_MIN_WEIGHT_VARIANCE_COUNT = 15  # effective units behind the variance that the weights imply
_MIN_VARIANCE_COUNT = 4  # effective units behind the variance of the influence values
_MIN_AUC_VARIANCE_COUNT = 6
_MIN_HEAVY_TAIL_VARIANCE_COUNT = 25  # likewise, if their tail is heavy
_MIN_EFFECTIVE_SHARE = 0.18  # effective count of the absolute influence values, per unit; 0.47 for normal errors
_MAX_TAIL_INDEX = 0.5  # above it, the fitted tail has infinite variance

POSITIVE_CLASS_METRICS = frozenset({"average_precision", "f1", "precision", "recall", "fbeta", "jaccard"})
_BOTH_CLASS_METRICS = frozenset(
    {
        "auc",
        "gini",
        "balanced_logloss",
        "f1_macro",
        "precision_macro",
        "mcc",
        "qwk",
        "pauc",
        "fbeta_macro",
        "jaccard_macro",
        "roc_auc_ovr_weighted",
        "roc_auc_ovo",
        "roc_auc_ovo_weighted",
        "positive_likelihood_ratio",
        "negative_likelihood_ratio",
    }
)


@dataclass(frozen=True)
class _Units:
    """The independent units of the data: its rows, or its groups."""

    design: SamplingDesign

    @property
    def noun(self) -> str:
        return "row" if self.design.groups is None else "group"

    def sum_rows(self, values: FloatArray) -> FloatArray:
        return values if self.design.groups is None else np.bincount(self.design.groups.codes, values)

    def format_effective_count(self, count: float) -> str:
        return format_count(max(round(count), 1), self.noun)


def describe_concentration(
    evaluator: Evaluator, design: SamplingDesign, sampler: TestSetSampler, private_scores: FloatArray
) -> str | None:
    """Return why the CV leader's score rests on too few units for a calibrated interval, or None if it does not."""
    cv_scores = np.array([components.mean[0] for components in evaluator.full_data_scores])
    leader = int(np.argmax(np.nan_to_num(cv_scores if evaluator.greater_is_better else -cv_scores, nan=-np.inf)))
    units = _Units(design)
    mix_weights = np.ones(1)
    if design.mix is not None:
        mix_weights = design.mix.row_weights
    subject = f"{evaluator.metric.name} of {format_value(evaluator.data.model_names[leader])}"
    if evaluator.data.groups is not None:
        return _describe_group_concentration(subject, evaluator, leader, units, mix_weights)
    weights = evaluator.context.row_weights * mix_weights
    if reason := _describe_dominant_weights(evaluator, units, weights):
        return reason
    influence = compute_influence(evaluator, leader, mix_weights, sampler, private_scores[:, leader])
    if reason := _describe_small_class(evaluator, units, weights, influence):
        return reason
    if influence is None:
        return None
    return _describe_heavy_tail(subject, units, weights, influence)


def _describe_group_concentration(
    subject: str, evaluator: Evaluator, leader: int, units: _Units, mix_weights: FloatArray
) -> str | None:
    """Check a metric with `group_by`, which is a weighted mean of group scores."""
    groups = evaluator.data.groups
    scorer = evaluator.scorers[leader]
    assert groups is not None and isinstance(scorer, GroupMeanScorer)
    weights = (scorer.weights / groups.sizes)[groups.codes] * mix_weights
    count = compute_effective_count(units.sum_rows(weights)) if weights.any() else 0
    if count < MIN_UNIT_COUNT - 0.5:
        return f"The {subject} rests in effect on {format_count(round(count), 'group')}"
    scores = scorer.scores[groups.codes]
    values = weights * (scores - np.average(scores, weights=weights))
    return _describe_heavy_tail(subject, units, weights, Influence(values, "mean"))


def _describe_dominant_weights(evaluator: Evaluator, units: _Units, weights: FloatArray) -> str | None:
    is_cause = {
        "" if units.design.mix is None else units.design.mix.parameter_name: units.design.mix is not None,
        "weight": np.ptp(evaluator.context.row_weights) > 0,
        "the sizes of the groups": units.design.groups is not None,
    }
    if not any(is_cause.values()):
        return None
    unit_weights = units.sum_rows(weights / weights.max())
    count = compute_effective_count(unit_weights)
    if count >= MIN_UNIT_COUNT - 0.5:
        count = compute_effective_count(unit_weights**2)
        if count >= _MIN_WEIGHT_VARIANCE_COUNT:
            return None
    causes = " and ".join(name for name, is_present in is_cause.items() if is_present)
    return f"Because of {causes}, the score rests in effect on {units.format_effective_count(count)}"


def _describe_small_class(
    evaluator: Evaluator, units: _Units, weights: FloatArray, influence: Influence | None
) -> str | None:
    truth = evaluator.truth
    name = evaluator.metric.base_name if influence is None else influence.metric_name
    is_unknown_function = evaluator.is_callable_metric and influence is None
    if not truth.is_binary or not (is_unknown_function or name in POSITIVE_CLASS_METRICS | _BOTH_CLASS_METRICS):
        return None
    for code in [1] if name in POSITIVE_CLASS_METRICS else [1, 0]:
        count = compute_effective_count(units.sum_rows(weights * (truth.classes[0].codes == code)))
        if count < MIN_UNIT_COUNT - 0.5:
            return (
                f"The {evaluator.metric.name} depends on class {format_value(truth.labels[code])}, which has in effect "
                f"{units.format_effective_count(count)}"
            )
    return None


def _describe_heavy_tail(subject: str, units: _Units, weights: FloatArray, influence: Influence) -> str | None:
    values = influence.values
    if (mix := units.design.mix) is not None:  # each stratum's share is fixed, so its mean adds no variance
        stratum_means = safe_divide(np.bincount(mix.strata, values), np.bincount(mix.strata), 0.0)
        values = values - stratum_means[mix.strata]
    values = units.sum_rows(values)
    count = compute_effective_count(np.square(values))
    if not 0 < count < _MIN_HEAVY_TAIL_VARIANCE_COUNT:
        return None
    reason = f"The variance of the {subject} comes in effect from {units.format_effective_count(count)}"
    if influence.metric_name in ("auc", "gini"):  # its influence values are bounded, so a tail index does not apply
        return reason if count < _MIN_AUC_VARIANCE_COUNT else None
    values = values[units.sum_rows(weights) > 0]
    if compute_effective_count(np.abs(values)) >= _MIN_EFFECTIVE_SHARE * len(values):
        return None  # the tail index alone is too noisy: it often exceeds its limit on gamma errors
    values = values / np.abs(values).max()
    tail_index = estimate_tail_index(values if np.sum(np.square(values) * values) > 0 else -values)
    if tail_index > _MAX_TAIL_INDEX:
        return f"{reason} of a heavy tail (Pareto index {tail_index:.2f}, above {_MAX_TAIL_INDEX})"
    return reason if count < _MIN_VARIANCE_COUNT else None
