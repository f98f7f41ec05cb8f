"""Dragging across charts and expanding lists in JupyterLab, in a 700 px window."""

import re

import pytest
from playwright.sync_api import expect

SETUP = """%load_ext nbshake
import numpy as np, pandas as pd
random = np.random.default_rng(0)
train = pd.DataFrame({"target": random.integers(2, size=600), "family": random.integers(150, size=600)})
train["kind"] = [f"kind_{value}" for value in random.integers(120, size=600)]
train["a"] = train.target + random.normal(size=600)
train["b"] = train.target + random.normal(size=600)
tags = pd.DataFrame(random.integers(2, size=(600, 8)), columns=list("stuvwxyz"))
scores = tags + random.normal(size=tags.shape)
"""
_COUNT_OVERLAPPING_TICKS_SCRIPT = """(figures) => figures.flatMap((figure) => {
  const boxes = [...figure.querySelectorAll(".tick text")].map((text) => text.getBoundingClientRect());
  return boxes.filter((box, index) => index && box.y === boxes[index - 1].y && box.left < boxes[index - 1].right);
}).length"""


@pytest.fixture
def notebook(servers, line):
    server = servers[True]
    notebook = server.open_notebook(server.write_notebook(SETUP, line), width=700).run_all_cells()
    yield notebook
    notebook.close()


@pytest.mark.parametrize(
    ("line", "tab", "chart_count"),
    [
        ("%folds train -k 12 --stratify kind --group family", None, 3),
        ("%shakeup train --truth target --pred a b --metric auc --seen b=0.75", None, 3),
        ("%shakeup tags --truth s:z --pred scores --metric auc --runs 100", "Labels", 1),
    ],
)
def test_every_chart_that_caption_names_can_be_dragged(notebook, tab, chart_count):
    page = notebook.page
    caption = page.locator(".nbshake-caption:visible")
    expect(caption).to_contain_text("Drag across")
    if tab:
        page.get_by_role("button", name=tab, exact=True).click()
        expect(caption).to_contain_text("labels")
    initial_caption = caption.inner_text()
    titles = re.findall("“(.*?)”", initial_caption)
    assert len(titles) == chart_count
    for title in titles:
        selector = f".bqplot.figure:visible:has(.mainheading:text-is('{title}'))"
        page.wait_for_selector(f"{selector} .selector")
        notebook.drag(selector, 0.5, 0.8)
        expect(caption).not_to_contain_text("Drag across")
        page.get_by_role("button", name="Clear selection").click()
        expect(caption).to_have_text(initial_caption)
    assert page.locator(".bqplot.figure:visible").evaluate_all(_COUNT_OVERLAPPING_TICKS_SCRIPT) == 0


@pytest.mark.parametrize("line", ["%folds train -k 12 --stratify kind"])
def test_table_fits_12_folds_and_long_list_expands(notebook):
    panel = notebook.page.locator(".nbshake")
    expect(panel.locator("th", has_text="fold 11")).to_be_in_viewport(ratio=1)
    rare_labels = panel.locator("details", has_text="too few rows")
    last_label = notebook.evaluate("train.kind.value_counts().loc[lambda counts: counts < 12].index.max()")
    assert last_label not in rare_labels.inner_text()
    rare_labels.locator("summary").click()
    assert last_label in rare_labels.inner_text()
