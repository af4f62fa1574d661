"""What validation found. Reading it does not import Great Expectations."""

from datetime import datetime
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from clicklift.data.fields import Fields
from clicklift.storage import parse_stored

SUMMARY = "summary.json"


class Example(BaseModel):
    file: str
    row: int
    value: str | None


class Check(BaseModel):
    """One rule, and the rows that broke it before any other."""

    reason: str
    expectation: str | None = None
    column: str | None = None
    """Under the source's name."""
    remedy: str = ""
    rows: int = 0
    examples: list[Example] = []


class ValidationSummary(BaseModel):
    """Accounts for every row: `rows_read = rows_used + bad + repeated + robots + without_clicks`."""

    format: Literal[1] = 1
    files: int
    rows_read: int
    rows_used: int
    checks: list[Check]
    repeated: int
    robots: int
    without_clicks: int
    """Rows of hits that `validation.drop_hits_without_clicks` removed."""
    hits: int
    clicks: int
    impressions: int
    base_ctr: float
    """Corrected for `negative_rate`."""
    first: datetime
    last: datetime
    fields: Fields
    undeclared_columns: list[str]
    warnings: list[str]

    @property
    def bad_by_reason(self) -> dict[str, int]:
        return {check.reason: check.rows for check in self.checks if check.rows}

    @property
    def bad(self) -> int:
        return sum(check.rows for check in self.checks)

    @classmethod
    def open(cls, folder: Path) -> Self:
        """The summary that `validate_log` wrote into the folder."""
        return parse_stored(cls, (folder / SUMMARY).read_bytes(), str(folder / SUMMARY))
