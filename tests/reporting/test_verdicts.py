"""The verdicts, tables and charts that users read first."""

import re
from html import unescape
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbshake import audit, fit_blend, make_folds, measure_shift, run_folds, simulate
from nbshake._reporting import html
from nbshake._reporting.blend_report import _choose_score_format
from nbshake._reporting.chart_data import Axis, drop_overlapping_ticks, truncate_text
from nbshake._reporting.fold_results_view import FoldResultsView
from nbshake._reporting.folds_verdict import compute_min_deviations
from nbshake._reporting.folds_view import FoldsView
from nbshake._reporting.report import split_message
from nbshake._reporting.shakeup_view import ShakeupView, add_key_models
from nbshake._reporting.views import build_report
from tests.support.datasets import BENGALI_TARGETS

RESULT_FACTORIES = {
    "folds": lambda data: make_folds(data, stratify="y", group="user"),
    "time_splits": lambda data: make_folds(data.assign(day=range(len(data))), time="day", gap=2),
    "forecast": lambda data: simulate(data, truth="y", pred="a:c", metric="auc", runs=50).given({"a": 0.9}),
    "partition": lambda data: simulate(data, truth="y", pred="a:c", metric="auc", runs=50, method="partition"),
    "blend": lambda data: fit_blend(data, truth="y", pred="a:c", metric="rmse"),
    "fold_results": lambda data: run_folds(
        data, lambda _, valid: valid.a, folds=make_folds(data), truth="y", metric="auc"
    ),
    "shift": lambda data: measure_shift(data[["a", "b"]], data[["a", "b"]] + 1),
}


@pytest.mark.parametrize("name", RESULT_FACTORIES)
def test_build_report_gives_each_header_words_and_tooltip(train, name):
    report = build_report(RESULT_FACTORIES[name](train))
    markup = html.render_header(report, {})
    assert unescape(markup).index(report.headline) < markup.index("<table")
    for header in report.table.columns:
        assert "_" not in header
        assert f'title="{report.tooltips[header]}"' in unescape(markup)


def test_folds_headline_judges_leaks(train):
    assert build_report(make_folds(train, group="user")).headline.startswith("No leak: 60 groups stay whole.")
    assert build_report(make_folds(train)).headline == "No group was given, so leaks were not checked."
    report = build_report(audit(train, "y", group="user"))
    markup = html.render_header(report, {})
    assert "the folds LEAK" in report.headline
    assert markup.index("Leak: ") < markup.index("<table")


def test_folds_report_treats_rare_labels_as_unavoidable():
    folds = make_folds(pd.DataFrame({"y": [*["common"] * 100, *"abcdefgh"]}), stratify="y")
    report = build_report(folds)
    assert "Balance is the best possible" in report.headline
    assert (report.problems, report.notes) == ([], folds.problems)
    assert report.table.index[1] == "common"


def test_folds_headline_distinguishes_unavoidable_from_avoidable_imbalance():
    data = pd.DataFrame({"y": np.repeat(["a", "b"], [20, 80]), "user": np.arange(100) // 20})
    assert "The imbalance is unavoidable" in build_report(make_folds(data, stratify="y", group="user")).headline
    assert "is avoidable" in build_report(audit(data, "user", stratify="y", group=False)).headline
    paired_data = data.assign(pair=np.arange(100) // 2)
    assert "may be avoidable" in build_report(audit(paired_data, "user", stratify="y", group="pair")).headline


@settings(max_examples=25, deadline=None)
@given(st.lists(st.integers(1, 9), min_size=3, max_size=6))
def test_compute_min_deviations_never_exceeds_brute_force_minimum(group_sizes):
    data = pd.DataFrame({"user": np.repeat(np.arange(len(group_sizes)), group_sizes), "y": "a"})
    folds = make_folds(data, 3, stratify="y", group="user")
    minimum = min(
        np.abs(np.bincount(assignment, group_sizes, minlength=3) - len(data) / 3).max()
        for assignment in product(range(3), repeat=len(group_sizes))
    )
    assert compute_min_deviations(folds, np.array([0]))[0] <= minimum + 1e-9


def test_bengali_report_names_every_spread_root_in_one_sentence(real):
    folds = make_folds(real("bengali/sample"), compose=BENGALI_TARGETS)
    [line] = [line for line in repr(folds).splitlines() if "spread by row" in line]
    assert sorted(map(int, re.findall(r"grapheme_root=(\d+)", line))) == sorted(folds.spread.index.get_level_values(0))
    assert "unavoidable" in build_report(folds).headline


def test_folds_report_and_charts_show_all_of_12_folds(train):
    folds = make_folds(train, 12, stratify="y")
    view_state = FoldsView(folds).build_view_state({})
    assert list(build_report(folds).table.columns) == [f"fold {index}" for index in range(12)]
    assert len(set(view_state.legend.values())) == 12
    assert [label.get_text() for label in folds.plot().axes[0].get_xticklabels()] == list(map(str, range(12)))


def test_render_footer_collapses_long_list_without_omitting_items():
    labels = [f"label{index}" for index in range(200)]
    markup = html.render_footer(build_report(make_folds(pd.DataFrame({"y": labels}), stratify="y")))
    assert "<details>" in markup
    assert set(re.findall(r"label\d+", markup)) == set(labels)


@given(st.lists(st.text("abc", min_size=1, max_size=30), max_size=100))
def test_split_message_splits_between_words(words):
    preview, remainder = split_message(" ".join(words))
    assert preview.split() + remainder.split() == words


@given(st.lists(st.text("abc", min_size=1, max_size=10), min_size=1, max_size=8))
def test_truncate_text_keeps_words_whole(words):
    text = truncate_text("_".join(words))
    assert len(text) <= 24
    assert set(re.split("[_…]", text)) <= set(words)


def test_drop_overlapping_ticks_keeps_every_second_tick_of_narrow_axis():
    axis = Axis("", (0, 4), {float(position): "0.000" for position in range(5)})
    assert drop_overlapping_ticks(axis, 400, 7) == axis
    assert list(drop_overlapping_ticks(axis, 100, 7).ticks) == [0, 2, 4]


def test_shakeup_table_and_charts_include_winner_and_picks_with_low_expected_scores():
    random = np.random.default_rng(0)
    errors = random.normal(size=400)
    models = {f"duplicate{index}": errors + 0.002 * random.normal(size=400) for index in range(14)}
    hedge = random.normal(size=400)
    models["hedge"] = 1.02 * hedge * np.sqrt(np.mean(errors**2) / np.mean(hedge**2))
    data = pd.DataFrame({"y": random.normal(size=400)})
    result = simulate(data, truth="y", pred={name: data.y + values for name, values in models.items()}, metric="rmse")
    summary = result.summary()
    assert summary.private.idxmax() == summary.p_win.idxmax() == "hedge"
    table = build_report(result).table
    assert table.index[table["Submit"] != ""].tolist() == result.pick(2)
    assert {"hedge", *result.pick(2)} <= set(ShakeupView(result).legend)
    colors = add_key_models(result, {0: "red"})
    assert colors[0] == "red"
    assert {"hedge", *result.pick(2)} <= {result.models[index] for index in colors}


def test_seen_public_score_does_not_flatten_histograms(train):
    result = simulate(train, truth="y", pred="a:c", metric="auc")
    result = result.given({"a": round(result.cv["a"], 5)})
    public_chart, private_chart, _ = ShakeupView(result).build_view_state({}).chart_rows[0]
    assert private_chart.layers[-1].y.max() > 0.9 * private_chart.y.limits[1]
    assert public_chart.y.limits[1] < result.runs / 2
    assert public_chart.layers[0].x.tolist() == [pytest.approx([result.seen["a"]] * 2, abs=1e-4)]


def test_choose_score_format_separates_clear_gain_from_noise():
    summary = pd.DataFrame({"fitted": [0.9996, 0.9992], "gain": [np.nan, 0.00052], "noise": [np.nan, 0.00048]})
    score_format = _choose_score_format(summary)
    assert [format(value, score_format) for value in (0.00052, 0.00048)] == ["0.00052", "0.00048"]


def test_leak_report_expands_to_every_split_group():
    users = [f"user_{index}" for index in range(200)]
    folds = audit(pd.DataFrame({"user": users * 2, "fold": np.repeat([0, 1], 200)}), group="user")
    markup = unescape(html.render_header(build_report(folds), {}))
    assert set(re.findall(r"'(user_\d+)'", markup)) == set(users)
    assert len(re.findall(r"user_\d+", markup.partition("</summary>")[0])) < 20
    assert len(re.findall(r"user_\d+", repr(folds))) < 20


def test_shift_report_expands_to_every_unseen_category():
    known_values = list("ab") * 600
    unseen_values = {f"site{column}": [f"new_{column}_{index}" for index in range(80)] for column in range(6)}
    train = pd.DataFrame(dict.fromkeys(unseen_values, known_values))
    test = pd.DataFrame({name: known_values + values * 5 for name, values in unseen_values.items()})
    shift = measure_shift(train, test)
    markup = unescape(html.render_footer(build_report(shift)))
    assert len(set(re.findall(r"new_\d_\d+", markup))) == 6 * 80
    assert markup.count("has 80 values only in the test set, in 25% of its rows") == 6
    assert markup.count("<details>") == 6 + 1
    assert "And 2 more, in .unseen_categories." in repr(shift)
    assert len(re.findall(r"new_\d_\d+", repr(shift))) < 80


def test_duration_chart_includes_zero(train):
    chart = FoldResultsView(RESULT_FACTORIES["fold_results"](train)).build_view_state({}).chart_rows[0][-1]
    assert chart.title == "Duration per split"
    assert 0.0 in chart.y.ticks


def test_rank_chart_has_tick_at_first_rank():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 13))).add_prefix("m")
    figure = simulate(data, truth="m0", pred="m1:m12", metric="rmse", runs=50).plot()
    (axes,) = (axes for axes in figure.axes if axes.get_xlabel().startswith("private rank"))
    assert axes.get_xticks()[0] == 1
