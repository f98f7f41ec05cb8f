import tracemalloc
from collections import defaultdict
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbshake import load_results, make_folds, run_folds, score

DATA = pd.DataFrame({"y": np.arange(30) // 3 % 5, "fold": np.arange(30) % 3})
TEST_FRAME = pd.DataFrame({"id": [7, 8]})
RANKING_FORMS = {
    "matrix": np.array,
    "lists": pd.Series,
    "text": lambda rankings: [" ".join(map(str, ranking)) for ranking in rankings],
}


def compute_fused_ranking(rankings):
    weights = defaultdict(Fraction)
    for ranking in rankings:
        for label in set(ranking):
            weights[label] += Fraction(1, ranking.index(label) + 1)
    return sorted(weights, key=lambda label: (-weights[label], label))[:3]


def run_with_test_predictions(predictions, **options):
    def predict(train, valid, test):
        prediction = predictions[valid.fold.iloc[0]]
        indices = np.arange(len(valid)) % len(test)
        if isinstance(prediction, pd.Series | pd.DataFrame):
            return prediction.iloc[indices].set_axis(valid.index), prediction
        return np.asarray(prediction)[indices], prediction

    return run_folds(DATA, predict, test=TEST_FRAME, **options)


@pytest.mark.parametrize("form", RANKING_FORMS)
@settings(max_examples=15, deadline=None)
@given(st.lists(st.permutations(range(5)).map(lambda labels: labels[:3]), min_size=6, max_size=6))
def test_run_folds_combines_ranked_labels_by_reciprocal_rank(form, rankings):
    convert = RANKING_FORMS[form]
    predictions = [convert(rankings[start : start + 2]) for start in (0, 2, 4)]
    results = run_with_test_predictions(predictions, truth="y", metric="map@3")
    expected = convert([compute_fused_ranking(rankings[row::2]) for row in (0, 1)])
    assert results.test.tolist() == pd.Series(list(map(np.asarray, expected))).map(np.ndarray.tolist).tolist()


@pytest.mark.parametrize("options", [{}, {"truth": "y"}, {"truth": "y", "metric": "map@3"}])
def test_load_results_combines_ranked_matrix_without_repeated_label(options, tmp_path):
    predictions = [np.array([ranking] * 2) for ranking in ([0, 1, 2], [1, 2, 0], [2, 0, 1])]
    results = run_with_test_predictions(predictions, cache_directory=tmp_path, **options)
    assert results.test.tolist() == load_results(tmp_path)["predict"].test.tolist() == [[0, 1, 2]] * 2


@pytest.mark.parametrize(("class_count", "layout"), [(3, "plain"), (3, "repeats"), (5, "plain"), (5, "train_only")])
def test_run_folds_scores_integer_guesses_as_one_model(class_count, layout):
    data = DATA.assign(y=np.arange(30) // 3 % class_count)
    if layout == "train_only":
        data.loc[:2, "fold"] = -1
    folds = make_folds(data[["y"]], 3, n_repeats=2) if layout == "repeats" else "fold"

    def predict(train, valid):
        return (valid[["y"]].to_numpy() + np.array([1, 0, 2])) % class_count  # the truth is the second guess

    results = run_folds(data, predict, folds=folds, truth="y", metric="map@3")
    assert results.score == 0.5
    assert set(results.scores.score) == {0.5}
    assert score(data, truth="y", pred=results, metric="map@3").tolist() == [0.5]


@pytest.mark.parametrize(
    ("predictions", "expected"),
    [
        ([[0, 1], [0, 1], [9, 0]], [0, 1]),
        ([[0, 1], [0, 1], [1, 0]], [1 / 3, 2 / 3]),
        ([[0, 1], [0, 1], [1.5, 1]], [0.5, 1]),
        ([[2, 2], [2, 2], [5, 5]], [3, 3]),
    ],
)
def test_run_folds_votes_on_float_class_codes_without_truth(predictions, expected):
    np.testing.assert_allclose(run_with_test_predictions(np.array(predictions, dtype=float)).test, expected)


def test_run_folds_averages_whole_numbers_under_regression_metric():
    predictions = np.array([[0.0, 1.0], [0.0, 1.0], [9.0, 4.0]])
    assert run_with_test_predictions(predictions, truth="y", metric="rmse").test.tolist() == [3, 2]


def test_run_folds_averages_cells_of_score_vectors():
    matrices = np.random.default_rng(0).dirichlet(np.ones(5), size=(3, 2))
    results = run_with_test_predictions([pd.Series(list(matrix)) for matrix in matrices], truth="y", metric="logloss")
    np.testing.assert_allclose(np.stack(results.test), matrices.mean(axis=0))


def test_run_folds_averages_frame_of_float_objects():
    frames = [pd.DataFrame({"p": [value] * 2}, dtype=object) for value in (0.5, 1.5, 4.0)]
    assert run_with_test_predictions(frames).test.p.tolist() == [2, 2]


def test_run_folds_memory_does_not_grow_with_split_count():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 30))).add_prefix("x")

    def measure_peak_bytes(split_count):
        frame = data.assign(fold=np.arange(len(data)) % split_count)
        tracemalloc.start()
        try:
            run_folds(frame, lambda train, valid: valid.x0.to_numpy())
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    measure_peak_bytes(4)  # loads the modules and kernels
    assert measure_peak_bytes(20) < 1.5 * measure_peak_bytes(4)
