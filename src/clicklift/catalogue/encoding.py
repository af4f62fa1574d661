"""Encodes a catalogue's ads, taking over what an earlier catalogue has for those that have not changed."""

from typing import NamedTuple

import numpy as np
import polars as pl

from clicklift.arrays import Arrays, Ints
from clicklift.data.fields import ROW
from clicklift.ranking.bundle import Bundle
from clicklift.ranking.features import Side

_OFFSETS = "_offsets"


class Encoded(NamedTuple):
    ads: pl.DataFrame
    side: Side


def encode_ads(ads: pl.DataFrame, bundle: Bundle, earlier: Encoded | None) -> tuple[Side, int]:
    """What `Schema.encode_ads` gives, and the number of ads that the signals had to read."""
    schema = bundle.schema
    if earlier is None:
        return schema.encode_ads(ads, bundle.signals), ads.height
    columns = schema.fields.ad
    known = earlier.ads.select(columns).with_row_index(ROW)
    found = ads.select(columns).join(known, columns, "left", nulls_equal=True, maintain_order="left")[ROW]
    rows = found.cast(pl.Int64).fill_null(-1).to_numpy().copy()
    changed = ads.filter(is_new := rows < 0)
    rows[is_new] = earlier.ads.height + np.arange(changed.height)
    signals = {
        name: _take(
            [earlier.side.signals[name], *([signal.encode_ads(changed)] if changed.height else [])], rows
        )
        for name, signal in bundle.signals.items()
    }
    plain = schema.encode_ads(ads, {})
    return Side(plain.keys, plain.values, signals), changed.height


def _take(parts: list[Arrays], rows: Ints) -> Arrays:
    """The given rows of the parts laid end to end. An array has one row an ad, or is one of a `Sparse`'s."""
    entries: dict[str, Ints] = {}
    taken: Arrays = {}
    for name in parts[0]:
        if name.endswith(_OFFSETS):
            lengths = np.concatenate([np.diff(part[name]) for part in parts])
            starts = (np.cumsum(lengths) - lengths)[rows]
            taken[name] = offsets = np.concatenate([[0], np.cumsum(lengths[rows])])
            places = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths[rows])
            stem = name.removesuffix(_OFFSETS)
            entries[f"{stem}_keys"] = entries[f"{stem}_values"] = places
    for name in parts[0].keys() - taken.keys():
        taken[name] = np.concatenate([part[name] for part in parts])[entries.get(name, rows)]
    return taken
