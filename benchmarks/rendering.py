"""Brush latency in a browser, compared with plain bqplot, and static rendering time, compared with plain Matplotlib."""

import io
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median

from matplotlib.figure import Figure

from benchmarks.case_studies import load_freesound_study
from benchmarks.formatting import format_duration, format_ratio, print_table
from benchmarks.timing import measure_time
from nbshake import Shakeup, simulate
from nbshake._reporting.static_output import build_mime_bundle
from tests.support.jupyterlab import JupyterLabServer, launch_chromium

_SETUP_CELL = """
import numpy as np, pandas as pd, nbshake
rng = np.random.default_rng(0)
data = pd.DataFrame(rng.normal(size=(2000, 11))).add_prefix("m")
shake = nbshake.simulate(data, truth="m0", pred="m1:m10", metric="rmse", runs=10_000)
"""
# Three linked histograms, with a brush on the first.
_BQPLOT_CELL = """
import bqplot, ipywidgets
scores = shake.scores.query("model == 'm1'")[["public", "private", "gap"]].to_numpy().T
figures = []
for values in scores:
    counts, edges = np.histogram(values, 30)
    scales = {"x": bqplot.LinearScale(), "y": bqplot.LinearScale()}
    axes = [bqplot.Axis(scale=scales["x"]), bqplot.Axis(scale=scales["y"], side="left", orientation="vertical")]
    bars = bqplot.Bars(x=edges[1:], y=counts, scales=scales)
    figures.append(bqplot.Figure(marks=[bars], axes=axes, layout={"width": "320px", "height": "260px"}))
bin_edges = [np.histogram_bin_edges(values, 30) for values in scores]
def update_histograms(change):
    low, high = change["new"] if change["new"] is not None and len(change["new"]) else (-np.inf, np.inf)
    for figure, values, edges in zip(figures, scores, bin_edges):
        figure.marks[0].y = np.histogram(values[(scores[0] >= low) & (scores[0] <= high)], edges)[0]
brush = bqplot.interacts.BrushIntervalSelector(scale=figures[0].marks[0].scales["x"])
brush.observe(update_histograms, "selected")
figures[0].interaction = brush
figures[0].add_class("nbshake-chart-public")
figures[2].add_class("last-chart")
ipywidgets.HBox(figures)
"""
# Records the milliseconds from each pointer move to the animation frame after `selector`'s element changes.
_RECORD_LATENCY_SCRIPT = """(selector) => {
  window.latencies = [];
  let moveTime = null;
  addEventListener("pointermove", (event) => { if (event.buttons) moveTime = performance.now() }, true);
  new MutationObserver(() => {
    const startTime = moveTime;
    moveTime = null;
    if (startTime) requestAnimationFrame(() => latencies.push(performance.now() - startTime));
  }).observe(document.querySelector(selector), {subtree: true, childList: true, attributes: true});
}"""


def measure_brush_latency(server: JupyterLabServer, cell: str, selector: str, move_count: int) -> float:
    """Return the median seconds per brush move. `selector` matches the last element that a move updates."""
    notebook = server.open_notebook(server.write_notebook(_SETUP_CELL, cell), height=1400)
    page = notebook.run_all_cells().page
    page.wait_for_selector(".nbshake-chart-public .selector")
    page.wait_for_timeout(2000)
    box = page.locator(".nbshake-chart-public").bounding_box()
    start_x = box["x"] + 0.35 * box["width"]
    center_y = box["y"] + box["height"] / 2
    page.mouse.move(start_x, center_y)
    page.mouse.down()
    page.mouse.move(start_x + 20, center_y)
    page.wait_for_timeout(1000)
    page.evaluate(_RECORD_LATENCY_SCRIPT, selector)
    for step in range(1, move_count + 1):
        page.mouse.move(start_x + 20 + 3 * step, center_y)
        page.wait_for_timeout(300)
    page.wait_for_function("latencies.length > 0")
    seconds = median(page.evaluate("latencies")) / 1000
    notebook.close()
    return float(seconds)


def compare_brush_latency(move_count: int) -> list[str]:
    with launch_chromium() as browser, tempfile.TemporaryDirectory() as root_directory:
        server = JupyterLabServer(Path(root_directory), browser)
        try:
            peer_seconds = measure_brush_latency(server, _BQPLOT_CELL, ".last-chart", move_count)
            seconds = measure_brush_latency(server, "shake", ".nbshake-caption", move_count)
        finally:
            server.stop()
    return format_row("Brush move, 10,000 runs and 10 models", peer_seconds, seconds)


def render_with_matplotlib(result: Shakeup) -> None:
    """Draw the charts of the static output directly: three histograms, a scatter plot and a bar chart."""
    figure = Figure(figsize=(8.2, 4.5))
    axes = figure.subplot_mosaic("aabbcc;dddeee")
    for name, model_scores in result.scores.groupby("model"):
        for axes_key, column in zip("abc", ["public", "private", "gap"], strict=True):
            axes[axes_key].hist(model_scores[column], 30, histtype="stepfilled", alpha=0.4, label=name)
            axes[axes_key].set(title=column, xlabel="lwlrap", ylabel="runs")
        axes["d"].plot(model_scores["public"], model_scores["private"], ".")
        axes["e"].bar([1, 2], result.ranks().loc[name])
    axes["a"].legend()
    figure.savefig(io.BytesIO(), dpi=130)


def measure_static_rendering(render: Callable[[Shakeup], object], repeat_count: int) -> float:
    """Time `render` on a new result for each repeat, because a result caches its output."""
    data, _, models = load_freesound_study()
    results = [simulate(data, truth="labels", pred=models, metric="lwlrap") for _ in range(repeat_count)]
    return measure_time(lambda: render(results.pop()), repeat_count).seconds


def compare_static_rendering(repeat_count: int) -> list[str]:
    peer_seconds = measure_static_rendering(render_with_matplotlib, repeat_count)
    seconds = measure_static_rendering(build_mime_bundle, repeat_count)
    return format_row("Static output of the Freesound study", peer_seconds, seconds)


def format_row(name: str, peer_seconds: float, seconds: float) -> list[str]:
    return [name, format_duration(peer_seconds), format_duration(seconds), format_ratio(seconds / peer_seconds)]


def run_benchmark(quick: bool) -> None:
    header = ["nbshake", "Time ratio"]
    print_table(["", "bqplot", *header], [compare_brush_latency(move_count=3 if quick else 30)])
    print_table(["", "Matplotlib", *header], [compare_static_rendering(repeat_count=1 if quick else 5)])
