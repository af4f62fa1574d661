"""Runs `clicklift` commands in the test's own process, where pipelines share one import of the libraries."""

import io
import json
import signal
import sys
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

from clicklift.cli import main

_LIBRARIES = (
    "clicklift.feature_repo",
    "feast",
    "mlflow.store.tracking.sqlalchemy_store",
    "great_expectations",
    "evidently",
    "lightgbm",
    "torch",
)


def cli(*arguments, status=0):
    """The command's JSON document, after checking its exit status."""
    return json.loads(cli_text(*arguments, "--json", status=status))


def preload():
    from clicklift.pipelines.processes import start_preloading

    start_preloading(_LIBRARIES if sys.platform == "linux" else _LIBRARIES[:-2])  # one OpenMP on macOS


def cli_text(*arguments, status=0):
    if arguments[0] in ("run", "monitor", "compare", "counters", "demo"):
        preload()
    output, handler = io.StringIO(), signal.getsignal(signal.SIGTERM)
    with patch.object(sys, "argv", ["clicklift", *map(str, arguments)]), redirect_stdout(output):
        try:
            main()
        except SystemExit as end:
            assert end.code == status, output.getvalue()  # noqa: PT017
        finally:
            signal.signal(signal.SIGTERM, handler)
    return output.getvalue()


def checksums(version):
    """Of each file in the bundle of a version, as a command's JSON document names it."""
    return json.loads(Path(version["bundle"], "manifest.json").read_text())["checksums"]
