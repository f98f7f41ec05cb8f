"""`make_folds` and `audit` on edge cases, invalid arguments and real data."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from iterstrat.ml_stratifiers import MultilabelStratifiedKFold
from scipy import sparse

from nbshake import InputError, audit, make_folds
from nbshake._diagnostics import DiagnosticKind
from tests.support.datasets import BENGALI_TARGETS


@pytest.fixture
def indicators():
    return pd.DataFrame(np.random.default_rng(0).random((400, 6)) < 0.2, columns=list("abcdef")).astype(int)


def test_make_folds_leaves_no_fold_empty_with_as_many_groups_as_folds():
    data = pd.DataFrame({"y": [2, 2, 0, 0, 1, 0, 1, 2, 1, 0], "g": [0, 0, 1, 1, 2, 2, 2, 3, 3, 3]})
    folds = make_folds(data, 4, stratify="y", group="g").assign()
    assert folds.groupby("fold")["g"].nunique().tolist() == [1, 1, 1, 1]


def test_make_folds_equalizes_sizes_with_large_and_small_groups():
    data = pd.DataFrame({"g": np.repeat(range(4), [50, 50, 1, 1])})
    assert make_folds(data, 2, group="g").sizes.tolist() == [51, 51]


def test_make_folds_satisfies_stratify_and_group_together(indicators):
    folds = make_folds(indicators.assign(g=np.arange(400) // 2), stratify="a:f", group="g")
    assert folds.assign().groupby("g")["fold"].nunique().max() == 1
    assert folds.off == 0


def test_make_folds_stratifies_each_class_of_two_columns():
    data = pd.DataFrame(np.random.default_rng(0).integers(5, size=(300, 2)), columns=["u", "v"])
    folds = make_folds(data, stratify=["u", "v"])
    assert len(folds.labels) == 10
    assert all(np.ptp(pd.crosstab(data[name], folds.fold), axis=1).max() <= 1 for name in data)


@pytest.mark.parametrize("coding", [(-1, 1), (False, True), ("no", "yes"), (0.0, 1.0)])
def test_make_folds_is_invariant_to_boolean_coding(indicators, coding):
    for columns in ("a:f", "a"):
        coded = make_folds(indicators.map(coding.__getitem__), stratify=columns)
        assert coded.fold.equals(make_folds(indicators, stratify=columns).fold)


def test_make_folds_is_invariant_to_sparse_and_polars_input(indicators):
    expected = make_folds(indicators, stratify="a:f").fold.tolist()
    assert make_folds(indicators, stratify=sparse.coo_matrix(indicators)).fold.tolist() == expected
    assert make_folds(indicators.astype(pd.SparseDtype(int, 0)), stratify="a:f").fold.tolist() == expected
    assert make_folds(pl.DataFrame(indicators.to_dict("list")), stratify="a:f").assign()["fold"].to_list() == expected


def test_make_folds_reports_rare_labels():
    folds = make_folds(pd.DataFrame({"y": ["one"] + ["few"] * 3 + ["many"] * 20}), stratify="y")
    assert folds.problems == ["2 labels have too few rows to be in all 5 folds: 'few', 'one'."]


def test_make_folds_balances_sizes_with_unlabelled_rows(indicators):
    folds = make_folds(indicators.assign(never=0), 7, stratify="a:never")
    assert np.ptp(folds.sizes) == 1
    assert folds.problems == ["1 label is never true: 'never'."]


def test_make_folds_treats_missing_values_as_a_class():
    folds = make_folds(pd.DataFrame({"y": [1, 2, np.nan] * 10}), stratify="y")
    assert folds.counts.to_numpy().tolist() == [[2] * 5] * 3
    assert "missing (NaN) in 10 rows" in folds.problems[0]


def test_make_folds_equalizes_means_of_continuous_target():
    y = pd.Series(np.random.default_rng(0).lognormal(size=2000))
    folds = make_folds(y.to_frame("y"), stratify="y")
    assert "quantiles" in folds.reading
    assert y.groupby(folds.fold).mean().std() < 0.3 * y.std() / np.sqrt(400)


def test_make_folds_reports_oversized_group():
    folds = make_folds(pd.DataFrame({"g": ["large"] * 60 + list(map(str, range(40)))}), group="g")
    assert sorted(folds.sizes) == [10, 10, 10, 10, 60]
    assert "'large' holds 60 rows, 60%" in folds.problems[0]


def test_make_folds_merges_groups_across_columns_except_missing_values():
    data = pd.DataFrame({"u": [1, 1, 2, None, None, 3], "v": ["a", "b", "b", None, None, "c"]})
    fold = make_folds(data, 4, group=["u", "v"]).fold
    assert fold[:3].nunique() == 1
    assert fold.nunique() == 4


@pytest.mark.parametrize(
    ("row_count", "options", "message"),
    [
        (3, {}, "n_splits=5 requires at least 5 rows, but the data has 3"),
        (10, {"group": "y"}, "n_splits=5 requires at least 5 groups, but the rows form 2 groups"),
        (10, {"n_splits": 1}, "2 or more, not 1"),
        (10, {"n_splits": 0}, "2 or more, not 0"),
        (10, {"n_splits": 2.5}, "not 2.5"),
        (0, {}, "0 rows"),
        (10, {"stratify": "yy"}, "Did you mean 'y'"),
        (10, {"stratify": True}, "names no column"),
        (10, {"compose": "y"}, "two or more columns"),
        (10, {"seed": 2**32}, "below 2"),
        (10, {"engine": "iterstat"}, "Did you mean 'iterstrat'"),
        (10, {"engine": "iterstrat", "stratify": "y", "group": "y"}, "does not support group"),
        (2000, {"n_splits": 1500}, "exceeds the limit of 1,000"),
    ],
)
def test_make_folds_rejects_invalid_arguments(row_count, options, message):
    with pytest.raises(InputError, match=message):
        make_folds(pd.DataFrame({"y": np.arange(row_count) % 2}), **options)


def test_make_folds_balances_for_any_seed_and_row_order(indicators):
    results = [make_folds(indicators, stratify="a:f", seed=seed) for seed in (0, 1)]
    assert (results[0].fold != results[1].fold).mean() > 0.5
    results.append(make_folds(indicators.sort_values(list("abcdef")), stratify="a:f"))
    assert [(folds.off, np.ptp(folds.sizes)) for folds in results] == [(0, 0)] * 3


def test_make_folds_assigns_two_by_two_combinations_diagonally():
    fold = make_folds(pd.DataFrame({"u": list("aabb"), "v": list("xyxy")}), 2, compose=["u", "v"]).fold
    assert fold[0] == fold[3] != fold[1] == fold[2]


@pytest.mark.parametrize("n_splits", [2, 5, 10])
def test_make_folds_covers_bengali_components(real, n_splits):
    folds = make_folds(real("bengali/sample"), n_splits, compose=BENGALI_TARGETS)
    data = folds.assign()
    fold_statistics = data.groupby(BENGALI_TARGETS)["fold"].agg(["nunique", "first"])
    assert min(data.groupby(component)["fold"].nunique().min() for component in BENGALI_TARGETS) >= 2
    assert (fold_statistics["nunique"] > 1).sum() == len(folds.spread) == 24
    assert np.ptp(np.bincount(fold_statistics.query("nunique == 1")["first"], minlength=n_splits)) <= 1


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("freesound2019/train_curated", {"stratify": "labels"}),
        ("labels/imet2019", {"stratify": "attribute_ids"}),
        ("labels/ranzcr", {"stratify": "ETT - Abnormal:Swan Ganz Catheter Present", "group": "PatientID"}),
    ],
)
def test_make_folds_balances_real_labels_exactly(real, name, options):
    folds = make_folds(real(name), **options)
    assert (folds.off, np.ptp(folds.sizes) <= 1) == (0, True)


def test_iterstrat_engine_matches_multilabel_stratified_kfold(indicators):
    actual = make_folds(indicators, 4, stratify="a:f", engine="iterstrat", seed=3).split()
    expected = MultilabelStratifiedKFold(4, shuffle=True, random_state=3).split(indicators, indicators)
    assert [valid.tolist() for _, valid in actual] == [valid.tolist() for _, valid in expected]


def test_pairs_matches_direct_count_and_varies_less_than_unstratified_folds(indicators):
    folds = make_folds(indicators, stratify="a:f")
    assert folds.pairs.loc["a", "b"].tolist() == (indicators.a & indicators.b).groupby(folds.fold).sum().tolist()
    assert (
        folds.pairs.std(axis=1).mean() < audit(indicators, np.arange(400) % 5, stratify="a:f").pairs.std(axis=1).mean()
    )


def test_audit_reports_leaks_and_imbalance(train):
    assert audit(make_folds(train, stratify="y", group="user").assign(), stratify="y", group="user").problems == []
    folds = audit(train.assign(fold=train.y + 1), stratify="y", group="user")
    assert folds.diagnostics[0].kind is DiagnosticKind.LEAK
    assert folds.diagnostics[-1].kind is DiagnosticKind.IMBALANCE
    assert folds.problems == [diagnostic.message for diagnostic in folds.diagnostics]
    assert "over 25% from the expected count" in folds.problems[-1]
    with pytest.raises(InputError, match="has no fold label in 1 row, first id 'r0'"):
        audit(train.assign(fold=train.y[1:]))


def test_assign_includes_added_columns_and_keeps_original_row_order(train):
    folds = make_folds(train, stratify="y")
    train["later"] = 1
    assert "later" in folds.assign()
    train.sort_values("a", inplace=True, ignore_index=True)
    assert folds.assign()["id"].tolist() == [f"r{row}" for row in range(300)]


def test_make_folds_matches_recorded_folds():
    """The values were recorded from this engine. Changing them breaks users' folds."""
    indicators = pd.DataFrame(np.random.RandomState(0).rand(200, 8) < 0.3).assign(g=np.arange(200) // 3)
    actual = [make_folds(indicators, stratify="0:7", group=group).fold[::17].tolist() for group in (None, "g")]
    assert actual == [[3, 4, 0, 3, 2, 4, 2, 1, 0, 0, 0, 1], [0, 1, 0, 3, 4, 3, 3, 3, 0, 1, 0, 4]]
