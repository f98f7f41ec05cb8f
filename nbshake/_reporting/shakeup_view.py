"""The charts of a `Shakeup`."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import pandas as pd

from nbshake._reporting.chart_data import (
    COLORS,
    GRAY,
    Axis,
    Chart,
    Histograms,
    Layer,
    Ranges,
    ViewState,
    build_axis,
    build_bar_layer,
    build_category_axis,
    build_count_axis,
    build_series_chart,
    compute_axis_limits,
    count_decimals,
    is_in_range,
    truncate_text,
)
from nbshake._reporting.time_scale import TimeScale
from nbshake._shakeup.decisions import compute_rank_probabilities, find_first_duplicates
from nbshake._shakeup.result import Shakeup
from nbshake._typing import BoolArray, FloatArray, IntArray

_MAX_SCATTER_POINTS = 1200
_MAX_RANK_BARS = 64
_MAX_NAMED_LABELS = 15
_HISTOGRAM_TITLES = {"public": "Public score", "private": "Private score", "gap": "Gap"}
_TOOLTIPS = {
    "In these runs": "The drawn models, in the selected runs only.",
    "Mean public": "The mean public score over the selected runs.",
    "Mean private": "The mean private score over the selected runs.",
    "Chance of winning": "The share of the selected runs in which this model has the best private score.",
    "Public-private gap": "The standard deviation of the private score minus the public score.",
    "Random boards": "The gap if the rows of the leaderboards are drawn at random.",
    "Stratified boards": "The gap if both leaderboards have the same label proportions.",
}


def rank_models(result: Shakeup) -> list[int]:
    """Return the model indices, best expected private score first. A partition is ranked by CV score."""
    summary = result.summary()
    scores = summary.get("private", summary["cv"]).to_numpy()
    return np.argsort(-result.sign * scores, kind="stable").tolist()


def rank_distinct_models(result: Shakeup) -> list[int]:
    """Return the order of `rank_models`, with exact duplicates of a higher-ranked model last."""
    ranking = np.array(rank_models(result))
    is_duplicate = find_first_duplicates(result.raw_scores[:, 1, ranking]) != np.arange(len(ranking))
    return ranking[np.argsort(is_duplicate, kind="stable")].tolist()


def find_picks(result: Shakeup) -> list[int]:
    """Return the indices of the two models to submit. There are none for a partition, or if no score is defined."""
    if result.method == "partition" or np.isnan(result.adjusted_scores[1]).all():
        return []
    return [result.models.index(name) for name in result.pick(min(2, len(result.models)))]


def find_key_models(result: Shakeup) -> list[int]:
    """Return the indices of the picks and of the likeliest winner, which need not have the best expected scores."""
    if not (picks := find_picks(result)):
        return []
    return list(dict.fromkeys([*picks, int(result.summary()["p_win"].to_numpy().argmax())]))


def select_models(result: Shakeup, count: int, extra_indices: Sequence[int] = ()) -> list[int]:
    """Return `count` model indices that include the key models, and `extra_indices` besides, best first."""
    ranking = rank_distinct_models(result)
    selected_indices = {*list(dict.fromkeys([*find_key_models(result), *ranking]))[:count], *extra_indices}
    return [index for index in rank_models(result) if index in selected_indices]


def add_key_models(result: Shakeup, colors: dict[int, str]) -> dict[int, str]:
    """Return `colors` with the key models of `result` added. If the palette is full, they replace the last entries."""
    key_indices = find_key_models(result)
    kept_indices = list(dict.fromkeys([*key_indices, *colors]))[: len(COLORS)]
    return assign_colors(
        result, [index for index in colors | dict.fromkeys(key_indices) if index in kept_indices], colors
    )


def choose_score_format(result: Shakeup) -> str:
    """Return a format spec that shows the median `gap_sd` to three significant digits, or two below 0.01."""
    gap_sds = result.summary()["gap_sd"]
    positive_gap_sds = gap_sds[gap_sds > 1e-12]
    median = positive_gap_sds.median() if len(positive_gap_sds) else 0.01
    return f",.{count_decimals(median / 100 if median >= 0.01 else median / 10)}f"


def assign_colors(result: Shakeup, model_indices: Sequence[int], previous_colors: dict[int, str]) -> dict[int, str]:
    """Return a color for each of `model_indices`.

    If the palette covers all models, a model's color is fixed. Otherwise it keeps its entry in `previous_colors`.
    """
    if len(result.cv) <= len(COLORS):
        return {index: COLORS[index] for index in model_indices}
    used_colors = {previous_colors.get(index) for index in model_indices}
    unused_colors = (color for color in COLORS if color not in used_colors)
    return {index: previous_colors.get(index) or next(unused_colors) for index in model_indices}


class ShakeupView:
    """Builds the linked charts of a `Shakeup`.

    Parameters
    ----------
    result : Shakeup
    colors : dict, optional
        The models to draw, as a color by model index. By default all of up to five models, otherwise four: the
        picks, the likeliest winner and the next best.
    focus_index : int, optional
        The model by whose scores the brushes select runs. By default the best of those drawn.
    """

    def __init__(self, result: Shakeup, colors: dict[int, str] | None = None, focus_index: int | None = None) -> None:
        self.result = result
        ranking = rank_distinct_models(result)
        self.colors = colors or assign_colors(
            result, sorted(ranking) if len(ranking) <= 5 else select_models(result, 4), {}
        )
        self.model_indices = list(self.colors)
        self.focus_index = focus_index if focus_index in self.colors else min(self.model_indices, key=ranking.index)
        self.legend = {str(result.models[index]): color for index, color in self.colors.items()}
        self._path_colors = list(self.colors.values())
        public, private = (scores[:, self.model_indices] for scores in result.adjusted_scores)
        self._scores = {"public": public, "private": private, "gap": private - public}
        self._score_limits = compute_axis_limits(np.stack([public, private]))
        self._score_format = choose_score_format(result)
        self._metric_name = truncate_text(result.metric)
        self._focus_name = truncate_text(result.models[self.focus_index])
        self._histograms = {
            key: Histograms(scores, compute_axis_limits(scores) if key == "gap" else self._score_limits)
            for key, scores in self._scores.items()
        }
        # A seen public score is the same in every run. As a histogram, it would flatten those of the other models.
        self._is_seen = np.array([result.models[index] in result.seen for index in self.model_indices])
        if self._is_seen.any():
            self._histograms["public"] = Histograms(np.where(self._is_seen, np.nan, public), self._score_limits)
        self._has_ranks = result.method == "forecast" and len(ranking) > 1
        self._period_charts = [] if result.by_period is None else self._build_period_charts(result.by_period)

    def build_view_state(self, ranges: Ranges) -> ViewState:
        """Return the charts with `ranges` selected. Its keys are "public", "private" and "gap"."""
        focus_column = self.model_indices.index(self.focus_index)
        masks = [is_in_range(scores[:, focus_column], ranges.get(key)) for key, scores in self._scores.items()]
        run_mask = np.all(masks, axis=0)
        selected_runs = np.flatnonzero(run_mask)
        top_charts = [self._build_histogram_chart(key, selected_runs if ranges else None) for key in self._scores]
        bottom_charts = [self._build_scatter_chart(run_mask)]
        rank_probabilities = None
        if self._has_ranks:
            rank_probabilities = self._compute_rank_probabilities(selected_runs)
            bottom_charts.append(self._build_rank_chart(rank_probabilities))
        table = None
        if ranges and len(selected_runs):
            table = self._build_selection_table(selected_runs, rank_probabilities)
        caption = self._format_caption(ranges, len(selected_runs))
        chart_rows = [row for row in (top_charts, bottom_charts, self._period_charts) if row]
        return ViewState(chart_rows, self.legend, selected_runs, caption, table, _TOOLTIPS)

    def build_sampling_view_state(self, random_result: Shakeup, stratified_result: Shakeup) -> ViewState:
        """Return histograms of the gap under random and under stratified sampling, on shared axes."""
        results = {"Random boards": random_result, "Stratified boards": stratified_result}
        gaps = [
            (result.raw_scores[:, 1] - result.raw_scores[:, 0])[:, self.model_indices] for result in results.values()
        ]
        gap_limits = compute_axis_limits(np.concatenate(gaps))
        histograms = [Histograms(values, gap_limits) for values in gaps]
        edges = np.concatenate([histogram.edges for histogram in histograms])
        x_axis = build_axis(f"private - public {self._metric_name}", *compute_axis_limits(edges))
        y_axis = build_count_axis("runs", np.hstack([histogram.total_counts for histogram in histograms]))
        charts = [
            Chart(title, title, x_axis, y_axis, histogram.build_layers(None, self._path_colors))
            for title, histogram in zip(results, histograms, strict=True)
        ]
        columns = {
            title: self._format_scores(result.summary()["gap_sd"].iloc[self.model_indices])
            for title, result in results.items()
        }
        table = pd.DataFrame(columns, pd.Index(list(self.legend), name="Public-private gap"))
        return ViewState([charts], self.legend, table=table, tooltips=_TOOLTIPS)

    def build_label_view_state(self, ranges: Ranges) -> ViewState:
        """Return the rows per label, and the worst scores among the labels whose frequency rank is in `ranges`."""
        by_label = self.result.by_label
        assert by_label is not None
        # Columns are selected by position, because a model may also be named "rows".
        by_label = by_label.iloc[np.argsort(-by_label.iloc[:, 0].to_numpy(), kind="stable")]
        row_counts = by_label.iloc[:, 0].to_numpy()[None]
        label_count = len(by_label)
        positions = np.arange(1, label_count + 1)
        label_mask = is_in_range(positions, ranges.get("labels"))
        half_width = 0.4 if label_count < 100 else 0.5
        left, right = positions - half_width, positions + half_width
        layers = [
            build_bar_layer(left, right, row_counts, [GRAY], is_background=True),
            build_bar_layer(left, right, row_counts * label_mask, [GRAY]),
        ]
        x_axis = build_axis(f"{label_count:,} labels, the most frequent first", 0, label_count + 1, is_integer=True)
        chart_rows = [
            [Chart("labels", "Rows per label", x_axis, build_count_axis("rows", row_counts), layers, "labels")]
        ]
        if by_label.shape[1] > 1:
            chart_rows.append([self._build_worst_label_chart(by_label[label_mask])])
        return ViewState(chart_rows, self.legend, caption=f"{label_mask.sum():,} of {label_count:,} labels.")

    def _format_scores(self, scores: pd.Series) -> list[str]:
        return [format(score, self._score_format) for score in scores]

    def _format_caption(self, ranges: Ranges, selected_count: int) -> str:
        if not ranges:
            return f"All {self.result.runs:,} runs."
        conditions = " and ".join(
            f"{key} {low:{self._score_format}} to {high:{self._score_format}}" for key, (low, high) in ranges.items()
        )
        return f"{selected_count:,} of {self.result.runs:,} runs selected, where {self._focus_name} has {conditions}."

    def _build_histogram_chart(self, key: str, selected_runs: IntArray | None) -> Chart:
        histograms = self._histograms[key]
        low, high = histograms.edges[[0, -1]]
        if key == "gap":
            x_axis = build_axis("private - public", low, high)
            counts = histograms.total_counts
        else:  # the public and private histograms have the same scales
            x_axis = build_axis(self._metric_name, min(low, self._score_limits[0]), max(high, self._score_limits[1]))
            counts = np.hstack([self._histograms["public"].total_counts, self._histograms["private"].total_counts])
        if key == "private" and self._is_seen.any():  # models similar to a seen one also have narrow public histograms
            counts = histograms.total_counts
        y_axis = build_count_axis("runs", counts)
        layers = histograms.build_layers(selected_runs, self._path_colors)
        title = _HISTOGRAM_TITLES[key]
        if key == "public" and self._is_seen.any():
            x = np.repeat(self._scores["public"][:1, self._is_seen].T, 2, axis=1)
            colors = list(compress(self._path_colors, self._is_seen))
            layers.insert(0, Layer("line", x, np.tile(y_axis.limits, (len(x), 1)), colors, size=2.5))
            title = "Public (line: seen)"
        return Chart(key, title, x_axis, y_axis, layers, key)

    def _build_scatter_chart(self, run_mask: BoolArray) -> Chart:
        max_run_count = _MAX_SCATTER_POINTS // len(self.model_indices)
        x = self._scores["public"][:max_run_count].T
        y = self._scores["private"][:max_run_count].T
        diagonal = np.array([self._score_limits])
        layers = [
            Layer("line", diagonal, diagonal, [GRAY], is_background=True, size=1),
            Layer("dots", x, y, [GRAY] * len(x), is_background=True, size=2.5),
            Layer("dots", x, np.where(run_mask[:max_run_count], y, np.nan), self._path_colors, size=3),
        ]
        x_axis = build_axis(f"public {self._metric_name}", *self._score_limits)
        y_axis = build_axis(f"private {self._metric_name}", *self._score_limits)
        return Chart("scatter", "Public against private", x_axis, y_axis, layers)

    def _build_period_charts(self, by_period: pd.DataFrame) -> list[Chart]:
        """Build the scores by period, and the focus model's lead, which the models' common drift would obscure."""
        scale = TimeScale(by_period.index)
        x_axis = scale.build_axis("start of the period")
        x = scale.to_positions(by_period.index)
        scores = by_period.to_numpy().T
        charts = [
            build_series_chart(
                "periods",
                "Score by period",
                x_axis,
                self._metric_name,
                x,
                scores[self.model_indices],
                self._path_colors,
            )
        ]
        if other_indices := [index for index in self.model_indices if index != self.focus_index]:
            leads = self.result.sign * (scores[self.focus_index] - scores[other_indices])
            colors = [self.colors[index] for index in other_indices]
            title = f"Lead of {self._focus_name} by period"
            charts.append(build_series_chart("leads", title, x_axis, "lead over each", x, leads, colors, reference_y=0))
        return charts

    def _compute_rank_probabilities(self, selected_runs: IntArray) -> FloatArray:
        """Return each drawn model's distribution of private ranks, of shape (drawn_model_count, model_count)."""
        min_ranks, max_ranks = (ranks[selected_runs][:, self.model_indices] for ranks in self.result.rank_spans)
        return np.nan_to_num(compute_rank_probabilities(min_ranks, max_ranks, len(self.result.cv)))

    def _build_rank_chart(self, rank_probabilities: FloatArray) -> Chart:
        max_rank = int(np.nanmax(self.result.rank_spans[1][:, self.model_indices], initial=1))
        ranks = np.arange(1, max_rank + 1)
        probabilities = rank_probabilities[:, :max_rank]
        model_count = len(probabilities)
        if max_rank * model_count <= _MAX_RANK_BARS:
            left = ranks - 0.4 + 0.8 * np.arange(model_count)[:, None] / model_count
            layer = build_bar_layer(left, left + 0.75 / model_count, probabilities, self._path_colors)
        else:
            layer = Layer("line", np.tile(ranks, (model_count, 1)), probabilities, self._path_colors, size=2)
        # Rounded up to a multiple of 25%, so that most selections reuse the cached axes.
        y_max = 1.04 * min(np.ceil(max(probabilities.max(), 0.01) * 4) / 4, 1)
        x_axis = build_axis("private rank (1 is best)", 0.4, max_rank + 0.6, is_integer=True)
        x_axis = Axis(x_axis.label, x_axis.limits, {1.0: "1"} | x_axis.ticks)
        y_axis = build_axis("share of runs", 0, y_max, is_percent=True)
        return Chart("ranks", "Who finishes where", x_axis, y_axis, [layer])

    def _build_selection_table(self, selected_runs: IntArray, rank_probabilities: FloatArray | None) -> pd.DataFrame:
        columns = {
            f"Mean {key}": self._format_scores(pd.DataFrame(self._scores[key][selected_runs]).mean())
            for key in ("public", "private")
        }
        if rank_probabilities is not None:
            columns["Chance of winning"] = [f"{probability:.0%}" for probability in rank_probabilities[:, 0]]
        return pd.DataFrame(columns, pd.Index(list(self.legend), name="In these runs"))

    def _build_worst_label_chart(self, by_label: pd.DataFrame) -> Chart:
        scores = by_label.iloc[:, 1:].to_numpy()
        label_indices = np.argsort(self.result.sign * scores[:, self.focus_index], kind="stable")[:_MAX_NAMED_LABELS]
        x = scores[label_indices][:, self.model_indices].T
        y = np.tile(-np.arange(len(label_indices)), (len(x), 1))
        names = [f"{truncate_text(by_label.index[index], 17)} ({by_label.iloc[index, 0]:,})" for index in label_indices]
        return Chart(
            "weakest",
            f"Weakest labels of {self._focus_name} (rows)",
            build_axis(self._metric_name, *compute_axis_limits(x)),
            build_category_axis(names),
            [Layer("dots", x, y, self._path_colors, size=8)],
        )
