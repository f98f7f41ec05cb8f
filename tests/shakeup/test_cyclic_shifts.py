"""Data large enough for runs to share one draw by cyclic shifts."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import median_absolute_error

from nbshake import score, simulate
from nbshake._shakeup.row_samplers import MIN_ROWS_PER_SHIFT_BATCH
from tests.support.cyclic_shifts import RUN_COUNT, estimate_score_statistics, generate_losses
from tests.support.generators import generate_problem


def run_simulation(data, **options):
    return simulate(data, **{"truth": np.zeros(len(data)), "pred": "Random", "metric": "mae"} | options)


@settings(max_examples=20)
@given(
    st.integers(MIN_ROWS_PER_SHIFT_BATCH, 4 * MIN_ROWS_PER_SHIFT_BATCH),
    st.integers(1, 10**5),
    st.integers(1, 10**6),
    st.integers(0, 199),
    st.booleans(),
)
def test_shifted_run_has_exact_sizes_and_score_of_its_rows(rows, public, private, run_index, is_forecast):
    data, method = generate_losses(rows), "forecast" if is_forecast else "partition"
    result = run_simulation(data, public=public, private=private, runs=200, method=method)
    boards = result.rows(run_index)
    assert tuple(map(len, boards)) == ((public, private) if is_forecast else result.sizes)
    assert is_forecast or np.array_equal(np.sort(np.concatenate(boards)), np.arange(rows))
    expected = [data.Random.to_numpy()[board].mean() for board in boards]
    assert result.scores.loc[run_index, ["public", "private"]].tolist() == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("rows", [MIN_ROWS_PER_SHIFT_BATCH, 3 * MIN_ROWS_PER_SHIFT_BATCH])
def test_shifted_runs_vary_as_independent_runs_in_any_row_order(rows):
    actual = estimate_score_statistics(generate_losses(rows), 40).groupby(level=0)
    assert actual["mean"].mean().abs().max() < 0.02
    assert actual["std"].mean().to_numpy() == pytest.approx(1, abs=0.025)
    assert actual["mean"].std().to_numpy() == pytest.approx(RUN_COUNT**-0.5, rel=0.35)


def test_row_count_over_runs_is_beta_binomial():
    rows, private = 2 * MIN_ROWS_PER_SHIFT_BATCH, 50_000
    data = pd.DataFrame({"Random": (np.arange(rows) == 7) * float(private)})
    scores = run_simulation(data, public=10_000, private=private, runs=4000).scores
    expected = stats.betabinom(private, 1, rows - 1).pmf(range(6))
    observed = np.bincount(scores.private.astype(int).clip(0, 6))
    assert stats.chisquare(observed, 4000 * np.append(expected, 1 - expected.sum())).pvalue > 0.001


def test_scores_depend_only_on_seed():
    data = generate_losses(2 * MIN_ROWS_PER_SHIFT_BATCH + 1)
    result = run_simulation(data, runs=300, n_jobs=1)
    assert run_simulation(data, runs=300, n_jobs=3).scores.equals(result.scores)
    with joblib.parallel_config(backend="loky", n_jobs=2):
        assert run_simulation(data, runs=300).scores.equals(result.scores)
    assert run_simulation(data, runs=70).scores.equals(result.scores[:70])
    assert result.scores.private.is_unique
    assert not run_simulation(data, runs=300, seed=1).scores.private.isin(result.scores.private).any()
    assert np.array_equal(pickle.loads(pickle.dumps(result)).rows(5)[0], result.rows(5)[0])


def test_callable_metric_receives_rows_of_its_run():
    data = generate_losses(MIN_ROWS_PER_SHIFT_BATCH)
    result = run_simulation(data, truth="Sorted", metric=median_absolute_error, runs=3)
    errors = (data.Sorted - data.Random).abs()
    assert result.cv.item() == errors.median()
    assert result.scores.public[2] == errors[result.rows(2)[0]].median()


@pytest.mark.parametrize("metric", ["map@3", "lwlrap"])
def test_by_label_equals_score_by_label(metric):
    y_true, models = generate_problem("multilabel_scores", MIN_ROWS_PER_SHIFT_BATCH)
    data, arguments = (
        pd.DataFrame(index=range(MIN_ROWS_PER_SHIFT_BATCH)),
        {"truth": y_true, "pred": models, "metric": metric},
    )
    actual, expected = simulate(data, **arguments, runs=1).by_label, score(data, **arguments, by=True)
    assert actual[list(models)].to_numpy() == pytest.approx(expected[list(models)].to_numpy())
