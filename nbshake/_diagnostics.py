"""The error for bad input, typed diagnostics, and the formatting that their messages share."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, SupportsInt


class InputError(ValueError):
    """Input that nbshake cannot use, or could read in two ways. The message names the cause and the fix.

    Examples
    --------
    >>> import nbshake
    >>> try:
    ...     nbshake.Metric("acu")
    ... except nbshake.InputError as error:
    ...     print("Did you mean 'auc'?" in str(error))
    True
    """

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines instead of a traceback."""
        return [f"InputError: {self}"]


class DiagnosticKind(Enum):
    LEAK = auto()  # training rows reveal validation rows
    UNCHECKED_LEAK = auto()  # nothing was given to check leaks against
    IMBALANCE = auto()  # fold sizes or label counts are uneven
    RARE_LABEL = auto()
    COVERAGE = auto()  # a value of a `compose` column is in one fold only
    SPREAD_COMBINATION = auto()
    DUPLICATE_REPEAT = auto()
    DATA_QUALITY = auto()  # missing values, near-duplicate labels, numbers stored as text
    UNDEFINED_SCORE = auto()
    SAMPLE_SIZE = auto()  # too little data for a calibrated interval
    DIVIDED_GROUPS = auto()  # inherited groups that could not be kept whole
    PUBLIC_OFFSET = auto()  # the public scores are far from CV
    FADING_LEAD = auto()  # the best model's lead shrinks over time
    DEFAULT_THRESHOLD = auto()  # another threshold scores far better than 0.5
    FITTED_MODEL = auto()  # a model was fitted to the rows that score it
    POOR_OVERLAP = auto()  # test rows with no similar training rows
    UNSEEN_CATEGORY = auto()
    CONSTANT_FEATURE = auto()
    AVERAGED_SHIFT = auto()  # weights per group omit most of a shift
    INTERRUPTED = auto()


@dataclass(frozen=True)
class Diagnostic:
    """One entry of a result's `problems`. Code branches on `kind`, never on `message`."""

    kind: DiagnosticKind
    message: str


def format_value(value: object) -> str:
    """Format a value as the user typed it: text in quotes, nothing escaped, truncated if very long."""
    text = str(value)
    if len(text) > 80:
        text = text[:77] + "..."
    return f"'{text}'" if isinstance(value, str) else text


def format_values(values: Sequence[Any], max_count: int = 6) -> str:
    remainder = f" and {len(values) - max_count:,} more" if len(values) > max_count else ""
    return ", ".join(format_value(value) for value in values[:max_count]) + remainder


def format_count(count: SupportsInt, noun: str) -> str:
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{int(count):,} {noun if count == 1 else plural}"


def format_suggestion(name: object, choices: Iterable[Any]) -> str:
    """Return a sentence with the choice nearest to a mistyped name, or else with the first few choices."""
    choice_by_key = {str(choice).casefold(): choice for choice in choices}
    if matches := difflib.get_close_matches(str(name).casefold()[:200], choice_by_key, n=1):
        return f"Did you mean {format_value(choice_by_key[matches[0]])}?"
    return f"Choose from {format_values(list(choice_by_key.values()), 12)}." if choice_by_key else ""
