from functools import partial

import numpy as np
import pandas as pd
import pytest

from nbshake import InputError, Metric, fit_blend, run_folds, score, simulate

ROW_COUNT = 240


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    y = rng.normal(size=ROW_COUNT)
    frame = pd.DataFrame({"ID": [f"p{index // 4}_{index % 4}" for index in range(ROW_COUNT)], "y": y})
    frame["patient"] = np.arange(ROW_COUNT) // 4
    frame["fold"] = frame.patient % 3
    frame["event"] = rng.integers(0, 2, ROW_COUNT)
    frame["race"] = rng.choice(["north", "south"], ROW_COUNT)
    frame["scale"] = rng.uniform(1, 2, ROW_COUNT)
    for name, noise in [("a", 0.5), ("b", 0.8), ("c", 1.0)]:
        frame[name] = y + rng.normal(0, noise, ROW_COUNT)
    return frame.assign(sigma=rng.uniform(0.4, 0.7, ROW_COUNT), lower=frame.a - 1, upper=frame.a + 1)


def score_concordance(solution, submission, row_id_column_name):
    del solution[row_id_column_name], submission[row_id_column_name]
    values = []
    for _, rows in pd.concat([solution, submission], axis=1).groupby("race"):
        times, predictions = rows["y"].to_numpy(), rows["prediction"].to_numpy()
        is_comparable = (times[:, None] < times) & (rows["event"].to_numpy()[:, None] == 1)
        values.append((predictions[:, None] < predictions)[is_comparable].mean())
    return np.mean(values) - np.std(values)


def score_laplace(solution, submission, row_id_column_name, floor=0.1):
    sigma = submission["sigma"].clip(floor)
    return (-(solution["y"] - submission["y"]).abs() / sigma - np.log(sigma)).mean()


def compute_winkler(y_true, y_pred, alpha=0.1):
    lower, upper = y_pred[:, 0], y_pred[:, 1]
    return upper - lower + 2 / alpha * (np.maximum(lower - y_true, 0) + np.maximum(y_true - upper, 0))


def score_by_week(solution, submission, row_id_column_name):
    rows = solution.merge(submission, on=row_id_column_name, validate="1:1")
    weeks = rows[row_id_column_name].str.split("_").str[1].astype(int)
    return np.average((rows.y_x - rows.y_y).abs(), weights=weeks + 1)


def score_by_patient(solution, submission, row_id_column_name):
    assert solution[row_id_column_name].is_unique
    patients = solution[row_id_column_name].str.split("_").str[0]
    return (solution.y - submission.y).abs().groupby(patients).mean().mean()


def simulate_scores(data, **arguments):
    scores = simulate(data, **{"truth": "y", "pred": ["a", "b"], "runs": 40, **arguments}).scores
    return scores.pivot(index="run", columns="model", values="private").to_numpy()


@pytest.mark.parametrize(("truth", "extra_columns"), [(["y", "event", "race"], None), ("y", ["event", "race"])])
def test_mixed_solution_works_in_every_function(data, truth, extra_columns):
    metric = Metric(score_concordance, extra_columns=extra_columns, greater_is_better=True)
    expected = [
        score_concordance(data[["ID", "y", "event", "race"]], data[["ID"]].assign(prediction=data[name]), "ID")
        for name in "abc"
    ]
    np.testing.assert_allclose(score(data, truth=truth, pred=["a", "b", "c"], metric=metric), expected)
    assert simulate_scores(data, truth=truth, metric=metric).mean(axis=0) == pytest.approx(expected[:2], abs=0.03)
    results = run_folds(data, lambda train, valid: valid.a.to_numpy(), truth=truth, metric=metric)
    assert results.score == pytest.approx(expected[0])
    assert fit_blend(data, truth=truth, pred=["a", "b"], metric=metric).fitted_score > expected[1]


def test_simulate_keeps_row_ids_parsable_and_unique(data):
    data["week"] = np.arange(ROW_COUNT) % 4
    reference = Metric(lambda y, p, week: np.average(abs(y - p), weights=week + 1), extra_columns="week")
    np.testing.assert_allclose(simulate_scores(data, metric=score_by_week), simulate_scores(data, metric=reference))


def test_simulate_separates_copies_of_groups_parsed_from_ids(data):
    expected = simulate_scores(data, metric="mae", group="patient")
    np.testing.assert_allclose(simulate_scores(data, metric=score_by_patient, group="patient"), expected)


def test_simulate_keeps_exact_ids_for_lookup_without_join(data):
    scales = dict(zip(data.ID, data.scale, strict=True))

    def score_scaled(solution, submission, row_id_column_name):
        return ((solution.y - submission.y).abs() * [scales[key] for key in solution[row_id_column_name]]).mean()

    reference = Metric(lambda y, p, scale: abs(y - p) * scale, extra_columns="scale", rowwise=True)
    np.testing.assert_allclose(simulate_scores(data, metric=score_scaled), simulate_scores(data, metric=reference))


def test_simulate_separates_copies_of_groups_in_extra_columns(data):
    metric = Metric(lambda y, p, patient: pd.Series(abs(y - p)).groupby(patient).mean().mean(), extra_columns="patient")
    expected = simulate_scores(data, metric="mae", group="patient")
    np.testing.assert_allclose(simulate_scores(data, metric=metric, group="patient"), expected)


def test_score_passes_nan_in_solution(data):
    data.loc[::5, "y"] = np.nan
    result = score(
        data, truth="y", pred="a", metric=lambda solution, submission: (solution.y - submission.y).abs().mean()
    )
    assert result["a"] == pytest.approx((data.y - data.a).abs().mean())


def test_submission_frame_with_mean_and_sigma_is_one_model(data):
    submission = data[["ID", "a", "sigma"]].rename(columns={"a": "y"})
    metric = partial(score_laplace, floor=0.5)
    expected = metric(data, submission, "ID")
    assert score(data, truth="y", pred={"m": submission[::-1]}, metric=metric).to_dict() == pytest.approx(
        {"m": expected}
    )
    assert simulate_scores(data, pred=submission, metric=metric).mean() == pytest.approx(expected, abs=0.05)
    results = run_folds(
        data, lambda train, valid: submission.loc[valid.index, ["y", "sigma"]], truth="y", metric=metric
    )
    assert results.score == pytest.approx(expected)
    assert score(data, truth="y", pred=results, metric=metric).tolist() == pytest.approx([expected])


@pytest.mark.parametrize("is_integer", [False, True])
def test_interval_is_one_model_in_every_form(data, is_integer):
    if is_integer:
        data[["y", "lower", "upper"]] *= 100
        data["y"] = data.y.astype(int)
    metric = Metric(partial(compute_winkler, alpha=0.2), rowwise=True)
    bounds = data[["lower", "upper"]]
    expected = compute_winkler(data.y.to_numpy(), bounds.to_numpy(), 0.2).mean()
    for pred in (bounds, bounds.to_numpy(), [["lower", "upper"]], "lower:upper"):
        assert score(data, truth="y", pred=pred, metric=metric).tolist() == pytest.approx([expected])
    blend = fit_blend(data, truth="y", pred={"a": bounds, "shifted": bounds + 3 * data.y.std()}, metric=metric)
    assert blend.weights["a"] > 0.9
    with pytest.raises(InputError, match="nest them"):
        score(data, truth="y", pred=["lower", "upper"], metric=metric)


def test_score_splits_frame_for_function_of_one_column(data):
    result = score(data, truth="y", pred=data[["a", "b"]], metric=lambda y, p: abs(y - p).mean())
    assert result.to_dict() == pytest.approx({name: (data.y - data[name]).abs().mean() for name in "ab"})


def test_score_refuses_frame_that_function_reads_both_ways(data):
    with pytest.raises(InputError, match="as one model, and also"):
        score(data, truth="y", pred=data[["a", "b"]], metric=lambda y, p: abs(y - p.reshape(len(y), -1).max(1)).mean())


def test_extra_columns_are_not_models(data):
    metric = Metric(lambda y, p, scale: (abs(y - p) * scale).mean(), extra_columns="scale")
    for pred in ("scale:b", data[["ID", "scale", "a", "b"]]):
        assert list(score(data, truth="y", pred=pred, metric=metric).index) == ["a", "b"]


def test_extra_columns_need_matching_parameter(data):
    with pytest.raises(InputError, match="no such parameter"):
        score(data, truth="y", pred="a", metric=Metric(lambda y, p: 0.0, extra_columns="scale"))


def predict_a(train, valid):
    return valid.a.to_numpy()


def test_run_folds_rescores_cached_splits_with_other_keyword_arguments(data, tmp_path):
    def score_scaled(y_true, y_pred, scale, power):
        return (abs(y_true - y_pred) ** power * scale).mean()

    for power in (1, 2):
        metric = Metric(partial(score_scaled, power=power), extra_columns="scale")
        results = run_folds(data, predict_a, truth="y", metric=metric, cache_directory=tmp_path)
        expected = (abs(data.y - data.a) ** power * data.scale).groupby(data.fold).mean()
        np.testing.assert_allclose(results.scores["score"], expected)


@pytest.mark.parametrize("form", ["frame", "range"])
def test_score_splits_numeric_columns_for_mixed_solution(data, form):
    arguments = {"truth": ["y", "event", "race"], "metric": score_concordance}
    result = score(data, pred=data[["ID", "a", "b", "c"]] if form == "frame" else "a:c", **arguments)
    pd.testing.assert_series_equal(result, score(data, pred=["a", "b", "c"], **arguments))


def test_score_gives_truth_name_to_first_column_of_nested_list(data):
    expected = score_laplace(data, data.assign(y=data.a), "ID")
    assert score(data, truth="y", pred=[["a", "sigma"]], metric=score_laplace).tolist() == pytest.approx([expected])


def test_simulate_does_not_infer_direction_from_risk_scores(data):
    def score_risk(y_true, y_pred, event):
        return np.corrcoef(y_true[event == 1], -y_pred[event == 1])[0, 1]

    with pytest.raises(InputError, match="greater_is_better"):
        simulate(data, truth="y", pred=-data.a, metric=Metric(score_risk, extra_columns="event"), runs=20)


def test_group_by_passes_extra_columns_and_row_ids(data):
    metric = Metric(lambda y, p, scale: (abs(y - p) * scale).mean(), extra_columns="scale", group_by="race")
    expected = (abs(data.y - data.a) * data.scale).groupby(data.race).mean().mean()
    assert score(data, truth="y", pred="a", metric=metric)["a"] == pytest.approx(expected)
    expected = np.mean(
        [score_by_week(rows[["ID", "y"]], rows[["ID"]].assign(y=rows.a), "ID") for _, rows in data.groupby("race")]
    )
    assert score(data, truth="y", pred="a", metric=Metric(score_by_week, group_by="race"))["a"] == pytest.approx(
        expected
    )


def test_simulate_makes_64_bit_ids_unique(data):
    def score_joined(solution, submission, row_id_column_name):
        rows = solution.merge(submission, on=row_id_column_name, validate="1:1")
        return (rows.y_x - rows.y_y).abs().mean()

    data["ID"] = np.random.default_rng(0).integers(2**62, 2**63 - 1, ROW_COUNT)
    np.testing.assert_allclose(simulate_scores(data, metric=score_joined), simulate_scores(data, metric="mae"))
