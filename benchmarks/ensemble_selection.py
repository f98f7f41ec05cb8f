"""Greedy ensemble selection (Caruana et al., 2004), the method of AutoGluon, which needs Python 3.13 or older."""

import numpy as np
from scipy.stats import rankdata


def select_ensemble(stack: np.ndarray, y_true: np.ndarray, metric: str, step_count: int = 100) -> np.ndarray:
    """Add the best model at each step, with replacement, and return the weights of the best step.

    `stack` has shape (model_count, row_count), or for "logloss" a last axis that `y_true` indexes.
    """
    if metric == "logloss":
        stack = stack[:, np.arange(len(y_true)), y_true]
    total = np.zeros(len(y_true))
    counts = np.zeros(len(stack))
    steps = []
    for step in range(1, step_count + 1):
        losses = _compute_losses((total + stack) / step, y_true, metric).round(6)
        index = np.lexsort([counts == 0, losses])[0]  # a tie goes to a model that is already used
        total += stack[index]
        counts[index] += 1
        steps.append((losses[index], counts / step))
    return min(steps, key=lambda step: step[0])[1]


def _compute_losses(candidates: np.ndarray, y_true: np.ndarray, metric: str) -> np.ndarray:
    if metric == "rmse":
        return np.sqrt(((candidates - y_true) ** 2).mean(axis=1))
    if metric == "logloss":
        return -np.log(np.maximum(candidates, 1e-15)).mean(axis=1)
    return -rankdata(candidates, axis=1)[:, y_true == 1].mean(axis=1) / (y_true == 0).sum()
