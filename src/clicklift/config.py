"""The whole config, put together from each subject's section."""

from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import Field, SerializeAsAny, ValidationError, field_validator

from clicklift.counters.settings import CounterSettings
from clicklift.data.settings import LogSettings
from clicklift.data.split import SplitSettings
from clicklift.errors import InputError
from clicklift.evaluation.settings import GateSettings
from clicklift.feedback.settings import FeedbackSettings
from clicklift.monitoring.settings import MonitorSettings
from clicklift.ranking.settings import DEFAULT_SIGNALS, StackSettings
from clicklift.retrieval.settings import RetrievalSettings
from clicklift.settings import Settings, describe_problems, suggest
from clicklift.signals import signal_names, signal_type

DEFAULT_FILE = Path("clicklift.yaml")
_MAX_BYTES, _MAX_DEPTH = 1 << 20, 32


class Config(LogSettings):
    split: SplitSettings = SplitSettings()
    counters: CounterSettings = CounterSettings()
    signals: dict[str, SerializeAsAny[Settings]] = Field(DEFAULT_SIGNALS, validate_default=True)
    stack: StackSettings = StackSettings()
    retrieval: RetrievalSettings = RetrievalSettings()
    gate: GateSettings = GateSettings()
    promotion: Literal["automatic", "manual"] = "automatic"
    feedback: FeedbackSettings = FeedbackSettings()
    monitor: MonitorSettings = MonitorSettings()
    seed: int = Field(0, ge=0, lt=2**31)

    @field_validator("signals", mode="before")
    @classmethod
    def _each_signals_own_settings(cls, given: Any) -> Any:
        """Takes a list of names, or names with their settings."""
        if isinstance(given, list) and all(isinstance(name, str) for name in given):
            given = dict.fromkeys(given)
        if not isinstance(given, dict):
            raise ValueError("expected a list of names, or names with settings, as in {dssm: {}, tfidf: {}}")
        sections = {}
        for name, section in given.items():
            if name not in signal_names():
                raise ValueError(f"unknown signal {name!r}; {suggest(str(name), signal_names())}")
            try:
                sections[name] = signal_type(name).settings_type.model_validate(section or {})
            except ValidationError as error:
                raise ValueError(describe_problems(error, name)) from error
        return sections

    @property
    def reading(self) -> LogSettings:
        """The part that decides the validated rows."""
        return LogSettings(**{name: getattr(self, name) for name in LogSettings.model_fields})

    def read_as(self, given: "Config | None") -> Self:
        """For other files than a model's log: `given` may say how they are read, but changes no feature."""
        stated = {"columns", "read"} & given.model_fields_set if given else set()
        return self.model_copy(update={name: getattr(given, name) for name in stated})


def parse_config(text: str | bytes, name: str = "config") -> Config:
    """Reads YAML, and so JSON too."""
    try:
        return Config.model_validate(yaml.load(text, _Loader))
    except ValidationError as error:
        raise InputError(f"{name}: {describe_problems(error)}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{name} is not valid YAML: {error}") from error
    except RecursionError as error:
        raise InputError(f"{name} is nested too deeply to be a config") from error


def load_config(file: Path | None) -> Config | None:
    """The named file, else `clicklift.yaml` in the current folder if there is one."""
    if file is None and not DEFAULT_FILE.exists():
        return None
    file = file or DEFAULT_FILE
    if not file.is_file():
        raise InputError(f"The config {file} does not exist.")
    if file.stat().st_size > _MAX_BYTES:
        raise InputError(f"The config {file} is larger than 1 MiB. Is it the log?")
    return parse_config(file.read_bytes(), str(file))


class _Loader(yaml.SafeLoader):
    """Refuses a key given twice, of which YAML would silently keep the last, and aliases, which can nest into
    billions of values.
    """

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError(
                f"line {self.peek_event().start_mark.line + 1} has an alias; write the value out"
            )
        if len(self.states) > _MAX_DEPTH:
            raise RecursionError
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.YAMLError(f"{key.value!r} is given again on line {key.start_mark.line + 1}")
                seen.add(key.value)
        return super().construct_mapping(node, deep)
