"""`make_folds` as a scikit-learn splitter."""

from collections.abc import Iterator
from copy import deepcopy
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_random_state

from nbshake._data.columns import is_scalar, select_column
from nbshake._data.table import is_frame, read_data
from nbshake._diagnostics import InputError, format_value
from nbshake._folds.make import make_folds
from nbshake._folds.result import Folds
from nbshake._folds.row_order import count_rows
from nbshake._typing import ColumnsLike, DataFrameLike, IntArray, TimeLength


class FoldSplitter(BaseCrossValidator):
    """A K-fold cross-validator that stratifies by `y` and never divides `groups`.

    It yields the folds of `make_folds`, for binary, multiclass, multilabel and continuous targets, and works with
    metadata routing on or off. `y` and `groups` are aligned by position. Text in `y` is one class per row, as in
    the rest of scikit-learn.

    Parameters
    ----------
    n_splits : int, default 5
        The number of folds, at least 2.
    random_state : int, RandomState or None, default 0
        The seed of `make_folds`. With a `RandomState` or None, each call of `split` draws a new seed.
    time, label_end : column name or array-like, optional
        A column of `X`, or a value per row of `X`, by position. With `time`, the splits are those of
        `make_folds(time=...)`. Only a column name follows the rows into nested cross-validation.
    scheme, horizon, gap, window
        As in `make_folds`. They require `time`.

    See Also
    --------
    make_folds : The same folds from a frame's columns, with diagnostics.

    Examples
    --------
    >>> from nbshake import FoldSplitter
    >>> y = [0, 0, 0, 0, 1, 1]
    >>> [sorted(y[row] for row in valid) for _, valid in FoldSplitter(2).split(y, y)]
    [[0, 0, 1], [0, 0, 1]]

    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.model_selection import cross_val_score
    >>> X, y, groups = [[-1], [1]] * 4, [0, 1] * 4, list("aabbccdd")
    >>> cross_val_score(LogisticRegression(), X, y, groups=groups, cv=FoldSplitter(2)).tolist()
    [1.0, 1.0]
    """

    # With metadata routing on, groups are requested by default, since omitting them would leak.
    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        n_splits: int = 5,
        *,
        random_state: int | np.random.RandomState | None = 0,
        time: ColumnsLike | None = None,
        scheme: str = "forward",
        horizon: TimeLength | None = None,
        gap: TimeLength = 0,
        window: TimeLength | None = None,
        label_end: ColumnsLike | None = None,
    ) -> None:
        self.n_splits = n_splits
        self.random_state = random_state
        self.time = time
        self.scheme = scheme
        self.horizon = horizon
        self.gap = gap
        self.window = window
        self.label_end = label_end

    # Not a BaseEstimator: LassoCV passes a nested estimator's parameters on to its solver, which rejects them.
    def __sklearn_clone__(self) -> Self:
        return deepcopy(self)

    def get_n_splits(
        self,
        X: DataFrameLike | ArrayLike | None = None,
        y: DataFrameLike | ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> int:
        """Return the number of splits.

        Parameters
        ----------
        X, y, groups : array-like, optional
            Ignored; they exist for compatibility with scikit-learn.

        Returns
        -------
        int
            The number of splits that `split` yields.
        """
        return self.n_splits

    def split(
        self, X: DataFrameLike | ArrayLike, y: DataFrameLike | ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield each split's training and validation rows, as positions.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Only its row count is used, and the columns that `time` and `label_end` name.
        y : array-like of shape (n_samples,) or (n_samples, n_labels), optional
            The target to stratify by.
        groups : array-like of shape (n_samples,), optional
            Rows with equal values are assigned to the same fold. A NumPy array of zeros means no groups.

        Yields
        ------
        train_indices, valid_indices : ndarray of int
            Row positions.

        Raises
        ------
        InputError
            If the lengths differ, or there are fewer rows or groups than `n_splits`.
        """
        return self._make_folds(X, y, groups).split()

    def _make_folds(
        self, X: DataFrameLike | ArrayLike, y: DataFrameLike | ArrayLike | None, groups: ArrayLike | None
    ) -> Folds:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        # LightGBM and CatBoost pass an array of zeros for data without groups.
        if isinstance(groups, np.ndarray) and groups.dtype.kind in "iuf" and not groups.any():
            groups = None
        data = pd.DataFrame(index=pd.RangeIndex(count_rows(X)))
        return make_folds(
            data,
            self.n_splits,
            stratify=_reset_index(y),
            group=_reset_index(groups),
            sep=False,
            seed=int(seed),
            time=_read_time_values(X, self.time, "time"),
            scheme=self.scheme,
            horizon=self.horizon,
            gap=self.gap,
            window=self.window,
            label_end=_read_time_values(X, self.label_end, "label_end"),
        )


def _read_time_values(
    X: DataFrameLike | ArrayLike, spec: ColumnsLike | None, parameter_name: str
) -> ColumnsLike | None:
    if spec is None or spec is False or not is_scalar(spec):
        return _reset_index(spec)
    if not is_frame(X):
        raise InputError(
            f"{parameter_name}={format_value(spec)} names a column, but X is a {type(X).__name__}. Pass a frame as X, "
            f"or the values as {parameter_name}."
        )
    return _reset_index(select_column(read_data(X), spec, parameter_name))


def _reset_index(values: ColumnsLike | None) -> ColumnsLike | None:
    return values.reset_index(drop=True) if isinstance(values, pd.Series | pd.DataFrame) else values
