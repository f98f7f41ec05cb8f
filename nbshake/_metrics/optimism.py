"""The optimism of models that were fitted to the rows that score them."""

from typing import Protocol, runtime_checkable

import numpy as np

from nbshake._data.column_layout import PredictionColumns
from nbshake._data.provenance import get_provenance
from nbshake._metrics.evaluator import Evaluator
from nbshake._typing import FloatArray, IntArray


@runtime_checkable
class FittedModel(Protocol):
    """The value of `Provenance.fit`."""

    def estimate_optimism(self, evaluator: Evaluator, row_indices: IntArray | None = None) -> FloatArray: ...


def estimate_recorded_optimism(evaluator: Evaluator) -> dict[int, FloatArray]:
    """Return, by model index, draws of how much better each `Blend` scores on these rows than on new ones."""
    optimism = {}
    for index, model in enumerate(evaluator.data.models.model_columns):
        provenance = get_provenance(model.table.source)
        if provenance is not None and isinstance(provenance.fit, FittedModel):
            optimism[index] = provenance.fit.estimate_optimism(evaluator, find_fitted_rows(model))
    return optimism


def find_fitted_rows(model: PredictionColumns) -> IntArray | None:
    """Return each scored row's index among the rows that `model` was fitted to, or None if they are the same."""
    provenance = get_provenance(model.table.source)
    if provenance is None or model.alignment.indices is None:
        return None
    validated_rows = provenance.plan.validated_rows  # type: ignore[attr-defined]
    return np.asarray(np.cumsum(validated_rows)[model.alignment.indices] - 1)  # the fit holds only the validated rows


def compute_expected_scores(evaluator: Evaluator, optimism: dict[int, FloatArray]) -> FloatArray:
    """Return each model's score on all rows, less its mean optimism."""
    scores = np.array([components.mean[0] for components in evaluator.full_data_scores])
    for index, draws in optimism.items():
        scores[index] += -draws.mean() if evaluator.greater_is_better else draws.mean()
    return scores
