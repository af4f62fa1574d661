"""From examples and fitted signals to bundles: with text and without, and which one is the candidate."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from clicklift.config import Config
from clicklift.data.log import Log
from clicklift.ranking.boosting import Fitted, fit_stack
from clicklift.ranking.bundle import Bundle
from clicklift.ranking.examples import Examples, feature_roles
from clicklift.signals.protocol import Signal


@dataclass(frozen=True)
class Variant:
    bundle: Bundle
    fitted: Fitted


def train_variants(
    examples: Examples, signals: dict[str, Signal], config: Config, training: Log, fingerprint: str
) -> list[Variant]:
    """The stacks with and without the signals, the better one on the stopping rows first."""

    def fit(used: Mapping[str, Signal]) -> Fitted:
        return fit_stack(examples, feature_roles(examples.schema, used), config.stack, config.seed)

    fitted = fit({})
    bundle = Bundle(config, examples.schema, {}, fitted.stack, None, fingerprint, training.last_time())
    variants = [Variant(bundle, fitted)]
    if signals:
        fitted = fit(signals)
        cheap = {name: signal for name, signal in signals.items() if not signal.costly}
        first_stack = None if len(cheap) == len(signals) else fit(cheap).stack if cheap else bundle.stack
        variants.append(
            Variant(replace(bundle, signals=signals, stack=fitted.stack, first_stack=first_stack), fitted)
        )
    return sorted(variants, key=lambda variant: variant.fitted.loss)
