"""The part of a `Shakeup`'s report on how `mix` or `shift` changes the CV scores."""

import numpy as np
import pandas as pd

from nbshake._shakeup.result import Shakeup

_MAX_NAMED_MODEL_COUNT = 3


def describe_reweighting(result: Shakeup, score_format: str) -> dict[str, str]:
    """Return text by heading, which is empty if the boards are not reweighted."""
    if result.reweighted_cv is None:
        return {}
    gains = result.sign * (result.reweighted_cv - result.cv)
    gains = gains[np.isfinite(gains)]
    if gains.empty:
        return {}
    mean_gain = gains.mean()
    change = "the same"
    if _is_visible(mean_gain, score_format):
        change = f"{abs(mean_gain):{score_format}} {'better' if mean_gain > 0 else 'worse'}"
    summary = f"In the test set's proportions, CV is {change}"
    if len(gains) == 1:
        return {"What does reweighting change?": f"{summary}."}
    sentences = [f"{summary} on average.", _format_relative_gains(gains - mean_gain, score_format)]
    leader, reweighted_leader = ((result.sign * cv).idxmax() for cv in (result.cv, result.reweighted_cv))
    if leader != reweighted_leader:
        sentences.append(f"The best CV passes from {leader} to {reweighted_leader}.")
    return {"Which models gain and lose?": " ".join(sentences)}


def _format_relative_gains(gains: pd.Series, score_format: str) -> str:
    """`gains` is each model's improvement minus the mean improvement."""
    clauses = []
    for verb, amounts in (("gains", gains), ("loses", -gains)):
        clauses += [
            f"{name} {verb} {amount:{score_format}}"
            for name, amount in amounts[amounts > 0].nlargest(_MAX_NAMED_MODEL_COUNT).items()
            if _is_visible(amount, score_format)
        ]
    return f"Against that average, {', '.join(clauses)}." if clauses else "All models change alike."


def _is_visible(amount: float, score_format: str) -> bool:
    return format(abs(amount), score_format) != format(0.0, score_format)
