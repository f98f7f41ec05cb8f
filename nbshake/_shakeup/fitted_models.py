"""Count fitted blends for what they will score on new rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nbshake._data.provenance import RowGroups
from nbshake._diagnostics import Diagnostic, DiagnosticKind, format_value, format_values
from nbshake._ensemble.hand_made import HandMadeBlend, find_hand_made_blends
from nbshake._ensemble.units import Units
from nbshake._metrics.evaluator import Evaluator
from nbshake._shakeup.corrections import CorrectedRuns
from nbshake._shakeup.sampler_factory import SamplingDesign
from nbshake._shakeup.score_scale import ScoreRange
from nbshake._typing import FloatArray


def correct_fitted_models(
    runs: CorrectedRuns,
    evaluator: Evaluator,
    design: SamplingDesign,
    optimism: dict[int, FloatArray],
    score_range: ScoreRange,
) -> tuple[CorrectedRuns, list[Diagnostic]]:
    """`optimism` is that of each `Blend`, by model index. Blends made by hand are found here, and named."""
    groups = None if design.groups is None else RowGroups.from_codes((), design.groups.codes)
    units = Units(groups, None if design.times is None else design.times.axis)
    hand_made, average_indices = find_hand_made_blends(evaluator, units, list(optimism))
    optimism = optimism | {blend.index: blend.optimism for blend in hand_made}
    diagnostics = list(_describe_hand_made_blends(hand_made, evaluator.data.model_names))
    return _subtract_optimism(runs, optimism, average_indices, score_range), diagnostics


def _subtract_optimism(
    runs: CorrectedRuns, optimism: dict[int, FloatArray], average_indices: list[int], score_range: ScoreRange
) -> CorrectedRuns:
    """Give each run one draw of each fitted model's optimism, on both boards.

    Shrinkage would remove that luck again, so it skips these models, and the plain averages that they compete with.
    """
    if not optimism:
        return runs
    scores = runs.scores.copy()
    for index, draws in optimism.items():
        run_draws = np.resize(draws, len(scores))[:, None]
        scores[:, :, index] = np.clip(scores[:, :, index] - score_range.sign * run_draws, *score_range.limits)
    is_shrunk = ~np.isin(np.arange(scores.shape[2]), [*optimism, *average_indices])
    return replace(runs, scores=scores, is_shrunk=is_shrunk)


def _describe_hand_made_blends(blends: list[HandMadeBlend], model_names: list[object]) -> Iterator[Diagnostic]:
    for blend in blends:
        components = format_values([model_names[index] for index in sorted(blend.component_indices)], 4)
        yield Diagnostic(
            DiagnosticKind.FITTED_MODEL,
            f"{format_value(model_names[blend.index])} is a blend of {components} with nearly the best weights for "
            f"these rows, so it is treated as fitted to them: its cv is about {blend.optimism.mean():.2g} too good, "
            "which the forecast removes. fit_blend gives weights that hold better.",
        )
