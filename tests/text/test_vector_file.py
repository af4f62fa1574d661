import gzip

import polars as pl
import pytest

from clicklift.errors import InputError
from clicklift.hashing import hash_strings
from clicklift.text.vector_file import read_vectors

GLOVE = "the 0.5 -1\nКот 1e-2 2\n12 3 4\n"


def read(folder, content, name="vectors.txt", max_words=10):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_vectors(folder / name, max_words)


@pytest.mark.parametrize(
    "content",
    [
        GLOVE,
        "3 2\n" + GLOVE.replace("\n", " \n"),
        "\ufeff" + GLOVE.replace("\n", "\r\n\r\n"),
        GLOVE.replace(" ", "\t"),
        GLOVE + "The 9 9",
    ],
)
def test_both_formats_give_the_same_vectors(tmp_path, content):
    for keys, vectors in read(tmp_path, content), read(tmp_path, gzip.compress(content.encode()), "v.gz"):
        assert keys.tolist() == hash_strings(pl.Series(["the", "кот", "12"])).tolist()
        assert vectors.ravel().tolist() == pytest.approx([0.5, -1, 0.01, 2, 3, 4])


def test_words_may_hold_spaces_and_reading_stops_at_the_limit(tmp_path):
    _, vectors = read(tmp_path, "a 1 2\n. . . 3 4\n\xa0 5 6\nbroken", max_words=3)
    assert vectors.tolist() == [[1, 2], [3, 4], [5, 6]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no word vectors"),
        ("word,0.5,1\n", "line 1: expected 2 to 4096 numbers, found 0"),
        (GLOVE + "cut 1", "line 4: expected 2 numbers"),
        (GLOVE + "more -0.5 1 2", "line 4: expected 2 numbers"),
        (GLOVE + "comma 0,5 1", "line 4: .*'0,5'"),
        (GLOVE + "huge 1e99 1", "line 4: a number is not finite"),
        ("5 2\n" + GLOVE, "3 of the 5 words"),
        (b"3 2\nthe \x00\x00\x80\xbf", "save binary vectors as text"),
        ("x" * 200_000, "line 1 is over"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_a_missing_or_cut_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_vectors(tmp_path / "absent.txt", 10)
    with pytest.raises(InputError, match="Cannot read"):
        read(tmp_path, gzip.compress(GLOVE.encode())[:-12], "v.gz")
