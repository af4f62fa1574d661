"""What defines a simulated world."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from pydantic import Field, field_validator

from clicklift.settings import Moment, Settings, suggest

START = datetime(2025, 1, 6, tzinfo=UTC)
"""A Monday: where a log begins unless told otherwise."""
DURATION = timedelta(weeks=2)


class Site(NamedTuple):
    name: str
    language: str
    is_search: bool
    share: float  # of its language's traffic


SITES = (
    Site("search-en", "en", True, 0.45),
    Site("shop-en", "en", True, 0.20),
    Site("news-en", "en", False, 0.15),
    Site("blog-en", "en", False, 0.10),
    Site("forum-en", "en", False, 0.10),
    Site("search-ru", "ru", True, 0.60),
    Site("news-ru", "ru", False, 0.25),
    Site("blog-ru", "ru", False, 0.15),
    Site("search-ja", "ja", True, 0.60),
    Site("news-ja", "ja", False, 0.25),
    Site("blog-ja", "ja", False, 0.15),
)


class Drift(Settings):
    """A change that holds from `start` on, on one `site` or everywhere."""

    start: Moment
    factor: float = Field(1.0, ge=0)
    """Multiplies the true CTR."""
    vocabulary: float = Field(0.0, ge=0, le=1)
    """The share of contexts that use new words for products; at 1 the taste in phrases is reversed."""
    site: str | None = None

    @field_validator("site")
    @classmethod
    def _known_site(cls, site: str | None) -> str | None:
        names = [known.name for known in SITES]
        if site is not None and site not in names:
            raise ValueError(f"unknown site {site!r}; {suggest(site, names)}")
        return site
