import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import metrics

from nbshake import InputError, score
from tests.support.generators import generate_problem
from tests.support.references import lwlrap

Y_TRUE, MODELS = generate_problem("multilabel_scores", 60)
Y_TRUE[Y_TRUE.sum(axis=1) == 0, 0] = 1
SCORES = MODELS["m0"].astype(np.float16).astype(float)
NAMES = ["ant", "bee", "cat", "dog", "eel"]
EXPECTED = pytest.approx(lwlrap(Y_TRUE, SCORES))


def build_frames(names=NAMES):
    ids = np.arange(100, 160)
    data = pd.DataFrame({"id": ids, "labels": [",".join(np.array(names)[row > 0]) for row in Y_TRUE]})
    return data, pd.DataFrame(SCORES, columns=names).assign(id=ids)


def compute_score(data, pred, **options):
    return score(data, **{"truth": "labels", "pred": pred, "metric": "lwlrap"} | options).item()


def shuffle_rows(frame, seed=0):
    return frame.sample(frac=1, random_state=seed)


CONVERTERS = {
    "unchanged": lambda frame: frame,
    "object": lambda frame: frame.astype(object),
    "text": lambda frame: frame.astype(str),
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda frame: frame.astype("category"),
    "downcast": lambda frame: frame.astype({"id": np.uint8} | dict.fromkeys(frame.select_dtypes(float), np.float16)),
    "sparse": lambda frame: frame.astype(dict.fromkeys(frame.select_dtypes(float), pd.SparseDtype())),
    "polars": lambda frame: pl.DataFrame(frame.to_dict("list")),
    "id as index": lambda frame: frame.set_index("id"),
    "multiindex": lambda frame: frame.set_index("id", append=True),
    "repeated index": lambda frame: frame.set_axis([0] * len(frame)),
    "saved index": lambda frame: frame.reset_index(drop=True).reset_index(names="Unnamed: 0"),
}


@pytest.mark.parametrize("converter", CONVERTERS)
@pytest.mark.parametrize("other_converter", ["unchanged", "polars", "text", None])
def test_score_is_invariant_to_frame_type_and_dtype(converter, other_converter):
    data, pred = build_frames()
    assert (
        compute_score(
            CONVERTERS[converter](shuffle_rows(data)), CONVERTERS[other_converter or converter](shuffle_rows(pred, 1))
        )
        == EXPECTED
    )
    assert (
        compute_score(
            CONVERTERS[other_converter or converter](shuffle_rows(data)), CONVERTERS[converter](shuffle_rows(pred, 1))
        )
        == EXPECTED
    )


@given(
    st.integers(0, 999),
    st.lists(st.text("abcé_$()<>0123", min_size=1, max_size=5), min_size=5, max_size=5, unique=True),
    st.sampled_from(["{}", "pred_{}", "{}_proba"]),
)
def test_score_is_invariant_to_row_order_column_order_and_label_names(seed, names, name_template):
    data, pred = build_frames(names)
    pred = pred.rename(columns={name: name_template.format(name) for name in names}).sample(
        frac=1, axis=1, random_state=seed
    )
    originals = data.copy(), pred.copy()
    assert compute_score(shuffle_rows(data, seed), shuffle_rows(pred, seed + 1), sep=",") == EXPECTED
    assert data.equals(originals[0])
    assert pred.equals(originals[1])


class Tensor:
    """A stub of a PyTorch tensor with requires_grad=True."""

    def __init__(self, values, requires_grad=True):
        self.values = values
        self.requires_grad = requires_grad

    def detach(self):
        return Tensor(self.values, False)

    def __array__(self, dtype=None, copy=None):
        assert not self.requires_grad
        return self.values

    cpu = double = is_floating_point = lambda self: self


def test_score_reads_arrays_ranges_and_nested_lists_in_label_order():
    data, pred = build_frames()
    wide = data.join(pd.DataFrame(SCORES).add_prefix("p"))
    columns = [f"p{number}" for number in range(5)]
    arrays = [
        SCORES,
        SCORES.astype(">f4"),
        np.asfortranarray(SCORES),
        SCORES.tolist(),
        Tensor(SCORES),
        pd.DataFrame(SCORES),
    ]
    for pred_argument in [*arrays, "p0:p4", [columns], columns, pd.Series(list(SCORES)), pred[NAMES]]:
        assert compute_score(wide, pred_argument) == EXPECTED
    for truth in (Y_TRUE.astype(np.uint8), Y_TRUE > 0, sparse.csr_matrix(Y_TRUE), pd.DataFrame(Y_TRUE), 2 * Y_TRUE - 1):
        assert compute_score(data, SCORES, truth=truth) == EXPECTED


def test_polars_input_works_without_pyarrow():
    program = """
import sys; sys.modules["pyarrow"] = None
import polars as pl, nbshake
data = pl.DataFrame({"id": list("abcd"), "y": [["u"], ["v"], ["u", "v"], ["u"]], "g": ["p", None, "q", "q"]})
pred = pl.DataFrame({"id": list("dcba"), "u": [1, 1, 0, 1], "v": [0, 1, 1, 0]})
print(nbshake.score(data, truth="y", pred=pred, metric="lwlrap").item(), end=" ")
print(nbshake.make_folds(data, 2, group="g").assign().shape)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "1.0 (4, 4)"


def test_score_ignores_extra_rows_and_treats_extra_class_as_negative():
    data, pred = build_frames()
    scores = score(data[:50], truth="labels", pred=pred.assign(fox=0.5), metric="lwlrap")
    assert scores.item() == pytest.approx(lwlrap(np.c_[Y_TRUE, [0] * 60][:50], np.c_[SCORES, [0.5] * 60][:50]))
    assert "10 extra rows ignored" in scores.attrs["reading"]


def test_score_aligns_by_renamed_id_or_by_index():
    data, pred = build_frames()
    for on in ({"id": "key"}, "id", "key"):
        assert compute_score(data, shuffle_rows(pred).rename(columns={"id": "key"}), on=on) == EXPECTED
    assert compute_score(shuffle_rows(data, 1), shuffle_rows(pred)[NAMES]) == EXPECTED


def replace_cell(column, row, new_value):
    def modify_frames(data, pred):
        frame = (pred if column in pred else data).astype({column: object})
        frame.loc[row, column] = new_value
        return (data, frame) if column in pred else (frame, pred)

    return modify_frames


@pytest.mark.parametrize(
    ("modify_frames", "message"),
    [
        (
            lambda data, pred: (data, shuffle_rows(pred).rename(columns={"id": "key"}).reset_index(drop=True)),
            "on={'id': 'key'}",
        ),
        (lambda data, pred: (shuffle_rows(data), pred[NAMES]), "by index or by position"),
        (lambda data, pred: (data[5:], pred[NAMES][10:]), "its index lacks"),
        (lambda data, pred: (data, pred[2:]), "2 ids .* missing .* first id 100"),
        (lambda data, pred: (data, pd.concat([pred, pred[:1]])), "an id is repeated in 1 row"),
        (
            lambda data, pred: (data, pred.assign(id=pred.id.map("0{}".format))),
            r"numbers \(int64\) in the data and text",
        ),
        (
            lambda data, pred: (data, pred.melt("id", var_name="label", value_name="score")),
            r"\.pivot\(index='id', columns='label', values='score'\)",
        ),
        (lambda data, pred: (data, pred.rename(columns={"cat": "cta"})), "1 of the 5 labels: 'cat'.*'cta'"),
        (
            lambda data, pred: (
                data,
                pred.join(pred[NAMES].add_prefix("b_")).rename(columns="a_{}".format).rename(columns={"a_id": "id"}),
            ),
            "more than one way",
        ),
        (lambda data, pred: (data, pd.concat([pred, pred.cat], axis=1)), "2 columns named 'cat'"),
        (lambda data, pred: (data, SCORES[:, :4]), "a column for each of the truth's 5"),
        (lambda data, pred: (data, SCORES[1:]), "59 rows in pred and 60"),
        (lambda data, pred: (data, SCORES[None]), "shape"),
        (lambda data, pred: (data, {}), "pred is empty"),
        (lambda data, pred: (data, "labels"), "names the truth"),
        (lambda data, pred: (pl.LazyFrame({"labels": ["a"]}), pred), "collect"),
        (replace_cell("cat", 3, "0,73"), "'cat' holds '0,73'.*decimal=\",\""),
        (replace_cell("cat", 3, np.inf), "Model 'model 1' is missing .* in 1 row, first at id 103"),
        (replace_cell("cat", 3, None), "1 row, first at id 103"),
        (replace_cell("labels", 4, None), "truth 'labels' is missing .* 1 row, first at id 104"),
    ],
)
def test_score_rejects_ambiguous_or_invalid_predictions(modify_frames, message):
    with pytest.raises(InputError, match=message):
        compute_score(*modify_frames(*build_frames()))


def test_score_reads_each_column_as_a_model_except_truth_ids_and_folds(train):
    expected = {name: pytest.approx(metrics.roc_auc_score(train.y, train[name])) for name in "abc"}
    oof_frame = shuffle_rows(train.drop(columns="user").assign(fold=train.user % 5))
    for pred in (
        oof_frame,
        ["a", "b", "c"],
        "a:c",
        [train.a, train.b, train.c],
        {name: train[name].to_numpy() for name in "abc"},
    ):
        assert score(train, truth="y", pred=pred, metric="auc").to_dict() == expected
    numbered = train.set_axis(range(6), axis=1)
    assert score(numbered, truth=1, pred=[3, 4], metric="auc").tolist() == [expected["a"], expected["b"]]


def test_score_accepts_every_binary_prediction_format(train):
    expected = pytest.approx(metrics.log_loss(train.y, train.a))
    probabilities = np.c_[1 - train.a, train.a]
    train["class_name"] = train.y.map({0: "stay", 1: "leave"})
    named_probabilities = pd.DataFrame(probabilities, columns=["stay", "leave"])
    submission = shuffle_rows(train[["id", "a"]].rename(columns={"a": "y"}))
    for truth, pred in [
        ("y", probabilities),
        ("y", pd.DataFrame(probabilities)),
        ("y", submission),
        ("class_name", named_probabilities),
        (train.y > 0, "a"),
    ]:
        assert compute_score(train, pred, truth=truth, metric="logloss") == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            lambda train: {"truth": train.y.map({0: "stay", 1: "leave"}), "pred": train.a.rename("p_leave")},
            "named after 'leave'",
        ),
        (lambda train: {"pred": train[["id", "y", "a"]].assign(y=1 - train.y)}, "has the truth's name but differs"),
        (
            lambda train: {
                "pred": shuffle_rows(train[["user", "a"]])
                .reset_index(drop=True)
                .assign(user=lambda f: f.user * 1.0, y=train.y[::-1].to_numpy())
            },
            "in another order",
        ),
        (
            lambda train: {"truth": train.user % 3 + 1, "pred": (train.user % 3).rename("p"), "metric": "accuracy"},
            "argmax",
        ),
        (lambda train: {"truth": train.y.map({0: "u", 1: "v"}), "pred": "id", "metric": "accuracy"}, "none is among"),
        (lambda train: {"weight": train.a - 0.5}, "weight is negative"),
        (lambda train: {"weight": 0 * train.a}, "0 in every row"),
        (lambda train: {"truth": ["y", "user"]}, "needs each to be 0/1"),
    ],
)
def test_score_rejects_ambiguous_or_invalid_single_column(train, options, message):
    with pytest.raises(InputError, match=message):
        score(train, **{"truth": "y", "pred": "a", "metric": "auc"} | options(train))


@given(st.lists(st.integers(-3, 3) | st.integers(), min_size=2, max_size=12, unique=True), st.randoms())
def test_score_joins_ids_with_colliding_hashes(ids, rng):
    data = pd.DataFrame({"id": pd.Series(ids, dtype=object), "y": np.arange(len(ids)) + 0.5})  # hash(-1) == hash(-2)
    pred = data.rename(columns={"y": "p"}).take(rng.sample(range(len(ids)), len(ids))).reset_index(drop=True)
    assert score(data, truth="y", pred=pred, metric="mae").item() == 0


@pytest.mark.parametrize("invalid_value", [np.nan, np.inf, -np.inf])
def test_score_rejects_nonfinite_prediction_only_in_scored_rows(invalid_value):
    data, pred = build_frames()
    pred = shuffle_rows(pred.astype({"ant": np.float32}))
    pred.loc[0, "bee"] = invalid_value
    assert compute_score(data[1:], pred) == pytest.approx(lwlrap(Y_TRUE[1:], SCORES[1:]))
    with pytest.raises(InputError, match=r"infinite in 1 row, first at .*100"):
        compute_score(shuffle_rows(data, 1), pred)


@pytest.mark.parametrize("label_count", [255, 256, 300])
def test_lwlrap_counts_ties_beyond_255_labels(label_count):
    y_true = np.eye(label_count, dtype=int)
    assert score(
        pd.DataFrame(y_true), truth=y_true, pred=np.zeros(y_true.shape), metric="lwlrap"
    ).item() == pytest.approx(1 / label_count)
