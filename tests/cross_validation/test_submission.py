import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

from nbshake import InputError, Metric, load_results, run_folds
from nbshake._cross_validation.submission import TargetLayout, fill_submission

TEST_IDS = pd.DataFrame({"id": [30, 10, 20]})
PROBABILITIES = np.array([[0.1, 0.2, 0.7], [0.3, 0.6, 0.1], [0.5, 0.1, 0.4]])
TWO_COLUMNS = np.array([[0.9, 0.1], [0.8, 0.2], [0.3, 0.7]])
CLASSES = TargetLayout(["y"], ["cat", "dog", "eel"])
BINARY = TargetLayout(["y"], ["no", "yes"], "yes")


def make_sample(**columns):
    return pd.DataFrame({"id": [10, 20, 30], **columns})


@given(st.permutations(range(3)), st.permutations(range(3)), st.sampled_from(["", "class_"]), st.booleans())
def test_fill_submission_matches_rows_by_id_and_columns_by_name(rows, columns, prefix, is_named):
    names = [prefix + label for label in CLASSES.labels]
    expected = TEST_IDS.join(pd.DataFrame(PROBABILITIES, columns=names)).iloc[rows, [0, *np.add(columns, 1)]]
    sample = expected.assign(**dict.fromkeys(names, 0))
    prediction = pd.DataFrame(PROBABILITIES, columns=CLASSES.labels).iloc[:, ::-1] if is_named else PROBABILITIES
    pd.testing.assert_frame_equal(fill_submission(sample, prediction, TEST_IDS, CLASSES), expected)
    assert not sample[names].any(axis=None)


@pytest.mark.parametrize(
    ("columns", "prediction", "target", "expected"),
    [
        ({"y": 0}, TWO_COLUMNS, BINARY, {"y": [0.2, 0.7, 0.1]}),
        ({"y": 0}, TWO_COLUMNS, TargetLayout(), {"y": [0.2, 0.7, 0.1]}),
        ({"y": 0}, TWO_COLUMNS, TargetLayout(["y"], ["a", "b"], "a"), {"y": [0.8, 0.3, 0.9]}),
        ({"no": 0}, TWO_COLUMNS, BINARY, {"no": [0.8, 0.3, 0.9]}),
        ({"yes": 0, "no": 0}, np.array([0.25, 0.5, 1]), BINARY, {"yes": [0.5, 1.0, 0.25], "no": [0.5, 0.0, 0.75]}),
        (
            {"b": 0.0, "a": 0.0},
            TWO_COLUMNS,
            TargetLayout(["a", "b"], ["a", "b"]),
            {"b": [0.2, 0.7, 0.1], "a": [0.8, 0.3, 0.9]},
        ),
        ({"y": 0}, np.array([2.0, 0.0, 1.0]), TargetLayout(), {"y": [0, 1, 2]}),
        ({"y": False}, np.array([1, 0, 1]), TargetLayout(), {"y": [False, True, True]}),
        ({"y": "cat"}, np.array(["eel", "cat", "dog"], object), CLASSES, {"y": ["cat", "dog", "eel"]}),
    ],
)
def test_fill_submission_fills_layout(columns, prediction, target, expected):
    submission = fill_submission(make_sample(**columns), prediction, TEST_IDS, target)
    pd.testing.assert_frame_equal(submission, make_sample(**expected))


def test_fill_submission_keeps_polars_type_and_reads_named_index():
    pl = pytest.importorskip("polars")
    sample = pl.DataFrame({"id": [10, 20, 30], "y": ["a"] * 3})
    submission = fill_submission(sample, np.array(["x", "y", "z"], object), TEST_IDS.set_index("id"), TargetLayout())
    assert submission.equals(pl.DataFrame({"id": [10, 20, 30], "y": ["y", "z", "x"]}))


@pytest.mark.parametrize(
    ("sample", "prediction", "target", "message"),
    [
        (make_sample(y=0), np.array([1, np.nan, 2]), BINARY, "NaN.*id 10"),
        (make_sample(y=0), np.array([1, np.inf, 2]), BINARY, "infinite"),
        (make_sample(y=0)[:2], np.ones(3), BINARY, "lacks 1 id.*id 30"),
        (make_sample(y=0).assign(id=[10, 20, 40]), np.ones(3), BINARY, "missing from.*40"),
        (make_sample(y=0).assign(id=[10, 20, 20]), np.ones(3), BINARY, "repeated"),
        (make_sample(y=0).rename(columns={"id": "key"}), np.ones(3), BINARY, "no unique id"),
        (make_sample(y=0), PROBABILITIES, CLASSES, "3 columns"),
        (make_sample(cat=0, dog=0, eel=0), PROBABILITIES, TargetLayout(), "unnamed array"),
        (make_sample(cat=0, dog=0, fox=0), PROBABILITIES, CLASSES, "cannot be matched"),
        (make_sample(y=0), pd.DataFrame(TWO_COLUMNS, columns=["a", "b"]), TargetLayout(), "either"),
        (make_sample(y=0), pd.DataFrame({"no": [0.1, 0.2, 0.3]}), BINARY, "class 'no'"),
        (make_sample(y="no"), TWO_COLUMNS, BINARY, "class labels"),
        (make_sample(y=False), TWO_COLUMNS, BINARY, "class labels"),
        (make_sample(y=0), TWO_COLUMNS, TargetLayout(["y"], ["0", "1"], "1", True), "class labels"),
    ],
)
def test_fill_submission_refuses_invalid_or_ambiguous_input(sample, prediction, target, message):
    with pytest.raises(InputError, match=message):
        fill_submission(sample, prediction, TEST_IDS, target)


@pytest.mark.parametrize("metric", [None, "logloss", "accuracy"])
def test_make_submission_equals_plain_loop(metric):
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=90)
    data = pd.DataFrame({"x": codes + rng.normal(0, 0.5, 90), "y": np.array(CLASSES.labels)[codes]})
    test = TEST_IDS.assign(x=[0.1, 1.2, 1.9])

    def predict(train, valid, test):
        model = LogisticRegression().fit(train[["x"]], train.y)
        return model.predict_proba(valid[["x"]]), model.predict_proba(test[["x"]])

    results = run_folds(data, predict, folds=KFold(3), test=test, truth="y", metric=metric)
    expected = np.mean([predict(data.iloc[rows], data, test)[1] for rows, _ in KFold(3).split(data)], axis=0)
    submission = results.make_submission(make_sample(eel=0, cat=0, dog=0)).set_index("id")
    np.testing.assert_allclose(submission.loc[test.id, CLASSES.labels], expected)


def test_make_submission_of_loaded_results_uses_latest_positive_class(tmp_path):
    data = pd.DataFrame({"y": ["a", "b"] * 6, "fold": [0, 0, 1, 1] * 3})

    def predict(train, valid, test):
        return np.tile([0.25, 0.75], (len(valid), 1)), np.tile([0.25, 0.75], (len(test), 1))

    for pos_label, expected in (("b", 0.75), ("a", 0.25)):
        metric = Metric("auc", pos_label=pos_label)
        run_folds(data, predict, test=TEST_IDS, truth="y", metric=metric, cache_directory=tmp_path)
        (loaded,) = load_results(tmp_path).values()
        assert loaded.make_submission(make_sample(y=0)).y.tolist() == [expected] * 3
