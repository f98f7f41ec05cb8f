"""Diagnostics of a simulation: undefined scores, and data too small for a calibrated interval."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nbshake._diagnostics import Diagnostic, DiagnosticKind, format_count, format_value, format_values
from nbshake._metrics.evaluator import Evaluator
from nbshake._shakeup.concentration import MIN_UNIT_COUNT, POSITIVE_CLASS_METRICS, describe_concentration
from nbshake._shakeup.recall_prior import estimate_private_moments
from nbshake._shakeup.sampler import TestSetSampler
from nbshake._shakeup.sampler_factory import SamplingDesign
from nbshake._typing import FloatArray

_MIN_ROW_COUNT = 10  # of a class, or of a model's errors
_MIN_TIME_VALUE_COUNT = 16
_MAX_RARE_VARIANCE_SHARE = 0.1  # of a macro average's variance, from rare classes


@dataclass(frozen=True)
class SampleSizeDiagnostics:
    messages: tuple[str, ...] = ()
    is_rough: bool = False  # the interval does not have 90% coverage
    private_moments: FloatArray | None = None  # see `estimate_private_moments`

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return tuple(Diagnostic(DiagnosticKind.SAMPLE_SIZE, message) for message in self.messages)


def check_runs(raw_scores: FloatArray, evaluator: Evaluator, requested_count: int) -> Iterator[Diagnostic]:
    """Report an interrupt, and boards with no defined score."""
    if len(raw_scores) < requested_count:
        message = f"Interrupted: these are the {len(raw_scores):,} finished runs of {requested_count:,}."
        yield Diagnostic(DiagnosticKind.INTERRUPTED, message)
    for board, is_undefined in zip(("public", "private"), np.isnan(raw_scores).transpose(1, 0, 2), strict=True):
        if is_undefined.any():
            names = [evaluator.data.model_names[index] for index in np.flatnonzero(is_undefined.any(axis=0))]
            yield Diagnostic(
                DiagnosticKind.UNDEFINED_SCORE,
                f"{is_undefined.any(axis=1).sum():,} of {len(raw_scores):,} {board} boards have no defined "
                f"{evaluator.metric.name} for {format_values(names)}, as when a class is absent. Those scores are NaN, "
                "and left out.",
            )


def check_sample_size(
    evaluator: Evaluator, design: SamplingDesign, sampler: TestSetSampler, private_scores: FloatArray
) -> SampleSizeDiagnostics:
    """`private_scores` has shape (run_count, model_count)."""
    if not design.is_forecast:
        return SampleSizeDiagnostics()
    messages, moments, metric_name = [], None, evaluator.metric.name
    if design.times is not None:
        if sampler.independent_unit_count < _MIN_TIME_VALUE_COUNT - 0.5:
            periods = format_count(round(sampler.independent_unit_count), "time value")
            messages.append(
                f"In effect {periods} are too few periods for a calibrated interval: the range may be too narrow."
            )
    elif sampler.independent_unit_count < MIN_UNIT_COUNT - 0.5:
        units = format_count(round(sampler.independent_unit_count), "row" if design.groups is None else "group")
        prefix = (
            "" if design.mix is None else f"Because of {design.mix.parameter_name}, the data is in effect smaller. "
        )
        messages.append(f"{prefix}{units} are too few for a calibrated interval: the range shown is too narrow.")
    if rare_classes := _find_rare_classes(evaluator):
        if not messages and design.groups is None and design.mix is None and design.times is None:
            moments = estimate_private_moments(evaluator, design.sizes.private)
        consequence = "is not a 90% interval" if moments is None else "rests on a prior for their recall"
        messages.append(
            f"{format_count(len(rare_classes), 'class')} {'has' if len(rare_classes) == 1 else 'have'} under "
            f"{_MIN_ROW_COUNT} rows, too few for a calibrated interval of {metric_name}, so the range shown "
            f"{consequence}: {format_values(rare_classes)}."
        )
    if not messages:
        reason = _describe_few_outcomes(evaluator, sampler, private_scores)
        if reason := reason or describe_concentration(evaluator, design, sampler, private_scores):
            messages.append(f"{reason}, too few for a calibrated interval: the range shown is not a 90% interval.")
    return SampleSizeDiagnostics(tuple(messages), bool(messages) and moments is None, moments)


def _describe_few_outcomes(evaluator: Evaluator, sampler: TestSetSampler, private_scores: FloatArray) -> str | None:
    """Report a leader with few errors, or few true positives.

    k equal errors put a score sqrt(k) standard errors from perfect, and k true positives as far from 0.
    """
    if evaluator.perfect_score is None or np.isinf(evaluator.perfect_score):
        return None
    losses = pd.DataFrame(np.abs(private_scores - evaluator.perfect_score))
    leader = int(np.argmin(losses.mean().fillna(np.inf)))
    private_size = sampler.sizes.private
    cv_variance = losses[leader].var() * private_size / (private_size + sampler.effective_sample_size)
    mean_loss = losses[leader].mean()
    subject = f"The {evaluator.metric.name} of {format_value(evaluator.data.model_names[leader])}"
    if evaluator.metric.name == "max_error":
        return f"{subject} rests on one row"
    if mean_loss**2 <= _MIN_ROW_COUNT * cv_variance:
        return f"{subject} rests on the errors of under {_MIN_ROW_COUNT} rows"
    if evaluator.metric.base_name in POSITIVE_CLASS_METRICS and (1 - mean_loss) ** 2 <= _MIN_ROW_COUNT * cv_variance:
        return f"{subject} rests on under {_MIN_ROW_COUNT} true positives"
    return None


def _find_rare_classes(evaluator: Evaluator) -> list[Any]:
    """Return the classes with few rows, if they cause much of a macro average's variance."""
    truth, definition = evaluator.truth, evaluator.metric.definition
    if definition is None or not definition.is_macro_average:
        return []
    names: list[Any] = truth.labels
    if len(truth.classes) > 1:
        columns = zip(truth.names, truth.classes, strict=True)
        names = [f"{name}={value}" for name, column in columns for value in column.values]
        row_counts = np.concatenate([np.bincount(column.codes) for column in truth.classes])
    else:
        row_counts = np.bincount(truth.matrix.indices, minlength=len(names))
    is_rare = (row_counts > 0) & (row_counts < _MIN_ROW_COUNT)
    variances = (row_counts > 0) / np.maximum(row_counts, 1)
    if variances[is_rare].sum() <= _MAX_RARE_VARIANCE_SHARE * variances.sum():
        return []
    return [names[index] for index in np.flatnonzero(is_rare)]
