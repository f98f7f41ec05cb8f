"""Boards with balanced labels: a random division, improved by the search that also balances folds."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nbshake._balancing.labels import read_labels
from nbshake._balancing.objective import BalanceObjective, append_columns, compute_column_weights
from nbshake._balancing.search import improve_assignment
from nbshake._data.columns import select_columns
from nbshake._data.labels import build_class_labels
from nbshake._data.table import Table
from nbshake._data.truth import Truth
from nbshake._typing import BoolArray, ColumnsLike, FloatArray, IntArray, Separator

_UNASSIGNED = -1  # a proxy unit that is on neither board


@dataclass(frozen=True)
class StratificationLabels:
    matrix: sparse.csr_array  # rows x labels
    description: str


def read_stratification(data: Table, truth: Truth, stratify: ColumnsLike, sep: Separator) -> StratificationLabels:
    """Read the labels to balance between the boards. True means the truth."""
    if stratify is not True:
        labels = read_labels(select_columns(data, stratify, "stratify"), sep)
    elif truth.label_sets is not None:
        return StratificationLabels(truth.label_sets, "are balanced by the truth")
    elif truth.classes and truth.row_count >= 5 * max(len(column.values) for column in truth.classes):
        matrix = build_class_labels(truth.names, list(truth.classes)).matrix
        return StratificationLabels(matrix, "are balanced by the truth")
    else:
        labels = read_labels(truth.columns, False)
    return StratificationLabels(labels.matrix, f"are balanced by {labels.description}")


@dataclass(frozen=True)
class BoardBalancer:
    """The units of a cell have equal labels, so the search only needs to move a few proxy units per cell."""

    cell_labels: sparse.csr_array  # cells x labels, and a last column of ones
    objective: BalanceObjective  # over the proxies
    proxy_counts: IntArray  # per cell: this many proxies start on each board
    operation_budget: int

    @classmethod
    def build(cls, cell_labels: sparse.csr_array, expected_counts: FloatArray, has_groups: bool) -> "BoardBalancer":
        """`expected_counts` is each cell's mean number of units in a test set."""
        cell_labels = append_columns(cell_labels, np.ones((cell_labels.shape[0], 1), dtype=np.int32))
        proxy_counts = np.ceil(1.5 * np.sqrt(expected_counts) + (0 if has_groups else 1)).astype(np.int64).clip(1)
        proxy_labels = cell_labels[np.repeat(np.arange(len(proxy_counts)), 2 * proxy_counts)]
        weights = compute_column_weights(cell_labels)[1]
        weights[-1] = 1e12  # the board sizes must not change
        bounds = np.zeros((len(weights), 2), dtype=np.int64)
        objective = BalanceObjective(
            proxy_labels, bounds, bounds, weights, violation_penalty=0.3 if has_groups else 5.0, max_candidates=32
        )
        operation_budget = min(100 * proxy_labels.nnz, 100_000 if has_groups else 1_000_000) + 2 * proxy_labels.nnz
        return cls(cell_labels, objective, proxy_counts, operation_budget)

    def balance_boards(
        self, public_counts: IntArray, test_counts: IntArray, rng: np.random.Generator
    ) -> tuple[IntArray, BoolArray]:
        """Change `public_counts` (runs x cells) until each label is within one of its share.

        Returns the new counts, and a mask of the runs in which that failed.
        """
        public_labels = public_counts @ self.cell_labels
        test_labels = test_counts @ self.cell_labels
        scaled_shares = test_labels * public_labels[:, -1:]
        floors = scaled_shares // test_labels[:, -1:]
        ceilings = -(-scaled_shares // test_labels[:, -1:])
        label_counts = np.stack([public_labels, test_labels - public_labels], axis=2)
        lower_bounds = np.stack([floors, test_labels - ceilings], axis=2)
        upper_bounds = np.stack([ceilings, test_labels - floors], axis=2)

        cell_starts = 2 * (np.cumsum(self.proxy_counts) - self.proxy_counts)
        proxy_cells = np.repeat(np.arange(len(cell_starts)), 2 * self.proxy_counts)
        proxy_ranks, proxy_boards = np.divmod(np.arange(len(proxy_cells)) - cell_starts[proxy_cells], 2)
        board_counts = np.stack([public_counts, test_counts - public_counts], axis=2)
        is_present = proxy_ranks < board_counts[:, proxy_cells, proxy_boards]
        assignments = np.ascontiguousarray(np.where(is_present, proxy_boards, _UNASSIGNED), dtype=np.int16)

        counts_before = np.add.reduceat(assignments == 0, cell_starts, axis=1, dtype=np.int64)
        for run, seed in enumerate(rng.integers(2**62, size=len(assignments))):
            objective = self.objective.with_bounds(lower_bounds[run], upper_bounds[run])
            improve_assignment(objective, assignments[run], label_counts[run], self.operation_budget, 0.0, seed)
        counts_after = np.add.reduceat(assignments == 0, cell_starts, axis=1, dtype=np.int64)
        is_unbalanced = ((label_counts < lower_bounds) | (label_counts > upper_bounds)).any(axis=(1, 2))
        return public_counts + counts_after - counts_before, is_unbalanced
