"""Each model's score by period, and what it shows about time."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import stdtr

from nbshake._diagnostics import Diagnostic, DiagnosticKind, format_value
from nbshake._metrics.evaluator import Evaluator
from nbshake._metrics.resample_batch import RESAMPLES_PER_BATCH, ResampleBatch, allocate_aligned
from nbshake._shakeup.temporal_model import TemporalModel, compute_degrees_of_freedom
from nbshake._shakeup.time_kernels import build_kernel_forecasts
from nbshake._shakeup.time_sampler import TimeSampler
from nbshake._typing import FloatArray, IntArray

_MAX_PERIOD_COUNT = 32
_FADING_P_VALUE = 0.01
_MIN_TREND_PERIOD_COUNT = 8


def fit_temporal_model(evaluator: Evaluator, sampler: TimeSampler) -> tuple[TemporalModel, pd.DataFrame]:
    """Return the model, and the scores by period, indexed by each period's first time value."""
    period_count = min(sampler.value_count, _MAX_PERIOD_COUNT)
    edges = np.arange(period_count + 1) * sampler.value_count // period_count
    period_scores = _score_batch(evaluator, _build_period_batch(sampler, edges))
    block_lengths = [sampler.get_block_lengths(board) for board in (0, 1)]
    model = TemporalModel(
        period_scores=period_scores,
        independent_scores=_score_batch(evaluator, _draw_independent_batch(sampler)),
        row_count=len(sampler.times.codes),
        value_count=sampler.value_count,
        kernels=build_kernel_forecasts(edges, block_lengths),
        degrees_of_freedom=np.array(
            [compute_degrees_of_freedom(lengths.mean(), sampler.value_count) for lengths in block_lengths]
        ),
    )
    columns = pd.Index(evaluator.data.model_names, name="model", tupleize_cols=False)
    return model, pd.DataFrame(period_scores, sampler.times.values[edges[:-1]], columns)


def check_fading_lead(by_period: pd.DataFrame, cv_scores: FloatArray, sign: int) -> Iterator[Diagnostic]:
    """Report a CV leader whose lead over the best recent rival has a downward trend, and has at least halved."""
    scores = sign * by_period.dropna().to_numpy()
    if len(scores) < _MIN_TREND_PERIOD_COUNT or scores.shape[1] < 2:
        return
    third = len(scores) // 3
    leader = int(np.nanargmax(sign * cv_scores))
    recent_scores = scores[-third:].mean(axis=0)
    recent_scores[(scores == scores[:, [leader]]).all(axis=0)] = -np.inf
    rival = int(recent_scores.argmax())
    leads = scores[:, leader] - scores[:, rival]
    early_lead, recent_lead = leads[:third].mean(), leads[-third:].mean()
    if early_lead > 0 and recent_lead < early_lead / 2 and _compute_trend_p_value(leads) < _FADING_P_VALUE:
        yield Diagnostic(
            DiagnosticKind.FADING_LEAD,
            f"The edge of {format_value(by_period.columns[leader])} over {format_value(by_period.columns[rival])} is "
            f"fading: {early_lead:.2g} in the first third of the data, and {recent_lead:.2g} in the last.",
        )


def _compute_trend_p_value(values: FloatArray) -> float:
    """Test for a negative slope, with the sample size reduced by the residuals' autocorrelation."""
    positions = np.arange(len(values)) - (len(values) - 1) / 2
    slope = positions @ values / (positions @ positions)
    residuals = values - values.mean() - slope * positions
    sum_of_squares = residuals @ residuals + 1e-300
    autocorrelation = max(float(residuals[1:] @ residuals[:-1] / sum_of_squares), 0)
    degrees = max(len(values) * (1 - autocorrelation) / (1 + autocorrelation) - 2, 1)
    return float(stdtr(degrees, slope / np.sqrt(sum_of_squares / degrees / (positions @ positions))))


def _build_period_batch(sampler: TimeSampler, edges: IntArray) -> ResampleBatch:
    periods = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
    is_member = periods[:, None] == np.arange(RESAMPLES_PER_BATCH)
    return sampler.build_batch(is_member.view(np.uint8), range(len(edges) - 1))


def _draw_independent_batch(sampler: TimeSampler) -> ResampleBatch:
    """Draw half of the rows. The mean of a half varies around the data's as the data's does around its population's."""
    counts = allocate_aligned((len(sampler.row_permutation) * RESAMPLES_PER_BATCH,), np.uint8)
    counts[:] = np.random.default_rng(sampler.seed).integers(2, size=len(counts), dtype=bool)
    return ResampleBatch(counts, RESAMPLES_PER_BATCH, sampler.row_permutation, range(RESAMPLES_PER_BATCH))


def _score_batch(evaluator: Evaluator, batch: ResampleBatch) -> FloatArray:
    return np.array([scorer(batch).mean[batch.resample_indices] for scorer in evaluator.scorers]).T
