"""Tab completion through a real kernel, with Jedi enabled."""

import os
import sys
from pathlib import Path

import pytest
from jupyter_client import KernelManager

import nbshake
from nbshake._commands.registry import SPECIFICATIONS

SETUP = """%load_ext nbshake
%reload_ext nbshake
%config Completer.use_jedi = True
import pandas as pd
train = pd.DataFrame(columns=["patient id", "patient age", "it's", "site-name", "y"])
"""


@pytest.fixture(scope="module")
def complete_line(tmp_path_factory):
    """Returns the lines that each completion produces. `|` marks the cursor, which is at the end by default."""
    directory = tmp_path_factory.mktemp("kernel")
    manager = KernelManager(connection_file=str(directory / "kernel.json"))
    manager.kernel_spec.argv[0] = sys.executable
    environment = {"PYTHONPATH": str(Path(nbshake.__file__).parents[1]), "IPYTHONDIR": str(directory)}
    manager.start_kernel(cwd=directory, env=os.environ | environment)
    client = manager.blocking_client()
    client.start_channels()

    def complete_line(text):
        head, _, tail = text.partition("|")
        code = head + tail
        reply = client.complete(code, len(head), reply=True, timeout=60)["content"]
        return sorted(code[: reply["cursor_start"]] + match + code[reply["cursor_end"] :] for match in reply["matches"])

    try:
        client.wait_for_ready(timeout=60)
        assert client.execute(SETUP, reply=True, timeout=60)["content"]["status"] == "ok"
        yield complete_line
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.mark.parametrize("magic", SPECIFICATIONS)
def test_completion_after_dashes_lists_only_flags(complete_line, magic):
    flags = [flag for flag in SPECIFICATIONS[magic].options_by_flag if flag.startswith("--")]
    assert complete_line(f"{magic} train --") == sorted(f"{magic} train {flag}" for flag in flags)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("--group pat", ['--group "patient age"', '--group "patient id"']),
        ('--group "patient i', ['--group "patient id"']),
        ("--group 'patient ", ["--group 'patient age'", "--group 'patient id'"]),
        ('--group "patient i|" -k 3', ['--group "patient id" -k 3']),
        ('--group "patient id" "it', ['--group "patient id" "it\'s"']),
        ("--group it's site-n", ["--group it's site-name"]),
        ('--group "patient id" --label-e', ['--group "patient id" --label-end']),
        ("--bo", ["--bo"]),
    ],
)
def test_completion_replaces_entire_token(complete_line, typed, expected):
    prefix = "x = 1\nfolds = %folds train "
    assert complete_line(prefix + typed) == [prefix + line for line in expected]


def test_completion_of_python_is_unchanged(complete_line):
    assert complete_line("%%folds train\npd.read_cs") == ["%%folds train\npd.read_csv"]
