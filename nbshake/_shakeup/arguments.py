"""Check the arguments of `simulate`, and convert them to a `SamplingDesign`."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from nbshake._diagnostics import InputError, format_value
from nbshake._metrics.evaluation_data import EvaluationData
from nbshake._shakeup.board_sizes import read_board_sizes
from nbshake._shakeup.mix import Mix, MixLike, read_mix
from nbshake._shakeup.sampler_factory import SamplingDesign, read_board_groups
from nbshake._shakeup.shift_design import convert_shift_to_mix, read_shift
from nbshake._shakeup.stratification import read_stratification
from nbshake._shakeup.time_design import read_board_times
from nbshake._shakeup.time_sampler import convert_duration_to_rows
from nbshake._shift.result import Shift
from nbshake._typing import ColumnsLike, DataFrameLike, Separator
from nbshake._validation import check_limit, validate_seed


@dataclass(frozen=True, kw_only=True)
class BoardOptions:
    """The arguments of `simulate` that describe the boards, before they are checked against the data."""

    public: float | str | timedelta
    private: int | str | timedelta | None
    is_forecast: bool
    stratify: ColumnsLike | None
    group: ColumnsLike | None
    sep: Separator
    mix: MixLike | None
    time: ColumnsLike | None
    shift: DataFrameLike | Shift | None
    seed: int

    @property
    def explicit_group(self) -> ColumnsLike | None:
        """`group`, or None if it is False."""
        return None if self.group is False else self.group

    @property
    def grouping_columns(self) -> tuple[ColumnsLike | None, ...]:
        mix_column = self.mix[0] if isinstance(self.mix, tuple | list) and self.mix else None
        return self.stratify, self.explicit_group, self.time, mix_column


def check_options(options: BoardOptions, runs: int, n_jobs: int | None) -> None:
    """Run the checks that need no data."""
    check_limit("runs", runs, "10,000 already give probabilities to half a percentage point.")
    if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of workers, or -1 for all cores, not {format_value(n_jobs)}.")
    if options.shift is not None and options.mix is not None:
        raise InputError("shift and mix both set the proportions of the test set. Pass one of them.")


def read_design(data: EvaluationData, options: BoardOptions) -> tuple[SamplingDesign, ColumnsLike | None]:
    """Return the design, and `group` restricted to the scored rows."""
    if options.stratify is True and not data.metric.needs_truth:
        raise InputError("stratify=True means the truth, and Metric('mean') has none. Name the columns to stratify by.")
    table = data.rows.table
    group = data.rows.restrict_columns(options.explicit_group, "group")
    stratify = data.rows.restrict_columns(options.stratify, "stratify")
    exclusive_options = {
        "stratify": stratify is not None,
        "mix": options.mix is not None,
        "shift": options.shift is not None,
        "method='partition'": not options.is_forecast,
    }
    times = read_board_times(data, options.time, exclusive_options)
    time_axis = None if times is None else times.axis
    public = convert_duration_to_rows(options.public, "public", time_axis)
    private = convert_duration_to_rows(options.private, "private", time_axis)
    mix, shift = _read_proportions(data, options)
    design = SamplingDesign(
        row_count=len(table),
        sizes=read_board_sizes(len(table), public, private, options.is_forecast),
        is_forecast=options.is_forecast,
        seed=validate_seed(options.seed),
        times=times,
        groups=None if group is None else read_board_groups(table, group),
        mix=mix,
        shift=shift,
        labels=None if stratify is None else read_stratification(table, data.truth, stratify, options.sep),
    )
    return design, group


def _read_proportions(data: EvaluationData, options: BoardOptions) -> tuple[Mix | None, Shift | None]:
    """Return the proportions of the test set, from `mix` or `shift`, and the measured shift."""
    if options.shift is None:
        return None if options.mix is None else read_mix(data.rows, options.mix), None
    if not options.is_forecast:
        raise InputError("shift needs method='forecast': a partition uses every row once.")
    shift = read_shift(data, options.shift, options.group, validate_seed(options.seed))
    return convert_shift_to_mix(data, shift), shift
