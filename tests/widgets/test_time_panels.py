"""The magics, forms and panels with `time`."""

import numpy as np
import pytest

from nbshake import InputError, simulate
from tests.support.panels import MODELS, generate_daily_losses
from tests.widgets.test_panel import find_control, get_html

LINE = "%shakeup daily --truth y --pred a b c --metric mae --runs 50"


@pytest.fixture
def daily(shell):
    shell.user_ns["daily"] = generate_daily_losses(np.random.default_rng(0), 0.5, 120)
    return shell.user_ns["daily"]


def test_shakeup_magic_with_durations_matches_simulate(shell, daily):
    result = shell.execute_cell(f"{LINE} --time date --public 10D --private 3W")
    expected = simulate(daily, truth="y", pred=MODELS, metric="mae", runs=50, time="date", public="10D", private="3W")
    assert result.sizes == (40, 84)
    assert result.summary().equals(expected.summary())
    assert shell.execute_cell(expected.panel().line).summary().equals(expected.summary())


def test_shakeup_magic_rejects_duration_without_time(shell, daily):
    with pytest.raises(InputError, match="needs time"):
        simulate(daily, truth="y", pred="a", metric="mae", time=False, public="10D", private="20D")
    assert shell.execute_cell(f"{LINE} --time False --public 1e2 --private 200").by_period is None


def test_shakeup_form_accepts_time_and_durations(shell, daily):
    panel = shell.execute_cell(f"{LINE} --public 40 --private 80").panel()
    for name, value in {"time": ("date",), "private": " 30D"}.items():
        find_control(panel, name).value = value
    assert panel.wait().sizes == (40, 120)
    assert find_control(panel, "tab").options == ("Runs",)


@pytest.mark.parametrize("magic", ["%shakeup", "%folds"])
@pytest.mark.parametrize("convert", [lambda dates: dates, lambda dates: dates.dt.date, lambda dates: dates.astype(str)])
def test_bare_form_proposes_date_column_without_long_groups(shell, daily, magic, convert):
    daily.insert(0, "birth_date", daily.date)
    daily["date"] = convert(daily.date)
    daily["user"] = np.arange(len(daily)) % 4
    daily["y"] = daily.a + daily.b
    daily["oof"] = daily.y + daily.c - 10
    panel = shell.execute_cell(f"{magic} daily")
    assert panel.wait() is not None
    assert "--time date" in panel.line
    assert "--group" not in panel.line


def test_folds_panel_of_time_splits_has_no_write_button_and_selects_validation_rows(shell, daily):
    panel = shell.execute_cell("%folds daily --time date --gap 3D").panel()
    assert panel._write_row.layout.display == "none"
    assert "%%folds folds" in get_html(panel)
    find_control(panel, "fold").value = 1
    assert panel.selection.tolist() == list(panel.result.split())[1][1].tolist()
