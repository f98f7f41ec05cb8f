"""The report of a `Shift`."""

from nbshake._diagnostics import DiagnosticKind, format_count, format_value, format_values
from nbshake._reporting.report import Report
from nbshake._reporting.shift_view import SHOWN_FEATURE_COUNT
from nbshake._shift.result import Shift

_MAX_NAMED_FEATURE_COUNT = 3
_MAX_LISTED_CATEGORY_COUNT = 5000  # of all features together; limits the size of the saved notebook
_MIN_NAMED_DISTANCE = 0.03
_TOOLTIPS = {
    "Feature": "The columns of both frames, most shifted first.",
    "Distance": "How far the feature's test distribution is from its training distribution, from 0 to 1.",
}


def build_shift_report(result: Shift) -> Report:
    table_note = "Distance runs from 0 (the same distribution) to 1 (no overlap)."
    if len(result.features) > SHOWN_FEATURE_COUNT:
        table_note += f" The {SHOWN_FEATURE_COUNT} most shifted of {len(result.features):,}; .features has all."
    details = {}
    details["How many training rows resemble the test set?"] = _format_effective_rows(result)
    details["Only the features are compared:"] = "a change in the target for equal features stays invisible."
    problems = [item.message for item in result.diagnostics if item.kind is not DiagnosticKind.UNSEEN_CATEGORY]
    return Report(
        headline=_format_headline(result),
        table=result.features.iloc[:SHOWN_FEATURE_COUNT]
        .map("{:.2f}".format)
        .to_frame("Distance")
        .rename_axis("Feature"),
        tooltips=_TOOLTIPS,
        table_note=table_note,
        details=details,
        problems=problems,
        notes=_list_unseen_categories(result),
        notes_attribute="unseen_categories",
        reading=result.reading,
    )


def _format_headline(result: Shift) -> str:
    evidence = f"AUC {result.auc:.2f}, where 0.5 is chance"
    if not result.is_shifted:
        return (
            f"No shift was found: a classifier cannot clearly tell the test rows from the training rows ({evidence})."
        )
    distances = result.features
    leading = distances[distances >= max(distances.iloc[0] / 2, _MIN_NAMED_DISTANCE)]
    cause = "in no single feature"
    if len(leading):
        cause = f"most in {format_values(leading.index[:_MAX_NAMED_FEATURE_COUNT].tolist())}"
    has_poor_overlap = any(item.kind is DiagnosticKind.POOR_OVERLAP for item in result.diagnostics)
    degree = " too much for a forecast" if has_poor_overlap else ""
    return f"The test set differs from the training set{degree}, {cause} ({evidence})."


def _list_unseen_categories(result: Shift) -> list[str]:
    """Return a message per feature, with the largest share of test rows first."""
    items = sorted(result.unseen_categories.items(), key=lambda item: -item[1].sum())
    messages = []
    for name, shares in items:
        share = f"{shares.sum():.0%}" if shares.sum() >= 0.01 else "under 1%"
        values = format_values(shares.index.tolist(), max(_MAX_LISTED_CATEGORY_COUNT // len(items), 1))
        messages.append(
            f"{format_value(name)} has {format_count(len(shares), 'value')} only in the test set, "
            f"in {share} of its rows: {values}."
        )
    return messages


def _format_effective_rows(result: Shift) -> str:
    row_count = len(result.strata)
    if not result.is_shifted:
        return f"All {row_count:,}."
    return f"In effect {result.effective_row_count:,.0f} of {row_count:,}."
