"""A location on S3 names the same files as it would in a folder."""

import pytest

from clicklift.data.sources import fingerprint, source_files, source_names
from clicklift.errors import InputError
from clicklift.storage.s3 import S3

NAMES = ["log/part-10.csv", "log/part-2.csv", "log/day=1/a b.csv", "log/_SUCCESS", "log-old/x.csv", "ads.csv"]


@pytest.fixture
def both(s3, tmp_path):
    for name in NAMES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    S3(s3).upload((tmp_path / name, name) for name in NAMES)
    return tmp_path, s3


def test_files_prefixes_and_globs(both):
    for pattern, count in {
        "ads.csv": 1,
        "log": 3,
        "log/": 3,
        "log/*.csv": 2,
        "log/**/*.csv": 3,
        "log*": 4,
    }.items():
        local, remote = (source_files(f"{root}/{pattern}") for root in both)
        one_by_one = source_files("\n".join(source_names(f"{both[1]}/{pattern}")))
        assert len(remote) == count
        assert fingerprint(remote) == fingerprint(local) == fingerprint(one_by_one)


def test_the_copy_follows_the_bucket(both):
    folder, s3 = both
    kept = source_files(f"{s3}/log")[0].stat().st_ino
    S3(s3).upload([(folder / "ads.csv", "log/part-2.csv"), (folder / "ads.csv", "log/part-3.csv")])
    S3(s3).remove(["log/part-10.csv"])
    files = source_files(f"{s3}/log")
    assert [file.read_text() for file in files] == ["log/day=1/a b.csv", "ads.csv", "ads.csv"]
    assert files[0].stat().st_ino == kept


def test_what_cannot_be_read_is_bad_input(s3):
    for location, words in {
        f"{s3}/absent": "absent matches no file",
        "s3://no-such-bucket/log": "cannot be listed",
        "s3://me:hunter2@bucket/log": "Credentials go in",
        "s3://clicklift//etc": "cannot be",
    }.items():
        with pytest.raises(InputError, match=words) as raised:
            source_files(location)
        assert "hunter2" not in str(raised.value)
