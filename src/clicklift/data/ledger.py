"""The account of rows that validation sets aside."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from clicklift.data.parquet import ParquetFile
from clicklift.data.summary import Check, Example
from clicklift.errors import InputError

FILE = "_file"
"""UInt32: the index of the row's source file."""
NUMBER = "_number"
"""Int64: the row's number in its source file, from 1."""

SET_ASIDE = "set_aside.parquet"

ROBOT, REPEATED, WITHOUT_CLICKS = "robot", "repeated event", "hit without clicks"
EXCLUDED = "excluded time"
MALFORMED = "the line does not fit the file's columns"

_SCHEMA = pl.Schema({"file": pl.String(), "row": pl.Int64(), "reason": pl.String(), "value": pl.String()})
_EXAMPLES = 3


class Ledger:
    """Counts rows by reason, and streams their file, row number, reason and bad value to Parquet."""

    def __init__(self, files: Sequence[str | Path], path: Path) -> None:
        self.read = 0
        self.counts: Counter[str] = Counter()
        self.checks: dict[str, Check] = {}
        self._files = pl.Series([str(file) for file in files])
        self._writer = ParquetFile(path, _SCHEMA)

    def close(self) -> None:
        self._writer.close()

    def set_aside(self, rows: pl.DataFrame, reason: str, values: pl.Series | None = None) -> None:
        """`rows` have `FILE` and `NUMBER`. They count as bad if the reason is among `checks`."""
        if not rows.height:
            return
        entries = rows.select(
            file=self._files.gather(rows[FILE]),
            row=NUMBER,
            reason=pl.lit(reason),
            value=pl.lit(values, pl.String).str.head(200),
        )
        self._writer.append(entries)
        self.counts[reason] += rows.height
        if check := self.checks.get(reason):
            check.rows += rows.height
            shown = entries.drop("reason").head(_EXAMPLES - len(check.examples))
            check.examples += [Example(**entry) for entry in shown.iter_rows(named=True)]

    def absorb(self, read: int, counts: Counter[str], checks: Mapping[str, Check], entries: Path) -> None:
        """Adds the account that another ledger kept of later files."""
        self.read += read
        self.counts += counts
        for reason, later in checks.items():
            check = self.checks.setdefault(reason, later.model_copy(update={"rows": 0, "examples": []}))
            check.rows += later.rows
            check.examples = [*check.examples, *later.examples][:_EXAMPLES]
        for rows in pl.scan_parquet(entries, glob=False).collect_batches():
            self._writer.append(rows)

    def refuse_past(self, share: float, limit: float) -> None:
        """Raises if more than `share` of the rows read are bad; the message gives the configured `limit`."""
        broken = sorted(
            (check for check in self.checks.values() if check.rows), key=lambda check: -check.rows
        )
        bad = sum(check.rows for check in broken)
        if bad <= share * self.read:
            return
        lines = [
            f"{bad:,} of the {self.read:,} rows read are bad ({bad / self.read:.1%}), "
            f"and validation.max_bad_share allows {limit * 100:g}%"
        ]
        for check in broken[:5]:
            column = f" (column {check.column!r})" if check.column else ""
            lines.append(
                f"  {check.rows:,} where {check.reason}{column}{check.remedy and '; '}{check.remedy}"
            )
            for example in check.examples:
                value = "" if example.value is None else f": {example.value[:80]!r}"
                lines.append(f"    {example.file}, row {example.row}{value}")
        raise InputError("\n".join(lines))
