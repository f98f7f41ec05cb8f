"""Cut points that turn one score per row into ordered grades. A position is an index into `SortedRows.boundaries`."""

import numpy as np
from scipy.optimize import isotonic_regression

from nbshake._metrics.confusion import ConfusionCounts, compute_grade_moments, compute_qwk
from nbshake._metrics.cut_search import CountObjective, SortedRows, find_best_index
from nbshake._metrics.evaluator import Evaluator
from nbshake._metrics.resample_batch import safe_divide
from nbshake._typing import FloatArray, IntArray

_MAX_ITERATION_COUNT = 30
_WINDOW_CENTERS = (1 - np.cos(np.linspace(0, np.pi, 130)[1:-1])) / 2  # quantiles, denser towards both ends
_BANDWIDTH = 0.4  # the window's half width, as a fraction of the rows, times row_count ** -0.2
_EXACT_OPTIMISM = 12.0  # a bound on the exact cuts' relative gain from noise, times row_count ** (2 / 3)


def fit_kappa_cuts(rows: SortedRows, grades: FloatArray) -> FloatArray:
    """Maximize quadratic weighted kappa, which is 1 - N / D with N and D sums over rows.

    For a ratio r, N - r * D is least where the isotonic regression of the grade on the score crosses
    (1 - r) * midpoint + r * mean grade, for each midpoint of adjacent grades. Iterating on r (Dinkelbach, 1967) gives
    the global optimum. The crossings of a smoothed regression vary less, and are used unless they are clearly worse.
    """
    midpoints = (grades[1:] + grades[:-1]) / 2
    weights = rows.accumulate(1.0)
    y_true = grades[rows.codes]
    if not weights[-1] or np.ptp(y_true) == 0:
        return midpoints
    mean = rows.weights @ y_true / weights[-1]
    y_true = y_true - mean
    grades = grades - mean
    sums = rows.accumulate(y_true)
    total_square = rows.weights @ y_true**2

    def compute_kappa(positions: IntArray) -> float:
        edges = np.concatenate([[0], positions, [-1]])
        upper, lower = edges[1:], edges[:-1]
        covariance = grades @ (sums[upper] - sums[lower])
        return float(2 * covariance / (total_square + grades**2 @ (weights[upper] - weights[lower])))

    tie_weights = np.maximum(np.diff(weights), 1e-16 * weights[-1])
    regression = isotonic_regression(np.diff(sums) / tie_weights, weights=tie_weights).x
    kappa = 1.0
    for _ in range(_MAX_ITERATION_COUNT):
        levels = kappa * (midpoints - mean)
        positions = np.searchsorted(regression, levels)
        previous, kappa = kappa, max(compute_kappa(positions), 0.0)
        if kappa == previous:
            break
    smooth_cuts = _find_smooth_crossings(rows, weights, sums, levels)
    smooth_kappa = compute_kappa(np.searchsorted(rows.boundaries, np.searchsorted(rows.scores, smooth_cuts)))
    if kappa - smooth_kappa < min(_EXACT_OPTIMISM * len(y_true) ** (-2 / 3), 0.5) * (1 - smooth_kappa):
        return smooth_cuts
    return np.array([rows.get_cut(position) for position in positions])


def _find_smooth_crossings(rows: SortedRows, weights: FloatArray, sums: FloatArray, levels: FloatArray) -> FloatArray:
    """Interpolate between the mean scores and mean grades of rank windows, which narrow towards both ends."""
    row_count = len(rows.scores)
    centers = _WINDOW_CENTERS
    half_widths = np.minimum(_BANDWIDTH * row_count**-0.2, 0.8 * np.minimum(centers, 1 - centers))
    lower = np.searchsorted(rows.boundaries, ((centers - half_widths) * row_count).astype(np.intp), "right") - 1
    upper = np.searchsorted(rows.boundaries, ((centers + half_widths) * row_count).astype(np.intp) + 1)
    totals = np.maximum(weights[upper] - weights[lower], 1e-16 * weights[-1])
    score_sums = rows.accumulate(rows.scores)
    mean_grades = isotonic_regression((sums[upper] - sums[lower]) / totals, weights=totals).x
    return np.asarray(np.interp(levels, mean_grades, (score_sums[upper] - score_sums[lower]) / totals))


def compute_kappa_gains(evaluator: Evaluator, predictions: list[IntArray], counts: IntArray) -> FloatArray:
    """Return each prediction's qwk on its own resample, less that on all rows. It is far faster than a scorer each."""
    grades = np.array(evaluator.truth.labels, dtype=np.float64)
    grades -= grades[0]
    moments = compute_grade_moments(np.repeat(grades, len(grades)), np.tile(grades, len(grades)))
    row_weights = CountObjective.from_evaluator(evaluator).scorer.row_weights
    offsets = len(grades) * evaluator.truth.classes[0].codes.astype(np.intp)
    means = np.empty((moments.shape[1], 2, len(counts)))
    for index, (classes, row_counts) in enumerate(zip(predictions, counts, strict=True)):
        cells = offsets + classes
        sums = np.array(
            [np.bincount(cells, weights, len(moments)) for weights in (row_weights * row_counts, row_weights)]
        )
        means[:, :, index] = safe_divide(moments.T @ sums.T, sums.sum(axis=1))
    on_resample, on_all_rows = compute_qwk(means)
    return np.asarray(on_resample - on_all_rows)


def search_cut_points(objective: CountObjective, rows: SortedRows, grades: FloatArray) -> FloatArray:
    """Exact coordinate search, from rounding and from the cuts that reproduce the grades' frequencies."""
    by_grade = np.array([rows.accumulate(rows.codes == code) for code in range(len(grades))])
    weights = by_grade.sum(axis=0)
    rounding = np.searchsorted(rows.boundaries, np.searchsorted(rows.scores, (grades[1:] + grades[:-1]) / 2))
    matching = np.searchsorted(weights, by_grade[:-1, -1].cumsum()).clip(max=len(weights) - 1)
    results = [_ascend_coordinates(objective, by_grade, weights, start) for start in (rounding, matching)]
    positions = max(results, key=lambda result: result[0])[1]
    return np.array([rows.get_cut(position) for position in positions])


def _ascend_coordinates(
    objective: CountObjective, by_grade: FloatArray, weights: FloatArray, start: IntArray
) -> tuple[float, IntArray]:
    edges = np.concatenate([[0], start, [len(weights) - 1]])
    codes = np.arange(len(by_grade))[:, None]
    best_value = -np.inf
    for _ in range(_MAX_ITERATION_COUNT):
        previous_value = best_value
        for index in range(1, len(edges) - 1):
            candidates = np.repeat(edges[:, None], edges[index + 1] - edges[index - 1] + 1, axis=1)
            candidates[index] = np.arange(edges[index - 1], edges[index + 1] + 1)
            correct = by_grade[codes, candidates[1:]] - by_grade[codes, candidates[:-1]]
            support = np.broadcast_to(by_grade[:, -1:], correct.shape)
            values = objective.evaluate(ConfusionCounts(support, np.diff(weights[candidates], axis=0), correct))
            edges[index] = candidates[index, find_best_index(values)]
            best_value = values.max()
        if best_value <= previous_value + 1e-12:
            break
    return best_value, edges[1:-1]
