import re
from pathlib import Path

import pytest

from nbshake._commands.registry import SPECIFICATIONS
from nbshake._data.column_layout import LAYOUT_RULES
from nbshake._metrics.registry import METRICS
from nbshake._validation import LIMITS

PROJECT_DIRECTORY = Path(__file__).parents[1]
PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in [PROJECT_DIRECTORY / "README.md", *sorted(PROJECT_DIRECTORY.glob("docs/*.md"))]
}


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page_examples_run_and_link_targets_exist(shell, page, monkeypatch):
    """Examples may use the `train` fixture, which docs/inputs.md describes."""
    monkeypatch.setenv("KAGGLE_KERNEL_RUN_TYPE", "Batch")
    for example in re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL):
        assert shell.run_cell(example).success, example
    assert all((page.parent / link).exists() for link in re.findall(r"\]\((?!https://)([^)#]+)", PAGES[page]))


def test_docs_list_every_option_metric_and_limit():
    docs = {path.stem: text for path, text in PAGES.items()}
    assert [
        option.flag
        for specification in SPECIFICATIONS.values()
        for option in specification.options
        if f"`{option.flag}" not in docs["magics"]
    ] == []
    assert [
        name
        for name in METRICS
        if f"`{''.join(name.partition('@')[:2])}{'' if '@' in name else '`'}" not in docs["metrics"]
    ] == []
    assert [name for name, limit in LIMITS.items() if f"| {name} | {limit:,} |" not in docs["inputs"]] == []


def test_docs_list_layout_rules_in_order():
    assert (
        "\n".join(f"| {rule.condition} | {rule.reading} |" for rule in LAYOUT_RULES)
        in PAGES[PROJECT_DIRECTORY / "docs/inputs.md"]
    )
