"""The training pipeline: a click log goes in, and a gated, registered model comes out."""

from typing import Any

from kfp import dsl

from clicklift.components.training import promote, register, split, stack, train_retrieval, train_signal
from clicklift.pipelines.scale import Scale


def training_at(scale: Scale) -> Any:
    """The pipeline for so many pods. The number of workers changes no row, feature or score."""

    @dsl.pipeline(name="clicklift-training")
    def training(
        log: str, workspace: str, config: str = "{}", run: str = "", clicks: str = "", ads: str = ""
    ) -> None:
        """Trains, evaluates and registers a CTR model, and promotes it if the gate approves.

        Args:
            log: A file, folder or glob of the click log.
            workspace: Where data, bundles and the champion are kept.
            config: The text of a clicklift.yaml.
            run: The name of the run's folder in the workspace. One is made up if it is empty.
            clicks: A table of clicks, if the log holds only impressions.
            ads: A table of the ads' texts and attributes, if the log lacks them.
        """
        rows = scale.validate(log=log, workspace=workspace, config=config, run=run, clicks=clicks, ads=ads)
        planned = split(rows=rows, trainers=scale.trainers)
        cuts = planned.outputs["cuts"]
        counters = scale.featurize(rows=rows, cuts=cuts)
        with dsl.ParallelFor(planned.outputs["Output"], parallelism=max(2, scale.trainers)) as name:
            signal = train_signal(name=name, rows=rows, cuts=cuts, trainers=scale.trainers).outputs["signal"]
        data = {"rows": rows, "cuts": cuts, "counters": counters}
        # KFP takes each `Collected` only once.
        stacks = stack(**data, signals=dsl.Collected(signal)).outputs["bundles"]
        bundles = train_retrieval(**data, signals=dsl.Collected(signal), stacks=stacks).outputs["bundles"]
        verdict = scale.evaluate(**data, bundles=bundles)
        promote(version=register(verdict=verdict).outputs["version"])

    return training


training = training_at(Scale())
