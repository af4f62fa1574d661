"""Writes a new log and the files beside it, whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import polars as pl
import yaml

from clicklift.data.settings import SideSettings
from clicklift.errors import InputError

LOG = "log"
CONFIG = "clicklift.yaml"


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


@dataclass(frozen=True)
class Imported:
    """What an importer wrote. `notes` are for the user, and head the config as comments."""

    log: Path
    config: Path
    rows: int
    clicks: int
    notes: tuple[str, ...]


def finish(
    draft: Draft,
    out: Path,
    *,
    context: SideSettings | None = None,
    ad: SideSettings | None = None,
    holdout_from: date | None = None,
    notes: tuple[str, ...],
) -> Imported:
    """Adds the config, which declares those features, to a draft that is complete."""
    if not draft.rows:
        raise InputError("the data set has no rows; check that it was downloaded and unpacked whole")
    sections = {
        "context": context and context.model_dump(mode="json", exclude_defaults=True),
        "ad": ad and ad.model_dump(mode="json", exclude_defaults=True),
        "split": holdout_from and {"holdout_from": holdout_from},
    }
    config = yaml.safe_dump({name: keys for name, keys in sections.items() if keys}, default_flow_style=None)
    (draft.folder / CONFIG).write_text("".join(f"# {note}\n" for note in notes) + config)
    return Imported(Path(out) / LOG, Path(out) / CONFIG, draft.rows, draft.clicks, notes)
