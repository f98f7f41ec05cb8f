"""Generated competitions in which each model's latent score (its expected score on unlimited rows) is known."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nbshake import Metric, Shakeup, score, simulate

ROW_COUNT = 1000
MODEL_COUNT = 20
# The predictions are themselves the per-row scores, so a model's score is the mean of its column.
MEAN_METRIC = Metric(lambda _, row_scores: row_scores, rowwise=True, greater_is_better=True)


class LeaderCalibration(NamedTuple):
    """Forecast and outcome for the model with the best CV score, averaged over trials."""

    predicted_win_rate: float
    observed_win_rate: float
    score_bias: float  # forecast minus actual private score, in standard errors


def generate_row_scores(
    rng: np.random.Generator,
    latent_std: float,
    row_count: int = ROW_COUNT,
    *,
    near_duplicates: bool = False,
    weak_models: bool = False,
) -> np.ndarray:
    """Generate scores of shape (row_count, model_count), scaled so that a mean of `ROW_COUNT` rows has unit error.

    The `MODEL_COUNT` base models have latent scores with standard deviation `latent_std`. `near_duplicates` adds three
    highly correlated copies of each of five models. `weak_models` adds three models with much lower latent scores.
    """
    latent_scores = latent_std * rng.normal(size=MODEL_COUNT)
    noise = rng.normal(size=(row_count, MODEL_COUNT))
    if near_duplicates:
        source_indices = np.repeat(np.arange(5), 3)
        latent_scores = np.append(latent_scores, latent_scores[source_indices] + 0.1 * latent_std * rng.normal(size=15))
        noise = np.hstack([noise, noise[:, source_indices] + 0.1 * rng.normal(size=(row_count, 15))])
    if weak_models:
        latent_scores = np.append(latent_scores, -3 * latent_std - np.array([8, 15, 60]))
        noise = np.hstack([noise, 1.5 * rng.normal(size=(row_count, 3))])
    shared_noise = rng.normal(size=(row_count, 1))
    return latent_scores + np.sqrt(ROW_COUNT) * (noise + shared_noise)


def simulate_row_scores(row_scores: np.ndarray, seed: int) -> Shakeup:
    """Forecast a private set of `3 * ROW_COUNT` rows from `row_scores`, of shape (ROW_COUNT, model_count)."""
    data = pd.DataFrame({"y": np.arange(ROW_COUNT) + 0.5})
    return simulate(
        data,
        truth="y",
        pred=row_scores,
        metric=MEAN_METRIC,
        public=ROW_COUNT,
        private=3 * ROW_COUNT,
        seed=seed,
        runs=512,
    )


def measure_leader_among_equal_models(metric: str, positive_rate: float, trial_count: int) -> LeaderCalibration:
    """Check the forecast for the CV leader on a binary target, where all models have the same latent score."""
    rng = np.random.default_rng(0)
    records = []
    for trial in range(trial_count):
        y_true = (rng.random((4 * ROW_COUNT, 1)) < positive_rate).astype(int)
        noise = rng.normal(size=(4 * ROW_COUNT, MODEL_COUNT))
        y_pred = y_true ^ (noise > 1.9) if metric == "accuracy" else 1.5 * y_true + noise
        data = pd.DataFrame(y_pred).add_prefix("m").assign(y=y_true)
        arguments: dict[str, Any] = {"truth": "y", "pred": list(data)[:-1], "metric": metric}
        result = simulate(data[:ROW_COUNT], **arguments, public=ROW_COUNT, private=3 * ROW_COUNT, seed=trial, runs=512)
        sign = 1 if result.greater_is_better else -1
        leader = (sign * result.cv).idxmax()
        private_scores = sign * score(data[ROW_COUNT:], **arguments)
        win_probability, forecast_score = result.summary().loc[leader, ["p_win", "private"]]
        bias = sign * forecast_score - private_scores.mean()
        records.append([win_probability, private_scores.idxmax() == leader, bias, result.cv.std()])
    predicted_win_rate, observed_win_rate, mean_bias, standard_error = np.mean(records, axis=0)
    return LeaderCalibration(predicted_win_rate, observed_win_rate, mean_bias / standard_error)


def simulate_exact_means(means: Any, noise: np.ndarray | None = None, runs: int = 4000) -> Shakeup:
    """Forecast models m0, m1, ... with exactly these CV scores and unit standard errors, on boards of equal size."""
    noise = np.random.default_rng(0).normal(size=(ROW_COUNT, len(means))) if noise is None else noise
    row_scores = means + (noise - noise.mean(axis=0)) / noise.std(axis=0) * np.sqrt(ROW_COUNT)
    data = pd.DataFrame(row_scores).add_prefix("m").assign(y=0.5)
    return simulate(
        data, truth="y", pred=list(data)[:-1], metric=MEAN_METRIC, public=ROW_COUNT, private=ROW_COUNT, runs=runs
    )
