"""What a folder and an S3 prefix both offer."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path


def is_remote(location: str | os.PathLike[str]) -> bool:
    return os.fspath(location).startswith("s3://")


class Workspace:
    """Where everything that outlives a step is kept. A path appears whole or not at all, and once."""

    local: Path
    """The folder itself, or where a bucket's files are cached."""

    def __new__(cls, location: str | os.PathLike[str]) -> "Workspace":
        """A folder, or `s3://bucket/prefix`. As with `Path`, the instance is of the class that fits."""
        if is_remote(location):
            from clicklift.storage.bucket import Bucket

            return object.__new__(Bucket)
        from clicklift.storage.folder import Folder

        return object.__new__(Folder)

    def __init__(self, location: str | os.PathLike[str]) -> None:
        raise NotImplementedError

    def exists(self, path: str) -> bool:
        raise NotImplementedError

    def names(self, folder: str) -> list[str]:
        """The sorted names of what the folder holds; none if it is absent."""
        raise NotImplementedError

    def read(self, path: str) -> bytes:
        raise NotImplementedError

    def fetch(self, path: str) -> Path:
        """A local path at which a file, or a folder from `writing` or inside one, can be read."""
        raise NotImplementedError

    def uri(self, path: str) -> str:
        """Where other tools find it."""
        raise NotImplementedError

    def create(self, path: str, content: bytes) -> bool:
        """Writes a file unless it exists, and says whether it did. Of racing writers exactly one wins."""
        raise NotImplementedError

    def delete(self, path: str) -> None:
        """Removes what `create` or `writing` made, or a folder of such things, if it is there."""
        raise NotImplementedError

    def _publish(self, draft: Path, path: str) -> None:
        raise NotImplementedError

    @contextmanager
    def writing(self, path: str) -> Iterator[Path]:
        """Gives an empty local folder, which appears at `path` if the block ends without an error.

        Of racing writers, the first to end gives the content.
        """
        with self.scratch() as scratch:
            (draft := scratch / "draft").mkdir()
            yield draft
            self._publish(draft, path)

    def log_file(self, name: str) -> Path:
        """A local file for what libraries print."""
        (self.local / "logs").mkdir(parents=True, exist_ok=True)
        return self.local / "logs" / f"{name}.log"

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A local folder that lasts for the block, on the workspace's disk rather than a small /tmp."""
        parent = self.local / "scratch"
        parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(dir=parent))
        try:
            with _locked(folder, fcntl.LOCK_SH):
                yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def clear_leftovers(self, before: datetime) -> None:
        """Deletes old log files, and the scratch folders of processes that were killed."""
        for path in (*self.local.glob("logs/*"), *self.local.glob("scratch/*")):
            with suppress(BlockingIOError, FileNotFoundError):
                if path.stat().st_mtime < before.timestamp():
                    with _locked(path, fcntl.LOCK_EX | fcntl.LOCK_NB):
                        remove(path)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink()


@contextmanager
def _locked(path: Path, kind: int) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, kind)
        yield
    finally:
        os.close(descriptor)
