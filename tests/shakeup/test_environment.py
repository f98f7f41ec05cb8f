import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest

import nbshake
from nbshake import InputError, simulate
from nbshake._warnings import ignore_warnings


def run_simulation(train, **options):
    return simulate(train, **{"truth": "y", "pred": "a", "metric": "mae", "runs": 70} | options)


@pytest.mark.parametrize("blocking_call", [2, 20], ids=["direction", "runs"])
def test_background_simulate_keeps_a_filter_added_meanwhile(train, blocking_call):
    barrier = threading.Barrier(2, timeout=60)
    calls = []

    def compute_error(y_true, y_pred):
        calls.append(None)
        if len(calls) == blocking_call:
            barrier.wait()
            barrier.wait()
        return np.abs(y_true - y_pred).mean()

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(run_simulation, train, metric=compute_error, n_jobs=1)
        barrier.wait()
        warnings.filterwarnings("error", "added meanwhile")
        barrier.wait()
        future.result()
    with pytest.raises(UserWarning):
        warnings.warn("added meanwhile", stacklevel=1)


def test_ignore_warnings_affects_only_its_own_thread(recwarn):
    filters = list(warnings.filters)
    with ignore_warnings(), ThreadPoolExecutor(1) as executor:
        warnings.warn("this thread", stacklevel=1)
        executor.submit(warnings.warn, "other thread").result()
    assert [str(warning.message) for warning in recwarn] == ["other thread"]
    assert warnings.filters == filters


@pytest.mark.parametrize("metric", ["mae", lambda y, p: np.abs(y - p).mean()])
def test_simulate_works_under_the_multiprocessing_backend(train, metric):
    with joblib.parallel_config(backend="multiprocessing", n_jobs=2):
        result = run_simulation(train, metric=metric)
    assert result.scores.gap.tolist() == pytest.approx(run_simulation(train).scores.gap.tolist())


def test_simulate_runs_an_unpicklable_metric_in_process(train):
    lock = threading.Lock()

    def compute_error(y_true, y_pred):
        with lock:
            return np.abs(y_true - y_pred).mean()

    with joblib.parallel_config(n_jobs=2):
        result = run_simulation(train, metric=compute_error)
    assert result.scores.gap.tolist() == pytest.approx(run_simulation(train).scores.gap.tolist())


def test_compare_and_given_distinguish_integer_and_text_names(train):
    result = run_simulation(train, pred={1: train.a, "1": train.c})
    expected = run_simulation(train, pred=["a", "c"])
    assert result.compare(1, "1").tolist() == expected.compare("a", "c").tolist()
    assert result.given({1: 0.3, "1": 0.4}).seen == {1: 0.3, "1": 0.4}
    with pytest.raises(InputError, match="twice"):
        run_simulation(train, pred={1: train.a}).given({1: 0.3, "1": 0.4})


def test_disabled_jit_raises_input_error():
    program = """
import nbshake, pandas as pd
nbshake.score(pd.DataFrame({"y": [0, 1], "p": 0.5}), truth="y", pred="p", metric="mae")
"""
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    process = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert "InputError: nbshake needs Numba's compiler, which NUMBA_DISABLE_JIT=1" in process.stderr


def test_version_equals_the_distribution_version():
    pyproject = Path(__file__).parents[2] / "pyproject.toml"
    assert f'version = "{nbshake.__version__}"' in pyproject.read_text(encoding="utf-8").splitlines()
