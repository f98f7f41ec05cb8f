"""The result of a fold loop: one record per finished split, and the predictions combined from them."""

from collections.abc import Hashable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from nbshake._cross_validation.aggregation import FoldPrediction, PredictionPart, combine_predictions
from nbshake._cross_validation.submission import TargetLayout, fill_submission
from nbshake._data.provenance import Provenance, RowGroups, attach_provenance
from nbshake._data.row_identity import RowIdentity
from nbshake._data.time_axis import TimeAxis
from nbshake._diagnostics import InputError, format_values
from nbshake._folds.plan import Split, SplitPlan
from nbshake._result import Result
from nbshake._typing import DataFrameLike

type SplitKey = tuple[int, Hashable]
type SplitStatus = Literal["ran", "loaded", "missing"]
type Score = float | tuple[float, ...]

UNKNOWN_CODE = ""


def get_split_key(split: Split) -> SplitKey:
    """Return the (repeat, label) pair that identifies `split` within its plan."""
    return split.repeat, split.label


@dataclass(frozen=True, eq=False)
class SplitRecord:
    """One finished split.

    Attributes
    ----------
    repeat, label : int, hashable
        The split's key in its plan.
    valid_prediction : ndarray, DataFrame or None
        In the order of the split's `valid_indices`. None if the loop collects no predictions.
    test_prediction : ndarray, DataFrame or None
        In the row order of the test frame. A frame has the default index, here and in `valid_prediction`.
    scores : tuple of float
        One per model in `valid_prediction`. Empty without a metric.
    seconds : float
        The duration of the user's code.
    status : {"ran", "loaded"}
        Whether the code ran, or the record comes from the cache.
    artifacts : mapping
        The value of each `--collect` name.
    code_fingerprint : str
        A hash of the code, or `UNKNOWN_CODE`.
    label_column_indices : tuple of int
        The columns of the predictions that hold class labels or ids, which are never averaged.
    """

    repeat: int
    label: Hashable
    valid_prediction: FoldPrediction | None
    test_prediction: FoldPrediction | None = None
    _: KW_ONLY
    scores: tuple[float, ...] = ()
    seconds: float = np.nan
    status: Literal["ran", "loaded"] = "ran"
    artifacts: Mapping[str, object] = field(default_factory=dict)
    code_fingerprint: str = UNKNOWN_CODE
    label_column_indices: tuple[int, ...] = ()

    @property
    def key(self) -> SplitKey:
        return self.repeat, self.label


class SplitSummary(NamedTuple):
    """One split of the plan, without its indices. `record` is None if the split is missing."""

    repeat: int
    label: Hashable
    row_count: int
    record: SplitRecord | None

    @property
    def status(self) -> SplitStatus:
        return "missing" if self.record is None else self.record.status


@dataclass(frozen=True, eq=False)
class FoldProvenance(Provenance):
    """Provenance with the records behind a mean over splits, from which `--only` replaces one split's part."""

    records: tuple[SplitRecord, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class FoldResults(Result):
    """The predictions, scores and artifacts of a fold loop. `run_folds` and `%%folds --result` create it.

    Attributes
    ----------
    oof : ndarray, DataFrame or None
        The out-of-fold predictions in the data's row order. A row that several splits validate has their mean, or
        their most frequent class label. A row that no finished split validates is NaN.
    test : ndarray, DataFrame or None
        The test predictions of the finished splits, combined in the same way, in the test frame's row order.
    scores : DataFrame
        One row per split: `repeat`, `fold`, `rows`, `score` and `seconds`. A missing split's score and time are NaN.
    score : float or None
        The score of `oof`. NaN while a split is missing, None without a metric, and a tuple for several models.
    artifacts : dict
        For each `--collect` name, its value in each split; None for a missing or loaded split. Not pickled.
    statuses : list of str
        "ran", "loaded" or "missing", for each row of `scores`.
    is_complete : bool
        Whether no split is missing.

    See Also
    --------
    run_folds : Run a function on each split.

    Examples
    --------
    >>> import nbshake, pandas as pd
    >>> data = pd.DataFrame({"y": [1.0, 2.0, 3.0, 6.0], "fold": [0, 0, 1, 1]})
    >>> predict_mean = lambda train, valid: [train.y.mean()] * len(valid)
    >>> results = nbshake.run_folds(data, predict_mean, only=[1])  # doctest: +ELLIPSIS
    2 folds ...
    >>> results.oof, results.statuses
    (array([nan, nan, 1.5, 1.5]), ['missing', 'ran'])
    """

    plan: SplitPlan
    records: tuple[SplitRecord, ...]
    rows: RowIdentity
    _: KW_ONLY
    groups: tuple[RowGroups, ...] = ()
    times: TimeAxis | None = None
    test_ids: pd.DataFrame | None = None  # the test frame's index, and its columns that can identify rows
    test_rows: RowIdentity | None = None  # lets `--only` check that the test frame is unchanged
    metric_name: str | None = None
    oof_scores: tuple[float, ...] = ()  # one per model; empty without a metric, or while a split is missing
    artifact_names: tuple[str, ...] = ()
    target: TargetLayout = field(default_factory=TargetLayout)  # `TargetLayout.from_truth`, for `make_submission`

    def __getstate__(self) -> dict[str, Any]:
        """Omit the artifacts, and the values that are recomputed from `records`."""
        state = {name: value for name, value in super().__getstate__().items() if name in self.__dataclass_fields__}
        return state | {"records": self._get_records_without_artifacts()}

    def _get_records_without_artifacts(self) -> tuple[SplitRecord, ...]:
        return tuple(replace(record, artifacts={}) for record in self.records)

    @cached_property
    def splits(self) -> list[SplitSummary]:
        """Each split of the plan, in order."""
        records = {record.key: record for record in self.records}
        return [
            SplitSummary(split.repeat, split.label, len(split.valid_indices), records.get(get_split_key(split)))
            for split in self.plan
        ]

    @property
    def statuses(self) -> list[SplitStatus]:
        """Whether each split ran, was loaded from the cache, or is missing."""
        return [split.status for split in self.splits]

    @property
    def is_complete(self) -> bool:
        """Whether every split of the plan has finished."""
        return len(self.records) == len(self.plan)

    @cached_property
    def oof(self) -> FoldPrediction | None:
        """The out-of-fold predictions, in the data's row order."""
        records = {record.key: record for record in self.records}
        parts = [
            PredictionPart(record.valid_prediction, split.valid_indices, record.label_column_indices)
            for split in self.plan
            if (record := records.get(get_split_key(split))) is not None and record.valid_prediction is not None
        ]
        if not parts:
            return None
        oof = combine_predictions(parts, self.rows.index, self.target)
        if isinstance(oof, np.ndarray) and oof.dtype.kind in "biuf" and not self.has_integer_guesses:
            oof = oof.astype(np.float64, copy=False)  # one dtype, whether or not some rows are NaN
        code_by_split = {key: record.code_fingerprint for key, record in records.items()}
        kept_records = self._get_records_without_artifacts() if self.has_overlapping_splits else ()
        provenance = FoldProvenance(self.rows, self.plan, code_by_split, self.groups, self.times, records=kept_records)
        tagged: FoldPrediction = attach_provenance(oof, provenance)
        return tagged

    @property
    def has_integer_guesses(self) -> bool:
        """Whether the metric scores ranked labels, and each split gave an integer matrix, whose dtype says so."""
        return bool(self.target.ranked_labels) and all(
            isinstance(values := record.valid_prediction, np.ndarray) and values.ndim == 2 and values.dtype.kind in "iu"
            for record in self.records
        )

    @property
    def has_overlapping_splits(self) -> bool:
        """Whether a row can be validated more than once."""
        return self.plan.repeat_count > 1

    @cached_property
    def test(self) -> FoldPrediction | None:
        """The test predictions of the finished splits, combined, in the test frame's row order."""
        if self.test_ids is None:
            return None
        row_indices = np.arange(len(self.test_ids))
        parts = [
            PredictionPart(split.record.test_prediction, row_indices, split.record.label_column_indices)
            for split in self.splits  # in the plan's order, so that the sum does not depend on the finishing order
            if split.record is not None and split.record.test_prediction is not None
        ]
        return combine_predictions(parts, self.test_ids.index, self.target) if parts else None

    @property
    def scores(self) -> pd.DataFrame:
        """One row per split: `repeat`, `fold`, `rows`, `score` and `seconds`."""
        rows = [
            (repeat, label, row_count, np.nan, np.nan)
            if record is None
            else (repeat, label, row_count, _to_score(record.scores), record.seconds)
            for repeat, label, row_count, record in self.splits
        ]
        return pd.DataFrame(rows, columns=["repeat", "fold", "rows", "score", "seconds"])

    @property
    def score(self) -> Score | None:
        """The score of `oof`: NaN while a split is missing, and None without a metric."""
        if self.metric_name is None:
            return None
        return _to_score(self.oof_scores if self.is_complete else ())

    @property
    def artifacts(self) -> dict[str, list[object]]:
        """For each `--collect` name, its value in each split."""
        return {
            name: [None if split.record is None else split.record.artifacts.get(name) for split in self.splits]
            for name in self.artifact_names
        }

    def make_submission(self, sample: DataFrameLike) -> Any:
        """Return a copy of the sample submission, filled from `test`.

        Rows are matched by id, and columns by name. The columns of an unnamed array are the truth's sorted classes,
        or its columns, whatever their order in `sample`.

        Parameters
        ----------
        sample : DataFrame
            A pandas or polars frame. Its id is also a column or a named index of the test frame.

        Returns
        -------
        DataFrame
            A frame of the same type, with the same rows and columns in the same order.

        Raises
        ------
        InputError
            If a split is missing, a prediction is NaN, the ids differ, or the columns cannot be matched.

        See Also
        --------
        run_folds : Predict the test frame in each split.

        Examples
        --------
        >>> results.make_submission(sample).to_csv("submission.csv", index=False)  # doctest: +SKIP
        """
        if missing_labels := list(dict.fromkeys(split.label for split in self.splits if split.record is None)):
            raise InputError(
                f"The run is unfinished: fold {format_values(missing_labels)} is missing. Run the missing folds "
                "(--only) before making a submission."
            )
        has_test_predictions = all(record.test_prediction is not None for record in self.records)
        if self.test is None or self.test_ids is None or not has_test_predictions:
            raise InputError(
                "Not every split has test predictions. Run all folds with test= (--test FRAME), and return "
                "(valid_pred, test_pred)."
            )
        return fill_submission(sample, self.test, self.test_ids, self.target)


def _to_score(scores: tuple[float, ...]) -> Score:
    if len(scores) > 1:
        return scores
    return scores[0] if scores else np.nan
