"""The report of `FoldResults`."""

from collections import Counter

import numpy as np
import pandas as pd

from nbshake._cross_validation.results import FoldResults, SplitSummary
from nbshake._diagnostics import format_count
from nbshake._reporting.fold_results_view import build_score_matrix, format_split_name
from nbshake._reporting.report import Report

_MAX_TABLE_SPLITS = 15
_TOOLTIPS = {
    "Rows": "The number of validation rows.",
    "Score": "The metric on this split's validation rows.",
    "Seconds": "How long the split took to train and predict.",
    "Status": "Whether the split ran, was loaded from the cache, or is missing.",
}


def build_fold_results_report(result: FoldResults) -> Report:
    splits = result.splits
    status_counts = Counter(result.statuses)
    statuses = ", ".join(f"{status_counts[one]:,} {one}" for one in ("ran", "loaded", "missing") if status_counts[one])
    is_truncated = len(splits) > _MAX_TABLE_SPLITS
    problems = []
    if missing_names := _list_splits(result, "missing"):
        problems.append(f"Missing: {missing_names}. The predictions hold the finished splits only.")
    details = {}
    if is_truncated and status_counts["ran"] and (loaded_names := _list_splits(result, "loaded")):
        details["Loaded:"] = f"{loaded_names}."
    if result.artifact_names:
        details["Artifacts:"] = f"{', '.join(result.artifact_names)}."
    return Report(
        headline=f"{_format_summary(result)}{result.plan.description}: {statuses}.",
        table=pd.DataFrame(
            [_build_row(result, split) for split in splits[:_MAX_TABLE_SPLITS]],
            [format_split_name(result, split) for split in splits[:_MAX_TABLE_SPLITS]],
        ),
        table_note=f"The first {_MAX_TABLE_SPLITS} of {len(splits):,} splits; .scores has all." if is_truncated else "",
        tooltips=_TOOLTIPS,
        details=details,
        problems=problems,
        reading=_format_reading(result),
    )


def _format_scores(scores: tuple[float, ...] | np.ndarray, digits: int = 5) -> str:
    return " ".join(f"{score:.{digits}g}" for score in scores)


def _format_seconds(seconds: float) -> str:
    return "<0.1" if seconds < 0.05 else f"{seconds:,.1f}"


def _format_summary(result: FoldResults) -> str:
    scores = build_score_matrix(result)
    scores = scores[np.isfinite(scores).all(axis=1)]
    clauses = []
    if result.is_complete and result.oof_scores:
        clauses.append(f"{_format_scores(result.oof_scores)} out of fold")
    if scores.size:
        deviation = f" (standard deviation {_format_scores(scores.std(axis=0, ddof=1), 2)})" if len(scores) > 1 else ""
        clauses.append(
            f"mean {_format_scores(scores.mean(axis=0))} over {format_count(len(scores), 'split')}{deviation}"
        )
    return f"{result.metric_name} {'; '.join(clauses)}. " if clauses else ""


def _build_row(result: FoldResults, split: SplitSummary) -> dict[str, str]:
    record = split.record
    row = {"Rows": f"{split.row_count:,}"}
    if result.metric_name is not None:
        row["Score"] = "" if record is None else _format_scores(record.scores)
    row["Seconds"] = "" if record is None or np.isnan(record.seconds) else _format_seconds(record.seconds)
    return row | {"Status": split.status}


def _list_splits(result: FoldResults, status: str) -> str:
    return ", ".join(format_split_name(result, split) for split in result.splits if split.status == status)


def _format_reading(result: FoldResults) -> str:
    clauses = [format_count(result.plan.row_count, "row")]
    if unvalidated_count := np.count_nonzero(~result.plan.validated_rows):
        clauses.append(f"{unvalidated_count:,} never validated")
    if result.test_ids is not None:
        clauses.append(format_count(len(result.test_ids), "test row"))
    return "; ".join(clauses) + "."
