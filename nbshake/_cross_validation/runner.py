"""The fold loop, which `run_folds` and `%%folds` share."""

import time
import traceback
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd

from nbshake._cross_validation.aggregation import FoldPrediction, check_same_layout, describe_layout
from nbshake._cross_validation.cache.run_cache import RunCache
from nbshake._cross_validation.class_labels import find_label_columns
from nbshake._cross_validation.fold_output import SplitOutput, align_fold_output, check_class_coverage
from nbshake._cross_validation.fold_scorer import FoldScorer
from nbshake._cross_validation.holdout_frame import select_test_ids
from nbshake._cross_validation.results import FoldResults, SplitKey, SplitRecord, get_split_key
from nbshake._cross_validation.resumption import recover_records
from nbshake._cross_validation.run_log import RunLog
from nbshake._cross_validation.submission import TargetLayout
from nbshake._data.ids import is_id_column
from nbshake._data.prediction_type import PredictionType
from nbshake._data.provenance import RowGroups
from nbshake._data.row_identity import RowIdentity
from nbshake._data.table import Table
from nbshake._data.truth import Truth
from nbshake._diagnostics import InputError, format_values
from nbshake._folds.plan import Split, SplitPlan

type SplitFunction = Callable[[dict[str, Any], Split], SplitOutput]
"""Takes copies of `train`, `valid` and perhaps `test` by name, each in its own frame type, and the split."""


class _TimedOutput(NamedTuple):
    output: SplitOutput
    seconds: float


class CrossValidationRunner:
    """Run a function on the splits of `plan`, and keep each split's record as soon as it finishes.

    Parameters
    ----------
    data : Table
        The rows that `plan` refers to.
    plan : SplitPlan
        The splits.
    test : Table, optional
        The frame that each split also predicts.
    truth : Truth, optional
        The target. Its columns are never used as ids, and it tells class labels from numbers.
    scorer : FoldScorer, optional
        Scores each split and the out-of-fold predictions.
    groups : tuple of RowGroups
        The groups that `plan` keeps intact, for the provenance of the predictions.
    artifact_names : collection of str
        The names in each output's `artifacts`.
    collects_predictions : bool
        If false, the function's value is ignored.

    Attributes
    ----------
    results : FoldResults
        The finished splits. Each split replaces it with a new object.
    refused_value : object
        The function's value in the first split in which it could not be aligned or scored.
    cache : RunCache or None
        Consulted before each split is trained, and updated after it.
    """

    def __init__(
        self,
        data: Table,
        plan: SplitPlan,
        *,
        test: Table | None = None,
        truth: Truth | None = None,
        scorer: FoldScorer | None = None,
        groups: tuple[RowGroups, ...] = (),
        artifact_names: Collection[str] = (),
        collects_predictions: bool = True,
    ) -> None:
        self.data = Table(data.copy_shallow(), data.source_name)
        self.test = None if test is None else Table(test.copy_shallow(), test.source_name)
        self.plan = plan
        self.scorer = scorer
        self.cache: RunCache | None = None
        self.refused_value: object = None
        self.results = FoldResults(
            plan,
            (),
            RowIdentity.from_table(self.data),
            groups=groups,
            times=plan.times,
            test_ids=None if self.test is None else select_test_ids(self.test),
            test_rows=None if self.test is None else RowIdentity.from_table(self.test),
            metric_name=None if scorer is None else scorer.metric.name,
            artifact_names=tuple(artifact_names),
            target=TargetLayout.from_truth(truth, None)
            if scorer is None
            else TargetLayout.from_truth(truth, scorer.metric, scorer.sep),
        )
        self._truth = truth
        self._truth_columns = [] if truth is None else list(truth.columns.source_columns)
        self._collects_predictions = collects_predictions
        self._split_indices = {get_split_key(split): index for index, split in enumerate(plan)}

    def resume(self, previous: object, name: str) -> None:
        """Start from the splits in `previous`, the variable `name`, scored with this run's metric."""
        records = {record.key: record for record in recover_records(previous, name, self.results)}
        if isinstance(previous, FoldResults):
            names = dict.fromkeys([*previous.artifact_names, *self.results.artifact_names])
            self.results = replace(self.results, artifact_names=tuple(names))
        for split in self.plan:
            if (record := records.get(get_split_key(split))) is not None:
                self._store_record(self._evaluate_record(split, record))

    def create_log(self, labels: Collection[Hashable]) -> RunLog:
        """Return a log for a run of the folds `labels`."""
        split_count = sum(label in labels for _, label in self._split_indices)
        return RunLog(self.plan, split_count, self.results.metric_name)

    def run(
        self,
        function: SplitFunction,
        labels: list[Hashable],
        code_fingerprint: str,
        log: RunLog,
        *,
        n_jobs: int | None = 1,
        on_split_finished: Callable[[], object] = lambda: None,
    ) -> None:
        """Run the folds `labels` in every repeat, and then score the out-of-fold predictions."""
        __tracebackhide__ = True
        cache = self.cache
        with nullcontext() if cache is None else cache.track_run(self.data, self.test, labels, lambda: self.results):
            self._run_splits(function, labels, code_fingerprint, log, n_jobs, on_split_finished)
            self._score_oof()

    def _run_splits(
        self,
        function: SplitFunction,
        labels: list[Hashable],
        code_fingerprint: str,
        log: RunLog,
        n_jobs: int | None,
        on_split_finished: Callable[[], object],
    ) -> None:
        __tracebackhide__ = True
        is_parallel = joblib.effective_n_jobs(n_jobs) > 1
        pending_splits: dict[SplitKey, Split] = {}
        for split in self._iterate_splits(labels):
            record = None if self.cache is None else self.cache.load_split(split)
            if record is None and is_parallel:
                pending_splits[get_split_key(split)] = split
                continue
            log.start_split(split)
            try:
                if record is None:
                    output = _call_function(function, self.data, self.test, split)
                    record = self._accept_output(split, output, code_fingerprint)
                    del output  # it may be a view of this split's frames
                else:
                    record = self._evaluate_record(split, record)
                    self._store_record(record)
            except BaseException:
                log.fail_split()
                raise
            log.finish_split(split, record)
            on_split_finished()
        if pending_splits:
            self._run_in_parallel(function, pending_splits, code_fingerprint, log, n_jobs)

    def _iterate_splits(self, labels: list[Hashable]) -> Iterator[Split]:
        selected_labels = set(labels)
        return (split for split in self.plan if split.label in selected_labels)

    def _run_in_parallel(
        self,
        function: SplitFunction,
        splits: dict[SplitKey, Split],
        code_fingerprint: str,
        log: RunLog,
        n_jobs: int | None,
    ) -> None:
        """Run every split even if one fails, so that what is kept does not depend on the scheduling."""
        __tracebackhide__ = True
        test = None if self.test is None else self.test.source
        tasks = (joblib.delayed(_run_task)(function, self.data.source, test, split) for split in splits.values())
        outcomes: Iterable[tuple[SplitKey, _TimedOutput | Exception]]
        outcomes = joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1)(tasks)
        failures: dict[SplitKey, tuple[Exception, object]] = {}
        for key, outcome in outcomes:
            log.start_split(splits[key])
            self.refused_value = None
            try:
                if isinstance(outcome, Exception):
                    raise outcome
                log.finish_split(splits[key], self._accept_output(splits[key], outcome, code_fingerprint))
            except Exception as error:
                log.fail_split()
                failures[key] = (error, self.refused_value)
        if failures:
            first_error, self.refused_value = failures[min(failures, key=self._split_indices.__getitem__)]
            raise first_error

    def _accept_output(self, split: Split, timed: _TimedOutput, code_fingerprint: str) -> SplitRecord:
        """Align, store, score and save what the function returned for `split`."""
        output = timed.output
        try:
            predictions = self._align_output(split, output) if self._collects_predictions else []
            record = SplitRecord(
                split.repeat,
                split.label,
                predictions[0] if predictions else None,
                predictions[1] if len(predictions) > 1 else None,
                seconds=timed.seconds,
                artifacts=output.artifacts,
                code_fingerprint=code_fingerprint,
            )
            record = self._label_record(record)
            self._store_record(record)  # before scoring, so that an error in the metric loses nothing
            record = self._score_record(split, record)
        except BaseException:
            self.refused_value = output.value
            raise
        self._store_record(record)
        if self.cache is not None:
            self.cache.save_split(split, record)
        return record

    def _align_output(self, split: Split, output: SplitOutput) -> list[FoldPrediction]:
        label = split.label
        if not output.predictions:
            raise InputError(
                f"With a test frame, the value must be the pair (valid_pred, test_pred), but fold {label} gave a "
                f"{type(output.value).__name__} that is not one."
            )
        if output.is_swapped:
            raise InputError(f"Fold {label} gave (test_pred, valid_pred). Put the prediction for valid first.")
        valid_output = output.predictions[0]
        predictions = [align_fold_output(valid_output, self.data, split.valid_indices, label, self._truth_columns)]
        check_class_coverage(predictions[0], self.data, split, self._truth_columns)
        if self.test is not None:
            rows = np.arange(len(self.test))
            prediction = align_fold_output(output.predictions[1], self.test, rows, label, self._truth_columns, "test")
            predictions.append(_match_test_layout(predictions[0], prediction, label))
        others = [record for record in self.results.records if record.key != get_split_key(split)]
        if others and others[0].valid_prediction is not None:
            check_same_layout(others[0].valid_prediction, predictions[0], label)
        return predictions

    def _evaluate_record(self, split: Split, record: SplitRecord) -> SplitRecord:
        """Apply this run's truth and metric to a record from an earlier run."""
        return self._score_record(split, self._label_record(record))

    def _label_record(self, record: SplitRecord) -> SplitRecord:
        predictions = [part for part in (record.valid_prediction, record.test_prediction) if part is not None]
        if not predictions:
            return record
        names = predictions[0].columns if isinstance(predictions[0], pd.DataFrame) else []
        id_names = [
            name
            for name in names
            if name in self.data.columns and name not in self._truth_columns and is_id_column(self.data, name)
        ]
        prediction_type = PredictionType.RAW if self.scorer is None else self.scorer.metric.prediction_type
        indices = find_label_columns(predictions, self._truth, prediction_type, id_names)
        return replace(record, label_column_indices=indices)

    def _score_record(self, split: Split, record: SplitRecord) -> SplitRecord:
        if self.scorer is None or record.valid_prediction is None:
            return replace(record, scores=())
        scores = self.scorer.compute_scores(self.data, split.valid_indices, record.valid_prediction)
        return replace(record, scores=scores)

    def _store_record(self, record: SplitRecord) -> None:
        records = [*(other for other in self.results.records if other.key != record.key), record]
        records.sort(key=lambda other: self._split_indices[other.key])
        self.results = replace(self.results, records=tuple(records), oof_scores=())

    def _score_oof(self) -> None:
        if self.scorer is None or not self.results.is_complete or (oof := self.results.oof) is None:
            return
        indices = np.flatnonzero(self.plan.validated_rows)
        prediction = oof if len(indices) == len(self.data) else oof.take(indices, axis=0)
        if self.results.has_integer_guesses:
            prediction = prediction.astype(np.int64)  # the NaN of the other rows made them floats
        self.results = replace(self.results, oof_scores=self.scorer.compute_scores(self.data, indices, prediction))


def _match_test_layout(valid: FoldPrediction, test: FoldPrediction, label: Hashable) -> FoldPrediction:
    """Return `test` with its columns in the order of `valid`. Raise `InputError` if they have different columns."""
    if isinstance(valid, pd.DataFrame) and isinstance(test, pd.DataFrame):
        if set(valid.columns) == set(test.columns):
            return test.loc[:, valid.columns]
        layouts = [f"the columns {format_values(list(frame.columns))}" for frame in (valid, test)]
    else:
        layouts = [describe_layout(valid), describe_layout(test)]
        if layouts[0] == layouts[1]:
            return test
    raise InputError(f"Fold {label} gave {layouts[0]} for valid, and {layouts[1]} for test. Predict both alike.")


def _call_function(function: SplitFunction, data: Table, test: Table | None, split: Split) -> _TimedOutput:
    __tracebackhide__ = True
    start_time = time.perf_counter()
    frames = {"train": data.take(split.train_indices).source, "valid": data.take(split.valid_indices).source}
    if test is not None:
        frames["test"] = test.source.copy() if isinstance(test.source, pd.DataFrame) else test.copy_shallow()
    output = function(frames, split)
    return _TimedOutput(output, time.perf_counter() - start_time)


def _run_task(function: SplitFunction, data: Any, test: Any, split: Split) -> tuple[SplitKey, _TimedOutput | Exception]:
    """Run one split in a worker. An error is returned, because joblib cancels the other tasks if one raises."""
    try:
        test_table = None if test is None else Table(test, "test")
        return get_split_key(split), _call_function(function, Table(data, "the data"), test_table, split)
    except Exception as error:
        error.add_note(f"Raised in fold {split.label}, in a worker:\n{traceback.format_exc()}")
        return get_split_key(split), error
