"""`measure_shift` on frames that differ in representation, or in rare categories."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

from nbshake import measure_shift

ROW_COUNT = 400


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def frames(rng):
    return [pd.DataFrame({"x": rng.normal(size=ROW_COUNT)}) for _ in range(2)]


@pytest.mark.parametrize("dtype", ["float16", "float32", "Float32"])
def test_measure_shift_compares_floats_at_the_lower_precision(frames, rng, dtype):
    train_values, test_values = rng.integers(5, size=(2, ROW_COUNT)) * 0.1 + 0.3
    shift = measure_shift(frames[0].assign(z=train_values).astype({"z": dtype}), frames[1].assign(z=test_values))
    assert not shift.is_shifted
    assert shift.features["z"] == pytest.approx(ks_2samp(train_values, test_values).statistic)


@pytest.mark.parametrize("time_zone", ["UTC", "Asia/Tokyo"])
def test_measure_shift_compares_aware_and_naive_dates_by_local_time(frames, rng, time_zone):
    days = rng.integers(30, size=(2, ROW_COUNT))
    train_dates, test_dates = (pd.to_datetime(values, unit="D") for values in days)
    shift = measure_shift(frames[0].assign(z=train_dates.tz_localize(time_zone)), frames[1].assign(z=test_dates))
    assert shift.features["z"] == pytest.approx(ks_2samp(*days).statistic)


def test_measure_shift_excludes_file_names_with_spaces(frames):
    for frame, directory in zip(frames, ["train images", "test images"], strict=True):
        frame["path"] = [f"{directory}/{index}.JPG" for index in range(ROW_COUNT)]
    assert list(measure_shift(*frames).left_out) == ["path"]


@pytest.mark.parametrize("placeholder", [0.5, -1])
def test_measure_shift_excludes_a_placeholder_target(frames, placeholder):
    shift = measure_shift(frames[0].assign(fraud=np.arange(ROW_COUNT) % 2), frames[1].assign(fraud=placeholder))
    assert list(shift.left_out) == ["fraud"]


def test_measure_shift_reports_a_constant_test_value_that_training_rows_have(frames):
    shift = measure_shift(frames[0].assign(promotion=np.arange(ROW_COUNT) % 2), frames[1].assign(promotion=0))
    assert shift.is_shifted
    assert any("single value in 'promotion'" in problem for problem in shift.problems)


@pytest.mark.parametrize(("offset", "expected"), [(0, False), (40, True)])
def test_measure_shift_detects_a_shift_in_rare_categories(frames, rng, offset, expected):
    for frame, first_code in zip(frames, [0, offset], strict=True):
        frame["city"] = [f"c{code}" for code in first_code + rng.integers(80, size=ROW_COUNT)]
    assert measure_shift(*frames).is_shifted == expected


@pytest.mark.parametrize(("offset", "expected"), [(0, False), (1.5, True)])
def test_measure_shift_holds_out_duplicated_rows_together(frames, offset, expected):
    train, test = (pd.concat([frame[:100]] * 6) for frame in frames)
    assert measure_shift(train, test + offset).is_shifted == expected


def test_measure_shift_finds_the_group_in_the_index(frames, rng):
    patients = np.arange(ROW_COUNT) // 10
    train, test = (
        frame.assign(patient_id=patients + offset, age=rng.normal(size=40)[patients])
        for frame, offset in zip(frames, [0, 40], strict=True)
    )
    expected_auc = measure_shift(train, test, group="patient_id").auc
    assert measure_shift(train.set_index("patient_id"), test.set_index("patient_id")).auc == expected_auc
