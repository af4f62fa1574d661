"""The key of a query, which ignores case, spacing and Unicode's compatibility forms."""

import re
import unicodedata

import numpy as np
import polars as pl

from clicklift.arrays import Ints, kernel
from clicklift.hashing import MISSING, hash_bytes
from clicklift.text.folding import END, Bytes, Folding
from clicklift.text.tokens import FEW_TEXTS

_SPACE, _ANY_SPACE = ord(" "), re.compile(r"\s")

# A sigma's lower case depends on whether it ends a word.
_lowered = Folding(lambda text: _ANY_SPACE.sub(" ", unicodedata.normalize("NFKC", text).lower()), special="Σ")


def query_keys(queries: pl.Series) -> Ints:
    if len(queries) <= FEW_TEXTS:
        return _keys(_lowered(queries), len(queries))
    runs = queries.rle().struct.unnest()  # a hit's rows share their query
    return np.repeat(_keys(_lowered(runs["value"]), runs.height), runs["len"].to_numpy())


@kernel
def _keys(texts: Bytes, count: int) -> Ints:
    """The hash of each text with single spaces between its words. `texts` is overwritten."""
    keys, text, end = np.empty(count, np.int64), 0, 0
    for byte in texts:
        if byte == END:
            end -= end > 0 and texts[end - 1] == _SPACE
            keys[text] = hash_bytes(texts, 0, end) if end else MISSING
            text, end = text + 1, 0
        elif byte != _SPACE or (end and texts[end - 1] != _SPACE):
            texts[end] = byte
            end += 1
    return keys
