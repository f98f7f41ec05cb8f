import os
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings
from IPython import InteractiveShell
from traitlets.config import Config

from tests.support import datasets

settings.register_profile(
    "quick", max_examples=60, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
os.environ["TQDM_DISABLE"] = "1"


@pytest.fixture(scope="session")
def real():
    def load_dataset(name):
        try:
            return datasets.load_dataset(name)
        except datasets.DatasetNotFoundError as error:
            pytest.skip(str(error))

    return load_dataset


@pytest.fixture
def train():
    """A small binary problem with text ids, groups and three models, of which `a` is the best."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=300)
    data = pd.DataFrame({"id": [f"r{row}" for row in range(300)], "y": y, "user": np.arange(300) // 5})
    for name, signal in {"a": 2.0, "b": 1.6, "c": 1.0}.items():
        data[name] = 1 / (1 + np.exp(signal * (0.5 - y) + rng.normal(size=300)))
    return data


@pytest.fixture
def shell(train):
    """IPython with the extension loaded. `shell.execute_cell(cell)` returns the cell's value, or raises its error."""
    main_module = sys.modules["__main__"]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    sys.modules["__main__"] = main_module  # IPython replaces it, and multiprocessing needs the original
    shell.reset()
    shell.run_line_magic("reload_ext", "nbshake")
    shell.user_ns.update(train=train, np=np, pd=pd)

    def execute_cell(cell):
        shell.user_ns.pop("magic_result", None)
        shell.ex(shell.transform_cell(f"magic_result = {cell}" if cell[:2] != "%%" and cell[0] == "%" else cell))
        return shell.user_ns.get("magic_result")

    shell.execute_cell = execute_cell
    return shell
