"""Latency in a new process with an empty Numba cache, as at the start of a Kaggle session."""

import os
import subprocess
import sys
import tempfile

from benchmarks.formatting import format_duration, format_ratio, print_table

_BASELINE_CODE = "import pandas, sklearn.model_selection, matplotlib.pyplot"
_FIRST_USE_CODE = """
import numpy as np, pandas as pd, nbshake
data = pd.DataFrame({"y": np.arange(5000) % 2, "p": np.random.default_rng(0).random(5000)})
nbshake.make_folds(data, stratify="y")
nbshake.simulate(data, truth="y", pred="p", metric="auc").summary()
"""
_SHELL_SETUP = "import pandas, IPython; shell = IPython.InteractiveShell.instance()"
_LOAD_EXTENSION_CODE = "shell.run_line_magic('load_ext', 'nbshake')"


def measure_in_subprocess(code: str, repeat_count: int, setup: str = "") -> float:
    """Return the minimum seconds that `code` takes in a new process, excluding `setup`."""
    program = f"{setup}\nimport time; start_time = time.perf_counter()\n{code}\nprint(time.perf_counter() - start_time)"
    durations = []
    for _ in range(repeat_count):
        with tempfile.TemporaryDirectory() as cache_directory:
            environment = os.environ | {"NUMBA_CACHE_DIR": cache_directory}
            process = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, check=True)
        durations.append(float(process.stdout.split()[-1]))
    return min(durations)


def run_benchmark(quick: bool) -> None:
    repeat_count = 1 if quick else 3
    baseline_seconds = measure_in_subprocess(_BASELINE_CODE, repeat_count)
    durations = {
        "Import, folds and an AUC forecast": measure_in_subprocess(_FIRST_USE_CODE, repeat_count),
        "`%load_ext nbshake` after pandas": measure_in_subprocess(_LOAD_EXTENSION_CODE, repeat_count, _SHELL_SETUP),
    }
    print_table(
        ["", "Time", f"Ratio to importing pandas, scikit-learn and Matplotlib ({format_duration(baseline_seconds)})"],
        (
            [name, format_duration(seconds), format_ratio(seconds / baseline_seconds)]
            for name, seconds in durations.items()
        ),
    )
