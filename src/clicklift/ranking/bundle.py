"""The bundle: all that scoring needs but counters and catalogue. It is immutable and holds no pickle."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal, Self

import numpy as np
import polars as pl
from pydantic import BaseModel

from clicklift.arrays import Doubles
from clicklift.checksums import checksums_of, find_damage
from clicklift.config import Config, parse_config
from clicklift.errors import ClickliftError
from clicklift.ranking.features import Counters, Features, Schema
from clicklift.ranking.stack import Stack
from clicklift.retrieval.retriever import Retriever
from clicklift.signals import signal_type
from clicklift.signals.protocol import Signal
from clicklift.storage import parse_stored

_MANIFEST = "manifest.json"


class Manifest(BaseModel):
    format: Literal[1] = 1
    fingerprint: str
    learned_until: datetime
    signals: list[str]
    checksums: dict[str, str]


@dataclass(frozen=True)
class Bundle:
    config: Config
    schema: Schema
    signals: dict[str, Signal]
    stack: Stack
    first_stack: Stack | None
    """With a costly signal: a stack without it, which picks the few ads that `stack` then scores."""
    fingerprint: str
    """Of the log that it learned from."""
    learned_until: datetime
    """The time of the last row that it learned from."""
    retriever: Retriever | None = None
    """None where the log has no texts to match."""

    def features(self, rows: pl.DataFrame, counters: Counters) -> Features:
        """Everything that the stack can read of typed rows, which have `timestamp` and every field."""
        return self.schema.features(self.schema.encode(rows, self.signals), counters, self.signals)

    def predict(self, rows: pl.DataFrame, counters: Counters) -> Doubles:
        """Each row's CTR."""
        return self.stack.predict(self.features(rows, counters)) if rows.height else np.zeros(0)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config.json").write_text(self.config.model_dump_json(indent=2), encoding="utf-8")
        (folder / "schema.json").write_text(self.schema.model_dump_json(indent=2), encoding="utf-8")
        for name, signal in self.signals.items():
            (folder / "signals" / name).mkdir(parents=True)
            signal.save(folder / "signals" / name)
        self.stack.save(folder / "stack")
        if self.first_stack:
            self.first_stack.save(folder / "first_stack")
        if self.retriever:
            self.retriever.save(folder / "retriever")
        manifest = Manifest(
            fingerprint=self.fingerprint,
            learned_until=self.learned_until,
            signals=list(self.signals),
            checksums=checksums_of(folder),
        )
        (folder / _MANIFEST).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Checks every file against the manifest first."""
        manifest = verified_manifest(folder)
        two_phases = "first_stack/layout.json" in manifest.checksums
        retrieves = "retriever/retriever.json" in manifest.checksums
        return cls(
            config=bundle_config(folder),
            schema=Schema.model_validate_json((folder / "schema.json").read_bytes()),
            signals={name: signal_type(name).load(folder / "signals" / name) for name in manifest.signals},
            stack=Stack.load(folder / "stack"),
            first_stack=Stack.load(folder / "first_stack") if two_phases else None,
            fingerprint=manifest.fingerprint,
            learned_until=manifest.learned_until,
            retriever=Retriever.load(folder / "retriever") if retrieves else None,
        )


def bundle_config(folder: Path) -> Config:
    return parse_config((folder / "config.json").read_bytes(), str(folder / "config.json"))


def verified_manifest(folder: Path) -> Manifest:
    remedy = "Restore it from a backup, or return to an earlier one with `clicklift models rollback`."
    file = folder / _MANIFEST
    if not file.is_file():
        raise ClickliftError(f"The bundle {folder} is damaged: {_MANIFEST} is missing. {remedy}")
    manifest = parse_stored(Manifest, file.read_bytes(), str(file))
    if damage := find_damage(folder, manifest.checksums):
        raise ClickliftError(f"The bundle {folder} is damaged: {damage}. {remedy}")
    return manifest
