"""Statistics of how far a sum's variance depends on its largest terms."""

import numpy as np

from nbshake._typing import FloatArray

_MIN_TAIL_SIZE = 20


def compute_effective_count(weights: FloatArray) -> float:
    """Return Kish's effective sample size of nonnegative `weights`, or 0 if all are 0.

    Applied to variances, this is the Welch-Satterthwaite number of terms that their sum rests on.
    """
    total = weights.sum()
    return float(1 / np.square(weights / total).sum()) if total > 0 else 0.0


def estimate_tail_index(values: FloatArray) -> float:
    """Return the shape of a generalized Pareto distribution fitted to the upper tail of `values`.

    Moments of order 1 / shape and above are infinite. The tail size is that of Pareto-smoothed importance sampling
    (Vehtari et al., 2024), and the estimator that of Zhang and Stephens (2009). The result is NaN if the tail is too
    short, or has too many ties, to fit.
    """
    tail_size = int(min(len(values) / 5, 3 * np.sqrt(len(values))))
    if tail_size < _MIN_TAIL_SIZE:
        return np.nan
    tail = np.sort(np.partition(values, -tail_size - 1)[-tail_size - 1 :])
    excesses = tail[1:] - tail[0]
    first_quartile = excesses[int(tail_size / 4 + 0.5) - 1]
    if first_quartile <= 1e-9 * excesses[-1]:
        return np.nan
    grid_size = 30 + int(np.sqrt(tail_size))
    # Each grid point is a value of -shape / scale, given which the shape has a closed form.
    grid = 1 / excesses[-1] + (1 - np.sqrt(grid_size / (np.arange(grid_size) + 0.5))) / (3 * first_quartile)
    grid = grid[grid != 0]
    shapes = np.log1p(-grid[:, None] * excesses).mean(axis=1)
    log_likelihoods = tail_size * (np.log(-grid / shapes) - shapes - 1)
    posterior_mean = np.average(grid, weights=np.exp(log_likelihoods - log_likelihoods.max()))
    return float(np.log1p(-posterior_mean * excesses).mean())
