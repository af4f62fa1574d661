"""Local copies of a user's tables on S3, since readers go through a log more than once."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from filelock import FileLock

from clicklift.errors import InputError
from clicklift.hashing import digest
from clicklift.storage.s3 import S3

CACHE_VARIABLE = "CLICKLIFT_CACHE"


def cache_for(location: str) -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or "~/.cache/clicklift").expanduser() / digest(location)


def mirror(location: str) -> Path:
    """A local file, folder or glob that names what the `s3://` one does. Only changes are downloaded."""
    (s3, pattern, tags), cache = _matches(location), cache_for(f"mirror of {location}")
    files, listing = cache / "files", cache / "tags.json"
    files.mkdir(parents=True, exist_ok=True)
    with FileLock(cache / "lock"):
        for key, tag in json.loads(listing.read_bytes()).items() if listing.exists() else ():
            if tags.get(key) != tag:
                (files / key).unlink(missing_ok=True)
        (cache / "draft").write_text(json.dumps(tags))
        (cache / "draft").replace(listing)
        s3.download((files / key, key) for key in tags)
    return files / pattern


@contextmanager
def listed(location: str) -> Iterator[tuple[Path, Callable[[Path], str]]]:
    """As `mirror`, but the files are empty. Also gives what tells a file's URI."""
    s3, pattern, tags = _matches(location)
    with tempfile.TemporaryDirectory() as folder:
        for key in tags:
            Path(folder, key).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, key).touch()
        yield Path(folder, pattern), lambda file: s3.uri(file.relative_to(folder).as_posix())


def _matches(location: str) -> tuple[S3, str, dict[str, str]]:
    """The bucket, the pattern in it, and the tag of each key that it matches."""
    bucket, _, pattern = location.removeprefix("s3://").partition("/")
    s3 = S3(bucket)
    try:
        tags = dict(s3.matching(pattern))
    except OSError as error:
        raise InputError(f"{location} cannot be listed: {error.strerror}") from error
    for key in (pattern, *tags):
        if key.startswith("/") or ".." in PurePosixPath(key).parts:
            raise InputError(f"{s3.uri(key)} cannot be read, since a part of its name is empty or '..'")
    return s3, pattern, tags
