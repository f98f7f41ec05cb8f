"""Rows pair by id, index or position, and never by a guess."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nbshake import InputError, make_folds, score


@pytest.fixture
def shuffled(train):
    return train.sample(frac=1, random_state=0)


def test_every_argument_refuses_index_that_conflicts_with_position(shuffled):
    reset = shuffled.reset_index(drop=True)
    for data, other in [(reset, shuffled), (shuffled, reset), (pl.from_pandas(reset), shuffled)]:
        options = {"truth": "y", "pred": "a", "metric": "auc"}
        for argument in ({"pred": other.a}, {"truth": other.y}, {"weight": other.user}, {"by": other.user}):
            with pytest.raises(InputError, match="by index or by position"):
                score(data, **options | argument)
        for argument in ({"group": other.user}, {"stratify": other.y}, {"group": [other.user, other.id]}):
            with pytest.raises(InputError, match="by index or by position"):
                make_folds(data, **argument)


def test_shared_column_decides_between_index_and_position(train, shuffled):
    expected = score(train, truth="y", pred="a", metric="auc").item()
    pred = shuffled[["y", "a"]].rename(columns={"a": "p"})
    for data in (train, shuffled.reset_index(drop=True)):
        assert score(data, truth="y", pred=pred, metric="auc").item() == pytest.approx(expected)


def test_column_argument_joins_on_id_index(train, shuffled):
    expected = make_folds(train, group="user").fold
    assert make_folds(train, group=shuffled.set_index("id").user).fold.equals(expected)


def test_groupby_result_aligns_by_its_last_index_level(shuffled):
    pred = shuffled.groupby("user").a.rolling(1).mean().droplevel(0)
    pred.index = pd.MultiIndex.from_arrays([np.zeros(len(pred)), pred.index])
    assert score(shuffled, truth="a", pred=pred, metric="mae").item() == pytest.approx(0)


@pytest.mark.parametrize("index", [range(300), [0] * 300])
def test_reordered_column_is_refused_where_the_index_hides_it(train, index):
    data = train.set_axis(index)
    with pytest.raises(InputError, match="in another order"):
        score(data, truth="y", pred=data.a.sort_values().set_axis(index), metric="auc")


@pytest.mark.parametrize("name", ["index", "Unnamed: 0"])
def test_saved_index_in_another_order_is_refused(train, shuffled, name):
    pred = shuffled.a.rename("p").reset_index().rename(columns={"index": name})
    with pytest.raises(InputError, match="is a saved index"):
        score(train, truth="y", pred=pred, metric="auc")
    assert score(train, truth="a", pred=pred.set_index(name).loc[train.index], metric="mae").item() == 0


def test_index_that_was_reset_and_then_filtered_is_refused(train, shuffled):
    data = shuffled.reset_index(drop=True).query("b > 0.5")
    with pytest.raises(InputError, match="in another order"):
        make_folds(data, group=train.user)
    for argument in ({"pred": train.a}, {"truth": train.y}, {"weight": train.user}):
        with pytest.raises(InputError, match="in another order"):
            score(data, **{"truth": "y", "pred": "a", "metric": "auc"} | argument)
    filtered = train.query("b > 0.5")
    assert score(filtered, truth="a", pred=train.a.rename("p"), metric="mae").item() == 0


def test_positional_model_is_refused_beside_predictions_whose_rows_moved(shell, train):
    shell.execute_cell("%%folds train -k 3 --oof m\nvalid.a")
    oof = shell.user_ns["m"]
    for blend in (np.mean([oof, oof], axis=0), pd.Series(oof)):
        assert score(train, truth="a", pred=[oof, blend], metric="mae").tolist() == [0, 0]
        with pytest.raises(InputError, match="does not record its rows"):
            score(train.sort_values("b", ignore_index=True), truth="a", pred=[oof, blend], metric="mae")
