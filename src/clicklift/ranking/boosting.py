"""Fits a stack with LightGBM: stop early on the newest rows, then refit on all of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import lightgbm as lgb
import numpy as np
from numpy.typing import NDArray

from clicklift.arrays import Doubles
from clicklift.ranking.features import Features, Schema
from clicklift.ranking.settings import StackSettings
from clicklift.ranking.stack import Layout, Offset, Stack, sigmoid
from clicklift.ranking.trees import Forest


@dataclass(frozen=True)
class Examples:
    """The stack's rows in time order. Sampling is already in `clicks` and `weight`."""

    schema: Schema
    features: Features
    clicks: Doubles
    weight: Doubles
    stopping: NDArray[np.bool_]  # the newest rows


@dataclass(frozen=True)
class Fitted:
    stack: Stack
    trees: int
    losses: list[float]  # on the stopping rows, after each tree
    importance: dict[str, float]  # each feature's share of the gain

    @property
    def loss(self) -> float:
        return min(self.losses, default=np.inf)


def fit_stack(examples: Examples, names: Sequence[str], settings: StackSettings, seed: int) -> Fitted:
    """A stack on the named features."""
    layout = Layout(features=list(names), offset=_best_offset(examples))
    matrix, offset = layout.matrix(examples.features).T, layout.offset.logits(examples.features)
    params = _parameters(examples, settings, seed)
    everything = lgb.Dataset(
        matrix,
        label=examples.clicks / examples.weight,
        weight=examples.weight / examples.weight.mean(),
        init_score=offset,
        categorical_feature=[i for i, name in enumerate(names) if name in examples.schema.categories],
        params=params,
    )
    history: dict[str, Any] = {}
    trees = 1
    if 0 < examples.stopping.sum() < len(examples.stopping):
        trees = lgb.train(
            params,
            everything.subset(np.flatnonzero(~examples.stopping).tolist()),
            settings.trees,
            valid_sets=[everything.subset(np.flatnonzero(examples.stopping).tolist())],
            callbacks=[lgb.early_stopping(settings.patience, verbose=False), lgb.record_evaluation(history)],
        ).best_iteration
    booster = lgb.train(params, everything, trees)
    gains = booster.feature_importance("gain")
    return Fitted(
        Stack(layout, Forest.from_lightgbm(booster), booster.model_to_string()),
        trees=booster.num_trees(),
        losses=history["valid_0"]["cross_entropy"] if history else [],
        importance={name: gain / gains.sum() for name, gain in zip(names, gains, strict=True) if gain > 0},
    )


def lightgbm_predictions(stack: Stack, features: Features) -> Doubles:
    """What `Stack.predict` has to equal, by LightGBM's own code."""
    raw = lgb.Booster(model_str=stack.booster).predict(stack.layout.matrix(features).T, raw_score=True)
    return sigmoid(stack.layout.offset.logits(features) + raw)


def _parameters(examples: Examples, settings: StackSettings, seed: int) -> dict[str, Any]:
    return {
        "objective": "cross_entropy",
        "num_leaves": settings.leaves,
        "learning_rate": settings.learning_rate,
        "min_data_in_leaf": 100,
        "lambda_l2": 50,
        "feature_fraction": 0.7,
        "max_bin": 63,
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
    }


def _best_offset(examples: Examples) -> Offset:
    """The half-life that predicts best, of those of a day or more.

    A shorter one follows the hour of day, and would be stuck at one hour whenever counters are stale.
    """
    definition = examples.schema.counters
    base_ctr = float(np.clip(examples.clicks.sum() / examples.weight.sum(), 1e-9, 1 - 1e-9))
    half_lives, names = definition.settings.half_lives, definition.feature_names
    traffic = zip(
        half_lives, names[definition.traffic_clicks], names[definition.traffic_impressions], strict=True
    )
    offsets = [
        Offset(base_ctr=base_ctr, clicks=clicks, impressions=impressions)
        for half_life, clicks, impressions in traffic
        if half_life >= min(timedelta(days=1), max(half_lives))
    ]

    def loss(offset: Offset) -> float:
        logits = offset.logits(examples.features)
        return float(examples.weight @ np.logaddexp(0, logits) - examples.clicks @ logits)

    return min(offsets, key=loss)
