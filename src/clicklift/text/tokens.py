"""Texts as words or letter trigrams.

A text is normalized (NFKC, case folding) and loses its HTML tags and URLs. A word is a run of letters and
digits, so `12|7|993` is three words. In scripts that have no spaces, such as Japanese and Chinese, every two
neighbouring characters are a word. Bundles store the keys of tokens, so these rules must not change.
"""

import html
import re
import sys
import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from clicklift.arrays import Ints, kernel
from clicklift.hashing import hash_bytes
from clicklift.text.folding import END, Bytes, Folding

FEW_TEXTS = 64
"""Up to this many, as in a request, plain Python is faster than a query of polars."""

_BREAK, _DIGIT, _LETTER, _UNSPACED = range(4)
_UNSPACED_RANGES = (
    (0x0E00, 0x0F00),  # Thai, Lao
    (0x1000, 0x10A0),  # Myanmar
    (0x1780, 0x1800),  # Khmer
    (0x3005, 0x3130),  # kana, bopomofo
    (0x31F0, 0xA000),  # Han
    (0xF900, 0xFB00),
    (0x20000, 0x40000),
)
_PAD = ord("#")
_TEXTS_AT_ONCE = 16_384

_ENTITY = re.compile(r"&#?\w{1,8};")
_TAG_OR_URL = re.compile(r"</?[a-z!][^<>]*>|(?:https?://|(?<![a-z])www\.)[!-;=?-~]+")


class Tokens(NamedTuple):
    """Text i has the tokens `keys[offsets[i]:offsets[i + 1]]`, in order. A key is `hash_bytes` of UTF-8."""

    keys: Ints
    offsets: Ints


def words(texts: pl.Series) -> Tokens:
    """The keys of each text's words. Null is empty."""
    return _tokens(texts, letters=False)


def trigrams(texts: pl.Series) -> Tokens:
    """The keys of each text's letter trigrams. Null is empty."""
    return _tokens(texts, letters=True)


def trigrams_and_words(texts: pl.Series) -> Tokens:
    """Each text's trigrams, then its words with inverted keys: the word "cat" is not that in "scatter"."""
    content = _content(texts)
    return Tokens(*_interleave(*_keys(content, len(texts), True), *_keys(content, len(texts), False)))


def characters(texts: pl.Series) -> Tokens:
    """The code points of each text's letters and digits, with one space for whatever parts two of them.

    >>> "".join(map(chr, characters(pl.Series([" 50% OFF!", "通販"])).keys))
    '50 off通販'
    """
    normal = [normalize(text or "") + " " for text in texts.to_list()]
    codes = np.frombuffer("".join(normal).encode("utf-32-le"), np.uint32).astype(np.int64)
    bounds = np.cumsum([0, *map(len, normal)])
    letters = np.flatnonzero(_character_kinds()[codes] != _BREAK)
    text = bounds.searchsorted(letters, "right")
    spaces = letters[:-1][(np.diff(letters) > 1) & (np.diff(text) == 0)] + 1
    codes[spaces] = ord(" ")
    kept = np.sort(np.concatenate([letters, spaces]))
    return Tokens(codes[kept], kept.searchsorted(bounds))


def word_strings(texts: pl.Series) -> list[list[str]]:
    """The words whose keys `words` gives.

    >>> word_strings(pl.Series(["<b>Cheap</b> ＴＶｓ, 格安通販", "12|7|993", None]))
    [['cheap', 'tvs', '格安', '安通', '通販'], ['12', '7', '993'], []]
    """
    return _strings(texts, letters=False)


def trigram_strings(texts: pl.Series) -> list[list[str]]:
    """The trigrams whose keys `trigrams` gives.

    A number stays whole, since ids that share digits have nothing in common. A script without spaces gives
    its characters and their pairs, since one character says as much as three letters.

    >>> trigram_strings(pl.Series(["Кот 1993", "通販"]))
    [['#ко', 'кот', 'от#', '#1993#'], ['通', '通販', '販']]
    """
    return _strings(texts, letters=True)


def join_texts(frame: pl.DataFrame, columns: Sequence[str]) -> pl.Series:
    """Each row's texts as one, with spaces between them. Nulls are left out."""
    if not columns:
        return pl.Series([""] * frame.height, dtype=pl.String)
    if len(columns) == 1:
        return frame.get_column(columns[0])
    if frame.height <= FEW_TEXTS:
        rows = zip(*(frame.get_column(name).to_list() for name in columns), strict=True)
        return pl.Series(
            [" ".join(text for text in row if text is not None) for row in rows], dtype=pl.String
        )
    return frame.select(pl.concat_str(columns, separator=" ", ignore_nulls=True)).to_series()


def normalize(text: str) -> str:
    """The text in the form that is cut into tokens."""
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    text = unicodedata.normalize("NFKC", text).casefold().replace("ё", "е")
    return _TAG_OR_URL.sub(" ", text) if "<" in text or "://" in text or "www." in text else text


_content = Folding(normalize, special="&<")


def _tokens(texts: pl.Series, letters: bool) -> Tokens:
    if len(texts) <= _TEXTS_AT_ONCE:
        return _keys(_content(texts), len(texts), letters)
    parts = [_tokens(texts.slice(i, _TEXTS_AT_ONCE), letters) for i in range(0, len(texts), _TEXTS_AT_ONCE)]
    lengths = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)])
    return Tokens(np.concatenate([part.keys for part in parts]), np.cumsum(lengths))


def _keys(content: Bytes, texts: int, letters: bool) -> Tokens:
    data, starts, ends, offsets = _spans(content, texts, letters)
    return Tokens(_hash_spans(data, starts, ends), offsets)


def _strings(texts: pl.Series, letters: bool) -> list[list[str]]:
    data, starts, ends, offsets = _spans(_content(texts), len(texts), letters)
    content = data.tobytes()
    tokens = [content[start:end].decode() for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
    return [tokens[start:end] for start, end in pairwise(offsets.tolist())]


def _spans(content: Bytes, texts: int, letters: bool) -> tuple[Bytes, Ints, Ints, Ints]:
    """Bytes, the start and end of every token in them, and the offsets of each text's tokens."""
    size = len(content)
    data, offsets = np.empty(2 * size + 1, np.uint8), np.zeros(texts + 1, np.int64)
    starts, ends = np.empty(size, np.int64), np.empty(size, np.int64)
    used = _cut(content, _character_kinds(), letters, data, starts, ends, offsets)
    return data[:used], starts[: offsets[-1]], ends[: offsets[-1]], offsets


@cache
def _character_kinds() -> Bytes:
    kinds = np.zeros(sys.maxunicode + 1, np.uint8)
    assigned = np.arange(_UNSPACED_RANGES[-1][1], dtype=np.uint32)
    kinds[assigned[np.strings.isalnum(assigned.view("U1"))]] = _LETTER
    # Indic scripts and Thai write their vowels as combining marks.
    kinds[[code for code in range(0x300, 0x2000) if unicodedata.category(chr(code))[0] == "M"]] = _LETTER
    kinds[ord("0") : ord("9") + 1] = _DIGIT
    for start, end in _UNSPACED_RANGES:
        kinds[start:end][kinds[start:end] != _BREAK] = _UNSPACED
    return kinds


@kernel
def _cut(
    source: Bytes, kinds: Bytes, letters: bool, data: Bytes, starts: Ints, ends: Ints, offsets: Ints
) -> int:
    """Copies runs of letters to `data` as `#one#two#`, notes the tokens' spans and returns the bytes used.

    `source` is UTF-8 in which `END` follows each text.
    """
    data[0] = _PAD
    read, used, tokens, texts = 0, 1, 0, 0
    run, run_kind = 0, np.int64(_BREAK)  # the characters of the run so far, and the highest kind among them
    first = last = second_last = 0  # where the run and its last two characters start
    while read < len(source):
        lead = np.int64(source[read])
        code, width = lead, 1
        if 0x80 <= lead < END:
            width = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
            code = lead & (0x7F >> width)
            for i in range(1, width):
                code = (code << 6) | (source[read + i] & 0x3F)
        kind = np.int64(_BREAK if lead == END else kinds[code])

        if run and (kind == _BREAK or (kind == _UNSPACED) != (run_kind == _UNSPACED)):
            data[used] = _PAD
            if letters and run_kind != _UNSPACED:
                starts[tokens], ends[tokens] = first - 1 if run_kind == _DIGIT else second_last, used + 1
                tokens += 1
            elif not letters and (run_kind != _UNSPACED or run == 1):
                starts[tokens], ends[tokens] = first, used
                tokens += 1
            used, run = used + 1, 0

        if kind != _BREAK:
            if run == 0:
                first, last, run_kind = used, used - 1, kind
            if letters and run_kind == _DIGIT and kind == _LETTER:  # not a number after all: catch up
                for i in range(first + 1, used):
                    starts[tokens], ends[tokens] = i - 2, i + 1
                    tokens += 1
            if kind > run_kind:
                run_kind = kind
            for i in range(width):
                data[used + i] = source[read + i]
            if run and (run_kind == _UNSPACED or (letters and run_kind == _LETTER)):
                starts[tokens], ends[tokens] = last if run_kind == _UNSPACED else second_last, used + width
                tokens += 1
            if letters and run_kind == _UNSPACED:
                starts[tokens], ends[tokens] = used, used + width
                tokens += 1
            second_last, last, used, run = last, used, used + width, run + 1
        elif lead == END:
            texts += 1
            offsets[texts] = tokens
        read += width
    return used


@kernel
def _interleave(first: Ints, first_offsets: Ints, second: Ints, second_offsets: Ints) -> tuple[Ints, Ints]:
    keys, offsets = np.empty(len(first) + len(second), np.int64), np.empty(len(first_offsets), np.int64)
    offsets[0] = 0
    for text in range(len(offsets) - 1):
        for i in range(first_offsets[text], first_offsets[text + 1]):
            keys[i + second_offsets[text]] = first[i]
        for i in range(second_offsets[text], second_offsets[text + 1]):
            keys[i + first_offsets[text + 1]] = ~second[i]
        offsets[text + 1] = first_offsets[text + 1] + second_offsets[text + 1]
    return keys, offsets


@kernel
def _hash_spans(data: Bytes, starts: Ints, ends: Ints) -> Ints:
    keys = np.empty(len(starts), np.int64)
    for i in range(len(keys)):
        keys[i] = hash_bytes(data, starts[i], ends[i])
    return keys
