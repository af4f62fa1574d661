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


class ColumnUse(BaseModel):
    """A column of ours that the files have."""

    name: str
    source: list[str]
    filled: float
    """The share of good rows with a value."""


class Traffic(BaseModel):
    """The rows used in one step of time."""

    start: datetime
    rows: int
    clicks: int
    weight: float


class ValidationSummary(BaseModel):
    """Accounts for every row: the values of `account` add up to `rows_read`."""

    format: Literal[1] = 1
    files: int
    rows_read: int
    rows_used: int
    checks: list[Check]
    repeated: int
    robots: int
    excluded: int = 0
    """Rows in the time ranges under `exclude`."""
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
    columns: list[ColumnUse] = []
    undeclared_columns: list[str]
    traffic: list[Traffic] = []
    warnings: list[str]

    @property
    def bad_by_reason(self) -> dict[str, int]:
        return {check.reason: check.rows for check in self.checks if check.rows}

    @property
    def bad(self) -> int:
        return sum(check.rows for check in self.checks)

    @property
    def set_aside(self) -> dict[str, int]:
        """The rows that are not used, by labels that read well after a count. None is 0."""
        counts = {
            "bad": self.bad,
            "repeated": self.repeated,
            "from robots": self.robots,
            "in excluded times": self.excluded,
            "in hits without clicks": self.without_clicks,
        }
        return {label: rows for label, rows in counts.items() if rows}

    @property
    def account(self) -> dict[str, int]:
        return {"used": self.rows_used} | self.set_aside

    @classmethod
    def open(cls, folder: Path) -> Self:
        """The summary that `validate_log` wrote into the folder."""
        return parse_stored(cls, (folder / SUMMARY).read_bytes(), str(folder / SUMMARY))
