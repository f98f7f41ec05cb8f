"""The charts of a `Blend`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nbshake._ensemble.result import Blend
from nbshake._ensemble.summary import BEST_SINGLE, BLEND, PLAIN_MEAN
from nbshake._reporting.chart_data import (
    COLORS,
    GRAY,
    Axis,
    Chart,
    Layer,
    Ranges,
    ViewState,
    build_axis,
    build_category_axis,
    build_interval_layer,
    compute_axis_limits,
    truncate_text,
)
from nbshake._typing import IntArray

_MAX_CHARTED_MODELS = 12
_LEGEND = {BLEND: COLORS[0], BEST_SINGLE: COLORS[1], PLAIN_MEAN: COLORS[2]}
_PAIR_COLOR = COLORS[5]
_OPACITIES = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
_MIN_SHADE_RANGE = 0.01  # smaller differences between correlations are not magnified


def rank_by_weight(result: Blend) -> IntArray:
    """Return the model indices, largest absolute weight first, and among equal weights best score first."""
    losses = result.model_scores.to_numpy() * (-1 if result.greater_is_better else 1)
    return np.lexsort([losses, -result.weights.abs().to_numpy()])


class BlendView:
    """Charts the largest weights, the score against the number of models, and the correlation of errors."""

    def __init__(self, result: Blend) -> None:
        self.result = result
        self._model_indices = rank_by_weight(result)[:_MAX_CHARTED_MODELS]
        self._model_axis = build_category_axis(result.weights.index[self._model_indices])

    def build_view_state(self, ranges: Ranges) -> ViewState:
        """Return the charts. They have no brush, so `ranges` is ignored."""
        if len(self.result.weights) == 1:
            return ViewState([[self._build_score_chart()]])
        chart_rows = [[self._build_weight_chart(), self._build_model_count_chart()]]
        if (correlation := self.result.error_correlation) is not None:
            chart_rows.append([self._build_correlation_chart(correlation)])
        return ViewState(chart_rows, _LEGEND)

    def _build_score_chart(self) -> Chart:
        scores = np.array([[self.result.fitted_score, self.result.score]])
        x_axis = build_axis(truncate_text(self.result.metric), *_compute_padded_limits(scores))
        layer = Layer("dots", scores, np.array([[0.0, -1.0]]), [_LEGEND[BLEND]], size=9)
        return Chart("score", "Score", x_axis, build_category_axis(["on these rows", "on new rows"]), [layer])

    def _build_weight_chart(self) -> Chart:
        model_count = len(self.result.weights)
        weights = self.result.weights.to_numpy()[self._model_indices]
        title = "Weights" if len(weights) == model_count else f"Largest {len(weights)} of {model_count:,} weights"
        x_axis = build_axis("weight", 1.05 * min(weights.min(), 0), 1.05 * weights.max())
        layers = [
            build_interval_layer(np.zeros(len(weights)), weights, np.arange(len(weights)), _LEGEND[BLEND]),
            Layer("line", np.full((1, 2), 1 / model_count), np.array([self._model_axis.limits]), [_LEGEND[PLAIN_MEAN]]),
        ]
        return Chart("weights", title, x_axis, self._model_axis, layers)

    def _build_model_count_chart(self) -> Chart:
        scores = self.result.scores_by_model_count
        x, y = scores.index.to_numpy(np.float64)[None], scores.to_numpy()[None]
        y = np.where(np.isfinite(y), y, np.nan)
        levels = self.result.summary()["fitted"][[BEST_SINGLE, PLAIN_MEAN]]
        x_axis = build_axis("models, largest weight first", 0.6, 1.02 * x.max() + 0.4, is_integer=True)
        y_limits = _compute_padded_limits(np.append(y, levels))
        y_axis = build_axis(f"{truncate_text(self.result.metric, 14)} on these rows", *y_limits)
        level_colors = [_LEGEND[name] for name in levels.index]
        layers = [
            Layer("line", np.tile(x_axis.limits, (2, 1)), np.tile(levels.to_numpy()[:, None], 2), level_colors),
            Layer("line", x, y, [_LEGEND[BLEND]]),
            Layer("dots", x, y, [_LEGEND[BLEND]], size=6),
        ]
        return Chart("counts", "Score by number of models", x_axis, y_axis, layers)

    def _build_correlation_chart(self, correlation: pd.DataFrame) -> Chart:
        """Draw a heat map with a layer per shade. The shades span the correlations between different models."""
        values = correlation.to_numpy()[np.ix_(self._model_indices, self._model_indices)]
        np.fill_diagonal(values, np.nan)
        rows, columns = np.nonzero(np.isfinite(values))
        cells = values[rows, columns]
        low, high = (cells.min(), cells.max()) if len(cells) else (np.nan, np.nan)
        shades = ((cells - low) / max(high - low, _MIN_SHADE_RANGE) * (len(_OPACITIES) - 1)).round()
        diagonal = np.arange(len(values))
        layers = [_build_cell_layer(diagonal, diagonal, GRAY, 0.15)]
        for shade, opacity in enumerate(_OPACITIES):
            if (mask := shades == shade).any():
                layers.append(_build_cell_layer(rows[mask], columns[mask], _PAIR_COLOR, opacity))
        if not len(cells):
            scale = "undefined, since errors are constant"
        elif high - low < _MIN_SHADE_RANGE / len(_OPACITIES):
            scale = f"correlation {high:z.3f}"
        else:
            scale = f"from {low:z.3f} (faintest) to {high:z.3f} (strongest)"
        names = self.result.weights.index[self._model_indices]
        # The columns are numbered, since they are too narrow for names.
        ticks = {float(index): str(index + 1) for index in range(len(names))}
        x_axis = Axis(scale, (-0.5, len(names) - 0.5), ticks)
        y_ticks = {float(-index): f"{truncate_text(name)} ({index + 1})" for index, name in enumerate(names)}
        title = "Correlation of errors (lower blends better)"
        return Chart("correlation", title, x_axis, replace(self._model_axis, ticks=y_ticks), layers, is_wide=True)


def _build_cell_layer(rows: IntArray, columns: IntArray, color: str, opacity: float) -> Layer:
    return replace(build_interval_layer(columns - 0.49, columns + 0.49, rows, color, height=0.92), fill_opacity=opacity)


def _compute_padded_limits(values: np.ndarray) -> tuple[float, float]:
    """Return limits that keep markers inside the axes."""
    low, high = compute_axis_limits(values)
    return low - 0.08 * (high - low), high + 0.08 * (high - low)
