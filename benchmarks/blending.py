"""Regret of `fit_blend` against greedy ensemble selection, and the calibration of forecasts for both."""

import numpy as np
import pandas as pd

from benchmarks.ensemble_selection import select_ensemble
from benchmarks.formatting import print_table
from benchmarks.prediction_tables import PredictionTable, load_held_out_tables, load_tuning_tables
from nbshake import fit_blend, score, simulate

_OBSERVED_COUNTS = (500, 2000)
_PRIVATE_COUNT = 4000
_MAX_POPULATION_COUNT = 10_000


def blend_columns(table: PredictionTable, rows: pd.DataFrame, weights: np.ndarray) -> pd.DataFrame:
    """Return the weighted mean of the models, with the first model's column names."""
    stack = np.array([rows[columns].to_numpy(float) for columns in table.columns_by_model.values()])
    columns = next(iter(table.columns_by_model.values()))
    return pd.DataFrame(
        np.tensordot(weights, stack, 1), rows.index, [f"blend__{name.partition('__')[2]}" for name in columns]
    )


def score_weights(table: PredictionTable, rows: pd.DataFrame, weights: np.ndarray) -> float:
    """Return the blend's loss, so that less is better."""
    value = score(rows, truth="truth", pred=blend_columns(table, rows, weights), metric=table.metric).iloc[0]
    return float(-value if table.metric == "auc" else value)


def fit_peer(table: PredictionTable, rows: pd.DataFrame) -> np.ndarray:
    stack = np.array([rows[columns].to_numpy(float) for columns in table.columns_by_model.values()])
    y_true = rows["truth"].to_numpy()
    if stack.shape[2] == 1:
        return select_ensemble(stack[:, :, 0], y_true, table.metric)
    names = [name.partition("__")[2].removeprefix("class_") for name in next(iter(table.columns_by_model.values()))]
    return select_ensemble(
        stack / stack.sum(axis=2, keepdims=True), pd.Index(names).get_indexer(y_true.astype(str)), table.metric
    )


def run_trial(table: PredictionTable, rng: np.random.Generator, observed_count: int) -> dict[str, float]:
    observed, private = table.draw_rows(rng, observed_count), table.draw_rows(rng, _PRIVATE_COUNT)
    arguments = table.build_arguments()
    blend = fit_blend(observed, **arguments)
    weights = {"blend": blend.weights.to_numpy(), "greedy": fit_peer(table, observed)}
    equal_weights = np.full(len(table.models), 1 / len(table.models))
    mean_loss = score_weights(table, private, equal_weights)
    sign = -1 if table.metric == "auc" else 1
    record = {}
    for name, model in (("blend", blend), ("greedy", blend_columns(table, observed, weights["greedy"]))):
        pred = table.columns_by_model | {"mean": blend_columns(table, observed, equal_weights), name: model}
        result = simulate(
            observed, truth="truth", pred=pred, metric=table.metric, public=1000, private=_PRIVATE_COUNT, runs=400
        )
        comparison = result.compare(name, "mean")
        difference = score_weights(table, private, weights[name]) - mean_loss
        record[f"{name} loss"] = score_weights(table, table.data, weights[name])
        record[f"{name} covered"] = comparison["low"] <= sign * difference <= comparison["high"]
        record[f"{name} claimed"] = comparison["p_better"]
        record[f"{name} won"] = (1 - np.sign(difference)) / 2
    return record


def measure_tables(trial_count: int) -> pd.DataFrame:
    rng = np.random.default_rng(18)
    rows = {}
    for table in (*load_tuning_tables(), *load_held_out_tables()):
        if table.metric == "map@3":  # the peer takes no ranked labels
            continue
        data = table.data.sample(min(len(table.data), _MAX_POPULATION_COUNT), random_state=0).reset_index(drop=True)
        table = PredictionTable(table.name, data, table.metric, table.columns_by_model, _OBSERVED_COUNTS)
        hindsight = (fit_peer(table, data), fit_blend(data, **table.build_arguments()).weights.to_numpy())
        best_loss = min(score_weights(table, data, weights) for weights in hindsight)
        for count in _OBSERVED_COUNTS:
            means = pd.DataFrame([run_trial(table, rng, count) for _ in range(trial_count)]).mean()
            means["regret"] = (means["blend loss"] - best_loss) / (means["greedy loss"] - best_loss)
            rows[f"{table.name}, {count:,}"] = means
    results = pd.DataFrame(rows).T
    results.loc["Mean (geometric for regret)"] = {**results.mean(), "regret": np.exp(np.log(results["regret"]).mean())}
    return results


def run_benchmark(quick: bool) -> None:
    results = measure_tables(2 if quick else 25)
    columns = [f"{name} {measure}" for name in ("blend", "greedy") for measure in ("covered", "claimed", "won")]
    rows = (
        [name, f"{row['regret']:.2f}", *(f"{row[column]:.0%}" for column in columns)]
        for name, row in results.iterrows()
    )
    print_table(["Data, observed rows", "Regret / greedy's", *(column.capitalize() for column in columns)], rows)
