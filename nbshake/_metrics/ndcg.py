"""Normalized discounted cumulative gain, as scikit-learn's `ndcg_score`: linear gains, averaged over tied scores."""

import numpy as np

from nbshake._data.predictions import Prediction
from nbshake._diagnostics import InputError
from nbshake._metrics.context import ScoringContext
from nbshake._metrics.group_kernels import compute_discounted_gains
from nbshake._metrics.group_statistics import sort_within_groups
from nbshake._metrics.metric_groups import MetricGroups
from nbshake._metrics.resample_batch import ScoreComponents, Scorer, as_kernel_array, safe_divide
from nbshake._typing import FloatArray


def ndcg_at_k(context: ScoringContext, prediction: Prediction, *, k: int) -> Scorer:
    """Each row is a query, and each truth column an item."""
    row_count, column_count = prediction.scores.shape
    if column_count == 1:
        raise InputError(
            f"{context.metric_name} ranks the items of a query, and the truth has one column. Name the query column, "
            f"as in Metric({context.metric_name!r}, group_by='query') (in a magic, --group-by), or give a truth "
            "column per item."
        )
    queries = context.get_or_compute("queries", lambda: MetricGroups([], np.arange(row_count).repeat(column_count)))
    return context.average_over_rows(_compute_ndcg(context, prediction, queries, k))


def compute_group_ndcg(
    context: ScoringContext, prediction: Prediction, groups: MetricGroups, *, k: int
) -> ScoreComponents:
    """Each group is a query, and each row an item."""
    if np.ptp(context.row_weights):
        raise InputError(
            f"{context.metric_name} takes one weight per query, and weight varies within a group of group_by. Give "
            "the rows of each group the same weight."
        )
    return ScoreComponents(_compute_ndcg(context, prediction, groups, k)[None])


def _compute_ndcg(context: ScoringContext, prediction: Prediction, queries: MetricGroups, k: int) -> FloatArray:
    assert context.truth.numbers is not None
    gains = as_kernel_array(context.truth.numbers, np.float64).ravel()
    if context.user_label_weights is not None:
        raise InputError(f"{context.metric_name} is not a mean over labels, so it takes no weights. Remove weights.")
    if gains.min() < 0:
        raise InputError(
            f"{context.metric_name} needs a relevance of 0 or more for every item, but the minimum of the truth is "
            f"{gains.min():.6g}. Give irrelevant items 0."
        )

    def compute_dcg(values: FloatArray) -> FloatArray:
        sums = np.empty(queries.count)
        compute_discounted_gains(gains, values, sort_within_groups(values, queries), queries.starts, k, sums)
        return sums

    ideal_dcg = context.get_or_compute("ideal_dcg", lambda: compute_dcg(gains))
    return safe_divide(compute_dcg(as_kernel_array(prediction.scores, np.float64).ravel()), ideal_dcg, 0.0)
