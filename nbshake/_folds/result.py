"""`Folds`, the result of `make_folds` and `audit`."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nbshake._data.table import Table, read_data
from nbshake._data.time_axis import TimeAxis
from nbshake._diagnostics import Diagnostic, InputError
from nbshake._folds.constraints import FoldConstraints
from nbshake._folds.diagnostics import find_partitions_by_value
from nbshake._folds.plan import FoldColumnPlan, SplitPlan
from nbshake._folds.row_order import OrderFingerprint, check_row_order, compute_order_fingerprint
from nbshake._folds.time_summary import build_timeline
from nbshake._result import Result
from nbshake._typing import DataFrameLike, IntArray

_MAX_PAIRED_LABEL_COUNT = 32
_MAX_PAIR_COUNT = 50


@dataclass(frozen=True, eq=False, repr=False)
class Folds(Result):
    """The result of `make_folds` and `audit`: each row's fold, with label counts and diagnostics.

    It is a scikit-learn splitter, so it can be passed as `cv=`. A pickle contains the folds and their tables,
    without the data.

    Attributes
    ----------
    fold : Series
        Each row's fold label, on the data's index: 0..k-1 from `make_folds`, and the column's own labels from
        `audit`. Rows labelled -1 always train and are never validated. Repeats and time splits have none.
    index : Index
        The data's index.
    counts : DataFrame
        Row counts, with a row per label and a column per validated fold; with repeats, per (repeat, fold).
    problems : list of str
        Messages about leaks, rare labels and oversized groups. Empty if there are none.
    diagnostics : tuple of Diagnostic
        The same messages, each with its `kind`.
    reading : str
        A description of how the input was parsed.
    plan : iterable
        Each split as `(repeat, label, train_indices, valid_indices)`.
    target_by_period : DataFrame or None
        With `time` and `stratify`: the mean of each numeric `stratify` column, or else the shares of the 50 most
        frequent labels, in up to 60 periods. The index is each period's first time value.
    timeline, labels, sizes, off, pairs, groups, spread, coverage
        Further summaries, computed on access. See each property.

    See Also
    --------
    make_folds : Build folds.
    audit : Check existing folds.

    Examples
    --------
    >>> import pandas as pd
    >>> from nbshake import make_folds
    >>> folds = make_folds(pd.DataFrame({"target": list("aaaabb")}), 2, stratify="target")
    >>> folds.labels
    ['a', 'b']
    >>> folds.counts.to_numpy().tolist()
    [[2, 2], [1, 1]]
    >>> folds.sizes.tolist(), folds.off, folds.problems
    ([3, 3], 0, [])
    """

    index: pd.Index
    counts: pd.DataFrame
    diagnostics: tuple[Diagnostic, ...]
    reading: str
    plan: SplitPlan
    _data: Any
    constraints: FoldConstraints
    is_leak_check_skipped: bool = False
    _order_fingerprint: OrderFingerprint | None = None
    target_by_period: pd.DataFrame | None = None

    def __getstate__(self) -> dict[str, Any]:
        fingerprint = self._order_fingerprint if self._data is None else compute_order_fingerprint(self._data)
        return super().__getstate__() | {"_data": None, "_order_fingerprint": fingerprint}

    @property
    def has_fold_column(self) -> bool:
        """Whether one column of fold labels describes every split, so that `fold` and `assign` are available."""
        return isinstance(self.plan, FoldColumnPlan)

    @cached_property
    def fold(self) -> pd.Series:
        """Each row's fold label. Raises `InputError` unless `has_fold_column`."""
        return pd.Series(self._build_column(), self.index, name="fold")

    def _build_column(self) -> np.ndarray:
        if not isinstance(self.plan, FoldColumnPlan):
            raise InputError(
                f"One fold column cannot describe {self.plan.description}. Keep the result in a variable, as in "
                "folds = %folds ... without --to, and use %%folds folds, run_folds(..., folds=folds) or folds.split()."
            )
        return self.plan.build_column()

    @property
    def times(self) -> TimeAxis | None:
        """The encoded `time` column, or None without one."""
        return self.plan.times

    @cached_property
    def timeline(self) -> pd.DataFrame | None:
        """A row per interval of each split, or None without `time`.

        The columns are `fold`, `role` ("training", "gap", "purged" or "validation"), `start` and `end` (the first and
        last time value), and `rows`. A role occurs at most once on each side of the validation rows. "purged" rows
        are those that `label_end` or `group` removes, so their interval can overlap that of "training".
        """
        return None if self.times is None else build_timeline(self.plan, self.times)

    @property
    def problems(self) -> list[str]:
        """Messages about leaks, rare labels and oversized groups. Empty if there are none."""
        return [diagnostic.message for diagnostic in self.diagnostics]

    @property
    def labels(self) -> list[Any]:
        """The stratification labels, in the row order of `counts`."""
        return list(self.constraints.labels.names)

    @property
    def sizes(self) -> pd.Series:
        """The number of validation rows in each fold, indexed as the columns of `counts`."""
        sizes = [np.bincount(partition.partition_indices)[: len(partition)] for partition in self.plan.partitions]
        return pd.Series(np.concatenate(sizes), self.counts.columns, name="rows")

    @property
    def off(self) -> int:
        """The number of entries of `counts` that are neither the floor nor the ceiling of label total / n_splits."""
        counts = self.counts.to_numpy()
        return int((np.abs(counts * counts.shape[1] - counts.sum(axis=1)[:, None]) >= counts.shape[1]).sum())

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """Co-occurrence counts by fold, for the 50 most frequent pairs among the 32 most frequent labels.

        The frame has a two-level index of labels, and a column per fold.
        """
        label_totals = self.counts.to_numpy().sum(axis=1)
        label_indices = np.sort(np.argsort(-label_totals, kind="stable")[:_MAX_PAIRED_LABEL_COUNT])
        if self.constraints.labels.is_nested:
            label_indices = label_indices[:0]  # a value always co-occurs with its own quantile
        matrix = self.constraints.labels.matrix[:, label_indices].astype(np.int32)
        left, right = np.triu_indices(len(label_indices), 1)
        blocks = (matrix[valid_indices] for _, valid_indices in self.split())
        pair_counts = np.stack([(block.T @ block).toarray()[left, right] for block in blocks], axis=1)
        pair_totals = pair_counts.sum(axis=1)
        top_pairs = np.argsort(-pair_totals, kind="stable")[: min(_MAX_PAIR_COUNT, np.count_nonzero(pair_totals))]
        levels = [self.counts.index[label_indices[side[top_pairs]]] for side in (left, right)]
        return pd.DataFrame(pair_counts[top_pairs], pd.MultiIndex.from_arrays(levels), self.counts.columns)

    @property
    def group_codes(self) -> IntArray | None:
        """Each row's position in `groups`, or None without `group` and `compose`."""
        combinations = self.constraints.combinations
        return self.constraints.units if combinations is None else combinations.codes

    @cached_property
    def group_partitions(self) -> IntArray:
        """Each group's partition index, or -1 if it is in several. The shape is (repeat_count, group_count)."""
        indices = []
        for partition in self.plan.partitions:
            bounds = pd.Series(partition.partition_indices).groupby(self.group_codes).agg(["min", "max"])
            indices.append(np.where(bounds["min"] == bounds["max"], bounds["min"], -1))
        return np.array(indices)

    @cached_property
    def groups(self) -> pd.DataFrame:
        """A row per group, or per combination with `compose`: its `rows` and its `fold` label.

        A group in several folds has fold -1, or None where -1 is itself a label. With repeats, the labels are in the
        columns `repeat_0`, `repeat_1`, ...
        """
        if self.group_codes is None:
            return pd.DataFrame({"rows": [], "fold": []}, dtype=int)
        if self.plan.validated_rows.all():
            labels = pd.Series([*self.plan.labels, -1])
        else:
            labels = pd.Series([*self.plan.labels, self.plan.partitions[0].train_only_label, None], dtype=object)
        names = ["fold"] if self.plan.repeat_count == 1 else [f"repeat_{i}" for i in range(self.plan.repeat_count)]
        fold_labels = dict(zip(names, labels.to_numpy()[self.group_partitions], strict=True))
        frame = pd.DataFrame({"rows": np.bincount(self.group_codes), **fold_labels})
        constraints = self.constraints
        if (combinations := constraints.combinations) is not None:
            return frame.set_axis(pd.MultiIndex.from_arrays(combinations.column_values, names=combinations.columns))
        if len(constraints.groups) == 1:
            values = constraints.groups[0].values
            values = values + [None] * (len(frame) - len(values))
            return frame.set_axis(pd.Index(values, name=constraints.group_names[0], tupleize_cols=False))
        return frame

    @property
    def spread(self) -> pd.DataFrame:
        """The `compose` combinations whose rows are divided among the folds, with their row counts in `rows`.

        Each contains a value that no other combination has, which would otherwise be absent from training.
        """
        combinations = self.constraints.combinations
        is_spread = np.zeros(len(self.groups), bool) if combinations is None else combinations.is_spread
        return self.groups.loc[is_spread, ["rows"]]

    @cached_property
    def coverage(self) -> pd.Series:
        """For each value of the `compose` columns, the number of folds that contain it, counting -1.

        With repeats, it is the minimum over the repeats.
        """
        if (combinations := self.constraints.combinations) is None:
            return pd.Series([], dtype=int, name="folds")
        fold_counts = [find_partitions_by_value(combinations, one).sum(axis=1) for one in self.plan.partitions]
        return pd.Series(np.min(fold_counts, axis=0), combinations.value_labels.names, name="folds")

    def assign(self, name: Hashable = "fold", *, data: DataFrameLike | None = None) -> Any:
        """Return a copy of the data, in its own frame type, with the fold labels as a column.

        Parameters
        ----------
        name : hashable, default "fold"
            The column to add or replace.
        data : DataFrame, optional
            A frame with the same rows in the same order. Required after unpickling.

        Returns
        -------
        DataFrame
            A pandas frame for pandas data, and a polars frame for polars data.

        Raises
        ------
        InputError
            If the folds are repeated or split by time, there is no data, or `data` has another row count or order.

        Examples
        --------
        >>> import pandas as pd
        >>> from nbshake import audit
        >>> folds = audit(pd.DataFrame({"x": [7, 8, 9]}), fold=[0, 1, 0])
        >>> folds.assign("kfold").to_dict("list")
        {'x': [7, 8, 9], 'kfold': [0, 1, 0]}
        """
        column = self._build_column()
        if data is None:
            return self.table.with_column(name, column)
        table = read_data(data)
        self.check_rows(data, "data")
        return table.with_column(name, column)

    def check_rows(self, values: DataFrameLike | ArrayLike, parameter_name: str = "data") -> None:
        """Check that `values` has the rows that the folds were made from.

        Parameters
        ----------
        values : DataFrame or array-like
            The rows to check.
        parameter_name : str, default "data"
            The name of `values` in the error message.

        Raises
        ------
        InputError
            If `values` has another row count, or its index or columns show another row order.
        """
        check_row_order(values, parameter_name, self.index, self._data, self._order_fingerprint)

    @property
    def table(self) -> Table:
        """The current data, including added columns; or the original data, if its rows were since changed in place."""
        if self._data is None:
            raise InputError(
                "These folds were pickled or copied, so they no longer reference the data. Use "
                "folds.assign(data=frame) to add them to the frame that they were made from."
            )
        current_data = self.call and self.call.data
        has_same_rows = isinstance(current_data, pd.DataFrame) and current_data.index.is_(self._data.index)
        return Table(current_data if has_same_rows else self._data, "the data")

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
        return len(self.plan)

    def split(
        self,
        X: DataFrameLike | ArrayLike | None = None,
        y: DataFrameLike | ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield each split's training and validation rows, as positions.

        Parameters
        ----------
        X, y : array-like, optional
            Only checked against the rows of the folds.
        groups : array-like, optional
            Ignored; it exists for compatibility with scikit-learn.

        Yields
        ------
        train_indices, valid_indices : ndarray of int
            Row positions, for use with `.iloc`.

        Raises
        ------
        InputError
            If `X` or `y` has another row count, or its index or columns show another row order.

        Examples
        --------
        >>> import pandas as pd
        >>> from nbshake import audit
        >>> folds = audit(pd.DataFrame({"x": [7, 8, 9]}), fold=[0, 1, 0])
        >>> [(train.tolist(), valid.tolist()) for train, valid in folds.split()]
        [([1], [0, 2]), ([0, 2], [1])]
        """
        for parameter_name, values in (("X", X), ("y", y)):
            if values is not None:
                self.check_rows(values, parameter_name)
        return ((split.train_indices, split.valid_indices) for split in self.plan)
