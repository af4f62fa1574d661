"""The components of the training pipeline. They work in any KFP pipeline whose image has clicklift.

KFP copies a component's source into its container's command, so each one imports its work inside, and
annotations have to be ones that KFP can evaluate there.
"""

import os
from typing import List  # noqa: UP035

from kfp import dsl
from kfp.dsl import Artifact, Dataset, Input, Model, Output

IMAGE = os.environ.get("CLICKLIFT_IMAGE", "clicklift-components:python3.11")

component = dsl.component(base_image=IMAGE, install_kfp_package=False)


@component
def validate(
    log: str, workspace: str, config: str, run: str, rows: Output[Dataset], clicks: str = "", ads: str = ""
) -> None:
    """Checks a log with Great Expectations and writes its clean rows as time-ordered partitions."""
    from clicklift.components.work.validate import validate

    validate(log, workspace, config, run, rows, clicks, ads)


@component
def split(rows: Input[Dataset], cuts: Output[Artifact], trainers: int = 1) -> List[str]:  # noqa: UP006
    """Cuts the log in time, and names a `train_signal` task for each signal that it has the columns for."""
    from clicklift.components.work.split import split

    return split(rows, cuts, trainers)


@component
def featurize(rows: Input[Dataset], cuts: Input[Artifact], counters: Output[Dataset]) -> None:
    """Computes the counters and joins them to the rows through Feast, as of each row's time."""
    from clicklift.components.work.featurize import featurize

    featurize(rows, cuts, counters)


@component
def train_signal(
    name: str, rows: Input[Dataset], cuts: Input[Artifact], signal: Output[Model], trainers: int = 1
) -> None:
    """Fits one signal, and scores the stack's rows out of time. `trainers` tasks share a neural one."""
    from clicklift.components.work.train_signal import train_signal

    train_signal(name, rows, cuts, signal, trainers)


@component
def stack(
    rows: Input[Dataset],
    cuts: Input[Artifact],
    counters: Input[Dataset],
    signals: Input[List[Model]],  # noqa: UP006
    bundles: Output[Model],
) -> None:
    """Fits LightGBM with and without the signals, and picks the candidate before the holdout."""
    from clicklift.components.work.stack import stack

    stack(rows, cuts, counters, signals, bundles)


@component
def train_retrieval(
    rows: Input[Dataset],
    cuts: Input[Artifact],
    counters: Input[Dataset],
    signals: Input[List[Model]],  # noqa: UP006
    stacks: Input[Model],
    bundles: Output[Model],
) -> None:
    """Gives the candidate its retrieval weights, and lists the log's ads as the first catalogue."""
    from clicklift.components.work.train_retrieval import train_retrieval

    train_retrieval(rows, cuts, counters, signals, stacks, bundles)


@component
def evaluate(
    rows: Input[Dataset],
    cuts: Input[Artifact],
    counters: Input[Dataset],
    bundles: Input[Model],
    verdict: Output[Artifact],
) -> None:
    """Judges the candidate on the holdout, against the champion if there is one, and writes the report."""
    from clicklift.components.work.evaluate import evaluate

    evaluate(rows, cuts, counters, bundles, verdict)


@component
def register(verdict: Input[Artifact], version: Output[Model]) -> None:
    """Adds the candidate to MLflow's registry, approved or not."""
    from clicklift.components.work.register import register

    register(verdict, version)


@component
def promote(version: Input[Model], result: Output[Artifact]) -> None:
    """Makes an approved candidate champion. Not promoting is a normal result."""
    from clicklift.components.work.promote import promote

    promote(version, result)
