"""From the arguments of `simulate` to the sampler of its test sets."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from nbshake._data.columns import select_columns
from nbshake._data.encoding import combine_codes
from nbshake._data.groups import merge_groups, read_groups, sum_rows_by_code
from nbshake._data.table import Table
from nbshake._diagnostics import InputError, format_count, format_values
from nbshake._shakeup.mix import Mix
from nbshake._shakeup.row_samplers import (
    CyclicShiftSampler,
    GroupSampler,
    RowSampler,
    ThinnedGroupSampler,
    can_shift_strata,
    can_use_cyclic_shifts,
)
from nbshake._shakeup.sampler import BoardSizes, TestSetSampler
from nbshake._shakeup.stratification import BoardBalancer, StratificationLabels
from nbshake._shakeup.time_design import BoardTimes
from nbshake._shakeup.time_sampler import TimeSampler
from nbshake._shakeup.unit_cells import UnitCells
from nbshake._shakeup.unit_samplers import PartitionSampler, PolyaUrnSampler, UnitSampler
from nbshake._shift.result import Shift
from nbshake._typing import BoolArray, ColumnsLike, IntArray


@dataclass(frozen=True)
class Groups:
    codes: IntArray  # per row
    description: str


@dataclass(frozen=True, kw_only=True)
class SamplingDesign:
    """The checked arguments that decide how test sets are drawn."""

    row_count: int
    sizes: BoardSizes
    is_forecast: bool
    seed: int
    groups: Groups | None = None
    mix: Mix | None = None
    labels: StratificationLabels | None = None
    times: BoardTimes | None = None
    shift: Shift | None = None  # what `mix` came from, or a finding that the test set is alike

    @property
    def shift_varies_within_groups(self) -> bool:
        """Whether a group has rows in several strata of `shift`."""
        if self.shift is None or self.mix is None or self.groups is None:
            return False
        return bool(_find_mixed_rows(self.mix.strata, self.groups.codes)[1].any())

    @property
    def description(self) -> str:
        parts = [part.description for part in (self.times, self.groups, self.mix, self.labels) if part is not None]
        sentences = [f"The boards {' and '.join(parts) or 'are drawn at random'}."]
        if self.shift is not None:
            finding = "" if self.shift.is_shifted else f" No shift was found (AUC {self.shift.auc:.2f})."
            sentences.append(
                f"Shift: {self.shift.reading}{finding} A change in the target for equal features stays invisible."
            )
        return " ".join(sentences)


def read_board_groups(data: Table, group: ColumnsLike) -> Groups:
    selection = select_columns(data, group, "group")
    codes = merge_groups([encoded.codes for encoded in read_groups(selection)])
    if codes.max() < 1:
        raise InputError("The rows form 1 group, and two boards need 2 or more. Use a finer grouping.")
    return Groups(codes, f"hold whole groups of {format_values(selection.names)} ({codes.max() + 1:,})")


def build_sampler(design: SamplingDesign) -> TestSetSampler:
    """Return the sampler for the design's unit: a period, a group or a row."""
    if design.times is not None:
        axis = design.times.axis if design.groups is None else design.times.align_groups(design.groups.codes)
        return TimeSampler(axis, design.sizes, design.seed)
    if design.mix is not None and not design.is_forecast:
        raise InputError(f"{design.mix.parameter_name} needs method='forecast': a partition uses every row once.")
    if design.groups is not None:
        return _build_group_sampler(design, design.groups.codes)
    return _build_row_sampler(design)


def _build_group_sampler(design: SamplingDesign, group_codes: IntArray) -> GroupSampler:
    row_permutation = np.arange(design.row_count)
    if design.mix is not None and design.shift_varies_within_groups:
        unit_sampler = _build_unit_sampler(replace(design, mix=None))
        return ThinnedGroupSampler(
            unit_sampler, row_permutation, group_codes, design.mix.row_weights * design.row_count
        )
    return GroupSampler(_build_unit_sampler(design), row_permutation, group_codes)


def _build_row_sampler(design: SamplingDesign) -> RowSampler:
    """Use cyclic shifts where they are valid, since several runs then share one draw."""
    mix = design.mix
    if design.labels is None:
        if mix is None and can_use_cyclic_shifts(design.row_count):
            return CyclicShiftSampler(_build_unit_sampler(design), _shuffle_rows(design))
        if mix is not None and can_shift_strata(mix.shares, mix.stratum_sizes):
            return _build_shifted_strata_sampler(design, mix)
    return RowSampler(_build_unit_sampler(design), np.arange(design.row_count))


def _build_unit_sampler(design: SamplingDesign) -> UnitSampler:
    cells, balancer = _arrange_units(design)
    sampler_class = PolyaUrnSampler if design.is_forecast else PartitionSampler
    return sampler_class(cells, design.sizes, balancer, design.seed)


def _shuffle_rows(design: SamplingDesign) -> IntArray:
    return np.random.default_rng(design.seed).spawn(1)[0].permutation(design.row_count)


def _build_shifted_strata_sampler(design: SamplingDesign, mix: Mix) -> CyclicShiftSampler:
    """Store the strata in the order of their sampling rates, each shuffled, so that few draws shift into another."""
    order = np.argsort(mix.shares / mix.stratum_sizes, kind="stable")
    shuffled_rows = _shuffle_rows(design)
    ranks = np.argsort(order).astype(np.min_scalar_type(len(order)))[mix.strata[shuffled_rows]]
    row_permutation = np.empty(design.row_count, np.intp)
    row_permutation[shuffled_rows[np.argsort(ranks, kind="stable")]] = np.arange(design.row_count)
    strata = np.repeat(np.arange(len(order)), mix.stratum_sizes[order])
    cells = UnitCells.build(strata, strata, sum(design.sizes) * mix.shares[order])
    return CyclicShiftSampler(PolyaUrnSampler(cells, design.sizes, None, design.seed), row_permutation)


def _arrange_units(design: SamplingDesign) -> tuple[UnitCells, BoardBalancer | None]:
    mix = design.mix or Mix(np.zeros(design.row_count, dtype=np.intp), np.ones(1), "")
    strata = mix.strata if design.groups is None else _get_group_strata(mix.strata, design.groups.codes)
    quotas = sum(design.sizes) * mix.shares * (np.bincount(strata) / np.bincount(mix.strata))
    if quotas.sum() < 2 - 1e-9:
        raise InputError(
            f"A group has {design.row_count / len(strata):,.0f} rows on average, so boards of {design.sizes.public:,} "
            f"and {design.sizes.private:,} rows cannot hold whole groups. Give the sizes in rows, not in groups."
        )
    if design.labels is None:
        return UnitCells.build(strata, strata, quotas), None
    label_counts = design.labels.matrix
    if design.groups is not None:
        with_row_counts = sparse.hstack([label_counts, np.ones((design.row_count, 1), bool)], "csr")
        label_counts = sum_rows_by_code(with_row_counts, design.groups.codes, len(strata))
    cells = UnitCells.build(strata, combine_codes([strata, _encode_label_counts(label_counts)]), quotas)
    expected_counts = cells.sampling_rates[strata[cells.first_units]] * cells.cell_sizes
    return cells, BoardBalancer.build(label_counts[cells.first_units], expected_counts, design.groups is not None)


def _encode_label_counts(label_counts: sparse.csr_array) -> IntArray:
    """Return a code shared by the units with equal label counts, found by a 64-bit hash."""
    multipliers = np.random.default_rng(0).integers(2**64, size=label_counts.shape[1], dtype=np.uint64)
    return np.asarray(pd.factorize(label_counts.astype(np.uint64) @ multipliers)[0])


def _find_mixed_rows(row_strata: IntArray, group_codes: IntArray) -> tuple[IntArray, BoolArray]:
    """Return one stratum per group, and the rows that are in another."""
    group_strata = np.empty(group_codes.max() + 1, dtype=np.intp)
    group_strata[group_codes] = row_strata
    return group_strata, group_strata[group_codes] != row_strata


def _get_group_strata(row_strata: IntArray, group_codes: IntArray) -> IntArray:
    group_strata, is_mixed = _find_mixed_rows(row_strata, group_codes)
    if is_mixed.any():
        mixed_groups = format_count(len(np.unique(group_codes[is_mixed])), "group")
        raise InputError(
            f"mix needs one value for each whole group, and it varies within {mixed_groups}. Mix by a column that "
            "describes the group."
        )
    return group_strata
