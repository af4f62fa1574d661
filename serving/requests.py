"""Request types, made for a champion's config: the log's standard columns and the declared ones."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import Annotated, Any, NotRequired
from zoneinfo import ZoneInfo

import polars as pl
from pydantic import AfterValidator, ConfigDict, Field, PlainValidator, TypeAdapter, with_config
from typing_extensions import TypedDict

from clicklift.counters.definition import EPOCH, MICROSECOND
from clicklift.data.conform import Kind, kind_of
from clicklift.data.limits import MAX_ADS_IN_HIT, MAX_ID_BYTES, MAX_NUMBER, MAX_TEXT_BYTES
from clicklift.data.settings import STANDARD_COLUMNS, LogSettings
from clicklift.data.times import TIME

MAX_BODY_BYTES = 8 << 20
MAX_K, MAX_CANDIDATES = 1_000, 10_000
MAX_LISTED_COLUMNS, MAX_LISTED_VALUES = 32, 100_000
DEFAULT_K = 12

_CONTEXT = ("timestamp", "hit_id", "query", "user_id", "site", "position", "depth")
_AD = ("title", "description", "campaign_id", "advertiser_id", "bid", "position")
_AMOUNTS = ("position", "depth", "bid")
_WHOLE = re.compile(r"-?[0-9]+\.0")

Values = Mapping[str, Any]
"""A validated context or ad, by column."""


def _within(limit: int, text: str) -> str:
    if 4 * len(text) > limit and len(text.encode()) > limit:
        raise ValueError(f"longer than {limit:,} bytes")
    return text


def _as_id(value: object) -> str | None:
    """What `data.values.as_id` makes of this value in a log, without a trip through polars."""
    if type(value) is not str:
        if not isinstance(value, int | float):
            raise ValueError("expected a string or a number")
        if isinstance(value, float) and not (abs(value) < 2**53 and value.is_integer()):
            raise ValueError("a number with a fraction, or this large, loses digits; send the id as a string")
        return str(value).lower() if isinstance(value, bool) else str(int(value))
    value = _within(MAX_ID_BYTES, value).strip()
    return value[:-2] if value.endswith(".0") and _WHOLE.fullmatch(value) else value or None


def _not_empty(value: str | None) -> str:
    if value is None:
        raise ValueError("must not be empty")
    return value


def _in_utc(zone: ZoneInfo, moment: datetime) -> datetime:
    if not 1990 <= moment.year < 2100:
        raise ValueError("expected a time between the years 1990 and 2100")
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)


Id = Annotated[str | None, PlainValidator(_as_id, json_schema_input_type=str | int)]
_Text = Annotated[str, Field(max_length=MAX_TEXT_BYTES), AfterValidator(partial(_within, MAX_TEXT_BYTES))]
_Number = Annotated[float, Field(ge=-MAX_NUMBER, le=MAX_NUMBER)]
_Amount = Annotated[float, Field(ge=0, le=MAX_NUMBER)]
_NamedId = Annotated[Id, AfterValidator(_not_empty)]
_Listed = Annotated[
    dict[str, Annotated[list[_NamedId], Field(max_length=MAX_LISTED_VALUES, fail_fast=True)]],
    Field(max_length=MAX_LISTED_COLUMNS),
]
_RANK_OPTIONS: dict[str, Any] = {
    "k": NotRequired[Annotated[int, Field(ge=1, le=MAX_K, strict=True)]],
    "candidates": NotRequired[Annotated[int, Field(ge=1, le=MAX_CANDIDATES, strict=True)]],
    "filter": NotRequired[_Listed],
    "exclude": NotRequired[_Listed],
    "max_per_advertiser": NotRequired[Annotated[int, Field(ge=1, strict=True)] | None],
    "explain": NotRequired[bool],
}


class RequestTypes:
    """Every field but `ad_id` may be left out or null, which the model reads as unknown."""

    def __init__(self, settings: LogSettings, earlier: Sequence[LogSettings] = ()) -> None:
        """The fields of `earlier` champions are taken too, so that no promotion fails a caller's request."""
        self._zone = ZoneInfo(settings.read.time_zone)
        self._kinds: dict[str, Kind] = {}
        context_columns, ad_columns = [*_CONTEXT], [*_AD]
        for each in (*earlier, settings):
            context_columns += [*each.context.text, *each.context.categorical, *each.context.numeric]
            ad_columns += [*each.ad.text, *each.ad.categorical, *each.ad.numeric, *each.pair.numeric]
            self._kinds |= {name: kind_of(name, each) for name in (*STANDARD_COLUMNS, *each.declared)}
        context = NotRequired[self._object("Context", context_columns)]
        ad = self._object("Ad", ad_columns, ad_id=_NamedId)
        ads = Annotated[list[ad], Field(max_length=MAX_ADS_IN_HIT, fail_fast=True)]  # type: ignore[valid-type]
        self.predict: TypeAdapter[Values] = TypeAdapter(
            self._object("PredictRequest", ["hit_id"], context=context, ads=ads)
        )
        self.rank: TypeAdapter[Values] = TypeAdapter(
            self._object("RankRequest", ["hit_id"], context=context, **_RANK_OPTIONS)
        )

    def frame(self, rows: Sequence[Values], columns: Sequence[str]) -> pl.DataFrame:
        """The rows' values in the types that validation gives a log's."""
        build = _cached_column if len(rows) == 1 else _column
        return pl.DataFrame(
            [build(name, self._kinds[name], tuple(row.get(name) for row in rows)) for name in columns]
        )

    def _object(self, name: str, columns: Sequence[str], **others: Any) -> Any:
        time = Annotated[datetime, AfterValidator(partial(_in_utc, self._zone))]
        types: dict[str, Any] = {"time": time, "text": _Text, "id": Id, "number": _Number}
        kinds = {column: _Amount if column in _AMOUNTS else types[self._kinds[column]] for column in columns}
        fields = {column: NotRequired[kind | None] for column, kind in kinds.items()}
        kind = TypedDict(name, others | fields)  # type: ignore[misc]
        return with_config(ConfigDict(extra="forbid", allow_inf_nan=False))(kind)


def _column(name: str, kind: Kind, values: tuple[Any, ...]) -> pl.Series:
    if kind == "time":  # polars takes far longer over a datetime than over its number
        return pl.Series(name, [(time - EPOCH) // MICROSECOND for time in values], pl.Int64).cast(TIME)
    return pl.Series(name, values, pl.Float64 if kind == "number" else pl.String)


_cached_column = lru_cache(256)(_column)  # most of a context's values come again and again
