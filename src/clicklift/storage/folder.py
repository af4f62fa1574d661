"""A workspace in a folder."""

import os
import uuid
from contextlib import suppress
from pathlib import Path

from clicklift.storage.workspace import Workspace, remove


class Folder(Workspace):
    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.local = Path(location).expanduser().resolve()

    def __str__(self) -> str:
        return str(self.local)

    def exists(self, path: str) -> bool:
        return (self.local / path).exists()

    def names(self, folder: str) -> list[str]:
        try:
            return sorted(os.listdir(self.local / folder))  # noqa: PTH208
        except FileNotFoundError:
            return []

    def read(self, path: str) -> bytes:
        return (self.local / path).read_bytes()

    def fetch(self, path: str) -> Path:
        return self.local / path

    def uri(self, path: str) -> str:
        return (self.local / path).as_uri()

    def create(self, path: str, content: bytes) -> bool:
        with self.scratch() as scratch:
            draft, target = scratch / "draft", self.local / path
            draft.write_bytes(content)
            _sync(draft)
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                target.hardlink_to(draft)
            except FileExistsError:
                return False
        _sync(target.parent)
        return True

    def delete(self, path: str) -> None:
        if self.exists(path):  # it makes no new folder, for which a full disk has no room
            (aside := self.local / "scratch" / uuid.uuid4().hex).parent.mkdir(exist_ok=True)
            with suppress(FileNotFoundError):
                remove((self.local / path).rename(aside))

    def _publish(self, draft: Path, path: str) -> None:
        for written in [*draft.rglob("*"), draft]:
            _sync(written)
        target = self.local / path
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.rename(target)
        except OSError:
            if not target.is_dir():
                raise
        _sync(target.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
