"""Accuracy of `p_win`, `given` and `pick` on generated competitions and on the real tables used for tuning."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.forecast_accuracy import compute_centered_error, measure_difference_coverage, measure_score_coverage
from benchmarks.formatting import print_table
from benchmarks.prediction_tables import PredictionTable, load_dmc_table, load_freesound, load_tuning_tables
from benchmarks.resampled_trials import print_trial_table, simulate_sample
from nbshake import Shakeup, score, simulate
from tests.support.competitions import (
    MEAN_METRIC,
    MODEL_COUNT,
    ROW_COUNT,
    LeaderCalibration,
    generate_row_scores,
    measure_leader_among_equal_models,
    simulate_row_scores,
)

_MODEL_SETS = {
    "independent": {},
    "with weak models": {"weak_models": True},
    "with near-duplicates": {"near_duplicates": True},
    "with both": {"weak_models": True, "near_duplicates": True},
}
_EQUAL_MODEL_CASES = [  # name, metric, positive rate
    ("RMSE", "rmse", 0.3),
    ("accuracy of 97%", "accuracy", 0.3),
    ("AUC, 300 positives", "auc", 0.3),
    ("AUC, 50 positives", "auc", 0.05),
]
_COVERAGE_HEADER = ["Scores covered", "Differences covered"]
_FREESOUND_ARGUMENTS: dict[str, Any] = {"truth": "label", "pred": "m01:m71", "metric": "map@3"}


def measure_leader(latent_std: int, options: dict[str, bool], trial_count: int) -> LeaderCalibration:
    """Check the forecast for the CV leader. `options` are passed to `generate_row_scores`."""
    rng = np.random.default_rng(latent_std)
    records = []
    for trial in range(trial_count):
        row_scores = generate_row_scores(rng, latent_std, 4 * ROW_COUNT, **options)
        summary = simulate_row_scores(row_scores[:ROW_COUNT], trial).summary()
        private_scores = row_scores[ROW_COUNT:].mean(axis=0)
        leader_index = summary["cv"].to_numpy().argmax()
        win_probability, forecast_score = summary.iloc[leader_index][["p_win", "private"]]
        bias = forecast_score - private_scores[leader_index]
        records.append([win_probability, private_scores.argmax() == leader_index, bias])
    return LeaderCalibration(*np.mean(records, axis=0))


def format_leader_cells(leader: LeaderCalibration) -> list[str]:
    return [f"{leader.predicted_win_rate:.0%}", f"{leader.observed_win_rate:.0%}", f"{leader.score_bias:+.2f}"]


def measure_leader_cases(trial_count: int) -> Iterator[list[str]]:
    for latent_std in (0, 1, 3):
        for name, options in _MODEL_SETS.items():
            yield [str(latent_std), name, *format_leader_cells(measure_leader(latent_std, options, trial_count))]
    for name, metric, positive_rate in _EQUAL_MODEL_CASES:
        yield ["0", name, *format_leader_cells(measure_leader_among_equal_models(metric, positive_rate, trial_count))]


def compute_column_scores(result: Shakeup, row_scores: np.ndarray) -> pd.Series:
    """Return the score of each model of `result` on `row_scores`, of shape (row_count, model_count)."""
    return pd.Series(row_scores.mean(axis=0), result.models)


def measure_given_error(trial_count: int) -> Iterator[list[str]]:
    """Compare `given` with its two sources, where CV and the public board have equal sizes and no discrepancy."""
    reference_row_count = 8 * ROW_COUNT
    reference_variance = (1 - 1 / MODEL_COUNT) * ROW_COUNT / reference_row_count  # of the centered reference scores
    # The offset is common to all models, so it must not affect their differences.
    for latent_std, test_offset in ((1, 0), (3, 0), (10, 0), (3, 25)):
        rng = np.random.default_rng(latent_std)
        squared_errors = np.zeros(3)
        coverages = []
        for trial in range(trial_count):
            row_scores = generate_row_scores(rng, latent_std, 2 * ROW_COUNT + reference_row_count)
            prior = simulate_row_scores(row_scores[:ROW_COUNT], trial)
            public_rows, reference_rows = np.split(row_scores[ROW_COUNT:] + test_offset, [ROW_COUNT])
            public_scores = compute_column_scores(prior, public_rows)
            result = prior.given(public_scores)
            for index, estimates in enumerate((result.summary()["private"], result.cv, public_scores)):
                squared_errors[index] += compute_centered_error(estimates, reference_rows.mean(axis=0))
            private_scores = compute_column_scores(prior, reference_rows[: prior.sizes[1]])
            coverages.append(measure_coverages(result, private_scores, rng))
        squared_errors -= trial_count * reference_variance
        ratios = [f"{ratio:.2f}" for ratio in squared_errors[0] / squared_errors[1:]]
        yield [str(latent_std), str(test_offset), *ratios, *format_coverage_cells(coverages)]


def measure_coverages(result: Shakeup, private_scores: pd.Series, rng: np.random.Generator) -> list[float]:
    return [measure_score_coverage(result, private_scores), measure_difference_coverage(result, private_scores, rng)]


def format_coverage_cells(coverages: list[list[float]]) -> list[str]:
    """Return the cells for `_COVERAGE_HEADER`, from results of `measure_coverages`."""
    return [f"{coverage:.0%}" for coverage in np.mean(coverages, axis=0)]


def measure_truncated_scores(trial_count: int) -> Iterator[list[str]]:
    """Give the public scores of four near-duplicates, which have a standard error of 0.005, to three decimals."""
    for difference_error in (0.0005, 0.00005):
        rng = np.random.default_rng(0)
        coverages = []
        for trial in range(trial_count):
            model_error = difference_error / np.sqrt(2)
            latent_scores = rng.uniform(0.9, 0.95) + model_error * rng.normal(size=4)
            noise = 0.005 * rng.normal(size=(5 * ROW_COUNT, 1)) + model_error * rng.normal(size=(5 * ROW_COUNT, 4))
            row_scores = latent_scores + np.sqrt(ROW_COUNT) * noise
            cv_rows, public_rows, private_rows = np.split(row_scores, [ROW_COUNT, 2 * ROW_COUNT])
            prior = simulate_row_scores(cv_rows, trial)
            result = prior.given(np.floor(1000 * compute_column_scores(prior, public_rows)) / 1000, decimals=3)
            coverages.append(measure_coverages(result, compute_column_scores(prior, private_rows), rng))
        yield [f"{difference_error:.5f}", *format_coverage_cells(coverages)]


def measure_level(trial_count: int) -> Iterator[list[str]]:
    """Forecast the mean score of three models from 10,000 CV rows and 200 public rows.

    The test set's scores are offset from CV's by a multiple of the public board's standard error.
    """
    cv_count = 10_000
    public_count = 200
    private_count = 10_000
    latent_scores = np.array([5.0, 5.02, 5.04])
    data = pd.DataFrame({"y": np.arange(cv_count) + 0.5})
    arguments: dict[str, Any] = {"truth": "y", "metric": MEAN_METRIC, "public": public_count, "private": private_count}
    rng = np.random.default_rng(0)
    records = []
    for trial in range(trial_count):
        row_count = cv_count + public_count + private_count
        noise = 0.96 * rng.normal(size=(row_count, 1)) + 0.28 * rng.normal(size=(row_count, 3))  # unit variance
        cv_rows, public_rows, private_rows = np.split(latent_scores + noise, [cv_count, cv_count + public_count])
        prior = simulate(data, pred=cv_rows, **arguments, seed=trial, runs=512)
        for standard_error_count in (0, 4):
            offset = standard_error_count / np.sqrt(public_count)
            result = prior.given(compute_column_scores(prior, public_rows + offset))
            shift = result.summary()["private"].mean() - latent_scores.mean()
            records.append(
                {
                    "offset": standard_error_count,
                    "error": (shift - offset) ** 2,
                    "cv_error": (result.cv.mean() - latent_scores.mean() - offset) ** 2,
                    "shift": shift * np.sqrt(public_count),
                    "coverage": measure_score_coverage(result, compute_column_scores(prior, private_rows + offset)),
                }
            )
    for offset_label, means in pd.DataFrame(records).groupby("offset").mean().iterrows():
        error_ratio = np.sqrt(means["error"] / means["cv_error"])
        yield [str(offset_label), f"{means['shift']:+.2f}", f"{error_ratio:.2f}", f"{means['coverage']:.0%}"]


def measure_dmc_leaders(trial_count: int) -> Iterator[list[str]]:
    """Check the ten best models by CV against their scores on the whole table, and the effect of worse models."""
    table = load_dmc_table()
    table_scores = score(table.data, **table.build_arguments())
    rng = np.random.default_rng(0)
    # Generated models with an AUC of 0.76 to 0.96, where the best real model has 0.999.
    worse_models = {
        f"worse_{index}": separation * table.data["truth"] + rng.normal(size=len(table.data))
        for index, separation in enumerate(np.linspace(1, 2.5, 10))
    }
    extended_table = PredictionTable.from_columns(table.name, table.data.assign(**worse_models), table.metric, [])
    records = []
    for trial in range(trial_count):
        sample = extended_table.draw_rows(rng, table.observed_counts[0])
        result = simulate_sample(extended_table, sample, table.models, trial)
        best_models = result.cv.nlargest(10).index.tolist()
        leader = best_models[0]
        summary = result.summary()
        errors = summary.loc[best_models, ["private", "cv"]].sub(table_scores[best_models], axis=0)
        extended = simulate_sample(extended_table, sample, extended_table.models, trial)
        leader_change = extended.summary().loc[leader, "private"] - summary.loc[leader, "private"]
        records.append(
            {
                "error": (errors["private"] ** 2).mean(),
                "cv_error": (errors["cv"] ** 2).mean(),
                "centered_error": errors["private"].var(),
                "centered_cv_error": errors["cv"].var(),
                "picks_best": set(result.pick(2)) <= set(best_models),
                "picks_change": set(extended.pick(2)) != set(result.pick(2)),
                "leader_change": abs(leader_change),
            }
        )
    means = pd.DataFrame(records).mean()
    yield ["Ten best by CV: squared error / CV's", f"{means['error'] / means['cv_error']:.2f}"]
    yield ["The same, centered", f"{means['centered_error'] / means['centered_cv_error']:.2f}"]
    yield ["Both picks are among the ten best by CV", f"{means['picks_best']:.0%}"]
    yield ["Ten worse, generated models added: the picks change", f"{means['picks_change']:.0%}"]
    yield ["The same: mean absolute change of the leader's forecast", f"{means['leader_change']:.6f}"]


def backtest_freesound(data: pd.DataFrame) -> Iterator[list[str]]:
    """Forecast from the competition's public rows, and compare with the scores on its private rows."""
    public = data[data["usage"] == "Public"]
    private = data[data["usage"] == "Private"]
    result = simulate(public, **_FREESOUND_ARGUMENTS, public=len(public), private=len(private))
    private_scores = score(private, **_FREESOUND_ARGUMENTS)

    # The shake-up is the mean absolute rank change divided by the model count. Rounding preserves exact ties.
    public_ranks = result.cv.round(12).rank()
    forecast_ranks = result.forecasts.pivot(index="run", columns="model", values="private").round(12).rank(axis=1)
    shakeups = (forecast_ranks - public_ranks).abs().mean(axis=1) / len(result.models)
    actual_shakeup = (private_scores.round(12).rank() - public_ranks).abs().mean() / len(result.models)
    low, high = shakeups.quantile([0.05, 0.95])
    yield ["Shake-up", f"{shakeups.mean():.3f} ({low:.3f} to {high:.3f})", f"{actual_shakeup:.3f}"]

    summary = result.summary()
    leader = result.cv.idxmax()
    forecast = summary.loc[leader]
    forecast_text = f"{forecast.private:.3f} ({forecast.low:.3f} to {forecast.high:.3f})"
    private_ranks = private_scores.rank(ascending=False)
    yield ["Private score of the public leader", forecast_text, f"{private_scores[leader]:.3f}"]
    yield ["`p_win` of the public leader", f"{forecast.p_win:.0%}", f"rank {private_ranks[leader]:g}"]
    yield ["Interval coverage", "90%", f"{private_scores.between(summary.low, summary.high).mean():.0%}"]
    yield ["Better model of `pick(2)`", "", f"rank {private_ranks[result.pick(2)].min():g}"]


def run_benchmark(quick: bool) -> None:
    trial_count = 2 if quick else 75
    print_table(
        ["Latent score SD", "Models", "CV leader's `p_win`", "Observed win rate", "Forecast - actual score"],
        measure_leader_cases(trial_count),
    )
    print_table(
        ["Latent score SD", "Test offset", "Squared error of `given` / CV", "/ public", *_COVERAGE_HEADER],
        measure_given_error(trial_count),
    )
    print_table(
        ["Offset, public standard errors", "Offset of the forecast", "RMS error / CV's", "Scores covered"],
        measure_level(2 * trial_count),
    )
    print_trial_table(load_tuning_tables(), trial_count)
    print_table(["DMC 2019", "Mean over samples"], measure_dmc_leaders(trial_count))
    print_table(["Freesound 2018", "Forecast from the public rows", "Actual"], backtest_freesound(load_freesound()))
    print_table(
        ["Near-duplicates at `decimals=3`: standard error of a difference", *_COVERAGE_HEADER],
        measure_truncated_scores(trial_count),
    )
