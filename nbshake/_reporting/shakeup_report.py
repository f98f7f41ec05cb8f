"""The report of a `Shakeup`."""

import numpy as np
import pandas as pd

from nbshake._diagnostics import DiagnosticKind, format_values
from nbshake._reporting.report import MAX_TABLE_ENTRIES, Report
from nbshake._reporting.reweighting_report import describe_reweighting
from nbshake._reporting.shakeup_view import choose_score_format, find_picks, rank_distinct_models, select_models
from nbshake._shakeup.decisions import compute_pick_gains
from nbshake._shakeup.result import Shakeup

_TOSS_UP_GAIN_RATIO = 0.85  # the gains' Monte Carlo error is about 10%
_DISAGREEMENT_Z = 3.0
_TOOLTIPS = {
    "Model": "Best first, by expected private score, or for a partition by CV. A square marks a drawn model.",
    "Submit": "The two models whose better private score is expected to be best.",
    "Chance of winning": "The share of runs in which this model has the best private score.",
    "Expected private": "The mean private score over the runs, with the luck of selection removed.",
    "90% range": "The private score should be in this range 9 times in 10.",
    "Rough range": "The central 90% of the runs. The private score may be outside it more often; see the warning.",
    "CV": "The score of the out-of-fold predictions on all rows.",
    "Reweighted CV": "The CV score with the rows weighted to the test set's proportions.",
    "Public score": "The real leaderboard score that you entered.",
    "Public-private gap": "The standard deviation of the private score minus the public score.",
}


def build_shakeup_report(result: Shakeup) -> Report:
    score_format = choose_score_format(result)
    seen_indices = [index for index, name in enumerate(result.models) if name in result.seen]
    top_summary = result.summary().iloc[select_models(result, MAX_TABLE_ENTRIES, seen_indices)]
    table_note = ""
    if len(result.models) > len(top_summary):
        table_note = f"Showing {len(top_summary)} of {len(result.models)} models; .summary() has all."
    can_compare_models = len(result.models) > 1 and top_summary["gap_sd"].notna().any()
    fading_messages = [item.message for item in result.diagnostics if item.kind is DiagnosticKind.FADING_LEAD]
    details = _build_details(result, score_format) if can_compare_models else {}
    return Report(
        headline=" ".join([_format_headline(result, score_format), *fading_messages]),
        subtitle=_format_conditions(result),
        table=_build_table(result, top_summary, score_format),
        tooltips=_TOOLTIPS,
        table_note=table_note,
        details=describe_reweighting(result, score_format) | details,
        problems=[problem for problem in result.problems if problem not in fading_messages],
        reading=result.reading,
    )


def _format_probability(probability: float) -> str:
    """Format a percentage, but never 0% or 100%, which a finite number of runs cannot establish."""
    if np.isnan(probability):
        return "n/a"
    if probability < 0.005:
        return "<1%"
    return ">99%" if probability >= 0.995 else f"{probability:.0%}"


def _build_table(result: Shakeup, summary: pd.DataFrame, score_format: str) -> pd.DataFrame:
    scores = summary.map(lambda score: "n/a" if np.isnan(score) else format(score, score_format))
    columns: dict[str, pd.Series | list[str]] = {}
    if len(result.models) > 2 and (picks := [result.models[index] for index in find_picks(result)]):
        columns["Submit"] = [f"pick {picks.index(name) + 1}" if name in picks else "" for name in summary.index]
    if result.method == "forecast":
        if len(result.models) > 1:
            columns["Chance of winning"] = summary["p_win"].map(_format_probability)
        columns["Expected private"] = scores["private"]
        columns["Rough range" if result.rough else "90% range"] = scores["low"] + " to " + scores["high"]
    columns["CV"] = scores["cv"]
    if "reweighted_cv" in scores:
        columns["Reweighted CV"] = scores["reweighted_cv"]
    if result.seen:
        columns["Public score"] = [str(result.seen.get(name, "")) for name in summary.index]
    columns["Public-private gap"] = scores["gap_sd"]
    return pd.DataFrame({header: list(cells) for header, cells in columns.items()}, summary.index.rename("Model"))


def _format_board_sizes(result: Shakeup) -> str:
    sizes = f"{result.sizes[0]:,} public and {result.sizes[1]:,} private rows"
    return sizes if result.by_period is None else f"{sizes} from later periods"


def _format_conditions(result: Shakeup) -> str:
    """State what a forecast assumes. The headline of a partition states that itself."""
    if result.method == "partition":
        return ""
    return f"With {_format_board_sizes(result)}{' and the public scores seen' if result.seen else ''}."


def _format_headline(result: Shakeup, score_format: str) -> str:
    summary = result.summary()
    metric = result.metric
    sizes = _format_board_sizes(result)
    if summary["gap_sd"].isna().all():
        return f"With {sizes}, too few runs have a defined {metric} to say how far it moves."
    if result.method == "partition":
        low, high = (format(gap_sd, score_format) for gap_sd in summary["gap_sd"].agg(["min", "max"]))
        gap_range = low if low == high else f"{low} to {high}"
        return f"Divided into {sizes}, {metric} differs between the boards by {gap_range} (standard deviation)."
    winner_index = int(summary["p_win"].to_numpy().argmax())
    winner = summary.iloc[winner_index]
    subject = str(result.models[winner_index])
    if len(summary) > 1:
        subject += f" is the likeliest winner ({_format_probability(winner['p_win'])}) and"
    interval_label = "very roughly" if result.rough else "90%:"
    return (
        f"{subject} should get a private {metric} of {winner['private']:{score_format}} "
        f"({interval_label} {winner['low']:{score_format}} to {winner['high']:{score_format}})."
    )


def _build_details(result: Shakeup, score_format: str) -> dict[str, str]:
    """Answer the decision questions, by question. `result` has at least two models."""
    first, second = (result.models[index] for index in rank_distinct_models(result)[:2])
    comparison = result.compare(first, second)
    margin_details = {
        "When is a public lead real?": (
            f"Between {first} and {second}, a lead of {result.margin(first, second):{score_format}} holds in private "
            f"9 times in 10. The boards disagree in {_format_probability(comparison['p_flip'])} of runs."
        )
    }
    if result.method == "partition":
        return margin_details
    details = {}
    if len(result.models) > 2:
        details["Which two to submit?"] = _explain_picks(result, score_format)
    if result.seen:
        details["Trust CV or the leaderboard?"] = _explain_public_weight(result)
    details[f"Is {first} better than {second}?"] = (
        f"{_format_probability(comparison['p_better'])} likely. The difference should be "
        f"{comparison['diff']:+z{score_format}} "
        f"({comparison['low']:+z{score_format}} to {comparison['high']:+z{score_format}})."
    )
    details |= margin_details
    details["How much of the best CV is luck?"] = _format_selection_bias(result, score_format)
    details["How big is the shake-up?"] = (
        f"A model moves {result.rank_change().mean():.2g} places on average: a shake-up of {result.shake:.3f}."
    )
    return details


def _explain_picks(result: Shakeup, score_format: str) -> str:
    """Say what the second pick adds, and whether another model would add about as much."""
    first, second = result.pick(2)
    first_index, second_index = result.models.index(first), result.models.index(second)
    gains = compute_pick_gains(result.sign * result.adjusted_scores[1], first_index)
    win_probability = result.compare(second, first)["p_better"]
    if win_probability < 0.005 or gains[second_index] == 0:
        return f"{first} and {second}. No model is likely to beat {first}, so the second pick hardly matters."
    role = "is the next best"
    if (runner_up := next(index for index in rank_distinct_models(result) if index != first_index)) != second_index:
        role = f"is a better hedge than {result.models[runner_up]}, since it differs more from {first}"
    explanation = (
        f"{first} and {second}. {second} {role}: it beats {first} in {_format_probability(win_probability)} of runs, "
        f"and improves the better score of the two by {gains[second_index]:{score_format}}."
    )
    alternative = max(
        (index for index in range(len(gains)) if index not in (first_index, second_index)), key=gains.item
    )
    if gains[alternative] >= _TOSS_UP_GAIN_RATIO * gains[second_index]:
        explanation += f" It is a toss-up with {result.models[alternative]}."
    return explanation


def _explain_public_weight(result: Shakeup) -> str:
    weights = f"The leaderboard gets {result.public_weight:.0%} of the weight and CV {1 - result.public_weight:.0%}"
    if len(result.seen) == 1:
        return f"{weights}, in the level. It takes two public scores to move ranks."
    z_scores = result.disagreement
    outliers = z_scores[z_scores.abs() > _DISAGREEMENT_Z].sort_values(key=abs, ascending=False)
    if outliers.empty:
        return f"{weights}. No model's public score disagrees with its CV."
    clauses = [
        f"{direction} in public than CV suggests: {format_values(list(names))}."
        for direction, names in (("Better", outliers.index[outliers > 0]), ("Worse", outliers.index[outliers < 0]))
        if len(names)
    ]
    return " ".join([f"{weights}.", *clauses])


def _format_selection_bias(result: Shakeup, score_format: str) -> str:
    """Describe how the expected private score of the model with the best CV score differs from that score."""
    cv = result.cv if result.reweighted_cv is None else result.reweighted_cv
    cv_name = "CV" if result.reweighted_cv is None else "reweighted CV"
    best_index = int(np.argmax(np.nan_to_num(result.sign * cv.to_numpy(), nan=-np.inf)))
    bias = result.luck().iloc[best_index]
    best_summary = result.summary().iloc[best_index]
    monte_carlo_error = (best_summary["high"] - best_summary["low"]) / np.sqrt(result.runs)
    if abs(bias) <= monte_carlo_error:
        comparison = "about the same in private as"
    else:
        comparison = f"{abs(bias):{score_format}} {'worse' if bias > 0 else 'better'} in private than"
    offset_clause = ", counting the public scores' offset" if result.seen else ""
    return f"{result.models[best_index]} should score {comparison} in {cv_name}{offset_clause}."
