"""Suggest group columns for an `audit` call that has no `group`."""

import re
from collections.abc import Collection, Hashable

import numpy as np

from nbshake._data.encoding import encode_column
from nbshake._data.table import Table
from nbshake._diagnostics import InputError

_ENTITY_NOUN = re.compile(
    r"(?i:group|patient|user|customer|client|session|subject|speaker|author|person|player|study|query|device|account)"
)
_ID_SUFFIX = re.compile(r"(?i:(^|[\W_])(id|idx|uid|uuid)$)|[a-z](Id|ID|Idx)$")
_SAMPLE_ROW_COUNT = 20_000
_MAX_COLUMN_COUNT = 200
_MIN_UNNAMED_GROUP_COUNT = 20


def contains_entity_noun(name: Hashable) -> bool:
    """Return whether `name` contains a word such as "patient" or "user"."""
    return _ENTITY_NOUN.search(str(name)) is not None


def is_entity_name(name: Hashable) -> bool:
    """Return whether `name` denotes an entity or an id."""
    return contains_entity_noun(name) or _ID_SUFFIX.search(str(name)) is not None


def suggest_group_columns(table: Table, excluded_names: Collection[Hashable]) -> list[Hashable]:
    """Return the columns with repeated values that are named like an entity or an id.

    If there are none, return those that have many repeated values and are text or stored in consecutive rows.
    """
    names = [name for name in table.index_levels + table.columns if name not in excluded_names]
    entity_names = [name for name in names if is_entity_name(name)]
    head = table.take(np.arange(min(len(table), _SAMPLE_ROW_COUNT)))
    for candidates, has_entity_name in ((entity_names, True), (names, False)):
        if matches := [
            name for name in candidates[:_MAX_COLUMN_COUNT] if _is_likely_group_column(head, name, has_entity_name)
        ]:
            return matches
    return []


def _is_likely_group_column(table: Table, name: Hashable, has_entity_name: bool) -> bool:
    try:
        column = table.get_column(name)
        if column.dtype.kind == "f" and (column > np.floor(column)).any():
            return False
        encoded = encode_column(column, sort=False)
    except InputError:  # a repeated column name, or a column of containers
        return False
    codes = encoded.codes[encoded.codes >= 0]
    group_count = len(encoded.values)
    if has_entity_name:
        return 2 < group_count < len(codes)
    if not _MIN_UNNAMED_GROUP_COUNT <= group_count <= len(codes) / 1.5:
        return False
    return isinstance(encoded.values[0], str) or int(np.count_nonzero(np.diff(codes))) < 2 * group_count
