"""Writes a new log and the files beside it, whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from clicklift.errors import InputError

LOG = "log"


@dataclass
class Draft:
    """A log that is being written under `folder`, with its totals so far."""

    folder: Path
    partitions: int = 0
    rows: int = 0
    clicks: int = 0

    def append(self, rows: pl.DataFrame) -> None:
        if rows.height:
            rows.write_parquet(self.folder / LOG / f"part-{self.partitions:05d}.parquet", compression_level=1)
            self.partitions += 1
            self.rows += rows.height
            self.clicks += int(rows["clicks"].sum())


@contextmanager
def new_log(out: Path, *beside: str) -> Iterator[Draft]:
    """Moves the draft's log, and the files named `beside` it, to `out` if the block ends without an error."""
    out, names = Path(out), (*beside, LOG)
    for name in reversed(names):
        if (out / name).exists():
            raise InputError(f"{out / name} already exists; remove it or choose another folder")
    try:
        out.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(dir=out, prefix=".draft-")
    except OSError as error:
        raise InputError(f"cannot write to the folder {out}: {error.strerror}") from error
    with scratch as folder:
        draft = Draft(Path(folder))
        (draft.folder / LOG).mkdir()
        yield draft
        for name in names:
            (draft.folder / name).rename(out / name)
