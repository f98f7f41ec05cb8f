"""Sampling units (rows or groups), arranged in cells that fit the CPU cache."""

from dataclasses import dataclass

import numpy as np

from nbshake._typing import FloatArray, IntArray

_MAX_CELL_SIZE = 2048
_MAX_RATE_FOR_SHARED_CELLS = 64  # beyond this many draws per unit, a count per unit is cheaper than each draw


@dataclass(frozen=True)
class UnitCells:
    """Cell c holds `units[cell_starts[c]:cell_starts[c + 1]]`, all of one stratum and with equal labels.

    Stratum s holds the cells `stratum_starts[s]:stratum_starts[s + 1]`, and gives `quotas[s]` units to a test set on
    average. There is more than one stratum only with `mix`.
    """

    units: IntArray
    cell_starts: IntArray
    stratum_starts: IntArray
    quotas: FloatArray

    @classmethod
    def build(cls, strata: IntArray, label_codes: IntArray, quotas: FloatArray) -> "UnitCells":
        """Arrange the units, given each one's stratum and a code shared by units with equal stratum and labels."""
        max_size = 1 if (quotas / np.bincount(strata)).max() > _MAX_RATE_FOR_SHARED_CELLS else _MAX_CELL_SIZE
        units = np.argsort(strata * (label_codes.max() + 1) + label_codes, kind="stable").astype(np.int32)
        sorted_codes = label_codes[units]
        code_starts = np.flatnonzero(np.concatenate([[True], sorted_codes[1:] != sorted_codes[:-1], [True]]))
        cell_counts = -(-np.diff(code_starts) // max_size)
        offsets = np.arange(cell_counts.sum()) - np.repeat(np.cumsum(cell_counts) - cell_counts, cell_counts)
        cell_starts = np.append(np.repeat(code_starts[:-1], cell_counts) + max_size * offsets, len(units))
        stratum_starts = np.searchsorted(strata[units[cell_starts[:-1]]], np.arange(len(quotas) + 1))
        return cls(units, cell_starts, stratum_starts, quotas)

    @property
    def cell_sizes(self) -> IntArray:
        return np.diff(self.cell_starts)

    @property
    def stratum_sizes(self) -> IntArray:
        return np.diff(self.cell_starts[self.stratum_starts])

    @property
    def first_units(self) -> IntArray:
        """The first unit of each cell."""
        return self.units[self.cell_starts[:-1]]

    @property
    def sampling_rates(self) -> FloatArray:
        """For each stratum, the expected number of times that a unit is drawn."""
        return self.quotas / self.stratum_sizes

    @property
    def effective_unit_count(self) -> float:
        """Kish's effective sample size, for units weighted by their sampling rate."""
        return float(self.quotas.sum() ** 2 / (self.quotas * self.sampling_rates).sum())
