"""Public leaderboard scores as the user gives them: checked, and truncated to some decimals."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from nbshake._diagnostics import InputError, format_value
from nbshake._shakeup.score_scale import ScoreRange
from nbshake._typing import FloatArray, IntArray
from nbshake._validation import is_number

_MAX_DECIMALS = 12  # further digits are rounding noise
_MISPLACED_POINT_RATIO = 5.0


@dataclass(frozen=True)
class PublicScores:
    model_indices: IntArray
    values: FloatArray
    decimals: int

    @property
    def intervals(self) -> FloatArray:
        """Both ends of each score's range, of shape (2, score_count). Kaggle truncates toward 0."""
        steps = np.where(self.values < 0, -1, 1) * 10.0**-self.decimals
        return np.stack([self.values, self.values + steps])


def count_decimals(score: float) -> int:
    exponent = Decimal(repr(round(score, _MAX_DECIMALS))).normalize().as_tuple().exponent
    return max(-int(exponent), 0)


def read_public_score(name: Hashable, value: object, metric_name: str, score_range: ScoreRange) -> float:
    if not is_number(value):
        raise InputError(f"The public score of {format_value(name)} must be a number, not {format_value(value)}.")
    score = float(str(value) if isinstance(value, np.floating) else value)  # type: ignore[arg-type]
    low, high = score_range.limits
    if not low <= score <= high:
        hint = "Check the number."
        if low <= -score <= high:
            hint = "Drop its sign."
        elif low <= score / 100 <= high:
            hint = "Give it as a fraction, not in percent."
        raise InputError(
            f"The public score of {format_value(name)} is {score:g}, and {metric_name} lies between {low:g} and "
            f"{high:g}. {hint}"
        )
    return score


def check_decimals(scores: Mapping[Hashable, float], decimals: int) -> None:
    for name, score in scores.items():
        if count_decimals(score) > decimals:
            raise InputError(
                f"The public score of {format_value(name)}, {score!r}, has more than decimals={decimals} digits. Give "
                "the score as the leaderboard shows it, or leave decimals out."
            )


def check_magnitudes(names: list[Hashable], scores: FloatArray, cv_scores: FloatArray, board_stds: FloatArray) -> None:
    """Refuse a score that is a power of ten off the others, in a way that neither CV nor sampling noise explains."""
    is_comparable = (scores * cv_scores > 0) & (np.abs(cv_scores) > 4 * board_stds)
    indices = np.flatnonzero(is_comparable)
    if len(indices) < 2:
        return
    log_scores = np.log(np.abs(scores[indices]))
    log_ratios = np.log(scores[indices] / cv_scores[indices])
    typical = np.argsort(log_ratios)[(len(indices) - 1) // 2 : len(indices) // 2 + 1]
    reference = typical[np.abs(log_ratios[typical]).argmin()]
    excess = np.minimum(np.abs(log_ratios - log_ratios[reference]), np.abs(log_scores - log_scores[reference]))
    if excess.max() > np.log(_MISPLACED_POINT_RATIO):
        outlier, other = indices[excess.argmax()], indices[reference]
        raise InputError(
            f"The public score of {format_value(names[outlier])}, {scores[outlier]:g}, is a power of ten off that of "
            f"{format_value(names[other])}, {scores[other]:g}. Check its decimal point, or leave a broken submission "
            "out."
        )
