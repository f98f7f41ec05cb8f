"""Coverage and speed of forecasts for a later period."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.forecast_accuracy import measure_difference_coverage, measure_score_coverage
from benchmarks.formatting import print_table
from benchmarks.timing import measure_time
from nbshake import score, simulate
from tests.support.datasets import load_dataset
from tests.support.panels import MODELS, generate_daily_losses, split_periods

_DAILY_LENGTHS = (360, 30, 60)
_HEADER = ["Trials", "Scores covered", "Differences covered", "After `given`", "With `group`", "Width / `group`'s"]


def run_trials(trials: Iterable[list[pd.DataFrame]], models: list[str], metric: str) -> list[str]:
    """Each trial holds the observed, the public and the private rows. Return the cells for `_HEADER`."""
    records = []
    for observed, public, private in trials:
        options: dict[str, Any] = {"truth": "y", "pred": models, "metric": metric}
        forecast = partial(simulate, observed, **options, public=len(public), private=len(private), runs=500)
        by_time, by_group = forecast(time="date"), forecast(group="date")
        actual = score(private, **options)
        updated = by_time.given(score(public, **options))
        widths = [(result.summary()["high"] - result.summary()["low"]).mean() for result in (by_time, by_group)]
        coverages = [measure_score_coverage(by_time, actual), measure_difference_coverage(by_time, actual)]
        coverages += [measure_score_coverage(updated, actual), measure_difference_coverage(updated, actual)]
        records.append([*coverages, measure_score_coverage(by_group, actual), widths[0] / widths[1]])
    means = np.mean(records, axis=0)
    shares = [f"{mean:.0%}" for mean in means[:5]]
    return [str(len(records)), *shares[:2], f"{shares[2]}, {shares[3]}", shares[4], f"{means[5]:.2f}"]


def load_stock_predictions() -> pd.DataFrame:
    data = load_dataset("panels/stock_returns").dropna()
    predictions = {"zero": 0.0, "drift": 0.003, "momentum": 0.05 * data.return_21d, "reversal": -0.1 * data.return_1d}
    return pd.DataFrame({"date": data.date, "y": data.forward_return_5d, **predictions})


def load_sales_predictions() -> pd.DataFrame:
    data = load_dataset("panels/stallion_sales").sort_values("date")
    lags = pd.concat({lag: data.groupby(["agency", "sku"]).volume.shift(lag) for lag in range(1, 13)}, axis=1)
    predictions = {"last": lags[1], "seasonal": lags[12], "quarter": lags[[1, 2, 3]].mean(axis=1)}
    return pd.DataFrame({"date": data.date, "y": data.volume, **predictions, "year": lags.mean(axis=1)}).dropna()


def measure_real_panels(quick: bool) -> Iterator[list[str]]:
    cases = [
        ("Stock returns, days", load_stock_predictions(), "rmse", [_DAILY_LENGTHS, (1000, 60, 120)], 90),
        ("Stallion sales, months", load_sales_predictions(), "mae", [(18, 2, 4), (24, 3, 6)], 1),
    ]
    for name, data, metric, designs, step in cases:
        for lengths in designs:
            starts = range(0, data.date.nunique() - sum(lengths) + 1, step)[: 3 if quick else None]
            trials = (split_periods(data, start, lengths) for start in starts)
            yield [name, str(lengths)[1:-1], *run_trials(trials, data.columns[2:].tolist(), metric)]


def run_benchmark(quick: bool) -> None:
    rng = np.random.default_rng(17)
    rows = []
    for autocorrelation in (0, 0.7, 0.9, 0.97):
        panels = (generate_daily_losses(rng, autocorrelation) for _ in range(3 if quick else 150))
        trials = (split_periods(panel, 0, _DAILY_LENGTHS) for panel in panels)
        rows.append([str(autocorrelation), *run_trials(trials, MODELS, "mae")])
    print_table(["Generated, autocorrelation", *_HEADER], rows)

    row_count = 20_000 if quick else 200_000
    data = pd.DataFrame(rng.random((row_count, 10))).assign(y=rng.integers(2, size=row_count))
    data["date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1000, size=row_count), "D")
    rows = []
    for metric in ("rmse", "auc"):
        forecast = partial(simulate, data, truth="y", pred=list(range(10)), metric=metric)
        seconds = [measure_time(partial(forecast, **{name: "date"})).seconds for name in ("time", "group")]
        rows.append([metric, *(f"{value:.2f} s" for value in seconds), f"{seconds[0] / seconds[1]:.2f}"])
    print_table([f"{row_count:,} rows, 10 models", "`time`", "`group`", "Ratio"], rows)
    print_table(["Data", "Observed, public, private", *_HEADER], measure_real_panels(quick))
