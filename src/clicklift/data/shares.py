"""The first half of validation on several workers: each checks some files, and one goes on from there."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import polars as pl
from pydantic import BaseModel

from clicklift.data.fields import SOURCE
from clicklift.data.intake import Findings, Intake
from clicklift.data.ledger import FILE, SET_ASIDE, Ledger
from clicklift.data.schemas import widen
from clicklift.data.settings import LogSettings
from clicklift.data.summary import Check

_SHARE, _COLUMNS = "share.json", "columns.arrow"


class _Share(BaseModel):
    files: int
    batches: int
    findings: Findings
    unfound: list[str]
    seen: list[str]
    read: int
    counts: Counter[str]
    checks: dict[str, Check]


def check_share(files: Sequence[Path], names: Sequence[str], settings: LogSettings, out: Path) -> int:
    """Writes the files' good rows and their account, and returns how many rows were read.

    Only the whole log has a share of bad rows that is too high, so that is left to `Gathered`.
    """
    with closing(Ledger(names, out / SET_ASIDE)) as ledger:
        intake, batches = Intake(files, settings, ledger), 0
        unfound, seen = intake.unfound()
        for rows in filter(len, intake.batches()):
            rows.write_ipc(out / f"{batches}.arrow", compression="lz4")
            batches += 1
    pl.DataFrame(schema=intake.schema).write_ipc(out / _COLUMNS)
    share = _Share(
        files=len(files),
        batches=batches,
        findings=intake.findings,
        unfound=unfound,
        seen=seen,
        read=ledger.read,
        counts=ledger.counts,
        checks=ledger.checks,
    )
    (out / _SHARE).write_text(share.model_dump_json(), encoding="utf-8")
    return ledger.read


class Gathered(Intake):
    """Gives what one `Intake` of all the files would, from `check_share`'s folders in the files' order."""

    def __init__(
        self, folders: Sequence[Path], files: Sequence[Path], settings: LogSettings, ledger: Ledger
    ) -> None:
        super().__init__(files, settings, ledger)
        self._shares = {
            folder: _Share.model_validate_json((folder / _SHARE).read_bytes()) for folder in folders
        }
        self._renamed: dict[Path, dict[str, str]] = {}
        for folder, share in self._shares.items():
            ledger.absorb(share.read, share.counts, share.checks, folder / SET_ASIDE)
            columns = pl.read_ipc(folder / _COLUMNS)
            kept = [name.removeprefix(SOURCE) for name in columns.columns if name.startswith(SOURCE)]
            spelt = {name: self._spelt(name, kept) for name in kept}
            self._renamed[folder] = {SOURCE + name: SOURCE + new for name, new in spelt.items()}
            widen(self.schema, columns.rename(self._renamed[folder]))
            share.findings.undeclared = {spelt.get(name, name): None for name in share.findings.undeclared}
            self.findings.add(share.findings)
        ledger.refuse_past(settings.validation.max_bad_share, settings.validation.max_bad_share)

    def unfound(self) -> tuple[list[str], list[str]]:
        first, *others = shares = self._shares.values()
        unfound = [name for name in first.unfound if all(name in share.unfound for share in others)]
        return unfound, list(dict.fromkeys(name for share in shares for name in share.seen))

    def batches(self) -> Iterator[pl.DataFrame]:
        earlier_files = 0
        for folder, share in self._shares.items():
            for number in range(share.batches):
                rows = pl.read_ipc(folder / f"{number}.arrow").rename(self._renamed[folder], strict=False)
                yield rows.with_columns(pl.col(FILE) + earlier_files)
            earlier_files += share.files
