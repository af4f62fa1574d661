"""Fits a stack: stop LightGBM early on the newest rows, then refit everything on all rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import lightgbm as lgb
import numpy as np

from clicklift.arrays import Doubles
from clicklift.ranking.examples import Examples, Role
from clicklift.ranking.features import Features
from clicklift.ranking.regression import fit_offset
from clicklift.ranking.settings import StackSettings
from clicklift.ranking.stack import Layout, Stack, sigmoid
from clicklift.ranking.trees import Forest

_CHANCE = 1.0  # further trees have to gain this much log-likelihood on the stopping rows
_DRIFT_ROUNDS = 5  # one correction of the bias falls short of a large change in high CTRs
_EXPLAINED_ROWS = 1000
_ONE_THREAD_ROWS = 200_000  # more threads save little here, and on busy cores they wait for each other


@dataclass(frozen=True)
class Fitted:
    stack: Stack
    trees: int
    losses: list[float]  # on the stopping rows, after each tree

    @property
    def loss(self) -> float:
        return min(self.losses, default=np.inf)


def fit_stack(examples: Examples, roles: Mapping[str, Role], settings: StackSettings, seed: int) -> Fitted:
    """A stack on the features that `roles` names."""
    features, stopping = examples.features, examples.stopping
    layout = Layout(features=list(roles), offset=fit_offset(examples, roles, np.ones_like(stopping), seed))
    matrix, params = layout.matrix(features), _parameters(examples, roles, settings, seed)
    everything = lgb.Dataset(
        matrix.T,
        label=examples.ctr,
        categorical_feature=[i for i, name in enumerate(roles) if name in examples.schema.categories],
        params=params,
    ).construct()

    def part(chosen: np.ndarray, start: Doubles) -> lgb.Dataset:
        rows = everything.subset(np.flatnonzero(chosen).tolist()).construct()
        return rows.set_weight(examples.evidence[chosen]).set_init_score(start[chosen])

    trees, losses = 1, []
    if stopping.any() and not stopping.all():
        start = fit_offset(examples, roles, ~stopping, seed).logits(features)
        history: dict[str, Any] = {}
        lgb.train(
            params,
            part(~stopping, start),
            settings.trees,
            valid_sets=[part(stopping, start)],
            callbacks=[lgb.early_stopping(settings.patience, verbose=False), lgb.record_evaluation(history)],
        )
        losses = history["valid_0"]["cross_entropy"]
        trees = 1 + int(
            np.argmax(np.array(losses) <= min(losses) + _CHANCE / examples.evidence[stopping].sum())
        )
    start = layout.offset.logits(features)
    booster = lgb.train(params, everything.set_weight(examples.evidence).set_init_score(start), trees)
    forest = Forest.from_lightgbm(booster)
    # Aggregated rows were not weighted by their impressions, but calibration is.
    current, rounds = (slice(None), 1) if examples.drifted is None else (examples.drifted, _DRIFT_ROUNDS)
    logits, shift = (start + forest.raw_scores(matrix))[current], 0.0
    for _ in range(rounds):
        expected = examples.weight[current] @ sigmoid(logits + shift)
        shift += float(np.log(max(examples.clicks[current].sum(), 1e-9) / expected))
    layout.offset.bias += shift
    return Fitted(Stack(layout, forest, booster.model_to_string()), booster.num_trees(), losses)


def lightgbm_predictions(stack: Stack, features: Features) -> Doubles:
    """What `Stack.predict` has to equal, by LightGBM's own code."""
    booster = lgb.Booster(model_str=stack.booster)
    raw = booster.predict(stack.layout.matrix(features).T, raw_score=True, num_threads=1)
    return sigmoid(stack.layout.offset.logits(features) + raw)


def importance(stack: Stack, examples: Examples) -> dict[str, float]:
    """Each feature's share of the mean absolute effect on the logit, by its term and its Shapley value."""
    count = len(examples.weight)
    rows = np.random.default_rng(0).choice(count, min(count, _EXPLAINED_ROWS), replace=False)
    features = {name: column[rows] for name, column in examples.features.items()}
    matrix, linear = stack.layout.matrix(features).T, stack.layout.offset.parts(features)
    booster = lgb.Booster(model_str=stack.booster)
    shapley = np.asarray(booster.predict(matrix, pred_contrib=True, num_threads=1)).T
    sizes = {
        name: float(np.abs(values + linear.get(name, 0)).mean())
        for name, values in zip(stack.layout.features, shapley, strict=False)
    }
    return {name: size / sum(sizes.values()) for name, size in sizes.items() if size > 0}


def _parameters(
    examples: Examples, roles: Mapping[str, Role], settings: StackSettings, seed: int
) -> dict[str, Any]:
    clicks = examples.evidence @ examples.ctr
    return {
        "objective": "cross_entropy",
        "num_leaves": settings.leaves or int(np.clip(np.sqrt(clicks) / 12, 4, 31)),
        "learning_rate": settings.learning_rate,
        "min_data_in_leaf": 100,
        "lambda_l2": 100,
        "feature_fraction": 0.7,
        "monotone_constraints": [role.direction for role in roles.values()],
        "max_bin": 63,
        "bin_construct_sample_cnt": 50_000,
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 1 if len(examples.weight) <= _ONE_THREAD_ROWS else 0,
        "verbosity": -1,
    }
