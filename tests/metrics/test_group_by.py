"""`Metric(group_by=)`, ndcg and `Metric("mean")`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import pearsonr, spearmanr
from sklearn.metrics import average_precision_score, ndcg_score, roc_auc_score

from nbshake import InputError, Metric, fit_blend, run_folds, score, simulate

MEAN = Metric("mean", greater_is_better=True)
DAILY_PEARSON = Metric("pearson", group_by="day")


def make_data(group_count=70, group_size=12, seed=0):
    rng = np.random.default_rng(seed)
    row_count = group_count * group_size
    y = rng.integers(4, size=row_count)
    data = pd.DataFrame({"day": rng.permutation(np.arange(row_count) % group_count), "y": y, "label": y // 2})
    for name in "ab":
        data[name] = (1 / (1 + np.exp(1.5 - y - 2 * rng.normal(size=row_count)))).round(1).clip(0.05, 0.95)
    return data.assign(w=rng.integers(1, 4, row_count), week=data.day // 2, side=rng.integers(2, size=row_count))


def average_groups(data, function):
    return np.nanmean([function(group) for _, group in data.groupby("day")])


def compute_daily_pearson(data):
    return average_groups(data, lambda group: group.y.corr(group.a))


REFERENCES = {
    "pearson": ("y", lambda group: pearsonr(group.y, group.a)[0]),
    "spearman": ("y", lambda group: spearmanr(group.y, group.a)[0]),
    "auc": ("label", lambda group: roc_auc_score(group.label, group.a)),
    "average_precision": ("label", lambda group: average_precision_score(group.label, group.a)),
    "rmse": ("y", lambda group: np.sqrt(np.mean((group.y - group.a) ** 2))),
}


@pytest.mark.parametrize("name", REFERENCES)
def test_score_with_weights_equals_reference_on_repeated_rows(name):
    data = make_data(group_size=20)
    truth, reference = REFERENCES[name]
    actual = score(data, truth=truth, pred="a", metric=Metric(name, group_by="day"), weight="w")["a"]
    assert actual == pytest.approx(average_groups(data.loc[data.index.repeat(data.w)], reference))


@pytest.mark.parametrize(
    "name",
    [
        "gini",
        "logloss",
        "balanced_logloss",
        "brier",
        "accuracy",
        "f1",
        "f1_macro",
        "mcc",
        "qwk",
        "r2",
        "mae",
        "median_ae",
        "max_error",
        "pauc@0.8",
        "fbeta@2",
        "jaccard",
        "explained_variance",
        "d2_absolute_error_score",
        "pinball@0.3",
    ],
)
def test_score_equals_mean_of_breakdown(name):
    data = make_data()
    expected = score(data, truth="label", pred="a", metric=name, by="day")["a"].mean()
    assert score(data, truth="label", pred="a", metric=Metric(name, group_by="day"))["a"] == pytest.approx(expected)


@pytest.mark.parametrize("name", ["auc", "f1_samples", "f1_macro", "lwlrap", "map@2", "logloss"])
@pytest.mark.parametrize("max_bin_values", [0, 2**24])
def test_score_of_label_sets_equals_mean_of_breakdown(name, max_bin_values, monkeypatch):
    monkeypatch.setattr("nbshake._metrics.group_scores._MAX_BIN_VALUES", max_bin_values)
    data = make_data()
    arguments = {"truth": ["label", "side"], "pred": {"m": data[["a", "b"]].to_numpy()}}
    expected = score(data, **arguments, metric=name, by="day")["m"].mean()
    assert score(data, **arguments, metric=Metric(name, group_by="day"))["m"] == pytest.approx(expected)


@settings(max_examples=15, deadline=None)
@given(seed=st.integers(0, 1000), k=st.integers(1, 7), item_count=st.integers(2, 6))
def test_ndcg_equals_scikit_learn_by_group_and_as_matrix(seed, k, item_count):
    data = make_data(9, item_count, seed)
    data["w"] = data.day + 1
    y_true, y_pred = (data.sort_values("day")[name].to_numpy().reshape(9, -1) for name in "ya")
    weights = np.arange(1, 10)
    expected = pytest.approx(ndcg_score(y_true, y_pred, k=k, sample_weight=weights))
    assert score(data, truth="y", pred="a", metric=Metric(f"ndcg@{k}", group_by="day"), weight="w")["a"] == expected
    wide = pd.DataFrame(y_true).add_prefix("item")
    assert score(wide, truth=list(wide), pred={"a": y_pred}, metric=f"ndcg@{k}", weight=weights)["a"] == expected


@pytest.mark.filterwarnings("ignore:invalid value")
def test_score_skips_and_counts_undefined_groups():
    data = make_data()
    data.loc[data.day < 3, "a"] = 0.1
    scores = score(data, truth="y", pred=["a", "b"], metric=DAILY_PEARSON)
    assert scores["a"] == pytest.approx(compute_daily_pearson(data[data.day >= 3]))
    assert "3 of 70 groups" in scores.attrs["problems"][0]
    assert "0 for 'b'" in scores.attrs["problems"][0]


@pytest.mark.parametrize("by", ["week", "side"])
def test_score_by_column_equals_score_of_subset(by):
    data = make_data(8, 40)
    actual = score(data, truth="y", pred="a", metric=DAILY_PEARSON, by=by)["a"]
    np.testing.assert_allclose(actual, [compute_daily_pearson(subset) for _, subset in data.groupby(by)])


@pytest.mark.parametrize(
    "options",
    [{}, {"group": False}, {"group": "week"}, {"time": "day"}, {"time": "week"}, {"method": "partition"}],
    ids=str,
)
def test_simulate_scores_boards_of_whole_groups(options):
    data = make_data()
    shake = simulate(data, truth="y", pred=["a", "b"], metric=DAILY_PEARSON, runs=40, **options)
    daily_scores = np.array([group.y.corr(group.a) for _, group in data.groupby("day")])
    for board, rows in enumerate(shake.rows(35)):
        counts = pd.Series(np.bincount(rows, minlength=len(data)))
        assert (counts.groupby(data[options.get("group") or "day"]).nunique() == 1).all()
        assert shake.raw_scores[35, board, 0] == pytest.approx(daily_scores[data.day.to_numpy()[rows]].mean())


def test_simulate_calls_function_once_per_group_and_model():
    row_counts = []

    def compute_error(y_true, y_pred):
        row_counts.append(len(y_true))
        return np.abs(y_true - y_pred).max()

    metric = Metric(compute_error, group_by="day", greater_is_better=False)
    simulate(make_data(), truth="y", pred=["a", "b"], metric=metric, runs=200)
    assert row_counts == [12] * 140


def test_simulate_is_rough_if_few_groups_are_defined():
    data = make_data()
    data.loc[data.day >= 10, "y"] = 1
    assert simulate(data, truth="y", pred="a", metric=DAILY_PEARSON, runs=64).rough


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metric": DAILY_PEARSON, "group": "side"}, "cross those of group_by"),
        ({"metric": Metric("pearson", group_by="side"), "time": "day"}, "span much of the data"),
        ({"metric": Metric("pearson", group_by="gaps")}, "missing in 12 rows"),
        ({"metric": "ndcg@3"}, "group_by='query'"),
        ({"metric": Metric("ndcg@3", group_by="day"), "weight": "w"}, "one weight per query"),
        ({"metric": MEAN}, "would ignore truth"),
        ({"metric": "mean", "truth": None}, "greater_is_better"),
        ({"metric": "rmse", "truth": None}, "truth is missing"),
    ],
)
def test_simulate_refuses_invalid_combination(arguments, message):
    data = make_data()
    with pytest.raises(InputError, match=message):
        simulate(data.assign(gaps=data.day.where(data.day > 0)), **{"truth": "y", "pred": "a", **arguments})


def test_run_folds_scores_by_group():
    data = make_data().eval("fold = day % 2")
    results = run_folds(data, lambda train, valid: valid.a.to_numpy(), truth="y", metric=DAILY_PEARSON)
    assert results.score == pytest.approx(compute_daily_pearson(data))
    assert results.scores.score[0] == pytest.approx(compute_daily_pearson(data[data.fold == 0]))


def test_run_folds_averages_row_scores():
    data = make_data().eval("fold = day % 2")
    assert run_folds(data, lambda train, valid: valid.a.to_numpy(), metric=MEAN).score == pytest.approx(data.a.mean())


def test_fit_blend_maximizes_score_within_groups():
    data = make_data()
    rng = np.random.default_rng(0)
    offsets = 10 * rng.normal(size=70)[data.day]
    data = data.assign(within=data.y + 0.3 * rng.normal(size=len(data)), between=offsets + data.b, y=data.y + offsets)
    data["between"] += rng.normal(size=len(data))
    blend = fit_blend(data, truth="y", pred=["within", "between"], metric=DAILY_PEARSON)
    assert blend.weights["within"] > 0.85
    assert blend.fitted_score == pytest.approx(compute_daily_pearson(data.assign(a=blend.predict(data))))
    assert "whole groups of 'day'" in blend.reading


@pytest.mark.parametrize("name", ["f1", "qwk"])
def test_fit_blend_scores_threshold_by_group(name):
    data = make_data()
    metric = Metric(name, group_by="day")
    blend = fit_blend(data, truth="label", pred=["a", "b"], metric=metric)
    expected = score(data, truth="label", pred={"m": blend.predict(data)}, metric=metric)["m"]
    assert blend.fitted_score == pytest.approx(expected)


def test_mean_averages_row_scores_without_truth():
    data = make_data()
    assert score(data, pred=["a", "b"], metric=MEAN, weight="w")["b"] == pytest.approx(
        np.average(data.b, weights=data.w)
    )
    shake = simulate(data, pred=["a", "b"], metric=Metric("mean", greater_is_better=False), group="day", runs=40)
    assert shake.raw_scores[3, 1, 0] == pytest.approx(data.a.to_numpy()[shake.rows(3)[1]].mean())
    assert not shake.greater_is_better
    assert np.isfinite(shake.summary().to_numpy()).all()


def test_fit_blend_refuses_mean():
    with pytest.raises(InputError, match="only their scores"):
        fit_blend(make_data(), pred=["a", "b"], metric=MEAN)


def test_magics_pass_group_by_and_mean(shell):
    data = make_data().eval("fold = day % 2")
    shell.user_ns.update(data=data, row_mean=MEAN)
    expected = pytest.approx(compute_daily_pearson(data))
    options = "--truth y --metric pearson --group-by day"
    assert shell.execute_cell(f"%shakeup data --pred a {options} --runs 32").cv["a"] == expected
    assert shell.execute_cell(f"%blend data --pred a {options}").fitted_score == expected
    shell.execute_cell(f"%%folds data {options} --result results\nvalid.a")
    assert shell.user_ns["results"].score == expected
    assert shell.execute_cell("%shakeup data --pred a --metric row_mean --runs 32").cv["a"] == pytest.approx(
        data.a.mean()
    )
