"""The files that a location names, and a fingerprint of what they hold."""

import glob
import hashlib
import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from clicklift.data.fields import MANIFEST
from clicklift.data.settings import Format
from clicklift.errors import InputError
from clicklift.storage import is_remote

_COMPRESSED = (".gz", ".bz2", ".zst", ".lz4")
_FORMATS: dict[str, Format] = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
}


def source_files(location: str) -> list[Path]:
    """The data files of a file, folder or glob, here or on S3, in natural order (part-2 before part-10).

    In a folder, names that begin with `.` or `_` are left out, as Hive and Spark do, and so are files of
    unknown extension if there are others. Several locations, one a line, are taken in their order.
    """
    files: dict[Path, Path] = {}
    for line in _lines(location):
        for file in _files_at(line, _local(line)):
            files.setdefault(file.resolve(), file)
    return list(files.values())


def source_names(location: str) -> list[str]:
    """A location for each of `source_files`, none of which is downloaded."""
    names: dict[object, str] = {}
    for line in _lines(location):
        if is_remote(line):
            from clicklift.storage.mirror import listed  # boto3 is optional

            with listed(line) as (path, uri_of):
                names |= {uri: uri for uri in map(uri_of, _files_at(line, path))}
        else:
            for file in source_files(line):
                names.setdefault(file.resolve(), str(file))
    return list(names.values())


def _lines(location: str) -> list[str]:
    lines = [line for line in re.split(r"\r?\n", location) if line.strip()]
    if not lines:
        raise InputError("no log is named; give a Parquet, CSV, TSV or JSON Lines file, folder or glob")
    return lines


def _files_at(location: str, path: Path) -> list[Path]:
    matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    files: set[Path] = set()
    for match in matches:
        if match.is_dir():
            files.update(_data_files(match))
        elif match == path or not match.name.startswith("_"):
            files.add(match)
    files -= {file.with_name(MANIFEST) for file in files if format_of(file) == "parquet"}
    if not files:
        problem = "holds no data files" if path.exists() else "matches no file"
        raise InputError(f"{location} {problem}; give a Parquet, CSV, TSV or JSON Lines file, folder or glob")
    if streams := [file for file in files if not file.is_file()]:
        raise InputError(
            f"{streams[0]} is not a regular file; logs are read more than once, so save it first"
        )
    return sorted(files, key=lambda file: (re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)), file))


def _local(location: str) -> Path:
    if not is_remote(location):
        return Path(location).expanduser()
    from clicklift.storage.mirror import mirror  # boto3 is optional

    return mirror(location)


def _data_files(folder: Path) -> list[Path]:
    files = [
        file
        for file in folder.rglob("*")
        if file.is_file() and not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
    ]
    return [file for file in files if format_of(file)] or files


def format_of(file: Path) -> Format | None:
    """The format that the extension names, under any compression."""
    return _FORMATS.get((file.with_suffix("") if file.suffix in _COMPRESSED else file).suffix.lower())


def hive_values(file: Path) -> dict[str, str | None]:
    """The columns that the file's folders give it.

    >>> hive_values(Path("log/day=2024-03-01/site=a%20b/0.parquet"))
    {'day': '2024-03-01', 'site': 'a b'}
    """
    folders = list(takewhile(lambda name: "=" in name[1:], reversed(file.parent.parts)))
    pairs = (map(unquote, name.split("=", 1)) for name in reversed(folders))
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def fingerprint(files: Sequence[Path]) -> str:
    """A name for the files' bytes, order and Hive values. Moving them does not change it."""
    return fingerprint_of(describe(files))


def describe(files: Sequence[Path]) -> list[str]:
    """What each file adds to a fingerprint."""
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(_describe, files))


def fingerprint_of(descriptions: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(descriptions).encode()).hexdigest()[:16]


def _describe(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            return f"{hashlib.file_digest(stream, 'sha256').hexdigest()} {hive_values(file)}"
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}") from error
