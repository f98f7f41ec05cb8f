import json
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support.datasets import DATA_DIRECTORY

NOTEBOOK_DIRECTORY = Path(__file__).parents[1] / "notebooks"


def execute_notebook(name, working_directory, assertions, replacements=()):
    """Execute a notebook without a browser, followed by a cell of `assertions`. Return its outputs as text.

    /kaggle/input is replaced by `working_directory`/input, and each (old, new) of `replacements` is applied.
    """
    notebook = nbformat.read(NOTEBOOK_DIRECTORY / name, 4)
    for cell in notebook.cells:
        for old, new in [("/kaggle/input", str(working_directory / "input")), *replacements]:
            cell.source = cell.source.replace(old, new)
    notebook.cells.append(nbformat.v4.new_code_cell(assertions))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": working_directory}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert not any("widget-view" in mime_type for output in outputs for mime_type in output.get("data", {}))
    assert any({"text/html", "image/png", "text/plain"} <= set(output.get("data", {})) for output in outputs)
    return str(outputs)


def test_quickstart_reports_out_of_fold_score_and_fills_submission(tmp_path):
    assertions = """
assert shake.cv.max() < 0.3
assert ((submission.target > 0.5) == data.target[submission.id].to_numpy()).mean() > 0.9
"""
    assert "Out of fold: logloss" in execute_notebook("quickstart.ipynb", tmp_path, assertions)


def test_last_week_selects_model_above_median(tmp_path):
    assertions = "assert private_scores[selected_models].max() > private_scores.median()"
    execute_notebook("last_week.ipynb", tmp_path, assertions)


def test_time_series_inherits_time_and_picks_best_private_model(tmp_path):
    assertions = "assert shake.by_period is not None and private_scores.idxmin() in picks"
    assert "later periods" in execute_notebook("time_series.ipynb", tmp_path, assertions)


@pytest.mark.parametrize("label_source", ["generated", "real"])
def test_freesound_gap_sd_matches_iterative_stratification(tmp_path, label_source):
    if label_source == "real":
        if not (DATA_DIRECTORY / "freesound2019").exists():
            pytest.skip("The freesound2019 dataset is absent.")
        mount_point = tmp_path / "input/competitions/freesound-audio-tagging-2019"
        mount_point.parent.mkdir(parents=True)
        mount_point.symlink_to(DATA_DIRECTORY / "freesound2019")
    assertions = "assert np.allclose(pd.DataFrame(gaps).std(), stratified_shakeup.summary().gap_sd, rtol=0.2)"
    output = execute_notebook("freesound/freesound.ipynb", tmp_path, assertions, [("range(250)", "range(40)")])
    assert ("labels are generated" in output) == (label_source == "generated")


def test_bengali_saves_folds_that_cover_every_component(tmp_path):
    assertions = """
saved = pd.read_csv("train_folds.csv")
assert len(saved) == 200_840 and sorted(saved.fold.unique()) == [0, 1, 2, 3, 4]
assert all(saved.groupby(column).fold.nunique().min() > 1 for column in component_columns)
"""
    assert "labels are generated" in execute_notebook("bengali/bengali.ipynb", tmp_path, assertions)


@pytest.mark.parametrize("study", ["freesound", "bengali"])
def test_kernel_metadata_names_notebook_and_competition(study):
    metadata = json.loads((NOTEBOOK_DIRECTORY / study / "kernel-metadata.json").read_text())
    assert metadata["competition_sources"][0] in (NOTEBOOK_DIRECTORY / study / metadata["code_file"]).read_text()
