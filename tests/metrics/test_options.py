from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from nbshake import InputError, Metric, score
from tests.support.generators import generate_problem
from tests.support.references import REFERENCE_METRICS


def compute_score(y_true, y_pred, metric, **options):
    data = pd.DataFrame(index=range(len(y_true)))
    return score(data, truth=np.array(y_true), pred={"m": np.array(y_pred)}, metric=metric, **options).item()


@given(st.sampled_from(["logloss", "balanced_logloss"]), st.floats(0.9, 1.1), st.floats(0.9, 1.1))
def test_logloss_rescales_rows(name, first_scale, last_scale):
    y_true, models = generate_problem("multiclass_scores", 60)
    probabilities = models["m0"]
    probabilities[0] = [0.996, 0.001, 0.001, 0.001, 0.001]  # exceeds 1 when scaled
    scaled = probabilities * np.linspace(first_scale, last_scale, 60)[:, None]
    assert compute_score(y_true, scaled, name) == pytest.approx(
        REFERENCE_METRICS[name][1](y_true, probabilities), abs=2e-6
    )


def test_brier_does_not_rescale_rows():
    y_true, models = generate_problem("multiclass_scores", 60)
    scaled = models["m0"] * 0.96
    expected = ((scaled - np.eye(5)[y_true]) ** 2).sum(axis=1).mean()
    assert compute_score(y_true, scaled, "brier") == pytest.approx(expected)


def test_logloss_rescales_rounded_hms_probabilities(real):
    data = real("oof/hms")
    y_pred = data.filter(like="spectrogram_30_10_convnextbase_512x512_q_2__").sort_index(axis=1)
    expected = metrics.log_loss(data.truth, y_pred.div(y_pred.sum(axis=1), axis=0))
    assert score(data, truth="truth", pred={"m": y_pred}, metric="logloss").item() == pytest.approx(expected, rel=1e-9)


@given(st.integers(0, 1000))
def test_accuracy_on_label_sets_is_exact_match(seed):
    y_true, models = generate_problem("multilabel_labels", 40, seed=seed)
    weight = np.arange(40) % 3
    expected = metrics.accuracy_score(y_true, models["m0"], sample_weight=weight)
    assert compute_score(y_true, models["m0"], "accuracy", weight=weight) == pytest.approx(expected)


def test_accuracy_counts_unknown_and_empty_label_sets():
    data = pd.DataFrame({"y": [["a", "b"], ["a"], [], ["b"]], "p": [["b", "a"], ["a", "z"], [], []]})
    assert score(data, truth="y", pred="p", metric="accuracy").item() == 0.5


def test_mape_accepts_zero_truth_only_with_zero_weight():
    with pytest.raises(InputError, match="0 in 1 row"):
        compute_score([0.0, 2.0], [1.0, 1.0], "mape")
    assert compute_score([0.0, 2.0], [1.0, 1.0], "mape", weight=np.array([0, 1])) == 0.5


@pytest.mark.parametrize(
    ("transform", "threshold"),
    [(lambda p: 6 * p - 2, 0.5), (lambda p: (100 * p).astype(int), 30), (lambda p: np.c_[1 - p, p], 0.3)],
    ids=["logits", "integers", "two columns"],
)
@pytest.mark.parametrize("name", ["f1", "accuracy", "mcc"])
def test_explicit_threshold_is_applied(train, name, transform, threshold):
    scores = transform(train.a.to_numpy())
    expected = REFERENCE_METRICS[name][1](train.y, scores.reshape(300, -1)[:, -1] >= threshold)
    assert compute_score(train.y, scores, Metric(name, threshold=threshold)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("y_true", "y_pred"), [([0, 1, 2], [0, 1, 1]), ([0, 1, 2], np.eye(3) * 0.7 + 0.1), ([0, 1, 1], [0, 1, 0])]
)
def test_threshold_is_rejected_without_binary_scores(y_true, y_pred):
    with pytest.raises(InputError, match="Remove threshold"):
        compute_score(y_true, y_pred, Metric("accuracy", threshold=2))


@pytest.mark.parametrize("metric", ["rmse", "map@3", "lwlrap", metrics.f1_score])
@pytest.mark.parametrize("option", ["threshold", "pos_label"])
def test_metric_rejects_inapplicable_option(metric, option):
    with pytest.raises(InputError, match=option):
        Metric(metric, **{option: 1})


def compute_error(solution, submission):
    return (solution["y"] - submission["y"]).abs().mean()


def score_with_flag(solution, submission, verbose=False):
    return compute_error(solution, submission) / (2 if verbose else 1)


def score_with_late_id(solution, submission, scale=1, row_id_column_name="id"):
    assert list(solution) == list(submission) == [row_id_column_name, "y"]
    return scale * compute_error(solution, submission)


def score_with_fixed_id(solution, submission, row_id_column_name):
    assert solution["key"].is_unique
    return compute_error(solution, submission)


@pytest.mark.parametrize(
    "function",
    [
        score_with_flag,
        score_with_late_id,
        partial(score_with_fixed_id, row_id_column_name="key"),
        partial(score_with_flag, verbose=False),
        lambda solution, submission, *, row_id_column_name: compute_error(solution, submission),
        lambda solution, submission, row_id_column_name, /: compute_error(solution, submission),
        lambda solution, submission, **options: compute_error(solution, submission),
    ],
)
def test_only_row_id_column_name_receives_the_id(train, function):
    expected = metrics.mean_absolute_error(train.y, train.a)
    assert score(train, truth="y", pred="a", metric=function).item() == pytest.approx(expected)


def test_unbound_required_parameter_is_rejected(train):
    with pytest.raises(InputError, match=r"requires the argument 'k'.*partial"):
        score(train, truth="y", pred="a", metric=lambda solution, submission, k: 0)
