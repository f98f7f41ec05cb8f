import datetime
import decimal
import errno
import json
import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbshake import InputError
from nbshake._cross_validation.cache.entries import CorruptEntryError, get_directory_name, read_entry, write_entry
from nbshake._cross_validation.cache.run_directory import pack_rows, unpack_rows
from nbshake._cross_validation.cache.serialization import Encoder, UnsupportedValueError, decode

TIMES = pd.to_datetime(["2020-01-01", None, "2020-07-01"])
COLUMNS = {
    "float32": np.array([1.5, np.nan, np.inf], dtype=np.float32),
    "uint64": np.array([0, 1, 2**64 - 1], dtype=np.uint64),
    "bool": [True, False, True],
    "text": ["a\0", None, "é"],
    "object_text": pd.Series(["a", "b", "nan"], dtype=object),
    "string": pd.array(["a", None, ""], dtype="string"),
    "mixed": [1, "1", 1.0],
    "lists": [["a", "b"], [], [1]],
    "category": pd.Categorical(["b", None, "a"], categories=["b", "c", "a"], ordered=True),
    "intervals": pd.cut([1, 5, 9], 2),
    "nullable": pd.array([2**60 + 1, None, 3], dtype="Int64"),
    "boolean": pd.array([True, None, False], dtype="boolean"),
    "arrow": pd.array([1, None, 3], dtype="int32[pyarrow]"),
    "datetime": TIMES,
    "zoned": TIMES.tz_localize("Europe/Paris"),
    "period": TIMES.to_period("M"),
    "timedelta": TIMES - TIMES[0],
    "objects": [datetime.date(2020, 1, 1), decimal.Decimal("1.10"), b"\xff"],
}


@pytest.mark.parametrize("name", COLUMNS)
def test_write_entry_round_trips_column_and_index(tmp_path, name):
    frame = pd.DataFrame({name: COLUMNS[name], ("a", 1): 0, 2.5: "x"})
    if name != "lists":
        frame.index = pd.Index(frame[name], dtype=frame[name].dtype)
    path = write_entry(tmp_path, "split", {"value": frame})
    pd.testing.assert_frame_equal(read_entry(path, ["value"])["value"], frame, check_exact=True)
    assert all(np.load(file, allow_pickle=False) is not None for file in path.glob("*.npy"))


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary() | st.dates(),
        lambda items: st.lists(items) | st.tuples(items, items) | st.dictionaries(st.text() | st.integers(), items),
    )
)
def test_decode_inverts_encode_through_strict_json(value):
    assert repr(decode(json.loads(json.dumps(Encoder().encode(value), allow_nan=False)), {})) == repr(value)


@given(st.lists(st.integers(0, 40)))
def test_unpack_rows_inverts_pack_rows(indices):
    assert unpack_rows(pack_rows(np.array(indices, dtype=int))).tolist() == indices


def test_read_entry_detects_every_truncation_and_flipped_bit(tmp_path):
    path = write_entry(tmp_path, "split", {"value": np.arange(3.0), "label": 7})
    for file in path.iterdir():
        content = file.read_bytes()
        for index in range(len(content)):
            flipped = content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :]
            for corrupt_content in (content[:index], flipped):
                file.write_bytes(corrupt_content)
                with pytest.raises(CorruptEntryError):
                    read_entry(path, ["value", "label"])
        file.write_bytes(content)


def test_read_entry_refuses_newer_format_version(tmp_path):
    path = write_entry(tmp_path, "split", {})
    (path / "manifest.json").write_text('{"format_version": 2}')
    with pytest.raises(InputError, match="format version 2"):
        read_entry(path, [])


def test_read_entry_ignores_unknown_fields(tmp_path):
    assert read_entry(write_entry(tmp_path, "rows", {"label": 1, "times": np.arange(3)}), ["label"]) == {"label": 1}


def test_write_entry_leaves_nothing_after_error(tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(UnsupportedValueError):
        write_entry(tmp_path, "split", {"value": np.array([object()])})
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        write_entry(tmp_path, "split", {"value": np.arange(3)})
    assert list(tmp_path.iterdir()) == []


def test_get_directory_name_is_portable_and_distinct():
    names = ["a", "A", "../a", "<lambda>", "con", "é" * 500, "", "a/b", "a_b"]
    directory_names = [get_directory_name(name) for name in names]
    assert len({name.lower() for name in directory_names}) == len(names)
    assert all(name.replace("-", "_").replace("_", "").isalnum() and len(name) < 60 for name in directory_names)
