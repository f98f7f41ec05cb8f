"""Blend weights, and the score to expect of them."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import cohen_kappa_score, log_loss, mean_pinball_loss, roc_auc_score

from nbshake import InputError, Metric, fit_blend, make_folds, run_folds, score, simulate
from tests.support.generators import generate_problem


def generate_frame(row_count, model_count=4, seed=0, noise=None):
    rng = np.random.default_rng(seed)
    y_true = rng.normal(size=row_count)
    errors = rng.normal(size=(row_count, 1)) + (0.3 if noise is None else noise) * rng.normal(
        size=(row_count, model_count)
    )
    return pd.DataFrame(y_true[:, None] + errors).add_prefix("m").assign(y=y_true)


@pytest.mark.parametrize("metric", ["rmse", "mse", "mae", "r2", lambda y_true, y_pred: np.abs(y_true - y_pred).mean()])
def test_constant_errors_cancel(metric):
    data = generate_frame(200).eval("a = y + 1").eval("b = y - 1").eval("c = y + 5").eval("d = y - 3")
    blend = fit_blend(data, truth="y", pred=["a", "b", "c"], metric=metric)
    assert blend.predict(data) == pytest.approx(data.y.to_numpy(), abs=0.01)
    for pred in (["a", "d"], ["d", "a"]):
        weights = fit_blend(data, truth="y", pred=pred, metric=metric).weights
        assert weights.to_dict() == pytest.approx({"a": 0.75, "d": 0.25}, abs=0.003)


def test_perfect_model_takes_all_weight_from_a_constant():
    data = pd.DataFrame({"y": [0, 1] * 50, "constant": 0.5}).assign(
        perfect=lambda frame: frame.y * 0.2 + frame.index / 1e3
    )
    blend = fit_blend(data, truth="y", pred=["constant", "perfect"], metric="auc")
    assert (blend.weights.tolist(), blend.score) == ([0, 1], 1)


def test_duplicate_model_changes_no_prediction():
    data = generate_frame(300).eval("copy = m0")
    once, twice = (fit_blend(data, truth="y", pred=pred, metric="rmse") for pred in ("m0:m3", ["m0:m3", "copy"]))
    assert twice.predict(data) == pytest.approx(once.predict(data))


@pytest.mark.parametrize(
    ("metric", "problem_type", "compute_loss"),
    [
        ("rmse", "regression", lambda y_true, y_pred: np.sqrt(np.mean((y_true - y_pred) ** 2))),
        ("mae", "regression", lambda y_true, y_pred: np.mean(np.abs(y_true - y_pred))),
        (None, "regression", lambda y_true, y_pred: mean_pinball_loss(y_true, y_pred, alpha=0.9)),
        ("logloss", "binary_scores", log_loss),
        ("logloss", "multiclass_scores", log_loss),
        ("auc", "binary_scores", lambda y_true, y_pred: -roc_auc_score(y_true, y_pred)),
        ("auc", "multilabel_scores", lambda y_true, y_pred: -roc_auc_score(y_true, y_pred)),
    ],
)
def test_weights_reach_the_optimum_on_large_data(metric, problem_type, compute_loss):
    y_true, models = generate_problem(problem_type, 6000, 3)
    models["m2"] = 0.5 * models["m2"] + 0.5 * models["m2"][::-1]
    stack = np.array(list(models.values()))
    data = pd.DataFrame(y_true).add_prefix("y")
    blend = fit_blend(
        data, truth=list(data), pred=models, metric=metric or Metric(compute_loss, greater_is_better=False)
    )

    def compute_blend_loss(logits):
        return compute_loss(y_true, np.tensordot(np.exp(logits) / np.exp(logits).sum(), stack, 1))

    options = {"maxfev": 60, "initial_simplex": np.vstack([np.zeros(3), 2 * np.eye(3)])}
    best_loss = minimize(compute_blend_loss, np.zeros(3), method="Nelder-Mead", options=options).fun
    loss = compute_loss(y_true, blend.predict(models))
    assert abs(loss) == pytest.approx(abs(blend.fitted_score))
    assert loss - best_loss < 0.1 * (compute_blend_loss(np.zeros(3)) - best_loss) + 2e-4


def test_negative_weights_equal_least_squares():
    data = generate_frame(20_000, 2).eval("m2 = 2 * m1 - y + 0.2 * sin(100 * y)")
    blend = fit_blend(data, truth="y", pred=["m0", "m1", "m2"], metric="rmse", allow_negative=True)
    expected = (
        LinearRegression(fit_intercept=False).fit(data[["m1", "m2"]].sub(data.m0, axis=0), data.y - data.m0).coef_
    )
    assert blend.weights[1:].tolist() == pytest.approx(expected.tolist(), abs=0.02)


def test_ranks_are_blended_where_scales_differ():
    y_true, models = generate_problem("binary_scores", 2000, 2)
    data = pd.DataFrame(models).assign(y=y_true).eval("m1 = 1000 * m1 - 300")
    blend = fit_blend(data, truth="y", pred=["m0", "m1"], metric="auc")
    assert "Ranks are blended" in blend.reading
    assert blend.fitted_score == pytest.approx(
        roc_auc_score(y_true, data[["m0", "m1"]].rank() @ blend.weights), abs=1e-3
    )
    assert blend.predict(data[:3]) == pytest.approx(np.asarray(blend.oof[:3]))


def test_expected_score_is_unbiased():
    biases = []
    for seed in range(30):
        data = generate_frame(20_100, 12, seed, noise=0.5)
        blend = fit_blend(data[:100], truth="y", pred="m0:m11", metric="mse")
        errors = (blend.predict(data) - data.y) ** 2, (data.loc[:, "m0":"m11"].mean(axis=1) - data.y) ** 2
        actual_gain, mean_score = (errors[1] - errors[0])[100:].mean(), errors[1][:100].mean()
        biases.append([mean_score - blend.score - actual_gain, mean_score - blend.fitted_score - actual_gain])
    expected_bias, fitted_bias = np.mean(biases, axis=0)
    assert abs(expected_bias) < 0.35 * fitted_bias


@pytest.mark.parametrize("argument", ["group", "time"])
def test_dependent_rows_raise_the_optimism(argument):
    data = generate_frame(32, 8, noise=1).assign(unit=range(32)).loc[np.arange(32).repeat(30)]
    plain, aware = (
        fit_blend(data, truth="y", pred="m0:m7", metric="rmse", **extra) for extra in ({}, {argument: "unit"})
    )
    assert aware.score - aware.fitted_score > 4 * (plain.score - plain.fitted_score)


def test_blend_counts_for_its_expected_score():
    data = generate_frame(200, 10)
    blend = fit_blend(data, truth="y", pred="m0:m9", metric="rmse")
    shuffled = data.sample(frac=1, random_state=0)
    assert score(shuffled, truth="y", pred=blend, metric="rmse").iloc[0] == pytest.approx(blend.score)
    assert score(data, truth="y", pred=blend, metric="mae").iloc[0] > np.abs(blend.predict(data) - data.y).mean()
    result = simulate(data, truth="y", pred={"blend": blend, "in-sample": blend.predict(data)}, metric="rmse")
    assert result.cv.tolist() == pytest.approx([blend.score, blend.fitted_score])
    assert result.compare("blend", "in-sample")["diff"] == pytest.approx(blend.score - blend.fitted_score, rel=0.1)


@pytest.mark.parametrize("kind", ["convex", "rounded", "ridge"])
def test_hand_made_blend_is_named_and_plain_average_is_not(kind):
    data = generate_frame(300, 10)
    models = data.loc[:, "m0":"m9"]
    result = minimize(
        lambda weights: np.mean((models @ weights - data.y) ** 2),
        np.full(10, 0.1),
        bounds=[(0, 1)] * 10,
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
    )
    blends = {"convex": models @ result.x, "rounded": (models @ result.x).round(4)}
    data["mine"] = blends[kind] if kind in blends else Ridge().fit(models, data.y).predict(models)
    data["mean"] = models.mean(axis=1)
    data["pair"] = (data.m0 + data.m1) / 2
    result = simulate(data, truth="y", pred=["m0:m9", "mine", "mean", "pair"], metric="rmse")
    assert [problem.split()[0] for problem in result.problems] == ["'mine'"]
    assert result.compare("mine", "mean")["diff"] > result.cv["mine"] - result.cv["mean"] + 0.003


def test_results_of_time_splits_blend_into_a_submission():
    data = generate_frame(400, 2).assign(day=np.arange(400) // 4)
    test = generate_frame(30, 2, seed=1).drop(columns="y").assign(id=np.arange(30) + 500)
    folds = make_folds(data, 3, time="day")
    results = {
        name: run_folds(
            data, lambda _, valid, test, name=name: (valid[name], test[name]), folds=folds, test=test, truth="y"
        )
        for name in ("m0", "m1")
    }
    blend = fit_blend(data, truth="y", pred=results, metric="rmse")
    assert "periods of 'day'" in blend.reading
    assert np.isnan(blend.oof).sum() == 100
    assert simulate(data, truth="y", pred=blend, metric="rmse", runs=50).cv.iloc[0] == pytest.approx(blend.score)
    sample = pd.DataFrame({"id": test.id[::-1], "y": 0.0})
    for restored in (blend, pickle.loads(pickle.dumps(blend))):
        assert restored.make_submission(sample).y.tolist() == pytest.approx(
            (test[["m0", "m1"]] @ blend.weights)[::-1].tolist()
        )


def test_predict_matches_class_columns_by_name():
    y_true, models = generate_problem("multiclass_scores", 500)
    names = np.array(list("edcba"))
    frames = {name: pd.DataFrame(values, columns=names) for name, values in models.items()}
    blend = fit_blend(pd.DataFrame({"y": names[y_true]}), truth="y", pred=frames, metric="logloss")
    expected = np.tensordot(blend.weights, list(models.values()), 1)[:, ::-1]
    assert blend.predict({"m1": frames["m1"][sorted(names)], "m0": frames["m0"]}) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda data: data[["m0"]], "lacks model 'm1'"),
        (lambda data: {"m0": data.m0.to_numpy(), "m1": data.m1[:5].to_numpy()}, "5, 300 rows"),
        (lambda data: {"m0": data.m0, "m1": data.m1[::-1]}, "different indexes"),
        (lambda data: data.assign(m1=np.nan), "missing"),
    ],
)
def test_predict_refuses_mismatched_predictions(convert, message):
    data = generate_frame(300, 2)
    with pytest.raises(InputError, match=message):
        fit_blend(data, truth="y", pred=["m0", "m1"], metric="rmse").predict(convert(data))


def test_many_models_and_polars_frames():
    data = generate_frame(12_000, 300, noise=np.linspace(0.3, 1, 300))
    blend = fit_blend(pl.DataFrame(data[:2000].to_dict("list")), truth="y", pred="m0:m299", metric="rmse")
    new_score = np.sqrt(np.mean((blend.predict(data[2000:]) - data.y[2000:]) ** 2))
    assert new_score < score(data[2000:], truth="y", pred="m0:m299", metric="rmse").min()
    assert new_score == pytest.approx(blend.score, abs=0.03)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 6), st.integers(5, 80), st.sampled_from(["rmse", "mae", "spearman", "r2"]))
def test_weights_are_a_distribution_in_any_column_order(seed, model_count, row_count, metric):
    data = generate_frame(row_count, model_count, seed)
    names = list(data.columns[:-1])
    forward, backward = (fit_blend(data, truth="y", pred=pred, metric=metric) for pred in (names, names[::-1]))
    assert forward.weights.min() >= 0
    assert forward.weights.sum() == pytest.approx(1)
    assert (forward.fitted_score - forward.score) * (1 if forward.greater_is_better else -1) >= -1e-12
    if metric != "spearman":  # its ties make several weights equally good
        assert backward.weights[names].tolist() == pytest.approx(forward.weights.tolist(), abs=1e-3)


def test_hand_made_blend_of_class_probabilities_keeps_its_qwk():
    y_true, models = generate_problem("multiclass_scores", 300, 3)
    models["mine"] = np.tensordot([0.4, 0.35, 0.25], list(models.values()), 1)
    result = simulate(pd.DataFrame({"y": y_true}), truth="y", pred=models, metric="qwk", runs=16)
    assert result.cv["mine"] == pytest.approx(cohen_kappa_score(y_true, models["mine"].argmax(1), weights="quadratic"))
