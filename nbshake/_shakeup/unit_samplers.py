"""Drawing the units of a test set, and dividing them between the public and the private board.

A run first draws how many units each cell gives to each board, and then which. Together the two steps are exactly one
draw from all units.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from nbshake._metrics.resample_batch import allocate_aligned
from nbshake._shakeup.kernels import sample_units
from nbshake._shakeup.sampler import RUNS_PER_BATCH, BoardSizes
from nbshake._shakeup.stratification import BoardBalancer
from nbshake._shakeup.unit_cells import UnitCells
from nbshake._typing import IntArray

_MAX_BALANCING_ATTEMPTS = 4


@dataclass(frozen=True)
class UnitSampler(ABC):
    cells: UnitCells
    sizes: BoardSizes
    balancer: BoardBalancer | None
    seed: int

    with_replacement: ClassVar[bool]

    @cached_property
    def dtype(self) -> np.dtype:
        """A dtype for a unit's count, which is geometric, and so overflows with a probability below e**-45."""
        max_count = 45 / np.log1p(1 / self.cells.sampling_rates.max())
        return np.min_scalar_type(int(min(self.cells.quotas.sum() + 2, max_count)))

    def draw_counts(self, draw_index: int, run_count: int) -> IntArray:
        """Return how often each unit is on each board, with shape (unit_count, 2 * run_count).

        The result depends on `seed` and `draw_index` alone, so any worker can draw it.
        """
        rng = np.random.default_rng([self.seed, draw_index])
        test_counts = self._draw_test_counts(rng, run_count)
        public_counts = self._draw_public_counts(rng, test_counts, _MAX_BALANCING_ATTEMPTS)
        board_counts = np.stack([public_counts, test_counts - public_counts], axis=1)
        cell_counts = board_counts.reshape(2 * run_count, -1).T.copy()
        cell_sizes = self.cells.cell_sizes
        urn = np.empty(((test_counts.max(axis=0) + cell_sizes) * (cell_sizes > 1)).max(), dtype=np.uint32)
        unit_counts = allocate_aligned((len(self.cells.units), 2 * run_count), self.dtype)
        state = np.uint64(rng.integers(2**63))
        sample_units(
            self.cells.units,
            self.cells.cell_starts,
            cell_counts,
            urn,
            self.with_replacement,
            state,
            unit_counts.ravel(),
        )
        return unit_counts

    @abstractmethod
    def _draw_test_counts(self, rng: np.random.Generator, run_count: int) -> IntArray:
        """Return the units that each cell gives to the test set, with shape (run_count, cell_count)."""

    def _draw_public_counts(self, rng: np.random.Generator, test_counts: IntArray, max_attempts: int) -> IntArray:
        """Return how many of `test_counts` are on the public board."""
        totals = test_counts.sum(axis=1)
        expected = (totals * self.sizes.public / sum(self.sizes)).round(6)
        public_totals = np.floor(expected + rng.random(len(totals))).astype(np.int64).clip(1, totals - 1)
        runs = zip(test_counts, public_totals, strict=True)
        public_counts = np.array([rng.multivariate_hypergeometric(*run) for run in runs])
        if self.balancer is None:
            return public_counts
        public_counts, is_unbalanced = self.balancer.balance_boards(public_counts, test_counts, rng)
        if max_attempts > 1 and 0 < is_unbalanced.sum() <= RUNS_PER_BATCH // 2:  # the other runs show it is feasible
            public_counts[is_unbalanced] = self._draw_public_counts(rng, test_counts[is_unbalanced], max_attempts - 1)
        return public_counts


class PolyaUrnSampler(UnitSampler):
    """New units, from the posterior predictive distribution of the Bayesian bootstrap."""

    with_replacement = True

    def _draw_test_counts(self, rng: np.random.Generator, run_count: int) -> IntArray:
        cumulative_quotas = np.floor(np.cumsum(self.cells.quotas).round(6) + rng.random((run_count, 1)))
        stratum_counts = np.diff(cumulative_quotas.astype(np.int64), prepend=0).T
        cell_sizes = self.cells.cell_sizes
        cell_weights = rng.standard_gamma(cell_sizes, (run_count, len(cell_sizes)))
        strata = zip(stratum_counts, np.split(cell_weights, self.cells.stratum_starts[1:-1], axis=1), strict=True)
        return np.hstack(
            [rng.multinomial(counts, weights / weights.sum(axis=1)[:, None]) for counts, weights in strata]
        )


class PartitionSampler(UnitSampler):
    """The data's own units, each on exactly one board."""

    with_replacement = False

    def _draw_test_counts(self, rng: np.random.Generator, run_count: int) -> IntArray:
        return np.tile(self.cells.cell_sizes, (run_count, 1))
