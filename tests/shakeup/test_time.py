"""Forecasts for a later period."""

from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from nbshake import InputError, Metric, score, simulate
from nbshake._shakeup.time_kernels import EXPLAINED_SHARE, build_kernel_forecasts
from tests.support.panels import MODELS, generate_daily_losses, split_periods

OPTIONS = {"truth": "y", "pred": MODELS, "metric": "mae"}


@pytest.fixture
def panel():
    return generate_daily_losses(np.random.default_rng(0), 0.7, 120)


@pytest.mark.parametrize("autocorrelation", [0, 0.97])
def test_intervals_cover_later_periods(autocorrelation):
    rng = np.random.default_rng(1)
    is_covered = []
    for _ in range(60):
        observed, _, private = split_periods(generate_daily_losses(rng, autocorrelation), 0, (360, 30, 60))
        result = simulate(observed, **OPTIONS, time="date", public="30D", private="60D", runs=200)
        actual, summary, pair = score(private, **OPTIONS), result.summary(), result.compare("a", "b")
        is_covered.append([*actual.between(summary.low, summary.high), pair.low <= actual.a - actual.b <= pair.high])
    assert np.mean(is_covered, axis=0) == pytest.approx(0.89, abs=0.105)


def test_kernel_forecast_matches_gaussian_conditioning():
    history, lengths, correlation_time = 64, (5, 9), 64 / 4
    kernels = build_kernel_forecasts(np.arange(0, history + 1, 8), [np.array([length]) for length in lengths])
    times = np.arange(8 * (history + sum(lengths))) / 8
    edges = [*range(0, history + 1, 8), history + lengths[0], history + sum(lengths)]
    means = np.array([(low <= times) & (times < high) for low, high in pairwise(edges)], float)
    means /= means.sum(axis=1, keepdims=True)
    contrasts = means - means[:8].mean(axis=0)
    covariance = contrasts @ np.exp(-np.abs(times[:, None] - times) / correlation_time) @ contrasts.T
    covariance /= np.trace(covariance[:8, :8])
    gain = covariance[8:, :8] @ np.linalg.pinv(covariance[:8, :8], hermitian=True, rcond=1e-9)
    index = 1 + 4 * 5 + 3  # the pure autoregressive kernel with this correlation time
    assert kernels.board_weights[index] @ kernels.whitening[index] == pytest.approx(gain, abs=2e-3)
    expected = covariance[8:, 8:] - EXPLAINED_SHARE * gain @ covariance[:8, 8:]
    assert kernels.board_covariances[index] == pytest.approx(expected, rel=0.01)


def test_boards_hold_consecutive_whole_time_values(panel):
    panel = panel.sample(frac=1, random_state=0).assign(label=lambda frame: frame.b > 10)
    result = simulate(panel, truth="label", pred="a", metric="auc", time="date", public=41, private="15D", runs=20)
    assert result.sizes == (40, 60)
    for run in range(20):
        for board, rows in enumerate(result.rows(run)):
            days = panel.date.iloc[rows].dt.day_of_year.value_counts().sort_index()
            assert set(days) == {4} and len(days) == (10, 15)[board]
            assert (np.diff(days.index, append=days.index[0] + 120) > 1).sum() == 1
            if panel.label.iloc[rows].nunique() == 2:
                expected = roc_auc_score(panel.label.iloc[rows], panel.a.iloc[rows])
                assert result.raw_scores[run, board, 0] == pytest.approx(expected)


def test_boards_may_be_longer_than_the_data(panel):
    result = simulate(panel, **OPTIONS, time="date", public=400, private=400_000, runs=8)
    assert [len(rows) for rows in result.rows(3)] == [400, 400_000]


@pytest.mark.parametrize(
    "convert",
    [
        lambda data: data.assign(date=data.date.astype(str)),
        lambda data: data.assign(date=data.date.dt.date),
        lambda data: data.assign(date=data.date.dt.strftime("%d/%m/%Y")),
        lambda data: data.assign(date=data.date.dt.tz_localize("Asia/Tokyo")),
        lambda data: data.assign(date=data.date.dt.to_period("D")),
        lambda data: data.assign(date=data.date.astype("category")),
        lambda data: data.assign(date=data.date.dt.day_of_year.astype(str)),
        lambda data: data.assign(date=data.date.dt.day_of_year.astype("Int64")),
        lambda data: pl.DataFrame({name: data[name].to_numpy() for name in data}).cast({"date": pl.Date}),
    ],
)
def test_time_formats_give_equal_forecasts(panel, convert):
    expected, actual = (simulate(data, **OPTIONS, time="date", runs=50).summary() for data in (panel, convert(panel)))
    assert actual.to_numpy() == pytest.approx(expected.to_numpy())


def test_function_metric_equals_named_metric(panel):
    function = Metric(lambda y_true, y_pred: np.abs(y_true - y_pred).mean(), greater_is_better=False)
    named, custom = (simulate(panel, **OPTIONS | {"metric": m}, time="date", runs=40) for m in ("mae", function))
    assert custom.raw_scores == pytest.approx(named.raw_scores)
    assert custom.summary().low.tolist() == pytest.approx(named.summary().low.tolist(), rel=0.02)


def test_by_period_holds_each_period_score(panel):
    observed = split_periods(panel, 0, [30])[0]
    result = simulate(observed, **OPTIONS, time="date", runs=20)
    assert result.by_period.to_numpy() == pytest.approx(observed.groupby("date")[MODELS].mean().to_numpy())
    assert result.by_period.index.tolist() == observed.date.unique().tolist()


def test_fading_edge_is_reported_and_lowers_the_forecast():
    data = generate_daily_losses(np.random.default_rng(0), 0, 360)
    data["a"] = data.b + np.linspace(-1, 0.5, len(data)) + 0.5 * np.random.default_rng(1).normal(size=len(data))
    result = simulate(data, **OPTIONS | {"pred": ["a", "b"]}, time="date", public="30D", private="60D")
    assert any(problem.startswith("The edge of 'a' over 'b' is fading") for problem in result.problems)
    assert result.cv.a < result.cv.b
    assert result.pick(1) == ["b"]


def test_few_periods_are_rough(panel):
    assert not simulate(panel, **OPTIONS, time="date").rough
    result = simulate(split_periods(panel, 0, [8])[0], **OPTIONS, time="date")
    assert result.rough
    assert "8 time values" in result.problems[0]


def test_given_does_not_count_repeated_rows_as_information(panel):
    results = [
        simulate(data, **OPTIONS, time="date", public="10D", private="30D")
        for data in (panel, panel.loc[panel.index.repeat(50)])
    ]
    first, second = (result.given((result.cv + np.array([0.3, 0, -0.3])).round(4)) for result in results)
    assert second.public_weight == pytest.approx(first.public_weight, abs=0.05)


def test_short_groups_stay_whole(panel):
    panel["session"] = np.arange(len(panel)) // 6
    public, _ = simulate(panel, **OPTIONS, time="date", group="session", public=40, private=80, runs=8).rows(0)
    assert set(panel.session.iloc[public].value_counts()) == {6}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"stratify": True}, "excludes stratify"),
        ({"method": "partition"}, "excludes method='partition'"),
        ({"group": np.arange(480) % 4}, "span much of the data"),
        ({"public": "2h", "private": "10D"}, "shorter than the step"),
        ({"public": "soon", "private": "10D"}, "no duration"),
        ({"time": None, "public": "3D", "private": "10D"}, "needs time"),
        ({"time": np.arange(480), "public": "3D", "private": "10D"}, "holds numbers"),
        ({"time": np.arange(480) % 2}, "3 or more time values"),
        ({"time": np.where(np.arange(480) == 7, np.nan, 1)}, "missing in 1 row"),
        ({"time": np.tile(["03/04/2021", "05/04/2021", "06/07/2021"], 160)}, "day or the month"),
        ({"time": np.tile(["2021-01-01 10:00+01:00", "2021-01-02 10:00", "2021-01-03 10:00"], 160)}, "time zone"),
    ],
)
def test_unusable_time_arguments_are_refused(panel, arguments, message):
    with pytest.raises(InputError, match=message):
        simulate(panel, **OPTIONS | {"time": "date"} | arguments)


DAILY_TIMES = pd.date_range("2024-01-01", periods=200)
BUSINESS_DAYS = pd.bdate_range("2024-01-01", periods=200)
BUSINESS_HOURS = BUSINESS_DAYS.repeat(8) + pd.to_timedelta(np.tile(np.arange(9, 17), 200), unit="h")


@pytest.mark.parametrize(
    ("times", "durations", "expected_value_counts"),
    [
        (DAILY_TIMES, ("20D", "730D"), (20, 730)),
        (DAILY_TIMES - DAILY_TIMES[0], ("1D", "20D"), (1, 20)),
        (DAILY_TIMES.tz_localize("Europe/Paris"), ("1D", "30D"), (1, 30)),
        (DAILY_TIMES.insert(0, pd.Timestamp("1970-01-01")), ("20D", "1Y"), (20, 365)),
        (DAILY_TIMES.append(DAILY_TIMES + pd.Timedelta(days=900)), ("20D", "40D"), (20, 40)),
        (BUSINESS_DAYS, ("1D", "28D"), (1, 20)),
        (BUSINESS_HOURS, ("4h", "1D"), (4, 8)),
        (BUSINESS_HOURS, ("7D", "14D"), (40, 80)),
        (pd.date_range("2020-01-01", periods=40, freq="MS"), ("1M", "1Y"), (1, 12)),
    ],
)
def test_simulate_converts_durations_on_irregular_times(times, durations, expected_value_counts):
    data = pd.DataFrame({"date": times.repeat(2)})
    data[["y", "a"]] = np.random.default_rng(0).normal(size=(len(data), 2))
    public, private = durations
    result = simulate(data, truth="y", pred="a", metric="mae", time="date", public=public, private=private, runs=20)
    assert tuple(result.sizes) == tuple(2 * value_count for value_count in expected_value_counts)
