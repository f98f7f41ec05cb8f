"""The report of `Folds`."""

import numpy as np
import pandas as pd

from nbshake._diagnostics import DiagnosticKind, format_count
from nbshake._folds.result import Folds
from nbshake._folds.time_plan import TimePlan
from nbshake._reporting.folds_verdict import format_leak_verdict, judge_balance
from nbshake._reporting.folds_view import get_group_noun, rank_labels_by_imbalance
from nbshake._reporting.report import MAX_TABLE_FOLDS, Report
from nbshake._reporting.time_splits_report import (
    TIMELINE_TOOLTIPS,
    build_time_details,
    build_timeline_table,
    format_guarantee,
)
from nbshake._typing import IntArray

_MAX_TABLE_LABELS = 6


def build_folds_report(result: Folds) -> Report:
    if isinstance(result.plan, TimePlan):
        return _build_time_splits_report(result, result.plan)
    sizes = result.sizes
    label_indices = rank_labels_by_imbalance(result.counts.to_numpy())[:_MAX_TABLE_LABELS]
    omissions = []
    if len(result.counts) > len(label_indices):
        order = "least even" if result.off else "most frequent"
        omissions.append(f"the {order} {len(label_indices)} of {len(result.counts):,} labels")
    if len(sizes) > MAX_TABLE_FOLDS:
        omissions.append(f"the first {MAX_TABLE_FOLDS} of {len(sizes):,} folds")
    balance = judge_balance(result)
    note_kinds = {DiagnosticKind.SPREAD_COMBINATION}
    if balance.is_acceptable or result.constraints.combinations is not None:
        note_kinds.add(DiagnosticKind.RARE_LABEL)
    table = _build_table(result, sizes, label_indices)
    return Report(
        headline=f"{format_leak_verdict(result)} {balance.headline}".strip(),
        subtitle=f"{_format_sizes(result, sizes)}. {balance.evidence}".strip(),
        table=table,
        tooltips=_build_tooltips(result, table),
        table_note=f"Showing {' and '.join(omissions)}; .counts has all." if omissions else "",
        details=_build_details(result),
        alerts=_list_messages(result, {DiagnosticKind.LEAK}),
        problems=_list_messages(result, set(DiagnosticKind) - note_kinds - {DiagnosticKind.LEAK}),
        notes=_list_messages(result, note_kinds),
        reading=result.reading,
    )


def _list_messages(result: Folds, kinds: set[DiagnosticKind]) -> list[str]:
    return [diagnostic.message for diagnostic in result.diagnostics if diagnostic.kind in kinds]


def _build_tooltips(result: Folds, table: pd.DataFrame) -> dict[str, str]:
    noun = get_group_noun(result)
    return {
        **dict.fromkeys(table.index, "The validation rows with this label. A fair share is the same in every fold."),
        **dict.fromkeys(table.columns, "The rows that this split validates."),
        "Rows": "The number of validation rows.",
        f"Whole {noun}s": f"The number of {noun}s whose rows are all in this fold.",
    }


def _build_time_splits_report(result: Folds, plan: TimePlan) -> Report:
    assert result.timeline is not None
    table_note = f"The first {MAX_TABLE_FOLDS} of {len(plan):,} splits; .timeline has all."
    table = build_timeline_table(result.timeline)
    return Report(
        headline=format_guarantee(result, plan),
        subtitle=f"{plan.description} of {_format_size_range(result.sizes)} rows.",
        table=table,
        tooltips=dict.fromkeys(table.columns, "One split: a validation block and its training rows.")
        | TIMELINE_TOOLTIPS,
        table_note=table_note if len(plan) > MAX_TABLE_FOLDS else "",
        details=build_time_details(result),
        problems=result.problems,
        reading=result.reading,
    )


def _format_size_range(sizes: pd.Series) -> str:
    return f"{sizes.min():,}" if sizes.min() == sizes.max() else f"{sizes.min():,} to {sizes.max():,}"


def _format_sizes(result: Folds, sizes: pd.Series) -> str:
    text = f"{result.plan.description} of {_format_size_range(sizes)} rows"
    if train_only_count := np.count_nonzero(~result.plan.validated_rows):
        text += f", and {format_count(train_only_count, 'row')} for training only"
    return text


def _build_table(result: Folds, sizes: pd.Series, label_indices: IntArray) -> pd.DataFrame:
    """Tabulate the rows, the unsplit groups and the labels at `label_indices`, with a column per fold."""
    named_counts = [("Rows", sizes.to_numpy())]
    if len(result.groups):
        fold_count = len(result.plan.labels)
        group_counts = np.concatenate(
            [
                np.bincount(indices[indices >= 0], minlength=fold_count)[:fold_count]
                for indices in result.group_partitions
            ]
        )
        named_counts.append((f"Whole {get_group_noun(result)}s", group_counts))
    label_counts = result.counts.to_numpy()
    named_counts += [(str(result.counts.index[index]), label_counts[index]) for index in label_indices]
    return pd.DataFrame(
        [[f"{count:,}" for count in counts[:MAX_TABLE_FOLDS]] for _, counts in named_counts],
        index=[name for name, _ in named_counts],
        columns=[
            f"fold {key}" if result.plan.repeat_count == 1 else f"repeat {key[0]} fold {key[1]}"
            for key in sizes.index[:MAX_TABLE_FOLDS]
        ],
    )


def _build_details(result: Folds) -> dict[str, str]:
    details = {}
    if len(coverage := result.coverage):
        details["Coverage:"] = (
            f"{(coverage > 1).sum():,} of {len(coverage):,} values are in two folds or more, so always in training."
        )
    if len(pair_counts := result.pairs.to_numpy()):
        deviations = np.abs(pair_counts - pair_counts.mean(axis=1, keepdims=True))
        details["Label pairs:"] = (
            f"The {len(pair_counts)} most frequent are on average {deviations.mean():.1f} rows "
            f"({deviations.sum() / pair_counts.sum():.1%}) from their fair share."
        )
    return details
