import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import nbshake
from nbshake import Metric

SHARES = [{"a": 0.7, "b": 0.2, "c": 0.1}, {"a": 0.8, "b": 0.2, "c": 0.0}, {"a": 1.0}]


def make_queries(seed, offset=0.0, between_sd=1.0, within_sd=0.2, query_count=600):
    rng = np.random.default_rng(seed)
    query = np.repeat(np.arange(query_count), rng.integers(3, 8, query_count))
    x = offset + rng.normal(0, between_sd, query_count)[query] + rng.normal(0, within_sd, len(query))
    y = rng.normal(size=len(query))
    frame = pd.DataFrame(
        {"query": query + seed * query_count, "x": x, "y": y, "site": np.array(list("abc"))[query % 3]}
    )
    return frame.assign(model=y + 6 + x + query % 3, label=y > 0, noisy=y + rng.normal(size=len(y)) * (1 + query % 3))


def compute_mix_weights(data, shares):
    return data.site.map(shares).fillna(0) / data.groupby("site").site.transform("size")


def compute_query_errors(data):
    return (data.model - data.y).abs().groupby(data["query"]).mean()


@pytest.mark.parametrize("shares", SHARES)
@pytest.mark.parametrize("function", ["mae", metrics.mean_absolute_error])
def test_reweighted_cv_with_group_by_weights_group_scores(shares, function):
    data = make_queries(0, query_count=90)
    metric = Metric(function, group_by="query")
    result = nbshake.simulate(data, truth="y", pred="model", metric=metric, mix=("site", shares), runs=100)
    weights = compute_mix_weights(data, shares).groupby(data["query"]).first()
    expected = np.average(compute_query_errors(data), weights=weights)
    assert result.reweighted_cv.item() == pytest.approx(expected)
    assert result.raw_scores[:, 1].mean() == pytest.approx(expected, abs=0.08)


@pytest.mark.parametrize("shares", SHARES)
def test_reweighted_cv_of_mean_matches_weighted_average(shares):
    data = make_queries(0, query_count=90)
    metric = Metric("mean", greater_is_better=True)
    result = nbshake.simulate(data, pred="model", metric=metric, mix=("site", shares), runs=20)
    expected = np.average(data.model, weights=compute_mix_weights(data, shares))
    assert result.reweighted_cv.item() == pytest.approx(expected)


@pytest.mark.parametrize("shares", SHARES)
@pytest.mark.parametrize(
    ("metric", "truth", "reference", "tolerance"),
    [
        ("auc", "label", metrics.roc_auc_score, 1e-6),
        ("r2", "y", metrics.r2_score, 1e-6),
        (metrics.mean_absolute_error, "y", metrics.mean_absolute_error, 5e-3),
    ],
)
def test_reweighted_cv_matches_sample_weight(shares, metric, truth, reference, tolerance):
    data = make_queries(0, query_count=90)
    result = nbshake.simulate(data, truth=truth, pred="noisy", metric=metric, mix=("site", shares), runs=20)
    expected = reference(data[truth], data.noisy, sample_weight=compute_mix_weights(data, shares))
    assert result.reweighted_cv.item() == pytest.approx(expected, abs=tolerance)


def simulate_shifted_queries(**spreads):
    train = make_queries(0, **spreads)
    test = make_queries(1, 0.7, **spreads)
    metric = Metric("mae", group_by="query")
    result = nbshake.simulate(train, truth="y", pred="model", metric=metric, shift=test[["query", "x"]], runs=200)
    return result, compute_query_errors(test).mean()


def test_simulate_with_group_by_follows_shift_between_groups():
    result, expected = simulate_shifted_queries()
    assert not any("of the variance of its row weights" in problem for problem in result.problems)
    assert result.cv.item() < expected - 0.5
    assert result.reweighted_cv.item() == pytest.approx(expected, abs=0.15)
    assert result.raw_scores[:, 1].mean() == pytest.approx(result.reweighted_cv.item(), abs=0.03)


def test_simulate_with_group_by_is_rough_for_shift_within_groups():
    result, _ = simulate_shifted_queries(between_sd=0.0, within_sd=1.0)
    assert result.rough
    assert any("of the variance of its row weights" in problem for problem in result.problems)
