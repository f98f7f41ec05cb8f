"""Bootstrap resamples of the fitted rows, and a prediction's loss on them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nbshake._data.predictions import Prediction
from nbshake._metrics.evaluator import Evaluator
from nbshake._metrics.resample_batch import RESAMPLES_PER_BATCH, ResampleBatch, allocate_aligned
from nbshake._typing import FloatArray, IntArray

_MAX_VALUES_PER_MODEL = 1_500_000  # of all replicates together, unless the fewest replicates need more
_MAX_UNIT_DRAWS = 130_000  # likewise
_REPLICATE_COUNTS = (7, RESAMPLES_PER_BATCH - 1)


def draw_resamples(unit_codes: IntArray | None, shape: tuple[int, ...], is_expensive: bool, seed: int) -> IntArray:
    """Return each row's count in each resample of whole units. `shape` is that of one model's values.

    Optimism falls with the number of units, so large data needs few replicates.
    """
    unit_count = shape[0] if unit_codes is None else int(unit_codes.max()) + 1
    affordable_count = min(_MAX_VALUES_PER_MODEL // math.prod(shape), _MAX_UNIT_DRAWS // unit_count)
    replicate_count = int(np.clip(affordable_count, *_REPLICATE_COUNTS))
    if is_expensive:
        replicate_count = min(replicate_count, RESAMPLES_PER_BATCH // 2)
    rng = np.random.default_rng(seed)
    counts = np.empty((replicate_count, unit_count), np.uint8)
    for replicate in counts:
        replicate[:] = np.bincount(rng.integers(unit_count, size=unit_count), minlength=unit_count)
    return counts if unit_codes is None else counts[:, unit_codes]


@dataclass(frozen=True, eq=False)
class ResampleScorer:
    """Scores predictions as losses, so that less is better. `counts` has shape (replicate_count, row_count)."""

    evaluator: Evaluator
    counts: IntArray

    @property
    def sign(self) -> int:
        """The factor between a score and a loss."""
        return -1 if self.evaluator.greater_is_better else 1

    def compute_loss(self, prediction: Prediction) -> float:
        return self.sign * self.evaluator.score_prediction(prediction)

    def compute_losses(self, prediction: Prediction, replicates: range | None = None) -> tuple[float, FloatArray]:
        """Return the loss on all rows, and on each of `replicates`, by default all."""
        replicates = range(len(self.counts)) if replicates is None else replicates
        scorer = self.evaluator.build_scorer(prediction)
        indices = [*replicates, len(self.counts)]
        batch = ResampleBatch(self._batch_counts, RESAMPLES_PER_BATCH, self.evaluator.row_permutation, indices)
        losses = self.sign * scorer(batch).mean[indices]
        return float(losses[-1]), losses[:-1]

    @cached_property
    def _batch_counts(self) -> np.ndarray:
        """The replicates, and then a resample that holds every row once."""
        counts = allocate_aligned((self.counts.shape[1], RESAMPLES_PER_BATCH), np.uint8)
        counts[self.evaluator.row_permutation, : len(self.counts)] = self.counts.T
        counts[:, len(self.counts)] = 1
        return counts.ravel()
