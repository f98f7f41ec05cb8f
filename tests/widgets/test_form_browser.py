"""The forms in JupyterLab, driven through Chromium. The tests share one notebook, with a panel for each."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.forms import enter_text, select_items

LONG_NAME = "efficientnet_b7_noisy_student_with_pseudo_labels"
SETUP = f"""%load_ext nbshake
import numpy as np, pandas as pd
rng = np.random.default_rng(0)
train = pd.DataFrame({{"target": rng.integers(2, size=300), "old": np.arange(300) % 3}})
for name in [*(f"m{{index}}" for index in range(9)), "{LONG_NAME}"]:
    train[name] = 1 / (1 + np.exp(rng.normal(size=300) - train.target * (2 if len(name) == 2 else 1)))
wide = pd.DataFrame(rng.integers(2, size=(100, 1100))).add_prefix("tag_")
"""
SHAKEUP_LINE = f"%shakeup train --truth target --pred m0:{LONG_NAME} --metric auc --runs 50"


@pytest.fixture(scope="module")
def notebook(servers):
    server = servers[False]
    notebook = server.open_notebook(server.write_notebook(SETUP, ""), width=1366).run_all_cells()
    yield notebook
    notebook.close()


def open_panel(notebook, line):
    notebook.page.evaluate(
        """(line) => {
          const content = jupyterapp.shell.currentWidget.content;
          content.activeCellIndex = 1;
          content.activeCell.model.sharedModel.setSource(line);
        }""",
        line,
    )
    notebook.execute_command("notebook:run-cell")
    panel = notebook.page.locator(".nbshake")
    expect(panel.locator(".nbshake-line")).to_have_text(line)
    return panel


def assert_no_error_text(panel):
    expect(panel.locator(".nbshake-error, .nbshake-invalid")).to_have_count(0)
    assert not re.search("Error|not found|Traceback|see the message", panel.inner_text())
    assert panel.evaluate("panel => panel.scrollWidth <= panel.clientWidth + 1")


def test_checklist_searches_1100_columns_and_counts_range(notebook):
    panel = open_panel(notebook, "%folds wide --stratify tag_0")
    checklist = panel.locator(".nbshake-stratify")
    checklist.locator(".nbshake-summary").click()
    expect(checklist.locator(".nbshake-item")).to_have_count(30)
    checklist.locator("input").fill("1099")
    expect(checklist.locator(".nbshake-item")).to_have_text(["tag_1099"])
    checklist.locator(".nbshake-item").click()
    expect(panel.locator(".nbshake-line")).to_contain_text("--stratify tag_0 tag_1099")
    checklist.locator("input").fill("tag_1:tag_1098")
    checklist.get_by_role("button", name="Select all 1,098").click()
    expect(checklist.locator(".nbshake-summary")).to_have_text("1,100 selected: tag_0 … tag_1099")
    expect(panel.locator(".nbshake-line")).to_contain_text("--stratify tag_0:tag_1099")
    assert_no_error_text(panel)


def test_error_appears_at_control_and_audit_works_after_engine_change(notebook):
    panel = open_panel(notebook, "%folds train --stratify target")
    line = panel.locator(".nbshake-line")
    enter_text(panel.locator(".nbshake-n_splits"), "1")
    expect(panel.locator(".nbshake-field-n_splits .nbshake-error")).to_contain_text("Folds must be an integer")
    enter_text(panel.locator(".nbshake-n_splits"), "4")
    expect(panel.locator(".nbshake-engine")).to_be_hidden()
    panel.get_by_role("button", name="More options").click()
    panel.locator(".nbshake-engine select").select_option("iterstrat")
    expect(line).to_contain_text("--engine iterstrat")
    panel.locator(".nbshake-engine select").select_option("balanced")
    expect(line).to_have_text("%folds train -k 4 --stratify target")
    select_items(panel, "audit", "old")
    expect(line).to_have_text("%folds train --stratify target --audit old")
    assert_no_error_text(panel)


def test_public_size_before_private_size_is_no_error(notebook):
    panel = open_panel(notebook, SHAKEUP_LINE)
    enter_text(panel.locator(".nbshake-public"), "500")
    expect(panel.locator(".nbshake-field-private")).to_contain_text("Enter the private size too")
    assert_no_error_text(panel)
    enter_text(panel.locator(".nbshake-private"), "700")
    expect(panel.locator(".nbshake-line")).to_contain_text("--public 500 --private 700")
    expect(panel).not_to_contain_text("Enter the private size")
    assert_no_error_text(panel)


@pytest.mark.parametrize(("name", "value"), [("metric", "logloss"), ("method", "partition"), ("pred", "m0")])
def test_public_score_of_any_model_is_cleared_by_edit(notebook, name, value):
    panel = open_panel(notebook, f"{SHAKEUP_LINE} --seed {len(value)}")
    line = panel.locator(".nbshake-line")
    panel.locator(".nbshake-score-search input").fill("noisy")
    expect(panel.locator(".nbshake-score")).to_have_text([re.compile(LONG_NAME)])
    enter_text(panel.locator(".nbshake-score"), "0.76")
    expect(line).to_contain_text(f"--seen {LONG_NAME}=0.76")
    panel.get_by_role("button", name="More options").click()
    if name == "pred":
        panel.locator(".nbshake-pred .nbshake-summary").click()
        panel.locator(".nbshake-pred .nbshake-item", has_text=LONG_NAME).click()
    else:
        panel.locator(f".nbshake-{name} select").select_option(value)
    expect(panel.locator(f".nbshake-field-{name}")).to_contain_text("Cleared the public scores")
    expect(line).not_to_contain_text("--seen")
    assert_no_error_text(panel)


def test_blend_form_recomputes_after_model_and_metric_change(notebook):
    panel = open_panel(notebook, "%blend train --truth target --pred m0 m2 --metric auc")
    select_items(panel, "pred", "m3", "m5")
    panel.locator(".nbshake-metric select").select_option("logloss")
    expect(panel.locator(".nbshake-line")).to_have_text("%blend train --truth target --pred m3 m5 --metric logloss")
    expected_score = notebook.evaluate(
        "__import__('nbshake').fit_blend(train, truth='target', pred=['m3', 'm5'], metric='logloss').score"
    )
    expect(panel).to_contain_text(f"Expect logloss {expected_score:.4f} on new rows")
    assert_no_error_text(panel)


def test_write_button_is_hidden_while_folds_leak(notebook):
    panel = open_panel(notebook, "%folds train --audit old")
    write_button = panel.get_by_role("button", name="Write to the frame")
    expect(write_button).to_be_visible()
    select_items(panel, "group", "target")
    expect(panel).to_contain_text("the folds LEAK")
    expect(write_button).to_be_hidden()
    select_items(panel, "group")
    expect(panel).to_contain_text("leaks were not checked")
    expect(write_button).to_be_visible()
    assert_no_error_text(panel)
