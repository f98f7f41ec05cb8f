"""Outlier models, negative weights, nested blends, fixed thresholds and inconsistent input to `Blend.predict`."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import f1_score, log_loss

from nbshake import InputError, Metric, fit_blend, run_folds, score

MODELS = ["a", "b", "c"]


def generate_regression(row_count=300):
    rng = np.random.default_rng(0)
    y_true = rng.normal(size=row_count)
    models = {name: y_true + std * rng.normal(size=row_count) for name, std in zip(MODELS, (0.5, 0.7, 1), strict=True)}
    return pd.DataFrame({"id": np.arange(row_count) + 1000, "y": y_true, **models})


def generate_binary():
    data = generate_regression()
    return data.assign(y=(data.y > 0).astype(int), fold=data.id % 3, **{name: expit(data[name]) for name in MODELS})


@pytest.mark.parametrize("metric", ["rmse", "mae"])
@pytest.mark.parametrize("scale", [1e2, 1e9])
def test_fit_blend_ignores_model_of_huge_scale(metric, scale):
    data = generate_regression().eval(f"huge = c * {scale}")
    expected = fit_blend(data, truth="y", pred=["a", "b"], metric=metric)
    blend = fit_blend(data, truth="y", pred=["a", "huge", "b"], metric=metric)
    assert blend.weights.to_dict() == pytest.approx(expected.weights.to_dict() | {"huge": 0})
    assert blend.summary().loc["blend", "expected"] == pytest.approx(expected.score)


def test_fit_blend_ignores_class_scores_of_huge_scale():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(300, 3))
    data = pd.DataFrame({"y": logits.argmax(axis=1)})
    pred = {name: softmax(logits + rng.normal(size=logits.shape), axis=1) for name in "ab"}
    expected = fit_blend(data, truth="y", pred=pred, metric="accuracy").weights.to_dict()
    blend = fit_blend(data, truth="y", pred=pred | {"huge": 1e9 * rng.normal(size=logits.shape)}, metric="accuracy")
    assert blend.weights.to_dict() == pytest.approx(expected | {"huge": 0})


def test_fit_blend_keeps_huge_model_that_is_best_under_pearson():
    data = generate_regression().eval("a = a * 100")
    blend = fit_blend(data, truth="y", pred=["a", "c"], metric="pearson")
    assert blend.fitted_score >= data.a.corr(data.y) - 0.01


@pytest.mark.parametrize("seed", range(4))
def test_allow_negative_does_not_worsen_multiclass_logloss(seed):
    rng = np.random.default_rng(seed)
    logits = 2 * rng.normal(size=(600, 4))
    data = pd.DataFrame({"y": (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)})
    pred = {f"m{std}": softmax(logits + std * rng.normal(size=logits.shape), axis=1) for std in (1, 1.3, 2)}
    pred["uniform"] = np.full(logits.shape, 0.25)
    non_negative = fit_blend(data, truth="y", pred=pred, metric="logloss")
    blend = fit_blend(data, truth="y", pred=pred, metric="logloss", allow_negative=True)
    assert blend.fitted_score <= log_loss(data.y, non_negative.predict(pred)) + 1e-9


@pytest.mark.parametrize("metric", ["logloss", "auc", "f1"])
def test_nested_blend_keeps_optimism_of_inner_blend(metric):
    data = generate_binary()
    blend = inner = fit_blend(data, truth="y", pred=MODELS, metric=metric)
    assert inner.score != pytest.approx(inner.fitted_score)
    for seed in (1, 2):
        data = data.sample(frac=1, random_state=seed)
        blend = fit_blend(data, truth="y", pred={"inner": blend}, metric=metric)
        assert blend.score == pytest.approx(inner.score)
        assert score(data, truth="y", pred=blend, metric=metric).item() == pytest.approx(inner.score)


def test_threshold_fit_on_regression_blend_inherits_optimism():
    data = generate_regression().assign(y=lambda frame: frame.y.round().clip(-2, 2).astype(int))
    inner = fit_blend(data, truth="y", pred=MODELS, metric="rmse")
    nested = fit_blend(data, truth="y", pred={"inner": inner}, metric="qwk")
    plain = fit_blend(data, truth="y", pred={"inner": inner.predict(data)}, metric="qwk")
    assert nested.fitted_score == pytest.approx(plain.fitted_score)
    assert nested.score < plain.score


def test_predict_and_make_submission_apply_fixed_threshold():
    data = generate_binary().assign(y=lambda frame: np.where(frame.y, "cat", "dog"))
    metric = Metric("f1", threshold=0.3, pos_label="cat")
    results = {
        name: run_folds(data, lambda train, valid, test: (valid[name], test[name]), test=data[["id", *MODELS]])  # noqa: B023
        for name in MODELS
    }
    blend = fit_blend(data, truth="y", pred=results, metric=metric)
    scores = data[MODELS] @ blend.weights
    expected = np.where(scores >= 0.3, "cat", "dog").tolist()
    assert blend.predict(data).tolist() == expected
    assert blend.make_submission(data[["id"]].assign(y="dog")).y.tolist() == expected
    assert blend.fitted_score == pytest.approx(f1_score(data.y, expected, pos_label="cat"))
    outer = fit_blend(data, truth="y", pred={"inner": blend}, metric=Metric("auc", pos_label="cat"))
    assert outer.test == pytest.approx(scores.to_numpy())


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame])
def test_predict_refuses_frames_with_different_id_orders(frame_type):
    data = generate_regression()
    blend = fit_blend(data, truth="y", pred=["a", "b"], metric="rmse")
    pred = {name: frame_type(data[["id", name]].to_dict("list")) for name in "ab"}
    assert blend.predict(pred) == pytest.approx((data[["a", "b"]] @ blend.weights).to_numpy())
    with pytest.raises(InputError, match="different orders of 'id'"):
        blend.predict(pred | {"b": frame_type(data[["id", "b"]][::-1].to_dict("list"))})


def test_predict_refuses_logits_of_model_fitted_with_probabilities():
    data = generate_binary()
    blend = fit_blend(data, truth="y", pred=MODELS, metric="logloss")
    with pytest.raises(InputError, match="'a' was fitted with probabilities"):
        blend.predict(data.assign(a=generate_regression().a))


def test_score_names_pickling_as_cause_of_missing_predictions():
    data = generate_regression()
    restored = pickle.loads(pickle.dumps(fit_blend(data, truth="y", pred=MODELS, metric="rmse")))
    with pytest.raises(InputError, match="pickled Blend"):
        score(data, truth="y", pred=restored, metric="rmse")
