"""Stratifying by integers, datetimes and bins."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbshake import InputError, make_folds


def compute_count_ranges(values, folds):
    """Return, for each value, the largest minus the smallest of its row counts by fold."""
    counts = pd.DataFrame({"value": values, "fold": folds.fold.to_numpy()}).value_counts().unstack(fill_value=0)
    return np.ptp(counts.to_numpy(), axis=1)


def compute_decile_range(values, folds):
    return compute_count_ranges(pd.qcut(values, 10, labels=False, duplicates="drop"), folds).max()


def generate_long_tail_codes(rng, class_count):
    row_counts = np.maximum(1, 1500 // np.arange(1, class_count + 1) ** 0.9).astype(int)
    return rng.permutation(np.repeat(rng.permutation(class_count), row_counts))


def test_make_folds_balances_two_million_integer_prices():
    prices = np.random.default_rng(0).lognormal(11, 1, 2_000_000).astype(int)
    folds = make_folds(pd.DataFrame({"price": prices}), stratify="price")
    assert "20 quantiles" in folds.reading
    assert (folds.problems, folds.off, np.ptp(folds.sizes)) == ([], 0, 0)
    assert compute_decile_range(prices, folds) <= 5


def test_make_folds_balances_the_tail_of_counts():
    counts = np.random.default_rng(0).lognormal(2, 2, 20_000).astype(int)
    folds = make_folds(pd.DataFrame({"views": counts}), stratify="views")
    assert folds.problems == []
    for threshold in np.quantile(counts, [0.5, 0.9, 0.99, 0.999]):
        assert compute_count_ranges(counts > threshold, folds).max() <= 2


@given(st.integers(0, 10**6), st.integers(2, 10), st.integers(60, 3000), st.sampled_from([1, 7, 1000]))
def test_make_folds_balances_every_long_tail_class(seed, n_splits, class_count, code_step):
    codes = generate_long_tail_codes(np.random.default_rng(seed), class_count) * code_step
    folds = make_folds(pd.DataFrame({"y": codes}), n_splits, stratify="y", seed=seed)
    assert compute_count_ranges(codes, folds).max() <= 1
    assert folds.off == 0
    assert np.ptp(folds.sizes) <= 1


def test_make_folds_puts_frequent_classes_in_every_fold_with_groups_or_a_second_column():
    codes = generate_long_tail_codes(np.random.default_rng(0), 4000)
    data = pd.DataFrame({"y": codes, "user": np.arange(len(codes)) // 2, "site": np.arange(len(codes)) % 3})
    is_frequent = data.groupby("y").size() >= 5
    for options in ({"stratify": "y", "group": "user"}, {"stratify": ["y", "site"]}):
        fold_counts = make_folds(data, **options).assign().groupby("y")["fold"].nunique()
        assert (fold_counts[is_frequent] == 5).all()


def test_make_folds_keeps_repeated_codes_as_classes():
    codes = np.random.default_rng(0).integers(200, size=4000)
    as_integers, as_text = (make_folds(pd.DataFrame({"y": y}), stratify="y") for y in (codes, codes.astype(str)))
    assert as_integers.labels == list(range(200))
    assert as_integers.fold.equals(as_text.fold)


TIME_FORMATS = {
    "naive": lambda times: times,
    "time zone": lambda times: times.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
    "date": lambda times: times.dt.date,
    "period": lambda times: times.dt.to_period("D"),
    "timedelta": lambda times: times - times.min(),
    "ISO text": lambda times: times.dt.strftime("%Y-%m-%d"),
    "polars datetime": lambda times: pl.Series(times.to_numpy()).dt.replace_time_zone("UTC"),
    "polars date": lambda times: pl.Series(times.to_numpy()).dt.date(),
    "polars duration": lambda times: pl.Series((times - times.min()).to_numpy()),
}


@pytest.mark.parametrize("time_format", TIME_FORMATS)
@pytest.mark.parametrize("missing_count", [0, 10])
def test_make_folds_balances_times_as_an_ordered_target(time_format, missing_count):
    days = np.random.default_rng(0).permutation(1000)
    times = pd.Series(pd.Timestamp("2020-01-01").as_unit("us") + pd.to_timedelta(days, "D"))
    column = TIME_FORMATS[time_format](times.mask(days >= 1000 - missing_count))
    frame_type = pl.DataFrame if isinstance(column, pl.Series) else pd.DataFrame
    folds = make_folds(frame_type({"time": column}), stratify="time")
    assert len(folds.labels) == 20 + bool(missing_count)
    assert folds.off == 0
    assert compute_decile_range(days, folds) <= 2


def test_make_folds_keeps_a_few_dates_as_classes():
    dates = pd.date_range("2020-01-01", periods=30).repeat(5)
    assert make_folds(pd.DataFrame({"day": dates}), stratify="day").counts.to_numpy().tolist() == [[1] * 5] * 30


def test_make_folds_rejects_times_with_and_without_a_time_zone():
    times = [pd.Timestamp("2020-01-01"), pd.Timestamp("2020-01-02", tz="UTC")] * 5
    with pytest.raises(InputError, match="utc=True"):
        make_folds(pd.DataFrame({"time": times}), stratify="time")


def test_make_folds_depends_on_seed_for_unrepeated_integers_beside_frequent_ones():
    data = pd.DataFrame({"y": np.append(np.arange(1000), [500] * 10)})
    first, second = (make_folds(data, stratify="y", seed=seed).fold for seed in (0, 1))
    assert (pd.crosstab(first, second).max(axis=1) < 100).all()


@pytest.mark.parametrize(
    "cut",
    [
        lambda values: pd.qcut(values, 4),
        lambda values: pd.cut(values, [-9, -1, 0, 1, 9], right=False),
        lambda values: pd.Series(pd.qcut(values, 4)).astype(object),
        lambda values: pl.Series(values).qcut(4),
        lambda values: pl.Series(values).cut([-1, 0, 1]),
    ],
)
def test_make_folds_reads_bins_as_classes(cut):
    bins = cut(np.random.default_rng(0).normal(size=200))
    frame_type = pl.DataFrame if isinstance(bins, pl.Series) else pd.DataFrame
    folds = make_folds(frame_type({"bin": bins}), stratify="bin")
    assert len(folds.labels) == 4
    assert compute_count_ranges(list(map(str, bins)), folds).max() <= 1
