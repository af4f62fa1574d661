"""When a step's finished work is reused."""

from types import SimpleNamespace

import pytest

from clicklift.components.step import Job, Step
from clicklift.errors import InputError


@pytest.fixture
def produce(tmp_path):
    def produce(run, content):
        step = Step("validate", Job(run=run, workspace=str(tmp_path), config="{}", log=""))
        artifact = SimpleNamespace(path=tmp_path / "artifact", metadata={})
        step.produce(artifact, lambda folder: str((folder / "rows").write_text(content)), [content])
        assert (step.folder(artifact) / "rows").read_text() == content
        return step

    return produce


def test_work_is_reused_for_the_same_inputs_while_it_is_there(produce):
    assert [produce(run, content).reused for run, content in ("1a", "2a", "3b")] == [False, True, False]
    produce("4", "a").workspace.delete("runs/1")
    assert [produce(run, "a").reused for run in "56"] == [False, True]


def test_a_runs_name_cannot_be_used_again_for_other_inputs(produce):
    step = produce("1", "a")
    with pytest.raises(InputError, match="other inputs"):
        produce("1", "b")
    assert step.workspace.read("runs/1/validate/rows") == b"a"
