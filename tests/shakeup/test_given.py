"""The posterior given public scores."""

import numpy as np
import pandas as pd
import pytest

from nbshake import InputError, score, simulate
from tests.support.competitions import MEAN_METRIC, ROW_COUNT, simulate_exact_means


def compute_difference_coverage(result, private_scores):
    draws = result.adjusted_scores[1]
    first, second = np.triu_indices(len(private_scores), 1)
    low, high = np.quantile(draws[:, first] - draws[:, second], [0.05, 0.95], axis=0)
    differences = private_scores[first] - private_scores[second]
    return np.mean((low <= differences) & (differences <= high))


@pytest.mark.parametrize(("discrepancy_std", "max_error_ratio"), [(0, 0.7), (3, 1.05), (20, 1.05)])
def test_given_beats_both_sources_and_covers_differences(discrepancy_std, max_error_ratio):
    rng = np.random.default_rng(0)
    records = []
    for _ in range(25):
        latent = 3 * rng.normal(size=12)
        test = latent + discrepancy_std * rng.normal(size=12)
        cv, public, private = (values + rng.normal(size=12) for values in (latent, test, test))
        result = simulate_exact_means(cv, runs=500).given(dict(zip(map("m{}".format, range(12)), public, strict=True)))
        errors = [np.var(estimate - test) for estimate in (result.summary().private, cv, public)]
        records.append([*errors, compute_difference_coverage(result, private), result.public_weight])
    error, cv_error, public_error, coverage, public_weight = np.mean(records, axis=0)
    assert error < max_error_ratio * min(cv_error, public_error)
    assert 0.85 < coverage < 0.96
    optimal_weight = (1 + discrepancy_std**2) / (2 + discrepancy_std**2)
    assert public_weight == pytest.approx(optimal_weight, abs=0.13)


def test_shared_offset_moves_no_rank():
    result = simulate_exact_means([0, 1, 2, 1.5, 0.5])
    near, far = (result.given({"m0": 3 + offset, "m2": offset}, decimals=3).summary() for offset in (0, 100))
    assert near.p_win.tolist() == pytest.approx(far.p_win.tolist(), abs=1e-3)
    assert near.p_win["m0"] > result.summary().p_win["m0"]
    assert result.given({"m1": 99}).summary().p_win.tolist() == pytest.approx(result.summary().p_win.tolist(), abs=0.03)
    assert result.given({"m0": 3}, decimals=3).given({"m2": 0}).summary().equals(near)
    assert result.given({"m0": 3}).scores.equals(result.scores)


def test_given_updates_correlated_unobserved_model():
    noise = np.random.default_rng(0).normal(size=(ROW_COUNT, 3))
    noise[:, 1] = noise[:, 0] + 0.05 * noise[:, 1]
    result = simulate_exact_means([1, 0.99, 0.5], noise).given({"m0": 0, "m2": 6}, decimals=3)
    assert result.compare("m0", "m1")["diff"] == pytest.approx(0, abs=0.08)
    assert result.compare("m2", "m1")["diff"] > 2


def test_truncation_does_not_separate_near_duplicates():
    rng = np.random.default_rng(0)
    y_true = rng.integers(2, size=20_000)
    data = pd.DataFrame({"y": y_true, "a": 2 * y_true + rng.normal(size=20_000)})
    data["b"] = data.a + 0.005 * rng.normal(size=20_000)
    result = simulate(data, truth="y", pred=["a", "b"], metric="auc", public=20_000, private=20_000)
    truncated = result.given({"a": 0.921, "b": 0.922})
    assert 0.2 < truncated.compare("a", "b").p_better < result.compare("a", "b").p_better
    assert result.given({"a": 0.921, "b": 0.922}, decimals=6).compare("a", "b").p_better < 0.01


def test_truncated_score_is_centered_half_a_step_higher():
    result = simulate_exact_means([0.0])
    for value, expected in [(500, 500.5), (-500, -500.5)]:
        assert result.given({"m0": value}).summary().private.item() == pytest.approx(expected, abs=0.15)


def test_small_public_board_moves_level_only_for_a_significant_offset():
    data = pd.DataFrame({"y": 0.5, "m": np.random.default_rng(0).normal(size=10_000)})
    result = simulate(data, truth="y", pred="m", metric=MEAN_METRIC, public=200, private=10_000)
    for z_score, low, high in [(1, 0, 0.2), (5, 0.85, 1.05)]:
        offset = z_score / np.sqrt(200)
        updated = result.given({"m": result.cv.item() + offset})
        assert low < (updated.summary().private.item() - result.cv.item()) / offset < high
        assert [problem.startswith("The public scores are") for problem in updated.problems] == [True] * (z_score > 4)


def test_interval_width_grows_with_level_of_loss():
    errors = np.random.default_rng(0).normal(size=5000)
    result = simulate(
        pd.DataFrame({"y": 0.0, "m": errors}), truth="y", pred="m", metric="rmse", public=2000, private=2000
    )
    summary = result.given({"m": 3.0}, decimals=4).summary()
    expected_std = 3 * np.sqrt(2 / (2 * 2000))  # the public and the private board's errors
    assert (summary.high - summary.low).item() == pytest.approx(2 * 1.645 * expected_std, rel=0.12)


def test_report_names_weights_and_disagreeing_models():
    result = simulate_exact_means([0, 1, 2, 3, 4]).given({"m0": 0.1, "m1": 1.2, "m2": 1.9, "m3": 3, "m4": -8})
    assert result.disagreement.idxmin() == "m4"
    assert f"The leaderboard gets {result.public_weight:.0%}" in repr(result)
    assert "Worse in public than CV suggests: 'm4'." in repr(result)


def test_forecast_stays_within_metric_range(train):
    result = simulate(train, truth="y", pred=["a", "b"], metric="auc").given({"a": 1})
    assert result.summary().high.max() <= result.forecasts.private.max() <= 1


@pytest.mark.parametrize(
    ("metric", "public", "options", "message"),
    [
        ("auc", {"a": np.nan}, {}, "must be a number"),
        ("auc", [1, 2], {}, "model: score"),
        ("auc", {"a": 92.1}, {}, "not in percent"),
        ("rmse", {"a": -0.4}, {}, "Drop its sign"),
        ("rmse", {"a": 0.034, "b": 0.37, "c": 0.42}, {}, "'a', 0.034, is a power of ten off"),
        ("rmse", {"a": 0.34, "b": 3.7}, {}, "'b', 3.7, is a power of ten off"),
        ("auc", {"a": 0.9215}, {"decimals": 3}, "more than decimals=3"),
        ("auc", {"a": 0.9}, {"decimals": -1}, "decimals must be"),
    ],
)
def test_given_refuses_invalid_scores(train, metric, public, options, message):
    with pytest.raises(InputError, match=message):
        simulate(train, truth="y", pred="a:c", metric=metric, runs=50).given(public, **options)


def test_given_accepts_scores_that_are_all_far_from_cv(train):
    result = simulate(train, truth="y", pred="a:c", metric="rmse").given({"a": 3.41, "b": 3.72, "c": 4.25})
    assert result.summary().private.tolist() == pytest.approx([3.41, 3.72, 4.25], rel=0.07)
    assert "worse than CV" in result.problems[0]


def test_magic_passes_decimals_and_keeps_trailing_zeros(shell):
    line = "%shakeup train --truth y --pred a b --metric auc --runs 50"
    assert shell.execute_cell(f"{line} --seen a=0.92 --decimals 4").decimals == 4
    assert shell.execute_cell(f"{line} --seen a=0.920 b=0.9").decimals == 3
    with pytest.raises(InputError, match="Add --seen"):
        shell.execute_cell(f"{line} --decimals 4")


def test_home_depot_forecast_is_no_worse_than_public_board(real):
    test = real("leaderboard/home_depot/test")
    arguments = {"truth": "truth", "pred": "exp001:exp026", "metric": "rmse"}
    public, private = (score(test[test.usage == usage], **arguments) for usage in ("Public", "Private"))
    result = simulate(real("leaderboard/home_depot/oof"), **arguments, public=33_648, private=78_419)
    assert compute_difference_coverage(result, private.to_numpy()) >= 0.8
    updated = result.given(public.round(5))
    assert (updated.summary().private - private).var() <= (public - private).var()
    assert compute_difference_coverage(updated, private.to_numpy()) >= 0.85


@pytest.fixture
def leaky():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": rng.normal(size=3000)})
    shared_errors = 0.5 * rng.normal(size=3000)
    data = data.assign(**{name: data.y + shared_errors + 0.2 * rng.normal(size=3000) for name in "abc"})
    return data.assign(leak=data.y + 0.01 * rng.normal(size=3000), perfect=data.y, copy=data.a, constant=0.0)


@pytest.mark.parametrize("name", ["leak", "perfect", "copy"])
@pytest.mark.parametrize("others", [{"a": 0.541}, {"a": 0.541, "b": 0.545, "c": 0.539}, {}])
def test_collapsed_model_is_forecast_alone(leaky, name, others):
    if name == "copy" and not others:
        others = {"a": 0.538}
    options = {"truth": "y", "metric": "rmse", "public": 1000, "private": 4000}
    result = simulate(leaky, pred=["a", "b", "c", name], **options).given({name: 0.901} | others)
    expected = simulate(leaky, pred=["a", "b", "c"], **options).given(others)
    assert result.summary()[:3].to_numpy() == pytest.approx(expected.summary().to_numpy())
    assert result.summary().private[name] == pytest.approx(0.9, rel=0.05)
    assert result.problems[0].startswith(f"CV does not describe the submission of '{name}'")


def test_distant_models_do_not_widen_intervals_much(leaky):
    for metric, pred, name in [("r2", ["a", "constant"], "constant"), ("rmse", ["a", "leak"], "a")]:
        together, alone = (simulate(leaky, truth="y", pred=models, metric=metric).summary() for models in (pred, name))
        assert (together.high - together.low)[name] < 3 * (alone.high - alone.low)[name]


def test_margin_and_gap_grow_with_level_of_loss(leaky):
    result = simulate(leaky, truth="y", pred=["a", "b"], metric="rmse", public=1000, private=4000)
    tripled = result.given((3 * result.cv).round(3))
    assert tripled.margin("a", "b") == pytest.approx(3 * result.margin("a", "b"), rel=0.1)
    assert tripled.summary().gap_sd.tolist() == pytest.approx((3 * result.summary().gap_sd).tolist(), rel=0.1)
