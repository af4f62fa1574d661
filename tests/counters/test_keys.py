"""The keys under which counters are stored."""

import unicodedata

import numpy as np
import polars as pl

from clicklift.counters.keys import column_keys
from clicklift.hashing import hash_strings


def test_many_queries_get_the_keys_that_each_gets_alone():
    characters = [chr(code) for code in range(0x11000) if not 0xD800 <= code < 0xE000]
    # Decomposed characters compose again.
    pairs = [unicodedata.normalize("NFD", character) for character in characters]
    rng, odd = np.random.default_rng(0), list("aÄΣσЙ \t\u3000\x1c\u0301ｶﾞ財ᄀㅏ가İȺ😀")
    texts = [*characters, *(f" Α{text}\n" for text in pairs), None, "", "same", "same"]
    texts += ["".join(letters) for letters in rng.choice(odd, (5_000, 4))]
    plain = [" ".join(unicodedata.normalize("NFKC", text or "").lower().split()) for text in texts]
    np.testing.assert_array_equal(column_keys(pl.Series("query", texts)), hash_strings(pl.Series(plain)))
    assert column_keys(pl.Series("query", texts[-1:]))[0] == hash_strings(pl.Series(plain[-1:]))[0]


def test_missing_queries_share_no_counter():
    assert not column_keys(pl.Series("query", [None] * 30_000, pl.String)).any()
