"""The four guarantees of docs/folds.md, on generated data and against brute force."""

from itertools import product

import numpy as np
import pandas as pd
from hypothesis import assume, given
from hypothesis import strategies as st

from nbshake import make_folds

seeds = st.integers(0, 10**6)


def enumerate_assignments(unit_count, n_splits):
    """Return every assignment as a one-hot array of shape (assignment_count, n_splits, unit_count)."""
    return np.eye(n_splits, dtype=int)[np.array(list(product(range(n_splits), repeat=unit_count)))].transpose(0, 2, 1)


def is_balanced(counts):
    """Return whether each column of `counts`, of shape (..., n_splits, column_count), has a range of at most 1."""
    return (np.ptp(counts, axis=-2) <= 1).all(axis=-1)


@given(seeds, st.integers(2, 8), st.integers(8, 300), st.integers(1, 12))
def test_make_folds_balances_single_label_classes_exactly(seed, n_splits, row_count, class_count):
    data = pd.DataFrame({"y": np.random.default_rng(seed).zipf(1.5, row_count) % class_count})
    fold = make_folds(data, n_splits, stratify="y", seed=seed).fold
    assert sorted(set(fold)) == list(range(n_splits))
    assert is_balanced(pd.crosstab(fold, data.y, margins=True).to_numpy()[:-1])


@given(seeds, st.integers(2, 5), st.integers(30, 200))
def test_make_folds_never_divides_a_value_of_any_group_column(seed, n_splits, row_count):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.integers(row_count, size=(row_count, 2)), columns=["u", "v"]).mask(
        rng.random((row_count, 2)) < 0.3
    )
    data = make_folds(data.assign(y=rng.integers(3, size=row_count)), n_splits, stratify="y", group=["u", "v"]).assign()
    assert data["fold"].nunique() == n_splits
    assert all(data.groupby(name)["fold"].nunique().max() == 1 for name in "uv")


@given(seeds, st.integers(2, 3), st.integers(4, 9), st.integers(2, 6))
def test_make_folds_finds_exact_multilabel_balance_when_feasible(seed, n_splits, row_count, label_count):
    indicators = np.c_[np.random.default_rng(seed).random((row_count, label_count)) < 0.45, np.ones(row_count, int)]
    fold = make_folds(pd.DataFrame(indicators[:, :-1]), n_splits, stratify=f"0:{label_count - 1}").fold
    assert (
        is_balanced(np.eye(n_splits)[fold].T @ indicators)
        == is_balanced(enumerate_assignments(row_count, n_splits) @ indicators).any()
    )


@given(seeds, st.integers(2, 3), st.integers(4, 8))
def test_make_folds_finds_exact_group_balance_when_feasible(seed, n_splits, group_count):
    rng = np.random.default_rng(seed)
    group = np.repeat(range(group_count), rng.integers(1, 5, group_count))
    data = pd.DataFrame({"g": group, "y": rng.integers(2, size=len(group))})
    assume(
        is_balanced(
            enumerate_assignments(group_count, n_splits) @ pd.crosstab(data.g, data.y, margins=True).to_numpy()[:-1]
        ).any()
    )
    fold = make_folds(data, n_splits, stratify="y", group="g").fold
    assert is_balanced(pd.crosstab(fold, data.y, margins=True).to_numpy()[:-1])


@given(seeds, st.integers(2, 3))
def test_make_folds_covers_compose_values_when_feasible(seed, n_splits):
    rng = np.random.default_rng(seed)
    combinations = pd.DataFrame(rng.integers(3, size=(9, 3)), columns=list("uvw")).drop_duplicates()
    value_indicators = pd.get_dummies(combinations, columns=list("uvw"), dtype=int).to_numpy()
    assume(value_indicators.sum(axis=0).min() > 1)
    assignments = enumerate_assignments(len(combinations), n_splits)
    is_feasible = (
        ((assignments @ value_indicators > 0).sum(axis=1) > 1).all(axis=1) & (np.ptp(assignments.sum(2), axis=1) <= 1)
    ).any()
    folds = make_folds(
        combinations.loc[combinations.index.repeat(rng.integers(1, 6, len(combinations)))],
        n_splits,
        compose=list("uvw"),
    )
    data = folds.assign()
    is_covered = all(data.groupby(name)["fold"].nunique().min() > 1 for name in "uvw")
    assert data.groupby(list("uvw"))["fold"].nunique().max() == 1
    assert is_covered != any("not covered" in problem for problem in folds.problems)
    assert not is_feasible or (is_covered and np.ptp(data.drop_duplicates()["fold"].value_counts()) <= 1)


@given(seeds, st.integers(2, 7))
def test_make_folds_balances_unsplit_combinations_and_spreads_singletons(seed, n_splits):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"u": rng.zipf(1.4, 300) % 40, "v": rng.integers(5, size=300)}).loc[np.arange(600) // 2]
    data = make_folds(data, n_splits, compose=["u", "v"], seed=seed).assign()
    fold_statistics = data.groupby(["u", "v"])["fold"].agg(["nunique", "first"])
    has_singleton = fold_statistics.groupby("u")["first"].transform("size") == 1
    assert ((fold_statistics["nunique"] > 1) == has_singleton).all()
    assert np.ptp(np.bincount(fold_statistics["first"][~has_singleton], minlength=n_splits)) <= 1
    assert data.groupby("u")["fold"].nunique().min() > 1
