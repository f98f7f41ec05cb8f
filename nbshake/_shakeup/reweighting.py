"""The CV scores in the proportions of the test set."""

from dataclasses import replace

import numpy as np

from nbshake._metrics.evaluator import Evaluator
from nbshake._metrics.group_mean import GroupMeanScorer
from nbshake._metrics.resample_batch import RESAMPLES_PER_BATCH, ResampleBatch, Scorer, allocate_aligned
from nbshake._shakeup.mix import Mix
from nbshake._typing import FloatArray

_MIN_RESAMPLE_SIZE = 20_000


def compute_reweighting_changes(evaluator: Evaluator, mix: Mix, seed: int) -> FloatArray:
    """Return how much each model's score on all rows changes when the rows are weighted by `mix`."""
    data = evaluator.data
    plain_scores = np.array([components.mean[0] for components in evaluator.full_data_scores])
    if data.groups is not None:  # `mix` is constant within each group, and weights the mean over groups
        group_weights = mix.row_weights[data.groups.first_rows]
        return np.array([_average_group_scores(scorer, group_weights) for scorer in evaluator.scorers]) - plain_scores
    if not evaluator.is_callable_metric:
        row_weights = data.row_weights * mix.row_weights * len(mix.strata)
        weighted = Evaluator(replace(data, row_weights=row_weights, is_weighted=True))
        return np.array([components.mean[0] for components in weighted.full_data_scores]) - plain_scores
    # A function may take no weights, so it scores one large systematic resample instead.
    cumulative = (
        np.cumsum(mix.row_weights * max(len(mix.strata), _MIN_RESAMPLE_SIZE)) + np.random.default_rng(seed).random()
    )
    row_counts = np.diff(cumulative.astype(np.int64), prepend=0)
    counts = allocate_aligned((len(row_counts) + RESAMPLES_PER_BATCH,), np.uint32)
    counts[evaluator.row_permutation] = row_counts
    batch = ResampleBatch(counts, 1, evaluator.row_permutation, [0])
    return np.array([scorer(batch).mean[0] for scorer in evaluator.scorers]) - plain_scores


def _average_group_scores(scorer: Scorer, group_weights: FloatArray) -> float:
    assert isinstance(scorer, GroupMeanScorer)
    weights = scorer.weights * group_weights
    return float(np.average(scorer.scores, weights=weights)) if weights.any() else np.nan
