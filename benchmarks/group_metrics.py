"""Speed and interval coverage of metrics with `group_by`, on generated data."""

from collections.abc import Callable
from functools import partial
from timeit import repeat
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import ndcg_score

from nbshake import Metric, score, simulate

MODELS = list("abcde")
REFERENCES: dict[str, Callable[[pd.DataFrame, str], float]] = {
    "pearson": lambda group, model: group["y"].corr(group[model]),
    "spearman": lambda group, model: group["y"].corr(group[model], method="spearman"),
    "ndcg@10": lambda group, model: ndcg_score(group["y"].to_numpy()[None], group[model].to_numpy()[None], k=10),
}


def generate_data(rng: np.random.Generator, group_count: int, group_size: int) -> pd.DataFrame:
    """Return graded targets, and models whose shared skill varies by group."""
    groups = np.arange(group_count).repeat(group_size)
    y = rng.integers(5, size=len(groups))
    signal = y * rng.normal(0.3, 0.2, group_count)[groups] + rng.normal(size=len(groups))
    models = {name: signal + (0.5 + 0.1 * index) * rng.normal(size=len(y)) for index, name in enumerate(MODELS)}
    return pd.DataFrame({"group": groups, "y": y, "label": y > 2, **models})


def score_with_pandas(data: pd.DataFrame, name: str) -> pd.Series:
    def score_group(group: pd.DataFrame) -> pd.Series:
        return pd.Series({model: REFERENCES[name](group, model) for model in MODELS})

    return data.groupby("group")[["y", *MODELS]].apply(score_group).mean()


def measure_speed(group_count: int) -> None:
    data = generate_data(np.random.default_rng(0), group_count, 500)
    for name in REFERENCES:
        run = partial(simulate, data, truth="y", pred=MODELS, metric=Metric(name, group_by="group"), runs=1000)
        seconds = min(repeat(run, number=1, repeat=2))  # the first call may compile
        pandas_seconds = min(repeat(partial(score_with_pandas, data, name), number=1, repeat=1))
        print(
            f"{name}: simulate {seconds:.2f} s, groupby.apply {pandas_seconds:.2f} s, {pandas_seconds / seconds:.1f}x"
        )


def count_function_calls() -> None:
    data = generate_data(np.random.default_rng(0), 100, 20)
    row_counts = []

    def compute_error(y_true: np.ndarray, y_pred: np.ndarray) -> float:
        row_counts.append(len(y_true))
        return float(np.abs(y_true - y_pred).max())

    metric = Metric(compute_error, group_by="group", greater_is_better=False)
    for runs in (100, 10_000):
        row_counts.clear()
        simulate(data, truth="y", pred=MODELS, metric=metric, runs=runs)
        print(f"{runs:,} runs: {len(row_counts)} calls for 100 groups and {len(MODELS)} models")


def measure_coverage(trial_count: int, group_counts: list[int]) -> None:
    """Compare each interval with the scores of 20 new private boards, each as large as the data."""
    group_size = 20
    board_count = 20
    for name, truth in [("pearson", "y"), ("spearman", "y"), ("ndcg@10", "y"), ("auc", "label")]:
        arguments: dict[str, Any] = {"truth": truth, "pred": MODELS, "metric": Metric(name, group_by="group")}
        for group_count in group_counts:
            rng = np.random.default_rng(group_count)
            coverages = []
            rough_count = 0
            for trial in range(trial_count):
                data = generate_data(rng, group_count, group_size)
                shake = simulate(data, **arguments, public=len(data) // 2, private=len(data), runs=500, seed=trial)
                test = generate_data(rng, board_count * group_count, group_size)
                private_scores = score(test, **arguments, by=test["group"] // group_count)[MODELS]
                summary = shake.summary().loc[MODELS]
                coverages.append(
                    (private_scores.ge(summary["low"]) & private_scores.le(summary["high"])).mean(axis=None)
                )
                rough_count += shake.rough
            error = np.std(coverages) / np.sqrt(trial_count)
            print(f"{name}, {group_count} groups: {np.mean(coverages):.1%} +- {error:.1%}, {rough_count} rough")


def run_benchmark(quick: bool) -> None:
    measure_speed(50 if quick else 2000)
    count_function_calls()
    measure_coverage(2 if quick else 200, [100] if quick else [100, 400])
