"""`simulate` without `group` uses the groups behind the predictions. All data is generated."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbshake import InputError, Metric, make_folds, simulate

ARGUMENTS = {"truth": "y", "metric": "mae", "runs": 64}
CELL = "\nvalid.a.to_numpy()"


def generate_patients(seed=0, patient_count=100, rows_per_patient=8):
    """Model `a` has an error per patient, so the rows of a patient are strongly correlated."""
    rng = np.random.default_rng(seed)
    patient = np.repeat(np.arange(patient_count), rows_per_patient)
    y = rng.normal(size=len(patient))
    errors = rng.normal(size=patient_count)[patient] + 0.2 * rng.normal(size=len(patient))
    fold = rng.permutation(np.arange(patient_count) % 5)[patient]
    return pd.DataFrame({"patient": patient, "y": y, "a": y + errors, "fold": fold})


def assert_boards_hold_whole_groups(result, groups):
    codes = pd.factorize(np.asarray(groups))[0]
    draw_counts = pd.Series(np.bincount(result.rows(0)[1], minlength=len(codes)))
    assert (draw_counts.groupby(codes).nunique() == 1).all()
    assert f"({codes.max() + 1:,}; inherited" in result.reading


def test_simulate_inherited_groups_restore_interval_coverage():
    expected_error = np.sqrt(2 * 1.04 / np.pi)  # the mean of |N(0, 1 + 0.2**2)|
    is_covered = {None: [], False: []}
    for seed in range(60):
        data = generate_patients(seed, rows_per_patient=16)
        for group, outcomes in is_covered.items():
            result = simulate(
                data, truth="y", pred="a", metric="mae", public=500, private=32_000, group=group, runs=256
            )
            summary = result.summary().loc["a"]
            outcomes.append(summary.low <= expected_error <= summary.high)
    assert np.mean(is_covered[None]) >= 0.8
    assert np.mean(is_covered[False]) <= 0.7


@pytest.mark.parametrize("method", ["forecast", "partition"])
def test_simulate_inherited_groups_equal_explicit_groups(method):
    data = generate_patients()
    result = simulate(data, pred="a", method=method, **ARGUMENTS)
    expected = simulate(data, pred="a", method=method, group="patient", **ARGUMENTS)
    np.testing.assert_array_equal(result.raw_scores, expected.raw_scores)
    assert "'patient' (100; inherited from the folds in column 'fold'" in result.reading
    assert not result.rough


def test_simulate_group_false_draws_rows_independently():
    data = generate_patients()
    expected = simulate(data.drop(columns="fold"), pred="a", **ARGUMENTS)
    np.testing.assert_array_equal(simulate(data, pred="a", group=False, **ARGUMENTS).raw_scores, expected.raw_scores)


@settings(max_examples=15, deadline=None)
@given(st.integers(0, 2**32 - 1), st.integers(2, 10))
def test_simulate_ignores_columns_derived_from_random_folds(seed, n_splits):
    rng = np.random.default_rng(seed)
    data = generate_patients(seed)
    fold = pd.Series(rng.integers(n_splits, size=len(data)))
    data = data.assign(fold=fold, constant=1, model_id=fold + 10, site=rng.integers(6, size=len(data)))
    data = data.assign(key=fold * 6 + data.site, part="part" + fold.astype(str), first=data.site.where(fold == 0))
    assert "drawn at random" in simulate(data, pred="a", **ARGUMENTS).reading


def test_simulate_ignores_intact_truth_and_predictions():
    data = generate_patients()
    data = data.assign(y=data.patient, a=data.patient + 1).drop(columns="patient")
    assert "drawn at random" in simulate(data, pred="a", **ARGUMENTS).reading


def test_simulate_inherits_coarsest_nested_column():
    data = generate_patients().rename(columns={"patient": "clinic"})
    data = data.assign(patient=np.arange(len(data)) // 4, visit=np.arange(len(data)) // 2)
    assert_boards_hold_whole_groups(simulate(data, pred="a", **ARGUMENTS), data.clinic)


def test_simulate_ignores_attribute_that_is_intact_by_chance():
    data = generate_patients()
    first, second = data.patient[data.fold == 0].unique()[:2]
    data["income"] = data.patient.replace(second, first)
    assert_boards_hold_whole_groups(simulate(data, pred="a", **ARGUMENTS), data.patient)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"mix": ("side", {0: 0.8, 1: 0.2})}, "varies within"),
        ({"public": 4, "private": 400}, "more than a board of 4 rows"),
    ],
)
def test_simulate_falls_back_if_inherited_groups_are_unusable(options, reason):
    data = generate_patients().assign(side=np.arange(800) % 2)
    result = simulate(data, pred="a", **ARGUMENTS, **options)
    expected = simulate(data, pred="a", group=False, **ARGUMENTS, **options)
    np.testing.assert_array_equal(result.raw_scores, expected.raw_scores)
    assert result.rough
    assert reason in result.problems[0]


def test_simulate_falls_back_if_function_depends_on_group_values():
    def compute_weighted_error(y_true, y_pred):
        return np.average(np.abs(y_true[:, 1] - np.ravel(y_pred)), weights=1 + y_true[:, 0] % 7)

    data = generate_patients().assign(person=lambda frame: frame.patient)
    metric = Metric(compute_weighted_error, greater_is_better=False)
    result = simulate(data, truth=["patient", "y"], pred="a", metric=metric, runs=16)
    assert result.rough
    assert "depends on the values of the group column" in result.problems[0]


def test_simulate_raises_errors_unrelated_to_inherited_groups():
    with pytest.raises(InputError, match="'a'"):
        simulate(generate_patients().assign(a=np.inf), pred="a", **ARGUMENTS)


@pytest.mark.parametrize("source", ["frame --group patient", "folds", "with_folds"])
def test_shakeup_inherits_recorded_groups_after_sort_and_filter(shell, source):
    with_folds = generate_patients()
    frame = with_folds.drop(columns="fold")
    subset = frame[frame.patient % 4 > 0].sort_values("y").reset_index(drop=True)
    shell.user_ns.update(frame=frame, with_folds=with_folds, folds=make_folds(frame, group="patient"))
    shell.user_ns["subset"] = subset.drop(columns="patient")
    shell.execute_cell(f"%%folds {source} --oof grouped{CELL}")
    shell.execute_cell(f"%%folds frame --stratify y --oof ungrouped{CELL}")
    shell.execute_cell("blend = (ungrouped + grouped) / 2")
    line = "%shakeup subset --truth y --pred blend --metric mae --runs 64"
    assert_boards_hold_whole_groups(shell.execute_cell(line), subset.patient)
    assert "drawn at random" in shell.execute_cell(f"{line} --group False").reading


@pytest.mark.parametrize("source", ["frame --compose root vowel", "with_folds"])
def test_simulate_inherits_recorded_combinations(shell, source):
    frame = generate_patients()
    patient = frame.pop("patient")
    frame = frame.drop(columns="fold").assign(root=patient // 10, vowel=patient % 10)
    shell.user_ns.update(frame=frame, with_folds=make_folds(frame, compose=["root", "vowel"]).assign())
    shell.execute_cell(f"%%folds {source} --oof oof{CELL}")
    assert_boards_hold_whole_groups(simulate(frame, pred=shell.user_ns["oof"], **ARGUMENTS), patient)


def test_simulate_merges_nested_groups_and_reports_crossed_groups(shell):
    frame = generate_patients().drop(columns="fold")
    frame = frame.assign(clinic=frame.patient // 2, scanner=np.arange(len(frame)) % 125)
    shell.user_ns["frame"] = frame
    for name in ("patient", "clinic", "scanner"):
        shell.execute_cell(f"%%folds frame --group {name} --oof by_{name}{CELL}")
    nested = simulate(frame, pred=[shell.user_ns["by_patient"], shell.user_ns["by_clinic"]], **ARGUMENTS)
    assert_boards_hold_whole_groups(nested, frame.clinic)
    crossed = simulate(frame, pred=[shell.user_ns["by_patient"], shell.user_ns["by_scanner"]], **ARGUMENTS)
    assert_boards_hold_whole_groups(crossed, frame.patient)
    assert (nested.rough, crossed.rough) == (False, True)
    assert "divide those of 'scanner'" in crossed.problems[0]
