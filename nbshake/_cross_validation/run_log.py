"""The lines that a fold loop prints. Each is final, so that the log of a batch run stays readable."""

import time
from collections.abc import Hashable, Sequence

import numpy as np
from tqdm import tqdm

from nbshake._cross_validation.results import UNKNOWN_CODE, FoldResults, SplitKey, SplitRecord
from nbshake._diagnostics import format_count, format_values
from nbshake._folds.plan import Split, SplitPlan

_BAR_FORMAT = "[{bar:10}] {percentage:.0f}%"


def format_folds(labels: Sequence[Hashable]) -> str:
    labels = list(dict.fromkeys(labels))
    return f"{'fold' if len(labels) == 1 else 'folds'} {format_values(labels, 20)}"


def print_header(plan: SplitPlan, origin: str, labels: list[Hashable]) -> None:
    """Say which folds run. `origin` completes "5 folds"."""
    header = f"{plan.description} {origin}: {format_values(plan.labels, 12)}."
    if len(labels) < len(plan.labels):
        header += f" Running only {format_values(labels, 12)}."
    if unvalidated_count := (~plan.validated_rows).sum():
        header += f" Only used for training: {format_count(unvalidated_count, 'row')}."
    print(header)


class RunLog:
    """Prints one line per split, with its score, a progress bar and the time left, and then a summary."""

    def __init__(self, plan: SplitPlan, split_count: int, metric_name: str | None) -> None:
        self.finished_keys: list[SplitKey] = []
        self._has_repeats = plan.repeat_count > 1
        self._split_count = split_count
        self._metric_name = metric_name
        self._start_time = time.perf_counter()
        self._trained_count = 0

    def start_split(self, split: Split) -> None:
        name = f"Repeat {split.repeat}, fold {split.label}" if self._has_repeats else f"Fold {split.label}"
        print(f"{name} ({len(self.finished_keys) + 1} of {self._split_count}): ", end="", flush=True)

    def fail_split(self) -> None:
        print("failed", flush=True)

    def finish_split(self, split: Split, record: SplitRecord) -> None:
        self.finished_keys.append(record.key)
        if record.status == "ran":
            self._trained_count += 1
        score_text = f"{self._format_scores(record.scores)} on " if record.scores else ""
        time_text = f"{record.seconds:.1f} s" if record.status == "ran" else "loaded from the cache"
        rows_text = format_count(len(split.valid_indices), "row")
        print(f"{score_text}{rows_text}, {time_text}  {self._format_progress()}", flush=True)

    def print_summary(self, results: FoldResults, code_fingerprint: str, name: str) -> None:
        """`name` denotes `results` in the text."""
        scores = [record.scores for record in results.records if record.scores]
        if len(scores) > 1:
            deviations = " ".join(f"{value:.2g}" for value in np.std(scores, axis=0, ddof=1))
            mean_text = self._format_scores(np.mean(scores, axis=0).tolist())
            print(f"Mean of {len(scores):,} splits: {mean_text}, standard deviation {deviations}")
        is_combined = results.test_ids is not None or self._has_repeats
        if is_combined and results.records and _has_only_labels(results):
            print("The predictions are class labels, so each row takes its most frequent value over the splits.")
        if missing_labels := [split.label for split in results.splits if split.record is None]:
            print(
                f"Partial result, from {len(results.records):,} of {len(results.plan):,} splits. Missing: "
                f"{format_folds(missing_labels)}."
            )
        notes = "; ".join(self._describe_kept_splits(results, code_fingerprint))
        if results.oof_scores:
            suffix = f" (with {notes})" if notes else ""
            print(f"Out of fold: {self._format_scores(results.oof_scores)}{suffix}")
        elif notes:
            print(f"{name} keeps {notes}.")

    def _describe_kept_splits(self, results: FoldResults, code_fingerprint: str) -> list[str]:
        origins = {code_fingerprint: "the same cell", UNKNOWN_CODE: "unknown code"}
        finished_keys = set(self.finished_keys)
        labels_by_origin: dict[str, list[Hashable]] = {}
        for record in results.records:
            if record.key not in finished_keys:
                origin = origins.get(record.code_fingerprint, "different, earlier code")
                labels_by_origin.setdefault(origin, []).append(record.label)
        return [f"{format_folds(labels)} from an earlier run of {text}" for text, labels in labels_by_origin.items()]

    def _format_progress(self) -> str:
        finished_count = len(self.finished_keys)
        text = str(tqdm.format_meter(finished_count, self._split_count, 0, ascii="-#", bar_format=_BAR_FORMAT))
        if self._trained_count == 0:  # loading says nothing about the time that training takes
            return text
        seconds_per_split = (time.perf_counter() - self._start_time) / self._trained_count
        return f"{text}, {tqdm.format_interval(seconds_per_split * (self._split_count - finished_count))} left"

    def _format_scores(self, scores: Sequence[float]) -> str:
        return " ".join([str(self._metric_name), *(f"{score:.5g}" for score in scores)])


def _has_only_labels(results: FoldResults) -> bool:
    return all(
        record.valid_prediction is not None
        and len(record.label_column_indices) == np.prod(record.valid_prediction.shape[1:])
        for record in results.records
    )
