"""The training pipeline: a click log goes in, and a gated, registered model comes out."""

from kfp import dsl

from clicklift.components.training import (
    evaluate,
    featurize,
    promote,
    register,
    split,
    stack,
    train_retrieval,
    train_signal,
    validate,
)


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
    rows = validate(log=log, workspace=workspace, config=config, run=run, clicks=clicks, ads=ads).outputs[
        "rows"
    ]
    planned = split(rows=rows)
    cuts = planned.outputs["cuts"]
    counters = featurize(rows=rows, cuts=cuts).outputs["counters"]
    with dsl.ParallelFor(planned.outputs["Output"], parallelism=2) as name:
        signal = train_signal(name=name, rows=rows, cuts=cuts).outputs["signal"]
    # KFP takes each `Collected` only once.
    stacks = stack(rows=rows, cuts=cuts, counters=counters, signals=dsl.Collected(signal)).outputs["bundles"]
    bundles = train_retrieval(
        rows=rows, cuts=cuts, counters=counters, signals=dsl.Collected(signal), stacks=stacks
    ).outputs["bundles"]
    verdict = evaluate(rows=rows, cuts=cuts, counters=counters, bundles=bundles).outputs["verdict"]
    promote(version=register(verdict=verdict).outputs["version"])
