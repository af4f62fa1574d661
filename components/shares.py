"""The components that spread validation, the counters' join and the holdout's scoring over workers."""

from typing import List  # noqa: UP035

from kfp.dsl import Artifact, Dataset, Input, Model, Output

from clicklift.components.training import component


@component
def deal_files(
    log: str,
    workspace: str,
    config: str,
    run: str,
    clicks: str,
    ads: str,
    workers: int,
    deal: Output[Artifact],
) -> None:
    """Lists the log's files, and gives each worker a run of them."""
    from clicklift.components.work.validate_shares import deal_files

    deal_files(log, workspace, config, run, clicks, ads, workers, deal)


@component
def check_files(deal: Input[Artifact], worker: int, share: Output[Dataset]) -> None:
    """Reads one worker's files, and checks their rows with Great Expectations."""
    from clicklift.components.work.validate_shares import check_files

    check_files(deal, worker, share)


@component
def gather_rows(
    deal: Input[Artifact],
    shares: Input[List[Dataset]],  # noqa: UP006
    rows: Output[Dataset],
) -> None:
    """Puts the workers' rows in time order, removes repeats, and writes what `validate` would."""
    from clicklift.components.work.validate_shares import gather_rows

    gather_rows(deal, shares, rows)


@component
def count(rows: Input[Dataset], cuts: Input[Artifact], counted: Output[Dataset]) -> None:
    """Computes the counters, and leaves their joins to the workers."""
    from clicklift.components.work.featurize_shares import count

    count(rows, cuts, counted)


@component
def join_counters(counted: Input[Dataset], worker: int, workers: int, share: Output[Dataset]) -> None:
    """Joins one worker's rows with their counters through Feast."""
    from clicklift.components.work.featurize_shares import join_counters

    join_counters(counted, worker, workers, share)


@component
def gather_features(
    counted: Input[Dataset],
    shares: Input[List[Dataset]],  # noqa: UP006
    counters: Output[Dataset],
) -> None:
    """Writes what `featurize` would."""
    from clicklift.components.work.featurize_shares import gather_features

    gather_features(counted, shares, counters)


@component
def score_holdout(
    rows: Input[Dataset],
    cuts: Input[Artifact],
    counters: Input[Dataset],
    bundles: Input[Model],
    worker: int,
    workers: int,
    share: Output[Dataset],
) -> None:
    """Scores one worker's part of the holdout with the candidate, its rival and the champion."""
    from clicklift.components.work.scores import score_holdout

    score_holdout(rows, cuts, counters, bundles, worker, workers, share)


@component
def evaluate_scores(
    rows: Input[Dataset],
    cuts: Input[Artifact],
    counters: Input[Dataset],
    bundles: Input[Model],
    shares: Input[List[Dataset]],  # noqa: UP006
    verdict: Output[Artifact],
) -> None:
    """`evaluate`, with the scores that the workers have computed."""
    from clicklift.components.work.evaluate import evaluate

    evaluate(rows, cuts, counters, bundles, verdict, shares)
