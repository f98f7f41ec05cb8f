"""Each installation method, outside the checkout. Dependencies come from the environment that runs the tests."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import nbformat
import pytest
from packaging.requirements import Requirement

PROJECT_DIRECTORY = Path(__file__).parents[1]
# The parent directories, under /kaggle/input, of a competition's files and of the wheels.
MOUNT_LAYOUTS = {
    "flat": ("", ""),
    "nested": ("competitions", "datasets/owner"),
    "competition_as_dataset": ("datasets/other-owner", "datasets/owner"),
}
# Each study's competition, and the name and the one-row content of its training file.
STUDY_INPUTS = {
    "bengali": ("bengaliai-cv19", "train.csv", "grapheme_root,vowel_diacritic,consonant_diacritic\n1,2,3\n"),
    "freesound": ("freesound-audio-tagging-2019", "train_curated.csv", "fname,labels\na.wav,Bark\n"),
}


def run_python(*arguments, python=sys.executable, **options):
    process = subprocess.run([python, *map(str, arguments)], capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process


def read_code_cells(name):
    cells = nbformat.read(PROJECT_DIRECTORY / "notebooks" / name, 4).cells
    return [cell.source for cell in cells if cell.cell_type == "code"]


def run_cells(cells, install_directory, **options):
    """Run `cells` in a new IPython process, and check that it imported nbshake from `install_directory`."""
    program = f"""
import IPython, pathlib, sys
for cell in {cells!r}:
    IPython.InteractiveShell.instance().run_cell(cell).raise_error()
package_path = pathlib.Path(sys.modules["nbshake"].__file__)
assert package_path.is_relative_to({str(install_directory)!r}) and package_path.with_name("py.typed").exists()
"""
    return run_python("-c", program, cwd=install_directory.parent, **options)


def assert_quickstart_runs(install_directory, **variables):
    environment = os.environ | {"PYTHONPATH": str(install_directory), "KAGGLE_KERNEL_RUN_TYPE": "Batch"} | variables
    process = run_cells(read_code_cells("quickstart.ipynb"), install_directory, env=environment)
    assert "likeliest winner" in process.stdout
    assert "compiling" in process.stderr


def install_packages(install_directory, *arguments):
    run_python("-m", "pip", "install", "-q", "--no-deps", "--target", install_directory, *arguments)


@pytest.fixture(scope="module")
def wheel_directory(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("wheels")
    run_python(PROJECT_DIRECTORY / "run.py", "wheels", output_directory)
    return output_directory


class MockKaggle:
    """An input directory, and an environment with the current packages except the two that Kaggle lacks."""

    def __init__(self, directory, layout, wheel_directory):
        self._input_directory = directory / "input"
        self._venv_directory = directory / "venv"
        competition_parent, wheel_parent = MOUNT_LAYOUTS[layout]
        shutil.copytree(wheel_directory, self._input_directory / wheel_parent / "nbshake-wheels")
        for slug, file_name, content in STUDY_INPUTS.values():
            competition_directory = self._input_directory / competition_parent / slug
            competition_directory.mkdir(parents=True)
            (competition_directory / file_name).write_text(content)
        venv.create(self._venv_directory, symlinks=True)
        site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": self._venv_directory}))
        for path in Path(sysconfig.get_path("purelib")).iterdir():
            if not re.search("nbshake|iterstrat|iterative_stratification", path.name):
                (site_packages / path.name).symlink_to(path)

    def run_cells(self, cells):
        cells = [cell.replace("/kaggle/input", str(self._input_directory)) for cell in cells]
        python = self._venv_directory / "bin" / "python"
        return run_cells(cells, self._venv_directory, python=python, env=os.environ | {"PYTHONPATH": ""})


@pytest.mark.parametrize("layout", ["flat", "nested"])
def test_documented_offline_install_finds_wheels(tmp_path, wheel_directory, layout):
    [cell] = re.findall(r"```text\n(.*?)```", (PROJECT_DIRECTORY / "docs/kaggle.md").read_text(), re.DOTALL)
    MockKaggle(tmp_path, layout, wheel_directory).run_cells([cell, "import iterstrat"])


@pytest.mark.parametrize("layout", MOUNT_LAYOUTS)
@pytest.mark.parametrize("study", STUDY_INPUTS)
def test_study_installs_wheels_and_reads_competition_file(tmp_path, wheel_directory, study, layout):
    setup_cell, loading_cell, *_ = read_code_cells(f"{study}/{study}.ipynb")
    kaggle = MockKaggle(tmp_path, layout, wheel_directory)
    process = kaggle.run_cells([setup_cell, loading_cell, "assert len(train) == 1"])
    assert "labels are generated" not in process.stdout


def test_wheels_run_without_writable_cache_directory(tmp_path, wheel_directory):
    install_directory = tmp_path / "site"
    install_packages(
        install_directory, "--no-index", "--find-links", wheel_directory, "nbshake", "iterative-stratification"
    )
    # The root user ignores permissions, so a regular file blocks the path of each cache directory.
    for path in list(install_directory.glob("nbshake/**/__init__.py")):
        cache_path = path.with_name("__pycache__")
        shutil.rmtree(cache_path, ignore_errors=True)
        cache_path.touch()
    home_path = tmp_path / "home"
    home_path.touch()
    assert_quickstart_runs(install_directory, HOME=str(home_path), XDG_CACHE_HOME=str(home_path))


def test_sdist_installs_and_runs(tmp_path):
    run_python("-m", "build", "--sdist", "--outdir", tmp_path, PROJECT_DIRECTORY)
    install_packages(tmp_path / "site", *tmp_path.glob("*.tar.gz"))
    assert_quickstart_runs(tmp_path / "site")


@pytest.mark.skipif(not (PROJECT_DIRECTORY / ".git").exists(), reason="The project is not a git checkout.")
def test_git_url_installs_and_runs(tmp_path):
    install_packages(tmp_path / "site", f"git+{PROJECT_DIRECTORY.as_uri()}")
    assert_quickstart_runs(tmp_path / "site")


@pytest.mark.parametrize("file_name", ["constraints-kaggle.txt", "constraints-floor.txt"])
def test_constraints_satisfy_requirements(file_name):
    versions = dict(re.findall(r"^(\S+)==(\S+)$", (PROJECT_DIRECTORY / file_name).read_text(), re.MULTILINE))
    project = tomllib.loads((PROJECT_DIRECTORY / "pyproject.toml").read_text())["project"]
    specifiers = {item.name: item.specifier for item in map(Requirement, project["dependencies"])}
    # The wheels provide iterative-stratification, and Kaggle's six is accepted at any version.
    assert specifiers.keys() - versions.keys() == {"iterative-stratification", "six"}
    assert [name for name in specifiers.keys() & versions.keys() if versions[name] not in specifiers[name]] == []
