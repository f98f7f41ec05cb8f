"""Coverage of the 90% forecast interval on held-out rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.formatting import print_table
from benchmarks.rough import print_rough_table
from nbshake import Metric
from nbshake._shakeup.row_samplers import MIN_ROWS_PER_SHIFT_BATCH
from tests.support.coverage import Coverage, SplitSampler, make_binary_sampler, measure_coverage
from tests.support.datasets import BENGALI_TARGETS, load_dataset

SIZE_RATIOS = (0.5, 1, 3, 10)  # private rows per observed row


def make_disjoint_sampler(data: pd.DataFrame, max_observed_count: int = 3000) -> SplitSampler:
    """Return a sampler of disjoint observed and private subsets of `data`."""

    def sample_split(rng: np.random.Generator, size_ratio: float) -> tuple[pd.DataFrame, pd.DataFrame]:
        observed_count = min(int(len(data) / (1 + size_ratio)), max_observed_count)
        stop = observed_count + int(observed_count * size_ratio)
        permutation = rng.permutation(len(data))
        return data.take(permutation[:observed_count]), data.take(permutation[observed_count:stop])

    return sample_split


def generate_bengali_predictions() -> pd.DataFrame:
    """Return the real Bengali labels with generated predictions, whose recall varies by class."""
    data = load_dataset("bengali/sample")[BENGALI_TARGETS]
    rng = np.random.default_rng(0)
    for target in BENGALI_TARGETS:
        y_true = data[target].to_numpy()
        is_correct = rng.random(len(y_true)) < rng.beta(17, 3, y_true.max() + 1)[y_true]
        data[f"p_{target}"] = np.where(is_correct, y_true, rng.permutation(y_true))
    return data


def iterate_cases() -> Iterator[tuple[str, SplitSampler, dict[str, Any]]]:
    """Yield each case's name, sampler and arguments for `simulate`."""
    arguments: dict[str, Any] = {"truth": "y", "pred": "p", "metric": "auc"}
    yield "AUC (generated)", make_binary_sampler(2000, 1), arguments
    yield "AUC, cyclic shifts (generated)", make_binary_sampler(MIN_ROWS_PER_SHIFT_BATCH, 1), arguments
    yield "AUC, groups of 10 (generated)", make_binary_sampler(2000, 10), arguments | {"group": "group"}

    data = load_dataset("oof/pawpularity")
    arguments = {"truth": "truth", "pred": data.columns[2], "metric": "rmse"}
    yield "Pawpularity RMSE", make_disjoint_sampler(data), arguments

    data = load_dataset("oof/plasticc/truth").merge(load_dataset("oof/plasticc/model_1"))
    arguments = {"truth": "target", "pred": [name for name in data if name.startswith("class_")], "metric": "logloss"}
    yield "PLAsTiCC log loss", make_disjoint_sampler(data), arguments

    submission = load_dataset("freesound2019/submission_v3")
    label_names = list(submission.columns[1:])
    data = load_dataset("freesound2019/test_post_competition").merge(submission)
    indicators = data["labels"].str.get_dummies(",")[label_names].add_prefix("is_")
    data = pd.concat([indicators, data[label_names]], axis=1)
    arguments = {"truth": list(indicators), "pred": label_names, "metric": "lwlrap"}
    yield "Freesound 2019 lwlrap", make_disjoint_sampler(data), arguments

    data = load_dataset("freesound2018/test_post_competition").merge(load_dataset("freesound2018/submissions"))
    yield "Freesound 2018 MAP@3", make_disjoint_sampler(data), {"truth": "label", "pred": "m05", "metric": "map@3"}

    arguments = {
        "truth": BENGALI_TARGETS,
        "pred": [f"p_{target}" for target in BENGALI_TARGETS],
        "metric": Metric("recall_macro", weights=[2, 1, 1]),
    }
    yield "Bengali macro recall, rare classes", make_disjoint_sampler(generate_bengali_predictions(), 1000), arguments


def format_coverage(coverage: Coverage) -> str:
    text = f"{coverage.rate:.1%} ({coverage.observed_row_count:,})"
    return f"{text}, always `rough`" if coverage.is_always_rough else text


def measure_cases(trial_count: int) -> Iterator[list[str]]:
    for name, sampler, arguments in iterate_cases():
        coverages = [measure_coverage(sampler, arguments, size_ratio, trial_count) for size_ratio in SIZE_RATIOS]
        yield [name, *map(format_coverage, coverages)]


def run_benchmark(quick: bool) -> None:
    print_rough_table(trial_count=1 if quick else 200)
    header = ["Coverage (observed rows)", *(f"Private {size_ratio}x" for size_ratio in SIZE_RATIOS)]
    print_table(header, measure_cases(trial_count=1 if quick else 1000))
