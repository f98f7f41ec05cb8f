"""Recognize the conventional names of fold columns."""

import re
from collections.abc import Hashable

# The lookarounds require a complete word, so "scaffold" and "folder" do not match.
_FOLD_WORD = re.compile(r"(?<![a-z])((?P<prefix>sgk|[a-z]?k|cv|valid|val|[gns])_?)?folds?(_?(idx|id|no|num))?(?![a-z])")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")


def _to_snake_case(name: Hashable) -> str:
    return _CAMEL_CASE_BOUNDARY.sub("_", str(name)).lower()


def is_fold_word(name: Hashable) -> bool:
    """Return whether the entire name is a generic form of "fold", such as "kfold", "FOLD" or "fold_id".

    The name of a splitting scheme, such as "sgkfold", is not: it may also name a model's predictions.
    """
    match = _FOLD_WORD.fullmatch(str(name).lower())
    return match is not None and match["prefix"] in (None, "k", "cv")


def contains_fold_word(name: Hashable) -> bool:
    """Return whether one word of the name is a form of "fold", as in "group_fold", "fold5" or "lgb_fold0"."""
    return isinstance(name, str) and any(map(_FOLD_WORD.search, (name.lower(), _to_snake_case(name))))
