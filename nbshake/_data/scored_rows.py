"""The rows that can be scored: those that every out-of-fold model in `pred` validates."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
from scipy import sparse

from nbshake._data.columns import get_name_tokens, select_columns
from nbshake._data.ids import find_id_columns
from nbshake._data.provenance import OutOfFoldModel, Provenance, find_recorded_rows, get_provenance
from nbshake._data.row_alignment import RowAlignment, align_rows
from nbshake._data.table import Table
from nbshake._diagnostics import InputError, format_count, format_value, format_values
from nbshake._result import unwrap_panels
from nbshake._validation import LIMITS


@runtime_checkable
class _Plan(Protocol):
    """The part of `SplitPlan`, which is in a higher layer, that is read here."""

    repeat_count: int

    @property
    def validated_rows(self) -> np.ndarray: ...

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[tuple[int, Hashable, np.ndarray, np.ndarray]]: ...


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """`table` holds the rows of `full_table` at `indices`, which is None if those are all rows."""

    full_table: Table
    table: Table
    indices: np.ndarray | None = None

    @property
    def description(self) -> str:
        """A clause that counts the excluded rows; empty if there are none."""
        if self.indices is None:
            return ""
        return f", leaving out {format_count(len(self.full_table) - len(self.table), 'row')} never validated"

    def restrict_columns(self, spec: Any, parameter_name: str) -> Any:
        """Convert a column argument for `full_table` to one for `table`. Names and switches are returned unchanged."""
        if self.indices is None or spec is None or get_name_tokens(self.full_table, spec) is not None:
            return spec
        values = select_columns(self.full_table, spec, parameter_name).values
        return values[self.indices] if sparse.issparse(values) else values.take(self.indices).set_axis(self.table.index)

    def align(self, source: Table, on: Any, excluded_columns: Collection[Hashable]) -> RowAlignment:
        """Pair each row of `table` with a row of `source`. A source with ids need not have the excluded rows."""
        if self.indices is not None and (id_columns := find_id_columns(self.full_table, source, on, excluded_columns)):
            return align_rows(self.table, source, on=id_columns, excluded_columns=excluded_columns)
        alignment = align_rows(self.full_table, source, on=on, excluded_columns=excluded_columns)
        if self.indices is None:
            return alignment
        return replace(
            alignment, indices=self.indices if alignment.indices is None else alignment.indices[self.indices]
        )


def resolve_scored_rows(
    table: Table, pred: Any, on: Any, excluded_columns: Collection[Hashable]
) -> tuple[ScoredRows, Any]:
    """Return the rows to score, and `pred` with each `OutOfFoldModel` replaced by its predictions.

    Raises `InputError` if a row of `table` belongs to a split that has not finished.
    """
    is_scored = np.ones(len(table), dtype=bool)

    def unwrap_models(value: Any, source_name: str) -> Any:
        if isinstance(value, Mapping):
            return {name: unwrap_models(model, f"model {format_value(name)}") for name, model in value.items()}
        if isinstance(value, list | tuple) and len(value) <= LIMITS["models"]:
            models = [
                unwrap_models(model, f"{source_name}[{index}]") if _can_hold_models(model) else model
                for index, model in enumerate(value)
            ]
            return models if isinstance(value, list) else tuple(models)
        if isinstance(value, OutOfFoldModel) and (value := value.oof) is None:
            raise InputError(
                f"There are no predictions in {source_name}: no split that returns one has finished, or it is a "
                "pickled Blend, which omits its fitted rows. Run or fit it again."
            )
        if (provenance := get_provenance(value)) is not None and isinstance(plan := provenance.plan, _Plan):
            is_finished = len(provenance.code_by_split) == len(plan)
            if not (is_finished and plan.validated_rows.all()):
                indices = _locate_rows(table, Table(value, source_name), on, excluded_columns)
                if not is_finished:
                    _check_no_missing_splits(provenance, plan, indices, source_name)
                np.logical_and(is_scored, plan.validated_rows[indices], out=is_scored)
        return value

    pred = unwrap_models(unwrap_panels(pred), "pred")
    if is_scored.all():
        return ScoredRows(table, table), pred
    if not is_scored.any():
        raise InputError("No row of the data is validated by every model in pred. Run the models on the same folds.")
    row_indices = np.flatnonzero(is_scored)
    return ScoredRows(table, table.take(row_indices), row_indices), pred


def _locate_rows(table: Table, source: Table, on: Any, excluded_columns: Collection[Hashable]) -> np.ndarray:
    """Prefer the recorded rows, since an id column of `source` is missing in the rows that were never validated."""
    with suppress(InputError):  # ids may still identify the rows; if not, `align_rows` raises this error again
        if (indices := find_recorded_rows(table, source)) is not None:
            return indices
    indices = align_rows(table, source, on=on, excluded_columns=excluded_columns).indices
    return np.arange(len(table)) if indices is None else indices


def _can_hold_models(value: object) -> bool:
    """A fast rejection of scalars, since a list may hold one model's values."""
    return not isinstance(value, str | int | float | np.generic)


def _check_no_missing_splits(provenance: Provenance, plan: _Plan, row_indices: np.ndarray, source_name: str) -> None:
    missing_labels = [
        label
        for repeat, label, _, valid_indices in plan
        if (repeat, label) not in provenance.code_by_split and np.isin(valid_indices, row_indices).any()
    ]
    if missing_labels:
        raise InputError(
            f"The run behind {source_name} is unfinished: {format_count(len(missing_labels), 'split')} of "
            f"{len(plan):,} missing, in fold {format_values(list(dict.fromkeys(missing_labels)))}. Run the missing "
            "folds (--only), or keep only the rows of the finished ones."
        )
