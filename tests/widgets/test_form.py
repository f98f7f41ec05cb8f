"""Forms and their controls from Python, with no browser."""

import ipywidgets as widgets
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbshake._commands.registry import SPECIFICATIONS
from nbshake._widgets.checklist import Checklist
from nbshake._widgets.field_message import translate_error
from nbshake._widgets.widget_factory import WidgetFactory
from tests.widgets.test_panel import LINE, find_control, find_score_input, find_widgets, get_html


def list_items(checklist):
    checklist.children[0].value = True
    return {item.description: item for item in find_widgets(checklist.children[1], widgets.ToggleButton)}


def get_field_html(panel, name):
    return get_html(find_control(panel, f"field-{name}"))


@given(st.lists(st.sampled_from("abcde")), st.sampled_from([None, 1, 3]))
def test_checklist_value_matches_checked_items_in_option_order(clicks, max_count):
    factory = WidgetFactory()
    checklist = factory.register_widget(Checklist(factory, max_count))
    checklist.set_options({key: key for key in "abcde"})
    expected = set()
    for key in clicks:
        item = list_items(checklist)[key]
        assert item.disabled == (len(expected) == 3 == max_count and key not in expected)
        if not item.disabled:
            item.value = not item.value
            expected = {key} - expected if max_count == 1 else expected ^ {key}
        assert checklist.value == tuple(sorted(expected))
        assert {key for key, item in list_items(checklist).items() if item.value} == expected
    factory.close()


def test_checklist_keeps_typed_order_and_makes_truth_choice_exclusive(shell):
    panel = shell.execute_cell("%shakeup train --truth y --pred c a --metric auc --runs 20 --stratify").panel()
    list_items(find_control(panel, "pred"))["b"].value = True
    list_items(find_control(panel, "stratify"))["y"].value = True
    assert panel.wait().models == ["c", "a", "b"]
    assert find_control(panel, "stratify").value == ("y",)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("n_splits must be an integer, 2 or more, not 1.", "Folds must be an integer, 2 or more, not 1."),
        ("-k takes a number, not '--seed n_splits'.", "Folds takes a number, not '--seed n_splits'."),
        ("n_splits=500 is more than one group.", "Folds = 500 is more than one group."),
        ("Without --time, --gap would be ignored. Add --time COL.", "Without Time, Gap would be ignored. Add Time."),
        ("Pass read_csv(path, sep=';') or --on COL.", "Pass read_csv(path, sep=';') or --on COL."),
    ],
)
def test_translate_error_replaces_flags_and_keeps_values_and_code(message, expected):
    options = [option for row in SPECIFICATIONS["%folds"].form_rows for option in row]
    assert translate_error(message, options)[0] == expected


def test_error_stays_at_its_control_after_another_edit(shell):
    panel = shell.execute_cell("%folds train --stratify y").panel()
    for name, value in {"n_splits": "1", "group": ("user",)}.items():
        find_control(panel, name).value = value
        panel.wait()
        assert "Folds must be an integer" in get_field_html(panel, "n_splits")
        assert "nbshake-error" not in get_field_html(panel, "group")


def test_form_omits_and_restores_inapplicable_options(shell, train):
    train["fold"] = np.arange(300) % 3
    train["date"] = pd.date_range("2024", periods=300)
    panel = shell.execute_cell("%folds train -k 4 --time date --gap 2").panel()
    for name, value, expected in [
        ("time", (), "-k 4"),
        ("audit", ("fold",), "--audit fold"),
        ("audit", (), "-k 4"),
        ("time", ("date",), "-k 4 --time date --gap 2"),
    ]:
        find_control(panel, name).value = value
        panel.wait()
        assert panel.line == f"%folds train {expected}"


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("metric", "logloss", {}),
        ("method", "partition", {}),
        ("weight", ("c",), {}),
        ("pred", ("a", "c"), {"a": 0.9}),
        ("pred", ("a", "b", "c"), {"a": 0.9, "b": 0.85}),
        ("seed", "3", {"a": 0.9, "b": 0.85}),
    ],
)
@pytest.mark.parametrize("scores", ["a=0.9 b=0.85", "scores"])
def test_edit_clears_only_stale_public_scores(shell, name, value, expected, scores):
    shell.user_ns["scores"] = {"a": 0.9, "b": 0.85}
    panel = shell.execute_cell(f"{LINE} --seen {scores}").panel()
    assert find_score_input(panel, "b").value == "0.85"
    find_control(panel, name).value = value
    assert panel.wait().seen == expected
    assert ("Cleared the public scores" in get_field_html(panel, name)) == (len(expected) < 2)
    assert find_score_input(panel, "a").value == ("0.9" if expected else "")


def test_invalid_public_score_stays_visible_with_its_error(shell):
    panel = shell.execute_cell(LINE).panel()
    for model, text in {"a": "x", "b": "0.85"}.items():
        find_score_input(panel, model).value = text
        panel.wait()
        assert "Public score takes a number" in get_html(panel._score_table._rows["a"].widget)
    assert find_score_input(panel, "a").value == "x"
    find_score_input(panel, "a").value = ""
    assert panel.wait().seen == {"b": 0.85}
    assert "takes a number" not in get_html(panel)
