"""The config sections that say how a log is read."""

import codecs
from collections import Counter
from datetime import timedelta
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from clicklift.settings import Duration, Moment, Settings, suggest

REQUIRED_COLUMNS = ("timestamp", "ad_id", "clicks")
ID_COLUMNS = ("hit_id", "ad_id", "campaign_id", "advertiser_id", "user_id")
STANDARD_COLUMNS = (
    *REQUIRED_COLUMNS,
    *("hit_id", "impressions", "query", "title", "description", "campaign_id", "advertiser_id", "user_id"),
    *("site", "position", "depth", "bid", "predicted_ctr", "is_bot"),
)

Format = Literal["parquet", "csv", "tsv", "jsonl"]


class SideSettings(Settings):
    """The declared features of the context or of the ad."""

    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    text: tuple[str, ...] = ()


class PairSettings(Settings):
    """The declared features that the caller supplies with each ad."""

    numeric: tuple[str, ...] = ()


class ReadSettings(Settings):
    """What settles a file that could be read in more than one way."""

    format: Format | None = None
    """By default, what the file's extension says. A `.parquet` file is always read as one."""
    separator: Annotated[str, Field(pattern=r"^[\t -~]$")] | None = None
    """By default, whichever of comma, semicolon, tab and bar the header is split by."""
    quotes: bool = True
    """False where a double quote is a character like any other."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of numbers written as text. By default, the one that the values leave no doubt of."""
    encoding: str = "utf-8"
    header: tuple[str, ...] | None = None
    """The names of the columns of a file that has no header."""
    skip_rows: Annotated[int, Field(ge=0)] | None = None
    """The lines above the header. By default, those before the one that names most known columns."""
    time_format: str | None = None
    """A strftime pattern, or `epoch_s`, `epoch_ms`, `epoch_us` or `epoch_ns`."""
    time_zone: str = "UTC"
    """The zone of times that give none."""
    row_order_is_time: bool = False
    """For a log without times: rows are taken to be one second apart."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
            return codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"unknown encoding {name!r}; try utf-8, utf-16, latin-1 or cp1252") from None

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"unknown time zone {name!r}; give a name such as Europe/Berlin") from None
        return name


class ValidationSettings(Settings):
    max_bad_share: float = Field(default=0.01, ge=0, le=1)
    """The share of rows that may be bad before the run stops. Repeats and robots do not count."""
    drop_hits_without_clicks: bool = False
    hit_span: Duration = timedelta(hours=1)
    """A `hit_id` that comes again this long after the hit's first row begins another hit."""
    partition_rows: int = Field(default=2_000_000, ge=1)


class Period(BaseModel):
    """The times from `from` up to, but not including, `to`. One end may be left open."""

    model_config = ConfigDict(frozen=True, extra="forbid", serialize_by_alias=True)

    start: Moment | None = Field(None, alias="from")
    end: Moment | None = Field(None, alias="to")

    @model_validator(mode="after")
    def _check_ends(self) -> Self:
        if not (self.start or self.end):
            raise ValueError("give from, to or both")
        if self.start and self.end and self.start >= self.end:
            raise ValueError("from must be before to, which is itself not in the range")
        return self


class LogSettings(Settings):
    """The part of the config that turns source files into validated rows."""

    columns: dict[str, str | Annotated[tuple[str, ...], Field(min_length=1)] | None] = Field({})
    """Ours: theirs. Several of theirs are joined into one id or text; null ignores a column of our name."""
    context: SideSettings = SideSettings()
    ad: SideSettings = SideSettings()
    pair: PairSettings = PairSettings()
    negative_rate: float = Field(default=1.0, gt=0, le=1)
    """The share of non-clicks that the export kept."""
    exclude: tuple[Period, ...] = ()
    """Times whose rows are set aside, such as an outage or a faulty experiment."""
    read: ReadSettings = ReadSettings()
    validation: ValidationSettings = ValidationSettings()

    @property
    def declared_text(self) -> tuple[str, ...]:
        return (*self.context.text, *self.ad.text)

    @property
    def declared_categorical(self) -> tuple[str, ...]:
        return (*self.context.categorical, *self.ad.categorical)

    @property
    def declared_numeric(self) -> tuple[str, ...]:
        return (*self.context.numeric, *self.ad.numeric, *self.pair.numeric)

    @property
    def declared(self) -> tuple[str, ...]:
        return (*self.declared_text, *self.declared_categorical, *self.declared_numeric)

    def theirs(self, ours: str) -> tuple[str, ...]:
        """The source columns that make one of our columns; none if it is ignored."""
        theirs = self.columns.get(ours, ours)
        return (theirs,) if isinstance(theirs, str) else theirs or ()

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for name, count in Counter(self.declared).items():
            if name in STANDARD_COLUMNS:
                raise ValueError(f"{name!r} is a standard column, which needs no declaring; remove it")
            if count > 1:
                raise ValueError(f"{name!r} is declared twice; keep one")
            if not name or name.startswith(("_", "source:", "^", "*")):
                raise ValueError(
                    f"{name!r} cannot name a feature; declare another name and map it in columns"
                )
        known = (*STANDARD_COLUMNS, *self.declared)
        joinable = (*ID_COLUMNS, "site", "query", "title", "description")
        for ours in self.columns:
            if ours not in known:
                raise ValueError(
                    f"columns are 'ours: theirs', and {ours!r} is not ours; {suggest(ours, known)}"
                )
            if len(self.theirs(ours)) > 1 and ours not in (
                *joinable,
                *self.declared_text,
                *self.declared_categorical,
            ):
                raise ValueError(f"columns.{ours} takes one column; only ids and texts can be joined")
            if not self.theirs(ours) and ours in ("ad_id", "clicks", *self.declared):
                raise ValueError(f"columns.{ours} must name a column")
        outcome = {name.strip().lower() for name in self.theirs("clicks")}
        for ours in self.declared:
            if outcome & {name.strip().lower() for name in self.theirs(ours)}:
                raise ValueError(f"{ours!r} is the label, so it cannot be a feature")
        return self
