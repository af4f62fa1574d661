"""Which catalogue is live, and where it has been prepared for each bundle."""

import getpass
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, Self

import polars as pl
from pydantic import BaseModel, Field

from clicklift.catalogue.prepared import Catalogue, prepare
from clicklift.checksums import checksums_of, find_damage
from clicklift.errors import ClickliftError, InputError
from clicklift.ranking.bundle import Bundle
from clicklift.registry.champion import Version, champion, changes, lineage
from clicklift.storage import Records, Workspace

_FILE = "ads.parquet"
_PREPARED = "catalogue/prepared"
_KEPT_LOADS = 3


class Load(BaseModel):
    """One `clicklift ads load`."""

    format: Literal[1] = 1
    folder: str
    checksums: dict[str, str]
    source: str
    ads: int
    who: str = Field(default_factory=getpass.getuser)
    when: datetime = Field(default_factory=lambda: datetime.now(UTC))


def loads(workspace: Workspace) -> Records[Load]:
    return Records(workspace, "catalogue/loads", Load)


@dataclass(frozen=True)
class Pairing:
    """A version with a loaded catalogue, or until there is one with the ads of its own log."""

    version: Version
    load: Load | None

    @classmethod
    def live(cls, workspace: Workspace, version: Version | None = None) -> Self:
        return cls(version or champion(workspace), loads(workspace).latest()[1])

    @property
    def name(self) -> str:
        """Of the catalogue."""
        return self.load.folder.rpartition("/")[2] if self.load else "log"

    @property
    def path(self) -> str:
        return f"{_PREPARED}/{self.version.number}/{self.name}"

    def prepare(self, workspace: Workspace, bundle: Bundle) -> None:
        """Does nothing if it has been done."""
        if not workspace.exists(self.path):
            folder = self.path.rpartition("/")[0]
            earlier = max(workspace.names(folder), key=_number, default=None)
            with workspace.writing(self.path) as draft:
                prepare(
                    self._stored(workspace),
                    bundle,
                    draft,
                    workspace.fetch(f"{folder}/{earlier}") if earlier else None,
                )

    def open(self, workspace: Workspace, bundle: Bundle) -> Catalogue:
        self.prepare(workspace, bundle)
        return Catalogue.open(workspace.fetch(self.path), bundle)

    def _stored(self, workspace: Workspace) -> pl.DataFrame:
        remedy = "Run `clicklift ads load` again."
        if self.load and (damage := find_damage(workspace.fetch(self.load.folder), self.load.checksums)):
            raise ClickliftError(f"The catalogue {self.load.folder} is damaged: {damage}. {remedy}")
        file = f"{self.load.folder}/{_FILE}" if self.load else self.version.ads
        try:
            return pl.read_parquet(workspace.fetch(file), glob=False)
        except (OSError, pl.exceptions.PolarsError) as error:
            raise ClickliftError(f"The catalogue {file} cannot be read: {error}. {remedy}") from error


def replace_catalogue(
    workspace: Workspace, version: Version, bundle: Bundle, ads: pl.DataFrame, source: str
) -> Catalogue:
    """Makes what `read_catalogue` gave live, once it has been prepared for the champion, `version`."""
    records = loads(workspace)
    after = records.latest()[0]
    texts = bundle.schema.fields.ad_text
    if texts and not any(name in ads.columns and ads[name].count() for name in texts):
        theirs = " or ".join(repr(name) for text in texts for name in bundle.config.theirs(text))
        raise InputError(
            f"{source} has no {theirs}, by which the model finds ads. Map it under columns in --config."
        )
    folder = f"catalogue/ads/{after + 1}-{uuid.uuid4().hex[:8]}"
    with workspace.writing(folder) as draft:
        ads.write_parquet(draft / _FILE)
        load = Load(folder=folder, checksums=checksums_of(draft), source=source, ads=ads.height)
    catalogue = Pairing(version, load).open(workspace, bundle)
    if not records.append(load, after):
        raise ClickliftError(
            "Another catalogue was loaded meanwhile, and is live. Load this one again to replace it."
        )
    tidy(workspace)
    return catalogue


def tidy(workspace: Workspace) -> None:
    """Deletes old catalogues, and what was prepared for them or for versions that no rollback returns to."""
    number = loads(workspace).latest()[0]
    standing = [version.number for version in lineage(changes(workspace).history())[-2:]]

    def is_old(name: str) -> bool:
        return _number(name) <= number - _KEPT_LOADS

    for name in filter(is_old, workspace.names("catalogue/ads")):
        workspace.delete(f"catalogue/ads/{name}")
    for version in workspace.names(_PREPARED):
        if int(version) not in standing and int(version) < max(
            standing
        ):  # a later one may be about to be promoted
            workspace.delete(f"{_PREPARED}/{version}")
        for name in filter(is_old, workspace.names(f"{_PREPARED}/{version}")):
            workspace.delete(f"{_PREPARED}/{version}/{name}")


def _number(name: str) -> int:
    """The number of the load that a catalogue's name belongs to; 0 for a log's ads."""
    return int(name.partition("-")[0]) if name != "log" else 0
