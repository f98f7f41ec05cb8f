"""Strata of the classifier's score, within which training and test rows are alike."""

import numpy as np

from nbshake._typing import FloatArray, IntArray

_MAX_STRATUM_COUNT = 30
_MIN_STRATUM_SIZE = 12  # training rows
_MIN_SUPPORT_COUNT = 5  # training rows at or beyond a test row's score
_MIN_SUPPORT_SHARE = 5e-4


def build_strata(train_scores: FloatArray, test_scores: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return each training row's stratum, and each stratum's share of the test set."""
    levels = np.linspace(0, 1, 501)
    # Cut at quantiles of an equal mixture of the sets, so that both tails are resolved.
    mixture = np.concatenate([np.quantile(scores, levels) for scores in (train_scores, test_scores)])
    candidates = np.unique(np.quantile(mixture, np.arange(1, _MAX_STRATUM_COUNT) / _MAX_STRATUM_COUNT))
    sorted_scores = np.sort(train_scores)
    highest_cut = sorted_scores[-min(_MIN_STRATUM_SIZE, len(sorted_scores))]
    cuts = []
    stop = len(sorted_scores)
    for cut in np.minimum(candidates, highest_cut)[::-1]:
        start = int(np.searchsorted(sorted_scores, cut))
        if min(stop - start, start) >= _MIN_STRATUM_SIZE:
            cuts.append(cut)
            stop = start
    test_counts = np.bincount(np.searchsorted(cuts[::-1], test_scores, "right"), minlength=len(cuts) + 1)
    return np.searchsorted(cuts[::-1], train_scores, "right"), test_counts / len(test_scores)


def measure_unsupported_share(train_scores: FloatArray, test_scores: FloatArray) -> float:
    """Return the share of test rows that are more test-like than almost every training row."""
    support_count = min(max(_MIN_SUPPORT_COUNT, round(_MIN_SUPPORT_SHARE * len(train_scores))), len(train_scores))
    return float((test_scores > np.partition(train_scores, -support_count)[-support_count]).mean())
