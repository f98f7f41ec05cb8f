import copy
import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_absolute_error

from nbshake import InputError, score

TRANSFORMS = {
    "sort": lambda data: data.sort_values("b", ignore_index=True),
    "sort_with_index": lambda data: data.sort_values("y"),
    "shuffle": lambda data: data.sample(frac=1, random_state=0).reset_index(drop=True),
    "bootstrap": lambda data: data.sample(frac=1, replace=True, random_state=0, ignore_index=True),
    "filter": lambda data: data[data.c > 0.3],
    "add_column": lambda data: data.assign(extra=1.5),
    "scale_column": lambda data: data.assign(c=data.c * 2),
    "downcast": lambda data: data.astype({"b": "float32", "user": "int16"}),
    "drop_id": lambda data: data.drop(columns="id", errors="ignore"),
}


def compute_oof(shell, value="valid.a", name="m"):
    shell.execute_cell(f"%%folds train -k 3 --oof {name}\n{value}")
    return shell.user_ns[name]


def compute_mae(data, pred):
    return score(data, truth="y", pred=pred, metric="mae").item()


@pytest.mark.parametrize("value", ["valid.a", "valid[['a']].add_prefix('pred_')"])
def test_score_aligns_oof_after_generated_transforms(shell, train, value):
    oof = compute_oof(shell, value)

    @given(st.lists(st.sampled_from(list(TRANSFORMS)), max_size=3), st.booleans())
    def check_score(names, uses_polars):
        data = train
        for name in names:
            data = TRANSFORMS[name](data)
        frame = pl.DataFrame(data.to_dict("list")) if uses_polars else data
        assert compute_mae(frame, oof) == pytest.approx(mean_absolute_error(data.y, data.a))

    check_score()


@pytest.mark.parametrize(
    "expression",
    [
        "1.2 * m - 30",
        "(m + m) / 2",
        "m.astype('float32')",
        "m.copy().clip(0.2, 0.8)",
        "np.clip(m, 0.2, 0.8)",
        "np.round(m, 1)",
        "np.where(m > 0.5, m, 0)",
        "np.column_stack([m, 1 - m])[:, 1]",
        "np.column_stack([m, m**2]).mean(axis=1)",
        "copy.deepcopy(m)",
        "np.stack([m, m**2]).mean(0)",
        "np.stack([m, m**2], axis=-1).max(-1)",
        "np.median(np.vstack([m, m**2, m**3]), axis=0)",
        "np.average(np.stack([m, m**2]), axis=0, weights=[1, 3])",
        "np.average(np.column_stack([m, m**2]), axis=1, weights=[1, 3])",
        "(np.stack([m, m**2]) * np.array([[0.3], [0.7]])).sum(axis=0)",
        "np.array([0.3, 0.7]) @ np.stack([m, m**2])",
        "np.column_stack([m, m**2]) @ np.array([0.3, 0.7])",
    ],
)
def test_provenance_survives_row_preserving_operations(shell, train, expression):
    data = TRANSFORMS["sort"](train)
    pred, expected = (eval(expression, {"m": m, "np": np, "copy": copy}) for m in (compute_oof(shell), data.a.values))
    assert compute_mae(data, pred) == pytest.approx(mean_absolute_error(data.y, expected))


def test_row_indexing_drops_provenance(shell, train):
    order = np.argsort(train.b.to_numpy())
    expected = mean_absolute_error(train.y, train.a)
    assert compute_mae(train.take(order), compute_oof(shell)[order]) == pytest.approx(expected)
    frame = compute_oof(shell, "valid[['a']].add_prefix('pred_')").take(order).reset_index(drop=True)
    assert compute_mae(train.take(order).reset_index(drop=True), frame) == pytest.approx(expected)


def test_score_refuses_unidentifiable_rows(shell, train):
    oof = compute_oof(shell)
    assert compute_mae(train[["y"]], oof) == pytest.approx(mean_absolute_error(train.y, train.a))
    with pytest.raises(InputError, match="cannot be matched"):
        compute_mae(train[["y"]].sort_values("y", ignore_index=True), oof)


def test_score_refuses_blend_of_different_row_orders(shell, train):
    first = compute_oof(shell)
    shell.user_ns["train"] = TRANSFORMS["sort"](train)
    with pytest.raises(InputError, match="different row orders"):
        compute_mae(train, (first + compute_oof(shell, name="second")) / 2)


def test_oof_behaves_as_plain_array(shell, train):
    oof = compute_oof(shell)
    expected = train.a.to_numpy()
    buffer = io.BytesIO()
    np.save(buffer, oof)
    buffer.seek(0)
    np.testing.assert_array_equal(np.load(buffer), expected)
    assert type(pickle.loads(pickle.dumps(oof))) is np.ndarray
    assert type(oof.mean()) is np.float64
    assert repr(oof) == repr(expected)
    assert train.assign(m=oof).sort_values("b").eval("m == a").all()
    assert LinearRegression().fit(oof[:, None], 2 * oof).coef_ == pytest.approx([2])


def test_oof_frame_saves_without_provenance(shell, train):
    oof = compute_oof(shell, "valid[['a', 'b']]")
    assert b"_data" not in pickle.dumps(oof.attrs)
    pd.testing.assert_frame_equal(pd.read_parquet(io.BytesIO(oof.to_parquet())), train[["a", "b"]])
