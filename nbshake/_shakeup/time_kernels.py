"""Gaussian processes for a score over time, and the forecasts that each implies. docs/method.md has the model.

A kernel is given by G(n), the variance of a sum over n consecutive time values. Every quantity here is a contrast
of sums over intervals, so G alone gives its variance, whatever the number of time values.
"""

from dataclasses import dataclass

import numpy as np

from nbshake._typing import FloatArray, IntArray

_CORRELATION_TIMES = 2.0 ** np.arange(-7, 2)  # as shares of the data's length
_HURST_EXPONENTS = np.array([0.7, 0.8, 0.9, 1.1, 1.2, 1.3])  # of long memory; a random walk has 1.5
_PERSISTENT_SHARES = np.array([0.1, 0.4, 0.8, 1.0])  # of the variance between periods; the rest is independent
_FAMILY_PROBABILITIES = (0.3, 0.4, 0.3)  # independent, autoregressive, long memory
EXPLAINED_SHARE = 0.5  # of the variance that conditioning removes; no kernel fits every model exactly
_START_COUNT = 32  # block positions over which the bootstrap's variance is averaged


@dataclass(frozen=True)
class KernelForecasts:
    """One entry per kernel, at unit scale. The boards are (public, private), each relative to the data's mean."""

    log_priors: FloatArray
    whitening: FloatArray  # (kernel, period - 1, period): from period scores to independent standard contrasts
    log_determinants: FloatArray
    board_weights: FloatArray  # (kernel, board, period - 1): the boards' conditional means, from those contrasts
    board_covariances: FloatArray  # (kernel, board, board), conditional on the periods
    bootstrap_variances: FloatArray  # (kernel, board): the expected variance of the block bootstrap


def build_kernel_forecasts(edges: IntArray, block_lengths: list[IntArray]) -> KernelForecasts:
    """`edges` bound the observed periods, from 0 to the number of time values. Each board has its `block_lengths`."""
    history = int(edges[-1])
    period_count = len(edges) - 1
    points = np.append(edges, history + np.cumsum([lengths.sum() for lengths in block_lengths])) / history
    # Each period's and each board's mean less the data's mean, as weights on the cumulative sum at `points`.
    weights = np.diff(np.eye(len(points)), axis=0) / np.diff(points)[:, None]
    weights[:, [0, period_count]] += [1, -1]
    covariances = _compute_covariances(points, weights)
    scales = np.trace(covariances[:, :period_count, :period_count], axis1=1, axis2=2)
    mixing = _build_mixing_weights(len(scales)) / scales
    covariances = np.tensordot(mixing, covariances, 1)[:, 1:, 1:]  # the first period follows from the others

    cholesky = np.linalg.cholesky(covariances[:, :-2, :-2])
    inverse = np.linalg.inv(cholesky)
    board_weights = (inverse @ covariances[:, :-2, -2:]).transpose(0, 2, 1)
    centering = (np.eye(period_count) - np.diff(edges) / history)[1:]
    bootstrap_variances = [_compute_bootstrap_variances(lengths, history) for lengths in block_lengths]
    family_sizes = np.array([1, len(_CORRELATION_TIMES), len(_HURST_EXPONENTS)])
    family_sizes[1:] *= len(_PERSISTENT_SHARES)
    return KernelForecasts(
        log_priors=np.log(np.repeat(_FAMILY_PROBABILITIES / family_sizes, family_sizes)),
        whitening=inverse @ centering,
        log_determinants=np.log(np.diagonal(cholesky, axis1=1, axis2=2)).sum(axis=1),
        board_weights=board_weights,
        board_covariances=covariances[:, -2:, -2:] - EXPLAINED_SHARE * board_weights @ board_weights.transpose(0, 2, 1),
        bootstrap_variances=mixing @ np.transpose(bootstrap_variances),
    )


def _compute_sum_variances(lengths: FloatArray) -> FloatArray:
    """Return G(`lengths`) for each pure kernel, on a new first axis: independent, autoregressive, long memory."""
    ratios = np.multiply.outer(1 / _CORRELATION_TIMES, lengths)
    # Above 1 the process is not stationary, and G is defined up to terms that cancel in a contrast.
    long_memory = [np.sign(1 - exponent) * lengths ** (2 * exponent) for exponent in _HURST_EXPONENTS]
    return np.concatenate([[lengths], ratios + np.expm1(-ratios), long_memory])


def _compute_covariances(points: FloatArray, weights: FloatArray) -> FloatArray:
    return -0.5 * weights @ _compute_sum_variances(np.abs(points[:, None] - points)) @ weights.T


def _build_mixing_weights(pure_count: int) -> FloatArray:
    """Return each kernel's share of each pure kernel, of which the first is the independent one."""
    identity = np.eye(pure_count)
    mixtures = [share * pure + (1 - share) * identity[0] for pure in identity[1:] for share in _PERSISTENT_SHARES]
    return np.array([identity[0], *mixtures])


def _compute_bootstrap_variances(block_lengths: IntArray, history: int) -> FloatArray:
    """Return, for each pure kernel, the expected variance of a board's mean over circular blocks."""
    block_length = block_lengths.mean() / history
    starts = ((np.arange(_START_COUNT) + 0.5) * history // _START_COUNT) / history
    wraps, stops = np.divmod(starts + block_length, 1)
    variances = []
    for start, stop, wrap in zip(starts, stops, wraps, strict=True):
        weights = np.array([[block_length - wrap, -1, 1, wrap - block_length]]) / block_length
        variances.append(_compute_covariances(np.array([0, start, stop, 1]), weights)[:, 0, 0])
    return np.mean(variances, axis=0) / len(block_lengths)
