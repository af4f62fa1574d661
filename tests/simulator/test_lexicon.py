import numpy as np
import polars as pl
import pytest

from clicklift.simulator.lexicon import LANGUAGES, NONE, TYPOS, lexicon, say

WORDS = lexicon()
PRODUCTS = len(WORDS.category)


def test_no_word_has_two_meanings():
    pieces = np.concatenate(
        [table[:, :-1].ravel() for table in (WORDS.products, WORDS.attributes, WORDS.intents)]
    )
    single = (WORDS.attributes[:, :-1, 0] == WORDS.attributes[:, :-1, 1]).sum()
    assert len(set(pieces)) == len(pieces) - single


@pytest.mark.parametrize("spelling", ["right", "wrong", "new"])
def test_queries_read_as_they_were_meant(spelling):
    rng, size = np.random.default_rng(0), 30_000
    language, product = rng.integers(len(LANGUAGES), size=size), rng.integers(PRODUCTS, size=size)
    word = say(rng, WORDS.new_words if spelling == "new" else WORDS.products, language, product)
    if spelling == "wrong":
        right, word = word, WORDS.typos[word, rng.integers(TYPOS, size=size)]
        assert (word != right).mean() > 0.7
    first, second = WORDS.draw_attributes(rng, product, (1, 1))
    brand = rng.integers(NONE, WORDS.brands.shape[1] - 1, size)
    intent = rng.integers(NONE, WORDS.intents.shape[1] - 1, size)
    texts = WORDS.write(
        rng,
        "query",
        language,
        product=word,
        first=say(rng, WORDS.attributes, language, first),
        second=say(rng, WORDS.attributes, language, second),
        brand=say(rng, WORDS.brands, language, brand),
        intent=say(rng, WORDS.intents, language, intent),
    )
    read = WORDS.read(texts)
    agrees = (
        (read.topic == language * PRODUCTS + product)
        & (read.attributes == 1 << first | 1 << second)
        & (read.brand == brand)
        & (read.intent == intent)
    )
    assert texts.filter(~agrees).to_list() == []


def test_the_prose_of_pages_means_nothing():
    texts = WORDS.write(np.random.default_rng(0), "sentence", np.arange(900) % len(LANGUAGES))
    read = WORDS.read(texts)
    means = (read.topic != NONE) | (read.attributes != 0) | (read.intent != NONE) | (read.brand != NONE)
    assert set(texts.filter(means)) == set()


def test_the_topic_is_the_product_named_most_and_then_first():
    read = WORDS.read(pl.Series(["sofa", "rug", "Rug, COUCH or sofa", "rug or sofa", "zzz", "", None]))
    sofa, rug = read.topic[:2]
    assert read.topic[2:].tolist() == [sofa, rug, NONE, NONE, NONE]
    assert read.side_topic[:4].tolist() == [NONE, NONE, rug, sofa]
