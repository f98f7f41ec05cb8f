"""Ranks, win probabilities and picks. Scores have shape (run_count, model_count), and greater is better."""

from collections.abc import Sequence
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd

from nbshake._typing import FloatArray, IntArray

_MAX_EXHAUSTIVE_COST = 2e8  # runs x subsets of models that `select_best_subset` tries in full


def compute_column_means(values: FloatArray) -> FloatArray:
    """Return each column's mean without its NaNs. It is exact for a constant column."""
    is_defined = ~np.isnan(values)
    first_values = values[is_defined.argmax(axis=0), np.arange(values.shape[1])]
    return first_values + np.nansum(values - first_values, axis=0) / np.maximum(is_defined.sum(axis=0), 1)


def find_first_duplicates(scores: FloatArray) -> IntArray:
    """Return, for each column, the index of the first column that equals it."""
    index_by_bytes: dict[bytes, int] = {}
    return np.array([index_by_bytes.setdefault(column.tobytes(), index) for index, column in enumerate(scores.T)])


def round_for_ties(scores: FloatArray) -> FloatArray:
    """Remove rounding noise, so that equal scores tie."""
    magnitudes = np.nanmax(np.abs(scores), axis=1, keepdims=True, initial=1e-300)
    resolution = 2.0 ** (np.floor(np.log2(magnitudes)) - 40)
    return np.round(scores / resolution) * resolution


def compute_ranks(scores: FloatArray, tie_method: str = "average") -> FloatArray:
    """Rank each run's models, with 1 for the best. A model with no score comes last, and a run with none is NaN."""
    ranks = pd.DataFrame(round_for_ties(scores)).rank(axis=1, method=tie_method, ascending=False, na_option="bottom")
    return np.where(np.isnan(scores).all(axis=1, keepdims=True), np.nan, ranks)


def compute_rank_spans(scores: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the first and the last rank that each model shares with those that it ties."""
    return compute_ranks(scores, "min"), compute_ranks(scores, "max")


def compute_rank_probabilities(first_ranks: FloatArray, last_ranks: FloatArray, rank_count: int) -> FloatArray:
    """Return how often each model takes each rank, with shape (model_count, rank_count). Tied models share ranks."""
    is_defined = ~np.isnan(first_ranks[:, 0])
    model_count = first_ranks.shape[1]
    starts = first_ranks[is_defined].astype(np.intp) - 1
    stops = last_ranks[is_defined].astype(np.intp)
    shares = (1 / (stops - starts)).ravel()
    offsets = np.arange(model_count) * (rank_count + 1)
    increments, decrements = (
        np.bincount((offsets + edges).ravel(), shares, model_count * (rank_count + 1)) for edges in (starts, stops)
    )
    counts = np.cumsum((increments - decrements).reshape(model_count, -1), axis=1)[:, :-1].round(9).clip(0)
    return counts / (len(starts) or np.nan)


def compute_win_probabilities(scores: FloatArray) -> FloatArray:
    """Return each model's probability of the best score. Ties are shared."""
    scores = np.nan_to_num(round_for_ties(scores[~np.isnan(scores).all(axis=1)]), nan=-np.inf)
    is_best = scores == scores.max(axis=1, keepdims=True)
    return (is_best / is_best.sum(axis=1, keepdims=True)).sum(axis=0) / (len(scores) or np.nan)


def select_best_subset(scores: FloatArray, size: int, required: Sequence[int] = ()) -> list[int]:
    """Return `size` models, `required` among them, with the greatest expected maximum, and the best mean first.

    The search is exact for pairs and for few models, and otherwise local.
    """
    scores = _fill_undefined_scores(scores)
    is_duplicate = find_first_duplicates(scores) != np.arange(scores.shape[1])
    order = np.lexsort([-compute_column_means(scores), is_duplicate])  # of equal subsets, the first in this order wins
    order = order[~np.isin(order, required)]
    subset = list(required)
    if size > len(subset):
        best_required = scores[:, subset].max(axis=1, initial=-np.inf)
        candidates = np.maximum(scores.T[order], best_required)
        subset += order[_maximize_expected_maximum(candidates, size - len(subset))].tolist()
    return sorted(subset, key=lambda model_index: -scores[:, model_index].mean())


def compute_pick_gains(scores: FloatArray, first_index: int) -> FloatArray:
    """Return how much each model, as a second pick, adds to the expected maximum of model `first_index` alone."""
    scores = _fill_undefined_scores(scores)
    return np.asarray(np.maximum(scores - scores[:, [first_index]], 0).mean(axis=0))


def _fill_undefined_scores(scores: FloatArray) -> FloatArray:
    """Drop the runs with no score, and give any other undefined score the worst value."""
    scores = scores[~np.isnan(scores).all(axis=1)]
    return np.where(np.isnan(scores), np.nanmin(scores), scores)


def _maximize_expected_maximum(candidates: FloatArray, size: int) -> list[int]:
    """`candidates` has shape (model_count, run_count)."""

    def add_best_model(subset: list[int]) -> tuple[float, list[int]]:
        expected_maxima = np.maximum(candidates, candidates[subset].max(axis=0, initial=-np.inf)).mean(axis=1)
        expected_maxima[subset] = -np.inf
        return expected_maxima.max(), sorted([*subset, int(expected_maxima.argmax())])

    if size <= 2 or comb(len(candidates), size - 1) * max(candidates.size, 10_000) < _MAX_EXHAUSTIVE_COST:
        subsets = combinations(range(len(candidates)), size - 1)
        return max((add_best_model(list(subset)) for subset in subsets), key=lambda result: result[0])[1]
    best = add_best_model([])
    while len(best[1]) < size:
        best = add_best_model(best[1])
    while (swapped := max(add_best_model(list(rest)) for rest in combinations(best[1], size - 1)))[0] > best[0]:
        best = swapped
    return best[1]


def fill_undefined(scores: FloatArray) -> FloatArray:
    """Replace NaN by the mean of its column."""
    return np.where(np.isnan(scores), np.nan_to_num(compute_column_means(scores)), scores)
