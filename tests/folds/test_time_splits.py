"""Time splits, against brute force and scikit-learn's TimeSeriesSplit."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import TimeSeriesSplit

from nbshake import FoldSplitter, InputError, audit, load_results, make_folds, run_folds, score, simulate

DAYS = pd.DataFrame({"day": range(9), "end": range(2, 11), "y": np.arange(9.0), "site": list("abc") * 3})
DATES = pd.Series(pd.date_range("2021-03-20", periods=18))


def list_splits(splits):
    return [(train.tolist(), valid.tolist()) for train, valid in splits]


def split_times(times, n_splits=2, **arguments):
    return list_splits(make_folds(pd.DataFrame({"t": times}), n_splits, time="t", **arguments).split())


def predict_mean(train, valid):
    return np.full(len(valid), train.y.mean())


@pytest.fixture
def panel():
    rng = np.random.default_rng(0)
    dates = pd.date_range("2021-01-01", periods=90, tz="Europe/Paris").repeat(4)
    return pd.DataFrame({"date": dates, "y": rng.normal(size=360)}).sample(frac=1, random_state=0)


def test_gap_shortens_training_only():
    assert split_times(range(9), gap=1) == [([0, 1], [3, 4, 5]), ([0, 1, 2, 3, 4], [6, 7, 8])]


def test_label_end_purges_both_sides():
    folds = make_folds(DAYS, 3, time="day", scheme="purged", label_end="end")
    assert [train.tolist() for train, _ in folds.split()] == [[5, 6, 7, 8], [0, 8], [0, 1, 2, 3]]
    assert folds.timeline.query("fold == 1").drop(columns="fold").to_numpy().tolist() == [
        ["training", 0, 0, 1], ["purged", 1, 2, 2], ["validation", 3, 5, 3], ["purged", 6, 7, 2], ["training", 8, 8, 1],
    ]  # fmt: skip


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.integers(3, 40),
    st.integers(2, 4),
    st.integers(0, 3),
    st.none() | st.integers(1, 6),
    st.none() | st.integers(1, 9),
)
def test_forward_splits_equal_time_series_split(row_count, n_splits, gap, horizon, window):
    reference = TimeSeriesSplit(n_splits, gap=gap, test_size=horizon, max_train_size=window)
    lengths = {"gap": gap, "horizon": horizon, "window": window}
    try:
        expected = list_splits(reference.split(range(row_count)))
    except ValueError:
        with pytest.raises(InputError):
            split_times(range(row_count), n_splits, **lengths)
        return
    assert split_times(range(row_count), n_splits, **lengths) == expected
    durations = {name: f"{length}D" for name, length in lengths.items() if length is not None}
    dates = pd.date_range("2021-03-20", periods=row_count, tz="Europe/Paris")  # spans a change of UTC offset
    assert split_times(dates, n_splits, **durations) == expected


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(0, 40), st.integers(0, 3), st.integers(0, 60)), min_size=12, max_size=40),
    st.sampled_from(["forward", "purged"]),
    st.integers(0, 2),
    st.booleans(),
)
def test_time_splits_match_brute_force(rows, scheme, gap, has_groups):
    data = pd.DataFrame([(time, time + delay, user) for time, delay, user in rows], columns=["t", "end", "user"])
    values = sorted(set(data.t))
    size = len(values) // 4
    forward_blocks = [values[len(values) - count * size :][:size] for count in (3, 2, 1)]
    expected = []
    for block in forward_blocks if scheme == "forward" else map(list, np.array_split(values, 3)):
        valid = data[data.t.isin(block)]
        train = [
            row.Index
            for row in data.itertuples()
            if block
            and min(abs(values.index(row.t) - values.index(value)) for value in block) > gap
            and (scheme == "purged" or row.t < block[0])
            and (row.end < block[0] or row.t > valid.end.max())
            and not (has_groups and row.user in set(valid.user))
        ]
        expected.append((train, valid.index.tolist()))
    arguments = {"time": "t", "label_end": "end", "scheme": scheme, "gap": gap, "group": "user" if has_groups else None}
    if all(train for train, _ in expected):
        assert list_splits(make_folds(data, 3, **arguments).split()) == expected
    else:
        with pytest.raises(InputError, match=r"no training rows|require at least"):
            make_folds(data, 3, **arguments)


@pytest.mark.parametrize(
    "convert",
    [
        lambda dates: dates.dt.date,
        lambda dates: dates.astype(str),
        lambda dates: dates.astype(str).astype("category"),
        lambda dates: " " + dates.astype("string"),
        lambda dates: dates.dt.strftime("%d/%m/%Y"),
        lambda dates: dates.dt.strftime("%m/%d/%Y %H:%M"),
        lambda dates: dates.dt.strftime("%d %b %Y"),
        lambda dates: dates.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
        lambda dates: dates.dt.strftime("%Y%m%d"),
        lambda dates: dates.dt.strftime("%Y%m%d").astype("Int64"),
        lambda dates: dates.dt.to_period("D"),
        lambda dates: dates.dt.tz_localize("Europe/Paris").astype(str),
        lambda dates: dates.astype("timestamp[us][pyarrow]"),
        lambda dates: dates - dates.min(),
    ],
)
def test_time_formats_give_equal_splits(convert):
    pytest.importorskip("pyarrow")
    dates = DATES.sample(frac=1, random_state=0)
    assert split_times(convert(dates)) == split_times(dates.rank())


def test_polars_dates_and_zoned_datetimes_are_read():
    pl = pytest.importorskip("polars")
    data = pl.DataFrame({"date": DATES.dt.date.tolist()})
    data = data.with_columns(zoned=pl.col("date").cast(pl.Datetime("ms")).dt.replace_time_zone("Europe/Paris"))
    for name in data.columns:
        assert list_splits(make_folds(data, 2, time=name, gap="2D").split()) == split_times(range(18), gap=2)


def test_mixed_time_zones_are_ordered_by_instant():
    texts = ["2021-01-01T12:00+09:00", "2021-01-01T01:00-05:00", "2021-01-01T04:00+00:00"]
    for times in (texts, [pd.Timestamp(text) for text in texts]):
        assert split_times(times) == [([0], [2]), ([0, 2], [1])]


@pytest.mark.parametrize("frequency", ["MS", "ME"])
def test_month_durations_follow_the_calendar(frequency):
    months = pd.date_range("2020-01-01", periods=14, freq=frequency)
    assert split_times(months, 4, horizon="1M", gap="1M", window="3M") == split_times(
        months, 4, horizon=1, gap=1, window=3
    )


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["03/04/2021", "04/04/2021", "05/04/2021"], "ambiguous"),
        (["03/04/2021"] * 3, "ambiguous"),
        (["01.02.21", "02.03.21", "03.01.21"], "ambiguous|no date"),
        (["2021-01-01", None, "2021-01-03"], "missing"),
        (["31122020", "01012021", "02012021"], "year last"),
        ([None] * 3, "missing"),
        ([1.0, np.inf, 2.0], "missing"),
        (["2021-01-01", "soon", "2021-01-03"], "no date"),
        (["2021-01-01", "", "2021-01-03"], "no date"),
        (["2021-01-01T00:00Z", "2021-01-02", "2021-01-03"], "time zone"),
    ],
)
def test_unreadable_times_are_refused(times, message):
    with pytest.raises(InputError, match=message):
        split_times(times)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"gap": 4}, "no training rows"),
        ({"horizon": 3}, "no training rows"),
        ({"group": [0] * 6}, "shares a group"),
        ({"n_repeats": 2}, "n_repeats does not apply"),
        ({"compose": ["site", "y"]}, "compose does not apply"),
        ({"scheme": "purged", "horizon": 1}, "takes no horizon"),
        ({"scheme": "purged", "window": 1}, "takes no window"),
        ({"time": "end", "label_end": "day"}, "is before 'end'"),
        ({"label_end": DATES[:6]}, "holds datetimes"),
        ({"gap": "2D"}, "holds numbers"),
        ({"gap": -1}, "gap"),
        ({"time": None, "gap": 1}, "Without time, gap"),
        ({"time": None, "scheme": "purged"}, "Without time, scheme"),
        ({"time": None, "label_end": "end"}, "Without time, label_end"),
    ],
)
def test_unusable_time_arguments_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        make_folds(DAYS[:6], 2, **{"time": "day", **arguments})


def test_stratify_reports_by_period_and_moves_no_row():
    folds = pickle.loads(pickle.dumps(make_folds(DAYS, 2, time="day", stratify="site")))
    assert list_splits(folds.split()) == split_times(range(9))
    np.testing.assert_array_equal(folds.target_by_period, pd.get_dummies(DAYS.site))
    assert make_folds(DAYS, 2, time=DAYS.day // 3, stratify="y").target_by_period["y"].tolist() == [1, 4, 7]
    with pytest.raises(InputError, match="%%folds folds"):
        folds.assign(data=DAYS)


def test_audit_counts_look_ahead_and_overlapping_labels():
    assert audit(DAYS, [-1] * 6 + [0] * 3, time="day").problems == []
    look_ahead, overlap = audit(DAYS, [-1] * 3 + [0] * 3 + [-1] * 3, time="day", label_end="end").problems
    assert look_ahead.startswith("Leak: 3 training rows after")
    assert overlap.startswith("Leak: 4 training rows with an interval")


def test_fold_splitter_reads_time_from_a_column_or_values():
    expected = split_times(range(9), gap=1)
    assert list_splits(FoldSplitter(2, time="day", gap=1).split(DAYS, DAYS.y)) == expected
    assert list_splits(FoldSplitter(2, time=DAYS.day, gap=1).split(np.zeros((9, 1)))) == expected


def test_forward_oof_is_nan_before_the_first_block(shell):
    shell.user_ns["days"] = DAYS.copy()
    shell.execute_cell("%%folds days -k 2 --time day --result mean\n[train.y.mean()] * len(valid)")
    results = shell.user_ns["mean"]
    np.testing.assert_array_equal(results.oof, np.repeat([np.nan, 1, 2.5], 3))
    assert np.ravel(score(DAYS, truth="y", pred=results, metric="mae")).tolist() == [3.75]


@pytest.mark.parametrize(
    "cell",
    [
        "%folds days -k 2 --time day --to fold",
        "%%folds days -k 2 --time day --to fold\npass",
        "%%folds folds --seed 1\npass",
        "%%folds folds --gap 1\npass",
        "%%folds days --gap 0 --seed 1\npass",
        "%folds days --audit site --time day --gap 1",
    ],
)
def test_magics_refuse_to_drop_time_options(shell, cell):
    shell.user_ns.update(days=DAYS.copy(), folds=make_folds(DAYS, 2, time="day"))
    with pytest.raises(Exception, match=r"cannot describe|already holds folds|takes no --gap|Without --time"):
        shell.execute_cell(cell)
    assert "fold" not in shell.user_ns["days"]


def test_magic_passes_every_time_option(shell, panel):
    shell.user_ns["panel"] = panel = panel.assign(end=panel.date + pd.Timedelta("3D"))
    shell.execute_cell(
        "folds = %folds panel --time date --scheme forward --horizon 7D --gap 2 --window 1M --label-end end"
    )
    assert (
        shell.user_ns["folds"].plan
        == make_folds(panel, time="date", horizon=7, gap=2, window="1M", label_end="end").plan
    )


def test_predictions_bring_their_time_through_the_cache(panel, tmp_path):
    folds = make_folds(panel, time="date")
    results = run_folds(panel, predict_mean, folds=folds, cache_directory=tmp_path)
    cached = run_folds(panel, predict_mean, folds=folds, cache_directory=tmp_path)
    from_splitter = run_folds(panel, predict_mean, folds=FoldSplitter(time="date"))
    arguments = {"truth": "y", "metric": "mae", "public": 40, "private": 80, "runs": 64}
    validated = panel.assign(model=np.asarray(results.oof)).dropna()
    expected = simulate(validated, pred="model", time="date", **arguments)
    for model in (results, results.oof, cached, from_splitter, load_results(tmp_path)["predict_mean"]):
        shakeup = simulate(panel, pred={"model": model}, **arguments)
        assert "inherited from the time splits" in shakeup.reading
        np.testing.assert_allclose(shakeup.by_period, expected.by_period)


@pytest.mark.parametrize("parameter_name", ["gap", "horizon", "window"])
def test_make_folds_rejects_ambiguous_duration_unit(parameter_name):
    minutes = pd.date_range("2021-01-01", periods=30, freq="min")
    with pytest.raises(InputError, match="'3min' for minutes, or '3M' for months"):
        split_times(minutes, **{parameter_name: "3m"})
    assert split_times(minutes, **{parameter_name: "3min"}) == split_times(minutes, **{parameter_name: 3})
