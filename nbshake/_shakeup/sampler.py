"""The protocol of every scheme for sampling test sets."""

from typing import NamedTuple, Protocol

from nbshake._metrics.resample_batch import RESAMPLES_PER_BATCH, ResampleBatch
from nbshake._typing import IntArray

# Resample 2r of a batch is run r's public board, and 2r + 1 its private board.
RUNS_PER_BATCH = RESAMPLES_PER_BATCH // 2


class BoardSizes(NamedTuple):
    """Rows on each leaderboard; on average, if the boards hold whole groups."""

    public: int
    private: int


class EffectiveSizes(NamedTuple):
    """The number of independent rows that would be as informative as the data, and as each board."""

    data: float
    public: float
    private: float
    luck_share: float = 1.0  # of the variance of CV; the rest is drift over time, which the boards inherit


class TestSetSampler(Protocol):
    @property
    def sizes(self) -> BoardSizes: ...

    @property
    def row_permutation(self) -> IntArray:
        """Each row's storage index in a batch."""

    @property
    def is_forecast(self) -> bool:
        """Whether the boards hold new rows, and not a partition of the data's own."""

    @property
    def effective_sample_size(self) -> float:
        """The size, in rows, of a board that is as informative as the data."""

    @property
    def independent_unit_count(self) -> float:
        """The effective number of independent rows or groups in the data."""

    @property
    def batch_bytes(self) -> int:
        """The memory that one batch needs."""

    def draw_batch(self, batch_index: int, runs: range) -> ResampleBatch:
        """Return one batch of boards, of which those of `runs` will be read. Equal arguments give equal batches."""


def get_resample_indices(runs: range) -> range:
    """Return the positions in a batch of the boards of `runs`."""
    return range(2 * runs.start, 2 * runs.stop)
