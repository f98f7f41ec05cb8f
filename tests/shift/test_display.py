import pickle

import numpy as np
import pandas as pd
import pytest

import nbshake
from nbshake._reporting.shift_view import ShiftView


def make_frame(seed, offset=0.0, row_count=600):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"age": rng.normal(50 + 8 * offset, 10, row_count), "y": rng.normal(size=row_count)})
    frame["site"] = rng.choice(["a", "b", "<b>$new$"], row_count, p=[0.5, 0.5 - 0.05 * offset, 0.05 * offset])
    frame["visit"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=row_count), "D")
    frame["dose"] = np.where(rng.random(row_count) < 0.1 + 0.1 * offset, np.nan, rng.exponential(size=row_count))
    frame["young"] = frame.y + (frame.age / 50) ** 3
    frame["old"] = frame.y + 1.25
    return frame


@pytest.fixture(scope="module")
def frames():
    return make_frame(0), make_frame(1, 1.0).drop(columns=["y", "young", "old"])


@pytest.fixture(scope="module")
def shift(frames):
    return nbshake.measure_shift(*frames)


def test_report_names_feature_unseen_category_and_effective_rows(shift):
    text = repr(shift)
    assert text.startswith("The test set differs from the training set, most in 'age'")
    assert "'site' has 1 value only in the test set" in text
    assert "of its rows: '<b>$new$'." in text
    assert f"In effect {shift.weights.sum() ** 2 / (shift.weights**2).sum():.0f} of 600" in text
    assert "stays invisible" in text
    assert "<b>$new$" not in shift._repr_html_()


def test_report_states_absence_of_shift():
    assert repr(nbshake.measure_shift(make_frame(0), make_frame(1))).startswith("No shift was found")


def test_histogram_heights_match_numpy(frames, shift):
    layer = ShiftView(shift).build_view_state({}).chart_rows[0][0].layers[0]
    edges = layer.x[0, ::2]
    for heights, frame in zip(layer.y, frames, strict=True):
        assert heights[1:-1:2] == pytest.approx(np.histogram(frame.age.clip(edges[0], edges[-1]), edges)[0] / 600)


def test_plot_and_panel_show_each_feature(shift):
    assert [axes.get_title("left") for axes in shift.plot().axes] == list(shift.features.index)
    for result in (shift, pickle.loads(pickle.dumps(shift))):
        panel = result.panel()
        assert panel.form is None
        assert len(panel.selection) == 600
        panel.close()


def test_shakeup_magic_accepts_frame_and_shift(shell, frames, shift):
    shell.user_ns.update(rows=frames[0], later=frames[1], measured=shift)
    line = "%shakeup rows --truth y --pred young old --metric mae --runs 40 --shift "
    results = [shell.execute_cell(line + name) for name in ("later", "measured")]
    expected = np.average((frames[0].young - frames[0].y).abs(), weights=shift.weights)
    assert [result.reweighted_cv["young"] for result in results] == pytest.approx([expected] * 2)
    panel = results[0].panel()
    control = next(control for option, control in panel.form._controls.items() if option.name == "shift")
    assert control.value == "later"
    assert {"later", "measured"} <= set(control.options)
    panel.close()


def test_shakeup_report_names_gaining_and_losing_models():
    data = pd.DataFrame({"y": 0.0, "site": ["a", "b"] * 100, "first": [1.0, 3.0] * 100, "second": [3.0, 2.0] * 100})
    result = nbshake.simulate(
        data, truth="y", pred=["first", "second"], metric="mae", mix=("site", {"b": 0.9}), runs=40
    )
    assert result.reweighted_cv.tolist() == pytest.approx([2.8, 2.1])
    text = repr(result)
    assert "Reweighted CV" in text
    assert "second gains 0.6" in text
    assert "first loses 0.6" in text
    assert "The best CV passes from first to second." in text
