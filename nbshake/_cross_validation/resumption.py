"""Recover the finished splits of an earlier run, for `--only`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nbshake._cross_validation.aggregation import FoldPrediction, to_frame
from nbshake._cross_validation.results import UNKNOWN_CODE, FoldProvenance, FoldResults, SplitRecord, get_split_key
from nbshake._data.provenance import get_provenance
from nbshake._diagnostics import InputError, format_value


def recover_records(previous: object, name: str, current: FoldResults) -> tuple[SplitRecord, ...]:
    """Return the records behind `previous`, the value of the variable `name`: a `FoldResults` or its `oof`.

    Raises `InputError` unless they come from the splits, rows and test frame of `current`.
    """
    records = None
    if isinstance(previous, FoldResults):
        if previous.plan == current.plan and current.rows.has_same_order(previous.rows):
            _check_same_test_frame(previous, name, current)
            records = previous.records
    elif isinstance(previous, np.ndarray | pd.DataFrame) and previous.shape[:1] == (current.plan.row_count,):
        if current.test_ids is not None:
            raise InputError(
                f"{format_value(name)} holds no test predictions, so those of the other folds would be missing. Run "
                "all folds without --only."
            )
        records = _recover_from_oof(previous, current)
    if records is None:
        raise InputError(
            f"{format_value(name)} was not made from these folds, so filling it in could leak. Use the folds "
            "and the row order that made it, or run all folds without --only."
        )
    return records


def _check_same_test_frame(previous: FoldResults, name: str, current: FoldResults) -> None:
    if previous.test_ids is None or current.test_ids is None:
        is_same = previous.test_ids is current.test_ids
    else:
        is_same = len(previous.test_ids) == len(current.test_ids) and (
            previous.test_rows.has_same_order(current.test_rows)
            if previous.test_rows and current.test_rows
            else previous.test_ids.equals(current.test_ids)
        )
    if not is_same:
        origin = "without --test" if previous.test_ids is None else "with another --test frame or row order"
        raise InputError(
            f"{format_value(name)} was made {origin}, so its folds cannot be combined with this run's. Use the same "
            "--test, or run all folds without --only."
        )


def _recover_from_oof(oof: FoldPrediction, current: FoldResults) -> tuple[SplitRecord, ...] | None:
    plan = current.plan
    provenance = get_provenance(oof)
    if provenance and (
        provenance.plan != plan or not provenance.rows or not current.rows.has_same_order(provenance.rows)
    ):
        return None
    if current.has_overlapping_splits:
        # A mean cannot be taken apart, so the records must be there, and must still give these values.
        if not isinstance(provenance, FoldProvenance) or not provenance.records:
            return None
        expected = replace(current, records=provenance.records).oof
        return provenance.records if expected is not None and to_frame(expected).equals(to_frame(oof)) else None
    is_empty = np.asarray(pd.isna(oof)).reshape(len(oof), -1).all(axis=1)
    empty_shares = {get_split_key(split): is_empty[split.valid_indices].mean() for split in plan}
    if provenance is not None:
        code_by_split = {key: code for key, code in provenance.code_by_split.items() if empty_shares[key] < 1}
    # Predictions read back from disk have no provenance, but their NaN rows must coincide with whole folds.
    elif 1 in empty_shares.values() and set(empty_shares.values()) <= {0, 1}:
        code_by_split = {key: UNKNOWN_CODE for key, share in empty_shares.items() if share == 0}
    else:
        return None
    return tuple(
        SplitRecord(*key, _take_rows(oof, split.valid_indices), code_fingerprint=code_by_split[key])
        for split in plan
        if (key := get_split_key(split)) in code_by_split
    )


def _take_rows(oof: FoldPrediction, row_indices: np.ndarray) -> FoldPrediction:
    if isinstance(oof, np.ndarray):
        return np.asarray(np.asarray(oof)[row_indices])
    part = oof.take(row_indices).reset_index(drop=True)
    part.attrs = {}
    return part
