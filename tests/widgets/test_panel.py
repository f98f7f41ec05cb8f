"""The panel from Python, with no browser."""

import gc
import threading

import ipywidgets as widgets
import numpy as np
import pytest
from IPython.utils.capture import capture_output

from nbshake import InputError, Metric, make_folds, simulate
from nbshake._progress import PROGRESS_REPORTER, CancelledError
from nbshake._widgets.panel import Panel

LINE = "%shakeup train --truth y --pred a b --metric auc --runs 100"


def find_widgets(root, widget_type):
    matches = [root] if isinstance(root, widget_type) else []
    return matches + [widget for child in getattr(root, "children", []) for widget in find_widgets(child, widget_type)]


def get_html(panel):
    return " ".join(widget.value for widget in find_widgets(panel, widgets.HTML))


def click_button(panel, name):
    next(button for button in find_widgets(panel, widgets.Button) if button.description == name).click()


def find_control(panel, name):
    return next(widget for widget in find_widgets(panel, widgets.DOMWidget) if f"nbshake-{name}" in widget._dom_classes)


def find_score_input(panel, model):
    return panel._score_table._rows[model].score_input


def test_form_infers_options_and_line_reproduces_result(shell, train):
    shell.user_ns.update(oof=train.a.to_numpy(), oof_short=train.a.to_numpy()[1:])
    train["noise"] = np.random.default_rng(1).random(300)
    panel = shell.execute_cell("%shakeup train")
    assert panel.wait().models == ["a", "b", "c", "oof"]
    assert panel.line == "%shakeup train --truth y --pred a b c oof --metric auc --group user"
    for name, value in {"pred": ("oof", "b"), "stratify": ("(the truth)",), "metric": "logloss", "runs": "50"}.items():
        find_control(panel, name).value = value
    panel.wait()
    find_score_input(panel, "b").value = "0.5"
    assert (panel.wait().runs, panel.result.seen) == (50, {"b": 0.5})
    assert shell.execute_cell(panel.line).summary().equals(panel.result.summary())


def test_panel_shows_error_and_keeps_previous_result(shell):
    result = shell.execute_cell(LINE)
    panel = result.panel()
    find_control(panel, "runs").value = "x"
    assert panel.wait() is result
    assert "Runs takes a number" in get_html(panel)
    assert panel.line == LINE
    find_control(panel, "runs").value = "70"
    assert panel.wait().runs == 70
    assert "Runs takes a number" not in get_html(panel)


@pytest.mark.parametrize("action", ["change", "cancel"])
def test_panel_discards_superseded_result(shell, action):
    started = threading.Event()
    released = threading.Event()

    def blocking_metric(y, p):
        started.set()
        released.wait()
        return (y - p) ** 2

    shell.user_ns["blocking_metric"] = Metric(blocking_metric, rowwise=True)
    panel = shell.execute_cell(LINE).panel()
    find_control(panel, "metric").value = "@blocking_metric"
    started.wait()
    if action == "change":
        find_control(panel, "metric").value = "mae"
    else:
        click_button(panel, "Cancel")
    released.set()
    assert panel.wait().metric == {"change": "mae", "cancel": "auc"}[action]


def test_select_intersects_ranges_and_button_clears_them(shell):
    panel = shell.execute_cell(LINE).panel()
    runs = panel.result.forecasts.query("model == 'a'")
    panel.select(public=(0.9, 1))
    find_control(panel, "slider-gap").value = (-0.02, 0.02)
    expected = runs.query("public >= 0.9 and -0.02 <= gap <= 0.02")["run"].tolist()
    assert panel.selection.tolist() == expected
    assert f"{len(expected)} of 100 runs selected" in get_html(panel)
    click_button(panel, "Clear selection")
    assert len(panel.selection) == 100
    with pytest.raises(InputError, match="public, private, gap"):
        panel.select(pubic=(0, 1))


def test_model_selector_preserves_assigned_colors(shell, train):
    shell.user_ns["many"] = np.random.default_rng(0).random((300, 71))
    panel = shell.execute_cell("%shakeup train --truth y --pred many --metric auc --runs 50").panel()
    initial_colors = dict(panel._view.colors)
    retained_models = list(initial_colors)[1:]
    added_models = [model for model in range(20) if model not in initial_colors][:5]
    find_control(panel, "models").value = (*retained_models, *added_models)
    assert len(set(panel._view.colors.values())) == 8
    assert all(panel._view.colors[model] == initial_colors[model] for model in retained_models)


def test_tabs_compare_sampling_and_list_labels(shell, train):
    train["tags"] = ["u,v", "v", "w"] * 100
    panel = shell.execute_cell("%shakeup train --truth tags --pred a:c --metric logloss --runs 50").panel()
    find_control(panel, "tab").value = "Random or stratified"
    panel.wait()
    stratified = shell.execute_cell(f"{panel.line} --stratify").summary().gap_sd.item()
    assert float(panel._secondary_charts.view_state.table["Stratified boards"].item()) == pytest.approx(
        stratified, rel=0.05
    )
    find_control(panel, "tab").value = "Labels"
    assert sorted(panel._secondary_charts.view_state.chart_rows[1][0].y.ticks.values()) == [
        "u (100)",
        "v (200)",
        "w (100)",
    ]


def test_line_reproduces_function_call(shell, train):
    shell.user_ns["oof"] = oof = train.a.to_numpy()
    result = simulate(train, truth="y", pred={"oof": oof}, metric="auc", stratify=True, mix=("y", {1: 0.2}), runs=9)
    assert shell.execute_cell(result.panel().line).scores.equals(result.scores)
    panel = make_folds(train.copy(), 3, stratify=train.y.to_numpy()).panel()
    assert panel.line == "%folds data -k 3 --stratify @stratify  # first define stratify, data"
    find_control(panel, "n_splits").value = "4"
    assert panel.wait().get_n_splits() == 4


def test_folds_panel_selects_rereads_and_confirms_overwrite(shell, train):
    panel = shell.execute_cell("%folds train")
    fold = panel.wait().fold
    find_control(panel, "fold").value = 2
    assert panel.selection.tolist() == np.flatnonzero(fold == 2).tolist()
    train["fold"] = -1
    click_button(panel, "Write to the frame")
    panel.wait()
    assert (train.fold == -1).all()
    click_button(panel, "Overwrite")
    panel.wait()
    assert train.fold.equals(fold)
    assert panel.line == "%folds train --stratify y --group user --to fold"
    find_control(panel, "seed").value = "1"
    assert not panel.wait().fold.equals(fold)
    assert train.fold.equals(fold)
    shell.user_ns["train"] = train[:100]
    click_button(panel, "Reread the data")
    assert len(panel.wait().fold) == 100


@pytest.mark.parametrize("is_batch", [False, True])
def test_display_emits_static_output_first_and_no_widget_in_batch(shell, monkeypatch, is_batch):
    monkeypatch.setenv("KAGGLE_KERNEL_RUN_TYPE", "Batch" if is_batch else "Interactive")
    for line in (LINE, "%folds train"):
        with capture_output() as captured:
            shell.run_cell(line)
        has_html = ["text/html" in output.data for output in captured.outputs if not output.update]
        assert has_html == ([True] if is_batch else [True, False])


def test_repeated_execution_leaks_no_widgets_or_threads(shell):
    def count_widgets_and_threads():
        gc.collect()
        return sum(isinstance(widget, widgets.Widget) for widget in gc.get_objects()), threading.active_count()

    counts = []
    for _ in range(2):
        for _ in range(4):
            with capture_output():
                shell.run_cell(LINE)
                shell.run_cell("panel = %folds train\npanel.wait(), panel._enable_bqplot();")
        counts.append(count_widgets_and_threads())
    assert counts[1] <= counts[0]


def test_worker_shows_progress_and_raises_after_cancellation(shell):
    panel = shell.execute_cell(LINE).panel()
    observations = []

    def report_progress():
        with PROGRESS_REPORTER.get().track_progress(10, "run") as update_progress:
            update_progress(5)
            observations.append(find_widgets(panel, widgets.FloatProgress)[0].value)
            click_button(panel, "Cancel")
            try:
                update_progress(1)
            except CancelledError:
                observations.append("cancelled")

    panel._worker.submit(report_progress, observations.append)
    panel.wait()
    assert observations == [0.5, "cancelled"]


def test_base_panel_renders_registered_view(train):
    folds = make_folds(train)
    panel = Panel(None, {}, folds)
    panel.select(folds=(0.5, 1.5))
    assert panel.selection.tolist() == np.flatnonzero(folds.fold == 1).tolist()
    panel.close()
