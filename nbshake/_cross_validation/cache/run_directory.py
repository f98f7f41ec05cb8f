"""The entries of one name: its splits, the rows that they refer to, and its runs. `docs/cache.md` lists the fields."""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nbshake._cross_validation.cache.entries import (
    CorruptEntryError,
    is_entry_intact,
    list_entries,
    read_entry,
    write_entry,
)
from nbshake._cross_validation.results import FoldResults, SplitRecord
from nbshake._data.provenance import RowGroups
from nbshake._data.row_identity import RowIdentity
from nbshake._data.time_axis import TimeAxis
from nbshake._folds.plan import Split

_RECORD_FIELDS = (
    "repeat",
    "label",
    "valid_prediction",
    "test_prediction",
    "seconds",
    "code_fingerprint",
    "label_column_indices",
)
_SPLIT_FIELDS = (*_RECORD_FIELDS, "scores", "metric_name", "train_rows", "valid_rows", "selection", "carried_names")
_ROWS_FIELDS = ("labels", "rows", "groups", "times", "test_ids", "test_rows")
_RUN_FIELDS = (
    "name",
    "inputs",
    "variables",
    "split_keys",
    "rows_key",
    "evaluations",
    "oof_scores",
    "metric_name",
    "target",
)


@dataclass(frozen=True)
class StoredSplit:
    """A split's entry. `carried_names` are the variables through which it depends on the other splits of its run."""

    entry_name: str
    record: SplitRecord
    metric_name: str | None
    train_rows: np.ndarray
    valid_rows: np.ndarray
    selection: str
    carried_names: list[str]


class RunDirectory:
    """Reads and writes the entries of one name. `corruption_messages` describes the entries that were skipped."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.corruption_messages: list[str] = []

    def write_split(self, key: str, split: Split, record: SplitRecord, **fields: object) -> str:
        """Store `record`, and return the name of its entry."""
        rows = {"train_rows": pack_rows(split.train_indices), "valid_rows": pack_rows(split.valid_indices)}
        record_fields = {name: getattr(record, name) for name in (*_RECORD_FIELDS, "scores")}
        return write_entry(self.path, f"split-{key}", record_fields | rows | fields).name

    def read_split(self, key: str, selection: str, preferred_names: Collection[str] = ()) -> StoredSplit | None:
        """Return an intact entry for `key` that is independent of other splits, or ran with the same `selection`."""
        paths = sorted(list_entries(self.path, f"split-{key}"), key=lambda path: path.name not in preferred_names)
        for path, fields in self._read_intact_entries(paths, _SPLIT_FIELDS):
            if not fields["carried_names"] or fields["selection"] == selection:
                record_fields = {name: fields.pop(name) for name in (*_RECORD_FIELDS, "scores")}
                return StoredSplit(path.name, SplitRecord(**record_fields, status="loaded"), **fields)
        return None

    def read_rows(self, key: str) -> dict[str, Any] | None:
        """Return the fold labels and the arguments of `FoldResults` that describe rows, if an entry is intact."""
        for _, fields in self._read_intact_entries(list_entries(self.path, f"rows-{key}"), _ROWS_FIELDS):
            return fields | {
                "rows": _build_identity(fields["rows"]),
                "test_rows": _build_identity(fields["test_rows"]) if fields["test_rows"] else None,
                "groups": tuple(RowGroups(item["names"], item["codes"], item["count"]) for item in fields["groups"]),
                "times": TimeAxis(**fields["times"]) if "times" in fields else None,
            }
        return None

    def write_rows(self, key: str, fields: Mapping[str, object]) -> None:
        """Store the value of `describe_rows`, unless an intact entry has it."""
        if not any(map(is_entry_intact, list_entries(self.path, f"rows-{key}"))):
            write_entry(self.path, f"rows-{key}", fields)

    def list_runs(self) -> list[Path]:
        """Return the run entries, latest first."""
        return list_entries(self.path, "run-" + "[0-9]" * 8)[::-1]

    def read_run(self, path: Path) -> dict[str, Any]:
        """Raises `CorruptEntryError`."""
        return read_entry(path, _RUN_FIELDS)

    def read_latest_run(self) -> dict[str, Any] | None:
        """Return the latest run, or None if there is none or it is corrupt."""
        return next((fields for _, fields in self._read_intact_entries(self.list_runs()[:1], _RUN_FIELDS)), None)

    def write_run(self, fields: Mapping[str, object]) -> None:
        """Append a run. A sequence number orders the runs, because the clocks of two machines may disagree."""
        sequence_number = max((int(path.name.split("-")[1]) for path in self.list_runs()), default=0) + 1
        write_entry(self.path, f"run-{sequence_number:08d}", fields)

    def _read_intact_entries(self, paths: list[Path], names: Sequence[str]) -> Iterator[tuple[Path, dict[str, Any]]]:
        for path in paths:
            try:
                yield path, read_entry(path, names)
            except CorruptEntryError as error:
                self.corruption_messages.append(str(error))


def describe_rows(results: FoldResults) -> dict[str, object]:
    """Return the fields of a rows entry."""
    time_fields = {} if results.times is None else {"times": dict(vars(results.times))}
    return {
        **time_fields,
        "labels": list(results.plan.labels),
        "rows": _describe_identity(results.rows),
        "groups": [{"names": item.names, "codes": item.codes, "count": item.count} for item in results.groups],
        "test_ids": results.test_ids,
        "test_rows": None if results.test_rows is None else _describe_identity(results.test_rows),
    }


def _describe_identity(identity: RowIdentity) -> dict[str, object]:
    return {"index": identity.index, "keys": identity.keys, "probe": identity.probe}


def _build_identity(fields: Mapping[str, Any]) -> RowIdentity:
    return RowIdentity(fields["index"], fields["keys"], fields["probe"])


def pack_rows(indices: np.ndarray) -> np.ndarray:
    """Return increasing row indices as a bit mask of dtype uint8, and any others as int64."""
    if not len(indices) or not (indices[1:] > indices[:-1]).all():
        return indices.astype(np.int64)
    mask = np.zeros(int(indices[-1]) + 1, dtype=bool)
    mask[indices] = True
    return np.packbits(mask)


def unpack_rows(packed: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.unpackbits(packed)) if packed.dtype == np.uint8 else packed


def compute_selection_digest(split_keys: Sequence[str]) -> str:
    """Identify the splits that one run trains, in order."""
    return hashlib.sha256(" ".join(split_keys).encode("ascii")).hexdigest()
