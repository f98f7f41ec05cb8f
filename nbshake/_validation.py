"""The documented size limits, and validation of scalar arguments."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

from nbshake._diagnostics import InputError, format_suggestion, format_value

SCHEMES = ("forward", "purged")
ENGINES = ("balanced", "iterstrat")
METHODS = ("forecast", "partition")
LIMITS = {
    "rows": 50_000_000,
    "rows to score": 20_000_000,
    "labels": 100_000,
    "folds": 1_000,
    "labels x folds": 20_000_000,
    "rows x labels": 1_000_000_000,
    "models": 1_000,
    "values to blend": 500_000_000,
    "rows x features": 500_000_000,
    "runs": 1_000_000,
    "runs x models": 20_000_000,
    "leaderboard rows": 100_000_000,
}


def check_limit(limit_name: str, count: int, hint: str) -> None:
    """Raise `InputError`, ending with `hint`, if `count` exceeds `LIMITS[limit_name]`."""
    if count > LIMITS[limit_name]:
        raise InputError(f"{count:,} {limit_name} exceeds the limit of {LIMITS[limit_name]:,}. {hint}")


def is_number(value: Any) -> bool:
    """Return whether `value` is a finite real number within the range of a float. Booleans are not."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return False
    return abs(int(value)) < 10**300 if isinstance(value, numbers.Integral) else math.isfinite(value)


def validate_integer(name: str, value: Any, minimum: int) -> int:
    if not is_number(value) or value != int(value) or value < minimum:
        raise InputError(f"{name} must be an integer, {minimum} or more, not {format_value(value)}.")
    return int(value)


def validate_seed(value: Any) -> int:
    seed = validate_integer("seed", value, 0)
    if seed >= 2**32:
        raise InputError(f"seed must be below 2**32, not {seed}.")
    return seed


def validate_choice(name: str, value: Any, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value.lower() not in choices:
        raise InputError(f"There is no {name} {format_value(value)}. {format_suggestion(value, choices)}")
    return value.lower()
