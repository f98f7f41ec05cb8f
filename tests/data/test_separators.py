"""Class names with punctuation are classes, and joined labels are label sets."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nbshake import InputError, make_folds, score

CLASS_NAMES = [
    ["Pepper,_bell___healthy", "Pepper,_bell___Bacterial_spot", "Tomato___healthy"],
    ["0-9,999", "10,000-24,999", "25,000-49,999"],
    ["$500", "$1,500", "$2,500", "500", "$1"],
    ["M|young", "M|old", "F|young", "F|old"],
    ["[0, 10]", "[10, 20]", "[20, 30]"],
    ["(0.5, 10.0]", "(10.0, inf]", "(-inf, 0.5]"],
    ["Good", "Very Good", "Fair"],
    ["Canceled", "Not Canceled"],
    ["Agree", "Disagree", "Strongly Agree", "Strongly Disagree"],
    ["France", "Korea, South", "New Zealand"],
    ["Congo", "Congo, Dem. Rep.", "Chad"],
    ["a;x,1", "b;y,2"],
]


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize("names", CLASS_NAMES)
def test_make_folds_balances_punctuated_names_as_classes(names, dtype):
    folds = make_folds(pd.DataFrame({"y": pd.Series(names * 10, dtype=dtype)}), stratify="y")
    assert (set(folds.labels), folds.off) == (set(names), 0)


@pytest.mark.parametrize("names", CLASS_NAMES)
def test_score_reads_punctuated_names_as_classes_or_asks_for_sep(names):
    data = pd.DataFrame(np.random.default_rng(0).choice(names, (200, 2)), columns=["y", "p"])
    expected = pytest.approx((data.y == data.p).mean())
    assert score(data, truth="y", pred="p", metric="f1_micro", sep=False).item() == expected
    try:
        assert score(data, truth="y", pred="p", metric="f1_micro").item() == expected
    except InputError as error:
        assert "sep=False" in str(error)


def test_make_folds_balances_pandas_and_polars_bins():
    values = np.random.default_rng(0).normal(size=200)
    for data in (pd.DataFrame({"y": pd.qcut(values, 4)}), pl.DataFrame({"y": pl.Series(values).qcut(4)})):
        assert make_folds(data, stratify="y").counts.to_numpy().tolist() == [[10] * 5] * 4


@pytest.mark.parametrize("width", [2, 6])
def test_indicator_vectors_equal_the_matrix(width):
    matrix = (np.random.default_rng(0).random((200, width)) < 0.3).astype(int)
    expected = make_folds(pd.DataFrame(index=range(200)), stratify=matrix).fold.tolist()
    columns = [list(matrix), list(matrix > 0), matrix.tolist(), map(str, matrix.tolist()), map(str, 1.0 * matrix)]
    for data in [*(pd.DataFrame({"y": list(column)}) for column in columns), pl.DataFrame({"y": matrix})]:
        assert make_folds(data, stratify="y").fold.tolist() == expected
        assert score(data, truth="y", pred=matrix * 0.9, metric="auc").item() == 1


@pytest.mark.parametrize("cell", ["[{'x': 1, 'y': 2}]", "[[1, 2], [3, 4]]", "{'x': 1}", [{"x": 1}]])
def test_make_folds_refuses_nested_records(cell):
    with pytest.raises(InputError, match=r"nested records|containers"):
        make_folds(pd.DataFrame({"y": [cell, "[]"] * 5}), stratify="y")
