"""Which columns form a model, which class each one scores, and that no named model is dropped."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import MultiOutputClassifier

from nbshake import InputError, Metric, score, simulate

ROW_COUNT = 600


def make_classes(labels, signal=2.0, frequencies=None):
    """Return a frame with the truth `y`, and informative probabilities in the order of `labels`."""
    rng = np.random.default_rng(0)
    codes = rng.choice(len(labels), ROW_COUNT, p=frequencies)
    odds = np.exp(signal * np.eye(len(labels))[codes] + rng.normal(size=(ROW_COUNT, len(labels))))
    odds *= 1 if frequencies is None else np.array(frequencies)
    return pd.DataFrame({"y": np.array(labels, dtype=object)[codes]}), odds / odds.sum(axis=1, keepdims=True)


def compute_log_loss(data, probabilities, labels):
    return -np.log(probabilities[np.arange(len(data)), data.y.map(labels.index)]).mean()


def compute_score(data, pred, metric="logloss", **options):
    return score(data, truth="y", pred=pred, metric=metric, **options).item()


@pytest.mark.parametrize("labels", [list(map(str, range(12))), ["9", "10"], ["+1", "-1"], ["no", "Yes"]])
@pytest.mark.parametrize("metric", ["accuracy", "logloss", metrics.log_loss])
def test_score_refuses_bare_array_where_sklearn_orders_classes_differently(labels, metric):
    classes = sorted(labels)
    data, probabilities = make_classes(classes)
    for pred in (probabilities, pd.Series(list(probabilities))):
        with pytest.raises(InputError, match=r"columns=model\.classes_"):
            compute_score(data, pred, metric)
    expected = compute_log_loss(data, probabilities, classes)
    if metric == "accuracy":
        expected = (np.array(classes)[probabilities.argmax(axis=1)] == data.y).mean()
    assert compute_score(data, pd.DataFrame(probabilities, columns=classes), metric) == pytest.approx(expected)


@pytest.mark.parametrize("labels", [["10", "9"], ["Yes", "no"], ["a", "b", "c"]])
def test_simulate_finds_direction_of_function_on_named_columns(labels):
    data, probabilities = make_classes(labels)
    pred = pd.DataFrame(probabilities, columns=labels)
    assert not simulate(data, truth="y", pred=pred, metric=metrics.log_loss, runs=1).greater_is_better


@pytest.mark.parametrize("template", ["p_{}", "{}_PROB", "lgb {}"])
def test_score_matches_columns_ignoring_case_and_punctuation(template):
    labels = ["Low", "Medium", "Very High"]
    data, probabilities = make_classes(labels)
    columns = [template.format(label.lower().replace(" ", "_")) for label in labels]
    data[columns] = probabilities
    expected = pytest.approx(compute_log_loss(data, probabilities, labels))
    for pred in (columns, [columns], f"{columns[0]}:{columns[-1]}", data[columns]):
        assert compute_score(data, pred) == expected


@pytest.mark.parametrize("metric", ["logloss", "accuracy"])
@pytest.mark.parametrize(
    ("columns", "message"), [(["p_low", "p_med", "p_high"], "1 of the 3 labels: 'Medium'"), (list("uvw"), "far better")]
)
def test_score_refuses_partial_match_and_misordered_columns(columns, message, metric):
    data, probabilities = make_classes(["Low", "Medium", "High"])
    data[columns] = probabilities
    with pytest.raises(InputError, match=message):
        compute_score(data, columns, metric)


def test_score_refuses_label_set_array_in_text_order():
    rng = np.random.default_rng(0)
    indicators = rng.random((ROW_COUNT, 12)) < 0.3
    data = pd.DataFrame({"y": [" ".join(map(str, np.flatnonzero(row))) for row in indicators]})
    scores = indicators + rng.normal(size=indicators.shape)
    assert compute_score(data, scores, "auc") == pytest.approx(metrics.roc_auc_score(indicators, scores))
    with pytest.raises(InputError, match="far better"):
        compute_score(data, scores[:, sorted(range(12), key=str)], "auc")


def test_score_reads_consecutively_numbered_columns_by_position():
    data, probabilities = make_classes([1, 2, 3])
    data[["p0", "p1", "p2"]] = probabilities
    assert compute_score(data, "p0:p2") == pytest.approx(compute_log_loss(data, probabilities, [1, 2, 3]))


def test_score_matches_targets_without_their_shared_prefix():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["target_a", "target_b"])
    data = data.assign(pred_b=data.target_b, pred_a=data.target_a)
    assert score(data, truth=["target_a", "target_b"], pred=["pred_b", "pred_a"], metric="mae").item() == 0


@pytest.mark.parametrize("labels", [["fraud", "legit"], [1, 2], ["9", "10"], ["no", "Yes"]])
@pytest.mark.parametrize(("signal", "frequencies"), [(0.5, None), (0.05, [0.1, 0.9])])
def test_score_refuses_single_column_for_the_assumed_negative_class(labels, signal, frequencies):
    data, probabilities = make_classes(labels, signal, frequencies)
    for metric in ("logloss", "auc", "accuracy"):
        with pytest.raises(InputError, match="pos_label"):
            compute_score(data, probabilities[:, 0], metric)
    expected = pytest.approx(compute_log_loss(data, probabilities, labels))
    for index, label in enumerate(labels):
        assert compute_score(data, probabilities[:, index], Metric("logloss", pos_label=label)) == expected


@pytest.mark.parametrize("pos_label", ["fraud", "legit"])
def test_pos_label_leaves_array_columns_in_sklearn_order(pos_label):
    data, probabilities = make_classes(["fraud", "legit"])
    expected = pytest.approx(metrics.log_loss(data.y, probabilities))
    assert compute_score(data, probabilities, Metric("logloss", pos_label=pos_label)) == expected


@pytest.mark.parametrize("label", ["fraud", "legit"])
def test_simulate_finds_direction_of_function_for_either_class(label):
    data, probabilities = make_classes(["fraud", "legit"])
    pred = probabilities[:, int(label == "legit")]
    result = simulate(data, truth="y", pred=pred, metric=lambda y, p: metrics.roc_auc_score(y == label, p), runs=1)
    assert result.greater_is_better


def test_score_accepts_below_chance_model_for_known_positive_class(train):
    assert compute_score(train, 1 - train.a, "auc") == pytest.approx(1 - metrics.roc_auc_score(train.y, train.a))


def test_score_keeps_every_named_model(train):
    data = train.assign(lgb=train.a, xgb_0=1 - train.b, xgb_1=train.b, no=1 - train.c, yes=train.c)
    expected = [pytest.approx(metrics.roc_auc_score(train.y, train[name])) for name in "abc"]
    for pred in (["lgb", "xgb_0", "xgb_1"], ["lgb", "xgb_0:xgb_1"], data[["id", "lgb", "xgb_0", "xgb_1"]]):
        assert score(data, truth="y", pred=pred, metric="auc").tolist() == expected[:2]
    words = data.y.map({0: "no", 1: "yes"})
    assert score(data, truth=words, pred=["lgb", "no", "yes"], metric="auc").tolist() == expected[::2]
    for pred in (["a", "b"], "a:b"):
        assert simulate(data, truth="y", pred=pred, metric="auc", stratify="a", runs=1).models == ["a", "b"]
        assert list(score(data, truth="y", pred=pred, metric="mae", by="a")) == ["weight", "a", "b"]
    with pytest.raises(InputError, match="names the truth"):
        score(data, truth="y", pred=["y", "a"], metric="auc")


def test_score_reads_hard_labels_beside_probabilities():
    data, probabilities = make_classes(list(range(5)))
    data = data.assign(pred_class=data.y.sample(frac=1, random_state=0).to_numpy())
    data = data.join(pd.DataFrame(probabilities).add_prefix("prob_"))
    expected = {"pred_class": (data.pred_class == data.y).mean(), "prob": (probabilities.argmax(1) == data.y).mean()}
    for pred in (["pred_class", "prob_0:prob_4"], "pred_class:prob_4"):
        assert score(data, truth="y", pred=pred, metric="accuracy").to_dict() == pytest.approx(expected)
        with pytest.raises(InputError, match="needs a column for each"):
            score(data, truth="y", pred=pred, metric="logloss")


def test_score_reads_a_model_per_prefix_in_a_range():
    labels = ["cat", "dog", "eel"]
    data, first = make_classes(labels)
    second = (first + 1 / 3) / 2
    for name, probabilities in {"lgb": first, "net": second}.items():
        data[[f"{name}__{label}" for label in labels]] = probabilities
    expected = {"lgb": metrics.log_loss(data.y, first), "net": metrics.log_loss(data.y, second)}
    assert score(data, truth="y", pred="lgb__cat:net__eel", metric="logloss").to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("noise", [0.3, 1.5])
@pytest.mark.parametrize("columns", [["a", "b", "c"], ["m1", "m2", "m3"]])
def test_score_never_merges_regressors_into_class_scores(columns, noise):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": rng.integers(1, 4, ROW_COUNT)})
    data[columns] = data[["y"]].to_numpy() + noise * rng.normal(size=(ROW_COUNT, 3))
    for pred in (columns, f"{columns[0]}:{columns[-1]}", data[columns].to_numpy(), data[columns]):
        with pytest.raises(InputError, match="needs classes"):
            score(data, truth="y", pred=pred, metric="qwk")


def test_score_reads_logits_as_one_model():
    data, probabilities = make_classes([0, 1, 2])
    logits = np.log(probabilities) + 3 * np.random.default_rng(1).normal(size=(ROW_COUNT, 1))
    assert compute_score(data, logits, "accuracy") == pytest.approx((logits.argmax(axis=1) == data.y).mean())


def test_score_refuses_two_binary_logit_columns(train):
    logits = np.log(train.a / (1 - train.a))
    with pytest.raises(InputError, match="softmax"):
        compute_score(train, np.c_[-logits, logits], "auc")


def test_score_refuses_flat_list_as_wide_as_the_truth_of_a_function(train):
    options = {"truth": ["y", "user"], "metric": metrics.mean_absolute_error}
    with pytest.raises(InputError, match="or 2 models"):
        score(train, pred=["a", "b"], **options)
    expected = metrics.mean_absolute_error(train[["y", "user"]], train[["a", "b"]])
    assert score(train, pred=[["a", "b"]], **options).item() == pytest.approx(expected)


@pytest.mark.parametrize("output_count", [2, 3])
def test_score_reads_multioutput_predict_proba_as_one_model(output_count):
    features = np.random.default_rng(0).normal(size=(200, output_count))
    data = pd.DataFrame(features > 0).astype(int).add_prefix("y")
    outputs = MultiOutputClassifier(LogisticRegression(C=1e4)).fit(features, data).predict_proba(features)
    for pred in (outputs, {"m": outputs}, [outputs], np.array(outputs)):
        assert score(data, truth=list(data), pred=pred, metric="auc").tolist() == [pytest.approx(1, abs=1e-3)]


def test_score_reads_list_of_binary_predict_proba_as_models(train):
    pred = [np.c_[1 - train[name], train[name]] for name in "ab"]
    expected = [metrics.roc_auc_score(train.y, train[name]) for name in "ab"]
    assert score(train, truth="y", pred=pred, metric="auc").tolist() == pytest.approx(expected)


def test_score_reads_polars_int128():
    data = pl.DataFrame({"y": pl.Series([0, 1, 1, 0], dtype=pl.Int128), "p": [0.1, 0.9, 0.8, 0.3]})
    assert compute_score(data, "p", "auc") == 1


@pytest.mark.parametrize("dtype", [float, object, "Int64", "category"])
@pytest.mark.parametrize("metric", ["auc", "rmse", "accuracy", metrics.roc_auc_score])
def test_score_counts_rows_with_missing_truth(train, dtype, metric):
    data = train.assign(y=train.y.mask(train.index.isin([4, 9])).astype(dtype))
    with pytest.raises(InputError, match="in 2 rows, first at id 'r4'"):
        compute_score(data, "a", metric)


@pytest.mark.parametrize(
    ("build_options", "message"),
    [
        (lambda data: {"pred": [["a", "not_a"]], "metric": "auc"}, "far better"),
        (lambda data: {"pred": data.not_a.rename("prob_class_0"), "metric": "auc"}, "pos_label"),
        (lambda data: {"pred": (100 * data.a).astype(int), "metric": "accuracy"}, "threshold"),
        (lambda data: {"truth": data.user % 3 + 1, "pred": data.y.to_numpy(), "metric": "accuracy"}, "argmax"),
        (lambda data: {"truth": ["Cat", "dog"] * 150, "pred": ["cat", "dog"] * 150, "metric": "mcc"}, "letter case"),
    ],
)
def test_score_refuses_predictions_in_another_coding(train, build_options, message):
    data = train.assign(not_a=1 - train.a)
    with pytest.raises(InputError, match=message):
        score(data, **{"truth": "y"} | build_options(data))


def test_score_keeps_integer_regressor_with_unique_values(train):
    prices = np.random.default_rng(0).choice(10**7, 300, replace=False)
    pred = pd.DataFrame({"id": train.id, "rounded": prices, "exact": prices + 0.25})
    assert score(train, truth=prices + 0.25, pred=pred, metric="mae").to_dict() == {"rounded": 0.25, "exact": 0}
