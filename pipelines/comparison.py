"""The comparison pipeline: a click log goes in, and what each signal is worth comes out."""

import json
from collections.abc import Sequence
from pathlib import Path

from kfp import dsl

from clicklift.components.comparison import compare
from clicklift.components.training import featurize, split, train_signal, validate
from clicklift.config import Config, parse_config
from clicklift.evaluation.comparison import SignalComparison
from clicklift.pipelines.local import Progress, run_locally
from clicklift.registry.champion import OUTCOME, REPORT
from clicklift.signals import signal_names, signal_type
from clicklift.storage import Workspace

_DOWNLOADS_A_MODEL = ("encoder",)
_SHARED = ("sklearn.utils.validation",)


@dsl.pipeline(name="clicklift-comparison")
def comparison(
    log: str, workspace: str, config: str = "{}", run: str = "", clicks: str = "", ads: str = ""
) -> None:
    """Measures each of the config's signals alone and added to the stack. It changes nothing that is live."""
    validated = validate(log=log, workspace=workspace, config=config, run=run, clicks=clicks, ads=ads)
    rows = validated.outputs["rows"]
    planned = split(rows=rows)
    cuts = planned.outputs["cuts"]
    counters = featurize(rows=rows, cuts=cuts).outputs["counters"]
    with dsl.ParallelFor(planned.outputs["Output"], parallelism=2) as name:
        signal = train_signal(name=name, rows=rows, cuts=cuts).outputs["signal"]
    compare(rows=rows, cuts=cuts, counters=counters, signals=dsl.Collected(signal))


def run_comparison(
    log: str, workspace: Workspace, config: Config, progress: Progress, clicks: str = "", ads: str = ""
) -> tuple[SignalComparison, Path]:
    """The result and its page."""
    run = run_locally(
        comparison, workspace, config, progress, preload=_SHARED, log=log, clicks=clicks, ads=ads
    )
    found = SignalComparison.model_validate_json(workspace.read(f"runs/{run}/compare/{OUTCOME}"))
    return found, workspace.fetch(f"runs/{run}/compare/{REPORT}")


def with_signals(config: Config, names: Sequence[str]) -> Config:
    """With the named signals; else with the config's if it names any; else with every cheap one."""
    if not names and config.signals and "signals" in config.model_fields_set:
        return config
    names = names or [
        name for name in signal_names() if name not in _DOWNLOADS_A_MODEL and not signal_type(name).costly
    ]
    defaults = parse_config(json.dumps({"signals": list(names)}), "--signal").signals
    return config.model_copy(update={"signals": {n: config.signals.get(n, defaults[n]) for n in defaults}})
