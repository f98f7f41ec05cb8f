"""The form, the result, the static output and the Python object agree."""

import threading

import numpy as np
import pytest
from IPython.utils.capture import capture_output

from nbshake import InputError, fit_blend, make_folds, run_folds, score, simulate
from nbshake._widgets import panel as panel_module
from tests.widgets.test_panel import LINE, click_button, get_html


def set_options(panel, **options):
    for name, tokens in options.items():
        panel._set_option(name, tokens.split())


def open_form(shell, name, line):
    shell.user_ns[name] = shell.execute_cell(line)
    return shell.user_ns[name]


def display_variable(shell, name):
    with capture_output() as captured:
        shell.run_cell(name)
    return captured.outputs


@pytest.fixture
def release_worker(monkeypatch):
    """Block every computation of a form until the returned function is called."""
    released = threading.Event()
    execute_command = panel_module.execute_command
    monkeypatch.setattr(panel_module, "execute_command", lambda *args: released.wait() and execute_command(*args))
    yield released.set
    released.set()


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_write_stores_folds_of_pending_settings(shell, train, release_worker, is_cancelled):
    panel = shell.execute_cell("%folds train --stratify y").panel()
    set_options(panel, group="user", n_splits="3")
    if is_cancelled:
        click_button(panel, "Cancel")
    click_button(panel, "Write to the frame")
    release_worker()
    panel.wait()
    assert train.fold.equals(make_folds(train, 3, stratify="y", group="user").fold)
    assert train.groupby("user").fold.nunique().max() == 1
    assert "Written to" in get_html(panel)
    set_options(panel, n_splits="1")
    assert "Written to" not in get_html(panel)


@pytest.mark.parametrize("options", [{"n_splits": "1"}, {"repeats": "2"}, {"group": "missing"}])
def test_write_refuses_settings_without_fold_column(shell, train, options):
    panel = shell.execute_cell("%folds train --stratify y").panel()
    set_options(panel, **options)
    panel.wait()
    click_button(panel, "Write to the frame")
    panel.wait()
    assert "fold" not in train
    assert "Written to" not in get_html(panel)


def test_write_is_superseded_by_later_change(shell, train, release_worker):
    panel = shell.execute_cell("%folds train --stratify y").panel()
    click_button(panel, "Write to the frame")
    set_options(panel, group="user")
    release_worker()
    panel.wait()
    assert "fold" not in train


def test_write_is_hidden_and_refused_on_leak(shell, train):
    train["old"] = np.arange(len(train)) % 3
    panel = shell.execute_cell("%folds train --audit old --group user").panel()
    assert panel._write_row.layout.display == "none"
    click_button(panel, "Write to the frame")
    panel.wait()
    assert "fold" not in train
    assert "not written" in get_html(panel)


@pytest.mark.parametrize("change", ["oof = train.c.to_numpy()", "oof[:] = train.c"])
def test_sampling_comparison_uses_same_data_on_both_sides(shell, train, change):
    shell.user_ns["oof"] = train.a.to_numpy(copy=True)
    panel = shell.execute_cell("%shakeup train --truth y --pred oof --metric auc --runs 50").panel()
    shell.execute_cell(change)
    panel._tab_selector.value = "Random or stratified"
    expected = score(train, truth="y", pred="c", metric="auc").item()
    assert panel.wait().cv.item() == panel._comparison_result.cv.item() == pytest.approx(expected)
    assert "The data has changed" in get_html(panel)


def test_sampling_comparison_keeps_result_of_unchanged_data(shell):
    result = shell.execute_cell(LINE)
    panel = result.panel()
    panel._tab_selector.value = "Random or stratified"
    assert panel.wait() is result
    assert panel._comparison_result is not None


def test_form_forwards_attributes_of_current_result(shell, train):
    shake = open_form(shell, "shake", "%shakeup train")
    set_options(shake, metric="logloss", runs="30")
    expected = simulate(train, truth="y", pred=["a", "b", "c"], metric="logloss", group="user", runs=30)
    assert shake.summary().equals(expected.summary())
    assert "pick" in dir(shake)
    assert shake.panel() is shake


def test_form_with_error_refuses_use_and_keeps_result(shell):
    folds = open_form(shell, "f", "%folds train")
    result = folds.wait()
    set_options(folds, n_splits="1")
    with pytest.raises(InputError, match="no result for its current settings"):
        folds.split()
    with pytest.raises(InputError, match="'f' cannot be used"):
        shell.execute_cell("%%folds f --oof oof\nvalid.a")
    assert folds.result is folds.wait() is result
    assert "previous settings" in get_html(folds)
    assert not hasattr(folds, "shape")
    set_options(folds, n_splits="4")
    assert folds.get_n_splits() == 4
    assert "previous settings" not in get_html(folds)


def test_folds_form_supplies_current_folds_to_cell_and_function(shell, train):
    folds = open_form(shell, "f", "%folds train")
    set_options(folds, n_splits="3")
    shell.execute_cell("%%folds f --oof oof\nnp.full(len(valid), float(fold))")
    assert shell.user_ns["oof"].tolist() == make_folds(train, 3, stratify="y", group="user").fold.tolist()
    assert len(run_folds(train, lambda _, valid: valid.a, folds=folds).scores) == 3


def test_blend_form_is_model_in_magics_and_functions(shell, train):
    blend = open_form(shell, "blend", "%blend train")
    shake = shell.execute_cell("%shakeup train --truth y --pred a blend --metric auc --runs 20")
    options = {"truth": "y", "metric": "auc"}
    pred = {"a": "a", "blend": blend}
    unwrapped_pred = {"a": "a", "blend": blend.result}
    expected = simulate(train, pred=unwrapped_pred, runs=20, **options).summary()
    assert shake.summary().equals(expected)
    assert simulate(train, pred=pred, runs=20, **options).summary().equals(expected)
    assert score(train, pred=blend, **options).equals(score(train, pred=blend.result, **options))
    assert fit_blend(train, pred=pred, **options).score == fit_blend(train, pred=unwrapped_pred, **options).score
    assert "blend" in shell.execute_cell("%shakeup train").models
    assert shell.execute_cell("%blend train").weights.index.tolist() == ["a", "b", "c"]
    set_options(blend, pred="a blend")
    blend.wait()
    assert "same form" in get_html(blend)


def test_panel_method_returns_displayed_panel_until_closed(shell):
    shake = shell.user_ns["shake"] = shell.execute_cell(LINE)
    outputs = display_variable(shell, "shake")
    panel = shake.panel()
    assert panel.model_id == outputs[1].data["application/vnd.jupyter.widget-view+json"]["model_id"]
    set_options(panel, runs="20")
    assert panel.wait().panel() is shake.panel() is panel
    panel.close()
    assert shake.panel().result is shake
