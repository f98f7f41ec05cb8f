"""Named types for public signatures and for arrays."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from nbshake import Metric

type FloatArray = NDArray[np.float64]
type IntArray = NDArray[np.integer[Any]]
type BoolArray = NDArray[np.bool_]


class DataFrameLike(Protocol):
    """A pandas or polars frame, or another eager frame that narwhals supports."""

    @property
    def columns(self) -> Any: ...

    def __len__(self) -> int: ...


type ColumnsLike = Hashable | Sequence[Hashable] | DataFrameLike | ArrayLike
"""A column name, a list of names, a range "first:last", or values with one entry per row."""

type PredictionsLike = ColumnsLike | Sequence[PredictionsLike] | Mapping[Any, PredictionsLike]
"""One model, a list of models, or a mapping from name to model."""

type JoinKeys = Hashable | Sequence[Hashable] | Mapping[Hashable, Hashable]
"""Id columns, or a mapping from each id's name in the data to its name in a prediction frame."""

type Separator = str | bool | None
"""The text between joined labels, False for none, or None to infer it."""

type MetricFunction = Callable[..., float | ArrayLike]
"""A function (y_true, y_pred), or Kaggle's score(solution, submission, row_id_column_name)."""

type MetricLike = str | MetricFunction | Metric
"""A metric's name, a function, or a `Metric` that adds options to either."""

type LabelWeights = Mapping[Any, float] | ArrayLike
"""A weight per truth column or label, or a mapping from class to weight."""

type TimeLength = int | str | timedelta | np.timedelta64
"""A count of distinct time values, or a duration such as "28D"."""
