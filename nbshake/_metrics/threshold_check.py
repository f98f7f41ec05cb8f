"""Detect a default threshold that is far from the best one."""

from itertools import islice

import numpy as np

from nbshake._data.prediction_type import PredictionType
from nbshake._diagnostics import Diagnostic, DiagnosticKind, format_value
from nbshake._metrics.confusion import ConfusionCounts
from nbshake._metrics.context import is_normalized
from nbshake._metrics.cut_search import (
    CountObjective,
    SortedRows,
    evaluate_shared_cuts,
    search_binary_cut,
    search_shared_cut,
)
from nbshake._metrics.evaluator import Evaluator
from nbshake._typing import FloatArray, IntArray

_MAX_MODEL_COUNT = 3
_MAX_VALUE_COUNT = 30_000  # per model; larger data is sampled
_MIN_GAIN = 0.02
_NOISE_SCALE = 0.7  # over the root of the rarer outcome's count: the gain that fitting alone can give


def check_default_threshold(evaluator: Evaluator) -> list[Diagnostic]:
    """Point to `fit_blend` if one of the first models scores far better at another threshold than at 0.5."""
    metric, truth = evaluator.metric, evaluator.truth
    if metric.prediction_type != PredictionType.CLASSES or metric.threshold is not None or metric.group_by:
        return []
    has_trivial_optimum = metric.name.startswith(("precision", "recall")) or metric.name.endswith("_ratio")
    if has_trivial_optimum or truth.is_missing is not None or not (truth.is_binary or truth.label_sets is not None):
        return []
    sample_size = max(_MAX_VALUE_COUNT // (1 if truth.is_binary else len(truth.labels)), 1)
    rows = np.arange(truth.row_count)
    if len(rows) > sample_size:
        rows = np.sort(np.random.default_rng(0).choice(len(rows), sample_size, replace=False))
    for prediction in islice(evaluator.data.models, _MAX_MODEL_COUNT):
        if prediction.numbers is None or prediction.extra_labels:
            continue
        scores = prediction.numbers[rows].astype(np.float64)
        if truth.is_binary and scores.shape[1] == 2 and not is_normalized(scores).all():
            continue
        if (threshold := _find_better_threshold(evaluator, scores, rows)) is not None:
            message = (
                f"The default threshold of 0.5 is far from the best for {metric.name}: model "
                f"{format_value(prediction.name)} scores much better near {threshold:.2g}. Fit the threshold with "
                "fit_blend (or %blend), and pass its result as the model."
            )
            return [Diagnostic(DiagnosticKind.DEFAULT_THRESHOLD, message)]
    return []


def _find_better_threshold(evaluator: Evaluator, scores: FloatArray, rows: IntArray) -> float | None:
    objective = CountObjective.from_evaluator(evaluator)
    weights = objective.scorer.row_weights[rows]
    if evaluator.truth.is_binary:
        is_true = evaluator.truth.classes[0].codes[rows]
        best = search_binary_cut(objective, SortedRows.from_rows(scores[:, -1], is_true, weights))
        matrix = np.bincount(2 * is_true + (scores[:, -1] >= 0.5), weights, 4).reshape(2, 2, 1)
        default = objective.evaluate(ConfusionCounts(matrix.sum(axis=1), matrix.sum(axis=0), matrix[[0, 1], [0, 1]]))
    else:
        is_true = evaluator.truth.matrix[rows].toarray().astype(bool)
        best = search_shared_cut(objective, scores, is_true, weights)
        default = evaluate_shared_cuts(objective, scores, is_true, weights, np.array([0.5]))
    rarer_count = max(min(is_true.sum(), is_true.size - is_true.sum()), 1)
    return best.threshold if best.value > default[0] + _MIN_GAIN + _NOISE_SCALE / np.sqrt(rarer_count) else None
