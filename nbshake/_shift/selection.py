"""Which columns are features, and which rows belong together."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nbshake._data.column_roles import ID_NAME, is_bookkeeping
from nbshake._data.columns import get_name_tokens, select_columns
from nbshake._data.encoding import encode_column, is_numeric
from nbshake._data.fold_names import contains_fold_word
from nbshake._data.groups import merge_groups
from nbshake._data.table import Table
from nbshake._diagnostics import InputError, format_values
from nbshake._folds.group_suggestion import is_entity_name
from nbshake._typing import IntArray

_TRUTH_NAME = re.compile(r"(?i)target|truth|label|y_true")
_PREDICTION_NAME = re.compile(r"(?i)(.*[_ .-])?(oof|preds?|predictions?|y_?hat)([_ .-].*|\d+)?")
_FILE_NAME = r"(?i)\.(?:jpe?g|png|tiff?|bmp|webp|dcm|nii|gz|np[yz]|wav|ogg|mp[34]|flac|txt|csv|json|parquet)$"
_PLACEHOLDER_VALUES = (0, 0.5, -1, -99, -999, -9999)
_SAMPLE_ROW_COUNT = 20_000
_MIN_COUNTER_LENGTH = 20
_MIN_GROUP_COUNT = 10


@dataclass(frozen=True)
class FeatureSelection:
    names: list[Hashable]
    left_out: dict[Hashable, str]  # the reason for each other column of the training frame
    group_names: list[Hashable]
    group_codes: IntArray | None  # of the training rows, and then the test rows


def select_features(
    train: Table, test: Table, features: Any, group: Any, known_roles: Mapping[Hashable, str]
) -> FeatureSelection:
    """`known_roles` gives the reason to leave out columns that the caller knows, such as the truth."""
    if group is None:
        candidates = [
            name
            for name in (*train.columns, *train.index_levels)
            if name not in known_roles and test.find_column(name) is not None
        ]
        named = [] if features is None else _read_names(train, test, features, "features")
        group_names = [name for name in candidates if name not in named and _is_group_column(train, test, name)][:1]
    else:
        group_names = [] if group is False else _read_names(train, test, group, "group")
    codes = [encode_column(join_column(train, test, name), sort=False).codes for name in group_names]
    group_codes = merge_groups(codes) if codes else None
    if features is not None:
        return FeatureSelection(_read_names(train, test, features, "features"), {}, group_names, group_codes)
    roles = dict.fromkeys(group_names, "the group") | dict(known_roles)
    reasons = {name: roles.get(name) or _find_reason_to_leave_out(train, test, name) for name in train.columns}
    names = [name for name, reason in reasons.items() if reason is None]
    left_out = {name: reason for name, reason in reasons.items() if reason is not None}
    if not names:
        described = format_values([f"{name}: {reason}" for name, reason in left_out.items()], 4)
        raise InputError(f"The training and test frames share no feature ({described}). Pass frames with the features.")
    return FeatureSelection(names, left_out, group_names, group_codes)


def join_column(train: Table, test: Table, name: Hashable) -> pd.Series:
    """Return the training rows' values, and then the test rows'."""
    columns = [train.get_column(name), test.get_column(test.find_column(name))]
    if columns[0].dtype != columns[1].dtype:
        columns = _unify_dtypes(columns)
    return pd.concat(columns, ignore_index=True)


def _unify_dtypes(columns: list[pd.Series]) -> list[pd.Series]:
    """Convert columns of different dtypes so that the representation of a value does not identify its frame."""
    kinds = {column.dtype.kind for column in columns}
    if kinds == {"f"}:
        return _round_to_lowest_precision(columns)
    if kinds <= set("iuf"):
        return columns
    if kinds == {"M"}:
        times = [pd.DatetimeIndex(column) for column in columns]
        is_naive = any(values.tz is None for values in times)
        return [pd.Series(values.tz_localize(None) if is_naive else values.tz_convert(None)) for values in times]
    return [column.astype(object) for column in columns]


def _round_to_lowest_precision(columns: list[pd.Series]) -> list[pd.Series]:
    """Round float columns to the narrowest of their dtypes. Values that overflow it are unchanged."""
    dtype = np.dtype(f"f{min(getattr(column.dtype, 'itemsize', 8) for column in columns)}")
    arrays = [column.to_numpy(np.float64, na_value=np.nan) for column in columns]
    with np.errstate(over="ignore"):
        return [
            pd.Series(np.where(np.abs(values) <= np.finfo(dtype).max, values.astype(dtype), values))
            for values in arrays
        ]


def _read_names(train: Table, test: Table, spec: Any, parameter_name: str) -> list[Hashable]:
    if get_name_tokens(train, spec) is None:
        raise InputError(f"{parameter_name} must name columns, since both the training and the test frame need them.")
    names = select_columns(train, spec, parameter_name).names
    if missing_names := [name for name in names if test.find_column(name) is None]:
        raise InputError(
            f"{parameter_name}: the test frame lacks {format_values(missing_names)}. Add it, or leave it out."
        )
    return names


def _sample_column(table: Table, name: Hashable) -> pd.Series:
    return table.get_column(table.find_column(name)).iloc[:: max(len(table) // _SAMPLE_ROW_COUNT, 1)]


def _is_group_column(train: Table, test: Table, name: Hashable) -> bool:
    """Whether the column is named as an entity, repeats, and has mostly new values in the test frame."""
    column = train.get_column(name)
    if (
        not is_entity_name(name)
        or not pd.api.types.is_hashable(column.iloc[0])
        or _has_fractions(_sample_column(train, name))
    ):
        return False
    codes = encode_column(join_column(train, test, name), sort=False).codes
    train_codes = np.unique(codes[: len(train)])
    is_repeated = _MIN_GROUP_COUNT <= len(train_codes) < 0.9 * len(train)
    return is_repeated and bool(np.isin(codes[len(train) :], train_codes).mean() < 0.5)


def _has_fractions(column: pd.Series) -> bool:
    return column.dtype.kind == "f" and bool((column.replace([np.inf, -np.inf], 0) % 1 > 0).any())


def _find_reason_to_leave_out(train: Table, test: Table, name: Hashable) -> str | None:
    if test.find_column(name) is None:
        return "not in the test frame"
    if is_bookkeeping(name) or contains_fold_word(name):
        return "an index or a fold column"
    if _TRUTH_NAME.fullmatch(str(name)) or _PREDICTION_NAME.fullmatch(str(name)):
        return "named as a truth or a prediction"
    train_values, test_values = (_sample_column(table, name).dropna() for table in (train, test))
    if not all(map(pd.api.types.is_hashable, (*train_values[:1], *test_values[:1]))):
        return "lists or arrays"
    if test_values.empty and test.get_column(test.find_column(name)).isna().all():
        return "empty in the test frame"
    train_count, test_count = train_values.nunique(), test_values.nunique()
    if train_count == 1 == test_count and str(train_values.iloc[0]).lower().startswith("train"):
        return "marks the frame"
    if train_count == 1 == test_count and re.search(r"(?i)train|test|split", str(name)):
        return "marks the frame"
    if train_count > 1 == test_count and _is_placeholder(train, test, name):
        return "a placeholder in the test frame"
    return "an id or a row counter" if _is_id(train_values, test_values, name) else None


def _is_placeholder(train: Table, test: Table, name: Hashable) -> bool:
    """Whether every test row holds one sentinel value that no training row holds, as in a sample submission."""
    test_column = test.get_column(test.find_column(name))
    if not is_numeric(test_column) or test_column.nunique(dropna=False) != 1:
        return False
    value = test_column.iloc[0]
    return value in _PLACEHOLDER_VALUES and not train.get_column(name).eq(value).any()


def _is_id(train_values: pd.Series, test_values: pd.Series, name: Hashable) -> bool:
    if train_values.dtype.kind in "mMb" or _has_fractions(train_values) or train_values.empty:
        return False
    if ID_NAME.fullmatch(str(name)):
        return train_values.nunique() > len(train_values) / 2
    if len(train_values) < _MIN_COUNTER_LENGTH or not (train_values.is_unique and test_values.is_unique):
        return False
    if not is_numeric(train_values):
        texts = train_values[:200].astype(str)
        if texts.str.contains(_FILE_NAME).all():
            return True
        return not texts.str.contains(r"\s|^\d{4}-\d\d-\d\d|^-?\d+[.,]\d+$").any()
    if not is_numeric(test_values):
        return False
    span = max(train_values.max(), test_values.max()) - min(train_values.min(), test_values.min())
    is_dense = len(train_values) < _SAMPLE_ROW_COUNT and float(span) < 3 * (len(train_values) + len(test_values))
    step_count = train_values.diff().nunique()
    return is_dense or step_count == 1 or (train_values.is_monotonic_increasing and test_values.is_monotonic_increasing)
