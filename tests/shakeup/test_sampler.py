import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from nbshake import InputError, simulate
from nbshake._shakeup.row_samplers import MIN_ROWS_PER_SHIFT_BATCH
from tests.support.coverage import make_binary_sampler, measure_coverage
from tests.support.generators import generate_problem


def run_simulation(data, **options):
    return simulate(data, **{"truth": "y", "pred": "a", "metric": "auc", "runs": 64} | options)


def generate_uniform_errors(rows):
    return pd.DataFrame({"y": 0.0, "a": np.random.default_rng(0).random(rows)})


@given(st.integers(2, 5000), st.integers(1, 3000), st.integers(1, 90_000))
def test_simulate_draws_boards_of_exact_size(rows, public, private):
    data = generate_uniform_errors(rows)
    result = run_simulation(data, metric="mae", public=public, private=private, runs=3)
    boards = result.rows(2)
    assert tuple(map(len, boards)) == (public, private)
    assert result.scores["private"][2] == pytest.approx(data.a.to_numpy()[boards[1]].mean())
    boards = run_simulation(data, metric="mae", public=public, private=private, runs=3, method="partition").rows(2)
    assert sorted(np.concatenate(boards)) == list(range(rows))
    assert abs(len(boards[0]) - rows * public / (public + private)) < 1


@pytest.mark.parametrize(("rows", "public", "private"), [(50, 20, 100), (5000, 1000, 20_000), (40, 1000, 9000)])
def test_forecast_has_polya_urn_moments(rows, public, private):
    data = generate_uniform_errors(rows)
    scores = run_simulation(data, metric="mae", public=public, private=private, runs=6000).scores
    population_variance = data.a.var(ddof=0) / (rows + 1)
    expected = population_variance * (1 + np.diag([rows / public, rows / private]))
    assert np.cov(scores.public, scores.private) == pytest.approx(expected, rel=0.1)
    assert scores.private.mean() == pytest.approx(data.a.mean(), abs=0.05 * np.sqrt(expected[1, 1]))


def test_partition_has_variance_of_sampling_without_replacement():
    data = generate_uniform_errors(6000)
    result = run_simulation(data, metric="mae", method="partition", runs=4000)
    assert result.summary().gap_sd.item() == pytest.approx(data.a.std() * np.sqrt(1 / 1500 + 1 / 4500), rel=0.04)
    assert result.scores.public.corr(result.scores.private) == pytest.approx(-1)


@pytest.mark.parametrize("private", [3000, 300_000])
def test_simulate_scores_board_larger_than_data(train, private):
    result = run_simulation(train, public=100, private=private)
    rows = result.rows(5)[1]
    assert result.scores.private[5] == pytest.approx(roc_auc_score(train.y[rows], train.a[rows]))


@pytest.mark.parametrize("method", ["forecast", "partition"])
def test_stratify_keeps_label_counts_within_one_row(method):
    y_true, models = generate_problem("multilabel_scores", 600)
    result = run_simulation(pd.DataFrame(index=range(600)), truth=y_true, pred=models, stratify=True, method=method)
    for public, private in map(result.rows, range(64)):
        assert (len(public), len(private)) == (150, 450)
        assert np.abs(3 * y_true[public].sum(axis=0) - y_true[private].sum(axis=0)).max() < 4


@pytest.mark.parametrize("stratify", [None, True])
@pytest.mark.parametrize("method", ["forecast", "partition"])
def test_group_keeps_groups_whole_and_sizes_unbiased(train, method, stratify):
    train["user"] = np.random.default_rng(0).integers(60, size=300)
    result = run_simulation(train, group="user", method=method, stratify=stratify, runs=128)
    boards = list(map(result.rows, range(128)))
    for rows in boards[0] + boards[99]:
        assert pd.Series(np.bincount(rows, minlength=300)).groupby(train.user).nunique().max() == 1
    assert np.mean([list(map(len, pair)) for pair in boards], axis=0) == pytest.approx([75, 225], rel=0.04)
    imbalance_std = np.std([train.y[public].mean() - train.y[private].mean() for public, private in boards])
    assert (imbalance_std < 0.025) == bool(stratify)


def test_mix_sets_proportions_and_pools_unnamed_values(train):
    train["site"] = np.array(list("ppqr"))[np.arange(300) % 4]
    rows = np.concatenate(run_simulation(train, mix=("site", {"q": 0.7}), public=1000, private=9000).rows(0))
    assert (train.site[rows] == "q").sum() == 7000
    assert set(train.site[rows]) == set("pqr")
    rows = np.concatenate(run_simulation(train, mix=("site", {"q": 1})).rows(0))
    assert set(train.site[rows]) == {"q"}


def test_simulate_reports_boards_without_positives_as_nan():
    data = generate_uniform_errors(1000).assign(y=np.arange(1000) < 3)
    result = run_simulation(data, public=100, private=900, runs=200)
    undefined_count = sum(not data.y[result.rows(run_index)[0]].any() for run_index in range(200))
    assert result.scores.public.isna().sum() == undefined_count > 100
    assert result.problems[0].startswith(f"{undefined_count} of 200 public boards have no defined auc")
    assert result.summary().notna().all(axis=None)


def test_scores_depend_only_on_seed(train):
    expected = run_simulation(train, runs=100, n_jobs=1).scores
    assert run_simulation(train, runs=100, n_jobs=2).scores.equals(expected)
    assert run_simulation(train, runs=40).scores.equals(expected[:40])
    assert not run_simulation(train, runs=100, seed=1).scores.equals(expected)
    assert pickle.loads(pickle.dumps(run_simulation(train, runs=100))).scores.equals(expected)


@pytest.mark.parametrize("uses_cyclic_shifts", [False, True])
def test_dask_backend_gives_equal_scores_and_scatters_once(train, monkeypatch, uses_cyclic_shifts):
    train = (
        train.sample(5 * MIN_ROWS_PER_SHIFT_BATCH // 2, replace=True, random_state=0) if uses_cyclic_shifts else train
    )
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    scatter_calls, scatter = [], Client.scatter
    monkeypatch.setattr(
        Client, "scatter", lambda *given, **options: scatter_calls.append(1) or scatter(*given, **options)
    )
    options = {"pred": "a:c", "metric": "rmse", "stratify": not uses_cyclic_shifts, "runs": 320}
    with cluster, Client(cluster) as client, joblib.parallel_config(backend="dask"):
        distributed_result = run_simulation(train, **options)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0
    assert len(scatter_calls) == 1
    assert distributed_result.scores.equals(run_simulation(train, **options, n_jobs=1).scores)


def test_interval_has_nominal_coverage():
    arguments = {"truth": "y", "pred": "p", "metric": "auc", "group": "group"}
    assert 0.8 <= measure_coverage(make_binary_sampler(500, 5), arguments, 10, trial_count=120).rate <= 0.97


def test_rare_classes_widen_interval_or_mark_it_rough():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": np.arange(200) % 100})
    data["a"] = np.where(rng.random(200) < 0.8, data.y, 0)
    recall, f1 = (
        run_simulation(data, metric=name, public=500, private=2000, runs=500) for name in ("recall_macro", "f1_macro")
    )
    assert "100 classes have under 10 rows" in recall.problems[0]
    assert recall.forecasts.private.std() > 1.1 * recall.scores.private.std()
    assert f1.rough
    assert "90%:" not in repr(f1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"public": 100}, "both sizes or neither"),
        ({"private": 100}, "both sizes"),
        ({"public": 0}, "share between 0 and 1, not 0"),
        ({"public": 10, "private": 10**9}, "exceeds the limit"),
        ({"public": 300, "method": "partition"}, "cannot put 300"),
        ({"runs": 10**7}, "exceeds the limit of 1,000,000"),
        ({"method": "forcast"}, "Did you mean 'forecast'"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"group": np.zeros(300)}, "1 group"),
        ({"group": "user", "public": 2, "private": 3}, "in rows, not in groups"),
        ({"mix": "y"}, r"\(column, \{value: share\}\)"),
        ({"mix": ("y", {2: 1})}, "no row has 'y' 2"),
        ({"mix": ("y", {0: -1})}, "0 or more"),
        ({"mix": ("y", {0: 30, 1: 70})}, "sum to 100"),
        ({"mix": ("y", {0: 0.5}), "method": "partition"}, "needs method='forecast'"),
        ({"mix": ("y", {0: 0.5}), "group": "user"}, "varies within"),
    ],
)
def test_simulate_refuses_invalid_board_arguments(train, options, message):
    with pytest.raises(InputError, match=message):
        run_simulation(train, **options)
