"""The cache of one fold loop: compute its keys, load the splits that are unchanged, and save the others."""

import os
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nbshake._cross_validation.cache.code_state import CodeSnapshot, CodeState, find_changed_names
from nbshake._cross_validation.cache.entries import get_directory_name
from nbshake._cross_validation.cache.run_directory import (
    RunDirectory,
    StoredSplit,
    compute_selection_digest,
    describe_rows,
    pack_rows,
)
from nbshake._cross_validation.cache.serialization import UnsupportedValueError
from nbshake._cross_validation.cache.value_digests import UnhashableValueError, ValueHasher
from nbshake._cross_validation.results import FoldResults, SplitKey, SplitRecord, get_split_key
from nbshake._data.table import Table
from nbshake._diagnostics import InputError, format_count, format_value, format_values
from nbshake._folds.plan import Split

# Increase it when a change in hashing or in the alignment of predictions makes earlier entries unsafe to reuse.
_KEY_VERSION = 1
_KEY_LENGTH = 32

# Maps the digest of the state that a run left in this process to the equivalent state that it started from.
_initial_snapshots: dict[str, CodeSnapshot] = {}


def read_cache_directory(value: object, parameter_name: str) -> Path:
    """Return an absolute path, because the user's code may change the working directory."""
    if not isinstance(value, str | os.PathLike) or not os.fspath(value) or "\0" in str(value):
        raise InputError(f"{parameter_name} must be the path of a directory, such as 'runs', not {value!r}.")
    path = Path(value).expanduser().absolute()
    if files := [parent for parent in (path, *path.parents) if parent.is_file()]:
        raise InputError(f"{parameter_name}: {format_value(str(files[0]))} is a file. Name a directory.")
    return path


class RunCache:
    """The cache as one run of the fold loop sees it. A failure to hash or to write is reported, and never raised.

    Parameters
    ----------
    cache_directory : Path
        Created when the first split is saved.
    name : str
        The run's key in the result of `load_results`.
    code : CodeState
        The user's code and the values that it reads.
    """

    def __init__(self, cache_directory: Path, name: str, code: CodeState) -> None:
        self._directory = RunDirectory(cache_directory / get_directory_name(name))
        self._name = name
        self._code = code
        self._inputs: dict[str, str] = {}
        self._snapshot = CodeSnapshot()
        self._keys: dict[SplitKey, str] = {}
        self._selection = ""
        self._stored_splits: dict[SplitKey, StoredSplit] = {}
        self._entry_names: dict[SplitKey, str] = {}
        self._carried_names: list[str] = []
        self._run_fields: dict[str, Any] = {}
        self._rows_fields: dict[str, object] = {}
        self._metric_name: str | None = None
        self._has_trained = False
        self._is_run_registered = False
        self._messages: list[str] = []

    @contextmanager
    def track_run(
        self, data: Table, test: Table | None, labels: Collection[Hashable], get_results: Callable[[], FoldResults]
    ) -> Iterator[None]:
        """Look up the folds `labels` on entry, and record the run on a normal exit."""
        __tracebackhide__ = True
        self._start_run(data, test, labels, get_results())
        self._print_messages()
        try:
            yield
            if self._keys:
                self._finish_run(get_results())
        finally:
            if self._has_trained:
                self._remember_initial_state()
            self._print_messages()

    def load_split(self, split: Split) -> SplitRecord | None:
        """Return the stored record of `split`, or None if the split must be trained."""
        self._print_messages()
        stored = self._stored_splits.pop(get_split_key(split), None)
        if stored is None:
            self._has_trained = bool(self._keys)
            return None
        self._entry_names[stored.record.key] = stored.entry_name
        return stored.record

    def save_split(self, split: Split, record: SplitRecord) -> None:
        """Store `record`, just after its split has been trained."""
        if not self._keys:
            return
        if not self._carried_names:
            self._carried_names = self._code.find_carried_state(self._snapshot, self._code.take_snapshot())
            if self._carried_names:
                self._messages.append(
                    f"the code changes {format_values(self._carried_names)}, which it also reads, so the splits depend "
                    "on each other and are loaded only all together. Create the value inside the code to avoid this."
                )
        fields = {"metric_name": self._metric_name, "selection": self._selection, "carried_names": self._carried_names}
        with self._report_write_error(f"fold {split.label} was not saved, and is kept in memory only"):
            self._entry_names[record.key] = self._directory.write_split(self._keys[record.key], split, record, **fields)
        if not self._is_run_registered and record.key in self._entry_names:
            # With this, the run can be loaded as soon as its last split is saved, by this process or another.
            self._write_run(self._run_fields)

    def _start_run(self, data: Table, test: Table | None, labels: Collection[Hashable], results: FoldResults) -> None:
        latest_run = self._directory.read_latest_run()
        current_snapshot = self._code.take_snapshot()
        errors = list(current_snapshot.errors.values())
        try:
            self._inputs = {
                "the data": _compute_key(data.source, data.source_name),
                "the test frame": _compute_key(None if test is None else test.source, "the test frame"),
                "the code": self._code.code_digest,
            }
        except UnhashableValueError as error:
            errors.append(str(error))
        if errors:
            self._messages.append(f"not used, because {errors[0]}. Every split trains, and none is saved.")
            return
        self._snapshot = _initial_snapshots.get(self._digest_state(current_snapshot), current_snapshot)
        state_digest = self._digest_state(self._snapshot)
        for split in results.plan:
            rows = [pack_rows(split.train_indices), pack_rows(split.valid_indices)]
            self._keys[get_split_key(split)] = _compute_key([state_digest, split.repeat, split.label, *rows])
        self._metric_name = results.metric_name
        self._rows_fields = describe_rows(results)
        # The digests of the frames determine the row identities, which are large.
        identities = {"rows": self._inputs["the data"], "test_rows": self._inputs["the test frame"], "test_ids": None}
        self._run_fields = {
            "name": self._name,
            "inputs": self._inputs,
            "variables": self._snapshot.variable_digests,
            "split_keys": list(self._keys.values()),
            "rows_key": _compute_key(self._rows_fields | identities),
            "evaluations": {},
            "oof_scores": (),
            "metric_name": self._metric_name,
            "target": vars(results.target),
        }
        self._look_up_splits({key: digest for key, digest in self._keys.items() if key[1] in labels}, latest_run)

    def _look_up_splits(self, keys: dict[SplitKey, str], latest_run: dict[str, Any] | None) -> None:
        self._selection = compute_selection_digest(list(keys.values()))
        preferred_names = latest_run["evaluations"] if latest_run else ()
        for key, digest in keys.items():
            if (stored := self._directory.read_split(digest, self._selection, preferred_names)) is not None:
                self._stored_splits[key] = stored
        self._messages += [f"skipped a corrupt entry: {text}." for text in self._directory.corruption_messages[:3]]
        carried_names = [name for stored in self._stored_splits.values() for name in stored.carried_names]
        if carried_names and len(self._stored_splits) < len(keys):
            self._stored_splits.clear()
            names_text = format_values(list(dict.fromkeys(carried_names)))
            self._messages.append(f"every split trains again, because each one changes {names_text} for the next.")
        elif self._stored_splits:
            self._report_loaded_splits(len(keys), carried_names)
        elif latest_run is not None and (changes := self._describe_changes(latest_run)):
            self._messages.append(f"training again, because {changes} changed since the last run of {self._name}.")

    def _report_loaded_splits(self, selected_count: int, carried_names: list[str]) -> None:
        count_text = f"{len(self._stored_splits):,} of {format_count(selected_count, 'split')}"
        self._messages.append(f"loading {count_text} from {self._directory.path.parent}.")
        if names := sorted({*self._snapshot.accumulator_names, *carried_names}):
            self._messages.append(
                f"the code does not run for a loaded split, so {format_values(names)} will lack that split's part."
            )

    def _describe_changes(self, run: dict[str, Any]) -> str:
        changes = [name for name, digest in self._inputs.items() if run["inputs"].get(name) != digest]
        names = find_changed_names(run["variables"], self._snapshot.variable_digests)
        changes += [format_value(name) if name.isidentifier() else name for name in names]
        if not changes and run["split_keys"] != self._run_fields["split_keys"]:
            has_same_names = run["variables"].keys() == self._snapshot.variable_digests.keys()
            return "the splits" if has_same_names else "the set of variables that the code reads"
        return ", ".join(changes)

    def _finish_run(self, results: FoldResults) -> None:
        """Record a complete run with its scores, unless `--only` mixed it with splits from other inputs."""
        if not results.is_complete:
            return
        evaluations = {}
        for record in results.records:
            entry_name = self._entry_names.get(record.key) or self._find_equal_entry(record)
            if entry_name is None:
                return
            evaluations[entry_name] = {"scores": record.scores, "label_column_indices": record.label_column_indices}
        self._write_run(self._run_fields | {"evaluations": evaluations, "oof_scores": results.oof_scores})

    def _find_equal_entry(self, record: SplitRecord) -> str | None:
        stored = self._directory.read_split(self._keys[record.key], self._selection)
        if stored is None:
            return None
        digests = {_compute_key([item.valid_prediction, item.test_prediction]) for item in (record, stored.record)}
        return stored.entry_name if len(digests) == 1 else None

    def _write_run(self, fields: dict[str, Any]) -> None:
        with self._report_write_error("this run was not recorded for load_results"):
            if not self._is_run_registered:
                self._directory.write_rows(fields["rows_key"], self._rows_fields)
            if repr(self._directory.read_latest_run()) != repr(fields):  # as text, so that NaN equals NaN
                self._directory.write_run(fields)
            self._is_run_registered = True

    def _remember_initial_state(self) -> None:
        """Let a rerun hit although this run has fitted estimators, or left loop variables, that the code reads."""
        snapshot = self._code.take_snapshot()
        if not snapshot.errors and not self._code.find_carried_state(self._snapshot, snapshot):
            _initial_snapshots[self._digest_state(snapshot)] = self._snapshot

    def _digest_state(self, snapshot: CodeSnapshot) -> str:
        return _compute_key([_KEY_VERSION, self._inputs, sorted(snapshot.digests.items())])

    @contextmanager
    def _report_write_error(self, consequence: str) -> Iterator[None]:
        try:
            yield
        except (OSError, UnsupportedValueError) as error:
            self._messages.append(f"{consequence}: {error}.")

    def _print_messages(self) -> None:
        """Messages wait for this call, because a split's line of the log is unfinished while it is saved."""
        for message in dict.fromkeys(self._messages):
            print(f"Cache: {message}", flush=True)
        self._messages.clear()


def _compute_key(value: object, name: str = "the key") -> str:
    return ValueHasher({}).digest_variable(name, {name: value}, None).hex()[:_KEY_LENGTH]
