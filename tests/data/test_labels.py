import contextlib
import io

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbshake import InputError, make_folds, score


def build_folds(cells, **options):
    return make_folds(pd.DataFrame({"y": cells * 4}), 2, stratify="y", **options)


def count_labels(cells, **options):
    return (build_folds(cells, **options).counts.sum(axis=1) // 4).to_dict()


def test_make_folds_matches_labels_as_complete_tokens():
    cells = ["Bass", "Bass_drum", "Bathtub_(filling_or_washing),Bass_drum"]
    assert count_labels(cells) == {"Bass": 1, "Bass_drum": 2, "Bathtub_(filling_or_washing)": 1}


@pytest.mark.parametrize(
    "cell",
    [
        "Bark, Meow",
        "Meow,Bark ",
        "Bark,Bark,Meow",
        "Bark;Meow",
        "Bark|Meow",
        "Bark Meow",
        ["Bark", "Meow"],
        {"Bark", "Meow"},
    ],
)
def test_make_folds_parses_every_separator_and_container(cell):
    assert count_labels([cell, "Bark", "Meow"]) == {"Bark": 2, "Meow": 2}


@pytest.mark.parametrize("cell", ["['a', 'b']", '["a","b"]', "['a' 'b']", "('a', 'b')", "[np.str_('a'), np.str_('b')]"])
def test_make_folds_parses_list_repr(cell):
    assert count_labels([cell, "[]"]) == {"a": 1, "b": 1}


def test_make_folds_sorts_integer_labels_numerically():
    assert build_folds(["16 0", "2", "100 2"]).labels == ["0", "2", "16", "100"]


def test_make_folds_preserves_and_reports_case_collisions():
    result = build_folds(["Bark", "bark"])
    assert result.labels == ["Bark", "bark"]
    assert "differ only in letter case" in result.problems[0]


def test_make_folds_reads_multiword_classes_and_obeys_sep():
    assert build_folds(["New York", "San Jose", "Boston"]).labels == ["Boston", "New York", "San Jose"]
    with pytest.raises(InputError, match=r"two ways.*sep="):
        score(pd.DataFrame({"y": ["a,b;c", "a"], "p": "a"}), truth="y", pred="p", metric="f1_micro")
    assert build_folds(["a,b;c", "a"], sep=";").labels == ["a", "a,b", "c"]
    assert build_folds(["a,b", "a"], sep=False).labels == ["a", "a,b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id;y\n1;a\n2;b\n", "'id;y'.*sep=';'"),
        ("My labels,\nid,y\n1,a\n2,b\n", "title line.*skiprows=1"),
        ("id,y\n1,a\nid,y\n2,b\n", "repeats the header"),
        ("id,y\n1,a,\n2,b,\n", "index_col=False"),
        ("1,0.5\n2,0.7\n3,0.1\n", "no header line"),
        ('id,y\n1,"0,5"\n2,"1,25"\n', 'decimal=","'),
    ],
)
def test_make_folds_diagnoses_csv_parsing_errors(text, message):
    with pytest.raises(InputError, match=message):
        make_folds(pd.read_csv(io.StringIO(text)), 2, stratify="y")


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("train.csv", {}, "pd.read_csv"),
        (pd.DataFrame([[0, 1]] * 4, columns=["y", "y"]), {"stratify": "y"}, "2 columns named 'y'"),
        (pd.DataFrame([[0, 1]] * 4, columns=["u", "v"]), {"stratify": "v:u"}, "reverse column order"),
        (pd.DataFrame({"y": [0, 1] * 2}), {"stratify": pd.Series([0, 1, 0])}, "3 rows in stratify and 4"),
        (pd.DataFrame({"y": [0, 1] * 2}), {"stratify": []}, "empty list"),
        (pd.DataFrame({"y": [0, 1] * 2}), {"stratify": "y", "sep": ""}, "sep must be"),
        (pd.DataFrame({"y": [[0], [1]] * 2}), {"group": "y"}, "holds lists"),
        (pd.DataFrame({"y": [None] * 4}), {"group": "y"}, "empty in every row"),
        (pd.DataFrame({"y": map(str, range(100_001))}), {"stratify": "y"}, "exceeds the limit of 100,000"),
    ],
)
def test_make_folds_rejects_invalid_columns(data, options, message):
    with pytest.raises(InputError, match=message):
        make_folds(data, 2, **options)


def test_make_folds_reports_numeric_text_column():
    data = pd.DataFrame({"age": ["#DIV/0!", *(f"{age}.5" for age in range(20))]})
    assert "pd.to_numeric" in make_folds(data, 2, stratify="age").problems[0]


def test_make_folds_reports_unicode_normalization_collisions():
    data = pd.DataFrame({"y": ["caf\u00e9", "cafe\u0301"] * 2})
    assert "or encoding" in make_folds(data, 2, stratify="y").problems[0]


def test_score_diagnoses_title_line_in_prediction_csv(train):
    pred = pd.read_csv(io.StringIO("My model\n" + train[["id", "a", "b"]].to_csv(index=False)))
    with pytest.raises(InputError, match="skiprows=1"):
        score(train, truth="y", pred=pred, metric="auc")


texts = st.text(" ,;|[]()'\"ab01.-\\\t", max_size=8)
cell_values = st.one_of(
    texts, st.none(), st.floats(), st.integers(), st.booleans(), st.lists(texts | st.integers(0, 3), max_size=3)
)


def test_arbitrary_column_gives_result_or_input_error_and_most_are_accepted():
    acceptance_flags = []

    @settings(max_examples=300)
    @given(
        st.lists(texts, min_size=2, max_size=8) | st.lists(cell_values, min_size=2, max_size=8),
        st.sampled_from([None, False, " "]),
    )
    def check_column(column, sep):
        data = pd.DataFrame({"y": pd.Series(column, dtype=object), "p": pd.Series(column[::-1], dtype=object)})
        acceptance_flags.append(False)
        with contextlib.suppress(InputError):
            assert make_folds(data, 2, stratify="y", sep=sep).fold.nunique() == 2
            acceptance_flags[-1] = True
        for metric in ("f1_micro", "map@3", "auc", "mae"):
            with contextlib.suppress(InputError):
                assert len(score(data, truth="y", pred="p", metric=metric, sep=sep)) == 1

    check_column()
    assert sum(acceptance_flags) > 0.7 * len(acceptance_flags)
