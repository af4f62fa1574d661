import polars as pl

from clicklift.hashing import MISSING, combine, hash_strings

MASK = 2**64 - 1


def plain_hash(text):
    value = 0xCBF29CE484222325
    for byte in text.encode():
        value = (value ^ byte) * 0x100000001B3 & MASK
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 & MASK
    value = (value ^ value >> 27) * 0x94D049BB133111EB & MASK
    value ^= value >> 31
    return value - 2**64 * (value >> 63)


def test_the_hash_is_pinned():
    texts = ["ad-1", "007", "кот", "通販" * 20]
    assert hash_strings(pl.Series(["skipped", *texts])[1:]).tolist() == list(map(plain_hash, texts))
    assert combine(1, 2) == -7541218347953203506 != combine(2, 1)


def test_null_and_empty_are_missing():
    assert hash_strings(pl.Series([None, ""])).tolist() == [MISSING, MISSING]
