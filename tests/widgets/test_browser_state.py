"""In JupyterLab, the form, the result, the saved output and the Python object agree."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.forms import enter_text
from tests.support.jupyterlab import assert_no_errors_or_overflow


def test_write_follows_form_and_cell_uses_form_result(run_notebook):
    notebook = run_notebook("f = %folds train\nf", bqplot=False)
    page = notebook.page
    write_button = page.get_by_role("button", name="Write to the frame")
    expect(write_button).to_be_visible()
    sections = (".nbshake b", ".nbshake table", ".nbshake img", ".nbshake-n_splits")
    offsets = [page.locator(f"{selector}:visible").first.bounding_box()["y"] for selector in sections]
    assert offsets == sorted(offsets)

    enter_text(page.locator(".nbshake-n_splits"), "1")
    expect(page.locator(".nbshake")).to_contain_text("previous settings")
    write_button.click()
    notebook.wait_until_idle()
    assert notebook.evaluate("f.wait() and 'fold' in train") is False

    enter_text(page.locator(".nbshake-n_splits"), "3")
    write_button.click()
    expect(page.locator(".nbshake")).to_contain_text("Written to 'fold'")
    assert notebook.evaluate("[train.fold.nunique(), train.fold.equals(f.fold)]") == [3, True]
    run_cell = "get_ipython().run_cell_magic('folds', 'f --oof oof', 'np.full(len(valid), float(fold))')"
    assert notebook.evaluate(f"{run_cell} or oof.tolist() == train.fold.tolist()")
    assert_no_errors_or_overflow(page)


def test_displayed_panel_is_returned_and_compares_same_data(run_notebook):
    notebook = run_notebook(
        "oof = train.a.to_numpy()\nshake = %shakeup train --truth target --pred oof --metric auc --runs 200\nshake"
    )
    page = notebook.page
    page.wait_for_selector(".nbshake-chart-public .selector")
    notebook.drag(".nbshake-chart-public", 0.6, 0.9)
    selected_count = notebook.evaluate("len(shake.panel().selection)")
    assert 0 < selected_count < 200
    expect(page.locator(".nbshake-caption").first).to_contain_text(f"{selected_count} of 200 runs")

    notebook.evaluate("globals().update(oof=-oof)")
    page.get_by_role("button", name="Random or stratified").click()
    expect(page.locator(".nbshake")).to_contain_text("The data has changed")
    expected = 1 - notebook.evaluate("shake.cv.item()")
    scores = notebook.evaluate("[shake.panel().cv.item(), shake.panel()._comparison_result.cv.item()]")
    assert scores == pytest.approx([expected, expected])
    assert_no_errors_or_overflow(page)


def test_reload_reports_unsaved_result_and_restart_shows_static_output(run_notebook):
    notebook = run_notebook(
        "shake = %shakeup train --truth target --pred a --metric auc --runs 50\nshake",
        "f = %folds train\nf",
    )
    page = notebook.page
    panel = page.locator(".nbshake").first
    notice = panel.get_by_text("run the cell again")
    static_images = page.locator("img[alt^=Charts]:visible")
    panel.locator(".nbshake-metric select").select_option("gini")
    expect(panel.locator(".nbshake-line")).to_contain_text("gini")
    expect(page.locator("img[alt^=Charts]")).to_have_count(2)
    expect(notice).to_be_hidden()

    notebook.save_and_reload()
    expect(panel.locator(".nbshake-line")).to_contain_text("gini")
    expect(notice).to_be_hidden()
    panel.locator(".nbshake-metric select").select_option("rmse")
    expect(notice).to_be_visible()
    expect(static_images).to_have_count(0)
    assert_no_errors_or_overflow(page)

    notebook.restart_kernel()
    expect(static_images).to_have_count(2)
    expect(page.locator(".nbshake:visible")).to_have_count(0)
    assert_no_errors_or_overflow(page)

    notebook.save_and_reload()
    expect(static_images).to_have_count(2)
    expect(page.locator(".jp-Notebook")).to_contain_text(re.compile("model not found"))  # in a hidden output
    notebook.wait_for_widgets()
    assert_no_errors_or_overflow(page)
