"""Why a pair has its CTR."""

from functools import lru_cache

import lightgbm as lgb
import numpy as np

from clicklift.arrays import Doubles
from clicklift.ranking.features import Features
from clicklift.ranking.stack import Stack


def contributions(stack: Stack, features: Features) -> tuple[Doubles, dict[str, Doubles]]:
    """Each pair's logit, as a base and each feature's linear term and Shapley value in the trees."""
    matrix = stack.layout.matrix(features).T
    *parts, mean = np.asarray(_booster(stack.booster).predict(matrix, pred_contrib=True, num_threads=1)).T
    offset, found = stack.layout.offset, dict(zip(stack.layout.features, parts, strict=True))
    linear = offset.parts(features)
    found |= {name: found.get(name, 0) + part for name, part in linear.items()}
    return offset.logits(features) - sum(linear.values()) + mean, found


@lru_cache(maxsize=2)
def _booster(text: str) -> lgb.Booster:
    return lgb.Booster(model_str=text)
