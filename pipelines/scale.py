"""The three steps that can fan out over partitions. With one worker, each is a single task."""

from dataclasses import dataclass
from typing import Any

from kfp import dsl

from clicklift.components import shares, training


@dataclass(frozen=True)
class Scale:
    """Each method takes its component's inputs, adds tasks to the pipeline, and returns their output."""

    workers: int = 1
    trainers: int = 1
    """The pods that train each neural signal together."""

    def validate(self, **source: Any) -> Any:
        if self.workers == 1:
            return training.validate(**source).outputs["rows"]
        deal = shares.deal_files(**source, workers=self.workers).outputs["deal"]
        with self._each_worker() as worker:
            share = shares.check_files(deal=deal, worker=worker).outputs["share"]
        return shares.gather_rows(deal=deal, shares=dsl.Collected(share)).outputs["rows"]

    def featurize(self, **data: Any) -> Any:
        if self.workers == 1:
            return training.featurize(**data).outputs["counters"]
        counted = shares.count(**data).outputs["counted"]
        with self._each_worker() as worker:
            share = shares.join_counters(counted=counted, worker=worker, workers=self.workers).outputs[
                "share"
            ]
        return shares.gather_features(counted=counted, shares=dsl.Collected(share)).outputs["counters"]

    def evaluate(self, **data: Any) -> Any:
        if self.workers == 1:
            return training.evaluate(**data).outputs["verdict"]
        with self._each_worker() as worker:
            share = shares.score_holdout(**data, worker=worker, workers=self.workers).outputs["share"]
        return shares.evaluate_scores(**data, shares=dsl.Collected(share)).outputs["verdict"]

    def _each_worker(self) -> dsl.ParallelFor:
        return dsl.ParallelFor([*range(self.workers)])
