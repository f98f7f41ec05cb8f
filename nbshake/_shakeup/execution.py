"""Run the simulation of a `SamplingDesign`, and assemble its `Shakeup`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nbshake._diagnostics import DiagnosticKind
from nbshake._metrics.evaluation_data import EvaluationData
from nbshake._metrics.evaluator import Evaluator
from nbshake._metrics.optimism import compute_expected_scores, estimate_recorded_optimism
from nbshake._metrics.score import score_by_label
from nbshake._metrics.threshold_check import check_default_threshold
from nbshake._result import Call
from nbshake._shakeup.corrections import CorrectedRuns
from nbshake._shakeup.diagnostics import check_runs, check_sample_size
from nbshake._shakeup.fitted_models import correct_fitted_models
from nbshake._shakeup.group_shift import average_shift_within_groups
from nbshake._shakeup.parallel import ScoringJob, score_all_runs
from nbshake._shakeup.periods import check_fading_lead, fit_temporal_model
from nbshake._shakeup.recall_prior import rescale_scores
from nbshake._shakeup.result import Shakeup
from nbshake._shakeup.reweighting import compute_reweighting_changes
from nbshake._shakeup.sampler import EffectiveSizes
from nbshake._shakeup.sampler_factory import SamplingDesign, build_sampler
from nbshake._shakeup.score_scale import ScoreRange
from nbshake._shakeup.temporal_model import extrapolate_runs
from nbshake._shakeup.time_sampler import TimeSampler
from nbshake._shakeup.whole_groups import add_metric_groups
from nbshake._typing import ColumnsLike


def run_simulation(
    design: SamplingDesign,
    group: ColumnsLike | None,
    *,
    evaluation_data: EvaluationData,
    runs: int,
    n_jobs: int | None,
    call: Call,
) -> Shakeup:
    """`group` holds the columns or values that the groups of `design` came from."""
    design = add_metric_groups(design, evaluation_data.groups)
    design, averaging_diagnostics = average_shift_within_groups(design, evaluation_data.groups)
    sampler = build_sampler(design)
    repeated_group = _select_repeated_group(design, group, evaluation_data)
    evaluator = Evaluator(evaluation_data, row_permutation=sampler.row_permutation, repeated_group=repeated_group)
    greater_is_better = evaluator.greater_is_better  # a function's direction may be unknown, which must fail early
    optimism = estimate_recorded_optimism(evaluator)
    cv_scores = compute_expected_scores(evaluator, optimism)
    raw_scores = score_all_runs(ScoringJob(sampler, evaluator.scorers, evaluator.is_callable_metric), runs, n_jobs)
    sample_size = check_sample_size(evaluator, design, sampler, raw_scores[:, 1])
    diagnostics = [*check_runs(raw_scores, evaluator, runs), *sample_size.diagnostics, *evaluator.truth.diagnostics]
    diagnostics += check_default_threshold(evaluator)
    diagnostics += evaluator.skipped_group_diagnostics
    is_rough = sample_size.is_rough
    if design.shift is not None:
        diagnostics[:0] = [*design.shift.diagnostics, *averaging_diagnostics]
        is_rough |= bool(averaging_diagnostics)
        is_rough |= any(diagnostic.kind == DiagnosticKind.POOR_OVERLAP for diagnostic in design.shift.diagnostics)
    score_range = _get_score_range(evaluator)
    corrected = CorrectedRuns.from_scores(raw_scores, EffectiveSizes(sampler.effective_sample_size, *sampler.sizes))
    if sample_size.private_moments is not None:
        rescaled_scores = rescale_scores(raw_scores, sample_size.private_moments)
        corrected = replace(corrected, scores=np.clip(rescaled_scores, *score_range.limits))
    by_period = None
    if isinstance(sampler, TimeSampler):
        temporal_model, by_period = fit_temporal_model(evaluator, sampler)
        corrected = extrapolate_runs(corrected, temporal_model, score_range)
        diagnostics += check_fading_lead(by_period, cv_scores, score_range.sign)
    if design.is_forecast and evaluator.metric.needs_truth:  # a mean of scores is no blend of predictions
        corrected, blend_diagnostics = correct_fitted_models(corrected, evaluator, design, optimism, score_range)
        diagnostics += blend_diagnostics
    cv = pd.Series(cv_scores, pd.Index(evaluation_data.model_names, name="model", tupleize_cols=False), name="cv")
    reweighted_cv = None
    if design.mix is not None:
        reweighted_cv = cv + compute_reweighting_changes(evaluator, design.mix, design.seed)
    return Shakeup(
        metric=evaluator.metric.name,
        greater_is_better=greater_is_better,
        cv=cv,
        labels=list(evaluator.truth.labels),
        by_label=_build_label_table(evaluator),
        by_period=by_period,
        diagnostics=tuple(diagnostics),
        reading=f"{evaluation_data.reading} {design.description}",
        rough=is_rough,
        shift=design.shift,
        reweighted_cv=reweighted_cv,
        raw_scores=raw_scores,
        _sampler=sampler,
        _row_indices=evaluation_data.rows.indices,
        _runs=corrected,
        _score_range=score_range,
        call=call,
    )


def _select_repeated_group(
    design: SamplingDesign, group: ColumnsLike | None, data: EvaluationData
) -> ColumnsLike | None:
    """Return the units that a board can hold more than once, whose copies a user's function must not merge."""
    if group is None and design.times is not None and data.metric.definition is None:
        return np.asarray(design.times.axis.values[design.times.axis.codes])
    return group if design.is_forecast else None


def _get_score_range(evaluator: Evaluator) -> ScoreRange:
    definition = evaluator.metric.definition
    if definition is not None and evaluator.perfect_score is not None:
        return ScoreRange(definition.worst_score, definition.perfect_score)
    return ScoreRange(-np.inf, np.inf) if evaluator.greater_is_better else ScoreRange(np.inf, -np.inf)


def _build_label_table(evaluator: Evaluator) -> pd.DataFrame | None:
    if (label_sets := evaluator.truth.label_sets) is None:
        return None
    labels = pd.Index(evaluator.truth.labels, name="label", tupleize_cols=False)
    has_label_scores = not evaluator.is_callable_metric and evaluator.data.groups is None
    table = score_by_label(evaluator).iloc[:, 1:] if has_label_scores else pd.DataFrame(index=labels)
    table.insert(0, "rows", np.bincount(label_sets.indices, minlength=len(labels)), allow_duplicates=True)
    return table
