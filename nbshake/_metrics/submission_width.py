"""Ask a user's function whether several columns are one model, such as a mean and a sigma, or a model each."""

from collections.abc import Hashable
from contextlib import suppress

import numpy as np
import pandas as pd

from nbshake._data.predictions import Prediction
from nbshake._data.truth import Truth
from nbshake._diagnostics import InputError, format_values
from nbshake._metrics.callable_metric import CallableMetric
from nbshake._metrics.context import ScoringContext
from nbshake._metrics.metric import Metric
from nbshake._warnings import ignore_warnings

_MAX_SAMPLE_SIZE = 1000  # a function may broadcast the wrong shape to row_count x row_count


def is_one_submission(metric: Metric, truth: Truth, frame: pd.DataFrame, parts: list[list[Hashable]]) -> bool:
    """Return whether `frame` is one model, rather than a model for each of `parts`, which list its columns.

    Raises `InputError` if the function accepts both, and the scores show that it reads them differently.
    """
    rows = np.flatnonzero(frame.notna().all(axis=1))
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:_MAX_SAMPLE_SIZE])
    context = ScoringContext(metric.name, truth.take(rows), np.ones(len(rows)), None, None, np.arange(len(rows)))
    frame = frame.take(rows)
    if (whole_score := _try_score(metric, context, frame)) is None:
        return False
    part_scores = []
    for part in parts:
        if (score := _try_score(metric, context, frame[part])) is None:
            return True
        part_scores.append(score)
    # A function of one column may ignore further columns, or broadcast over them.
    with np.errstate(all="ignore"):
        root_mean_square = np.sqrt(np.mean(np.square(part_scores)))
        equivalents = [*part_scores, np.mean(part_scores), np.sum(part_scores), root_mean_square]
    if not np.isfinite(whole_score) or np.isclose(whole_score, equivalents, rtol=1e-9, atol=0).any():
        return False
    raise InputError(
        f"The metric {metric.name} accepts the columns {format_values(list(frame.columns))} as one model, and also "
        "separately. Store them in the data, and pass pred=[[name, ...]] for one model, or pred=[name, ...] for a "
        "model each."
    )


def _try_score(metric: Metric, context: ScoringContext, frame: pd.DataFrame) -> float | None:
    with suppress(InputError), ignore_warnings(), np.errstate(all="ignore"):
        function = CallableMetric(metric, context, Prediction("probe", str, frame=frame))
        return float(function.evaluate_rows(context.row_indices).mean())
    return None
