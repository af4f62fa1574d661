"""A team's file of ads, as rows that any bundle can read."""

from collections.abc import Iterator

import polars as pl

from clicklift.data.conform import fields_of, read_rows, type_rows
from clicklift.data.fields import SOURCE, WEIGHT, Fields
from clicklift.data.names import locate, missing_column
from clicklift.data.settings import LogSettings
from clicklift.data.values import as_text
from clicklift.errors import InputError

MAX_ADS = 10_000_000
OWNERS = ("ad_id", "campaign_id", "advertiser_id")


def read_catalogue(location: str, settings: LogSettings) -> pl.DataFrame:
    """One row an ad, in the file's order. Columns that the config does not use are kept as text."""
    parts, count = [], 0
    for part in _parts(location, settings):
        parts.append(part)
        if (count := count + part.height) > MAX_ADS:
            raise InputError(f"{location} has more than {MAX_ADS:,} ads, which is the limit. Is it the log?")
    if not parts:
        raise InputError(f"{location} has no ads. To stop serving some, leave them out in the request.")
    ads = pl.concat(parts, how="diagonal")
    if (unnamed := ads["ad_id"].is_null()).any():
        raise InputError(f"{location}: row {unnamed.arg_true()[0] + 1} has no ad_id. Every ad needs one.")
    if ads["ad_id"].n_unique() < ads.height:
        ads = ads.unique(maintain_order=True)
        if (repeated := ads["ad_id"].is_duplicated()).any():
            name = ads["ad_id"].filter(repeated)[0]
            raise InputError(
                f"{location} has the ad {name[:80]!r} twice, with different values. Keep one row."
            )
    if "bid" in ads.columns and (negative := ads.filter(pl.col("bid") < 0)).height:
        raise InputError(f"{location}: the ad {negative['ad_id'][0][:80]!r} has a negative bid.")
    return ads


def typed_ads(stored: pl.DataFrame, settings: LogSettings) -> pl.DataFrame:
    """Stored ads as a bundle's config reads them: `bid` and every column of an ad, null where absent."""
    own = stored.drop("timestamp", strict=False).with_columns(pl.lit(1.0).alias(WEIGHT))
    return type_rows(own, _timeless(settings), _ad_fields(settings)).drop("timestamp")


def _parts(location: str, settings: LogSettings) -> Iterator[pl.DataFrame]:
    settings, fields = _timeless(settings), _ad_fields(settings)
    for source, typed in read_rows(location, settings, fields):
        located = locate(source, ["bid", *fields.ad], settings)
        if "ad_id" not in located:
            raise missing_column("ad_id", source.columns, settings, location)
        held = {theirs[0] for theirs in located.values() if len(theirs) == 1}
        others = (as_text(column).alias(SOURCE + column.name) for column in source if column.name not in held)
        yield typed.select(*located, *others)


def _ad_fields(settings: LogSettings) -> Fields:
    declared = (*settings.ad.text, *settings.ad.categorical, *settings.ad.numeric)
    return fields_of({*OWNERS, "title", "description", *declared}, settings)


def _timeless(settings: LogSettings) -> LogSettings:
    """An ad has no time, whatever its file calls its columns."""
    return settings.model_copy(update={"columns": settings.columns | {"timestamp": None}})
