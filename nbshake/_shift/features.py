"""Encode a column of any kind as numbers, alike in the training and the test rows."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from nbshake._data.encoding import EncodedColumn, encode_column, is_numeric, to_numbers
from nbshake._data.table import Table
from nbshake._data.times import read_row_times
from nbshake._diagnostics import InputError
from nbshake._typing import FloatArray

MAX_CATEGORY_COUNT = 100  # rarer values share one more code
_MIN_TEXT_SHARE = 0.3  # of distinct values among the rows; with more, a column is free text


@dataclass(frozen=True)
class Feature:
    """`values` has the training rows and then the test rows. NaN is missing."""

    name: Hashable
    kind: Literal["number", "date", "category", "text length"]
    values: FloatArray  # a date is in seconds since 1970, and a category an index into `categories`
    categories: tuple[Any, ...] = ()
    extra_values: tuple[FloatArray, ...] = ()  # further inputs of the classifier
    unseen_shares: pd.Series | None = None  # of the test rows, for each category that training lacks
    category_codes: FloatArray | None = None  # as `values`, but each rare category has its own code


def encode_feature(column: pd.Series, train_count: int) -> Feature:
    name = column.name
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind == "M":
        return Feature(name, "date", _to_seconds(pd.Index(column)))
    if is_numeric(column) and column.dtype.kind != "b":
        return Feature(name, "number", _replace_infinite(column.to_numpy(np.float64, na_value=np.nan)))
    encoded = encode_column(column, sort=False)
    distinct = pd.Series(encoded.values, dtype=object)
    if len(distinct) > 2 and not isinstance(column.dtype, pd.CategoricalDtype):
        with suppress(InputError):
            return Feature(name, "number", _expand_to_rows(_replace_infinite(to_numbers(distinct, "")), encoded))
        with suppress(InputError):
            times = read_row_times(Table(distinct.to_frame("time"), ""), "time", "")
            if isinstance(times, pd.DatetimeIndex):
                return Feature(name, "date", _expand_to_rows(_to_seconds(times), encoded))
    if len(distinct) > max(MAX_CATEGORY_COUNT, _MIN_TEXT_SHARE * len(column)):
        texts = distinct.astype(str)
        lengths = texts.str.len().to_numpy(np.float64)
        shares = (
            texts.str.count(pattern).to_numpy(np.float64) / np.maximum(lengths, 1)
            for pattern in (r"\s", "[0-9]", "[A-Z]", "[a-z]")
        )
        return Feature(
            name,
            "text length",
            _expand_to_rows(lengths, encoded),
            extra_values=tuple(_expand_to_rows(share, encoded) for share in shares),
        )
    return _encode_categories(name, encoded, train_count)


def _encode_categories(name: Hashable, encoded: EncodedColumn, train_count: int) -> Feature:
    train_counts, test_counts = (
        np.bincount(codes + 1, minlength=len(encoded.values) + 1)[1:]
        for codes in np.split(encoded.codes, [train_count])
    )
    counts = train_counts + test_counts
    order = np.argsort(-counts, kind="stable")
    categories = [encoded.values[index] for index in order[:MAX_CATEGORY_COUNT]]
    extra_values: tuple[FloatArray, ...] = ()
    if len(order) > MAX_CATEGORY_COUNT:
        categories.append("(other)")
        extra_values = (_expand_to_rows(counts.astype(np.float64), encoded),)
    shares = pd.Series(test_counts / (len(encoded.codes) - train_count), pd.Index(encoded.values, tupleize_cols=False))
    unseen_shares = shares[(train_counts == 0) & (test_counts > 0)].sort_values(ascending=False, kind="stable")
    codes = _expand_to_rows(np.argsort(order).astype(np.float64), encoded)
    capped_codes = np.minimum(codes, MAX_CATEGORY_COUNT)
    return Feature(name, "category", capped_codes, tuple(categories), extra_values, unseen_shares, codes)


def _expand_to_rows(value_by_code: FloatArray, encoded: EncodedColumn) -> FloatArray:
    return np.append(value_by_code, np.nan)[encoded.codes]


def _to_seconds(times: pd.Index) -> FloatArray:
    epoch = pd.Timestamp(0, tz="UTC" if getattr(times, "tz", None) else None).as_unit("s")
    return np.asarray((times - epoch).total_seconds(), dtype=np.float64)


def _replace_infinite(values: FloatArray) -> FloatArray:
    return values.clip(-1e30, 1e30)
