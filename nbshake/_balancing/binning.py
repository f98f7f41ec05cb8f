"""Quantile bins for stratifying by an ordered column: numbers, datetimes or durations."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nbshake._data.encoding import EncodedColumn, is_numeric, to_numbers
from nbshake._diagnostics import InputError, format_value

MAX_CLASS_COUNT = 20_000
_FREQUENT_ROW_COUNT = 5
_SMALL_CLASS_COUNT = 50
_TEMPORAL_TYPES = ("date", "datetime", "datetime64", "time", "timedelta", "timedelta64", "period")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.+Z-]+)?")


@dataclass(frozen=True)
class BinnedColumn(EncodedColumn):
    """A quantile code per row. `numbers` holds the values, or their ranks for datetimes, with NaN where missing."""

    numbers: np.ndarray
    frequent: EncodedColumn | None  # repeated values that may be classes, so are balanced besides the quantiles


def bin_column(column: pd.Series, max_frequent_count: int) -> BinnedColumn | None:
    """Bin an ordered column by quantile. Return None if its values are classes."""
    if is_numeric(column):
        numbers = to_numbers(column, "stratify")
        times = None
    elif _is_temporal(column):
        numbers, times = _rank_times(column)
    else:
        return None

    def format_number(number: float, digits: int = 17) -> str:
        return f"{number:.{digits}g}" if times is None else str(times[int(number)])

    present_values = numbers[~np.isnan(numbers)]
    is_integer = bool((present_values == np.floor(present_values)).all())
    if is_integer and present_values.max(initial=-np.inf) < present_values.min(initial=np.inf) + _SMALL_CLASS_COUNT:
        return None  # avoids sorting an ordinary class column
    sorted_values = np.sort(present_values)
    run_starts = np.flatnonzero(np.append(True, sorted_values[1:] != sorted_values[:-1]))
    distinct_values = sorted_values[run_starts]
    row_counts = np.diff(run_starts, append=len(sorted_values))
    if is_integer and _are_classes(distinct_values, row_counts, may_be_codes=times is None):
        return None
    lower_bounds, names = _cut_quantiles(sorted_values, distinct_values, format_number)
    codes = np.where(np.isnan(numbers), -1, np.searchsorted(lower_bounds, numbers, side="right") - 1)
    if not is_integer:
        return BinnedColumn(codes, names, numbers, None)
    bin_by_value = np.searchsorted(lower_bounds, distinct_values, side="right") - 1
    shares_bin = np.bincount(bin_by_value)[bin_by_value] > 1
    candidates = np.flatnonzero(shares_bin & (row_counts >= _FREQUENT_ROW_COUNT))
    values = np.sort(
        distinct_values[candidates[np.argsort(-row_counts[candidates], kind="stable")[:max_frequent_count]]]
    )
    frequent = EncodedColumn(pd.Index(values).get_indexer(pd.Index(numbers)), list(map(format_number, values)))
    return BinnedColumn(codes, names, numbers, frequent if len(values) else None)


def _is_temporal(column: pd.Series) -> bool:
    if column.dtype.kind in "mM":
        return True
    inferred_type = pd.api.types.infer_dtype(column, skipna=True)
    if inferred_type == "string":
        return all(_ISO_DATE.fullmatch(text) for text in column.dropna())
    return inferred_type in _TEMPORAL_TYPES


def _rank_times(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Return each row's rank among the distinct times, and those times. A float cannot store nanoseconds exactly."""
    try:
        ranks, times = pd.factorize(column, sort=True)
    except TypeError:
        raise InputError(
            f"Column {format_value(column.name)} mixes times that cannot be ordered, such as values with and without "
            "a time zone. Convert it with pd.to_datetime(column, utc=True)."
        ) from None
    return np.where(ranks < 0, np.nan, ranks), times


def _are_classes(distinct_values: np.ndarray, row_counts: np.ndarray, *, may_be_codes: bool) -> bool:
    """Return whether the sorted integers are few, or are repeated and lack the sparse tail of counts and prices."""
    if len(distinct_values) <= _SMALL_CLASS_COUNT:
        return True
    if row_counts.mean() < _FREQUENT_ROW_COUNT or len(distinct_values) > MAX_CLASS_COUNT:
        return False
    is_dense = may_be_codes and len(distinct_values) >= 0.9 * np.ptp(distinct_values)
    if len(distinct_values) > 1000:
        return bool(is_dense and abs(distinct_values[0]) <= 1)
    return bool(is_dense or (row_counts < _FREQUENT_ROW_COUNT).mean() <= 0.1)


def _cut_quantiles(
    sorted_values: np.ndarray, distinct_values: np.ndarray, format_number: Callable[[float, int], str]
) -> tuple[np.ndarray, list[str]]:
    """Return the lower bound and the name of each of up to 20 quantile bins."""
    row_count = len(sorted_values)
    bin_count = min(max(row_count // 25, 2), 20)
    lower_bounds = distinct_values
    if len(lower_bounds) > bin_count:
        lower_bounds = np.unique(sorted_values[np.arange(bin_count) * row_count // bin_count])
        successors = sorted_values[
            np.minimum(np.searchsorted(sorted_values, lower_bounds, side="right"), row_count - 1)
        ]
        run_lengths = np.searchsorted(sorted_values, successors) - np.searchsorted(sorted_values, lower_bounds)
        # A value that fills a quantile, often 0, gets its own bin.
        fills_bin = run_lengths > row_count / bin_count
        lower_bounds = np.union1d(lower_bounds, successors[fills_bin])
    upper_bounds = sorted_values[np.append(np.searchsorted(sorted_values, lower_bounds[1:]), row_count) - 1]
    for digits in (3, 6, 17):
        names = [
            f"{format_number(low, digits)} to {format_number(high, digits)}"
            if high > low
            else format_number(low, digits)
            for low, high in zip(lower_bounds, upper_bounds, strict=True)
        ]
        if len(set(names)) == len(names):
            break
    return lower_bounds, names
