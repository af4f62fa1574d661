"""Source values as times in UTC."""

import calendar
from datetime import UTC, datetime

import polars as pl

from clicklift.data.settings import ReadSettings
from clicklift.data.values import ABSENT, as_id, as_number, as_text
from clicklift.errors import InputError

TIME = pl.Datetime("us", "UTC")
UNREADABLE_TIME = datetime(9999, 1, 1, tzinfo=UTC)
"""Stands for a value that is there but is no time. Null is absence."""

_MICROSECONDS = {"epoch_s": 1e6, "epoch_ms": 1e3, "epoch_us": 1.0, "epoch_ns": 1e-3}
_EARLIEST, _LATEST = datetime(1990, 1, 1, tzinfo=UTC), datetime(2100, 1, 1, tzinfo=UTC)
_ISO = [f"%Y-%m-%d{gap}%H:%M:%S%.f{zone}" for gap in "T " for zone in ("", "%#z")]
_MONTHS = {calendar.month_abbr[month].lower(): str(month) for month in range(1, 13)}
_SPELLED = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?<a>[0-9]{1,4}|[a-z]{3,9})[-/. 年]+(?<b>[0-9]{1,2}|[a-z]{3,9})[-/., 月]+(?<c>[0-9]{1,4})日?"
    r"(?:[t, ]+(?<hour>[0-9]{1,2}):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))?\s?(?<half>[ap]m)?)?"
    r" ?(?<utc>utc|gmt|z)? ?(?<offset>[-+]\d\d(?::?\d\d)?)?$"
)


def time_limits(read: ReadSettings) -> tuple[datetime, datetime]:
    """Times outside these are placeholders or misread. A named epoch may count from the log's own start."""
    return datetime.fromtimestamp(0, UTC) if read.time_format in _MICROSECONDS else _EARLIEST, _LATEST


def as_time(values: pl.Series, read: ReadSettings) -> pl.Series:
    """Times, ISO text, epoch numbers and local spellings that can be read in only one way.

    >>> times = pl.Series(["2024-03-01T12:00:00+02:00", "1709287200000", "1 Mar 2024 10:00 AM"])
    >>> as_time(times, ReadSettings()).unique().dt.to_string("%F %R").to_list()
    ['2024-03-01 10:00']
    """
    if values.dtype in (pl.Datetime, pl.Date):
        return _in_utc(values, read)
    if values.dtype.is_numeric() and read.time_format in (None, *_MICROSECONDS):
        values = values.fill_nan(None) if values.dtype.is_float() else values
        times = _from_epoch(values, read)
    else:
        values = as_id(values)
        times = _from_text(values, read)
    if times.null_count() == values.null_count():
        return times
    unreadable = times.is_null() & ~as_text(values).str.to_lowercase().is_in(ABSENT)
    return pl.select(pl.when(unreadable).then(UNREADABLE_TIME).otherwise(times)).to_series()


def _in_utc(times: pl.Series, read: ReadSettings) -> pl.Series:
    if getattr(times.dtype, "time_zone", None) is None:
        naive = times.cast(pl.Datetime("us"))
        times = naive.dt.replace_time_zone(read.time_zone, ambiguous="earliest", non_existent="null")
    return times.dt.convert_time_zone("UTC").dt.cast_time_unit("us")


def _parse(text: pl.Series, pattern: str, read: ReadSettings) -> pl.Series:
    return _in_utc(text.str.to_datetime(pattern, time_unit="us", strict=False), read)


def _from_epoch(values: pl.Series, read: ReadSettings) -> pl.Series:
    """Without a named unit, the one unit that puts the number between the limits."""
    number = pl.lit(as_number(values, read.decimal or "."))
    earliest, latest = (limit.timestamp() * 1e6 for limit in time_limits(read))
    scales = [_MICROSECONDS[read.time_format]] if read.time_format else _MICROSECONDS.values()
    scaled = (pl.when((number * by).is_between(earliest, latest)).then(number * by) for by in scales)
    return pl.select(pl.coalesce(scaled).round().cast(pl.Int64).cast(TIME)).to_series()


def _from_text(text: pl.Series, read: ReadSettings) -> pl.Series:
    if read.time_format in _MICROSECONDS:
        return _from_epoch(text, read)
    if pattern := read.time_format:
        if "%H" in pattern and "%M" not in pattern:  # polars takes no hour without a minute
            text, pattern = text + " 00", f"{pattern} %M"
        try:
            return _parse(text, pattern, read)
        except pl.exceptions.PolarsError as error:
            raise InputError(f"read.time_format {read.time_format!r} is not a strftime pattern") from error
    sample = text.drop_nulls().head(10)
    pattern = next((pattern for pattern in _ISO if _parse(sample, pattern, read).count()), None)
    times = _parse(text, pattern, read) if pattern else _from_epoch(text.cast(pl.Float64, strict=False), read)
    if len(left := (times.is_null() & text.is_not_null()).arg_true()):
        rest = text.gather(left)
        found = _from_epoch(rest.cast(pl.Float64, strict=False), read).fill_null(_from_spelled(rest, read))
        times = times.scatter(left, found)
    return times


def _from_spelled(text: pl.Series, read: ReadSettings) -> pl.Series:
    parts = text.str.to_lowercase().str.extract_groups(_SPELLED).struct.unnest()
    a, b, c, half = pl.col("a"), pl.col("b"), pl.col("c"), pl.col("half")
    hour = pl.col("hour").cast(pl.Int8).fill_null(0)
    clock = pl.format(
        "{}:{}:{}",
        pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm").cast(pl.Int8)),
        pl.col("minute").fill_null("00"),
        pl.col("second").fill_null("00").str.replace(",", "."),
    )
    zone = pl.coalesce("offset", pl.when(pl.col("utc").is_not_null()).then(pl.lit("+00:00")), pl.lit(""))

    def read_as(day_first: bool) -> pl.Series:
        def date(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
            return pl.format("{}-{}-{}", year, month.str.head(3).replace(_MONTHS), day)

        dates = (
            pl.when(a.str.contains(r"^\d{4}$"))
            .then(date(a, b, c))
            .when(c.str.len_bytes() < 4)
            .then(None)
            .when(b.str.contains("[a-z]") | (~a.str.contains("[a-z]") & day_first))
            .then(date(c, b, a))
            .otherwise(date(c, a, b))
        )
        iso = parts.select(pl.format("{}T{}{}", dates, clock, zone)).to_series()
        return _parse(iso, _ISO[0], read).fill_null(_parse(iso, _ISO[1], read))

    day_first, month_first = read_as(True), read_as(False)
    only_day, only_month = (
        day_first.is_not_null() & month_first.is_null(),
        day_first.is_null() & month_first.is_not_null(),
    )
    if only_day.any() != only_month.any():  # a 13th or later shows the order
        return day_first if only_day.any() else month_first
    if (doubtful := day_first.ne_missing(month_first)).any():
        raise InputError(
            f"{text.filter(doubtful)[0]!r} could have the day or the month first; "
            'set read.time_format, as in "%d/%m/%Y %H:%M:%S" or "%m/%d/%Y %H:%M:%S"'
        )
    return day_first
