import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from nbshake import InputError, Metric, score, simulate
from tests.support.datasets import BENGALI_TARGETS
from tests.support.generators import generate_problem
from tests.support.references import REFERENCE_METRICS


def compute_score(truth, pred, metric, **options):
    data = pd.DataFrame(index=range(len(truth)))
    return score(data, truth=np.array(truth), pred={"m": np.array(pred)}, metric=metric, **options).iloc[0]


@pytest.mark.parametrize("min_rows", [200, 20_000], ids=["cyclic_shifts", "independent"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", REFERENCE_METRICS)
def test_simulate_matches_reference_on_resampled_rows(name, weighted, min_rows, monkeypatch):
    monkeypatch.setattr("nbshake._shakeup.row_samplers.MIN_ROWS_PER_SHIFT_BATCH", min_rows)
    problem_type, reference = REFERENCE_METRICS[name]
    y_true, models = generate_problem(problem_type, 403)
    if problem_type in ("binary_scores", "regression", "multilabel_scores", "survival"):
        models["m1"] = models["m1"].round(1)  # creates ties
    if problem_type == "regression":
        y_true = y_true.round(1) + 0.1
        models["m1"] += 0.1
    weight = (
        np.random.default_rng(0).integers(4, size=403) + (problem_type != "binary_scores")
        if weighted
        else np.ones(403, int)
    )
    data = pd.DataFrame({"w": weight})
    result = simulate(data, truth=y_true, pred=models, metric=name.upper(), weight="w" if weighted else None, runs=40)
    scores = result.scores.set_index(["run", "model"])
    for model, y_pred in models.items():
        assert result.cv[model] == pytest.approx(reference(y_true, y_pred, sample_weight=weight), abs=1e-7)
        for run in (0, 37):
            for side, rows in zip(["public", "private"], result.rows(run), strict=True):
                expected = reference(y_true[rows], y_pred[rows], sample_weight=weight[rows])
                assert scores.loc[(run, model), side] == pytest.approx(expected, abs=1e-7)


COLUMN_WISE_METRICS = (
    "auc gini average_precision logloss brier accuracy balanced_accuracy f1 mcc qwk rmse rmsle mae r2 pearson spearman"
)


@pytest.mark.parametrize("name", COLUMN_WISE_METRICS.split())
def test_score_is_weighted_mean_over_truth_columns(name):
    problem_type, reference = REFERENCE_METRICS[name]
    y_true, models = generate_problem(
        "multilabel_labels" if problem_type in ("multiclass_labels", "binary_labels") else "multilabel_scores", 200
    )
    column_scores = [reference(*pair) for pair in zip(y_true.T, models["m0"].T, strict=True)]
    actual = compute_score(y_true, models["m0"], Metric(name, weights=[2, 1, 1, 0, 3]))
    assert actual == pytest.approx(np.average(column_scores, weights=[2, 1, 1, 0, 3]))


@pytest.mark.parametrize("name", ["f1_macro", "recall_macro", "f1_micro", "f1_weighted", "f1_samples"])
def test_threshold_applies_to_multilabel_probabilities(name):
    y_true, models = generate_problem("multilabel_scores", 200)
    assert compute_score(y_true, models["m0"], Metric(name, threshold=0.3)) == pytest.approx(
        REFERENCE_METRICS[name][1](y_true, models["m0"] >= 0.3)
    )


def test_multiclass_probabilities_match_scikit_learn():
    y_true, models = generate_problem("multiclass_scores", 200)
    y_pred = models["m0"]
    assert compute_score(y_true, y_pred, "neg_log_loss") == pytest.approx(metrics.log_loss(y_true, y_pred))
    assert compute_score(y_true, y_pred, "roc_auc") == pytest.approx(
        metrics.roc_auc_score(y_true, y_pred, multi_class="ovr")
    )
    assert compute_score(y_true, y_pred, "mcc") == pytest.approx(
        metrics.matthews_corrcoef(y_true, y_pred.argmax(axis=1))
    )
    weighted_loss = metrics.log_loss(y_true, y_pred, sample_weight=1 + (y_true == 3))
    assert compute_score(y_true, y_pred, Metric("logloss", weights={3: 2})) == pytest.approx(weighted_loss)


def test_lwlrap_ranks_ties_last_in_any_column_order():
    for order in map(list, itertools.permutations(range(3))):
        assert compute_score(np.array([[1, 0, 0]])[:, order], np.array([[0.5, 0.5, 0.1]])[:, order], "lwlrap") == 0.5


def test_qwk_keeps_the_distance_of_absent_grades():
    assert compute_score([0, 1, 4, 4], [0, 4, 4, 1], "qwk") == pytest.approx(0.2941, abs=5e-5)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_logloss_clipping_is_independent_of_dtype(dtype):
    assert compute_score([0, 1], np.ones(2, dtype), "logloss") == pytest.approx(18.02, abs=5e-3)


def test_recall_macro_counts_a_class_that_is_only_predicted():
    assert compute_score([0, 0, 1, 1], [0, 2, 1, 1], "recall_macro") == 0.5


def test_auc_skips_a_label_with_no_rows():
    y_true, models = generate_problem("multilabel_scores", 50)
    y_true[:, 0] = 0
    assert compute_score(y_true, models["m0"], "auc") == pytest.approx(
        metrics.roc_auc_score(y_true[:, 1:], models["m0"][:, 1:])
    )


@pytest.mark.parametrize("name", ["rmse", "r2", "pearson"])
def test_score_keeps_precision_at_large_offset(name):
    y_true, errors = np.random.default_rng(0).normal(size=(2, 500)) * [[3], [1]] + [[1e9], [0]]
    assert compute_score(y_true, y_true + errors, name) == pytest.approx(
        REFERENCE_METRICS[name][1](y_true - 1e9, y_true + errors - 1e9), rel=1e-7
    )


def compute_average_precision(y_true, ranked_labels, k):
    relevance = [label in y_true and label not in ranked_labels[:rank] for rank, label in enumerate(ranked_labels[:k])]
    return sum(
        sum(relevance[: rank + 1]) / (rank + 1) for rank, is_relevant in enumerate(relevance) if is_relevant
    ) / min(k, len(y_true))


def test_map_counts_repeated_and_unknown_labels_as_incorrect():
    y_true, ranked_labels = [["a"], ["a", "b"], ["c"], ["a", "b", "c", "d"]], ["b b a", "a a b", "x c", "d c b a"]
    expected = np.mean(
        [compute_average_precision(labels, text.split(), 3) for labels, text in zip(y_true, ranked_labels, strict=True)]
    )
    data = pd.DataFrame({"y": y_true, "text": ranked_labels, "lists": list(map(str.split, ranked_labels))})
    assert score(data, truth="y", pred=["text", "lists"], metric="map@3").tolist() == pytest.approx([expected] * 2)


def test_map_averages_over_the_orders_of_tied_scores():
    scores = np.array([0.9, 0.5, 0.5, 0.5, 0.1])
    orders = [order for order in itertools.permutations(range(5)) if (np.diff(scores[list(order)]) <= 0).all()]
    expected = np.mean([compute_average_precision([1, 2, 4], order, 3) for order in orders])
    assert compute_score([[0, 1, 1, 0, 1]], [scores], "map@3") == pytest.approx(expected)


def test_weighted_recall_macro_matches_reference_on_bengali(real):
    y_true = real("bengali/sample")[BENGALI_TARGETS][:2000]
    y_pred = y_true.where(np.random.default_rng(0).random(y_true.shape) < 0.8, 0)
    column_scores = [
        metrics.recall_score(y_true[column], y_pred[column], average="macro") for column in BENGALI_TARGETS
    ]
    actual = score(y_true, truth=BENGALI_TARGETS, pred=y_pred, metric=Metric("recall_macro", weights=[2, 1, 1]))
    assert actual.iloc[0] == pytest.approx(np.average(column_scores, weights=[2, 1, 1]))


def test_score_by_label_averages_to_overall_score(train):
    y_true, models = generate_problem("multilabel_scores", 300)
    for name in ("lwlrap", "logloss", "auc", "f1_macro"):
        overall, breakdown = (score(train, truth=y_true, pred=models, metric=name, by=by) for by in (None, True))
        assert (breakdown["weight"] @ breakdown[["m0", "m1"]]).tolist() == pytest.approx(overall.tolist())


def test_score_by_column_matches_groupby(train):
    train["site"] = np.arange(300) % 70
    breakdown = score(train, truth="y", pred="a:c", metric="mae", by="site")
    assert breakdown["a"].tolist() == pytest.approx((train.a - train.y).abs().groupby(train.site).mean().tolist())
    assert breakdown["weight"].tolist() == pytest.approx((train.groupby("site").size() / 300).tolist())


@pytest.mark.parametrize(
    ("truth", "pred", "metric", "message"),
    [
        ([1.0, 2.0], [1.0, -0.25], "rmsle", "Model 'm' has 1 value such as -0.25"),
        ([-1.5, 2.0], [1.0, 1.0], "rmsle", "truth of 0 or more"),
        ([0, 1], [-2.5, 0.3], "logloss", "Model 'm'.* -2.5.*logits"),
        ([0, 1], [-2.5, 0.3], "f1", "threshold=0"),
        ([0, 1, 2], np.full((3, 3), 0.5), "logloss", "sums to 1.5"),
        (np.eye(3), np.full((3, 3), 1 / 3), "logloss", "two ways"),
        ([0, 1, 2], [0, 1, 1], "f1", "Use f1_macro"),
        (["cat", "dog"], ["cat", "cat"], "f1", "which of 'cat', 'dog' is the positive class"),
        (["low", "mid", "top"], ["low", "top", "top"], "qwk", "Map them to numbers"),
        ([0, 1, 2], [0.2, 1, 2], "qwk", "Round it"),
        ([0.5, 1], [0, 1], "auc", "needs classes"),
        ([0, 1], [0, 1], "acu", "Did you mean 'auc'"),
        ([0, 1], [0, 1], "map@k", "Give K as a number"),
        ([0, 1], [0, 1], 3, "metric must be a name"),
        ([0, 1], [0, 1], Metric("accuracy", weights=[1, 2, 3]), "3 weights, and the truth needs 2"),
        ([0, 1], [0, 1], Metric("accuracy", weights={7: 2}), "no label 7"),
    ],
)
def test_score_rejects_invalid_input(truth, pred, metric, message):
    with pytest.raises(InputError, match=message):
        compute_score(truth, pred, metric)


@pytest.mark.parametrize("options", [{"weights": [-1]}, {"weights": 2}, {"threshold": "x"}, {"rowwise": True}])
def test_metric_rejects_invalid_options(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Metric("auc", **options)
