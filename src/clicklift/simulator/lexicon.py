"""The simulator's vocabulary: writing meanings as text, and reading them back from it."""

import re
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from clicklift.arrays import Ints

LANGUAGES = ("en", "ru", "ja")
FAMILY = 5
"""Products that are listed together in runs of this length are close substitutes."""
NONE = -1
"""The concept of a slot that stays empty. Tables have a last entry for it."""
TYPOS = 8
"""The misspellings of each product word."""

_SPACE = (" ", " ", "")  # what precedes a word, by language
_SLOTS = ("product", "first", "second", "brand", "intent", "phrase", "extra")
_PRODUCT, _ATTRIBUTE, _BRAND, _INTENT = range(4)


class Meaning(NamedTuple):
    """What each of n texts is about; `NONE` where it does not say."""

    topic: Ints  # language * products + product, of the product that is named most
    side_topic: Ints  # the same for the runner-up
    word: Ints  # the piece that first names the topic
    attributes: Ints  # a bit for each attribute
    facets: Ints  # the bits of those attributes and of all their rivals
    brand: Ints
    intent: Ints

    def take(self, rows: Ints) -> "Meaning":
        return Meaning(*(column[rows] for column in self))


class Lexicon:
    """Text is made of numbered pieces, each with its leading space; piece 0 is empty.

    The tables of words are [language, concept, synonym] and hold pieces. Nothing here depends on a seed.
    """

    def __init__(self) -> None:
        folder = files(__package__)
        book = tomllib.loads((folder / "vocabulary.toml").read_text("utf-8"))
        products = pl.read_csv((folder / "products.tsv").read_bytes(), separator="\t")
        self._numbers = {"": 0}
        self._senses: dict[str, tuple[int, int, int]] = {}  # pattern: kind, concept, piece

        self.categories: list[str] = list(book["categories"])
        self.category = np.array([self.categories.index(name) for name in products["category"]])
        self.products = self._words(products.select(LANGUAGES).rows(), _PRODUCT)

        facets = book["facets"]
        self.attributes = self._words([value for facet in facets.values() for value in facet], _ATTRIBUTE)
        sizes = np.array([len(facet) for facet in facets.values()])
        starts = sizes.cumsum() - sizes
        used = np.array([[list(facets).index(name) for name in used] for used in book["categories"].values()])
        self._facet_start, self._facet_size = starts[used], sizes[used]
        self._rivals = np.repeat(((1 << sizes) - 1) << starts, sizes)

        brands = [stem + ending for ending in book["brand_endings"] for stem in book["brand_stems"]]
        self.brands_per_category = len(brands) // len(self.categories)
        self.brands = self._words([[brand] * len(LANGUAGES) for brand in brands], _BRAND)
        self.intents = self._words([row[1:] for row in book["intents"]], _INTENT)
        self.intent_effect = np.array([*(row[0] for row in book["intents"]), 0.0])
        self.phrases = self._words([row[2:] for row in book["phrases"]])
        self.appeal = np.array([row[0] for row in book["phrases"]])
        self.is_bargain = np.array([row[1] for row in book["phrases"]])
        self._templates = {name: self._compile(rows) for name, rows in book["templates"].items()}

        rng = np.random.default_rng(0)
        self.typos = self._misspell(rng)  # [piece, TYPOS]
        coined = [
            ["".join(parts[int(digit)] for digit in f"{number:03d}") for parts in book["syllables"]]
            for number in rng.permutation(1000)[: products.height]
        ]
        self.new_words = self._words(coined, _PRODUCT)

        self._pieces = pa.array(list(self._numbers), pa.large_string())
        self._patterns = sorted(self._senses, key=len, reverse=True)  # so that the longest wins
        self._sense_table = np.array([self._senses[pattern] for pattern in self._patterns]).T.copy()

    def draw_attributes(self, rng: np.random.Generator, product: Ints, shares: tuple[float, float]) -> Ints:
        """[2, n]: attributes of two different facets that suit each product, present at those shares."""
        category, facets = self.category[product], self._facet_size.shape[1]
        first = rng.integers(facets, size=len(product))
        facet = np.stack([first, (first + rng.integers(1, facets, len(product))) % facets])
        value = self._facet_start[category, facet] + rng.integers(self._facet_size[category, facet])
        return np.where(rng.random(facet.shape) < np.array(shares)[:, None], value, NONE)

    def write(
        self, rng: np.random.Generator, kind: str, language: Ints, join: int = 1, **slots: Ints
    ) -> pl.Series:
        """Fills a random template of that kind with each row's pieces; every `join` rows make one text.

        Joined rows never share a template.
        """
        templates = self._templates[kind]
        count, texts = templates.shape[1], len(language) // join
        steps = rng.integers(1, count // join + 1, (texts, join))
        chosen = (rng.integers(count, size=(texts, 1)) + steps.cumsum(axis=1)).ravel() % count
        pieces = templates[language, chosen]
        for name, filling in slots.items():
            np.copyto(pieces, filling[:, None], where=pieces == -1 - _SLOTS.index(name))
        # The gathered pieces lie end to end, so dropping the offsets between them joins them.
        _, offsets, data = self._pieces.take(pieces.ravel().clip(0)).buffers()
        bounds = np.frombuffer(offsets, np.int64, pieces.size + 1)[:: pieces.shape[1] * join].copy()
        joined = pa.LargeStringArray.from_buffers(texts, pa.py_buffer(bounds), data)
        return pl.Series(joined).str.strip_chars_start()

    def read(self, texts: pl.Series) -> Meaning:
        """Finds the vocabulary's words, misspelt and new ones too, in any case. Other words mean nothing."""
        frame = texts.cast(pl.String).fill_null("").to_frame("text")
        distinct = frame.unique().with_row_index("row")
        found = (" " + pl.col("text").str.to_lowercase()).str.extract_many(self._patterns, leftmost=True)
        mentions = distinct.select("row", found=found).explode("found").drop_nulls()
        row = mentions["row"].to_numpy().astype(np.int64)
        pattern = mentions["found"].cast(pl.Enum(self._patterns)).to_physical().to_numpy()
        kind, concept, piece = self._sense_table[:, pattern]

        meaning = Meaning(*np.full((len(Meaning._fields), distinct.height), NONE))
        for column, wanted in (meaning.brand, _BRAND), (meaning.intent, _INTENT):
            np.maximum.at(column, row[kind == wanted], concept[kind == wanted])
        named = kind == _ATTRIBUTE
        for column, bits in (
            (meaning.attributes, 1 << concept[named]),
            (meaning.facets, self._rivals[concept[named]]),
        ):
            column.fill(0)
            np.bitwise_or.at(column, row[named], bits)

        row, concept, piece = (column[kind == _PRODUCT] for column in (row, concept, piece))
        _, first, counts = np.unique(row << 16 | concept, return_index=True, return_counts=True)
        ranked = first[np.lexsort((first, -counts, row[first]))]
        place = np.arange(len(ranked)) - np.searchsorted(row[ranked], row[ranked])
        main, side = ranked[place == 0], ranked[place == 1]
        meaning.topic[row[main]], meaning.word[row[main]] = concept[main], piece[main]
        meaning.side_topic[row[side]] = concept[side]
        return meaning.take(frame.join(distinct, on="text", maintain_order="left")["row"].to_numpy())

    def _piece(self, text: str) -> int:
        return self._numbers.setdefault(text, len(self._numbers))

    def _words(self, rows: list[Any], kind: int | None = None) -> Ints:
        """Numbers the words of each concept, and makes them readable if they are of a `kind`."""
        table = np.zeros((len(LANGUAGES), len(rows) + 1, 2), np.int64)
        for concept, row in enumerate(rows):
            for language, cell in enumerate(row):
                words = [_SPACE[language] + word for word in cell.split("|")]
                table[language, concept] = pieces = [self._piece(word) for word in words]
                if kind is not None:
                    sense = language * len(rows) + concept if kind == _PRODUCT else concept
                    for word, piece in zip(words, pieces, strict=True):
                        self._senses[word.lower()] = (kind, sense, piece)
        return table

    def _compile(self, rows: list[list[str]]) -> Ints:
        """[language, template, place]: a piece, or -1 - the number of a slot."""
        split = [[re.split(r" ?\{(\w+)\}", text) for text in row] for row in rows]
        table = np.zeros((len(LANGUAGES), len(rows), max(len(p) for row in split for p in row)), np.int64)
        for number, row in enumerate(split):
            for language, parts in enumerate(row):
                parts[0] = parts[0] and _SPACE[language] + parts[0]
                table[language, number, : len(parts)] = [
                    -1 - _SLOTS.index(part) if place % 2 else self._piece(part)
                    for place, part in enumerate(parts)
                ]
        return table[:, :, table.any(axis=(0, 1))]

    def _misspell(self, rng: np.random.Generator) -> Ints:
        """Drops, doubles or swaps letters. Short words, and slips that read as something else, stay right."""
        words = list(self._numbers)
        known = " ".join(words).lower()
        table = np.repeat(np.arange(len(words))[:, None], TYPOS, axis=1)
        for piece in np.unique(self.products):
            word = words[piece]
            if len(word.strip()) < 4:
                continue
            for slip, at in enumerate(rng.integers(1 + word.startswith(" "), len(word) - 1, TYPOS)):
                middle = (word[at + 1], word[at] + word[at : at + 2], word[at + 1] + word[at])[slip % 3]
                typo = word[:at] + middle + word[at + 2 :]
                sense = (*self._senses[word][:2], len(self._numbers))
                if typo not in known and self._senses.setdefault(typo, sense)[:2] == sense[:2]:
                    table[piece, slip] = self._piece(typo)
        return table


def say(rng: np.random.Generator, words: Ints, language: Ints, concept: Ints) -> Ints:
    """A piece for each concept: its usual word, or its synonym four times in ten."""
    return words[language, concept, (rng.random(len(concept)) < 0.4).astype(np.int64)]


@cache
def lexicon() -> Lexicon:
    return Lexicon()
