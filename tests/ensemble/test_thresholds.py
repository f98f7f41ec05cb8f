from functools import partial
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn import metrics

from nbshake import InputError, Metric, fit_blend, run_folds, score, simulate
from nbshake._cross_validation.submission import TargetLayout, fill_submission
from nbshake._ensemble.thresholds import cut_points
from nbshake._metrics.registry import METRICS

CLASS_METRICS = [name for name, definition in METRICS.items() if definition.prediction_type.name == "CLASSES"]
compute_kappa = partial(metrics.cohen_kappa_score, weights="quadratic")


def generate_binary(row_count, seed=0, offset=-3.5):
    rng = np.random.default_rng(seed)
    p = expit(offset + 1.2 * rng.normal(size=row_count))
    return pd.DataFrame({"y": (rng.random(row_count) < p).astype(int), "p": p, "w": rng.integers(4, size=row_count)})


def generate_grades(row_count, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice([1, 2, 3], row_count)
    return pd.DataFrame({"y": y, "p": 0.5 * y + rng.normal(1, 0.4, row_count), "w": rng.integers(1, 4, row_count)})


@pytest.mark.parametrize("name", CLASS_METRICS)
def test_fit_blend_finds_best_binary_cut_with_ties_and_weights(name):
    data = generate_binary(80, offset=-1).round(1)
    options = {"weights": {0: 2.0}, "pos_label": 0}
    arguments = {"truth": "y", "pred": "p", "weight": "w"}
    blend = fit_blend(data, metric=Metric(name, **options), **arguments)
    cuts = [blend.threshold, *data["p"].unique(), 2]
    scores = [score(data, metric=Metric(name, threshold=cut, **options), **arguments).item() for cut in cuts]
    best_score = np.nanmax(scores) if METRICS[name].greater_is_better else np.nanmin(scores)
    assert blend.fitted_score == pytest.approx(scores[0]) == best_score


def test_fit_blend_matches_scikit_learn_f1_and_scores_as_model():
    data = generate_binary(150, offset=-2).round(2)
    blend = fit_blend(data, truth="y", pred="p", metric="f1")
    expected = max(metrics.f1_score(data["y"], data["p"] >= cut) for cut in data["p"].unique())
    assert metrics.f1_score(data["y"], blend.predict(data)) == pytest.approx(expected)
    assert score(data, truth="y", pred=blend, metric="f1").item() == pytest.approx(blend.score)
    assert simulate(data, truth="y", pred=blend, metric="f1", runs=200).cv.item() == pytest.approx(blend.score)


@pytest.mark.parametrize("seed", range(3))
def test_fit_kappa_cuts_finds_global_optimum_before_smoothing(seed, monkeypatch):
    monkeypatch.setattr(cut_points, "_EXACT_OPTIMISM", 0)
    data = generate_grades(40, seed).round(1)
    blend = fit_blend(data, truth="y", pred="p", metric="qwk", weight="w")
    compute = partial(compute_kappa, data["y"], sample_weight=data["w"])
    candidates = combinations_with_replacement([*np.unique(data["p"]), 9], 2)
    expected = max(compute(np.digitize(data["p"], cuts) + 1) for cuts in candidates)
    assert compute(blend.predict(data)) == pytest.approx(expected)


def test_search_cut_points_is_optimal_in_each_coordinate():
    data = generate_grades(60).round(1)
    blend = fit_blend(data, truth="y", pred="p", metric="f1_macro")
    low, high = blend.threshold
    candidates = [(cut, high) if cut < high else (low, cut) for cut in data["p"].unique()]
    scores = [metrics.f1_score(data["y"], np.digitize(data["p"], cuts) + 1, average="macro") for cuts in candidates]
    assert blend.fitted_score >= max(scores) - 1e-12


@pytest.mark.parametrize(("name", "generate"), [("f1", generate_binary), ("qwk", generate_grades)])
def test_blend_score_is_close_to_score_on_new_rows(name, generate):
    population = generate(30_000, seed=99)
    reference = metrics.f1_score if name == "f1" else compute_kappa
    blends = [fit_blend(generate(1000, seed), truth="y", pred="p", metric=name) for seed in range(30)]
    actual = np.mean([reference(population["y"], blend.predict(population)) for blend in blends])
    bias = np.mean([blend.score for blend in blends]) - actual
    print(name, "bias", bias, "fitted", np.mean([blend.fitted_score for blend in blends]) - actual)
    assert abs(bias) < 0.025


@pytest.mark.parametrize(("name", "min_gain"), [("accuracy", -0.003), ("balanced_accuracy", 0.05), ("f1_macro", 0)])
def test_class_multipliers_do_not_lose_to_argmax_on_new_rows(name, min_gain):
    rng = np.random.default_rng(0)
    p = softmax(rng.normal(size=(22_000, 4)) + np.array([2, 1, 0, -1]), axis=1)
    data = pd.DataFrame({"y": (p.cumsum(axis=1) < rng.random((len(p), 1))).sum(axis=1)})
    blend = fit_blend(data[:2000], truth="y", pred={"m": p[:2000]}, metric=name)
    scores = score(data[2000:], truth="y", pred={"new": blend.predict({"m": p[2000:]}), "old": p[2000:]}, metric=name)
    assert blend.threshold.index.tolist() == [0, 1, 2, 3]
    assert scores["new"] - scores["old"] > min_gain


@pytest.mark.parametrize("name", ["f1_samples", "f1_macro", "f1_micro", "accuracy", "mcc"])
def test_fit_blend_finds_best_shared_cut(name):
    rng = np.random.default_rng(0)
    p = rng.random((60, 3)).round(1)
    data = pd.DataFrame((rng.random(p.shape) < p**2).astype(int), columns=list("abc"))
    arguments = {"truth": list("abc"), "pred": {"m": p}, "weight": rng.random(60)}
    scores = [score(data, metric=Metric(name, threshold=cut), **arguments).item() for cut in [*np.unique(p), 2]]
    assert fit_blend(data, metric=name, **arguments).fitted_score == pytest.approx(max(scores))


def test_score_and_simulate_point_to_fit_blend():
    arguments = {"truth": "y", "pred": "p", "metric": "f1"}
    assert "fit_blend" in score(generate_binary(2000), **arguments).attrs["problems"][0]
    assert "fit_blend" in " ".join(simulate(generate_binary(2000), runs=200, **arguments).problems)
    assert score(generate_binary(2000), truth="y", pred="p", metric="accuracy").attrs["problems"] == []
    with pytest.raises(InputError, match="fit_blend"):
        score(generate_grades(50), truth="y", pred="p", metric="qwk")


@pytest.mark.parametrize(
    ("prediction", "options", "placeholder", "expected"),
    [
        ([[0.1, 0.2, 0.7], [0.6, 0.3, 0.1]], {"top_k": 2}, "a b", ["a b", "c b"]),
        ([["c", "a"], ["b", "c"]], {"top_k": 2}, "a,b", ["b,c", "c,a"]),
        ([[1, 0, 1], [0, 0, 0]], {"set_threshold": 0.5}, "a|b", ["", "a|c"]),
    ],
)
def test_fill_submission_joins_labels(prediction, options, placeholder, expected):
    sample = pd.DataFrame({"id": [2, 1], "y": placeholder})
    target = TargetLayout(["y"], list("abc"), **options)
    assert fill_submission(sample, np.array(prediction), pd.DataFrame({"id": [1, 2]}), target)["y"].tolist() == expected


@pytest.mark.parametrize(
    ("name", "labels"), [("map@2", ["a", "b", "c"]), ("f1_samples", [["a", "b"], ["b", "c"], ["a", "c"]])]
)
def test_make_submission_of_results_and_blend_joins_labels(name, labels):
    p = np.array([[0.9, 0.6, 0.1], [0.1, 0.9, 0.6], [0.6, 0.1, 0.9]])
    data = pd.DataFrame({"id": range(30), "y": labels * 10, "fold": [0] * 15 + [1] * 15})
    arguments = {"truth": "y", "metric": name}
    test = pd.DataFrame({"id": [100, 101, 102]})
    results = run_folds(data, lambda train, valid, test: (np.tile(p, (5, 1)), p), folds="fold", test=test, **arguments)
    blend = fit_blend(data, pred={"m": results}, **arguments)
    expected = ["a b", "b c", "c a" if name == "map@2" else "a c"]
    for model in (results, blend):
        assert model.make_submission(test.assign(y="a b"))["y"].tolist() == expected


def test_blend_score_equals_score_of_blend_for_weighted_qwk():
    data = generate_grades(300)
    arguments = {"truth": "y", "metric": Metric("qwk", weights={1: 3}), "weight": "w"}
    blend = fit_blend(data, pred="p", **arguments)
    assert (np.diff(blend.threshold) > 0).all()
    assert score(data, pred=blend, **arguments).item() == pytest.approx(blend.score)
