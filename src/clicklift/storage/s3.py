"""The few S3 calls that are needed, failing with `OSError` as files do.

The endpoint and the credentials come from the environment, by AWS's own variables.
"""

import errno
import re
import time
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from clicklift.errors import InputError

try:
    import boto3
    from boto3.exceptions import Boto3Error
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError
except ModuleNotFoundError as missing:
    raise InputError('S3 needs the extra "cluster": run `pip install ".[cluster]"` in a clone.') from missing

_THREADS = 8


class Entry(NamedTuple):
    key: str
    tag: str  # changes with the content


class S3:
    """The objects under one prefix, by keys relative to it."""

    def __init__(self, location: str) -> None:
        self._bucket, _, prefix = location.removeprefix("s3://").partition("/")
        if not re.fullmatch(r"[\w.-]+", self._bucket):  # it is not repeated, since it may hold a password
            raise InputError("Write s3://bucket/prefix. Credentials go in AWS's own environment variables.")
        self._prefix = prefix.strip("/") + "/" * bool(prefix.strip("/"))
        config = Config(retries={"mode": "standard"}, connect_timeout=10, max_pool_connections=10 * _THREADS)
        self._client = boto3.Session().client("s3", config=config)

    def uri(self, key: str = "") -> str:
        return f"s3://{self._bucket}/{self._prefix}{key}".rstrip("/")

    def get(self, key: str) -> bytes:
        with self._failing(key):
            return self._client.get_object(**self._at(key))["Body"].read()

    def tag(self, key: str) -> str | None:
        try:
            with self._failing(key):
                return self._client.head_object(**self._at(key))["ETag"].strip('"')
        except FileNotFoundError:
            return None

    def put_if_absent(self, key: str, content: bytes) -> bool:
        # A retry after a lost reply finds its own object there, which only the token tells from a rival's.
        token = {"writer": uuid.uuid4().hex}
        with self._failing(key):
            while True:
                try:
                    self._client.put_object(**self._at(key), Body=content, IfNoneMatch="*", Metadata=token)
                    return True
                except ClientError as error:
                    if _status(error) == 412:
                        found = self._client.head_object(**self._at(key))["Metadata"]
                        return token["writer"] in found.values()
                    if _status(error) != 409:  # a rival's write is under way
                        raise
                    time.sleep(0.1)

    def children(self, folder: str) -> list[str]:
        """The names of the objects and prefixes one level down."""
        start = self._prefix + folder + "/" * bool(folder)
        return [
            (item.get("Key") or item["Prefix"]).removeprefix(start).rstrip("/")
            for page in self._pages(start, Delimiter="/")
            for item in (*page.get("Contents", ()), *page.get("CommonPrefixes", ()))
        ]

    def entries(self, start: str) -> list[Entry]:
        """Every object whose key begins so."""
        return [
            Entry(item["Key"].removeprefix(self._prefix), item["ETag"].strip('"'))
            for page in self._pages(self._prefix + start)
            for item in page.get("Contents", ())
            if not item["Key"].endswith("/")
        ]

    def matching(self, pattern: str) -> list[Entry]:
        """The object of that key, else those under it, else those at or under its matches as a glob."""
        found = self.entries(re.split(r"[*?[]", pattern)[0])
        under = pattern.rstrip("/") + "/" * bool(pattern)
        glob = pattern.rstrip("/").replace("**/", "*")  # this `*` crosses folders, so it may find too many
        return (
            [entry for entry in found if entry.key == pattern]
            or [entry for entry in found if entry.key.startswith(under)]
            or [entry for entry in found if any(fnmatchcase(entry.key, each) for each in (glob, f"{glob}/*"))]
        )

    def upload(self, files: Iterable[tuple[Path, str]]) -> None:
        def one(file: Path, key: str) -> None:
            with self._failing(key):
                self._client.upload_file(str(file), **self._at(key))

        with ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(lambda pair: one(*pair), files))

    def download(self, files: Iterable[tuple[Path, str]]) -> None:
        """Each file appears whole. Those that are there already are left."""

        def one(file: Path, key: str) -> None:
            file.parent.mkdir(parents=True, exist_ok=True)
            with self._failing(key):
                self._client.download_file(**self._at(key), Filename=str(file))

        with ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(lambda pair: one(*pair), (pair for pair in files if not pair[0].exists())))

    def remove(self, keys: Iterable[str]) -> None:
        def one(key: str) -> None:
            with self._failing(key):
                self._client.delete_object(**self._at(key))

        with ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(one, keys))

    def _at(self, key: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + key}

    def _pages(self, start: str, **options: str) -> Iterator[dict[str, list[dict[str, str]]]]:
        with self._failing(start.removeprefix(self._prefix)):
            yield from self._client.get_paginator("list_objects_v2").paginate(
                Bucket=self._bucket, Prefix=start, **options
            )

    @contextmanager
    def _failing(self, key: str) -> Iterator[None]:
        try:
            yield
        except (ClientError, BotoCoreError, Boto3Error) as error:
            code = error.response.get("Error", {}).get("Code") if isinstance(error, ClientError) else None
            raise OSError(
                errno.ENOENT if code in ("NoSuchKey", "404") else errno.EIO, str(error), self.uri(key)
            ) from error


def _status(error: ClientError) -> int:
    return error.response["ResponseMetadata"]["HTTPStatusCode"]
