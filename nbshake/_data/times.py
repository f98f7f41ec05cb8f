"""Time columns and durations."""

import re
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from nbshake._data.columns import select_column
from nbshake._data.ids import describe_row
from nbshake._data.table import Table
from nbshake._data.time_axis import LabelIntervals, TimeAxis
from nbshake._diagnostics import InputError, format_count, format_value
from nbshake._typing import ColumnsLike
from nbshake._warnings import ignore_warnings

type Duration = pd.Timedelta | pd.DateOffset

_ISO_DATE = r"\d{4}[-/]\d{1,2}([-/]\d{1,2}([T ].*)?)?"
_UTC_OFFSET = re.compile(r":\d\d(\.\d+)?\s*(Z|UTC|[+-]\d\d(:?\d\d)?)$")
_CALENDAR_DURATION = re.compile(r"(\d{1,4})\s*(M|MS|ME|mo|months?|Q|quarters?|Y|y|years?)")
_AMBIGUOUS_DURATION = re.compile(r"(\d+)\s*m")
_MONTHS_PER_UNIT = {"m": 1, "q": 3, "y": 12}


def read_time_axis(data: Table, spec: ColumnsLike) -> TimeAxis:
    row_times = read_row_times(data, spec, "time")
    times = TimeAxis.from_row_times(row_times.name, row_times)
    if _are_year_last_dates(times.values):
        raise InputError(
            f"time: column {format_value(times.name)} holds numbers such as {times.values[-1]}, which resemble dates "
            "with the year last and would sort wrongly. Convert the column with pd.to_datetime(..., format=...), or "
            "use its .rank() if it is in order."
        )
    return times


def _are_year_last_dates(values: pd.Index) -> bool:
    """Whether sorted `values` all fit DDMMYYYY or MMDDYYYY, with more than one day."""
    if values.dtype.kind not in "iuf" or values[0] < 1_01_1900 or values[-1] > 31_12_2100:
        return False
    days_and_months, years = np.divmod(values.to_numpy(), 10_000)
    is_date = (years >= 1900) & (years <= 2100) & (days_and_months % 100 <= 31)
    return bool(is_date.all() and days_and_months[0] != days_and_months[-1])


def read_row_times(data: Table, spec: ColumnsLike, parameter_name: str) -> pd.Index:
    """Return each row's time, named as its column. Times with different UTC offsets are converted to UTC."""
    column = select_column(data, spec, parameter_name)
    subject = f"{parameter_name}: column {format_value(column.name)}"
    times = pd.Index(column)
    if isinstance(times, pd.PeriodIndex):
        times = times.to_timestamp()
    elif not isinstance(times, pd.DatetimeIndex | pd.TimedeltaIndex) and not _holds_numpy_numbers(times):
        codes, values = pd.factorize(column)
        values = _parse_times(pd.Index(values), subject)
        times = values.take(codes) if codes.min() >= 0 else pd.Index(np.where(codes < 0, np.nan, 0))
    is_missing = ~np.isfinite(times.to_numpy()) if times.dtype.kind == "f" else times.isna()
    if is_missing.any():
        raise InputError(
            f"{subject} is missing in {format_count(is_missing.sum(), 'row')}, first at "
            f"{describe_row(data, int(is_missing.argmax()))}. Such a row may lie in the future, so fill or drop it."
        )
    return times.rename(column.name)


def read_label_intervals(data: Table, spec: ColumnsLike, times: TimeAxis) -> LabelIntervals:
    """Read `label_end`, which must be of the same type as `times`, and at or after each row's time."""
    ends = read_row_times(data, spec, "label_end")
    subject = f"label_end: column {format_value(ends.name)}"
    if _describe_time_type(ends) != _describe_time_type(times.values):
        raise InputError(
            f"{subject} holds {_describe_time_type(ends)}, but time column {format_value(times.name)} holds "
            f"{_describe_time_type(times.values)}. Give the time at which each label is known, in the same type."
        )
    if isinstance(ends, pd.DatetimeIndex | pd.TimedeltaIndex):
        unit = max(ends.unit, times.values.unit, key=["s", "ms", "us", "ns"].index)
        intervals = LabelIntervals(times.values.as_unit(unit).asi8[times.codes], ends.as_unit(unit).asi8.copy())
    else:
        intervals = LabelIntervals(times.values.to_numpy()[times.codes], ends.to_numpy(copy=True))
    if (is_reversed := intervals.ends < intervals.starts).any():
        raise InputError(
            f"{subject} is before {format_value(times.name)} in {format_count(is_reversed.sum(), 'row')}, first at "
            f"{describe_row(data, int(is_reversed.argmax()))}. Give the time at which each label is known, not a "
            "length."
        )
    return intervals


def _describe_time_type(times: pd.Index) -> str:
    if isinstance(times, pd.DatetimeIndex):
        return "datetimes without a time zone" if times.tz is None else "datetimes with a time zone"
    return "durations" if isinstance(times, pd.TimedeltaIndex) else "numbers"


def shift_time(time: pd.Timestamp | pd.Timedelta, duration: Duration, factor: int) -> pd.Timestamp | pd.Timedelta:
    """Add `factor` x `duration`. Whole days and months keep the local clock time, and months keep a month's end."""
    is_monthly = isinstance(duration, pd.DateOffset)
    try:
        if factor == 0 or not isinstance(time, pd.Timestamp):
            return time + factor * duration if factor else time
        if not is_monthly and (not duration or duration % pd.Timedelta(days=1)):
            return time + factor * duration
        shifted = time.tz_localize(None) + factor * duration
        if is_monthly and time.is_month_end:
            shifted += pd.offsets.MonthEnd(0)
        return shifted.tz_localize(time.tz, ambiguous=bool(time.dst()), nonexistent="shift_forward")
    except (OverflowError, ValueError) as error:
        raise InputError(f"{abs(factor)} x {duration} from {time} is out of range. Use a shorter duration.") from error


def read_duration(value: Any, parameter_name: str, times: TimeAxis) -> Duration:
    """Read a length such as "28D", "3M" or a timedelta. Months and years follow the calendar."""
    subject = f"{parameter_name}={format_value(value)}"
    if not isinstance(times.values, pd.DatetimeIndex | pd.TimedeltaIndex):
        raise InputError(
            f"{subject} is a duration, but time column {format_value(times.name)} holds numbers. Give a count, or "
            "convert the column with pd.to_datetime."
        )
    if isinstance(value, str) and (match := _AMBIGUOUS_DURATION.fullmatch(value.strip())):
        raise InputError(f"{subject} is ambiguous. Write '{match[1]}min' for minutes, or '{match[1]}M' for months.")
    if isinstance(value, str) and (match := _CALENDAR_DURATION.fullmatch(value.strip())):
        if isinstance(times.values, pd.TimedeltaIndex):
            raise InputError(f"{subject} needs dates, since months differ in length. Give it in days, as in '30D'.")
        return pd.DateOffset(months=int(match[1]) * _MONTHS_PER_UNIT[match[2][0].lower()])
    try:
        with ignore_warnings():  # pandas deprecates some spellings of a unit, such as "d" and "H"
            duration = pd.Timedelta(value.replace("H", "h") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        duration = None
    lacks_unit = isinstance(value, str) and not re.search("[A-Za-z:]", value)
    if lacks_unit or not isinstance(duration, pd.Timedelta) or duration < pd.Timedelta(0):
        raise InputError(f"{subject} is no duration. Write one with its unit, such as '28D', '12h' or '3M'.")
    return duration


def is_duration(value: Any) -> bool:
    """Whether a length is given as a duration, and not as a count."""
    return isinstance(value, str | timedelta | np.timedelta64)


def _holds_numpy_numbers(values: pd.Index) -> bool:
    return isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf"


def _parse_times(values: pd.Index, subject: str) -> pd.Index:
    """Parse distinct values of any other dtype."""
    if isinstance(values, pd.CategoricalIndex):
        try:
            return _parse_times(values.astype(object), subject)
        except InputError:
            if not values.ordered:
                raise
            return pd.Index(values.codes.astype(np.int64))
    values = pd.Index(values.tolist())
    if isinstance(values, pd.PeriodIndex):
        return values.to_timestamp()
    if isinstance(values, pd.DatetimeIndex | pd.TimedeltaIndex) or _holds_numpy_numbers(values):
        return values
    texts = values.map(str).astype(str).str.strip()
    if not (numbers := pd.Index(pd.to_numeric(texts, errors="coerce"))).hasnans:
        return numbers
    has_offset = np.array([_UTC_OFFSET.search(text) is not None for text in texts])
    if has_offset.any() and not has_offset.all():
        raise InputError(
            f"{subject} has times with a time zone ({format_value(texts[has_offset][0])}) and without "
            f"({format_value(texts[~has_offset][0])}), so their order is unknown. Give all of them a zone."
        )
    return _parse_date_texts(texts, bool(has_offset.any()), subject)


def _parse_date_texts(texts: pd.Index, has_offset: bool, subject: str) -> pd.Index:
    """Accept ISO dates, and any other format that has only one reading."""
    formats: set[str | None] = {"ISO8601"}
    if not re.fullmatch(_ISO_DATE, texts[0]):
        with ignore_warnings():  # pandas warns where the text contradicts dayfirst
            formats = {guess_datetime_format(texts[0], dayfirst=dayfirst) for dayfirst in (False, True)}
    readings = [pd.to_datetime(texts, format=name, utc=has_offset, errors="coerce") for name in formats if name]
    valid = [reading for reading in readings if not reading.hasnans]
    if not valid:
        example = texts[min((reading.isna() for reading in readings), key=np.sum)][0] if readings else texts[0]
        raise InputError(
            f"{subject} holds {format_value(example)}, which is no date in the column's format, and no number. "
            "Correct it, or convert the column with pd.to_datetime(..., format=...)."
        )
    if not valid[0].equals(valid[-1]):
        raise InputError(
            f"{subject} is ambiguous: {format_value(texts[valid[0] != valid[-1]][0])} may have the day or the month "
            "first. Convert the column with pd.to_datetime(..., dayfirst=True) or dayfirst=False."
        )
    return valid[0]
