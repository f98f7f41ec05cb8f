"""The posterior of the latent scores, given CV alone."""

import numpy as np
import pandas as pd
import pytest

from nbshake import simulate
from tests.support.competitions import (
    ROW_COUNT,
    generate_row_scores,
    measure_leader_among_equal_models,
    simulate_exact_means,
    simulate_row_scores,
)


@pytest.mark.parametrize("gap", [0.5, 2, 3.5, 5])
def test_two_model_shrinkage_equals_numerical_integration(gap):
    noise_variance = 2
    spreads = np.geomspace(1e-5, 1e3, 4000)
    weights = np.exp(-0.5 * (np.log(spreads / 0.1) / 1.1) ** 2)
    weights = np.append(0.15, 0.85 * weights / weights.sum())
    variances = noise_variance * (1 + ROW_COUNT * np.append(0, spreads) ** 2)
    weights *= np.exp(-0.5 * gap**2 / variances) / np.sqrt(variances)
    expected = gap * np.average(1 - noise_variance / variances, weights=weights)
    assert simulate_exact_means([gap, 0]).compare("m0", "m1")["diff"] == pytest.approx(expected, abs=0.12)


@pytest.mark.parametrize("extras", [{}, {"weak_models": True}, {"weak_models": True, "near_duplicates": True}])
def test_leader_among_equal_models_is_shrunk(extras):
    rng = np.random.default_rng(0)
    records = []
    for seed in range(15):
        result = simulate_row_scores(generate_row_scores(rng, 0, **extras), seed)
        leader = result.cv.idxmax()
        records.append([result.summary().p_win[leader], result.luck()[leader]])
    win_probability, luck = np.mean(records, axis=0)
    assert win_probability < 0.15
    assert luck > 1.1


@pytest.mark.parametrize(("metric", "positive_rate"), [("auc", 0.3), ("accuracy", 0.3), ("auc", 0.05)])
def test_lucky_leader_gains_nothing_from_its_smaller_variance(metric, positive_rate):
    calibration = measure_leader_among_equal_models(metric, positive_rate, trial_count=30)
    assert calibration.predicted_win_rate < 0.15
    assert abs(calibration.score_bias) < 0.6


def test_trend_in_distance_from_other_models_reduces_error():
    distances = np.append(np.geomspace(0.15, 0.6, 12), [1, 1.3, 1.6, 2])
    latent_scores = -2 * distances
    rng = np.random.default_rng(0)
    errors = np.zeros(2)
    for seed in range(30):
        noise = np.sqrt(ROW_COUNT) * rng.normal(size=(ROW_COUNT, 16)) * distances
        result = simulate_row_scores(latent_scores + noise, seed)
        errors += [np.var(estimate - latent_scores) for estimate in (result.summary().private, result.cv)]
    assert errors[0] < 0.45 * errors[1]


def test_duplicates_tie_and_leave_other_forecasts_unchanged():
    values = generate_row_scores(np.random.default_rng(0), 0)
    original, duplicated = simulate_row_scores(values, 0), simulate_row_scores(values[:, [*range(20), 0, 0, 0]], 0)
    assert duplicated.luck()[:20].tolist() == pytest.approx(original.luck().tolist())
    assert duplicated.compare("model 1", "model 21").tolist() == [0, 0, 0, 0.5, 0]
    assert duplicated.summary().p_win.sum() == pytest.approx(1)


@pytest.mark.parametrize("seed", range(4))
def test_clearly_worse_models_leave_picks_and_forecasts_unchanged(seed):
    rng = np.random.default_rng(seed)
    y_true = rng.integers(2, size=2000)
    signals = [*np.linspace(2, 2.1, 6), 0.8, 0.4, 0]
    data = pd.DataFrame(y_true[:, None] * signals + rng.normal(size=(2000, 9))).add_prefix("m").assign(y=y_true)
    strong, extended = (simulate(data, truth="y", pred=pred, metric="auc") for pred in ("m0:m5", "m0:m8"))
    assert extended.pick() == strong.pick()
    assert extended.summary()[:6].to_numpy() == pytest.approx(strong.summary().to_numpy())


def test_noisy_models_do_not_lower_precise_leader():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": 0.0, "precise": rng.random(1000) / 1000})
    for index in range(8):  # each is worse by a few large errors
        data[f"noisy{index}"] = data["precise"] + (rng.random(1000) < 0.005)
    summary = simulate(data, truth="y", pred="precise:noisy7", metric="mae").summary()
    assert summary.low["precise"] < 0.0005 < summary.high["precise"] < 0.0007
    assert summary.p_win.idxmax() == "precise"


def test_dmc_leader_is_forecast_within_its_raw_runs(real):
    data = real("oof/dmc2019")
    result = simulate(data, truth="truth", pred=data, metric="auc")
    leader = result.cv.idxmax()
    assert result.summary().private[leader] > result.scores.query("model == @leader").private.quantile(0.05)
    assert {result.summary().p_win.idxmax(), *result.pick()} <= set(result.cv.nlargest(10).index)


@pytest.mark.parametrize("metric", ["accuracy", "auc"])
def test_shrinkage_does_not_decide_ties_on_small_boards(metric):
    rng = np.random.default_rng(0)
    y_true = rng.integers(2, size=3000)
    logits = (y_true[:, None] - 0.5) * [1.66, 1.63, 1.6] + rng.normal(size=(3000, 1)) + 0.3 * rng.normal(size=(3000, 3))
    data = pd.DataFrame(1 / (1 + np.exp(-logits)), columns=list("abc")).assign(y=y_true)
    result = simulate(data, truth="y", pred="a:c", metric=metric, public=12, private=12, runs=4000)
    is_best = result.raw_scores[:, 1].round(9) == result.raw_scores[:, 1].round(9).max(axis=1, keepdims=True)
    is_best = is_best[is_best.any(axis=1)]
    expected = (is_best / is_best.sum(axis=1, keepdims=True)).mean(axis=0)
    assert result.summary().p_win.tolist() == pytest.approx(expected.tolist(), abs=0.04)
