import pickle
from functools import partial

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, TimeSeriesSplit, cross_val_predict

from nbshake import InputError, make_folds, run_folds


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x = rng.normal(size=90)
    y = (x + rng.normal(size=90) > 0).astype(int)
    frame = pd.DataFrame({"id": range(90), "x": x, "y": y, "user": np.arange(90) // 3, "fold": np.arange(90) % 3})
    return frame.sample(frac=1, random_state=0)


@pytest.fixture
def test_frame():
    return pd.DataFrame({"id": range(100, 120), "x": np.random.default_rng(1).normal(size=20)}, index=range(40, 0, -2))


def predict_probabilities(train, valid, test):
    model = LogisticRegression().fit(train[["x"]], train["y"])
    return model.predict_proba(valid[["x"]])[:, 1], model.predict_proba(test[["x"]])[:, 1]


def fail_if_called(train, valid):
    raise AssertionError


@pytest.mark.parametrize("frame_type", [pd.DataFrame, lambda frame: pl.DataFrame(frame.to_dict("list"))])
def test_run_folds_equals_plain_loop_over_repeats(data, test_frame, frame_type, capsys):
    folds = make_folds(frame_type(data), 3, stratify="y", n_repeats=2)
    options = {"folds": folds, "test": frame_type(test_frame), "truth": "y", "metric": "auc"}
    results = run_folds(frame_type(data), predict_probabilities, **options)
    oof = np.zeros(90)
    test_parts = []
    scores = []
    for train_rows, valid_rows in folds.split():
        valid_part, test_part = predict_probabilities(data.iloc[train_rows], data.iloc[valid_rows], test_frame)
        oof[valid_rows] += valid_part / 2
        test_parts.append(test_part)
        scores.append(roc_auc_score(data.y.iloc[valid_rows], valid_part))
    np.testing.assert_allclose(results.oof, oof)
    np.testing.assert_allclose(results.test, np.mean(test_parts, axis=0))
    np.testing.assert_allclose(results.scores.score, scores)
    assert results.score == pytest.approx(roc_auc_score(data.y, oof))
    assert results.scores.repeat.tolist() == [0, 0, 0, 1, 1, 1]
    printed = capsys.readouterr().out
    assert f"auc {np.mean(scores):.5g}, standard deviation {np.std(scores, ddof=1):.2g}" in printed
    assert "[#####-----] 50%" in printed
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(results)).test, results.test)


@settings(max_examples=25, deadline=None)
@given(st.lists(st.sets(st.integers(0, 7), min_size=1, max_size=7), min_size=1, max_size=5), st.booleans())
def test_run_folds_combines_any_validation_sets(valid_sets, is_label):
    splits = [(sorted(set(range(8)) - rows), sorted(rows)) for rows in valid_sets]

    def predict(train, valid):
        return np.full(len(valid), train.x.sum() % 3 * 5, dtype=int if is_label else float)

    expected = []
    for row in range(8):
        values = [sum(train) % 3 * 5 for train, valid in splits if row in valid]
        expected.append((stats.mode(values).mode if is_label else np.mean(values)) if values else np.nan)
    np.testing.assert_allclose(run_folds(pd.DataFrame({"x": range(8)}), predict, folds=splits).oof, expected)


@pytest.mark.parametrize(
    ("classes", "metric", "expected"),
    [
        ([0, 3, 9], "accuracy", 9),
        ([0.0, 3.0, 9.0], "accuracy", 9),
        ([0.0, 3.0, 9.0], accuracy_score, 9),
        ([0, 3, 9], None, 9),
        (["a", "b", "c"], "accuracy", "c"),
        ([0, 3, 9], "rmse", 6),
        ([0, 1], "accuracy", 1),
        ([0.0, 1.0], "auc", 2 / 3),
    ],
)
def test_run_folds_tells_class_labels_from_numbers(data, test_frame, classes, metric, expected):
    data["y"] = np.resize(classes, 90)

    def predict(train, valid, test):
        return valid.y.to_numpy(), np.full(len(test), classes[-1] if valid.fold.iloc[0] else classes[0])

    results = run_folds(data, predict, test=test_frame, truth="y", metric=metric)
    assert results.test.tolist() == [expected] * 20


def test_run_folds_fills_missing_class_columns_by_name(test_frame):
    def predict(train, valid, test):
        shares = train.y.value_counts(normalize=True).to_dict()
        return pd.DataFrame(shares, valid.index), pd.DataFrame(shares, test.index).iloc[::-1, ::-1]

    results = run_folds(pd.DataFrame({"y": list("abbc"), "fold": [0, 0, 1, 1]}), predict, test=test_frame)
    pd.testing.assert_frame_equal(results.test, pd.DataFrame({"a": 0.25, "b": 0.5, "c": 0.25}, test_frame.index))


def test_run_folds_passes_truth_and_groups_to_splitter(data):
    def predict(train, valid):
        return Ridge().fit(train[["x"]], train.y).predict(valid[["x"]])

    for splitter, group in [(StratifiedKFold(3, shuffle=True, random_state=0), None), (GroupKFold(3), "user")]:
        expected = cross_val_predict(Ridge(), data[["x"]], data.y, cv=splitter, groups=data.get(group))
        np.testing.assert_allclose(run_folds(data, predict, folds=splitter, truth="y", group=group).oof, expected)
    results = run_folds(data, predict, folds=TimeSeriesSplit(2), truth="y", metric="auc")
    assert np.isnan(results.oof[:30]).all()
    assert results.score == pytest.approx(roc_auc_score(data.y[30:], results.oof[30:]))


def test_run_folds_refuses_splitter_that_divides_groups_of_fold_column(data):
    data["fold"] = data.user % 3
    with pytest.raises(InputError, match="group='user'"):
        run_folds(data, fail_if_called, folds=KFold(3))
    assert run_folds(data, lambda train, valid: valid.x, folds=KFold(3), group=False).is_complete


def test_run_folds_marks_partial_result(data, capsys):
    results = run_folds(data, lambda train, valid: valid.x, truth="y", metric="auc", only=1)
    assert results.statuses == ["missing", "ran", "missing"]
    assert np.isnan(results.score)
    np.testing.assert_array_equal(results.oof, data.x.where(data.fold == 1))
    assert "Missing: folds 0, 2" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": pd.DataFrame({"x": [1]})}, "cannot be called as"),
        ({"test": pd.DataFrame({"x": []})}, "0 rows"),
        ({"test": np.zeros(3)}, "must be a pandas"),
        ({"only": [7]}, "no fold 7"),
        ({"only": []}, "is empty"),
        ({"metric": "auc"}, "truth is missing"),
        ({"n_jobs": 0}, "nonzero"),
    ],
)
def test_run_folds_checks_arguments_before_training(data, options, message):
    with pytest.raises(InputError, match=message):
        run_folds(data, fail_if_called, **options)


def test_run_folds_refuses_visibly_single_value_before_training(data, test_frame):
    with pytest.raises(InputError, match="must return a pair"):
        run_folds(data, lambda train, valid, test: train.missing.predict(valid), test=test_frame)


def test_run_folds_keeps_refused_value_and_finished_splits(data):
    with pytest.raises(InputError, match="refused_prediction") as caught:
        run_folds(data, lambda train, valid: np.ones(len(valid) - valid.fold.iloc[0]))
    assert caught.value.refused_prediction.shape == (29,)
    assert caught.value.fold_results.statuses == ["ran", "missing", "missing"]


def sort_test(train, valid, test, *, convert):
    test = test.sort_values("x")
    return valid.x.to_numpy(), convert(test)


def sort_and_restore(train, valid):
    valid = valid.sort_values("x")
    return valid.x.sort_index().to_numpy()


def test_run_folds_aligns_or_refuses_reordered_rows(data, test_frame):
    results = run_folds(data, partial(sort_test, convert=lambda test: test.x), test=test_frame)
    np.testing.assert_allclose(results.test, test_frame.x)
    np.testing.assert_array_equal(run_folds(data, sort_and_restore).oof, data.x)
    with pytest.raises(InputError, match="reorders test"):
        run_folds(data, partial(sort_test, convert=lambda test: test.x.to_numpy()), test=test_frame)
    with pytest.raises(InputError, match="reorders valid"):
        run_folds(data, lambda train, valid: valid.sort_values("x").x.to_numpy())


def test_run_folds_copies_frames_and_reused_buffers(data, test_frame):
    buffer = np.zeros(20)

    def predict(train, valid, test):
        buffer[:] = test.x + valid.fold.iloc[0]
        test.loc[:, "x"] = 0.0
        return valid.x, buffer

    np.testing.assert_allclose(run_folds(data, predict, test=test_frame).test, test_frame.x + 1)


class GradientTensor:
    """Has the conversion rules of a PyTorch tensor that requires gradients."""

    def __init__(self, values, requires_grad=True):
        self.values = values
        self.requires_grad = requires_grad

    def detach(self):
        return GradientTensor(self.values, requires_grad=False)

    def cpu(self):
        return self

    def double(self):
        return self

    def is_floating_point(self):
        return True

    def __array__(self, dtype=None, copy=None):
        assert not self.requires_grad
        return self.values


def test_run_folds_averages_list_of_tensors(data, test_frame):
    def predict(train, valid, test):
        tensor = GradientTensor(np.array(valid.fold.iloc[0] + 0.5))
        return [tensor] * len(valid), [tensor] * len(test)

    assert run_folds(data, predict, test=test_frame).test.tolist() == [1.5] * 20


def test_run_folds_accepts_tensors(data, test_frame):
    def predict(train, valid, test):
        return GradientTensor(valid[["x"]].to_numpy()), GradientTensor(test[["x"]].to_numpy())

    results = run_folds(data, predict, test=test_frame)
    np.testing.assert_array_equal(results.oof, data.x)
    np.testing.assert_allclose(results.test, test_frame.x)


@pytest.fixture(params=["loky", "dask"])
def backend(request):
    if request.param == "loky":
        yield
        return
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(**options, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config("dask"),
    ):
        yield


def test_run_folds_in_workers_equals_serial_run_and_keeps_finished_splits(data, test_frame, backend):
    def predict(train, valid, test, failing_fold=None):
        if valid.fold.iloc[0] == failing_fold:
            raise ZeroDivisionError
        return valid.x * train.y.mean(), test.x * train.x.std()

    options = {"test": test_frame, "truth": "y", "metric": "auc"}
    expected = run_folds(data, predict, n_jobs=1, **options)
    results = run_folds(data, predict, n_jobs=2, **options)
    np.testing.assert_array_equal(results.oof, expected.oof)
    np.testing.assert_array_equal(results.test, expected.test)
    assert results.score == expected.score
    with pytest.raises(ZeroDivisionError) as caught:
        run_folds(data, partial(predict, failing_fold=0), n_jobs=2, **options)
    assert caught.value.fold_results.statuses == ["missing", "ran", "ran"]
