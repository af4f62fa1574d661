"""Reads word vectors in GloVe's or word2vec's text format."""

import gzip
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from clicklift.arrays import Floats, Ints
from clicklift.errors import InputError
from clicklift.hashing import hash_strings
from clicklift.text.tokens import normalize

MAX_DIMENSIONS = 4096

_MAX_LINE = 32 * MAX_DIMENSIONS
_FORMAT = "Each line needs a word and then its numbers, with spaces between them, as in 'cat 0.25 -0.1'."


def read_vectors(file: Path, max_words: int) -> tuple[Ints, Floats]:
    """The keys and vectors of the file's first `max_words` words. Such files put the commonest first.

    Words are normalized as texts are, and of those that become equal the first counts. A name that ends in
    `.gz` is unpacked.
    """
    lines = _lines(file)
    first = next(lines, None)
    promised = None
    if first and len(first[1]) == 2 and all(map(str.isdecimal, first[1])):  # word2vec's header
        promised, first = int(first[1][0]), next(lines, None)
    if not first:
        raise InputError(f"{file} has no word vectors. {_FORMAT}")
    size = len(first[1]) - 1
    if not 2 <= size <= MAX_DIMENSIONS:
        raise InputError(
            f"{file}, line {first[0]}: expected 2 to {MAX_DIMENSIONS} numbers, found {size}. {_FORMAT}"
        )
    words, vectors = [], []
    for number, parts in chain([first], lines):
        try:
            vectors.append(_vector(parts, size))
        except ValueError as error:
            raise InputError(f"{file}, line {number}: {error}. {_FORMAT}") from error
        words.append(normalize(" ".join(parts[:-size])))
        if len(words) == max_words:
            break
    if promised and len(words) < min(promised, max_words):
        raise InputError(f"{file} has {len(words):,} of the {promised:,} words in its header. Copy it again.")
    keys = hash_strings(pl.Series(words))
    kept = pl.Series(keys).is_first_distinct().to_numpy()
    return keys[kept], np.stack(vectors)[kept]


def _vector(parts: list[str], size: int) -> Floats:
    # A few of GloVe's words hold spaces, as in ". . .", but none of those ends in a decimal number.
    too_many = len(parts) > size + 1 and "." in parts[-size - 1][:3] and parts[-size - 1][-1].isdigit()
    if len(parts) <= size or too_many:
        raise ValueError(f"expected {size} numbers as on the first line, found {len(parts) - 1}")
    with np.errstate(over="ignore"):
        vector = np.array(parts[-size:], np.float32)
    if not np.isfinite(vector).all():
        raise ValueError("a number is not finite")
    return vector


def _lines(file: Path) -> Iterator[tuple[int, list[str]]]:
    """The number and the parts of each line that is not blank."""
    try:
        with (gzip.open if file.suffix == ".gz" else open)(file, "rt", encoding="utf-8-sig") as stream:
            for number, line in enumerate(iter(partial(stream.readline, _MAX_LINE), ""), start=1):
                if len(line) == _MAX_LINE:
                    raise InputError(f"{file}, line {number} is over {_MAX_LINE:,} characters. {_FORMAT}")
                # Not `split()`, since a no-break space is a word in some files.
                if parts := list(filter(None, line.rstrip().replace("\t", " ").split(" "))):
                    yield number, parts
    except UnicodeDecodeError as error:
        raise InputError(
            f"{file} is not UTF-8 text. Unpack it if it is an archive, and save binary vectors as text."
        ) from error
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read the word vectors in {file}: {error}") from error
