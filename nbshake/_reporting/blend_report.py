"""The report of a `Blend`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from nbshake._ensemble.result import Blend
from nbshake._ensemble.summary import BEST_SINGLE, BLEND, PLAIN_MEAN
from nbshake._reporting.blend_view import rank_by_weight
from nbshake._reporting.chart_data import count_decimals
from nbshake._reporting.report import Report

_MAX_DECIMALS = 6  # beyond those of the scores' first significant digit
_COLUMNS = {  # the header and the tooltip of each column of `Blend.summary`
    "fitted": ("On these rows", "The score on the rows that were used for fitting, which is optimistic."),
    "expected": ("On new rows", "The score to expect on new rows, with the optimism of fitting removed."),
    "gain": ("Blend's gain", "How much better the blend should score than this alternative, on new rows."),
    "noise": ("Noise", "The sampling error of the gain (95%, one-sided). A smaller gain may be luck."),
}


def build_blend_report(result: Blend) -> Report:
    summary = result.summary()
    score_format = _choose_score_format(summary)
    has_alternatives = len(result.weights) > 1
    if not has_alternatives:
        summary = summary.loc[[BLEND], ["fitted", "expected"]]
    table = summary.map(lambda value: "" if np.isnan(value) else format(value, score_format)).rename(
        index={BLEND: "Blend", BEST_SINGLE: f"Best single model: {result.best_model}", PLAIN_MEAN: "Plain mean"},
        columns={name: header for name, (header, _) in _COLUMNS.items()},
    )
    details = {"Weights:": _format_weights(result)} if has_alternatives else {}
    if result.threshold is not None:
        details["Threshold:"] = f"{_format_threshold(result.threshold)}."
    if result.uses_ranks:
        details["Ranks are blended,"] = "since the models' scales differ. The plain mean is of ranks too."
    has_own_thresholds = has_alternatives and result.threshold is not None
    return Report(
        headline=_format_headline(result, score_format),
        table=table,
        tooltips=dict(_COLUMNS.values()),
        table_note="Each row has its own fitted threshold." if has_own_thresholds else "",
        details=details,
        problems=[],  # the headline and the table already state `result.problems`
        reading=result.reading,
    )


def _choose_score_format(summary: pd.DataFrame) -> str:
    """Return a format spec for four significant digits of the scores, and at least one of the smaller noise.

    A gain that exceeds its noise also does so after rounding, so that the table agrees with the headline.
    """
    leading_decimals = count_decimals(summary["fitted"].abs().max())
    decimals = count_decimals(summary["fitted"].abs().max() / 1000)
    visible_noise = summary["noise"][summary["noise"] > 10.0 ** -(leading_decimals + _MAX_DECIMALS)]
    if len(visible_noise):
        decimals = max(decimals, count_decimals(visible_noise.min()))
    clear_gains = summary[summary["gain"] > summary["noise"]]
    for gain, noise in clear_gains[["gain", "noise"]].to_numpy().tolist():
        while decimals < leading_decimals + _MAX_DECIMALS and round(gain, decimals) == round(noise, decimals):
            decimals += 1
    return f"z,.{decimals}f"


def _format_headline(result: Blend, score_format: str) -> str:
    expectation = f"Expect {result.metric} {result.score:{score_format}} on new rows"
    if len(result.weights) == 1:
        fitted_part = "nothing is fitted" if result.threshold is None else "only its threshold is fitted"
        return f"{expectation}. With one model, {fitted_part}."
    summary = result.summary()
    is_clear_gain = summary["gain"] > summary["noise"]
    best_model = result.best_model
    is_clear_loss = summary["gain"] < -summary["noise"]
    if not is_clear_gain[BEST_SINGLE]:
        comparison = "worse" if is_clear_loss[BEST_SINGLE] else "not clearly better"
        mean_clause = ", and worse than the plain mean" if is_clear_loss[PLAIN_MEAN] else ""
        return f"Blending does not pay: it is {comparison} than {best_model} alone{mean_clause}. {expectation}."
    gain = f"{expectation}, {summary.loc[BEST_SINGLE, 'gain']:{score_format}} better than {best_model} alone"
    if is_clear_loss[PLAIN_MEAN]:
        return f"Blending pays, but the plain mean is better than the fitted weights. {gain}."
    if not is_clear_gain[PLAIN_MEAN]:
        return f"Blending pays, but the fitted weights are not clearly better than the plain mean. {gain}."
    return f"Blending pays. {gain}."


def _format_weights(result: Blend) -> str:
    weights = result.weights.iloc[rank_by_weight(result)]
    listed = weights[weights != 0]
    text = ", ".join(f"{name} {weight:{'.3f' if abs(weight) >= 0.0005 else '.1g'}}" for name, weight in listed.items())
    if len(listed) == len(weights):
        return f"{text}."
    return f"{text}. {len(listed):,} of {len(weights):,} models have a weight."


def _format_threshold(threshold: object) -> str:
    if isinstance(threshold, Mapping | pd.Series):
        entries = [f"{label}={value:.4g}" for label, value in threshold.items()]
    else:
        entries = [f"{value:.4g}" for value in np.ravel(np.asarray(threshold))]
    return ", ".join(entries)
