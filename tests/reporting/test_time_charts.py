"""Time scales, and the charts and reports of results with `time`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path

from nbshake import audit, make_folds, simulate
from nbshake._reporting.chart_data import build_interval_layer
from nbshake._reporting.folds_view import FoldsView
from nbshake._reporting.shakeup_view import ShakeupView
from nbshake._reporting.static_output import build_mime_bundle
from nbshake._reporting.time_scale import TimeScale
from nbshake._reporting.timeline import ROLE_COLORS
from nbshake._reporting.views import build_report
from tests.support.panels import MODELS, generate_daily_losses


@pytest.fixture
def panel():
    return generate_daily_losses(np.random.default_rng(0), 0, 96)


def get_charts(view_state):
    return {chart.key: chart for row in view_state.chart_rows for chart in row}


@given(st.integers(0, 10**8), st.floats(-2, 9.5), st.sampled_from([None, "America/Sao_Paulo"]))
def test_time_scale_build_axis_has_distinct_ticks_within_limits(offset, log_seconds, time_zone):
    start = pd.Timestamp("2015-01-01", tz=time_zone) + pd.Timedelta(seconds=offset)
    axis = TimeScale(pd.Index([start, start + pd.Timedelta(seconds=10**log_seconds)])).build_axis("date")
    assert 0 < len(set(axis.ticks.values())) == len(axis.ticks) <= 5
    assert all(axis.limits[0] <= position <= axis.limits[1] for position in axis.ticks)


def test_time_scale_tick_labels_name_their_positions():
    scale = TimeScale(pd.date_range("2020-02-10", periods=300))
    ticks = scale.build_axis("date").ticks
    assert scale.to_positions(pd.to_datetime(list(ticks.values()))).tolist() == list(ticks)


def test_build_interval_layer_fills_only_intervals():
    layer = build_interval_layer(np.array([0, 5, 2]), np.array([1, 9, 3]), np.array([0, 1, 2]), "red")
    points = np.random.default_rng(0).uniform([-1, -3], [10, 1], size=(2000, 2))
    x, y = points.T
    expected = [
        (x > low) & (x < high) & (abs(y + row) < 0.34) for row, (low, high) in enumerate([(0, 1), (5, 9), (2, 3)])
    ]
    assert (Path(np.column_stack([layer.x[0], layer.y[0]])).contains_points(points) == np.any(expected, axis=0)).all()


def test_shakeup_view_draws_period_scores_and_leads_of_selected_models(panel):
    result = simulate(panel, truth="y", pred=MODELS, metric="mae", time="date", runs=50)
    charts = get_charts(ShakeupView(result, {2: "red", 0: "blue"}, focus_index=0).build_view_state({}))
    expected = panel[MODELS].groupby(np.arange(len(panel)) // 12).mean()
    assert charts["periods"].layers[0].y == pytest.approx(expected[["c", "a"]].to_numpy().T, rel=1e-5)
    assert charts["periods"].layers[0].colors == charts["public"].layers[0].colors == ["red", "blue"]
    assert charts["leads"].layers[-1].y[0] == pytest.approx((expected.c - expected.a).to_numpy(), abs=1e-4)


def test_shakeup_report_states_fading_lead_in_headline(panel):
    panel["a"] = panel.b - np.linspace(2, 0, len(panel)) + np.random.default_rng(1).normal(0, 0.1, len(panel))
    report = build_report(simulate(panel, truth="y", pred=["a", "b"], metric="mae", time="date", runs=50))
    assert "The edge of 'a' over 'b' is fading" in report.headline
    assert not any("fading" in problem for problem in report.problems)


@pytest.mark.parametrize("options", [{"gap": 3, "window": 20}, {"scheme": "purged", "gap": 2, "label_end": "end"}])
def test_timeline_bars_cover_exactly_the_rows_of_each_split(panel, options):
    folds = make_folds(panel.assign(end=panel.date + pd.Timedelta(days=5)), 4, time="date", **options)
    layers = get_charts(FoldsView(folds).build_view_state({}))["timeline"].layers
    paths = {layer.colors[0]: Path(np.column_stack([layer.x[0], layer.y[0]])) for layer in layers}
    days = (panel.date - panel.date.min()).dt.days.to_numpy()
    for fold_index, split in enumerate(folds.split()):
        points = np.column_stack([days + 0.01, np.full(len(days), 0.01 - fold_index)])
        for role, indices in zip(["training", "validation"], split, strict=True):
            assert np.flatnonzero(paths[ROLE_COLORS[role]].contains_points(points)).tolist() == indices.tolist()


@pytest.mark.parametrize(
    "convert",
    [
        lambda dates: dates.dt.tz_localize("Asia/Tokyo"),
        lambda dates: dates - dates.min(),
        lambda dates: dates.dt.day_of_year,
        lambda dates: dates.dt.day_of_year / 7,
    ],
)
def test_static_output_of_time_splits_states_guarantee_and_balance(panel, convert):
    panel = panel.assign(date=convert(panel.date), label=np.where(panel.a > 10, "high", "low"))
    folds = make_folds(panel, 12, time="date", stratify="label")
    text = build_mime_bundle(folds)["text/plain"]
    assert text.startswith("No look-ahead leak: each split trains only on rows before")
    assert "12 forward time splits of 28 rows" in text
    assert "Balance: The mean of" in text
    assert "fair share" not in text


def test_folds_report_of_purged_splits_says_that_later_rows_train(panel):
    assert "later rows included" in build_report(make_folds(panel, time="date", scheme="purged")).headline


def test_folds_report_of_audit_calls_look_ahead_a_leak(panel):
    folds = audit(panel, fold=np.arange(len(panel)) % 3, time="date")
    assert "the folds LEAK" in build_mime_bundle(folds)["text/plain"]
