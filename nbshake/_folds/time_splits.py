"""Validate the time arguments of `make_folds`, and compute the blocks of a `TimePlan`."""

from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any

import numpy as np

from nbshake._data.table import Table
from nbshake._data.time_axis import LabelIntervals, TimeAxis
from nbshake._data.times import Duration, is_duration, read_duration, read_label_intervals, read_time_axis, shift_time
from nbshake._diagnostics import InputError, format_count, format_value
from nbshake._folds.time_plan import TimeBlock, TimePlan
from nbshake._typing import ColumnsLike, IntArray, TimeLength
from nbshake._validation import SCHEMES, validate_choice, validate_integer

type _Length = int | Duration


@dataclass(frozen=True)
class TimeArguments:
    """The unvalidated time arguments of `make_folds` and `audit`, with their defaults."""

    time: ColumnsLike | None = None
    scheme: str = "forward"
    horizon: TimeLength | None = None
    gap: TimeLength = 0
    window: TimeLength | None = None
    label_end: ColumnsLike | None = None

    def list_given_names(self) -> list[str]:
        """Return the names of the arguments, other than `time`, that differ from their defaults."""
        return [
            field.name
            for field in fields(self)[1:]
            if not (isinstance(value := getattr(self, field.name), str | int | None) and value == field.default)
        ]

    def read_columns(self, table: Table) -> tuple[TimeAxis | None, LabelIntervals | None]:
        """Read `time` and `label_end`. Without `time`, every other time argument is refused."""
        if self.time is None or self.time is False:
            if names := self.list_given_names():
                raise InputError(
                    f"Without time, {' and '.join(names)} would be ignored. Name the time column, as in time='date' "
                    "(--time in a magic)."
                )
            return None, None
        times = read_time_axis(table, self.time)
        return times, None if self.label_end is None else read_label_intervals(table, self.label_end, times)


def build_time_plan(
    times: TimeAxis, n_splits: int, arguments: TimeArguments, intervals: LabelIntervals | None, units: IntArray | None
) -> TimePlan:
    scheme = validate_choice("scheme", arguments.scheme, SCHEMES)
    if scheme == "purged" and (
        names := [name for name in arguments.list_given_names() if name in ("horizon", "window")]
    ):
        raise InputError(
            f"scheme='purged' validates every row and trains on both sides, so it takes no {' or '.join(names)}. "
            "Omit it, or use scheme='forward'."
        )
    min_value_count = n_splits + 1 if scheme == "forward" else n_splits
    if len(times.values) < min_value_count:
        raise InputError(
            f"n_splits={n_splits} {scheme} splits require at least {min_value_count:,} time values, but "
            f"{format_value(times.name)} has {len(times.values):,}. Use fewer splits, or a finer time column."
        )
    gap = _read_length(arguments.gap, "gap", times, 0)
    if scheme == "purged":
        blocks = _compute_purged_blocks(times, n_splits, gap)
    else:
        window = None if arguments.window is None else _read_length(arguments.window, "window", times, 1)
        blocks = _compute_forward_blocks(times, _compute_forward_edges(times, n_splits, arguments.horizon), gap, window)
    plan = TimePlan(times, scheme, blocks, intervals, units)
    _check_training_rows(plan, arguments, has_groups=units is not None)
    return plan


def describe_time_plan(plan: TimePlan, times: TimeAxis, arguments: TimeArguments) -> str:
    clauses = [f"{plan.description} by {format_value(times.name)} ({format_count(len(times.values), 'time value')})"]
    for name in arguments.list_given_names():
        if name == "label_end":
            clauses.append("rows whose label interval overlaps a block's are purged")
        elif name != "scheme":
            length = getattr(arguments, name)
            clauses.append(f"{name} {length if is_duration(length) else format_count(length, 'time value')}")
    if train_only_count := np.count_nonzero(~plan.validated_rows):
        clauses.append(f"{format_count(train_only_count, 'row')} before the first block, never validated")
    return "; ".join(clauses) + ". Neither stratify nor seed moves a row."


def _read_length(value: Any, parameter_name: str, times: TimeAxis, minimum: int) -> _Length:
    if not is_duration(value):
        return validate_integer(parameter_name, value, minimum)
    duration = read_duration(value, parameter_name, times)
    if minimum and shift_time(times.values[-1], duration, -1) == times.values[-1]:
        raise InputError(f"{parameter_name}={format_value(value)} is empty. Give a positive duration.")
    return duration


def _move_code(times: TimeAxis, code: int, length: _Length, factor: int, *, is_inclusive: bool) -> int:
    """Return the number of time values before the point `factor` x `length` from `code`; up to it, if inclusive."""
    if isinstance(length, int):
        return min(max(code + factor * length + int(is_inclusive), 0), len(times.values))
    point = shift_time(times.values[code], length, factor)
    return int(np.count_nonzero(times.values <= point if is_inclusive else times.values < point))


def _compute_forward_edges(times: TimeAxis, n_splits: int, horizon: TimeLength | None) -> list[int]:
    """Return the `n_splits` + 1 codes that bound the validation blocks."""
    value_count = len(times.values)
    length = value_count // (n_splits + 1) if horizon is None else _read_length(horizon, "horizon", times, 1)
    edges = [_move_code(times, value_count - 1, length, factor, is_inclusive=True) for factor in range(-n_splits, 1)]
    subject = f"horizon={format_value(horizon)}"
    if edges[0] == 0:
        raise InputError(
            f"{n_splits} blocks of {subject} cover all {value_count:,} time values of {format_value(times.name)}, so "
            "fold 0 has no training rows. Reduce horizon or n_splits."
        )
    if 0 in (block_sizes := np.diff(edges).tolist()):
        raise InputError(
            f"With {subject}, fold {block_sizes.index(0)} has no validation rows, since {format_value(times.name)} has "
            "no value in its period. Use a longer horizon, or a count of time values."
        )
    return edges


def _compute_forward_blocks(times: TimeAxis, edges: list[int], gap: _Length, window: _Length | None) -> list[TimeBlock]:
    blocks = []
    for start, stop in pairwise(edges):
        gap_start = _move_code(times, start, gap, -1, is_inclusive=False)
        is_expanding = window is None or gap_start == 0
        train_start = 0 if is_expanding else _move_code(times, gap_start - 1, window, -1, is_inclusive=True)
        blocks.append(TimeBlock(train_start, gap_start, start, stop, stop, stop))
    return blocks


def _compute_purged_blocks(times: TimeAxis, n_splits: int, gap: _Length) -> list[TimeBlock]:
    value_count = len(times.values)
    block_size, remainder = divmod(value_count, n_splits)
    edges = [index * block_size + min(index, remainder) for index in range(n_splits + 1)]
    blocks = []
    for start, stop in pairwise(edges):
        gap_start = _move_code(times, start, gap, -1, is_inclusive=False)
        gap_stop = _move_code(times, stop - 1, gap, 1, is_inclusive=True)
        blocks.append(TimeBlock(0, gap_start, start, stop, gap_stop, value_count))
    return blocks


def _check_training_rows(plan: TimePlan, arguments: TimeArguments, *, has_groups: bool) -> None:
    for label, block in enumerate(plan.blocks):
        if plan.compute_masks(block)[0].any():
            continue
        if block.train_start == block.gap_start and block.gap_stop == block.train_stop:
            cause = f"gap={format_value(arguments.gap)} covers them all. Reduce gap"
            cause += " or horizon." if plan.scheme == "forward" else ", or raise n_splits."
        elif has_groups:
            overlap = "" if arguments.label_end is None else ", or has a label_end that overlaps it"
            cause = (
                f"every other row shares a group with its block{overlap}. If the same groups continue in the test "
                "set, omit group."
            )
        else:
            cause = "every label interval, from time to label_end, overlaps its block's. Use shorter blocks."
        raise InputError(f"Fold {label} has no training rows: {cause}")
