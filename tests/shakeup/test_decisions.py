"""Summaries, comparisons and picks follow from the posterior draws."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from nbshake import InputError, simulate
from tests.support.competitions import ROW_COUNT, simulate_exact_means


def pivot_forecasts(result, board):
    return result.forecasts.pivot(index="run", columns="model", values=board)


@pytest.mark.parametrize("metric", ["auc", "logloss"])
def test_summary_and_compare_equal_statistics_of_forecasts(train, metric):
    result = simulate(train, truth="y", pred="a:c", metric=metric)
    public, private = pivot_forecasts(result, "public"), pivot_forecasts(result, "private")
    gaps = result.scores.pivot(index="run", columns="model", values="gap")
    summary = result.summary()
    expected = [result.cv, gaps.std(), private.mean(), private.quantile(0.05), private.quantile(0.95)]
    assert list(summary) == ["cv", "gap_sd", "private", "low", "high", "p_win"]
    assert pytest.approx(np.array(expected)) == summary.to_numpy()[:, :5].T
    win_rate = ((result.sign * private).idxmax(axis=1) == "a").mean()
    assert [summary.p_win["a"], result.ranks().loc["a", 1]] == pytest.approx([win_rate] * 2)
    differences = private.a - private.b
    flip_rate = (differences * (public.a - public.b) < 0).mean()
    expected = [differences.mean(), *differences.quantile([0.05, 0.95]), (result.sign * differences > 0).mean()]
    assert result.compare("a", "b").tolist() == pytest.approx([*expected, flip_rate])
    assert result.shake == pytest.approx((public.rank(axis=1) - private.rank(axis=1)).abs().mean(axis=None) / 3)
    assert result.describe().equals(gaps.describe())


@pytest.mark.parametrize("metric", ["auc", "logloss", "rmse"])
def test_forecasts_of_one_model_equal_raw_scores(train, metric):
    result = simulate(train, truth="y", pred="a", metric=metric)
    assert result.forecasts.equals(result.scores)


def test_margin_matches_normal_closed_form():
    assert simulate_exact_means([1.0, 0.0]).margin("m0", "m1") == pytest.approx(stats.norm.ppf(0.9) * 2, rel=0.06)


@pytest.mark.parametrize("n", [1, 2, 3])
@pytest.mark.parametrize(("include", "exclude"), [([], []), (["m2"], []), (["m0"], ["m11", "m9"])])
def test_pick_equals_brute_force(n, include, exclude):
    result = simulate_exact_means(np.linspace(0, 3, 12), runs=500)
    private = pivot_forecasts(result, "private").drop(columns=exclude)
    subsets = [list(names) for names in combinations(private, n) if set(include) <= set(names)]
    expected = max(subsets, key=lambda names: private[names].to_numpy().max(axis=1).mean())
    assert set(result.pick(n, include=include, exclude=exclude)) == set(expected)


def test_pick_takes_one_name_as_include_or_exclude():
    assert simulate_exact_means([9, 6, 3, 0], runs=200).pick(include="m3", exclude="m0") == ["m1", "m3"]


def test_large_pick_is_no_worse_than_best_by_cv():
    result = simulate_exact_means(np.linspace(0, 3, 60), runs=500)
    private = pivot_forecasts(result, "private")
    assert private[result.pick(6)].max(axis=1).mean() >= private[result.cv.nlargest(6).index].max(axis=1).mean()


def test_pick_excludes_near_duplicate_model_and_report_explains_it():
    noise = np.random.default_rng(0).normal(size=(ROW_COUNT, 3))
    noise[:, 1] = noise[:, 0] + 0.05 * noise[:, 1]
    result = simulate_exact_means([1, 0.99, 0], noise)
    assert "m2" in result.pick()
    assert "m2 is a better hedge than" in repr(result)


def test_report_names_toss_up_for_second_pick():
    assert "toss-up" in repr(simulate_exact_means([2, 0, 0, 0]))


@pytest.mark.parametrize("metric", ["auc", "rmse", "accuracy", "r2"])
def test_perfect_and_constant_models_leave_no_nan(train, metric):
    pred = {"perfect": train.y * 1.0, "again": train.y * 1.0, "flat": np.full(300, 0.5), "a": train.a, "b": train.b}
    result = simulate(train, truth="y", pred=pred, metric=metric, runs=100)
    summary = result.summary()
    assert summary.notna().all(axis=None)
    assert summary.loc["perfect", ["gap_sd", "p_win"]].tolist() == [0, 0.5]
    assert summary.low["perfect"] == summary.high["perfect"] == summary.cv["perfect"]
    assert "data:image/png" in result._repr_html_()
    for names in (["perfect"], ["flat"], ["perfect", "again"], list(pred)):
        assert result.given(result.cv[names].round(3)).summary().notna().all(axis=None)


@pytest.mark.parametrize("runs", [1, 2, 7, 9])
def test_few_runs_give_finite_forecasts(train, runs):
    result = simulate(train, truth="y", pred="a:c", metric="auc", runs=runs)
    for forecast in (result, result.given({"a": 0.9}), result.given({"a": 0.9, "b": 0.85})):
        assert np.isfinite(forecast.adjusted_scores).all()


def test_partition_gives_only_figures_of_the_gap(train):
    result = simulate(train, truth="y", pred="a:c", metric="auc", method="partition", runs=50)
    assert (list(result.summary()), list(result.compare("a", "b").index)) == (["cv", "gap_sd"], ["diff", "p_flip"])
    for method in (result.pick, result.luck, result.ranks, lambda: result.given({"a": 1})):
        with pytest.raises(InputError, match="method='forecast'"):
            method()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda result: result.compare("m0", "m11"), "Did you mean 'm1'"),
        (lambda result: result.pick(3), "Cannot pick 3 of 2 models"),
        (lambda result: result.pick(exclude=["m0"]), "Cannot pick 2 of 1 model"),
        (lambda result: result.pick(1, include=["m0", "m1"]), "include names 2 models"),
        (lambda result: result.pick(1, include=["m0"], exclude=["m0"]), "both name 'm0'"),
        (lambda result: result.rows(10), r"0\.\.9"),
    ],
)
def test_invalid_arguments_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call(simulate_exact_means([0, 1], runs=10))


@pytest.mark.parametrize(("error_count", "is_rough"), [(0, True), (4, True), (30, False)])
def test_interval_from_few_errors_is_rough(train, error_count, is_rough):
    result = simulate(train, truth="y", pred=(train.y ^ (train.index < error_count)).rename("p"), metric="accuracy")
    assert (result.rough, "(90%" not in repr(result), len(result.problems)) == (is_rough, is_rough, is_rough)
