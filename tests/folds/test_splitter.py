import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import ElasticNetCV, LassoCV, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_validate

from nbshake import FoldSplitter, InputError, make_folds


@pytest.mark.parametrize("routing", [False, True])
def test_fold_splitter_receives_groups_with_and_without_metadata_routing(train, routing):
    X, y = train[["a", "b"]], train.y
    groups = {"groups": train.user}
    with sklearn.config_context(enable_metadata_routing=routing):
        group_arguments = {"params": groups} if routing else groups
        results = cross_validate(LogisticRegression(), X, y, cv=FoldSplitter(3), return_indices=True, **group_arguments)
        search = GridSearchCV(LogisticRegression(), {"fit_intercept": [True]}, cv=FoldSplitter(3)).fit(X, y, **groups)
    for train_indices, valid_indices in zip(*results["indices"].values(), strict=True):
        assert not set(train.user[train_indices]) & set(train.user[valid_indices])
    assert search.best_score_ == pytest.approx(results["test_score"].mean())


def test_fold_splitter_supports_clone_and_pickle(train):
    expected = make_folds(train, 4, stratify="y", seed=7).fold
    for copy in (sklearn.clone, lambda splitter: pickle.loads(pickle.dumps(splitter))):
        _, valid_indices = next(copy(FoldSplitter(4, random_state=7)).split(train, train.y))
        assert valid_indices.tolist() == np.flatnonzero(expected == 0).tolist()


def test_folds_works_as_cv_and_rejects_other_rows(train):
    folds = pickle.loads(pickle.dumps(make_folds(train, 3, stratify="y")))
    assert len(cross_validate(LogisticRegression(), train[["a"]], train.y, cv=folds)["test_score"]) == 3
    with pytest.raises(InputError, match="for 300 rows, and X has 299"):
        folds.split(train[1:])
    with pytest.raises(InputError, match="another order"):
        folds.split(train[::-1])


@pytest.mark.parametrize("estimator_type", [LassoCV, ElasticNetCV])
def test_splitter_and_folds_work_in_path_estimators(train, estimator_type):
    X, y = train[["a", "b"]], train.c
    folds = make_folds(train, 3, stratify="c")
    expected = estimator_type(cv=list(folds.split())).fit(X, y).mse_path_
    for cv in (FoldSplitter(3), folds):
        assert sklearn.clone(estimator_type(cv=cv)).fit(X, y).mse_path_ == pytest.approx(expected)


def test_split_accepts_the_all_zero_groups_of_boosting_libraries(train):
    folds = make_folds(train, stratify="y")
    for cv in (FoldSplitter(), folds):
        splits = cv.split(X=np.zeros(300), y=train.y.to_numpy(np.float32), groups=np.zeros(300, np.int32))
        assert [valid_indices.tolist() for _, valid_indices in splits] == [
            valid_indices.tolist() for _, valid_indices in folds.split()
        ]


def test_pickled_folds_hold_tables_but_not_the_frame():
    data = pd.DataFrame(np.random.default_rng(0).random((2000, 500))).assign(user=np.arange(2000) // 4)
    folds = make_folds(data, stratify=0, group="user")
    serialized = pickle.dumps(folds)
    restored = pickle.loads(serialized)
    assert len(serialized) < data.memory_usage().sum() / 40
    assert repr(restored) == repr(folds)
    assert restored.plan == folds.plan
    assert restored.assign(data=data).equals(folds.assign())
    with pytest.raises(InputError, match=r"assign\(data=frame\)"):
        restored.assign()
    with pytest.raises(InputError, match="another order"):
        restored.assign(data=data[::-1])


@given(st.permutations(range(12)), st.sampled_from(["default", "shuffled", "repeated"]), st.booleans(), st.booleans())
def test_split_rejects_exactly_the_reordered_frames(order, index_kind, resets_index, uses_polars):
    index = {"default": range(12), "shuffled": np.arange(12) * 5 % 12, "repeated": [0] * 12}[index_kind]
    data = pd.DataFrame({"site": ["a", "b"] * 6, "x": np.arange(12) / 7}, index)
    folds = make_folds(data, 2)
    X = data.iloc[order].astype({"x": np.float32})
    X = X.reset_index(drop=True) if resets_index else X
    X = pl.DataFrame(X.to_dict("list")) if uses_polars else X
    if order == sorted(order):
        assert len(list(folds.split(X))) == 2
    else:
        with pytest.raises(InputError, match="another order"):
            folds.split(X)


def test_split_rejects_reordered_target(train):
    with pytest.raises(InputError, match="y has the rows of these folds in another order"):
        make_folds(train).split(train[["a"]].to_numpy(), train.y.sort_values(ignore_index=True))


def test_split_accepts_transformed_features_and_one_shuffled_feature(train):
    folds = make_folds(train, 3)
    for X in (train[["a", "b"]] * 2, train[["a", "b"]].assign(a=train.a.to_numpy()[::-1])):
        assert len(cross_validate(Ridge(), X, train.c, cv=folds)["test_score"]) == 3
