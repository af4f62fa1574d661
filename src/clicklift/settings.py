"""The base of every config section, and the value types that sections share."""

import difflib
import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else all of them.

    >>> suggest("titel", ["query", "title"])
    "did you mean 'title'?"
    >>> suggest("zzz", ["query", "title"])
    'expected one of: query, title'
    """
    known = list(known)
    nearest = difflib.get_close_matches(name, known, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"expected one of: {', '.join(known)}"


def describe_problems(error: ValidationError, *within: str) -> str:
    """The first few problems in one line, each behind the path of its key."""
    lines = []
    for problem in error.errors(include_input=False)[:5]:
        path = ".".join(map(str, (*within, *problem["loc"])))
        lines.append((f"{path}: " if path else "") + problem["msg"].removeprefix("Value error, "))
    return "; ".join(lines)


class Settings(BaseModel):
    """An immutable config section that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if given is None:  # a YAML key with nothing under it
            return {}
        if isinstance(given, dict):
            for key in given:
                if key not in cls.model_fields:
                    raise ValueError(f"unknown key {key!r}; {suggest(str(key), cls.model_fields)}")
        return given


def _parse_duration(given: Any) -> Any:
    if isinstance(given, str) and (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", given)):
        return timedelta(**{_UNITS[match[2]]: float(match[1])})
    if isinstance(given, int | float) and given != 0:
        raise ValueError(f"give {given} a unit, as in {given}s, {given}m, {given}h, {given}d or {given}w")
    return given


def _midnight(given: Any) -> Any:
    return datetime.combine(given, time()) if type(given) is date else given


def _in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


Duration = Annotated[timedelta, BeforeValidator(_parse_duration)]
"""Written as 90s, 10m, 6h, 3d or 2w."""

Moment = Annotated[datetime, BeforeValidator(_midnight), AfterValidator(_in_utc)]
"""A date or a time; UTC where no zone is given."""
