"""The key of a query, which ignores case, spacing and Unicode's compatibility forms."""

import unicodedata
from functools import cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clicklift.arrays import Ints, kernel
from clicklift.hashing import MISSING, hash_bytes, hash_strings, utf8

_MANY = 20_000  # from here on, the table of characters repays its making
_IN_CONTEXT, _SPACE = -1, 32


def query_keys(queries: pl.Series) -> Ints:
    if len(queries) < _MANY:
        return _plain_keys(queries)
    runs = queries.rle().struct.unnest()  # a hit's rows share their query
    keys, undone = _table_keys(*utf8(runs["value"]), _characters())
    keys[undone] = _plain_keys(runs["value"].filter(undone))
    return np.repeat(keys, runs["len"].to_numpy())


def _plain_keys(queries: pl.Series) -> Ints:
    """The definition. Polars' string operations take 0.4 ms for the single query of a request."""
    texts = (unicodedata.normalize("NFKC", text or "").lower() for text in queries.to_list())
    return hash_strings(pl.Series([" ".join(text.split()) for text in texts], dtype=pl.String))


@cache
def _characters() -> NDArray[np.int32]:
    """What each 16-bit character becomes, unless that is longer or depends on its neighbours."""
    table = np.full(1 << 16, _IN_CONTEXT, np.int32)
    for code in range(len(table)):
        normal = unicodedata.normalize("NFKC", chr(code))
        if len(lower := normal.lower()) == 1 and ord(lower) < len(table):
            joins = unicodedata.category(normal).startswith("M") or "\u1160" <= normal <= "\u11ff"
            if not joins and normal != "Σ":  # marks and Korean vowels compose; a final sigma differs
                table[code] = _SPACE if lower.isspace() else ord(lower)
    return table


@kernel
def _table_keys(
    data: NDArray[np.uint8], offsets: Ints, table: NDArray[np.int32]
) -> tuple[Ints, NDArray[np.bool_]]:
    """The keys of UTF-8 texts, and which of them the table cannot do."""
    keys, undone = np.zeros(len(offsets) - 1, np.int64), np.zeros(len(offsets) - 1, np.bool_)
    out = np.empty(2 * (offsets[1:] - offsets[:-1]).max(), np.uint8)
    for i in range(len(keys)):
        at, end = offsets[i], 0
        while at < offsets[i + 1]:
            lead = np.int64(data[at])
            if lead < 0x80:
                code, at = table[lead], at + 1
            elif lead < 0xE0:
                code, at = table[(lead & 0x1F) << 6 | data[at + 1] & 0x3F], at + 2
            elif lead < 0xF0:
                code, at = (
                    table[(lead & 0xF) << 12 | (data[at + 1] & 0x3F) << 6 | data[at + 2] & 0x3F],
                    at + 3,
                )
            if lead >= 0xF0 or code == _IN_CONTEXT:
                undone[i] = True
                break
            if code >= 0x800:
                out[end], out[end + 1], out[end + 2] = (
                    0xE0 | code >> 12,
                    0x80 | code >> 6 & 0x3F,
                    0x80 | code & 0x3F,
                )
                end += 3
            elif code >= 0x80:
                out[end], out[end + 1] = 0xC0 | code >> 6, 0x80 | code & 0x3F
                end += 2
            elif code != _SPACE or (end and out[end - 1] != _SPACE):
                out[end] = code
                end += 1
        if end and out[end - 1] == _SPACE:
            end -= 1
        keys[i] = hash_bytes(out, 0, end) if end else MISSING
    return keys, undone
