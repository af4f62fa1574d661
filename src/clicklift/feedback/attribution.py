"""Which shown ad an event belongs to: the one rule for the served log and for exported tables."""

from collections.abc import Sequence
from datetime import timedelta

import numpy as np
import polars as pl

from clicklift.arrays import Ints, kernel
from clicklift.hashing import MISSING, combine, hash_strings

NO_ROW = -1


def match_keys(rows: pl.DataFrame, columns: Sequence[str]) -> Ints:
    """One key for each row's ids, or `MISSING` if it lacks one."""
    keys = np.ones(rows.height, np.int64)
    for name in columns:
        _extend(keys, hash_strings(rows[name].cast(pl.String)))
    return keys


def attribute(row_keys: Ints, row_times: Ints, event_keys: Ints, event_times: Ints) -> Ints:
    """For each event, the last row of its key at or before its time; else the first after; else `NO_ROW`.

    >>> attribute(np.array([7, 7, 8]), np.array([10, 20, 30]), np.array([7, 8, 9]), np.array([15, 5, 40]))
    array([ 0,  2, -1])
    """
    rows = pl.DataFrame({"key": row_keys, "time": row_times})
    order = np.array(rows.select(pl.arg_sort_by("key", "time", maintain_order=True)).to_series(), np.int64)
    return _search(row_keys[order], row_times[order], order, np.array(event_keys), np.array(event_times))


def outside(delays_us: Ints, window: timedelta) -> tuple[pl.Series, pl.Series]:
    """Which events came too long before their ad, and which too long after. A window of 0 admits all.

    Clocks differ, so an event a little before its ad is believed.
    """
    limit = window // timedelta(microseconds=1) or np.iinfo(np.int64).max
    return pl.Series(delays_us < -limit), pl.Series(delays_us > limit)


@kernel
def _extend(keys: Ints, more: Ints) -> None:
    for i in range(len(keys)):
        keys[i] = combine(keys[i], more[i]) if keys[i] != MISSING and more[i] != MISSING else MISSING


@kernel
def _search(keys: Ints, times: Ints, rows: Ints, event_keys: Ints, event_times: Ints) -> Ints:
    found = np.full(len(event_keys), NO_ROW, np.int64)
    for i in range(len(found)):
        key, low, high = event_keys[i], 0, len(keys)
        while low < high:  # ends at the first row that sorts after the event
            middle = (low + high) >> 1
            if keys[middle] < key or (keys[middle] == key and times[middle] <= event_times[i]):
                low = middle + 1
            else:
                high = middle
        if key != MISSING and low > 0 and keys[low - 1] == key:
            found[i] = rows[low - 1]
        elif key != MISSING and low < len(keys) and keys[low] == key:
            found[i] = rows[low]
    return found
