"""Joining and picking from encoded ads. An array has one row an ad, or is one of a `Sparse`'s three."""

from typing import NamedTuple

import numpy as np
import polars as pl

from clicklift.arrays import Arrays, Ints
from clicklift.data.fields import ROW
from clicklift.ranking.features import Side

_OFFSETS = "_offsets"


class Encoded(NamedTuple):
    ads: pl.DataFrame
    side: Side

    def places(self, ads: pl.DataFrame) -> tuple[Ints, pl.DataFrame]:
        """Where each ad is among these, and those that are not, which get the places after the last."""
        known = self.ads.select(ads.columns).with_row_index(ROW)
        found = ads.join(known, ads.columns, "left", nulls_equal=True, maintain_order="left")[ROW]
        rows = found.cast(pl.Int64).fill_null(-1).to_numpy().copy()
        new = ads.filter(is_new := rows < 0)
        rows[is_new] = self.ads.height + np.arange(new.height)
        return rows, new


def joined(first: Side, second: Side) -> Side:
    signals = {name: end_to_end(arrays, second.signals[name]) for name, arrays in first.signals.items()}
    return Side(end_to_end(first.keys, second.keys), end_to_end(first.values, second.values), signals)


def end_to_end(first: Arrays, second: Arrays) -> Arrays:
    return {
        name: np.concatenate(
            [array, second[name][1:] + array[-1] if _is_offsets(name, first) else second[name]]
        )
        for name, array in first.items()
    }


def take(arrays: Arrays, rows: Ints) -> Arrays:
    entries: dict[str, Ints] = {}
    taken: Arrays = {}
    for name in arrays:
        if _is_offsets(name, arrays):
            starts, lengths = arrays[name][rows], np.diff(arrays[name])[rows]
            taken[name] = offsets = np.concatenate([[0], np.cumsum(lengths)])
            places = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)
            stem = name.removesuffix(_OFFSETS)
            entries[f"{stem}_keys"] = entries[f"{stem}_values"] = places
    return taken | {name: arrays[name][entries.get(name, rows)] for name in arrays.keys() - taken.keys()}


def _is_offsets(name: str, arrays: Arrays) -> bool:
    return name.endswith(_OFFSETS) and name.removesuffix(_OFFSETS) + "_keys" in arrays
