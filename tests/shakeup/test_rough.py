"""Forecasts are marked rough where the score rests on a few rows, and only there."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from nbshake import Metric, simulate
from nbshake._shakeup.influence import _BINARY_FUNCTIONS, _REGRESSION_FUNCTIONS
from nbshake._shakeup.tails import compute_effective_count, estimate_tail_index

REGRESSION_METRICS = ["rmse", "mse", "mae", "r2", "pearson"]
BINARY_METRICS = ["auc", "gini", "average_precision", "f1", "precision", "recall", "mcc", "balanced_logloss"]


def run_forecast(data, metric, **options):
    return simulate(data, **{"truth": "y", "pred": "p"} | options, metric=metric, runs=64, n_jobs=1)


def generate_normal(row_count=1000):
    signal, noise = np.random.default_rng(0).normal(size=(2, row_count))
    return pd.DataFrame({"y": 10 + signal + noise, "p": 10 + signal})


def generate_lognormal():
    return np.exp(1.5 * (generate_normal() - 10))


def generate_binary(positive_count, separation=1.5):
    y_true = (np.arange(1000) < positive_count).astype(int)
    logits = np.random.default_rng(0).normal(separation * (y_true - 0.5))
    return pd.DataFrame({"y": y_true, "p": 1 / (1 + np.exp(-logits))})


def compute_weighted_pearson(y_true, y_pred, sample_weight):
    covariance = np.cov(y_true, y_pred, aweights=sample_weight)
    return covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])


@pytest.mark.parametrize("shape", [-0.3, 0.2, 0.8])
def test_estimate_tail_index_recovers_generalized_pareto_shape(shape):
    values = stats.genpareto.rvs(shape, size=200_000, random_state=0)
    assert estimate_tail_index(values) == pytest.approx(shape, abs=0.1)


@pytest.mark.parametrize("values", [np.arange(50.0), np.zeros(1000), np.arange(1000) // 995 * 1.0])
def test_estimate_tail_index_is_nan_for_short_or_tied_tail(values):
    assert np.isnan(estimate_tail_index(values))


@given(st.integers(1, 50), st.integers(0, 50), st.floats(1e-200, 1e200))
def test_compute_effective_count_counts_equal_nonzero_weights(count, zero_count, weight):
    assert compute_effective_count(np.repeat([weight, 0.0], [count, zero_count])) == pytest.approx(count)


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("mse", metrics.mean_squared_error),
        ("rmse", metrics.root_mean_squared_error),
        ("rmsle", metrics.root_mean_squared_log_error),
        ("mae", metrics.mean_absolute_error),
        ("mape", metrics.mean_absolute_percentage_error),
        ("r2", metrics.r2_score),
        ("pearson", compute_weighted_pearson),
        ("auc", metrics.roc_auc_score),
        ("logloss", metrics.log_loss),
    ],
)
def test_influence_is_proportional_to_finite_differences(name, reference):
    data = generate_binary(300).iloc[::50].round(1) if name in _BINARY_FUNCTIONS else generate_normal(20)
    y_true, y_pred = data.to_numpy().T
    weights = np.random.default_rng(0).dirichlet(np.ones(20))
    baseline = reference(y_true, y_pred, sample_weight=weights)
    expected = np.array([reference(y_true, y_pred, sample_weight=weights + step) for step in 1e-7 * np.eye(20)])
    expected -= baseline
    actual = (_REGRESSION_FUNCTIONS | _BINARY_FUNCTIONS)[name](y_true, y_pred, weights)
    assert actual / np.linalg.norm(actual) == pytest.approx(expected / np.linalg.norm(expected), abs=1e-4)


@pytest.mark.parametrize(
    "metric",
    [
        *REGRESSION_METRICS,
        Metric(lambda y_true, y_pred: (y_true - y_pred) ** 2, rowwise=True, greater_is_better=False),
        Metric(lambda y_true, y_pred: np.sqrt(np.mean((y_true - y_pred) ** 2)), greater_is_better=False),
    ],
)
def test_simulate_marks_lognormal_target_rough_and_not_normal(metric):
    result = run_forecast(generate_lognormal(), metric)
    assert result.rough
    assert "too few for a calibrated interval" in result.problems[0]
    assert run_forecast(generate_normal(), metric).problems == []


def test_simulate_names_tail_index():
    data = generate_normal(5000)
    data["y"] = data["p"] + np.random.default_rng(0).standard_t(2.5, 5000)
    assert "Pareto index" in run_forecast(data, "rmse").problems[0]


def test_simulate_accepts_lognormal_target_on_log_scale():
    assert not run_forecast(generate_lognormal(), "rmsle").rough


@pytest.mark.parametrize("metric", BINARY_METRICS)
def test_simulate_marks_few_positives_rough(metric):
    assert run_forecast(generate_binary(20), metric).rough
    assert not run_forecast(generate_binary(300), metric).rough


def test_simulate_marks_few_confident_errors_rough():
    data = generate_binary(500, separation=6)
    assert not run_forecast(generate_binary(500), "logloss").rough
    data.loc[:2, "p"] = 1e-9
    assert run_forecast(data, "logloss").rough


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"mix": ("site", {True: 0.3})}, "mix"), ({"weight": "w"}, "weight"), ({"group": "g"}, "sizes of the groups")],
)
def test_simulate_names_cause_of_dominant_units(options, cause):
    index = np.arange(1000)
    data = generate_normal().assign(site=index < 10, w=np.where(index < 10, 50, 1), g=np.maximum(index, 400))
    result = run_forecast(data, "spearman", **options)
    assert result.rough
    assert cause in result.problems[0]
    data = data.assign(site=index < 200, w=1 + index % 3, g=index // 5)
    assert not run_forecast(data, "rmse", **options).rough


def test_simulate_ignores_outlier_of_zero_weight():
    data = generate_normal().assign(w=1)
    data.loc[0, ["y", "w"]] = [1000, 0]
    assert not run_forecast(data, "rmse", weight="w").rough
    assert run_forecast(data, "rmse").rough


def test_simulate_does_not_mark_partition_rough():
    assert not run_forecast(generate_lognormal(), "rmse", method="partition").rough
