"""A whole run with several workers on S3, against one worker on a folder."""

import polars as pl

from clicklift.config import Config
from clicklift.pipelines.local import run_locally
from clicklift.pipelines.scale import Scale
from clicklift.pipelines.training import training_at
from clicklift.storage import Workspace
from clicklift.storage.s3 import S3
from commands import checksums, cli, preload
from stores import mlflow_server


def test_it_gives_the_same_model_and_can_be_pruned(s3, trained, simulated, tmp_path, monkeypatch):
    for number, part in enumerate(pl.read_parquet(simulated / "log").iter_slices(25_000)):
        part.write_parquet(tmp_path / "part.parquet")
        S3(s3).upload([(tmp_path / "part.parquet", f"log/{number}.parquet")])
    expected, at = cli("models", "show", "--workspace", trained), ("--workspace", f"{s3}/workspace")
    (tmp_path / "mlflow").mkdir()
    with mlflow_server(tmp_path / "mlflow") as environment:
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        preload()
        run_locally(training_at(Scale(workers=2)), Workspace(at[1]), Config(), print, log=f"{s3}/log")
        pruned = cli("prune", "--older-than", "0s", *at)
        monkeypatch.setenv("CLICKLIFT_CACHE", str(tmp_path / "another machine"))
        found = cli("models", "show", *at)
    assert (pruned["kept_versions"], any(path.endswith("/dssm") for path in pruned["deleted"])) == ([1], True)
    assert (found["signals"], checksums(found)) == (expected["signals"], checksums(expected))
    assert found["llp"] == expected["llp"]
