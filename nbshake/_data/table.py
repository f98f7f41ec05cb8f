"""A common interface to pandas frames, other frames and arrays. Only the columns in use are converted."""

import re
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nbshake._data.csv_hints import suggest_read_csv_arguments
from nbshake._data.encoding import normalize_key
from nbshake._data.id_index import IdIndex
from nbshake._diagnostics import InputError, format_suggestion, format_value
from nbshake._validation import check_limit

_COLUMN_NAME_TYPES = (str, int, float, tuple, np.generic)
_SAVED_INDEX = re.compile(r"(Unnamed: \d+(\.\d+)*|index|level_\d+|__index_level_\d+__|)")


def is_saved_index(name: Hashable) -> bool:
    """Return whether a column is named as `to_csv` or `reset_index` names an index."""
    return isinstance(name, str) and _SAVED_INDEX.fullmatch(name) is not None


def _to_narwhals(value: Any) -> Any:
    """Wrap a frame or Series of a library other than pandas. Return None for any other value."""
    if isinstance(value, pd.DataFrame | pd.Series | np.ndarray | list | tuple | str):
        return None
    import narwhals

    wrapped = narwhals.from_native(value, pass_through=True, allow_series=True)
    if isinstance(wrapped, narwhals.LazyFrame):
        raise InputError("This is a lazy frame. Call .collect() on it first.")
    return wrapped if isinstance(wrapped, narwhals.DataFrame | narwhals.Series) else None


def is_frame(value: Any) -> bool:
    return isinstance(value, pd.DataFrame) or (
        hasattr(type(value), "columns") and hasattr(_to_narwhals(value), "columns")
    )


def _convert_narwhals_series(series: Any) -> Any:
    if str(series.dtype).endswith("Int128"):  # NumPy has no such dtype
        return pd.Series(series.to_list(), dtype=object).infer_objects()
    if series.dtype.is_float() or not (series.dtype.is_nested() or series.null_count()):
        return series.to_numpy()
    return pd.Series(series.to_list(), dtype=object)


def is_multioutput_probabilities(value: Any) -> bool:
    """Return whether `value` is an (n, 2) array of class probabilities per output, as from `predict_proba`."""
    if not (isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 3) or len(value) < 2:
        return False
    return all(
        isinstance(probabilities, np.ndarray)
        and probabilities.shape == (len(value[0]), 2)
        and probabilities.dtype.kind == "f"
        and np.allclose(probabilities[:1000].sum(axis=1), 1, atol=0.01)
        for probabilities in value
    )


def _convert_tensor(tensor: Any) -> np.ndarray:
    """Convert a PyTorch tensor, which may carry gradients or be bfloat16."""
    tensor = tensor.detach().cpu()
    return np.asarray(tensor.double() if tensor.is_floating_point() else tensor)


def _convert_array_like(value: Any, source_name: str) -> pd.DataFrame:
    if is_multioutput_probabilities(value):
        value = np.column_stack([probabilities[:, 1] for probabilities in value])
    elif sparse.issparse(value):
        check_limit("rows x labels", int(np.prod(value.shape)), "Use fewer rows or labels.")
        value = value.toarray()
    elif hasattr(value, "detach"):
        value = _convert_tensor(value)
    elif isinstance(value, list | tuple | range):
        if len(value) and hasattr(value[0], "detach"):  # as from predictions.extend(model(batch))
            value = [_convert_tensor(row)[()] if hasattr(row, "detach") else row for row in value]
        rows = pd.Series(list(value), dtype=object)
        if not all(isinstance(row, list | tuple | np.ndarray) for row in value):
            return rows.infer_objects().to_frame()
        if len({len(row) for row in rows}) != 1 or not len(rows[0]):
            return rows.to_frame()
    elif isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(value).to_frame()
    if np.ma.isMaskedArray(value):
        return pd.DataFrame(value)
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.empty(())
    if array.ndim not in (1, 2) or array.dtype.kind == "V":
        description = f"an array of shape {array.shape}" if array.ndim else f"a {type(value).__name__}"
        raise InputError(f"{source_name} is {description}. It needs a value, or a row of values, for each row.")
    return pd.DataFrame(array.astype(array.dtype.newbyteorder("="), copy=False), copy=False)


class Table:
    """Named columns of equal length. A named level of a pandas index counts as a column.

    `source_name` denotes `source` in error messages. `is_foreign` is true for a frame or Series of a library other
    than pandas, and `is_bare` for an array or list, which has neither an index nor column names.
    """

    def __init__(self, source: Any, source_name: str) -> None:
        self.source_name = source_name
        self.source = source
        frame = _to_narwhals(source)
        self.is_foreign = frame is not None
        self.is_frame = is_frame(source)
        self.is_bare = not self.is_foreign and not isinstance(source, pd.DataFrame | pd.Series)
        if self.is_bare:
            frame = _convert_array_like(source, source_name)
        elif not self.is_frame:
            frame = (frame if self.is_foreign else source).to_frame()
        self._frame = source if frame is None else frame
        self.columns: list[Hashable] = self._frame.columns if self.is_foreign else self._frame.columns.tolist()
        self.index: pd.Index = pd.RangeIndex(len(self._frame)) if self.is_foreign else self._frame.index
        self.index_levels = [name for name in self.index.names if name is not None and name not in self.columns]
        self.id_indexes: dict[Hashable, IdIndex | None] = {}  # a cache; None for a column that is not an id

    def __len__(self) -> int:
        return len(self.index)

    @cached_property
    def _position_by_name(self) -> dict[Hashable, int]:
        """Each name's position; -1 for a repeated name."""
        positions: dict[Hashable, int] = {}
        for position, name in enumerate(self.columns + self.index_levels):
            positions[name] = -1 if name in positions else position
        return positions

    @cached_property
    def _name_by_key(self) -> dict[str, Hashable]:
        return {normalize_key(name).lstrip("\ufeff"): name for name in self._position_by_name}

    def find_column(self, token: Any) -> Hashable | None:
        """Return the column name that equals `token`, exactly or as normalized text; or None."""
        if not isinstance(token, _COLUMN_NAME_TYPES) or not pd.api.types.is_hashable(token):
            return None
        return token if token in self._position_by_name else self._name_by_key.get(normalize_key(token))

    def expand_token(self, token: Any) -> list[Hashable] | None:
        """Return the columns denoted by a name or a range "first:last"; or None."""
        if (name := self.find_column(token)) is not None:
            return [name]
        for colon in re.finditer(":", token if isinstance(token, str) else ""):
            first = self.find_column(token[: colon.start()])
            last = self.find_column(token[colon.end() :])
            if first in self.columns and last in self.columns:
                start, stop = self._get_position(first), self._get_position(last)
                if start > stop:
                    raise InputError(
                        f"The range {format_value(token)} is in reverse column order. Write '{last}:{first}'."
                    )
                return self.columns[start : stop + 1]
        return None

    def require_columns(self, token: Any, parameter_name: str) -> list[Hashable]:
        """As `expand_token`, but raise `InputError` if there is no such column."""
        names = self.expand_token(token)
        if names is not None:
            return names
        if isinstance(token, str) and token.count(":") == 1:
            token = next(end for end in token.split(":") if self.find_column(end) not in self.columns)
        hint = self.diagnose_csv_parsing(token) or format_suggestion(token, self._position_by_name)
        raise InputError(f"{parameter_name}: {self.source_name} has no column {format_value(token)}. {hint}")

    def diagnose_csv_parsing(self, *expected_names: Any) -> str:
        """Return a hint if the table looks like a wrongly parsed CSV file, or else ""."""
        if not self.columns or self.is_bare:
            return ""
        head = self.take(np.arange(min(len(self), 10)))._frame
        first_rows = head.rows() if self.is_foreign else head.reset_index(allow_duplicates=True).values
        return suggest_read_csv_arguments(self.columns, first_rows, expected_names)

    def _get_position(self, name: Hashable) -> int:
        if self._position_by_name[name] < 0:
            raise InputError(
                f"{self.source_name} has {self.columns.count(name)} columns named {format_value(name)}. Rename or "
                "drop all but one, for example with frame.loc[:, ~frame.columns.duplicated()]."
            )
        return self._position_by_name[name]

    def get_column(self, name: Hashable) -> pd.Series:
        position = self._get_position(name)
        if position >= len(self.columns):
            return pd.Series(self.index.get_level_values(name), name=name)
        if self.is_foreign:
            return pd.Series(_convert_narwhals_series(self._frame.get_column(name)), name=name)
        return self._frame[name] if self._frame.columns.nlevels == 1 else self._frame.iloc[:, position]

    def get_columns(self, names: Sequence[Hashable]) -> pd.DataFrame:
        """Return the columns as a pandas frame, with an unspecified index."""
        positions = [self._get_position(name) for name in names]
        if self.is_foreign or any(position >= len(self.columns) for position in positions):
            return pd.DataFrame({name: self.get_column(name).reset_index(drop=True) for name in names})
        if positions == list(range(len(self.columns))):
            return self._frame
        if positions and positions == list(range(positions[0], positions[0] + len(positions))):
            return self._frame.iloc[:, positions[0] : positions[-1] + 1]  # a slice copies nothing
        return self._frame.iloc[:, positions]

    def take(self, row_indices: np.ndarray) -> "Table":
        """Return a copy of the rows at these positions, in the source's own frame type."""
        return Table(
            self._frame[row_indices].to_native() if self.is_foreign else self._frame.take(row_indices), self.source_name
        )

    def copy_shallow(self) -> Any:
        """Return a shallow copy of the source, which a later in-place sort or drop does not affect."""
        return self._frame.clone().to_native() if self.is_foreign else self._frame.copy(deep=False)

    def with_column(self, name: Hashable, values: np.ndarray) -> Any:
        """Return a copy of the source with this column added or replaced."""
        if self.is_foreign:
            import narwhals

            column = narwhals.new_series(str(name), values, backend=self._frame.implementation)
            return self._frame.with_columns(column).to_native()
        copy = self._frame.copy()
        copy[name] = values
        return copy


def read_data(data: Any) -> Table:
    if not is_frame(data):
        hint = "Load the file with pd.read_csv." if isinstance(data, str) else "Wrap it in pd.DataFrame."
        raise InputError(f"data must be a pandas or polars frame, not a {type(data).__name__}. {hint}")
    table = Table(data, "the data")
    if not len(table):
        raise InputError("The data has 0 rows. Check the filter or the file that made it.")
    check_limit("rows", len(table), "Use a sample of the rows.")
    return table
