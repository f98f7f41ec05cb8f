"""Digests of large arrays, independent of their memory layout and of the number of threads."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

_CHUNK_BYTE_COUNT = 1 << 22
_MIN_CHUNK_ROW_COUNT = 4096
_MAX_THREAD_COUNT = 4


def digest_columns(columns: Sequence[np.ndarray]) -> bytes:
    """Hash the bytes of arrays of equal length and fixed-size dtypes.

    A chunk spans all columns, so that strided columns of one row-major block are read from the processor's cache.
    """
    if not columns:
        return b""
    row_byte_count = sum(column[:1].nbytes for column in columns)
    min_row_count = _MIN_CHUNK_ROW_COUNT if len(columns) > 1 else 1
    chunk_row_count = max(min_row_count, _CHUNK_BYTE_COUNT // max(row_byte_count, 1))

    def digest_chunk(start: int) -> bytes:
        digest = hashlib.sha1(usedforsecurity=False)  # faster than SHA-256; only accidental collisions matter
        for column in columns:
            digest.update(np.ascontiguousarray(column[start : start + chunk_row_count]).ravel().view(np.uint8).data)
        return digest.digest()

    starts = range(0, len(columns[0]), chunk_row_count)
    if len(starts) <= 1:
        return digest_chunk(0)
    with ThreadPoolExecutor(_MAX_THREAD_COUNT) as executor:  # hashlib releases the GIL
        return hashlib.sha256(b"".join(executor.map(digest_chunk, starts))).digest()


def digest_strings(strings: list[str]) -> bytes:
    """Hash `strings` with their lengths, which delimit them."""
    digest = hashlib.sha256(np.fromiter(map(len, strings), np.int64, len(strings)).data)
    digest.update("".join(strings).encode("utf-8", "surrogatepass"))
    return digest.digest()
