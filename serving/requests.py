"""Request types, made for a champion's config: the log's standard columns and the declared ones."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any, NotRequired
from zoneinfo import ZoneInfo

import polars as pl
from pydantic import AfterValidator, ConfigDict, Field, PlainValidator, TypeAdapter, with_config
from typing_extensions import TypedDict

from clicklift.data.conform import kind_of
from clicklift.data.limits import MAX_ADS_IN_HIT, MAX_ID_BYTES, MAX_NUMBER, MAX_TEXT_BYTES
from clicklift.data.settings import LogSettings
from clicklift.data.times import TIME
from clicklift.data.values import as_id

MAX_BODY_BYTES = 8 << 20

_CONTEXT = ("timestamp", "hit_id", "query", "user_id", "site", "position", "depth")
_AD = ("title", "description", "campaign_id", "advertiser_id", "bid", "position")
_DTYPES = {"time": TIME, "text": pl.String, "id": pl.String, "number": pl.Float64}

Values = Mapping[str, Any]
"""A validated context or ad, by column."""


def _as_id(value: object) -> str | None:
    """The id that a log would give this value."""
    if not isinstance(value, str | int | float):
        raise ValueError("expected a string or a number")
    if isinstance(value, float) and not abs(value) < 2**53:
        raise ValueError("a number this large, or not finite, loses digits; send the id as a string")
    if type(value) is int:
        value = str(value)
    if isinstance(value, str):
        if len(value) > MAX_ID_BYTES:
            raise ValueError(f"longer than {MAX_ID_BYTES:,} characters")
        if value and value == value.strip() and not value.endswith(".0"):
            return value  # nearly every id: it is spared a trip through polars
    return as_id(pl.Series([value]))[0]


def _not_empty(value: str | None) -> str:
    if value is None:
        raise ValueError("must not be empty")
    return value


def _in_utc(zone: ZoneInfo, moment: datetime) -> datetime:
    if not 1970 <= moment.year < 3000:
        raise ValueError("expected a time between the years 1970 and 3000")
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)


Id = Annotated[str | None, PlainValidator(_as_id, json_schema_input_type=str | int)]
_Text = Annotated[str, Field(max_length=MAX_TEXT_BYTES)]
_Number = Annotated[float, Field(ge=-MAX_NUMBER, le=MAX_NUMBER)]


class RequestTypes:
    """Every field but `ad_id` may be left out or null, which the model reads as unknown."""

    def __init__(self, settings: LogSettings) -> None:
        self._settings = settings
        context, ad = settings.context, settings.ad
        self._context = self._object(
            "Context", (*_CONTEXT, *context.text, *context.categorical, *context.numeric)
        )
        self._ad = self._object(
            "Ad",
            (*_AD, *ad.text, *ad.categorical, *ad.numeric, *settings.pair.numeric),
            ad_id=Annotated[Id, AfterValidator(_not_empty)],
        )
        ads = Annotated[list[self._ad], Field(max_length=MAX_ADS_IN_HIT)]  # type: ignore[name-defined]
        self.predict: TypeAdapter[Values] = TypeAdapter(
            self._object("PredictRequest", ("hit_id",), context=NotRequired[self._context], ads=ads)
        )

    def frame(self, rows: Sequence[Values], columns: Sequence[str]) -> pl.DataFrame:
        """The rows' values in the types that validation gives a log's."""
        return pl.DataFrame(
            [
                pl.Series(name, [row.get(name) for row in rows], _DTYPES[kind_of(name, self._settings)])
                for name in columns
            ]
        )

    def _object(self, name: str, columns: Sequence[str], **others: Any) -> Any:
        time = Annotated[datetime, AfterValidator(partial(_in_utc, ZoneInfo(self._settings.read.time_zone)))]
        types: dict[str, Any] = {"time": time, "text": _Text, "id": Id, "number": _Number}
        fields = {column: NotRequired[types[kind_of(column, self._settings)] | None] for column in columns}
        kind = TypedDict(name, others | fields)  # type: ignore[misc]
        return with_config(ConfigDict(extra="forbid", allow_inf_nan=False))(kind)
