"""Diagnose leaks, imbalance, rare labels and coverage in a set of folds.

The train-only rows count as one more partition: a group that is in both it and a fold is trained on and validated.
"""

from typing import Any

import numpy as np
import pandas as pd

from nbshake._balancing.objective import count_by_fold
from nbshake._diagnostics import Diagnostic, DiagnosticKind, format_count, format_value, format_values
from nbshake._folds.constraints import Combinations, FoldConstraints
from nbshake._folds.plan import FoldColumnPlan, SplitPlan

MAX_RELATIVE_DEVIATION = 0.25  # of a label's count in a fold from its expected count
_MAX_NAME_COUNT = 500


def _format_selected(names: list[Any], is_selected: np.ndarray) -> str:
    return format_values([names[index] for index in np.flatnonzero(is_selected)], _MAX_NAME_COUNT)


def _format_subject(count: Any, noun: str, singular_verb: str = "is", plural_verb: str = "are") -> str:
    return f"{format_count(count, noun)} {singular_verb if count == 1 else plural_verb}"


def diagnose_repeats(
    constraints: FoldConstraints, plan: SplitPlan, counts_by_repeat: list[np.ndarray]
) -> list[Diagnostic]:
    """Diagnose each repeat, and report repeats that are duplicates. A finding of only some repeats names them."""
    repeats_by_diagnostic: dict[Diagnostic, list[int]] = {}
    for repeat, (partition, counts) in enumerate(zip(plan.partitions, counts_by_repeat, strict=True)):
        for diagnostic in _diagnose_folds(constraints, partition, counts):
            repeats_by_diagnostic.setdefault(diagnostic, []).append(repeat)
    diagnostics = [
        diagnostic
        if len(repeats) >= plan.repeat_count
        else Diagnostic(diagnostic.kind, f"Repeat {format_values(repeats)}: {diagnostic.message}")
        for diagnostic, repeats in repeats_by_diagnostic.items()
    ]
    if plan.repeat_count > 1:
        # Renumbering by first appearance makes partitions equal that differ only in their labels.
        distinct_count = len({pd.factorize(one.fold_indices)[0].astype(np.int16).tobytes() for one in plan.partitions})
        if distinct_count < plan.repeat_count:
            message = (
                f"The {plan.repeat_count} repeats have only {format_count(distinct_count, 'distinct partition')}, "
                "since the constraints admit few balanced ones. The duplicates train on the same rows."
            )
            diagnostics.insert(0, Diagnostic(DiagnosticKind.DUPLICATE_REPEAT, message))
    return diagnostics


def _diagnose_folds(
    constraints: FoldConstraints, plan: FoldColumnPlan, partition_counts: np.ndarray
) -> list[Diagnostic]:
    """Diagnose coverage, oversized groups and rare labels.

    `partition_counts` has shape (label_count, n_splits + 1); its last column counts the train-only rows.
    """
    counts = partition_counts[:, :-1]
    totals = counts.sum(axis=1)
    is_in_train_only = partition_counts[:, -1] > 0
    n_splits = len(plan)
    diagnostics: list[Diagnostic] = []
    spread_diagnostics: list[Diagnostic] = []
    if constraints.combinations is not None:
        diagnostics, spread_diagnostics = _check_coverage(constraints.combinations, plan)
    if constraints.units is not None:
        diagnostics += _find_oversized_groups(constraints, constraints.units, plan)
    diagnostics += constraints.labels.diagnostics
    for is_affected, verbs, description in (
        ((totals == 0) & ~is_in_train_only, ("is", "are"), "never true"),
        ((totals == 0) & is_in_train_only, ("is", "are"), "only in rows of fold -1, so never validated"),
        ((totals > 0) & (totals < n_splits), ("has", "have"), f"too few rows to be in all {n_splits} folds"),
        ((totals >= n_splits) & (counts == 0).any(axis=1), ("is", "are"), "absent from some fold"),
    ):
        if is_affected.any():
            subject = _format_subject(is_affected.sum(), "label", *verbs)
            message = f"{subject} {description}: {_format_selected(constraints.labels.names, is_affected)}."
            diagnostics.append(Diagnostic(DiagnosticKind.RARE_LABEL, message))
    return diagnostics + spread_diagnostics


def _find_oversized_groups(constraints: FoldConstraints, units: np.ndarray, plan: FoldColumnPlan) -> list[Diagnostic]:
    unit_sizes = np.bincount(units[plan.validated_rows])
    row_count = unit_sizes.sum()
    diagnostics = []
    for unit in np.flatnonzero(unit_sizes > -(-row_count // len(plan))):
        row_index = np.argmax(units == unit)
        keys = [
            f"{name} {format_value(column.values[column.codes[row_index]])}"
            for name, column in zip(constraints.group_names, constraints.groups, strict=True)
            if column.codes[row_index] >= 0
        ]
        if not keys and constraints.combinations is not None:
            keys = [constraints.combinations.format_name(constraints.combinations.codes[row_index])]
        message = (
            f"The group with {', '.join(keys)} holds {unit_sizes[unit]:,} rows, {unit_sizes[unit] / row_count:.0%} "
            "of the data. That is more than the mean fold size, so the folds differ in size."
        )
        diagnostics.append(Diagnostic(DiagnosticKind.IMBALANCE, message))
    return diagnostics


def find_partitions_by_value(combinations: Combinations, plan: FoldColumnPlan) -> np.ndarray:
    """Return a mask of shape (value_count, n_splits + 1): whether each value occurs in each partition."""
    partition_count = len(plan) + 1
    cell_indices = np.flatnonzero(np.bincount(combinations.codes * partition_count + plan.partition_indices))
    combination_codes, partitions = np.divmod(cell_indices, partition_count)
    return count_by_fold(combinations.value_labels.matrix[combination_codes], partitions, partition_count) > 0


def _check_coverage(combinations: Combinations, plan: FoldColumnPlan) -> tuple[list[Diagnostic], list[Diagnostic]]:
    """Return the diagnostics for values that are in one fold only, and those for spread combinations."""
    names = combinations.value_labels.names
    is_present = find_partitions_by_value(combinations, plan)
    coverage_diagnostics, spread_diagnostics = [], []
    if (is_uncovered := (is_present.sum(axis=1) < 2) & ~is_present[:, -1]).any():
        message = (
            f"{_format_subject(is_uncovered.sum(), 'value')} not covered: each is in one fold only, so "
            f"training lacks it when that fold is validated: {_format_selected(names, is_uncovered)}."
        )
        coverage_diagnostics.append(Diagnostic(DiagnosticKind.COVERAGE, message))
    is_split = _find_split_codes(combinations.codes, plan.fold_indices, len(combinations.is_spread))
    spread_codes = np.flatnonzero(combinations.is_spread & is_split)
    if len(spread_codes):
        is_in_spread = combinations.value_labels.matrix[spread_codes].sum(axis=0) > 0
        singletons = [names[index] for index in np.flatnonzero(combinations.is_singleton & np.ravel(is_in_spread))]
        remainder = f" and {len(singletons) - _MAX_NAME_COUNT:,} more" if len(singletons) > _MAX_NAME_COUNT else ""
        message = (
            f"{_format_subject(len(spread_codes), 'combination')} spread by row over the folds, so that training has "
            f"the values that occur in no other: {', '.join(singletons[:_MAX_NAME_COUNT])}{remainder}."
        )
        spread_diagnostics.append(Diagnostic(DiagnosticKind.SPREAD_COMBINATION, message))
    return coverage_diagnostics, spread_diagnostics


def _find_split_codes(codes: np.ndarray, fold_indices: np.ndarray, code_count: int) -> np.ndarray:
    """Return a mask of the codes whose rows have more than one fold index."""
    last_fold = np.zeros(code_count + 1, dtype=fold_indices.dtype)
    last_fold[codes] = fold_indices
    return np.bincount(codes[(last_fold[codes] != fold_indices) & (codes >= 0)], minlength=code_count) > 0


def find_leaks(constraints: FoldConstraints, plan: FoldColumnPlan) -> list[Diagnostic]:
    """Report groups and combinations that are in both the training and the validation rows of a split."""
    diagnostics = []
    note = "" if plan.validated_rows.all() else " (counting -1, which every fold trains on)"
    for name, column in zip(constraints.group_names, constraints.groups, strict=True):
        if (is_split := _find_split_codes(column.codes, plan.fold_indices, len(column.values))).any():
            affected_rows = format_count(np.append(is_split, False)[column.codes].sum(), "row")
            message = (
                f"Leak: {format_count(is_split.sum(), 'group')} of {format_value(name)} ({affected_rows}) "
                f"{'is' if is_split.sum() == 1 else 'are'} in more than one fold{note}: "
                f"{_format_selected(column.values, is_split)}."
            )
            diagnostics.append(Diagnostic(DiagnosticKind.LEAK, message))
    if (combinations := constraints.combinations) is not None:
        is_split = _find_split_codes(combinations.codes, plan.fold_indices, len(combinations.is_spread))
        if len(codes := np.flatnonzero(is_split & ~combinations.is_spread)):
            message = (
                f"Leak: {_format_subject(len(codes), 'combination')} in more than one of the {len(plan)} "
                f"folds{note}, such as {', '.join(map(combinations.format_name, codes[:3]))}."
            )
            diagnostics.append(Diagnostic(DiagnosticKind.LEAK, message))
    return diagnostics


def compute_count_tolerances(expected_counts: np.ndarray) -> np.ndarray:
    """Return the largest deviations from `expected_counts` at which a label still counts as even."""
    return np.maximum(2, MAX_RELATIVE_DEVIATION * expected_counts)


def find_imbalance(counts: pd.DataFrame, sizes: pd.Series) -> list[Diagnostic]:
    """Report fold sizes and label counts that deviate more than any stratified split would."""
    diagnostics = []
    if sizes.max() - sizes.min() > max(2, 0.2 * sizes.mean()):
        message = f"The folds differ in size, from {sizes.min():,} to {sizes.max():,} rows."
        diagnostics.append(Diagnostic(DiagnosticKind.IMBALANCE, message))
    expected_counts = counts.to_numpy().mean(axis=1, keepdims=True)
    is_uneven = (np.abs(counts.to_numpy() - expected_counts) > compute_count_tolerances(expected_counts)).any(axis=1)
    if is_uneven.any():
        message = (
            f"{_format_subject(is_uneven.sum(), 'label')} over 25% from the expected count in some fold: "
            f"{_format_selected(counts.index.tolist(), is_uneven)}."
        )
        diagnostics.append(Diagnostic(DiagnosticKind.IMBALANCE, message))
    return diagnostics
