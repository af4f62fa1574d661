"""Which counters a model reads, how they are kept, and the names of their features."""

import re
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from clicklift import hashing
from clicklift.counters.settings import CounterSettings
from clicklift.data.fields import Fields
from clicklift.data.settings import LogSettings

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


class Entity(BaseModel):
    """What is counted: each value of a column, each pair of values of two, or with none all traffic."""

    model_config = ConfigDict(frozen=True)

    name: str
    columns: tuple[str, ...]

    # Pydantic's own take microseconds, and a request looks up dozens of entities.
    def __hash__(self) -> int:
        return hash(self.name)

    def __eq__(self, other: object) -> bool:
        return type(other) is Entity and (self.name, self.columns) == (other.name, other.columns)

    @property
    def slug(self) -> str:
        """A name fit for a folder and for Feast, whatever the user's column is called."""
        plain = re.fullmatch(r"[a-z]{1,16}(_[a-z]{1,16}){0,3}", self.name)
        return self.name if plain else f"column_{hashing.digest(self.name)}"


TRAFFIC = Entity(name="traffic", columns=())
POSITION = Entity(name="position", columns=("position",))
QUERY = Entity(name="query", columns=("query",))
QUERY_AD = Entity(name="query_ad", columns=("query", "ad_id"))
USER = Entity(name="user", columns=("user_id",))
_STANDARD = (
    TRAFFIC,
    POSITION,
    Entity(name="ad", columns=("ad_id",)),
    Entity(name="campaign", columns=("campaign_id",)),
    Entity(name="advertiser", columns=("advertiser_id",)),
    QUERY,
    QUERY_AD,
    USER,
)


class Definition(BaseModel):
    """The counters of one bundle. All traffic is the first entity, so its features are the first rows."""

    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    entities: tuple[Entity, ...]
    settings: CounterSettings
    sources: tuple[tuple[str, ...], ...] = ()
    """Each key column that the config maps, followed by its source columns. Other sources are other keys."""

    @classmethod
    def of(cls, fields: Fields, settings: CounterSettings, log: LogSettings | None = None) -> Self:
        """Every entity that the fields allow.

        >>> fields = Fields(context_text=("query",), ad_categorical=("topic", "ad"))
        >>> [entity.name for entity in Definition.of(fields, CounterSettings()).entities]
        ['traffic', 'ad', 'query', 'query_ad', 'topic', 'ad_']
        """
        entities = [entity for entity in _STANDARD if set(entity.columns) <= set(fields.all)]
        for column in fields.categorical:
            name = column
            while any(name == entity.name for entity in entities):
                name += "_"
            entities.append(Entity(name=name, columns=(column,)))
        keys = sorted({column for entity in entities for column in entity.columns})
        sources = ((key, *log.theirs(key)) for key in keys if log and log.theirs(key) != (key,))
        return cls(entities=tuple(entities), settings=settings, sources=tuple(sources))

    @property
    def digest(self) -> str:
        """Names what decides the stored sums. The delay and the prior only change how they are read."""
        spans = (str(span // MICROSECOND) for span in (self.settings.step, *self.settings.half_lives))
        entities = sorted("\t".join((entity.name, *entity.columns)) for entity in self.entities)
        sources = ("\t".join(("source", *names)) for names in self.sources)
        return hashing.digest(str(self.format), *spans, *entities, *sources)

    @property
    def key_columns(self) -> tuple[str, ...]:
        """The columns whose keys the features need."""
        return tuple(dict.fromkeys(column for entity in self.entities for column in entity.columns))

    @property
    def sum_names(self) -> tuple[str, ...]:
        """The sums of a counter, in their stored order."""
        kinds = ("clicks", "impressions", "expected")
        return tuple(f"{kind}_{_spell(span)}" for kind in kinds for span in self.settings.half_lives)

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        """The name of each row of a feature array."""
        own = [*(f"lift_{_spell(span)}" for span in self.settings.half_lives), "impressions", "trend"]
        traffic = (f"traffic.{name}" for name in self.sum_names[: self.entity_rows.start])
        return (*traffic, *(f"{entity.name}.{name}" for entity in self.entities[1:] for name in own))

    @property
    def traffic_clicks(self) -> slice:
        """The rows of a feature array with all traffic's decayed clicks, shortest half-life first."""
        return slice(0, len(self.settings.half_lives))

    @property
    def traffic_impressions(self) -> slice:
        """The rows with all traffic's decayed impressions."""
        return slice(len(self.settings.half_lives), 2 * len(self.settings.half_lives))

    @property
    def entity_rows(self) -> slice:
        """All the other rows: those that the trees read."""
        return slice(2 * len(self.settings.half_lives), None)


def _spell(span: timedelta) -> str:
    """
    >>> [_spell(timedelta(hours=hours)) for hours in (0.5, 36, 48)]
    ['30m', '36h', '2d']
    """
    for unit, seconds in (("d", 86400), ("h", 3600), ("m", 60)):
        if span.total_seconds() % seconds == 0:
            return f"{span.total_seconds() // seconds:.0f}{unit}"
    return f"{span.total_seconds():.12g}s"
