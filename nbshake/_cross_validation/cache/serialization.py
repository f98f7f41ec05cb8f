"""Convert labels, arrays and frames to JSON nodes that refer to plain NumPy arrays, and back. Nothing is pickled.

A node is a JSON scalar, a list of nodes, or an object with a `type`. Stored nodes must stay readable in every release.
"""

import datetime
import decimal
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

type Node = Any

_JSON_SCALAR_TYPES = (type(None), bool, int, str)
_PLAIN_DTYPE_KINDS = "biufcmMSU"
_MASKED_ARRAY_TYPES = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)
_TEXT_SCALARS: dict[str, tuple[type, Callable[[Any], str], Callable[[str], object]]] = {
    "float": (float, repr, float),  # JSON has no NaN or infinity
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "time": (datetime.time, str, datetime.time.fromisoformat),
    "datetime": (datetime.datetime, str, datetime.datetime.fromisoformat),
    "na": (type(pd.NA), str, lambda _: pd.NA),
    "nat": (type(pd.NaT), str, lambda _: pd.NaT),
}


class UnsupportedValueError(Exception):
    """A value has no representation without pickle."""


class Encoder:
    """Builds nodes, and collects the arrays that they refer to in `arrays`, by file name."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}

    def encode(self, value: Any) -> Node:
        """Return the node of `value`. Raises `UnsupportedValueError`."""
        if type(value) in _JSON_SCALAR_TYPES:
            return value
        for name, (scalar_type, format_scalar, _) in _TEXT_SCALARS.items():
            if type(value) is scalar_type:
                return {"type": name, "text": format_scalar(value)}
        match value:
            case np.str_():
                return str(value)
            case np.generic() if value.dtype.kind in "biufcmM":
                return {"type": "scalar", "dtype": value.dtype.str, "hex": value.tobytes().hex()}
            case pd.Timestamp():
                timezone = None if value.tz is None else _get_timezone_name(value.tz)
                return {"type": "timestamp", "utc": self.encode(value.to_datetime64()), "timezone": timezone}
            case pd.Timedelta():
                return {"type": "timedelta", "value": self.encode(value.to_timedelta64())}
            case pd.Period():
                return {"type": "period", "ordinal": value.ordinal, "frequency": value.freqstr}
            case pd.Interval():
                return {"type": "interval", "arguments": self.encode([value.left, value.right, value.closed])}
            case list():
                return [self.encode(item) for item in value]
            case tuple():
                return {"type": "tuple", "items": self.encode(list(value))}
            case dict():
                return {"type": "dict", "items": self.encode([list(item) for item in value.items()])}
            case np.ndarray():
                return self._encode_array(np.asarray(value))
            case pd.Index():
                return self._encode_index(value)
            case pd.Series():
                labels = {"index": self.encode(value.index), "name": self.encode(value.name)}
                return {"type": "series", "values": self._encode_column(value), **labels}
            case pd.DataFrame():
                labels = {"index": self.encode(value.index), "columns": self.encode(value.columns)}
                values = [self._encode_column(column) for _, column in value.items()]
                return {"type": "frame", "values": values, **labels}
        raise UnsupportedValueError(f"a value of type {type(value).__name__} cannot be stored without pickle")

    def _encode_array(self, array: np.ndarray) -> Node:
        if array.dtype.kind in _PLAIN_DTYPE_KINDS:
            file_name = f"{len(self.arrays)}.npy"
            self.arrays[file_name] = array
            return {"type": "array", "file": file_name}
        items = [item if type(item) is str else self.encode(item) for item in array.ravel().tolist()]
        text = np.frombuffer(json.dumps(items).encode("ascii"), np.uint8)
        return {"type": "object_array", "shape": list(array.shape), "json": self._encode_array(text)}

    def _encode_index(self, index: pd.Index) -> Node:
        names = self.encode(list(index.names))
        if isinstance(index, pd.RangeIndex):
            return {"type": "range_index", "range": [index.start, index.stop, index.step], "names": names}
        if isinstance(index, pd.MultiIndex):
            levels = self.encode(list(index.levels))
            return {"type": "multi_index", "levels": levels, "codes": self.encode(list(index.codes)), "names": names}
        return {"type": "index", "values": self._encode_column(index), "names": names}

    def _encode_column(self, column: pd.Series | pd.Index) -> Node:
        dtype = column.dtype
        values = column.array
        if isinstance(dtype, np.dtype):
            return self._encode_array(column.to_numpy())
        if isinstance(dtype, pd.CategoricalDtype):
            parts = {"codes": self.encode(values.codes), "categories": self.encode(dtype.categories)}
            return {"type": "categorical", "ordered": bool(dtype.ordered), **parts}
        if isinstance(dtype, pd.DatetimeTZDtype):
            utc = self.encode(values.tz_convert(None).to_numpy())
            return {"type": "zoned_datetimes", "utc": utc, "timezone": _get_timezone_name(dtype.tz)}
        if isinstance(values, _MASKED_ARRAY_TYPES):
            filled = self.encode(values.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0)))
            return {"type": "masked", "values": filled, "mask": self.encode(values.isna())}
        try:
            pd.api.types.pandas_dtype(str(dtype))
        except (TypeError, NotImplementedError):
            raise UnsupportedValueError(f"a column of dtype {dtype} cannot be stored without pickle") from None
        return {"type": "extension", "dtype": str(dtype), "values": self.encode(values.to_numpy(dtype=object))}


def _get_timezone_name(timezone: datetime.tzinfo) -> str:
    """Return "UTC" if pandas cannot parse `str(timezone)`, as for dateutil's zones. The instants are preserved."""
    try:
        pd.DatetimeTZDtype(tz=str(timezone))
    except (KeyError, TypeError, ValueError):
        return "UTC"
    return str(timezone)


def decode(node: Node, arrays: Mapping[str, np.ndarray]) -> Any:
    """Return the value of a node from `Encoder.encode`."""
    if isinstance(node, list):
        return [decode(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    fields = {name: decode(field, arrays) for name, field in node.items()}
    match fields["type"]:
        case name if name in _TEXT_SCALARS:
            return _TEXT_SCALARS[name][2](fields["text"])
        case "scalar":
            return np.frombuffer(bytes.fromhex(fields["hex"]), fields["dtype"])[0]
        case "timestamp":
            timestamp = pd.Timestamp(fields["utc"])
            return timestamp.tz_localize("UTC").tz_convert(fields["timezone"]) if fields["timezone"] else timestamp
        case "timedelta":
            return pd.Timedelta(fields["value"])
        case "period":
            return pd.Period(ordinal=fields["ordinal"], freq=fields["frequency"])
        case "interval":
            return pd.Interval(*fields["arguments"])
        case "tuple":
            return tuple(fields["items"])
        case "dict":
            return dict(fields["items"])
        case "array":
            return arrays[fields["file"]]
        case "object_array":
            nodes = json.loads(fields["json"].tobytes())
            items = (item if type(item) is str else decode(item, arrays) for item in nodes)
            return np.fromiter(items, object, len(nodes)).reshape(fields["shape"])
        case "categorical":
            return pd.Categorical.from_codes(fields["codes"], fields["categories"], fields["ordered"])
        case "zoned_datetimes":
            return pd.DatetimeIndex(fields["utc"]).tz_localize("UTC").tz_convert(fields["timezone"]).array
        case "masked":
            array_type = dict(zip("ifb", _MASKED_ARRAY_TYPES, strict=True))[
                fields["values"].dtype.kind.replace("u", "i")
            ]
            return array_type(fields["values"], fields["mask"])
        case "extension":
            # pandas 2 reads "str" as a NumPy dtype, which would turn missing values into text.
            is_extension = not isinstance(pd.api.types.pandas_dtype(fields["dtype"]), np.dtype)
            return pd.array(fields["values"], dtype=fields["dtype"]) if is_extension else fields["values"]
        case "range_index":
            return pd.RangeIndex(*fields["range"], name=fields["names"][0])
        case "multi_index":
            return pd.MultiIndex(fields["levels"], fields["codes"], names=fields["names"])
        case "index":
            values = fields["values"]
            return pd.Index(values, dtype=values.dtype, name=fields["names"][0], tupleize_cols=False)
        case "series":
            return pd.Series(fields["values"], fields["index"], dtype=fields["values"].dtype, name=fields["name"])
        case "frame":
            columns = {index: pd.Series(values, dtype=values.dtype) for index, values in enumerate(fields["values"])}
            frame = pd.DataFrame(columns, index=pd.RangeIndex(len(fields["index"])))
            return frame.set_axis(fields["index"]).set_axis(fields["columns"], axis=1)
    raise ValueError(f"unknown node type {fields['type']!r}")
