import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nbshake import simulate
from nbshake._reporting.chart_data import Histograms, build_axis, compute_axis_limits
from nbshake._reporting.matplotlib_renderer import CachedRenderer
from nbshake._reporting.shakeup_view import ShakeupView

columns = st.lists(st.floats(-1e12, 1e12) | st.just(np.nan), min_size=1, max_size=20).map(np.vstack)


def test_build_view_state_histogram_matches_numpy(train):
    result = simulate(train, truth="y", pred="a:c", metric="logloss")
    scores = result.forecasts.pivot(index="run", columns="model")
    median = scores.public.a.median()
    view_state = ShakeupView(result).build_view_state({"public": (0, median)})
    assert view_state.selection.tolist() == np.flatnonzero(scores.public.a <= median).tolist()
    private_layer = view_state.chart_rows[0][1].layers[-1]
    expected_counts, _ = np.histogram(scores.private.b[view_state.selection], private_layer.x[1, ::2])
    assert private_layer.y[1, 1:-1:2].tolist() == expected_counts.tolist()


@given(columns)
def test_histograms_count_every_finite_value(values):
    assert Histograms(values, compute_axis_limits(values)).total_counts.sum() == np.isfinite(values).sum()


@given(columns)
def test_build_axis_returns_distinct_tick_labels(values):
    tick_labels = list(build_axis("", *compute_axis_limits(values)).ticks.values())
    assert len(set(tick_labels)) == len(tick_labels) > 0


def test_render_png_with_cached_axes_matches_new_renderer(train):
    view = ShakeupView(simulate(train, truth="y", pred="a", metric="auc"))
    renderer = CachedRenderer()
    unfiltered_png = renderer.render_png(view.build_view_state({}))
    filtered_state = view.build_view_state({"gap": (0, 1)})
    assert unfiltered_png != renderer.render_png(filtered_state) == CachedRenderer().render_png(filtered_state)
