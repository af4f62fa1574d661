"""Encodes a catalogue's ads, taking over what an earlier catalogue has for those that have not changed."""

import polars as pl

from clicklift.ranking.bundle import Bundle
from clicklift.ranking.features import Side
from clicklift.ranking.sides import Encoded, end_to_end, take


def encode_ads(ads: pl.DataFrame, bundle: Bundle, earlier: Encoded | None) -> tuple[Side, int]:
    """What `Schema.encode_ads` gives, and the number of ads that the signals had to read."""
    schema = bundle.schema
    if earlier is None:
        return schema.encode_ads(ads, bundle.signals), ads.height
    rows, changed = earlier.places(ads.select(schema.fields.ad))
    signals = {}
    for name, signal in bundle.signals.items():
        known = earlier.side.signals[name]
        signals[name] = take(end_to_end(known, signal.encode_ads(changed)) if changed.height else known, rows)
    plain = schema.encode_ads(ads, {})
    return Side(plain.keys, plain.values, signals), changed.height
