"""`Shift`, the result of `measure_shift`."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nbshake._data.row_identity import RowIdentity
from nbshake._diagnostics import Diagnostic
from nbshake._result import Result
from nbshake._typing import FloatArray, IntArray


@dataclass(frozen=True, eq=False, repr=False)
class Shift(Result):
    """How the test rows differ from the training rows. A change in the target for equal features stays invisible.

    Attributes
    ----------
    auc : float
        The cross-fitted AUC of a classifier that tells the sets apart. 0.5 means that it cannot.
    is_shifted : bool
        Whether `auc` is clearly above 0.5. If not, every weight is 1.
    features : Series
        Each feature's distance between the sets, from 0 to 1, the most shifted first.
    histograms : dict
        For the most shifted features, a frame with the `train` and `test` shares by interval or category.
    unseen_categories : dict
        For each feature that has them, a Series of the categories that only the test set has, with their shares of it.
    unsupported_share : float
        The share of the test set that has no similar training rows.
    left_out : dict
        The reason for each training column that is not a feature.
    reading : str
        How the input was read.
    strata, test_shares : ndarray
        Each training row's stratum of the classifier's score, and each stratum's share of the test set.
    rows : RowIdentity
        What `simulate` finds the training rows by.

    See Also
    --------
    measure_shift : The function that returns it.

    Examples
    --------
    >>> from nbshake import measure_shift
    >>> train = pd.DataFrame({"x": np.random.default_rng(0).normal(size=1000)})
    >>> measure_shift(train, train + 1).is_shifted
    True
    """

    auc: float
    is_shifted: bool
    features: pd.Series
    histograms: dict[Hashable, pd.DataFrame]
    unseen_categories: dict[Hashable, pd.Series]
    unsupported_share: float
    left_out: dict[Hashable, str]
    reading: str
    diagnostics: tuple[Diagnostic, ...]
    strata: IntArray
    test_shares: FloatArray
    rows: RowIdentity

    @property
    def weights(self) -> FloatArray:
        """For each training row, how much more frequent rows like it are in the test set. The mean is 1."""
        return (self.test_shares * len(self.strata) / np.bincount(self.strata))[self.strata]

    @property
    def effective_row_count(self) -> float:
        """Kish's effective number of training rows under `weights`."""
        return float(1 / (self.test_shares**2 / np.bincount(self.strata)).sum())

    @property
    def problems(self) -> list[str]:
        """Sentences on poor overlap and on categories that only the test set has; empty when all is well."""
        return [diagnostic.message for diagnostic in self.diagnostics]
