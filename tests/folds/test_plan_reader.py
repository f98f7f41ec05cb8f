import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import model_selection as ms

from nbshake import InputError, make_folds
from nbshake._data.table import read_data
from nbshake._folds.plan_reader import read_split_plan

DATA = pd.DataFrame({"y": [0, 1] * 20, "site": np.repeat(list("hgfedcba"), 5), "kfold": [1, 2, 3, -1] * 10})


def read_plan(folds, data=DATA, **options):
    return read_split_plan(read_data(data), folds, **options)[0]


def list_splits(plan):
    return [(split.train_indices.tolist(), split.valid_indices.tolist()) for split in plan]


@pytest.mark.parametrize(
    ("splitter", "groups"),
    [
        (ms.KFold(3, shuffle=True, random_state=0), None),
        (ms.RepeatedStratifiedKFold(n_splits=2, n_repeats=3, random_state=0), None),
        (ms.ShuffleSplit(4, random_state=0), None),
        (ms.TimeSeriesSplit(3, gap=2), None),
        (ms.GroupKFold(3), "site"),
        (ms.StratifiedGroupKFold(3), "site"),
    ],
)
def test_read_split_plan_equals_splitter(splitter, groups):
    expected = [(a.tolist(), b.tolist()) for a, b in splitter.split(DATA, DATA.y, groups and DATA[groups])]
    assert list_splits(read_plan(splitter, y="y", groups=groups)) == expected
    assert list_splits(read_plan(expected)) == expected


def test_read_split_plan_numbers_repeats_and_consumes_random_splitter_once():
    plan = read_plan(ms.RepeatedKFold(n_splits=2, n_repeats=2))
    assert [(split.repeat, split.label) for split in plan] == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert list_splits(plan) == list_splits(plan)


def test_read_split_plan_reads_columns_masks_and_folds():
    assert read_plan("fold").labels == [1, 2, 3]
    assert read_plan(DATA.kfold.tolist()) == read_plan("kfold")
    assert list_splits(read_plan([(DATA.kfold != k, DATA.kfold == k) for k in (1, 2, 3)])) == list_splits(
        read_plan("kfold")
    )
    folds = make_folds(DATA, n_repeats=2)
    assert read_plan(folds) == folds.plan
    with pytest.raises(InputError, match="another order"):
        read_plan(folds, DATA[::-1].reset_index(drop=True))


@pytest.mark.parametrize(
    ("folds", "options", "message"),
    [
        (ms.StratifiedKFold(), {}, "requires y"),
        (ms.GroupKFold(), {}, "requires groups"),
        (ms.StratifiedGroupKFold(), {"y": "y"}, "requires groups"),
        (ms.KFold(3), {"groups": "site"}, "'site' in both"),
        (ms.KFold, {}, "instance"),
        (5, {}, "make_folds"),
        ([], {}, "no splits"),
        ([([0], [40])], {}, "position 40"),
        ([([-1], [4])], {}, "position -1"),
        ([([0], [])], {}, "empty"),
        ([([0, 1], [1])], {}, "leaks"),
        ([([0], [1, 1])], {}, "repeats a row"),
        ([([0.0], [1.0])], {}, "integer"),
        ([([True], [False])], {}, "mask of 1"),
        ([([0], [1], [2])], {}, "pair"),
    ],
)
def test_read_split_plan_refuses_invalid_folds(folds, options, message):
    with pytest.raises(InputError, match=message):
        read_plan(folds, **options)


def test_read_split_plan_refuses_index_labels_of_shuffled_frame():
    data = DATA.sample(frac=1, random_state=0)
    with pytest.raises(InputError, match="labels or positions"):
        read_plan([(data.index[:30], data.index[30:])], data)


@given(st.lists(st.tuples(st.permutations(range(40)), st.integers(1, 39), st.booleans()), min_size=1, max_size=5))
def test_read_split_plan_preserves_splits_and_validates_each_row_once_per_repeat(draws):
    splits = [(sorted(rows[:cut]) if is_sorted else rows[:cut], rows[cut:]) for rows, cut, is_sorted in draws]
    plan = read_plan(splits)
    assert list_splits(plan) == splits
    validated = [(split.repeat, row) for split in plan for row in split.valid_indices]
    assert len(validated) == len(set(validated))
    assert {row for _, row in validated} == set(np.flatnonzero(plan.validated_rows))
