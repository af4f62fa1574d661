"""One contract, for a folder and for S3."""

from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import pytest
from pydantic import BaseModel

from clicklift.errors import ClickliftError
from clicklift.storage import Records


class Note(BaseModel):
    format: Literal[1] = 1
    text: str


def write(workspace, path, text):
    with workspace.writing(path) as folder:
        (folder / "inner" / "empty").mkdir(parents=True)
        for name in ("a.txt", "inner/b.txt"):
            (folder / name).write_text(text)


def test_a_file_is_created_once(opened):
    assert opened().create("notes/ü 1.txt", b"first")
    assert not opened().create("notes/ü 1.txt", b"first")
    workspace = opened()
    assert workspace.read("notes/ü 1.txt") == workspace.fetch("notes/ü 1.txt").read_bytes() == b"first"
    assert workspace.names("notes") == ["ü 1.txt"]
    assert [workspace.exists(path) for path in ("notes", "notes/ü 1.txt", "note", "notes/ü")] == [1, 1, 0, 0]
    assert workspace.names("absent") == []
    assert not workspace.fetch("absent").exists()
    with pytest.raises(FileNotFoundError):
        workspace.read("absent")


def test_a_folder_appears_whole_or_not_at_all(opened):
    workspace = opened()
    with pytest.raises(ZeroDivisionError), workspace.writing("runs/1/step") as folder:  # noqa: PT012
        (folder / "a.txt").write_text("half")
        assert not opened().exists("runs/1/step")
        raise ZeroDivisionError
    assert workspace.names("runs/1") == []
    write(workspace, "runs/1/step", "whole")
    for reader in (workspace, opened()):
        assert reader.read("runs/1/step/inner/b.txt") == b"whole"
        assert (reader.fetch("runs/1/step/inner") / "b.txt").read_text() == "whole"
        assert len(list(reader.fetch("runs/1/step").rglob("*"))) == 4
        assert [reader.names(path) for path in ("runs", "runs/1", "runs/1/step")] == [
            ["1"],
            ["step"],
            ["a.txt", "inner"],
        ]
        assert reader.exists("runs/1/step/inner/empty")
        assert not reader.exists("runs/1/step/c.txt")


def test_what_is_deleted_and_made_again_is_not_taken_for_the_old(opened):
    writer, reader = opened(), opened()
    writer.create("runs/10/kept", b"")
    for number in range(6):
        write(writer, "runs/1/step", str(number))
        writer.create("runs/1/file", b"%d" % number)
        assert (
            (reader.fetch("runs/1/step") / "a.txt").read_text()
            == reader.fetch("runs/1/file").read_text()
            == str(number)
        )
        writer.delete("runs/1")
        assert not reader.exists("runs/1/step")
    assert reader.exists("runs/10/kept")


def test_of_racing_writers_one_wins_whole(opened):
    workspaces = [opened() for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        won = list(
            pool.map(lambda i: Records(workspaces[i], "notes", Note).append(Note(text=str(i)), 0), range(6))
        )
        list(pool.map(lambda i: write(workspaces[i], "folder", str(i)), range(6)))
    assert sum(won) == 1
    assert Records(opened(), "notes", Note).history() == [Note(text=str(won.index(True)))]
    assert (
        len(
            {
                each.fetch(f"folder/{name}").read_text()
                for each in workspaces
                for name in ("a.txt", "inner/b.txt")
            }
        )
        == 1
    )


def test_records_follow_other_writers_and_refuse_a_later_format(opened):
    workspace = opened()
    mine, theirs = Records(workspace, "notes", Note), Records(opened(), "notes", Note)
    assert mine.latest() == (0, None)
    for number in range(4):
        assert theirs.append(Note(text=str(number)), after=number)
        if number != 1:
            assert mine.latest() == (number + 1, Note(text=str(number)))
    assert not mine.append(Note(text="stale"), after=2)
    workspace.create("notes/00000005.json", b'{"format": 2}')
    with pytest.raises(ClickliftError, match="later release"):
        mine.latest()
    workspace.delete("notes")
    assert mine.latest() == (0, None)
