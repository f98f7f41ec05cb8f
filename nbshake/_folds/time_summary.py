"""Tables and diagnostics of folds over time."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from nbshake._balancing.objective import count_by_fold
from nbshake._data.columns import select_columns
from nbshake._data.labels import LabelMatrix
from nbshake._data.table import Table
from nbshake._data.time_axis import LabelIntervals, TimeAxis
from nbshake._diagnostics import Diagnostic, DiagnosticKind, format_count, format_value, format_values
from nbshake._folds.plan import FoldColumnPlan, SplitPlan
from nbshake._folds.time_plan import TimePlan
from nbshake._typing import ColumnsLike, IntArray

_MAX_PERIOD_COUNT = 60
_MAX_SHARE_COUNT = 50


def build_timeline(plan: SplitPlan, times: TimeAxis) -> pd.DataFrame:
    records = [
        (label, role, codes.min(), codes.max(), len(codes))
        for label, role, rows in _iterate_roles(plan, times)
        if len(codes := times.codes[rows])
    ]
    frame = pd.DataFrame(records, columns=["fold", "role", "start", "end", "rows"])
    return frame.assign(start=times.values.take(frame["start"]), end=times.values.take(frame["end"]))


def _iterate_roles(plan: SplitPlan, times: TimeAxis) -> Iterator[tuple[object, str, np.ndarray]]:
    """Yield (fold label, role, mask or indices of rows), in time order within a fold."""
    if not isinstance(plan, TimePlan):
        for split in plan:
            is_earlier = times.codes[split.train_indices] < times.codes[split.valid_indices].min()
            yield split.label, "training", split.train_indices[is_earlier]
            yield split.label, "validation", split.valid_indices
            yield split.label, "training", split.train_indices[~is_earlier]
        return
    for label, block in enumerate(plan.blocks):
        is_train, is_valid = plan.compute_masks(block)
        is_earlier = plan.select_rows(block.train_start, block.gap_start)
        is_later = plan.select_rows(block.gap_stop, block.train_stop)
        yield label, "training", is_earlier & is_train
        yield label, "purged", is_earlier & ~is_train
        yield label, "gap", plan.select_rows(block.gap_start, block.valid_start)
        yield label, "validation", is_valid
        yield label, "gap", plan.select_rows(block.valid_stop, block.gap_stop)
        yield label, "purged", is_later & ~is_train
        yield label, "training", is_later & is_train


def compute_target_by_period(table: Table, stratify: ColumnsLike, labels: LabelMatrix, times: TimeAxis) -> pd.DataFrame:
    period_count = min(_MAX_PERIOD_COUNT, len(times.values))
    period_by_code = np.arange(len(times.values)) * period_count // len(times.values)
    periods = period_by_code[times.codes]
    index = times.values[np.searchsorted(period_by_code, np.arange(period_count))].rename(times.name)
    columns = select_columns(table, stratify, "stratify")
    is_numeric = (dtype.kind in "biuf" and not isinstance(dtype, pd.SparseDtype) for dtype in columns.frame.dtypes)
    if len(columns.names) <= _MAX_SHARE_COUNT and all(is_numeric):
        values = columns.frame.to_numpy(dtype=float, na_value=np.nan)
        means = pd.DataFrame(np.where(np.isfinite(values), values, np.nan)).groupby(periods).mean()
        return pd.DataFrame(means.to_numpy(), index, pd.Index(columns.names, tupleize_cols=False))
    if labels.values is not None:
        return pd.Series(labels.values).groupby(periods).mean().set_axis(index).to_frame(columns.names[0])
    label_totals = np.bincount(labels.matrix.indices, minlength=len(labels.names))
    label_indices = np.sort(np.argsort(-label_totals, kind="stable")[:_MAX_SHARE_COUNT])
    shares = count_by_fold(labels.matrix[:, label_indices], periods, period_count) / np.bincount(periods)
    return pd.DataFrame(shares.T, index, pd.Index([labels.names[i] for i in label_indices], tupleize_cols=False))


def diagnose_time_labels(labels: LabelMatrix, plan: TimePlan, valid_counts: IntArray) -> list[Diagnostic]:
    """Report classes that a split lacks. `valid_counts` has shape (label_count, n_splits)."""
    diagnostics = list(labels.diagnostics)
    if not labels.names or labels.values is not None:  # a drifting ordered target leaves quantiles empty
        return diagnostics
    train_counts = np.stack([plan.compute_masks(block)[0].astype(np.int32) @ labels.matrix for block in plan.blocks], 1)
    for is_affected, description in (
        (((valid_counts > 0) & (train_counts == 0)).any(axis=1), "validated in a fold whose training rows lack it"),
        ((valid_counts == 0).any(axis=1), "absent from some validation block"),
    ):
        if names := [labels.names[index] for index in np.flatnonzero(is_affected)]:
            message = f"{format_count(len(names), 'label')} {description}: {format_values(names, 20)}."
            diagnostics.append(Diagnostic(DiagnosticKind.RARE_LABEL, message))
    return diagnostics


def find_time_leaks(plan: FoldColumnPlan, times: TimeAxis, intervals: LabelIntervals | None) -> list[Diagnostic]:
    """Count the rows that leak in at least one split: later rows, simultaneous rows and overlapping labels."""
    is_later, is_simultaneous, is_overlapping = np.zeros((3, plan.row_count), dtype=bool)
    for fold_index in range(len(plan)):
        is_valid = plan.fold_indices == fold_index
        is_validated_code = np.bincount(times.codes[is_valid], minlength=len(times.values)) > 0
        is_later |= ~is_valid & (times.codes > is_validated_code.argmax())
        is_simultaneous |= ~is_valid & is_validated_code[times.codes]
        if intervals is not None:
            is_overlapping |= ~is_valid & intervals.find_overlaps(is_valid)
    name = format_value(times.name)
    return [
        Diagnostic(DiagnosticKind.LEAK, f"Leak: {format_count(is_leaking.sum(), 'training row')} {description}.")
        for is_leaking, description in (
            (is_later, f"after validation rows in {name} (look-ahead). Split with time={name} (--time in a magic)"),
            (is_simultaneous, f"at the same {name} as validation rows"),
            (is_overlapping, "with an interval from time to label_end that overlaps a validation fold's span"),
        )
        if is_leaking.any()
    ]
