"""Measures of a forecast against the private scores that followed."""

from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nbshake import Shakeup

MAX_PAIRS_PER_TRIAL = 15


def compute_centered_error(estimates: ArrayLike, private_scores: ArrayLike) -> float:
    """Return the mean squared error after centering each set of scores on its mean."""
    return float(np.var(np.asarray(estimates) - np.asarray(private_scores)))


def compare_pairs(result: Shakeup, private_scores: pd.Series, rng: np.random.Generator | None = None) -> pd.DataFrame:
    """Return `compare`'s output for model pairs, with the `actual` private difference and whether it `is_covered`.

    With `rng`, at most `MAX_PAIRS_PER_TRIAL` pairs are drawn, each in random order. Otherwise all pairs are compared.
    """
    pairs = list(combinations(result.models, 2))
    if rng is not None:
        pairs = [pairs[index][:: rng.choice([1, -1])] for index in rng.permutation(len(pairs))[:MAX_PAIRS_PER_TRIAL]]
    comparisons = pd.DataFrame([result.compare(*pair) for pair in pairs])
    actual = np.round([private_scores[first] - private_scores[second] for first, second in pairs], 12)
    is_covered = (comparisons["low"].round(12) <= actual) & (actual <= comparisons["high"].round(12))
    return comparisons.assign(actual=actual, is_covered=is_covered)


def measure_difference_coverage(
    result: Shakeup, private_scores: pd.Series, rng: np.random.Generator | None = None
) -> float:
    """Return the fraction of `compare_pairs` whose private difference is within the 90% interval."""
    return float(compare_pairs(result, private_scores, rng)["is_covered"].mean())


def measure_score_coverage(result: Shakeup, private_scores: pd.Series) -> float:
    """Return the fraction of the models whose private score is within the 90% interval."""
    summary = result.summary()
    return float(private_scores[result.models].between(summary["low"], summary["high"]).mean())
