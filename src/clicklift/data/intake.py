"""The first half of validation: source files as typed rows, without the bad ones and the robots."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from pydantic import BaseModel

from clicklift.data.batches import LAYOUT_KEYS, Batch
from clicklift.data.cleaning import Layout
from clicklift.data.conform import conform, fields_of, no_values
from clicklift.data.expectations import Inspector
from clicklift.data.fields import HIT, ROW, SOURCE, WEIGHT
from clicklift.data.formats import BATCH_ROWS, read_batches, read_files
from clicklift.data.hits import AGGREGATED, MADE_UP_HIT, OWN
from clicklift.data.ledger import EXCLUDED, FILE, MALFORMED, NUMBER, ROBOT, Ledger
from clicklift.data.names import fold, is_own, locate, missing_column
from clicklift.data.rules import Rule, rules_for
from clicklift.data.schemas import widen, with_schema
from clicklift.data.settings import REQUIRED_COLUMNS, STANDARD_COLUMNS, LogSettings
from clicklift.data.summary import Check
from clicklift.data.times import TIME, time_limits
from clicklift.data.values import as_text

_FIRST_ROW_US = int(datetime(2000, 1, 1, tzinfo=UTC).timestamp()) * 10**6
_GROUP_BYTES = 96 << 20
_HOPELESS_SHARE, _HOPELESS_ROWS = 0.5, 1_000_000


@dataclass(frozen=True)
class _Typed:
    batch: Batch
    located: dict[str, list[str]]
    rows: pl.DataFrame


class Findings(BaseModel):
    """What the files so far have turned out to hold."""

    found: dict[str, list[str]] = {}
    """The columns of ours that any file has, with the names that the first such file has for them."""
    good: int = 0
    values: Counter[str] = Counter()
    """For each column of ours, the good rows with a value."""
    filled_by_user: set[str] = set()
    """Which of `hit_id` and `depth` have values in files that clicklift did not write."""
    undeclared: dict[str, None] = {}

    def add(self, later: Self) -> None:
        self.found |= {name: theirs for name, theirs in later.found.items() if name not in self.found}
        self.good += later.good
        self.values.update(later.values)
        self.filled_by_user |= later.filled_by_user
        self.undeclared |= later.undeclared


class Intake:
    """Reads the files once. As it goes, it learns which columns they have."""

    def __init__(self, files: Sequence[Path], settings: LogSettings, ledger: Ledger) -> None:
        self._files, self._settings, self._ledger = files, settings, ledger
        self._ours = (*STANDARD_COLUMNS, *settings.declared)
        self._size = min(BATCH_ROWS, settings.validation.partition_rows)
        self._spellings: dict[str, str] = {}
        self._inspector = Inspector()
        self.findings = Findings()
        self.schema: dict[str, pl.DataType] = {}
        ledger.checks[MALFORMED] = Check(reason=MALFORMED, remedy=LAYOUT_KEYS)

    @property
    def layout(self) -> Layout:
        filled = set(+self.findings.values)
        derives_depth = self.findings.filled_by_user == {"hit_id"} and self._settings.negative_rate == 1
        kept = [name for name in self.schema if name.startswith(SOURCE)]
        return Layout(
            fields_of(filled | {"depth"} if derives_depth else filled, self._settings),
            (*(name for name in ("predicted_ctr", "bid") if name in filled), *kept),
            "hit_id" in filled,
            derives_depth,
        )

    def alike(self, rows: pl.DataFrame) -> pl.DataFrame:
        """An earlier batch with the columns and types of all so far."""
        return with_schema(rows, self.schema)

    def good_rows(self) -> Iterator[pl.DataFrame]:
        """Batches in file order, none empty. Raises if too many rows are bad; early, if most are."""
        unfound, seen = self.unfound()
        if unfound and seen:
            raise missing_column(unfound[0], seen, self._settings, str(self._files[0]))
        limit = self._settings.validation.max_bad_share
        for rows in self.batches():
            if self._ledger.read >= _HOPELESS_ROWS:
                self._ledger.refuse_past(max(limit, _HOPELESS_SHARE), limit)
            if rows.height:
                yield rows
        self._ledger.refuse_past(limit, limit)

    def batches(self) -> Iterator[pl.DataFrame]:
        """The good rows, however many are bad. A batch may be empty."""
        group: list[_Typed] = []
        height = size = 0
        indexes = {file: index for index, file in enumerate(self._files)}
        for batch in read_files(self._files, self._settings, self._size):
            index = indexes[batch.file]
            if batch.malformed:
                lines = pl.DataFrame(batch.malformed, {NUMBER: pl.Int64, "text": pl.String}, orient="row")
                self._ledger.set_aside(
                    lines.with_columns(pl.lit(index).alias(FILE)), MALFORMED, lines["text"]
                )
            if batch.rows.height:
                group.append(self._type(batch, index))
                height, size = height + batch.rows.height, size + int(batch.rows.estimated_size())
            self._ledger.read += batch.rows.height + len(batch.malformed)
            if 2 * height > self._size or size >= _GROUP_BYTES:  # small files are checked together
                rows, group, height, size = self._inspect(group), [], 0, 0
                yield rows
            elif not group:
                yield pl.DataFrame()
        if group:
            yield self._inspect(group)

    def unfound(self) -> tuple[list[str], list[str]]:
        """The columns that the config names and no file has, and those that were seen in looking for them."""
        settings = self._settings
        named = [ours for ours in (*settings.columns, *settings.declared) if settings.theirs(ours)]
        named = [ours for ours in named if ours not in REQUIRED_COLUMNS]
        seen: dict[str, None] = {}
        for file in self._files:
            if not named:  # mostly the first file settles it
                break
            if batch := next(read_batches(file, settings, 1), None):
                if not is_own(batch.rows):  # ours have lost `is_bot` and the columns that were empty
                    seen |= dict.fromkeys(batch.rows.columns)
                located = locate(batch.rows, named, settings)
                named = [ours for ours in named if ours not in located]
        return named, list(seen)

    def _type(self, batch: Batch, index: int) -> _Typed:
        source, settings = batch.rows, self._settings
        own = is_own(source)
        timed_by_order = settings.read.row_order_is_time and not own
        located = locate(source, (*self._ours, WEIGHT) if own else self._ours, settings)
        for ours in REQUIRED_COLUMNS[timed_by_order:]:
            if ours not in located:
                raise missing_column(ours, source.columns, settings, str(batch.file))
        for ours, theirs in located.items():
            self.findings.found.setdefault(ours, theirs)
        rows = conform(source, located, settings, str(batch.file))
        if timed_by_order:
            seconds = pl.int_range(pl.len()) + self._ledger.read
            rows = rows.with_columns(timestamp=(seconds * 10**6 + _FIRST_ROW_US).cast(TIME))
        if "hit_id" not in located:
            rows = rows.with_columns(no_values("hit_id", settings))
        elif own:  # numbered anew, so that those of two validated logs do not meet
            rows = rows.with_columns(pl.when(~pl.col("hit_id").str.starts_with(MADE_UP_HIT)).then("hit_id"))
        aggregated = "impressions" in located and rows["impressions"].count() > 0
        if not aggregated:
            rows = rows.with_columns(impressions=1.0)
            if not (rows["clicks"] == 0).any():  # beside 0 and 1, a -1 means something else
                rows = rows.with_columns(pl.col("clicks").replace(-1, 0))
        notes = [
            pl.lit(aggregated or own).alias(AGGREGATED),
            pl.lit(own).alias(OWN),
            pl.lit(index, pl.UInt32).alias(FILE),
        ]
        rows = rows.with_columns(*notes, batch.numbers.alias(NUMBER), *self._kept(source, located))
        return _Typed(batch, located, rows)

    def _kept(self, source: pl.DataFrame, located: dict[str, list[str]]) -> Iterator[pl.Series]:
        """The source columns that ours do not hold as they are: unused ones, and the parts of joined ones."""
        used = {name for theirs in located.values() for name in theirs}
        held = {theirs[0] for theirs in located.values() if len(theirs) == 1}
        names = {name: name for name in source.columns if name not in held}
        if is_own(source):
            names = {name.removeprefix(SOURCE): name for name in names if name not in (ROW, HIT)}
            used |= {SOURCE + name for ours in located for name in self._settings.theirs(ours)}
        for plain, column in zip(names, map(source.get_column, names.values()), strict=True):
            name = self._spelt(plain, names)
            if column.name not in used:
                self.findings.undeclared[name] = None
            is_coded = column.dtype in (pl.Categorical, pl.Enum)
            yield (column.cast(pl.String) if is_coded else column).alias(SOURCE + name)

    def _spelt(self, name: str, beside: Collection[str]) -> str:
        """Files may spell one name differently; two names in one file stay two columns."""
        first = self._spellings.setdefault(fold(name), name)
        return name if first in beside else first

    def _inspect(self, group: list[_Typed]) -> pl.DataFrame:
        schema: dict[str, pl.DataType] = {}
        for typed in group:
            widen(schema, typed.rows)
        rows = pl.concat(with_schema(typed.rows, schema) for typed in group)
        ours = [name for name in (*self._ours, WEIGHT) if name in schema]
        rules = rules_for(ours, self._settings)
        for rule in rules:
            column = ", ".join(self.findings.found.get(rule.column, ())) or None
            check = Check(reason=rule.reason, expectation=rule.expectation, column=column, remedy=rule.remedy)
            self._ledger.checks.setdefault(rule.reason, check)
        broken = self._inspector.first_broken(rows.select(ours), rules)
        unwanted = np.zeros(rows.height, bool)
        for reason, condition in self._unwanted(schema):
            found = rows.select(condition.fill_null(False)).to_series().to_numpy() & ~unwanted
            self._ledger.set_aside(rows.select(FILE, NUMBER).filter(found), reason)
            unwanted |= found
        broken[unwanted] = -1
        ends = np.cumsum([typed.rows.height for typed in group])
        for typed, part in zip(group, np.split(broken, ends[:-1]), strict=True):
            for number in np.unique(part[part >= 0]):
                self._set_aside(typed, pl.Series(part == number), rules[number])
        if not (good := (broken < 0) & ~unwanted).all():
            rows = rows.filter(good)
        self.findings.good += rows.height
        self.findings.values.update({name: rows[name].count() for name in ours})
        for name in {"hit_id", "depth"}.intersection(ours):
            if (rows[name].is_not_null() & ~rows[OWN]).any():
                self.findings.filled_by_user.add(name)
        rows = rows.drop("is_bot", strict=False).cast({"clicks": pl.Int64, "impressions": pl.Int64})
        widen(self.schema, rows)
        return rows

    def _unwanted(self, columns: Collection[str]) -> Iterator[tuple[str, pl.Expr]]:
        """The rows that are set aside whatever else they hold, and so are never bad."""
        time = pl.col("timestamp")
        for period in self._settings.exclude:
            earliest, latest = time_limits(self._settings.read)
            yield EXCLUDED, time.is_between(period.start or earliest, period.end or latest, closed="left")
        if "is_bot" in columns:
            yield ROBOT, pl.col("is_bot") == 1

    def _set_aside(self, typed: _Typed, bad: pl.Series, rule: Rule) -> None:
        theirs = typed.located.get(rule.column)
        values = as_text(typed.batch.rows[theirs[0]].filter(bad)) if theirs else None
        self._ledger.set_aside(typed.rows.select(FILE, NUMBER).filter(bad), rule.reason, values)
