import unicodedata
from itertools import groupby

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clicklift.hashing import hash_strings
from clicklift.text.tokens import (
    join_texts,
    trigram_strings,
    trigrams,
    trigrams_and_words,
    word_strings,
    words,
)


def series(*texts):
    return pl.Series(texts, dtype=pl.String)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Cheap FLIGHTS, 50% off!", "cheap flights 50 off"),
        ("Купить ЁЛКУ недорого", "купить елку недорого"),
        ("Straße STRASSE cafe\u0301", "strasse strasse café"),
        ("ｉＰｈｏｎｅ１５ｹｰｽ【公式】", "iphone15 ケー ース 公式"),
        ("北京酒店，好", "北京 京酒 酒店 好"),
        ("𠮷野家", "𠮷野 野家"),
        ("हिन्दी 한국어", "हिन्दी 한국어"),
        ("12|7|993", "12 7 993"),
        ('<a href="x">Tom&nbsp;&amp; Jerry</a> 1 < 2 > 0', "tom jerry 1 2 0"),
        ("see https://example.com/a?b=1 or WWW.example.com通販", "see or 通販"),
        ("awww. cute", "awww cute"),
        ("🙂\0 ÿ", "ÿ"),
        ("", ""),
        (None, ""),
    ],
)
def test_words(text, expected):
    assert word_strings(series(text)) == [expected.split()]


def plain_tokens(text):
    """Words and trigrams of a text in the alphabet of the test below."""
    found_words, found_trigrams = [], []
    for kind, characters in groupby(text, lambda c: "han" if c in "東京𠮷" else c.isalnum()):
        run = "".join(characters)
        if kind == "han":
            found_words += [run[i : i + 2] for i in range(max(len(run) - 1, 1))]
            found_trigrams += [run[0], *(t for i in range(1, len(run)) for t in (run[i - 1 : i + 1], run[i]))]
        elif kind:
            found_words.append(run)
            padded = f"#{run}#"
            found_trigrams += [padded] if run.isdigit() else [padded[i : i + 3] for i in range(len(run))]
    return found_words, found_trigrams


@given(st.lists(st.text("abя12東京𠮷 #、", max_size=20), max_size=8))
def test_tokens_equal_a_plain_reference(texts):
    for which, (strings, keys) in enumerate([(word_strings, words), (trigram_strings, trigrams)]):
        expected = [plain_tokens(text)[which] for text in texts]
        tokens = keys(series(*texts))
        assert strings(series(*texts)) == expected
        assert np.diff(tokens.offsets).tolist() == [len(text) for text in expected]
        assert tokens.keys.tolist() == hash_strings(series(*(t for text in expected for t in text))).tolist()


@given(st.text())
def test_any_text_is_cut_the_same_alone_and_among_others(text):
    assert trigram_strings(series("a", text, "東")) == [["#a#"], *trigram_strings(series(text)), ["東"]]


def test_many_texts_are_cut_like_a_few():
    few, many = words(series("a b", None, "c")), words(series(*["a b", None, "c"] * 12_000))
    assert np.array_equal(many.keys, np.tile(few.keys, 12_000))
    assert np.array_equal(np.diff(many.offsets), np.tile([2, 0, 1], 12_000))


def test_a_text_has_its_trigrams_and_then_its_words():
    texts = series("a cat", None, "東京")
    parts = [
        trigrams(texts[:1]).keys,
        ~words(texts[:1]).keys,
        trigrams(texts[2:]).keys,
        ~words(texts[2:]).keys,
    ]
    keys, offsets = trigrams_and_words(texts)
    assert (keys.tolist(), offsets.tolist()) == (np.concatenate(parts).tolist(), [0, 6, 6, 10])


@pytest.mark.parametrize("repeats", [1, 30])
def test_joined_texts_skip_nulls_and_keep_words_apart(repeats):
    frame = pl.DataFrame({"a": ["東", None, None] * repeats, "b": ["京", "x", None] * repeats})
    assert join_texts(frame, ["a", "b"]).to_list() == ["東 京", "x", ""] * repeats
    assert word_strings(join_texts(frame, [])) == [[], [], []] * repeats


def test_many_texts_get_the_words_that_each_gets_alone():
    characters = [chr(code) for code in range(0x11000) if not 0xD800 <= code < 0xE000]
    parts = [*"aßЁ <>/&;:.ｗ＜ΣｶﾞᄀㅏİȺ😀…\u0301", "www", "WWW.", "http://", "amp", "<b>", "&amp;"]
    texts = [f"a{text}b" for text in (*characters, *(unicodedata.normalize("NFD", c) for c in characters))]
    texts += [*map("".join, np.random.default_rng(0).choice(parts, (20_000, 5))), None, ""]
    few = [
        each
        for start in range(0, len(texts), 1000)
        for each in word_strings(series(*texts[start : start + 1000]))
    ]
    assert word_strings(series(*texts)) == few
