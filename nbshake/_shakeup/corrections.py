"""The runs' scores, corrected for what resampling alone cannot show. The posterior starts from these."""

from dataclasses import dataclass

import numpy as np

from nbshake._shakeup.sampler import EffectiveSizes
from nbshake._typing import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class CorrectedRuns:
    scores: FloatArray  # (run_count, 2, model_count)
    gaps: FloatArray  # private - public, as `gap_sd` and `margin` describe it
    sizes: EffectiveSizes
    is_shrunk: BoolArray  # per model; false where its luck is already accounted for

    @classmethod
    def from_scores(cls, scores: FloatArray, sizes: EffectiveSizes) -> "CorrectedRuns":
        return cls(scores, scores[:, 1] - scores[:, 0], sizes, np.ones(scores.shape[2], bool))

    def select_models(self, indices: IntArray) -> "CorrectedRuns":
        return CorrectedRuns(self.scores[:, :, indices], self.gaps[:, indices], self.sizes, self.is_shrunk[indices])
