"""Find the models that are fitted combinations of the others, and estimate their optimism."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import compress

import numpy as np
from scipy.optimize import nnls

from nbshake._diagnostics import InputError
from nbshake._ensemble.fitted import FittedBlend
from nbshake._ensemble.model_reader import read_models
from nbshake._ensemble.problem import BlendProblem
from nbshake._ensemble.resamples import draw_resamples
from nbshake._ensemble.units import Units
from nbshake._metrics.evaluator import Evaluator
from nbshake._typing import FloatArray

_SAMPLE_VALUE_COUNT = 3000
_MAX_RESIDUAL = 5e-3  # relative to a model's distance from its nearest component; allows for rounding
_EQUAL_WEIGHT_TOLERANCE = 0.02  # relative
_MIN_WEIGHT = 1e-3
_MIN_GAIN_SHARE = 0.5  # of the best combination's gain over the plain mean


@dataclass(frozen=True)
class HandMadeBlend:
    index: int
    component_indices: list[int]
    optimism: FloatArray  # draws, as a loss


def find_hand_made_blends(
    evaluator: Evaluator, units: Units, excluded_indices: list[int]
) -> tuple[list[HandMadeBlend], list[int]]:
    """Return the fitted blends, and the indices of plain averages. `excluded_indices` are known to be fitted."""
    sample = _sample_values(evaluator)
    if sample is None:
        return [], []
    sign = -1 if evaluator.greater_is_better else 1
    losses = sign * np.array([scores.mean[0] for scores in evaluator.full_data_scores])
    candidates = [index for index in np.argsort(losses, kind="stable").tolist() if index not in excluded_indices]
    bases, combinations = _separate_combinations(sample, candidates)
    average_indices = [index for index, weights in combinations.items() if _is_plain_average(weights)]
    suspects = {
        index: weights
        for index, weights in combinations.items()
        if index not in average_indices and losses[index] <= losses[bases].min()
    }
    if suspects:
        # Models that can be scored but not blended, as with labels that the truth lacks, have no best combination.
        with suppress(InputError):
            return list(_select_fitted_blends(evaluator, units, bases, suspects, losses)), average_indices
    return [], average_indices


def _select_fitted_blends(
    evaluator: Evaluator, units: Units, bases: list[int], suspects: dict[int, FloatArray], losses: FloatArray
) -> Iterator[HandMadeBlend]:
    """Yield the combinations in `suspects` that score near the best one."""
    stack = read_models(evaluator.data, allows_ordinal=False)[1][bases]
    counts = draw_resamples(units.codes, stack.shape[1:], evaluator.is_callable_metric, 0)

    @cache
    def fit_best(allow_negative: bool) -> tuple[float, FloatArray]:
        """Return the greatest loss that counts as fitted, and the optimism."""
        problem = BlendProblem(evaluator, stack, counts, allow_negative)
        best = FittedBlend(problem, problem.fit(is_regularized=False), fits_threshold=False)
        best_loss = problem.scorer.compute_loss(problem.build_prediction(best.outputs))
        mean_loss = problem.scorer.compute_loss(problem.build_prediction(stack.mean(axis=0)))
        return mean_loss - _MIN_GAIN_SHARE * (mean_loss - best_loss), best.estimate_optimism(evaluator)

    for index, weights in suspects.items():
        max_loss, optimism = fit_best(bool(weights.min() < -_MIN_WEIGHT))
        if losses[index] <= max_loss:
            yield HandMadeBlend(index, list(compress(bases, np.abs(weights) > _MIN_WEIGHT)), optimism)


def _sample_values(evaluator: Evaluator) -> FloatArray | None:
    """Return evenly spaced values of each model, or None unless the models are numbers of one shape."""
    samples = []
    for model in evaluator.data.models.model_columns if len(evaluator.data.model_names) > 2 else []:
        row_count = evaluator.truth.row_count
        sample_size = min(max(_SAMPLE_VALUE_COUNT // len(model.columns), 8), row_count)
        rows = np.linspace(0, row_count - 1, sample_size).astype(np.intp)
        frame = model.table.get_columns(model.columns)
        if any(dtype.kind not in "fiu" for dtype in frame.dtypes):
            return None
        indices = rows if model.alignment.indices is None else model.alignment.indices[rows]
        samples.append(frame.take(indices).to_numpy(np.float64).ravel())
    if len({len(values) for values in samples}) != 1 or len(samples[0]) < 2 * len(samples):
        return None
    return np.array(samples)


def _separate_combinations(sample: FloatArray, candidates: list[int]) -> tuple[list[int], dict[int, FloatArray]]:
    """Return the base models, and each other model's weights on them. `candidates` start with the best score."""
    centered = sample - sample.mean(axis=1, keepdims=True)  # a stacker may add an intercept
    factor = np.linalg.qr(centered.T, mode="r").T  # the same inner products, in as many dimensions as models
    norms = np.linalg.norm(factor, axis=1)
    distinct: list[int] = []
    for index in candidates:  # a constant or a rescaled copy is no blend, and no further component
        cosines = np.abs(factor[distinct] @ factor[index]) / np.maximum(norms[distinct] * norms[index], 1e-300)
        if norms[index] > 1e-9 * np.abs(sample[index]).max() and not (cosines > 1 - 1e-10).any():
            distinct.append(index)
    if len(distinct) < 3:
        return distinct, {}
    unit = factor[distinct] / norms[distinct, None]
    gram = unit @ unit.T
    residuals = 1 / np.sqrt(np.diag(np.linalg.inv(gram + 1e-13 * np.eye(len(gram)))))
    distances = np.sqrt(np.maximum(2 - 2 * (gram - 2 * np.eye(len(gram))).max(axis=1), 0))
    tolerances = dict(zip(distinct, _MAX_RESIDUAL * distances * norms[distinct] + 1e-6 * norms[distinct], strict=True))
    dependent = [
        index
        for index, residual in zip(distinct, residuals, strict=True)
        if residual * norms[index] < tolerances[index]
    ]
    bases = list(distinct)
    for allow_negative in (False, True):  # a convex combination identifies the blend; otherwise the best score does
        for index in [index for index in dependent if index in bases]:
            others = factor[[base for base in bases if base != index]].T
            weights = (
                np.linalg.lstsq(others, factor[index])[0]
                if allow_negative
                else nnls(others, factor[index], maxiter=50 * len(bases))[0]
            )
            if np.linalg.norm(others @ weights - factor[index]) < tolerances[index]:
                bases.remove(index)
    combinations = {
        index: np.linalg.lstsq(factor[bases].T, factor[index])[0] for index in dependent if index not in bases
    }
    return bases, combinations


def _is_plain_average(weights: FloatArray) -> bool:
    used = weights[np.abs(weights) > 1e-2 * np.abs(weights).max()]
    return bool(np.ptp(used) <= _EQUAL_WEIGHT_TOLERANCE * np.abs(used).max())
