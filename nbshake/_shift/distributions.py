"""Each feature's distribution in the training and the test rows."""

import numpy as np
import pandas as pd

from nbshake._shift.features import Feature
from nbshake._typing import FloatArray

_SAMPLE_ROW_COUNT = 50_000
_BIN_COUNT = 24
_SHOWN_CATEGORY_COUNT = 12


def measure_distance(feature: Feature, train_count: int) -> float:
    """Return the largest share of rows by which the two sets differ: Kolmogorov-Smirnov, or total variation."""
    if feature.kind == "category":
        train, test = _sample_sides(feature.values, train_count)
        shares = _count_categories(train, test, len(feature.categories))
        pooled = shares.mean(axis=0)
        # Many categories differ by chance alone, and would otherwise outrank every number.
        expected_noise = np.sqrt(2 / np.pi * pooled * (1 - pooled) * (1 / len(train) + 1 / len(test))).sum()
        return float(max(np.abs(shares[0] - shares[1]).sum() - expected_noise, 0) / 2)
    return max(
        _compute_ks_distance(*_sample_sides(values, train_count)) for values in (feature.values, *feature.extra_values)
    )


def build_histogram(feature: Feature, train_count: int) -> pd.DataFrame:
    """Return the `train` and `test` shares by category or interval. Missing values are in `attrs["missing"]`."""
    train, test = _sample_sides(feature.values, train_count)
    index: pd.Index
    if feature.kind == "category":
        shares = _count_categories(train, test, len(feature.categories))[:, :-1]
        shown = np.sort(np.argsort(-np.abs(shares[0] - shares[1]), kind="stable")[:_SHOWN_CATEGORY_COUNT])
        shares, index = shares[:, shown], pd.Index([feature.categories[index] for index in shown], tupleize_cols=False)
    else:
        present = [values[~np.isnan(values)] for values in (train, test)]
        limits = np.array(
            [np.quantile(values, [0.005, 0.995]) for values in present if len(values)] or [np.arange(2.0)]
        )
        low, high = limits[:, 0].min(), limits[:, 1].max()
        edges = np.linspace(low, high + (high == low) * max(abs(low), 1), _BIN_COUNT + 1)
        shares = np.array([np.histogram(values.clip(low, high), edges)[0] for values in present]) / [
            [len(train)],
            [len(test)],
        ]
        index = pd.IntervalIndex.from_breaks(
            pd.to_datetime(edges, unit="s") if feature.kind == "date" else edges, closed="left"
        )
    histogram = pd.DataFrame(shares.T, index, ["train", "test"])
    histogram.attrs = {"kind": feature.kind, "missing": [float(np.isnan(values).mean()) for values in (train, test)]}
    return histogram


def _sample_sides(values: FloatArray, train_count: int) -> list[FloatArray]:
    rng = np.random.default_rng(0)
    return [
        side if len(side) <= _SAMPLE_ROW_COUNT else side[rng.integers(len(side), size=_SAMPLE_ROW_COUNT)]
        for side in np.split(values, [train_count])
    ]


def _count_categories(train: FloatArray, test: FloatArray, category_count: int) -> FloatArray:
    """Return the shares of each side, with missing values last."""
    sides = (np.nan_to_num(side, nan=category_count).astype(np.intp) for side in (train, test))
    return np.array([np.bincount(codes, minlength=category_count + 1) / len(codes) for codes in sides])


def _compute_ks_distance(train: FloatArray, test: FloatArray) -> float:
    """NaN sorts last, so a difference in the share of missing values counts too."""
    train, test = np.sort(train), np.sort(test)
    points = np.concatenate([train, test])
    return float(
        np.abs(
            np.searchsorted(train, points, "right") / len(train) - np.searchsorted(test, points, "right") / len(test)
        ).max()
    )
