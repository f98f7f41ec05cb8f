"""Install nbshake in a virtual environment and run a task. Requires only Python and pip.

python run.py           open the quickstart in JupyterLab; further arguments go to JupyterLab
python run.py test      run the tests; further arguments go to pytest
python run.py bench     run all benchmarks, or those named
python run.py wheels    build the wheels for an offline install on Kaggle, in wheels/ or the directory named
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

PROJECT_DIRECTORY = Path(__file__).resolve().parent
VENV_DIRECTORY = PROJECT_DIRECTORY / ".venv"
VENV_PYTHON = VENV_DIRECTORY / ("Scripts" if os.name == "nt" else "bin") / "python"
# Each task's module and arguments. The task's name is also that of its extra in pyproject.toml.
TASK_COMMANDS = {
    "lab": ["jupyterlab", "--allow-root", "notebooks/quickstart.ipynb"],
    "test": ["pytest"],
    "bench": ["benchmarks"],
}


def run_module(python: str | Path, *arguments: str) -> None:
    """Run `python -m` with the interpreter's directory first on PATH, and exit with its status if it fails."""
    search_path = os.pathsep.join([str(Path(python).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": search_path}
    if exit_code := subprocess.call([python, "-m", *arguments], cwd=PROJECT_DIRECTORY, env=environment):
        sys.exit(exit_code)


def main(arguments: list[str]) -> None:
    task = "lab"
    if arguments and arguments[0] in [*TASK_COMMANDS, "wheels"]:
        task, *arguments = arguments
    if task == "wheels":
        output_directory = str(Path(arguments[0]).resolve()) if arguments else "wheels"
        run_module(sys.executable, "pip", "wheel", "--no-deps", "-w", output_directory, ".", "iterative-stratification")
        return
    if not VENV_DIRECTORY.exists():
        venv.create(VENV_DIRECTORY, with_pip=True)
    run_module(VENV_PYTHON, "pip", "install", "--quiet", "--prefer-binary", "-e", f".[{task}]")
    run_module(VENV_PYTHON, *TASK_COMMANDS[task], *arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
