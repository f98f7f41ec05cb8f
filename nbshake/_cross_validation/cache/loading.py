"""`load_results`: open finished runs without their code or data."""

import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nbshake._cross_validation.cache.entries import CorruptEntryError
from nbshake._cross_validation.cache.run_cache import read_cache_directory
from nbshake._cross_validation.cache.run_directory import (
    RunDirectory,
    StoredSplit,
    compute_selection_digest,
    unpack_rows,
)
from nbshake._cross_validation.results import FoldResults, SplitRecord
from nbshake._cross_validation.submission import TargetLayout
from nbshake._diagnostics import InputError, format_value
from nbshake._folds.plan import Split, SplitPlan


class StoredPlan(SplitPlan):
    """The splits of a stored run, with their row indices packed."""

    def __init__(self, splits: Sequence[StoredSplit], labels: Sequence[Any], row_count: int) -> None:
        super().__init__(labels, row_count, splits[-1].record.repeat + 1)
        self._packed_splits = [(*split.record.key, split.train_rows, split.valid_rows) for split in splits]

    def __iter__(self) -> Iterator[Split]:
        for repeat, label, train_rows, valid_rows in self._packed_splits:
            yield Split(repeat, label, unpack_rows(train_rows), unpack_rows(valid_rows))

    def __len__(self) -> int:
        return len(self._packed_splits)

    @property
    def validated_rows(self) -> np.ndarray:
        """A boolean mask of the rows that at least one split validates."""
        is_validated = np.zeros(self.row_count, dtype=bool)
        for *_, valid_rows in self._packed_splits:
            is_validated[unpack_rows(valid_rows)] = True
        return is_validated


def load_results(cache_directory: str | os.PathLike[str]) -> dict[str, FoldResults]:
    """Load each name's latest complete run from a cache directory. Nothing is written, and no code runs.

    Parameters
    ----------
    cache_directory : str or path
        The `cache_directory` of `run_folds`, or the `--cache` of `%%folds`. It may be read-only.

    Returns
    -------
    dict of str to FoldResults
        Sorted by name: that of `--result`, else of `--oof`, or the name of the function given to `run_folds`. A name
        with no complete run is left out.

    Raises
    ------
    InputError
        If the directory does not exist, or an entry has a newer format version.

    Warns
    -----
    UserWarning
        If a name's latest run is corrupt. The name is left out, since an earlier run would be a different model.

    See Also
    --------
    run_folds : Run a function on each split, and store the splits.

    Examples
    --------
    >>> import nbshake
    >>> results = nbshake.load_results("runs")  # doctest: +SKIP
    >>> nbshake.score(train, truth="target", pred=results, metric="auc")  # doctest: +SKIP
    """
    root = read_cache_directory(cache_directory, "cache_directory")
    if not root.is_dir():
        raise InputError(f"cache_directory {format_value(str(root))} does not exist. Pass the directory of --cache.")
    results: dict[str, FoldResults] = {}
    for path in root.glob("*-*/"):
        try:
            results |= _load_latest_run(path)
        except CorruptEntryError as error:
            message = f"The latest run in {path} is corrupt, and is left out: {error}. Run its code again to repair it."
            warnings.warn(message, stacklevel=2)
    return dict(sorted(results.items()))


def _load_latest_run(path: Path) -> dict[str, FoldResults]:
    directory = RunDirectory(path)
    for run_path in directory.list_runs():
        run = directory.read_run(run_path)
        selection = compute_selection_digest(run["split_keys"])
        directory.corruption_messages.clear()
        splits = []
        for key in run["split_keys"]:
            if (split := directory.read_split(key, selection, run["evaluations"])) is None:
                break
            splits.append(split)
        is_complete = len(splits) == len(run["split_keys"])
        if is_complete and (rows := directory.read_rows(run["rows_key"])) is not None:
            return {run["name"]: _build_results(run, splits, rows)}
        if is_complete or run["evaluations"]:  # it was complete
            raise CorruptEntryError(next(iter(directory.corruption_messages), "an entry is missing"))
    return {}


def _build_results(run: dict[str, Any], splits: list[StoredSplit], rows: dict[str, Any]) -> FoldResults:
    plan = StoredPlan(splits, rows.pop("labels"), len(rows["rows"].index))
    records = tuple(_apply_evaluation(run, split) for split in splits)
    has_scored_entries = all(split.entry_name in run["evaluations"] for split in splits)
    oof_scores = run["oof_scores"] if has_scored_entries else ()
    target = TargetLayout(**run.get("target", {}))  # the field is optional in format version 1
    return FoldResults(plan, records, **rows, metric_name=run["metric_name"], oof_scores=oof_scores, target=target)


def _apply_evaluation(run: dict[str, Any], split: StoredSplit) -> SplitRecord:
    """Use the scores under the run's metric, which may differ from the one that the split was trained with."""
    if (evaluation := run["evaluations"].get(split.entry_name)) is not None:
        return replace(
            split.record, scores=evaluation["scores"], label_column_indices=evaluation["label_column_indices"]
        )
    return split.record if split.metric_name == run["metric_name"] else replace(split.record, scores=())
