"""Priors and posteriors of scale parameters on a grid, in units of the score's standard deviation per row."""

import numpy as np

from nbshake._typing import FloatArray, IntArray

SCALES = np.append(0, np.geomspace(3e-4, 3e3, 71))


def build_half_cauchy_prior(median: float, zero_probability: float = 0.0) -> FloatArray:
    """Return log probabilities on `SCALES`: a point mass at 0, and otherwise a half-Cauchy distribution."""
    edges = np.sqrt(SCALES[1:-1] * SCALES[2:])
    return _add_point_mass(np.diff(np.arctan(edges / median), prepend=0, append=np.pi / 2), zero_probability)


def build_log_normal_prior(median: float, log_std: float, zero_probability: float) -> FloatArray:
    """Return log probabilities on `SCALES`: a point mass at 0, and otherwise a log-normal distribution."""
    return _add_point_mass(np.exp(-0.5 * (np.log(SCALES[1:] / median) / log_std) ** 2), zero_probability)


def _add_point_mass(weights: FloatArray, zero_probability: float) -> FloatArray:
    probabilities = np.append(zero_probability, (1 - zero_probability) * weights / weights.sum())
    return np.log(probabilities + 1e-300)


def compute_normal_log_likelihood(values: FloatArray, variances: FloatArray) -> FloatArray:
    """Return the log density of independent, centered normal `values`, up to a constant, for each row of variances."""
    return np.asarray(-0.5 * (np.log(variances) + values**2 / variances).sum(axis=-1))


def select_quantile_indices(log_probabilities: FloatArray, count: int) -> IntArray:
    """Return the grid indices at `count` evenly spaced quantiles, a stratified sample of the distribution."""
    cumulative = np.cumsum(np.exp(log_probabilities - log_probabilities.max()))
    return np.searchsorted(cumulative, (np.arange(count) + 0.5) / count * cumulative[-1])
