"""NFKC and a folding of case for many texts at once, by a table of characters.

Python does the texts that the table cannot, and all of a request's few.
"""

import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clicklift.arrays import Ints, kernel
from clicklift.hashing import utf8

Bytes = NDArray[np.uint8]

END = 0xFF
"""Follows each text. UTF-8 has no such byte."""

_MANY = 2_000  # from here on, the table repays its making
_IN_CONTEXT = -1
_SLASH, _DOT, _W = b"/.w"


@dataclass(frozen=True)
class Folding:
    """`rule` has to treat each character alone, except for NFKC, URLs and texts with one of `special`."""

    rule: Callable[[str], str]
    special: str

    def __call__(self, texts: pl.Series) -> Bytes:
        """The rule's results in UTF-8, each followed by `END`. Null is empty."""
        if len(texts) < _MANY:
            return self._plainly(texts.to_list())
        folded, undone = _by_table(*utf8(texts), self._table)
        return (
            _splice(folded, self._plainly(texts.filter(undone).to_list()), undone) if undone.any() else folded
        )

    def _plainly(self, texts: Iterable[str | None]) -> Bytes:
        ended = [self.rule(text or "").encode() + b"\xff" for text in texts]
        return np.frombuffer(bytearray().join(ended), np.uint8)

    @cached_property
    def _table(self) -> NDArray[np.int32]:
        """What each 16-bit character becomes, unless that is longer or depends on its neighbours."""
        table = np.full(1 << 16, _IN_CONTEXT, np.int32)
        for code in range(len(table)):
            normal = unicodedata.normalize("NFKC", chr(code))
            if len(normal) == len(folded := self.rule(normal)) == 1 and ord(folded) < len(table):
                # Marks and Korean vowels compose with what is before them.
                joins = unicodedata.category(normal)[0] == "M" or "\u1160" <= normal <= "\u11ff"
                if not joins and normal not in self.special:
                    table[code] = ord(folded)
        return table


@kernel
def _by_table(data: Bytes, offsets: Ints, table: NDArray[np.int32]) -> tuple[Bytes, NDArray[np.bool_]]:
    """The texts that the table can do, and which it cannot."""
    undone, out = np.zeros(len(offsets) - 1, np.bool_), np.empty(2 * len(data) + len(offsets), np.uint8)
    end = 0
    for text in range(len(undone)):
        at, start = offsets[text], end
        while at < offsets[text + 1]:
            lead = np.int64(data[at])
            if lead < 0x80:
                code, at = table[lead], at + 1
            elif lead < 0xE0:
                code, at = table[(lead & 0x1F) << 6 | data[at + 1] & 0x3F], at + 2
            elif lead < 0xF0:
                code = table[(lead & 0xF) << 12 | (data[at + 1] & 0x3F) << 6 | data[at + 2] & 0x3F]
                at += 3
            else:
                code = np.int32(_IN_CONTEXT)
            if code == _IN_CONTEXT or (
                end - start >= 2
                and (
                    (code == _SLASH == out[end - 1]) or (code == _DOT and out[end - 1] == out[end - 2] == _W)
                )
            ):
                undone[text], end = True, start
                break
            if code >= 0x800:
                out[end], out[end + 1] = 0xE0 | code >> 12, 0x80 | code >> 6 & 0x3F
                out[end + 2] = 0x80 | code & 0x3F
                end += 3
            elif code >= 0x80:
                out[end], out[end + 1] = 0xC0 | code >> 6, 0x80 | code & 0x3F
                end += 2
            else:
                out[end] = code
                end += 1
        if not undone[text]:
            out[end] = END
            end += 1
    return out[:end], undone


@kernel
def _splice(first: Bytes, second: Bytes, from_second: NDArray[np.bool_]) -> Bytes:
    out, read, end = np.empty(len(first) + len(second), np.uint8), np.zeros(2, np.int64), 0
    for text in range(len(from_second)):
        side = int(from_second[text])
        source, at = second if side else first, read[side]
        while source[at] != END:
            out[end], end, at = source[at], end + 1, at + 1
        out[end], end, read[side] = END, end + 1, at + 1
    return out
