"""The fixed 64-bit hash. Bundles and counters store its values, so it must never change."""

import hashlib

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clicklift.arrays import Ints, kernel

MISSING = 0
"""The key of a null or empty string."""


def utf8(strings: pl.Series) -> tuple[NDArray[np.uint8], Ints]:
    """The strings' bytes end to end, and the n + 1 offsets that bound them. Null counts as empty."""
    if strings.has_nulls():
        strings = strings.cast(pl.String).fill_null("")
    if strings.is_empty():
        return np.zeros(0, np.uint8), np.zeros(1, np.int64)
    array = strings.to_arrow(compat_level=pl.CompatLevel.oldest())
    _, offsets, data = array.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(array) + 1, array.offset * 8)
    return np.frombuffer(data, np.uint8).copy(), bounds.copy()


@kernel
def mix(value: np.uint64) -> np.uint64:
    """SplitMix64's finalizer: every input bit reaches every output bit."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@kernel
def hash_bytes(data: NDArray[np.uint8], start: int, end: int) -> np.int64:
    """FNV-1a of `data[start:end]`, mixed."""
    value = np.uint64(0xCBF29CE484222325)
    for i in range(start, end):
        value = (value ^ np.uint64(data[i])) * np.uint64(0x100000001B3)
    return np.int64(mix(value))


@kernel
def combine(first: np.int64, second: np.int64) -> np.int64:
    """One key for an ordered pair of keys."""
    return np.int64(mix(np.uint64(first) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(second)))


@kernel
def _hash_each(data: NDArray[np.uint8], offsets: Ints) -> Ints:
    keys = np.empty(len(offsets) - 1, np.int64)
    for i in range(len(keys)):
        keys[i] = hash_bytes(data, offsets[i], offsets[i + 1]) if offsets[i + 1] > offsets[i] else MISSING
    return keys


def hash_strings(strings: pl.Series) -> Ints:
    """The key of each string."""
    if len(strings) == 1:  # as in a request, which cannot spare the way through Arrow
        return np.array([key_of(strings.item())])
    return _hash_each(*utf8(strings))


def key_of(string: str | None) -> int:
    data = np.frombuffer(bytearray(string or "", "utf-8"), np.uint8)
    return int(hash_bytes(data, 0, len(data))) if string else MISSING


def digest(*parts: str) -> str:
    """A short name for a list of strings, fit for a folder."""
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]
