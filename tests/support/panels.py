"""Generated panels, and trials that hold out later periods."""

from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.signal import lfilter

MODELS = ["a", "b", "c"]


def generate_daily_losses(rng, autocorrelation, day_count=450, rows_per_day=4):
    """Each model's column is its absolute error: a level that they share, a part of its own, and row noise."""
    innovations = rng.normal(size=(day_count, 1 + len(MODELS)))
    innovations[1:] *= np.sqrt(1 - autocorrelation**2)
    series = lfilter([1], [1, -autocorrelation], innovations, axis=0)
    losses = np.repeat(10 + series[:, :1] + 0.5 * series[:, 1:], rows_per_day, axis=0)
    losses += 0.2 * rng.normal(size=losses.shape) + 0.1 * rng.normal(size=len(MODELS))
    days = pd.date_range("2020-01-01", periods=day_count).repeat(rows_per_day)
    return pd.DataFrame(losses, columns=MODELS).assign(y=0.0, date=days)


def split_periods(data, start, lengths):
    """Return consecutive parts of `data` with `lengths` dates each, from its date at position `start`."""
    codes = pd.factorize(data["date"], sort=True)[0]
    edges = start + np.cumsum([0, *lengths])
    return [data[(codes >= low) & (codes < high)] for low, high in pairwise(edges)]
