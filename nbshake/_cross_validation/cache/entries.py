"""Immutable entries on disk: a directory with a JSON manifest and NumPy files, published by one rename."""

import hashlib
import io
import json
import os
import re
import shutil
import uuid
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from nbshake._cross_validation.cache.serialization import Encoder, decode
from nbshake._diagnostics import InputError

FORMAT_VERSION = 1
MANIFEST_NAME = "manifest.json"
_MAX_SLUG_LENGTH = 40


class CorruptEntryError(Exception):
    """An entry is unreadable, or does not match its checksums."""


def get_directory_name(name: str) -> str:
    """Return a portable file name for `name`. The digest separates names that differ in case or punctuation."""
    slug = re.sub(r"[^A-Za-z0-9_]", "_", name)[:_MAX_SLUG_LENGTH]
    return f"{slug}-{_compute_checksum(name.encode('utf-8', 'surrogatepass'))[:12]}"


def list_entries(directory: Path, prefix: str) -> list[Path]:
    """Return the published entries whose names start with `prefix`, sorted by name."""
    return sorted(directory.glob(f"{prefix}-*"))


def write_entry(directory: Path, prefix: str, fields: Mapping[str, object]) -> Path:
    """Store `fields` atomically under a new, unique name, so that no writer needs a lock or replaces an entry.

    Raises `OSError` or `UnsupportedValueError`, and then leaves nothing behind.
    """
    encoder = Encoder()
    nodes = {name: encoder.encode(value) for name, value in fields.items()}
    suffix = uuid.uuid4().hex[:12]
    temporary_directory = directory / f".incomplete-{suffix}"
    path = directory / f"{prefix}-{suffix}"
    temporary_directory.mkdir(parents=True)
    try:
        checksums = {}
        for file_name, array in encoder.arrays.items():
            buffer = io.BytesIO()
            np.save(buffer, array, allow_pickle=False)
            checksums[file_name] = _compute_checksum(buffer.getbuffer())
            _write_file(temporary_directory / file_name, buffer.getbuffer())
        manifest = {"format_version": FORMAT_VERSION, "fields": nodes, "files": checksums}
        manifest["checksum"] = _compute_manifest_checksum(manifest)
        _write_file(temporary_directory / MANIFEST_NAME, json.dumps(manifest, indent=1).encode("ascii"))
        temporary_directory.rename(path)
    except BaseException:
        shutil.rmtree(temporary_directory, ignore_errors=True)
        raise
    return path


def read_entry(path: Path, field_names: Collection[str]) -> dict[str, Any]:
    """Return those of `field_names` that the entry has. Other fields, as from a later release, are not decoded.

    Raises `CorruptEntryError`, or `InputError` for a newer format version.
    """
    try:
        manifest = json.loads((path / MANIFEST_NAME).read_bytes())
        _check_format_version(manifest["format_version"], path)
        if manifest["checksum"] != _compute_manifest_checksum(manifest):
            raise CorruptEntryError(f"{path / MANIFEST_NAME} does not match its checksum")
        arrays = _VerifiedArrays(path, manifest["files"])
        return {name: decode(node, arrays) for name, node in manifest["fields"].items() if name in field_names}
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise CorruptEntryError(f"{path} is unreadable ({type(error).__name__}: {error})") from error


def is_entry_intact(path: Path) -> bool:
    """Whether the manifest and every file match their checksums. This is faster than decoding them."""
    try:
        read_entry(path, ())
        for file_name, checksum in json.loads((path / MANIFEST_NAME).read_bytes())["files"].items():
            with (path / Path(file_name).name).open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() != checksum:
                    return False
    except (OSError, CorruptEntryError):
        return False
    return True


class _VerifiedArrays(dict[str, np.ndarray]):
    """Loads each array on first access, from the same bytes that its checksum was verified on."""

    def __init__(self, path: Path, checksums: Mapping[str, str]) -> None:
        self._path = path
        self._checksums = checksums

    def __missing__(self, file_name: str) -> np.ndarray:
        path = self._path / Path(file_name).name
        content = path.read_bytes()
        if _compute_checksum(content) != self._checksums[file_name]:
            raise CorruptEntryError(f"{path} does not match its checksum")
        return np.load(io.BytesIO(content), allow_pickle=False)


def _check_format_version(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has cache format version {version}, and this release of nbshake reads up to version "
            f"{FORMAT_VERSION}. Upgrade nbshake, or use another cache directory."
        )


def _write_file(path: Path, content: bytes | memoryview) -> None:
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _compute_checksum(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()


def _compute_manifest_checksum(manifest: Mapping[str, object]) -> str:
    content = {name: value for name, value in manifest.items() if name != "checksum"}
    return _compute_checksum(json.dumps(content, sort_keys=True).encode("ascii"))
