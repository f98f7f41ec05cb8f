import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from nbshake import InputError, Metric, fit_blend, run_folds, score, simulate

TARGETS = ["u", "v", "w"]


def threshold_first(function):
    return lambda y, p, **keywords: function(y, p >= 0.5, **keywords)


REFERENCES = {
    "rmse": ("numbers", metrics.root_mean_squared_error),
    "mae": ("numbers", metrics.mean_absolute_error),
    "mape": ("numbers", metrics.mean_absolute_percentage_error),
    "rmsle": ("numbers", metrics.root_mean_squared_log_error),
    "r2": ("numbers", metrics.r2_score),
    "auc": ("labels", metrics.roc_auc_score),
    "average_precision": ("labels", metrics.average_precision_score),
    "logloss": ("labels", metrics.log_loss),
    "f1_macro": ("labels", threshold_first(metrics.f1_score)),
    "mcc": ("labels", threshold_first(metrics.matthews_corrcoef)),
    "hamming_accuracy": ("labels", threshold_first(metrics.accuracy_score)),
    "balanced_accuracy": ("classes", metrics.balanced_accuracy_score),
}


def generate_data(kind, seed=0, row_count=200):
    rng = np.random.default_rng(seed)
    shape = (row_count, len(TARGETS))
    if kind == "numbers":
        y_true = rng.uniform(2, 5, shape)
        y_pred = y_true + rng.uniform(-1, 1, shape)
    elif kind == "labels":
        y_pred = rng.uniform(0.01, 0.99, shape)
        y_true = (rng.random(shape) < y_pred).astype(float)
    else:
        y_true = rng.integers(0, 3, shape).astype(float)
        y_pred = np.where(rng.random(shape) < 0.7, y_true, rng.integers(0, 3, shape))
    is_missing = rng.random(shape) < [0.1, 0.3, 0.6]
    y_true[is_missing] = np.nan
    y_pred[is_missing & (rng.random(shape) < 0.5)] = np.nan
    data = pd.DataFrame(y_true, columns=TARGETS)
    return data.assign(weight=rng.uniform(0.5, 2, row_count), fold=np.arange(row_count) % 2), y_pred


def average_columns(reference, y_true, y_pred, sample_weight):
    masks = ~np.isnan(y_true.T)
    columns = zip(y_true.T, y_pred.T, masks, strict=True)
    return np.mean([reference(y[mask], p[mask], sample_weight=sample_weight[mask]) for y, p, mask in columns])


@pytest.mark.parametrize("name", REFERENCES)
def test_score_and_simulate_leave_out_missing_cells(name):
    kind, reference = REFERENCES[name]
    data, y_pred = generate_data(kind)
    arguments = {"truth": TARGETS, "pred": y_pred, "weight": "weight"}
    expected = average_columns(reference, data[TARGETS].to_numpy(), y_pred, data.weight.to_numpy())
    assert score(data, metric=name, **arguments).iloc[0] == pytest.approx(expected)
    function = Metric(
        lambda y, p, sample_weight: average_columns(reference, y, p, sample_weight), greater_is_better=True
    )
    actual, expected = (
        simulate(data, metric=metric, runs=20, **arguments).scores.private for metric in (name, function)
    )
    np.testing.assert_allclose(actual, expected)


@settings(max_examples=10, deadline=None)
@given(st.integers(0, 1000))
def test_spearman_and_f1_micro_match_references_on_present_cells(seed):
    data, y_pred = generate_data("labels", seed)
    y_true = data[TARGETS].to_numpy()
    is_present = ~np.isnan(y_true)
    expected = metrics.f1_score(y_true[is_present], y_pred[is_present] >= 0.5)
    assert score(data, truth=TARGETS, pred=y_pred, metric="f1_micro").iloc[0] == pytest.approx(expected)
    expected = average_columns(lambda y, p, **_: stats.spearmanr(y, p)[0], y_true, y_pred, np.ones(len(data)))
    assert score(data, truth=TARGETS, pred=y_pred, metric="spearman").iloc[0] == pytest.approx(expected)


def test_accuracy_matches_present_cells_of_each_row():
    data = pd.DataFrame({"u": [1, 0, None, None], "v": [None, 1, 0, None]})
    y_pred = np.array([[0.9, 0.9], [0.9, 0.9], [0.9, 0.1], [0.1, 0.1]])
    assert score(data, truth=["u", "v"], pred=y_pred, metric="accuracy").iloc[0] == pytest.approx(2 / 3)


def test_score_refuses_missing_prediction_of_present_cell():
    data, y_pred = generate_data("numbers")
    y_pred[data.u.first_valid_index(), 0] = np.nan
    with pytest.raises(InputError, match="missing"):
        score(data, truth=TARGETS, pred=y_pred, metric="rmse")


def test_run_folds_skips_column_that_fold_lacks():
    data, y_pred = generate_data("labels")
    data.loc[data.fold == 0, "w"] = np.nan
    results = run_folds(data, lambda train, valid: y_pred[valid.index], truth=TARGETS, metric="auc")
    expected = average_columns(metrics.roc_auc_score, data[["u", "v"]].to_numpy()[::2], y_pred[::2, :2], np.ones(100))
    assert results.scores["score"].iloc[0] == pytest.approx(expected)
    assert results.score == pytest.approx(score(data, truth=TARGETS, pred=y_pred, metric="auc").iloc[0])


@pytest.mark.parametrize("name", ["rmse", "auc", "logloss", "f1_macro", "mcc"])
def test_fit_blend_ignores_predictions_of_missing_cells(name):
    data, y_pred = generate_data(REFERENCES[name][0])
    noise = np.random.default_rng(1).uniform(np.nanmin(y_pred), np.nanmax(y_pred), y_pred.shape)
    first, second = (
        fit_blend(data, truth=TARGETS, pred={"model": values, "noise": noise}, metric=name)
        for values in (y_pred, np.where(data[TARGETS].isna(), noise, y_pred))
    )
    assert first.weights["model"] > 0.6
    assert first.fitted_score == pytest.approx(second.fitted_score, rel=1e-6)


@pytest.mark.parametrize("name", ["rmse", "pearson", "auc", "logloss", "f1_macro", "mcc"])
def test_group_by_leaves_out_missing_cells(name):
    data, y_pred = generate_data("numbers" if name in ("rmse", "pearson") else "labels")
    masks = [(data.fold == fold).to_numpy() for fold in (0, 1)]
    expected = np.mean([score(data[mask], truth=TARGETS, pred=y_pred[mask], metric=name) for mask in masks])
    assert score(data, truth=TARGETS, pred=y_pred, metric=Metric(name, group_by="fold")).iloc[0] == pytest.approx(
        expected
    )
