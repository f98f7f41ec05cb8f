"""A whole competition in real kernels, on generated data."""

import os
import signal
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient
from nbclient.exceptions import DeadKernelError

import nbshake

SETUP = """
import os, signal
import numpy as np, pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

rng = np.random.default_rng(0)
features = ["a", "b", "c"]
rows = pd.DataFrame(rng.normal(size=(400, 3)), columns=features).assign(id=[f"r{row}" for row in range(400)])
train = rows[:300].assign(target=(rows.a + rng.normal(size=400) > 0)[:300].astype(int), patient=np.arange(300) // 3)
test = rows[300:].reset_index(drop=True)
sample_submission = pd.DataFrame({"id": test.id[::-1].to_numpy(), "target": 0.0})
linear_model = make_pipeline(StandardScaler(), LogisticRegression())
boosting_parameters = {"max_iter": 5, "random_state": 0}

def fit_forest(rows):
    return RandomForestClassifier(5, random_state=0).fit(rows[features], rows.target)
"""
FOLDS = "%load_ext nbshake\n%folds train --stratify target --group patient --to fold"
FIT_CODE = {
    "linear": "model = linear_model.fit(train[features], train.target)",
    "forest": "model = fit_forest(train)",
    "boosting": "model = HistGradientBoostingClassifier(**boosting_parameters).fit(train[features], train.target)",
}
CELL = """%%folds train --test test --result {name} --truth target --metric auc --cache runs
if fold == 2 and os.environ["KILLED_MODEL"] == "{name}":
    os.kill(os.getpid(), signal.SIGKILL)
{fit_code}
model.predict_proba(valid[features])[:, 1], model.predict_proba(test[features])[:, 1]
"""
SUBMIT = """
train.fold.to_pickle("fold.pickle")
pd.to_pickle([result.statuses for result in (linear, forest, boosting)], "statuses.pickle")
submissions = [result.make_submission(sample_submission) for result in (linear, forest, boosting)]
submissions[0].assign(target=sum(part.target for part in submissions) / 3).to_pickle("submission.pickle")
"""


def execute_notebook(output_directory, killed_model):
    sources = [SETUP, FOLDS, *(CELL.format(name=name, fit_code=code) for name, code in FIT_CODE.items()), SUBMIT]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources])
    environment = os.environ | {"KILLED_MODEL": killed_model, "PYTHONPATH": str(Path(nbshake.__file__).parents[1])}
    NotebookClient(notebook, timeout=300).execute(cwd=output_directory, env=environment)


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_killed_and_resumed_notebook_gives_submission_of_plain_loop(tmp_path):
    with pytest.raises(DeadKernelError):
        execute_notebook(tmp_path, killed_model="forest")
    assert list(nbshake.load_results(tmp_path / "runs")) == ["linear"]
    execute_notebook(tmp_path, killed_model="")
    assert pd.read_pickle(tmp_path / "statuses.pickle") == [["loaded"] * 5, ["loaded"] * 2 + ["ran"] * 3, ["ran"] * 5]

    namespace = {}
    exec(SETUP, namespace)
    data = namespace["train"]
    test = namespace["test"]
    folds = pd.read_pickle(tmp_path / "fold.pickle")
    predictions = []
    for fit_code in FIT_CODE.values():
        for fold in range(5):
            namespace["train"] = data[folds != fold]
            exec(fit_code, namespace)
            predictions.append(namespace["model"].predict_proba(test[namespace["features"]])[:, 1])
    expected = namespace["sample_submission"].assign(target=np.mean(predictions, axis=0)[::-1])
    pd.testing.assert_frame_equal(pd.read_pickle(tmp_path / "submission.pickle"), expected, rtol=1e-12, atol=0)
