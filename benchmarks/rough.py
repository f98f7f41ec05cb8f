"""Part of `calibration`: whether a forecast is marked `rough` where its 90% interval does not hold."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.formatting import print_table
from nbshake import score, simulate
from tests.support.datasets import load_dataset

POPULATION_SIZE = 200_000
SIZE_RATIO = 2  # private rows per observed row


class Case(NamedTuple):
    """Observed and private rows are drawn with replacement from `population`, which has columns `y` and `p`."""

    name: str
    population: pd.DataFrame
    row_count: int
    metric: Any
    options: dict[str, Any] | None = None


def generate_lognormal(sigma: float) -> pd.DataFrame:
    """Return a log-normal target with its conditional mean. The model explains half of the logarithm's variance."""
    signal, noise = np.random.default_rng(0).normal(0, sigma / np.sqrt(2), (2, POPULATION_SIZE))
    return pd.DataFrame({"y": np.exp(signal + noise), "p": np.exp(signal + sigma**2 / 4)})


def generate_additive(draw: Callable[..., Any]) -> pd.DataFrame:
    """Return a target that is the sum of two draws, of which the model knows the first."""
    signal, noise = draw(size=(2, POPULATION_SIZE))
    return pd.DataFrame({"y": signal + noise, "p": signal + noise.mean()})


def generate_binary(positive_rate: float, separation: float) -> pd.DataFrame:
    """Return normal scores whose class means are `separation` apart, as probabilities for equal priors."""
    rng = np.random.default_rng(0)
    y_true = rng.random(POPULATION_SIZE) < positive_rate
    logits = separation * rng.normal(separation * (y_true - 0.5))
    return pd.DataFrame({"y": y_true.astype(int), "p": 1 / (1 + np.exp(-logits))})


def load_predictions(name: str, model: str) -> pd.DataFrame:
    return load_dataset(name)[["truth", model]].dropna().set_axis(["y", "p"], axis=1)


def compute_rmse(y_true: np.ndarray, y_pred: np.ndarray) -> float:
    return float(np.sqrt(np.mean((y_true - y_pred) ** 2)))


def iterate_generated_cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    lognormal = generate_lognormal(1)
    for metric in ("rmse", "r2", "pearson", "mae", "mape", "rmsle"):
        yield Case("Log-normal, sigma 1", lognormal, 1000, metric)
    yield Case("Log-normal, sigma 1", lognormal, 5000, "rmse")
    yield Case("Log-normal, sigma 1", lognormal, 1000, compute_rmse)
    for metric in ("rmse", "r2", "pearson"):
        yield Case("Log-normal, sigma 1.5", generate_lognormal(1.5), 2000, metric)
    yield Case("Pareto, shape 3", generate_additive(partial(rng.pareto, 3)), 1000, "mse")
    for metric in ("auc", "average_precision", "f1", "recall"):
        yield Case("20 positives", generate_binary(0.02, 2), 1000, metric)
    for metric in ("auc", "average_precision", "f1"):
        yield Case("200 positives", generate_binary(0.2, 1.5), 1000, metric)
    yield Case("Few confident errors", generate_binary(0.5, 5.5), 1000, "logloss")
    normal = generate_additive(rng.normal)
    weighted = normal.assign(w=rng.lognormal(0, 2, POPULATION_SIZE))
    yield Case("Log-normal weights, sigma 2", weighted, 1000, "rmse", {"weight": "w"})
    sites = normal.assign(site=(rng.random(POPULATION_SIZE) < 0.012).astype(int))
    yield Case("`mix` with half on 12 rows", sites, 1000, "rmse", {"mix": ("site", {0: 0.5, 1: 0.5})})
    for metric in ("rmse", "r2", "pearson"):
        yield Case("Normal", normal, 1000, metric)
    yield Case("Normal", normal, 200, "rmse")
    yield Case("Uniform", generate_additive(rng.uniform), 1000, "rmse")
    for metric in ("rmse", "r2", "pearson"):
        yield Case("Gamma, shape 2", generate_additive(partial(rng.gamma, 2)), 1000, metric)


def iterate_real_cases() -> Iterator[Case]:
    yield Case("DMC 2019", load_predictions("oof/dmc2019", "lgb_v8_375"), 900, "auc")
    yield Case("Pawpularity", load_predictions("oof/pawpularity", "v65"), 1000, "rmse")
    yield Case("Home Depot", load_predictions("leaderboard/home_depot/oof", "exp020"), 1000, "rmse")
    yield Case("Essay scoring", load_predictions("oof/essay_scoring", "exp321_large"), 1000, "rmse")
    for metric in ("auc", "logloss"):
        yield Case("DSG 2018", load_predictions("oof/dsg2018", "auc850085_lgb"), 1000, metric)
    data = load_dataset("oof/plasticc/truth").merge(load_dataset("oof/plasticc/model_1"))
    columns = [name for name in data if name.startswith("class_")]
    yield Case("PLAsTiCC", data.rename(columns={"target": "y"}), 1000, "logloss", {"pred": columns})


def measure_case(case: Case, trial_count: int) -> list[str]:
    rng = np.random.default_rng(1)
    arguments = {"truth": "y", "pred": "p", "metric": case.metric} | (case.options or {})
    score_arguments = {name: value for name, value in arguments.items() if name != "mix"}
    private_size = SIZE_RATIO * case.row_count
    private_population = case.population
    if "mix" in arguments:  # in equal shares
        strata = case.population.groupby(arguments["mix"][0])
        private_population = strata.sample(POPULATION_SIZE, replace=True, random_state=0)
    is_covered = np.zeros(trial_count, dtype=bool)
    is_rough = np.zeros(trial_count, dtype=bool)
    for trial in range(trial_count):
        observed = case.population.sample(case.row_count, replace=True, random_state=rng, ignore_index=True)
        private = private_population.sample(private_size, replace=True, random_state=rng, ignore_index=True)
        result = simulate(observed, **arguments, public=100, private=private_size, runs=256, seed=trial, n_jobs=1)
        low, high = result.summary().iloc[0][["low", "high"]]
        is_covered[trial] = low <= score(private, **score_arguments).iloc[0] <= high
        is_rough[trial] = result.rough
    unmarked = "" if is_rough.all() else f"{is_covered[~is_rough].mean():.0%} of {(~is_rough).sum()}"
    metric_name = case.metric if isinstance(case.metric, str) else "a function"
    return [
        f"{case.name}, {metric_name} ({case.row_count:,})",
        f"{is_covered.mean():.0%}",
        f"{is_rough.mean():.0%}",
        unmarked,
        f"{(is_covered | is_rough).mean():.0%}",
    ]


def print_rough_table(trial_count: int) -> None:
    header = ["Case (observed rows)", "Coverage", "Marked rough", "Coverage if not marked", "Covered or rough"]
    for cases in (iterate_generated_cases(), iterate_real_cases()):
        print_table(header, (measure_case(case, trial_count) for case in cases))
