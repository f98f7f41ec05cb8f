"""The panel in JupyterLab, driven through Chromium."""

import re
import subprocess
import sys
from urllib.parse import urlparse

import nbformat
import pytest
from playwright.sync_api import expect

from tests.support.forms import select_items
from tests.support.jupyterlab import SETUP, assert_no_errors_or_overflow

LINE = "panel = %shakeup train --truth target --pred 'a:$x_$' --metric auc\npanel = panel.panel()\npanel"
SELECTION_EXPRESSION = (
    "panel.result.forecasts.query('model == @name and @low <= public <= @high', local_dict={}).run.tolist()"
)


def assert_selection_matches_range(notebook):
    caption = notebook.page.locator(".nbshake-caption").first
    expect(caption).to_contain_text("runs selected")
    low, high = notebook.evaluate("panel._run_charts.ranges['public']")
    name = notebook.evaluate("panel.result.models[panel._view.focus_index]")
    selection = notebook.evaluate("panel.selection.tolist()")
    assert selection == notebook.evaluate(SELECTION_EXPRESSION.format({"name": name, "low": low, "high": high}))
    assert 0 < len(selection) < 1000
    expect(caption).to_contain_text(f"{len(selection)} of 1,000 runs")
    return selection


def assert_ticks_match_view_state(notebook, charts):
    for key, x_labels, y_labels in notebook.evaluate(
        f"[(c.key, [*c.x.ticks.values()], [*c.y.ticks.values()]) "
        f"for row in {charts}.view_state.chart_rows for c in row]"
    ):
        ticks = notebook.page.locator(f".nbshake-chart-{key} .tick text")
        expect(ticks).to_have_text(x_labels + y_labels)
        heights = ticks.evaluate_all("all => all.map(tick => Math.round(tick.getBoundingClientRect().y))")
        assert len(set(heights[len(x_labels) :])) == len(y_labels)


def test_form_updates_line_and_brush_updates_linked_charts(run_notebook):
    notebook = run_notebook("panel = %shakeup train\npanel", width=860)
    page = notebook.page
    select_items(page, "pred", "a", "$x_$")
    page.locator(".nbshake-metric select").select_option("gini")
    expect(page.locator(".nbshake-line")).to_have_text("%shakeup train --truth target --pred a $x_$ --metric gini")
    outline = page.locator(".nbshake-chart-private path.line").last
    expect(outline).to_have_attribute("d", re.compile("M"))
    page.wait_for_selector(".nbshake-chart-public .selector")
    initial_value = outline.get_attribute("d")
    notebook.drag(".nbshake-chart-public", 0.6, 0.9)
    selection = assert_selection_matches_range(notebook)
    expect(outline).not_to_have_attribute("d", initial_value)
    for key in ("private", "gap"):
        assert (
            notebook.evaluate(f"(panel._run_charts.bqplot_charts['{key}'].figure.marks[-1].y.sum(axis=1) / 2).tolist()")
            == [len(selection)] * 2
        )
    assert_ticks_match_view_state(notebook, "panel._run_charts")
    expect(page.locator("img[alt^=Charts]")).to_be_hidden()
    assert_no_errors_or_overflow(page)
    page.get_by_role("button", name="Clear selection").click()
    expect(page.locator(".nbshake-caption").first).to_contain_text("All 1,000 runs")
    expect(outline).to_have_attribute("d", initial_value)


def test_slider_selects_runs_without_bqplot(run_notebook):
    notebook = run_notebook(LINE, bqplot=False)
    page = notebook.page
    image = page.locator(".nbshake img.widget-image").first
    expect(image).to_be_visible()
    initial_value = image.get_attribute("src")
    notebook.drag(".nbshake-slider-public :is(.noUi-handle, .ui-slider-handle)", 0.5, 9)
    assert_selection_matches_range(notebook)
    expect(image).not_to_have_attribute("src", initial_value)
    expect(page.locator(".nbshake")).to_contain_text("<img src=x onerror=alert(1)>")
    assert_no_errors_or_overflow(page)


def test_folds_panel_selects_by_brush_and_writes_column(run_notebook):
    notebook = run_notebook("panel = %folds train\npanel")
    page = notebook.page
    select_items(page, "group", "family")
    page.wait_for_selector(".nbshake-chart-groups .selector")
    notebook.drag(".nbshake-chart-groups", 0.65, 0.93)
    expect(page.locator(".nbshake-caption")).to_contain_text("rows selected: groups of")
    mask_expression = "np.log10(train.groupby('family').a.transform('size')).between(*panel._charts.ranges['groups'])"
    assert notebook.evaluate("panel.selection.tolist()") == notebook.evaluate(
        f"np.flatnonzero({mask_expression}).tolist()"
    )
    assert_ticks_match_view_state(notebook, "panel._charts")
    page.get_by_role("button", name="Write to the frame").click()
    expect(page.locator(".nbshake")).to_contain_text("Written to 'fold'")
    assert notebook.evaluate("train.fold.equals(panel.result.fold)")
    assert_no_errors_or_overflow(page)


def test_rerun_closes_previous_panel(run_notebook):
    notebook = run_notebook("%folds train --stratify target")
    counts = []
    for execution_count in (2, 4, 6):
        expect(notebook.page.locator(".jp-InputPrompt").nth(1)).to_have_text(f"[{execution_count}]:")
        notebook.page.wait_for_selector(".nbshake-chart-shares path.line", state="attached")
        counts.append(notebook.evaluate("len(__import__('ipywidgets').Widget.widgets)"))
        notebook.run_all_cells()
    assert len(set(counts)) == 1


def assert_static_output(page):
    image = page.locator("img[alt^=Charts]")
    expect(image).to_be_visible()
    assert image.evaluate("image => image.naturalWidth") > 500
    expect(page.locator("b", has_text="likeliest winner")).to_contain_text("private gini")
    expect(page.locator("td", has_text="$x_$")).to_be_visible()
    assert page.locator("img[src=x]").count() == 0


def test_static_output_persists_in_new_kernel_untrusted_notebook_and_export(servers, browser):
    path = servers[True].write_notebook(SETUP, LINE)
    notebook = servers[True].open_notebook(path).run_all_cells()
    notebook.page.locator(".nbshake-metric select").select_option("gini")
    expect(notebook.page.locator("b", has_text="private gini")).to_have_count(2)  # the panel and the static output
    notebook.execute_command("docmanager:save")
    notebook.close()
    assert "private gini" in path.read_text(encoding="utf-8")
    unsigned_path = servers[False].root_directory / path.name  # that server has never signed it
    nbformat.write(nbformat.read(path, 4), unsigned_path)
    for lab, saved_path in ((servers[True], path), (servers[False], unsigned_path)):
        notebook = lab.open_notebook(saved_path)
        assert_static_output(notebook.page)
        notebook.wait_for_widgets()
        assert_no_errors_or_overflow(notebook.page)
        trusted = notebook.page.evaluate("jupyterapp.shell.currentWidget.content.widgets[1].model.trusted")
        assert trusted == (saved_path == path)
        notebook.close()
    subprocess.run([sys.executable, "-m", "nbconvert", "--to", "html", path], check=True, capture_output=True)
    page = browser.new_page()
    page.route(lambda url: urlparse(url).scheme != "file", lambda route: route.abort())
    page.goto(path.with_suffix(".html").as_uri())
    assert_static_output(page)


@pytest.mark.parametrize(
    ("line", "charts", "key"),
    [
        ("%folds train --time date --scheme purged --gap 5D --label-end end --stratify target", "_charts", "timeline"),
        ("%shakeup train --truth target --pred 'a:$x_$' --metric auc --time date", "_run_charts", "periods"),
    ],
)
def test_time_charts_render_with_date_ticks(run_notebook, tmp_path, line, charts, key):
    dates = 'train["date"] = pd.date_range("2024-01-01", periods=200).repeat(3)'
    label_ends = 'train["end"] = train["date"] + pd.Timedelta(days=12)'
    notebook = run_notebook(f"{dates}\n{label_ends}\nresult = {line}\npanel = result.panel()\npanel")
    expect(notebook.page.locator(f".nbshake-chart-{key} path.line").first).to_have_attribute("d", re.compile("M"))
    assert_ticks_match_view_state(notebook, f"panel.{charts}")
    expect(notebook.page.get_by_role("button", name="Write to the frame")).to_be_hidden()
    assert_no_errors_or_overflow(notebook.page)
    notebook.page.locator(".nbshake").first.screenshot(path=tmp_path / "panel.png")
