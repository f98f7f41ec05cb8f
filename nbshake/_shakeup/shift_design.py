"""The `shift` of a simulation, as the proportions of the test set."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from nbshake._data.columns import find_named_columns
from nbshake._data.row_identity import UnidentifiedRowsError
from nbshake._data.table import is_frame
from nbshake._diagnostics import InputError, format_values
from nbshake._folds.inheritance import find_inherited_groups
from nbshake._metrics.evaluation_data import EvaluationData
from nbshake._shakeup.mix import Mix
from nbshake._shift.result import Shift


def read_shift(data: EvaluationData, shift: Any, group: Any, seed: int) -> Shift:
    """`shift` is a `Shift` or the test frame. `group` is the call's own argument."""
    full_table = data.rows.full_table
    roles: dict[Hashable, str] = dict.fromkeys(data.truth.columns.source_columns, "the truth")
    for model in data.models.model_columns:
        if model.table is data.table or model.source_column is not None:
            roles |= dict.fromkeys(
                model.columns if model.table is data.table else [model.source_column], "a prediction"
            )
    if isinstance(shift, Shift):
        if truth_names := [name for name in data.truth.columns.source_columns if name in shift.features.index]:
            raise InputError(
                f"shift was measured with the truth, {format_values(truth_names)}, as a feature. Pass the test frame "
                "as shift, or leave the truth out of measure_shift's features."
            )
        return shift
    if not is_frame(shift):
        raise InputError(f"shift must be the test frame or the result of measure_shift, not a {type(shift).__name__}.")
    from nbshake._shift.measure import measure_table_shift  # it imports scikit-learn, which is slow

    names = find_named_columns(full_table, group)
    if group is None and (inherited := find_inherited_groups(data.models)) is not None:
        names = list(inherited.groups.names)
    shared_names = [name for name in names if name in full_table.columns and name in list(shift.columns)]
    return measure_table_shift(full_table, shift, None, False if group is False else shared_names or None, seed, roles)


def convert_shift_to_mix(data: EvaluationData, shift: Shift) -> Mix | None:
    """Return None where the sets do not differ, so that the boards are drawn as without a shift."""
    try:
        indices = shift.rows.find_rows(data.rows.full_table)
    except UnidentifiedRowsError:
        raise InputError(
            "The rows of the data cannot be matched to the training rows that shift was measured on. Pass the test "
            "frame as shift, or call measure_shift on this data."
        ) from None
    if not shift.is_shifted:
        return None
    strata = shift.strata if indices is None else shift.strata[indices]
    strata = strata if data.rows.indices is None else strata[data.rows.indices]
    present, codes = np.unique(strata, return_inverse=True)
    # A stratum that the scored rows lack passes its share to the nearest one.
    nearest = np.abs(np.arange(len(shift.test_shares))[:, None] - present).argmin(axis=1)
    shares = np.bincount(nearest, shift.test_shares, len(present))
    return Mix(codes, shares, f"match the test set's features (AUC {shift.auc:.2f} against training)", "shift")
