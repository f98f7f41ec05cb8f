"""Time of every public function, magic and panel action at three input sizes, on generated data."""

import io
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import partial
from itertools import cycle

import numpy as np
import pandas as pd
from IPython import InteractiveShell

from benchmarks.formatting import format_duration, print_table
from benchmarks.timing import measure_time

_SCORE_ARGUMENTS = "train, truth='y', pred=['a', 'b', 'c', 'd'], metric='auc'"
# Executed in order in one namespace: later operations use `folds`, `shake` and `panel`.
_OPERATIONS = {
    "`make_folds`, a class target": "make_folds(train, stratify='y')",
    "`make_folds`, a continuous target": "make_folds(train, stratify='price')",
    "`make_folds`, delimited labels and groups": "folds = make_folds(train, stratify='tags', group='user')",
    "`make_folds`, two group columns": "make_folds(train, group=['user', 'device'])",
    "`make_folds`, `compose`": "make_folds(train, compose=['shop', 'week'])",
    "`FoldSplitter`": "list(FoldSplitter().split(train, train.y, train.user))",
    "`%folds --to`": "%folds train --stratify y --group user --to fold",
    "`audit`": "audit(train, stratify='tags', group='user')",
    "`%%folds`, no training": "%%folds train --oof oof --truth y --metric auc\nvalid.a",
    "`score`, 4 models": f"score({_SCORE_ARGUMENTS})",
    "`score`, aligned by id": "score(train, truth='y', pred=submission, metric='logloss')",
    "`score(by=)`, 200 values": f"score({_SCORE_ARGUMENTS}, by='shop')",
    "`simulate`, 4 models": f"shake = simulate({_SCORE_ARGUMENTS})",
    "`simulate`, stratified": f"simulate({_SCORE_ARGUMENTS}, stratify=True)",
    "`simulate`, groups": f"simulate({_SCORE_ARGUMENTS}, group='user')",
    "`simulate`, `mix`": f"simulate({_SCORE_ARGUMENTS}, mix=('y', {{0: 0.5, 1: 0.5}}))",
    "`%shakeup`, one model": "%shakeup train --truth y --pred submission --metric auc",
    "`given`, `compare` and `pick`": "posterior = shake.given({'a': 0.7})\n"
    "posterior.summary(), posterior.compare('a', 'b'), posterior.pick()",
    "`rows`": "shake.rows(500)",
    "`Shakeup` static output": "shake._repr_html_()",
    "`Shakeup` panel": "panel = shake.panel()",
    "`Shakeup` slider update": "panel.select(gap=(next(directions) / 2000, 1))",
    "`Folds` static output": "dataclasses.replace(folds)._repr_html_()",
    "`Folds` panel": "panel = folds.panel()",
    "`Folds` slider update": "panel.select(groups=(0, 0.9 + next(directions) / 7))",
    "`%folds` form, until the first result": "form = %folds train\nform.wait()",
}


def generate_frame(row_count: int) -> pd.DataFrame:
    """Generate string ids, three kinds of target, group columns, and the predictions `a` to `d`."""
    rng = np.random.default_rng(row_count)
    tag_names = np.array([f"w{index}" for index in range(60)], dtype=object)
    y_true = (rng.random(row_count) < 0.1).astype(int)
    users = rng.integers(row_count // 8, size=row_count)
    columns = {
        "id": [f"r{index}" for index in range(row_count)],
        "y": y_true,
        "user": users,
        "device": users // 2,
        "tags": tag_names[rng.zipf(1.5, row_count) % 60] + "|" + rng.choice(tag_names, row_count),
        "price": rng.lognormal(size=row_count),
        "shop": rng.integers(200, size=row_count),
        "week": rng.integers(20, size=row_count),
    }
    predictions = {name: 1 / (1 + np.exp(2 - y_true - rng.normal(size=row_count))) for name in "abcd"}
    return pd.DataFrame(columns | predictions)


def measure_operations(shell: InteractiveShell, row_count: int) -> Iterator[str]:
    data = generate_frame(row_count)
    shell.user_ns.update(train=data, submission=data[["id", "a"]].sample(frac=1, random_state=0))
    repeat_count = 1 if row_count > 100_000 else 2
    for code in _OPERATIONS.values():
        with redirect_stdout(io.StringIO()):
            seconds = measure_time(partial(shell.ex, shell.transform_cell(code)), repeat_count).seconds
        yield format_duration(seconds)


def run_benchmark(quick: bool) -> None:
    row_counts = [1000] if quick else [1000, 100_000, 1_000_000]
    shell = InteractiveShell.instance()
    shell.run_line_magic("load_ext", "nbshake")
    shell.ex("import dataclasses; from nbshake import *")
    shell.user_ns["directions"] = cycle([-1, 1])  # so that every slider update changes the selection
    columns = [list(measure_operations(shell, row_count)) for row_count in row_counts]
    print_table(["", *(f"{row_count:,} rows" for row_count in row_counts)], zip(_OPERATIONS, *columns, strict=True))
