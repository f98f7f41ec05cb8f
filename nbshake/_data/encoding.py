"""Encode a column of any dtype as integer codes or as floats."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nbshake._diagnostics import InputError, format_value

INTEGER = re.compile(r"[+-]?[0-9]{1,30}")
DECIMAL_COMMA = re.compile(r"[+-]?[0-9.]*[0-9],[0-9]+([eE][+-]?[0-9]+)?")
_POINT_ZERO = re.compile(r"(-?[0-9]+)\.0+")
_BOOLEAN_CODINGS = [
    ("0", "1"),
    ("-1", "1"),
    ("-1", "+1"),
    ("false", "true"),
    ("no", "yes"),
    ("n", "y"),
    ("f", "t"),
    ("neg", "pos"),
    ("negative", "positive"),
]


@dataclass(frozen=True)
class EncodedColumn:
    """`codes` has each row's index into `values`, or -1 where the value is missing."""

    codes: np.ndarray
    values: list[Any]


def to_python_scalar(value: Any) -> Any:
    """Convert to a dtype-independent Python value: 2.0 becomes 2, and b"a " becomes "a"."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return value.strip()
    return int(value) if isinstance(value, float) and value.is_integer() else value


def normalize_key(value: Any) -> str:
    """Return the text by which labels, ids and column names are matched."""
    text = value.strip() if type(value) is str else str(to_python_scalar(value))
    if text.endswith("0") and "." in text and (match := _POINT_ZERO.fullmatch(text)):
        return match[1]
    return text


def is_number_text(text: str) -> bool:
    try:
        float(text.replace(",", "."))
    except ValueError:
        return False
    return True


def is_fraction_text(text: str) -> bool:
    return is_number_text(text) and not INTEGER.fullmatch(text)


def to_dense_series(column: pd.Series) -> pd.Series:
    """Convert to a dtype that pandas can hash and compare."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    return column.astype(np.float32) if column.dtype == np.float16 else column


def is_numeric(column: pd.Series) -> bool:
    if column.dtype == object:
        kind = pd.api.types.infer_dtype(column, skipna=True)
        return kind in ("integer", "floating", "mixed-integer-float", "decimal", "boolean")
    return column.dtype.kind in "biuf"


def encode_column(column: pd.Series, *, sort: bool = True) -> EncodedColumn:
    """Factorize `column`. Text is stripped, blank text is missing, and 1 equals "1"."""
    try:
        codes, uniques = pd.factorize(to_dense_series(column))
    except (TypeError, NotImplementedError):
        raise InputError(
            f"Column {format_value(column.name)} holds lists or other containers. It must have one scalar per row."
        ) from None
    if isinstance(uniques.dtype, np.dtype) and uniques.dtype.kind in "biuf":
        numbers = uniques.to_numpy()
        order = np.argsort(numbers) if sort else np.arange(len(numbers))
        values = numbers[order].tolist()
        if numbers.dtype.kind == "f":
            values = [int(value) if value.is_integer() else value for value in values]
        return EncodedColumn(_remap_codes(codes, np.argsort(order)) if sort else codes, values)
    values = uniques.tolist()
    keys = [normalize_key(value) if value == value else "" for value in values]  # Arrow keeps NaN as a value
    value_by_key = dict(zip(reversed(keys), reversed(values), strict=True))
    distinct_keys = [text for text in dict.fromkeys(keys) if text]
    if sort:
        distinct_keys = _sort_keys(distinct_keys, value_by_key)
    if distinct_keys != keys:
        code_by_key = {text: code for code, text in enumerate(distinct_keys)}
        codes = _remap_codes(codes, np.array([code_by_key.get(text, -1) for text in keys], dtype=np.intp))
    return EncodedColumn(
        codes,
        [text if type(value_by_key[text]) is str else to_python_scalar(value_by_key[text]) for text in distinct_keys],
    )


def _remap_codes(codes: np.ndarray, new_codes: np.ndarray) -> np.ndarray:
    return np.append(new_codes, -1)[codes]


def _sort_keys(keys: list[str], values: dict[str, Any]) -> list[str]:
    if all(INTEGER.fullmatch(text) for text in keys):
        return sorted(keys, key=lambda text: (int(text), text))
    if all(isinstance(values[text], int | float | np.number) for text in keys):
        return sorted(keys, key=values.__getitem__)
    return sorted(keys)


def combine_codes(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Return one code per distinct row of several code columns, numbered by first appearance."""
    combined = np.zeros(len(columns[0]), dtype=np.int64)
    for codes in columns:
        if combined.max() >= 2**31:
            combined = pd.factorize(combined)[0]
        combined *= int(codes.max()) + 2
        combined += codes
    return np.asarray(pd.factorize(combined)[0])


def parse_boolean_labels(values: Sequence[Any]) -> np.ndarray | None:
    """Return a mask of the true values, or None unless all belong to one coding such as 0/1 or no/yes."""
    if len(values) > 8:
        return None
    keys = [normalize_key(value).casefold() for value in values]
    for coding in _BOOLEAN_CODINGS:
        if set(keys) <= set(coding):
            return np.array([key == coding[1] for key in keys], dtype=bool)
    return None


def to_numbers(column: pd.Series, source_name: str) -> np.ndarray:
    """Convert to float64, with NaN where it is missing."""
    if column.dtype.kind in "biuf":
        return np.asarray(to_dense_series(column).to_numpy(dtype=np.float64, na_value=np.nan))
    encoded = encode_column(column, sort=False)
    numbers = np.full(len(encoded.values) + 1, np.nan)
    for code, value in enumerate(encoded.values):
        try:
            numbers[code] = float(value)
        except (TypeError, ValueError):
            hint = (
                'Read the file with decimal="," (or thousands=",").'
                if DECIMAL_COMMA.fullmatch(str(value))
                else "Correct or drop such rows, or choose another column."
            )
            raise InputError(
                f"{source_name} needs numbers, but column {format_value(column.name)} holds "
                f"{format_value(value)}. {hint}"
            ) from None
    return numbers[encoded.codes]


def to_matrix(frame: pd.DataFrame, source_name: str) -> np.ndarray:
    """Convert all columns to float64. The result may be a view of the user's data, so never write to it."""
    if has_numpy_numeric_dtypes(frame):
        return np.asarray(frame.to_numpy(dtype=np.float64))
    return np.array([to_numbers(column, source_name) for _, column in frame.items()]).T


def has_numpy_numeric_dtypes(frame: pd.DataFrame) -> bool:
    """Return whether every column is a NumPy array of numbers."""
    return all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in set(frame.dtypes.tolist()))


def sample_keys(column: pd.Series) -> list[str]:
    """Return the normalized text of about 200 evenly spaced values, without missing ones."""
    return [normalize_key(value) for value in column.iloc[:: len(column) // 200 + 1].dropna().tolist()]


def has_fractions(column: pd.Series) -> bool:
    """Return whether a numeric column holds a value that is not an integer."""
    if not is_numeric(column):
        return False
    numbers = to_numbers(column, "pred")
    return bool((numbers > np.floor(numbers)).any())
