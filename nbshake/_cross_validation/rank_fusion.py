"""Combine ranked labels, as MAP@K takes them, by the sum of their reciprocal ranks."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nbshake._data.separators import choose_separator

_WEIGHT_DECIMALS = 9  # sums that differ only by rounding error are a tie


def fuse_rankings(rankings: Sequence[Sequence[Any]], rows: np.ndarray) -> pd.Series:
    """Return a list of labels for each distinct entry of `rows`, as long as that row's longest ranking.

    `rankings[i]` holds labels for `rows[i]`, best first. A label counts once per ranking. The smallest wins a tie.
    """
    labels = pd.Series(list(rankings), dtype=object).explode()
    guesses = pd.DataFrame(
        {
            "ranking": labels.index,
            "row": rows[labels.index],
            "label": labels.to_numpy(),
            "weight": 1 / (labels.groupby(level=0).cumcount().to_numpy() + 1),
        }
    ).drop_duplicates(["ranking", "label"])
    totals = guesses.groupby(["row", "label"])["weight"].sum().round(_WEIGHT_DECIMALS).reset_index()
    totals = totals.sort_values(["row", "weight"], ascending=[True, False])
    lengths = pd.Series([len(ranking) for ranking in rankings]).groupby(rows).max()
    fused: dict[int, list[Any]] = {row: [] for row in lengths.index}
    best = totals[totals.groupby("row").cumcount() < totals["row"].map(lengths)]
    for row, label in zip(best["row"].tolist(), best["label"].tolist(), strict=True):
        fused[row].append(label)
    return pd.Series(fused, dtype=object)


def fuse_ranking_matrix(matrix: np.ndarray, rows: np.ndarray) -> pd.DataFrame:
    """Apply `fuse_rankings` to a column per guess. A row with fewer labels than columns repeats its last label."""
    fused = fuse_rankings(matrix.tolist(), rows)
    padded = [labels + labels[-1:] * (matrix.shape[1] - len(labels)) for labels in fused]
    return pd.DataFrame(padded, index=fused.index)


def fuse_ranking_column(
    column: pd.Series, rows: np.ndarray, known_labels: Collection[str], sep: str | bool | None
) -> pd.Series | None:
    """Apply `fuse_rankings` to cells of lists or of joined labels. Return None if `column` holds neither."""
    cells = column.tolist()
    if all(isinstance(cell, list | tuple | np.ndarray) for cell in cells):
        return fuse_rankings(cells, rows)
    if not all(isinstance(cell, str) and not cell.startswith(("[", "(")) for cell in cells):
        return None
    if (separator := choose_separator(cells, sep, known_labels)) is None:
        return None
    rankings = [[token.strip() for token in cell.split(separator) if token.strip()] for cell in cells]
    return fuse_rankings(rankings, rows).map(separator.join)


def has_distinct_labels_per_row(matrix: np.ndarray) -> bool:
    """Whether no row repeats a label although the first two columns share labels, as in a top-K selection."""
    codes = pd.factorize(matrix.ravel())[0].reshape(matrix.shape)
    return bool(np.diff(np.sort(codes, axis=1), axis=1).all() and np.isin(codes[:, 0], codes[:, 1]).any())
