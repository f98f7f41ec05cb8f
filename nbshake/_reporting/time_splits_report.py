"""The report of `Folds` that are split by time. Balance is described, since no row can move to improve it."""

import pandas as pd

from nbshake._diagnostics import format_value
from nbshake._folds.result import Folds
from nbshake._folds.time_plan import TimePlan
from nbshake._reporting.report import MAX_TABLE_FOLDS
from nbshake._reporting.time_scale import format_times

TIMELINE_TOOLTIPS = {
    "Validation from": "The first time value of the validation block.",
    "Validation to": "The last time value of the validation block.",
    "Validation rows": "The rows that the split is scored on.",
    "Training rows": "The rows that the split trains on.",
    "Gap rows": "The rows beside the validation block that the gap leaves out of training.",
    "Purged rows": "The rows left out of training because their label interval or group overlaps the block.",
}


def format_guarantee(result: Folds, plan: TimePlan) -> str:
    clauses = ["No look-ahead leak: each split trains only on rows before its validation block"]
    if plan.scheme == "purged":
        clauses = ["Each split trains on both sides of its validation block, later rows included"]
    if plan.has_label_intervals:
        clauses.append("no training row's label interval overlaps the block's")
    if len(result.groups):
        clauses.append("no group is in both training and validation")
    return "; ".join(clauses) + "."


def build_timeline_table(timeline: pd.DataFrame) -> pd.DataFrame:
    """Tabulate each split's validation period and its rows by role, with a column per fold."""
    validation = timeline[timeline["role"] == "validation"]
    times = format_times(pd.Index(validation["start"]).append(pd.Index(validation["end"])))
    rows = {"Validation from": times[: len(validation)], "Validation to": times[len(validation) :]}
    row_counts = timeline.groupby(["role", "fold"])["rows"].sum().unstack(fill_value=0)
    for role in ("validation", "training", "gap", "purged"):
        if role in row_counts.index:
            rows[f"{role.capitalize()} rows"] = [f"{count:,}" for count in row_counts.loc[role]]
    return pd.DataFrame(rows, [f"fold {label}" for label in validation["fold"]]).T.iloc[:, :MAX_TABLE_FOLDS]


def build_time_details(result: Folds) -> dict[str, str]:
    details = {}
    if result.target_by_period is not None and not (means := result.target_by_period.dropna(axis=1, how="all")).empty:
        name = (means.max() - means.min()).idxmax()
        details["Balance:"] = (
            f"The mean of {format_value(name)} ranges from {means[name].min():.3g} to {means[name].max():.3g} over "
            f"{len(means)} periods. Time alone decides the splits; .counts has each block's labels."
        )
    details["To train:"] = (
        "One column cannot describe time splits. Keep the result, as in folds = %folds ..., and use %%folds folds "
        "or folds.split()."
    )
    return details
