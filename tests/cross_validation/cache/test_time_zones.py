"""Cached runs whose times have a time zone."""

import numpy as np
import pandas as pd
import pytest
from dateutil import tz

from nbshake import load_results, make_folds, run_folds, simulate


def predict_feature(train, valid):
    return valid.x


@pytest.mark.parametrize("is_indexed_by_time", [False, True])
@pytest.mark.parametrize("timezone", ["Europe/Berlin", "dateutil/Etc/GMT-1", tz.tzutc(), tz.tzoffset(None, 3600)])
def test_load_results_preserves_instants_and_row_alignment(tmp_path, timezone, is_indexed_by_time):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 2)), columns=["x", "y"])
    data["date"] = pd.date_range("2021-02-01", periods=120, tz=timezone)  # spans a change of UTC offset in Berlin
    if is_indexed_by_time:
        data = data.set_index(data.date.rename("timestamp"))
    folds = make_folds(data, 3, time="date")
    result = run_folds(data, predict_feature, folds=folds, cache_directory=tmp_path)
    (loaded,) = load_results(tmp_path).values()

    shuffled = data.sample(frac=1, random_state=0)
    expected, actual = (
        simulate(shuffled, truth="y", pred={"model": model}, metric="mae", runs=20) for model in (result, loaded)
    )
    assert actual.cv["model"] == pytest.approx((data.y - data.x).iloc[30:].abs().mean())
    assert actual.by_period.index.tolist() == expected.by_period.index.tolist()
    pd.testing.assert_frame_equal(actual.scores, expected.scores)
