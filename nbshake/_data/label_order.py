"""Checks of score columns against the truth, where no name says which column belongs to which label."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from nbshake._data.truth import Truth
from nbshake._diagnostics import InputError, format_value, format_values

MAX_SAMPLE_CELLS = 500_000  # rows x labels that a check reads
_Z_CRITICAL = 2.33  # one-sided, at 1%


@dataclass(frozen=True)
class ScoreSample:
    """A sample of rows: `scores` and the 0/1 `indicators` of the truth both have shape (row_count, label_count)."""

    scores: np.ndarray
    indicators: sparse.csr_array

    @property
    def is_normalized(self) -> bool:
        return bool(len(self.scores)) and bool(np.allclose(self.scores.sum(axis=1), 1, rtol=0, atol=0.1))

    @cached_property
    def _standardized(self) -> np.ndarray:
        shifted = self.scores - self.scores[:1]  # a constant column becomes exactly 0, with no rounding residue
        centered = shifted - shifted.mean(axis=0)
        return np.asarray(centered / np.maximum(centered.std(axis=0), 1e-300))

    @property
    def mean_correlation(self) -> float:
        """The mean Pearson correlation over all pairs of columns."""
        column_count = self.scores.shape[1]
        return float((self._standardized.sum(axis=1).var() - column_count) / (column_count * (column_count - 1)))

    @cached_property
    def z_scores(self) -> np.ndarray:
        """Labels x columns: the z statistic of the correlation between each label and each column."""
        counts = np.asarray(self.indicators.sum(axis=0), dtype=np.float64)
        variances = np.maximum(counts * (1 - counts / len(self.scores)), 1e-9)
        return np.asarray(self.indicators.T @ self._standardized / np.sqrt(variances)[:, None])

    @property
    def peaks_on_own_label(self) -> bool:
        """Whether most columns correlate best with their own label. Regressors all peak on the top grade."""
        return bool(np.mean(self.z_scores.argmax(axis=0) == np.arange(self.scores.shape[1])) > 0.5)


def check_column_order(sample: ScoreSample, truth: Truth, source_name: str) -> None:
    """Raise if a column and a label clearly fit each other better than those that their positions assign them."""
    z_scores = sample.z_scores
    assigned = np.diag(z_scores)
    excess = z_scores - np.maximum(assigned[:, None], assigned)
    label_index, column_index = np.unravel_index(excess.argmax(), excess.shape)
    if excess.max() > 2 * np.sqrt(2 * np.log(len(assigned))) + _Z_CRITICAL:
        raise InputError(
            f"The columns of {source_name} are read in the order {format_values(truth.labels)}, but the one taken for "
            f"{format_value(truth.labels[column_index])} predicts {format_value(truth.labels[label_index])} far "
            "better. Name them, as in pd.DataFrame(probabilities, columns=model.classes_)."
        )


def check_positive_class(sample: ScoreSample, truth: Truth, source_name: str) -> None:
    """Raise if one column of scores, given as (1 - p, p), seems to be for the class that is taken as negative."""
    z_score, y_pred = sample.z_scores[1, 1], sample.scores[:, 1]
    if z_score > _Z_CRITICAL:
        return
    brier_excess = (2 * y_pred - 1) * (1 - 2 * sample.indicators.toarray()[:, 1])  # that of p, less that of 1 - p
    is_miscalibrated = brier_excess.mean() * np.sqrt(len(y_pred)) > _Z_CRITICAL * brier_excess.std()
    is_probability = y_pred.min() >= 0 and y_pred.max() <= 1
    if z_score < -_Z_CRITICAL or (is_probability and is_miscalibrated) or truth.array_order is None:
        negative, positive = truth.labels
        raise InputError(
            f"A single column must score the positive class, taken to be {format_value(positive)}, but {source_name} "
            f"then scores no better than chance. Name its class with Metric(name, pos_label={negative!r}) or "
            f"pos_label={positive!r} (in a magic, --pos-label), or pass a frame with columns=model.classes_."
        )
