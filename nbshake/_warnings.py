"""Thread-safe suppression of warnings."""

import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


class _ThreadLocalPattern:
    """The message pattern of a warning filter that matches on one thread only."""

    pattern = "(?!)"  # scikit-learn copies filters to its workers by this attribute; it matches nothing there

    def __init__(self, message: str) -> None:
        self.message = message
        self.thread_id: int | None = threading.get_ident()

    def match(self, text: str) -> bool:
        return threading.get_ident() == self.thread_id and re.match(self.message, text) is not None


@contextmanager
def ignore_warnings(message: str = "") -> Iterator[None]:
    """Ignore the current thread's warnings whose start matches the regular expression `message`.

    `warnings.catch_warnings` restores the whole filter list on exit, which discards the filters that other threads
    added meanwhile. This adds one filter and removes only that one.
    """
    pattern = _ThreadLocalPattern(message)
    entry = ("ignore", pattern, Warning, None, 0)
    filters: Any = warnings.filters
    filters.insert(0, entry)
    try:
        yield
    finally:
        pattern.thread_id = None  # another thread's catch_warnings may hold a copy of the list
        with suppress(ValueError):  # warnings.resetwarnings() has removed it
            filters.remove(entry)
