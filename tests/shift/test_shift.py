"""`measure_shift`, and forecasts that match the test set."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import ks_2samp, norm

from nbshake import InputError, Metric, measure_shift, score, simulate


def generate_rows(seed, row_count=1500, offset=0.0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal([offset, 0, 0], size=(row_count, 3)), columns=["x", "u", "v"])
    y_true = rng.normal(size=row_count)
    errors = rng.normal(size=(2, row_count)) * np.exp(0.4 * np.array([data.x, -data.x]))
    return data.assign(y=y_true, a=y_true + errors[0], b=y_true + 1.1 * errors[1])


FEATURES = ["x", "u", "v"]
OPTIONS = {"truth": "y", "pred": ["a", "b"], "metric": "mae"}


@pytest.fixture(scope="module")
def shifted():
    train, test = generate_rows(0, 4000), generate_rows(1, 4000, 0.8)
    return train, test, measure_shift(train, test[FEATURES])


def test_auc_and_weights_match_closed_forms(shifted):
    train, test, shift = shifted
    assert shift.auc == pytest.approx(norm.cdf(0.8 / np.sqrt(2)), abs=0.015)
    assert shift.features.index[0] == "x"
    assert shift.features["x"] == pytest.approx(ks_2samp(train.x, test.x).statistic)
    assert shift.weights.mean() == pytest.approx(1)
    assert np.average(train.x, weights=shift.weights) == pytest.approx(test.x.mean(), abs=0.03)
    assert shift.effective_row_count == pytest.approx(4000 * np.exp(-(0.8**2)), rel=0.15)
    assert shift.histograms["x"].sum().tolist() == pytest.approx([1, 1])


def test_forecast_follows_the_test_set(shifted):
    train, test, shift = shifted
    result = simulate(train, **OPTIONS, shift=shift, public=1000, private=3000)
    summary = result.summary()
    assert score(test, **OPTIONS).between(summary.low, summary.high).all()
    assert (result.cv.idxmin(), result.pick(1), result.rough) == ("a", ["b"], False)
    assert summary.reweighted_cv.tolist() == pytest.approx(score(train, **OPTIONS, weight=shift.weights).tolist())
    assert train.x.iloc[result.rows(0)[1]].mean() == pytest.approx(0.8, abs=0.1)
    function = Metric(lambda y_true, y_pred: np.abs(y_true - y_pred).mean(), greater_is_better=False)
    custom = simulate(train, **OPTIONS | {"metric": function}, shift=shift, runs=8)
    assert custom.reweighted_cv.tolist() == pytest.approx(summary.reweighted_cv.tolist(), rel=0.01)


def test_shift_follows_reordered_rows_and_equals_test_frame(shifted):
    train, test, shift = shifted
    expected = simulate(train, **OPTIONS, shift=test, runs=8).reweighted_cv.tolist()
    shuffled = train.sample(frac=1, random_state=0, ignore_index=True)
    for data in (train, shuffled):
        assert simulate(data, **OPTIONS, shift=shift, runs=8).reweighted_cv.tolist() == pytest.approx(expected)
    assert pickle.loads(pickle.dumps(shift)).weights == pytest.approx(shift.weights)
    with pytest.raises(InputError, match="cannot be matched"):
        simulate(generate_rows(5), **OPTIONS, shift=shift)


def test_groups_that_cross_the_strata_are_kept(shifted):
    train, _, shift = shifted
    result = simulate(train.assign(g=np.arange(4000) // 10), **OPTIONS, shift=shift, group="g", runs=200)
    assert result.raw_scores[:, 1].mean(axis=0) == pytest.approx(result.reweighted_cv.to_numpy(), rel=0.01)
    assert len(np.unique(result.rows(0)[0] // 10)) < 100


def test_equal_sets_change_nothing():
    train, test = generate_rows(2), generate_rows(3)[FEATURES]
    result = simulate(train, **OPTIONS, shift=test, runs=50)
    assert not result.shift.is_shifted
    assert set(result.shift.weights) == {1}
    assert result.summary().equals(simulate(train, **OPTIONS, runs=50).summary())


def test_poor_overlap_is_rough():
    result = simulate(generate_rows(0), **OPTIONS, shift=generate_rows(1, offset=4)[FEATURES], runs=50)
    assert result.rough
    assert "of the test set has no similar training rows" in result.problems[0]


def add_bookkeeping(data, start, split):
    numbers = start + np.arange(len(data))
    texts = [f"{number * 7919:x}.jpg" for number in numbers]
    return data.assign(Id=numbers, row=numbers[::-1], image=texts, kfold=numbers % 5 * (split == "train"), split=split)


@pytest.mark.parametrize("convert", [pd.DataFrame, lambda data: pl.DataFrame(data.to_dict("list"))])
def test_bookkeeping_columns_are_left_out_and_named(convert):
    train = add_bookkeeping(generate_rows(0, 600), 0, "train").assign(oof_lgb=0.3)
    test = add_bookkeeping(generate_rows(1, 600), 600, "test").assign(y=np.nan, oof_lgb=0.7).drop(columns=["a", "b"])
    shift = measure_shift(convert(train), convert(test))
    assert (sorted(shift.features.index), shift.is_shifted) == (sorted(FEATURES), False)
    assert set(shift.left_out) == set(train) - set(FEATURES)
    assert "'Id', 'row', 'image' (an id or a row counter)" in shift.reading


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: pd.Series(np.where(x > 1.5, "new", np.where(x > 0, "high", "low"))),
        lambda x: pd.cut(x, [-9, -1, 0, 1, 9]),
        lambda x: x > 0,
        lambda x: x.round(2).astype(str),
        lambda x: pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(x, "min"),
        lambda x: (pd.Timestamp("2020-01-01") + pd.to_timedelta(30 * x, "D")).dt.strftime("%Y-%m-%d"),
        lambda x: pd.Series([f"{'word ' * int(20 + 4 * value)}{value * 1e6:.0f}" for value in x]),
        lambda x: pd.Series(np.where(x > 0, np.nan, np.sin(1e4 * x))),
        lambda x: (100 * x).round().astype("Int64").mask(x.index % 9 == 0),
    ],
)
def test_shift_is_found_in_every_kind_of_column(convert):
    train, test = (generate_rows(seed, 600, seed)[FEATURES] for seed in (0, 1))
    shift = measure_shift(train.assign(x=convert(train.x)), test.assign(x=convert(test.x)))
    assert (shift.is_shifted, shift.features.index[0]) == (True, "x")
    assert shift.auc > 0.62


def test_unseen_categories_are_listed():
    train = pd.DataFrame({"site": list("ab") * 200})
    shift = measure_shift(train, pd.DataFrame({"site": list("abbc") * 100}))
    assert shift.unseen_categories["site"].to_dict() == {"c": 0.25}
    assert shift.unsupported_share == 0.25


def test_patients_are_not_taken_for_a_shift():
    def generate_visits(seed):
        patients = generate_rows(seed, 60)[FEATURES].assign(patient=np.arange(60) + 60 * seed)
        visits = patients.loc[patients.index.repeat(15)]
        return visits.assign(pulse=np.random.default_rng(seed).normal(size=900))

    train, test = generate_visits(0), generate_visits(1)
    assert measure_shift(train, test, features=[*FEATURES, "pulse"], group=False).auc > 0.8
    assert not measure_shift(train, test, group="patient").is_shifted
    assert "Groups of 'patient'" in measure_shift(train, test).reading


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: measure_shift(data, data[:3]), "20 or more rows"),
        (lambda data: measure_shift(data, data.add_prefix("other ")), "share no feature"),
        (lambda data: measure_shift(data, data[["x"]], features=["x", "u"]), "lacks 'u'"),
        (lambda data: simulate(data, **OPTIONS, shift=measure_shift(data, data)), "with the truth"),
        (lambda data: simulate(data, **OPTIONS, shift=data, mix=("y", {})), "Pass one"),
        (lambda data: simulate(data, **OPTIONS, shift=data, method="partition"), "needs method='forecast'"),
        (lambda data: simulate(data, **OPTIONS, shift="test"), "must be the test frame"),
    ],
)
def test_unusable_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call(generate_rows(0, 100))


def test_large_mix_has_the_exact_mean_and_spread():
    rng = np.random.default_rng(0)
    sites = rng.integers(3, size=90_000)
    data = pd.DataFrame({"site": sites, "y": 0.0, "loss": 5 + 0.5 * sites + rng.normal(size=len(sites))})
    shares = pd.Series([0.45, 0.2, 0.35])
    result = simulate(data, truth="y", pred="loss", metric="mae", mix=("site", shares), public=30_000, private=60_000)
    public, private = result.rows(31)
    assert (len(public), len(private)) == (30_000, 60_000)
    assert result.raw_scores[31, 1, 0] == pytest.approx(data.loss.iloc[private].mean())
    means = data.groupby("site").loss.mean()
    between = shares @ (means - shares @ means) ** 2
    std = np.sqrt(1 / 60_000 + (shares**2).sum() / 30_000 + between * (1 / 60_000 - 1 / 90_000))
    assert result.raw_scores[:, 1].mean() == pytest.approx(shares @ means, abs=0.15 * std)
    assert result.raw_scores[:, 1].std() == pytest.approx(std, rel=0.08)
