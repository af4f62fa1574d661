"""Checksums of a folder's files, so that a damaged one is never served."""

import hashlib
from collections.abc import Mapping
from pathlib import Path


def checksums_of(folder: Path) -> dict[str, str]:
    """By each file's path within the folder."""
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): _checksum(file) for file in files}


def find_damage(folder: Path, checksums: Mapping[str, str]) -> str | None:
    """What is wrong with the first file that fails, if one does."""
    for name, checksum in checksums.items():
        if not (folder / name).is_file():
            return f"{name} is missing"
        if _checksum(folder / name) != checksum:
            return f"{name} has changed"
    return None


def _checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
