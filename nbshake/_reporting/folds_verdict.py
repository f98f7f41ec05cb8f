"""Judges `Folds`: whether they leak, and whether their imbalance is unavoidable."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from nbshake._diagnostics import DiagnosticKind, format_count
from nbshake._folds.diagnostics import MAX_RELATIVE_DEVIATION, compute_count_tolerances
from nbshake._folds.result import Folds
from nbshake._reporting.folds_view import get_group_noun
from nbshake._typing import FloatArray, IntArray


class BalanceVerdict(NamedTuple):
    headline: str
    evidence: str
    is_acceptable: bool  # whether every label is even, or provably cannot be


def has_leak(result: Folds) -> bool:
    return any(diagnostic.kind is DiagnosticKind.LEAK for diagnostic in result.diagnostics)


def format_leak_verdict(result: Folds) -> str:
    if has_leak(result):
        return "Validation scores will be too good: the folds LEAK."
    if len(result.groups):
        unsplit_count = np.count_nonzero((result.group_partitions >= 0).all(axis=0))
        verb = "stays" if unsplit_count == 1 else "stay"
        return f"No leak: {format_count(unsplit_count, get_group_noun(result))} {verb} whole."
    if result.is_leak_check_skipped:
        return "No group was given, so leaks were not checked."
    if result.times is not None:
        return "No leak in time: no fold trains on later rows."
    return "No leak, if the rows are independent as declared."


def judge_balance(result: Folds) -> BalanceVerdict:
    """Count the labels that are uneven in some fold, and those among them that no partition could make even."""
    counts = result.counts.to_numpy()
    if not len(counts):
        return BalanceVerdict("", "", True)
    subject = "The label" if len(counts) == 1 else f"Each of {len(counts):,} labels"
    if not result.off:
        evidence = f"{subject} is within one row of its fair share in every fold."
        return BalanceVerdict("Balance is the best possible.", evidence, True)
    expected_counts = counts.mean(axis=1)
    deviations = np.abs(counts - expected_counts[:, None]).max(axis=1)
    tolerances = compute_count_tolerances(expected_counts)
    uneven_indices = np.flatnonzero(deviations > tolerances)
    if not len(uneven_indices):
        large_deviations = deviations[deviations > 2] / expected_counts[deviations > 2]
        limit = f"{np.ceil(100 * large_deviations.max()):.0f}% or 2 rows" if len(large_deviations) else "2 rows"
        return BalanceVerdict("Balance is good.", f"{subject} is within {limit} of its fair share in every fold.", True)
    forced_count = np.count_nonzero(compute_min_deviations(result, uneven_indices) > tolerances[uneven_indices])
    evidence = (
        f"In some fold, {len(uneven_indices):,} of {format_count(len(counts), 'label')} "
        f"{'is' if len(uneven_indices) == 1 else 'are'} over {MAX_RELATIVE_DEVIATION:.0%} from a fair share."
    )
    if forced_count:
        opening = "That is so" if forced_count == len(uneven_indices) else f"For {forced_count:,}, that is so"
        evidence += f" {opening} in any folds of whole {get_group_noun(result)}s."
    if forced_count == len(uneven_indices):
        return BalanceVerdict("The imbalance is unavoidable.", evidence, True)
    if 2 * forced_count > len(uneven_indices):
        return BalanceVerdict("Most of the imbalance is unavoidable.", evidence, False)
    if result.constraints.units is None:
        return BalanceVerdict("The imbalance is avoidable by stratifying.", evidence, False)
    return BalanceVerdict("The imbalance may be avoidable.", evidence, False)


def compute_min_deviations(result: Folds, label_indices: IntArray) -> FloatArray:
    """Return a lower bound on each label's largest deviation from its expected count, over all partitions of the units.

    Some fold holds the label's largest unit. And the j largest units are in at most j folds, so one of the other
    n_splits - j folds holds at most that share of the remaining rows.
    """
    units = result.constraints.units
    if units is None:
        return np.zeros(len(label_indices))
    n_splits = len(result.plan.labels)
    rows = np.flatnonzero(result.plan.validated_rows)
    membership = sparse.csr_array((np.ones(len(rows)), (units[rows], rows)), shape=(units.max() + 1, len(units)))
    unit_counts = sparse.csc_array(membership @ result.constraints.labels.matrix[:, label_indices])
    bounds = []
    for counts in np.split(unit_counts.data, unit_counts.indptr[1:-1]):
        largest_counts = np.sort(counts)[::-1][: max(n_splits - 1, 1)]
        other_fold_counts = np.maximum(n_splits - np.arange(1, len(largest_counts) + 1), 1)
        smallest_fold_count = ((counts.sum() - largest_counts.cumsum()) // other_fold_counts).min()
        expected_count = counts.sum() / n_splits
        bounds.append(max(largest_counts[0] - expected_count, expected_count - smallest_fold_count))
    return np.array(bounds)
