"""The Bento, and a deployment's demand for a GPU."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from clicklift.errors import ClickliftError
from clicklift.serving.hardware import GPU_VARIABLE, require_gpu_if_asked


def test_the_bento_builds_and_takes_no_data_with_it(tmp_path):
    (project := tmp_path / "project").mkdir()
    for name in ("bentofile.yaml", "constraints.txt"):
        shutil.copy(Path(__file__).parents[2] / name, project)
    (project / "log.csv").touch()
    done = subprocess.run(
        [sys.executable, "-m", "bentoml", "build", "--version", "tested"],
        cwd=project,
        env=os.environ | {"BENTOML_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    bento = tmp_path / "bentos" / "clicklift" / "tested"
    assert (
        yaml.safe_load((bento / "bento.yaml").read_text())["service"] == "clicklift.serving.service:Clicklift"
    )
    assert {file.name for file in (bento / "src").rglob("*")} == {"bentofile.yaml", "constraints.txt"}


def test_a_gpu_is_demanded_only_when_asked_for(monkeypatch):
    import torch

    if torch.cuda.is_available():
        pytest.skip("this machine has a GPU")
    monkeypatch.setenv(GPU_VARIABLE, "0")
    require_gpu_if_asked()
    monkeypatch.setenv(GPU_VARIABLE, "1")
    with pytest.raises(ClickliftError, match="finds no GPU"):
        require_gpu_if_asked()
