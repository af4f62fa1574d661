"""A workspace on S3.

S3 cannot rename, so a folder's files go under `blobs/<id>/`, and then one small object, `<path>.folder`,
is created if absent to name them. Readers download into a local cache, which is keyed by that id.
"""

import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Literal

from pydantic import BaseModel

from clicklift.hashing import digest
from clicklift.storage.mirror import cache_for
from clicklift.storage.records import parse_stored
from clicklift.storage.s3 import S3
from clicklift.storage.workspace import Workspace

_BLOBS, _POINTER = "blobs", ".folder"


class _Pointer(BaseModel):
    format: Literal[1] = 1
    id: str
    files: list[str]
    folders: list[str]

    def key(self, name: str) -> str:
        return f"{_BLOBS}/{self.id}/{name}"

    def under(self, inner: PurePosixPath) -> list[PurePosixPath]:
        """What it has at or below a path."""
        paths = map(PurePosixPath, [".", *self.folders, *self.files])
        return [path for path in paths if path.is_relative_to(inner)]


class Bucket(Workspace):
    def __init__(self, location: str | os.PathLike[str]) -> None:
        self._s3 = S3(os.fspath(location))
        self.local = cache_for(str(self))

    def __str__(self) -> str:
        return self._s3.uri()

    def exists(self, path: str) -> bool:
        if found := self._enclosing(path):
            return bool(found[0].under(found[1]))
        return bool(self._s3.tag(path) or self._s3.children(path))

    def names(self, folder: str) -> list[str]:
        names = {name.removesuffix(_POINTER) for name in self._s3.children(folder) if name}
        if not names and (found := self._enclosing(folder)):
            pointer, inner = found
            names = {path.name for path in pointer.under(inner) if path.parent == inner and path != inner}
        return sorted(names - {_BLOBS} if not folder else names)

    def read(self, path: str) -> bytes:
        try:
            return self._s3.get(path)
        except FileNotFoundError:
            if found := self._enclosing(path):
                return self._s3.get(found[0].key(str(found[1])))
            raise

    def fetch(self, path: str) -> Path:
        if not (found := self._enclosing(path)):
            tag = self._s3.tag(path)
            file = self._cached(digest(path, tag or ""), path) / PurePosixPath(path).name
            self._s3.download([(file, path)] if tag else [])
            return file
        pointer, inner = found
        root = self._cached(pointer.id, path.removesuffix(f"/{inner}") + _POINTER)
        wanted = set(map(str, pointer.under(inner)))
        for folder in wanted & {*pointer.folders, "."}:
            (root / folder).mkdir(parents=True, exist_ok=True)
        self._s3.download((root / name, pointer.key(name)) for name in pointer.files if name in wanted)
        return root / inner

    def uri(self, path: str) -> str:
        found = self._enclosing(path)
        return self._s3.uri(found[0].key(str(found[1])).removesuffix("/.") if found else path)

    def create(self, path: str, content: bytes) -> bool:
        return self._s3.put_if_absent(path, content)

    def delete(self, path: str) -> None:
        entries = self._s3.entries(path)
        keys = [key for key, _ in entries if key in (path, path + _POINTER) or key.startswith(f"{path}/")]
        pointers = list(filter(None, (self._pointer(key) for key in keys if key.endswith(_POINTER))))
        self._s3.remove(keys)
        self._s3.remove(pointer.key(name) for pointer in pointers for name in pointer.files)

    def _publish(self, draft: Path, path: str) -> None:
        paths = {str(each.relative_to(draft)): each for each in sorted(draft.rglob("*"))}
        pointer = _Pointer(
            id=uuid.uuid4().hex,
            files=[name for name, each in paths.items() if each.is_file()],
            folders=[name for name, each in paths.items() if each.is_dir()],
        )
        self._s3.upload((paths[name], pointer.key(name)) for name in pointer.files)
        if self.create(path + _POINTER, pointer.model_dump_json().encode()):
            with suppress(OSError):  # another process here has begun to fetch it
                draft.rename(self._cached(pointer.id, path + _POINTER))
        else:
            self._s3.remove(map(pointer.key, pointer.files))

    def _enclosing(self, path: str) -> tuple[_Pointer, PurePosixPath] | None:
        """The written folder that holds the path, and the path within it."""
        whole = PurePosixPath(path)
        for folder in (whole, *whole.parents)[:-1]:
            if pointer := self._pointer(f"{folder}{_POINTER}"):
                return pointer, whole.relative_to(folder)
        return None

    def _pointer(self, key: str) -> _Pointer | None:
        try:
            return parse_stored(_Pointer, self._s3.get(key), self._s3.uri(key))
        except FileNotFoundError:
            return None

    def _cached(self, name: str, key: str) -> Path:
        """The local place for an object's content. Now and then, that of deleted objects is cleared away."""
        cache = self.local / "cache"
        if not (cache / name).exists():
            known = list(cache.glob("*/key"))
            if len(known) % 8 == 7:
                for file in known:
                    with suppress(FileNotFoundError):
                        if not self._s3.tag(file.read_text(encoding="utf-8") or key):
                            shutil.rmtree(file.parent, ignore_errors=True)
            (cache / name).mkdir(parents=True, exist_ok=True)
            (cache / name / "key").write_text(key, encoding="utf-8")
        return cache / name / "content"
