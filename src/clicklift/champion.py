"""The champion in your own process."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import polars as pl
from pydantic import TypeAdapter, ValidationError

from clicklift.arrays import Doubles
from clicklift.catalogue.store import Pairing
from clicklift.counters.live import live_table
from clicklift.data.conform import absent_columns, type_rows
from clicklift.data.settings import LogSettings
from clicklift.errors import InputError
from clicklift.ranking.bulk import BulkScorer
from clicklift.ranking.bundle import Bundle
from clicklift.serving.replies import RankedAd
from clicklift.serving.requests import DEFAULT_K, RequestTypes, Values
from clicklift.serving.snapshot import Snapshot
from clicklift.settings import describe_problems
from clicklift.storage import Workspace

_HAVE_DEFAULTS = ("timestamp", "position", "depth", "bid")


class Champion:
    """The champion, its counters and its catalogue as of the load. It gives the endpoint's CTRs."""

    def __init__(self, workspace: Workspace) -> None:
        live = Pairing.live(workspace)
        self.version = live.version.number
        self.bundle = Bundle.load(workspace.fetch(live.version.bundle))
        self._counters = live_table(workspace, self.bundle.schema.counters)
        self._scorer = BulkScorer(self.bundle)
        self._snapshot = Snapshot(
            self.version,
            self.bundle,
            RequestTypes(self.bundle.config),
            self._counters,
            lambda keys, times: (self._counters.features(keys, times), False),
            live.name,
            lambda: live.open(workspace, self.bundle),
        )

    def predict(self, context: Mapping[str, Any], ads: Sequence[Mapping[str, Any]]) -> list[float]:
        """The CTR of each ad in one context. The arguments are those of `POST /predict`."""
        request = _validated(self._snapshot.requests.predict, {"context": context, "ads": ads})
        return [ad["ctr"] for ad in self._snapshot.predict(request)["ads"]]

    def rank(self, context: Mapping[str, Any], k: int = DEFAULT_K, **options: Any) -> list[RankedAd]:
        """The catalogue's best ads for one context. The arguments and the ads are those of `POST /rank`."""
        request = _validated(self._snapshot.requests.rank, {"context": context, "k": k, **options})
        return self._snapshot.rank(request)["ads"]

    def predict_rows(self, rows: Any) -> Doubles:
        """The CTR of each row of a log: a polars or pandas frame, or whatever `polars.DataFrame` takes."""
        source = pl.DataFrame(rows)
        typed = type_rows(source, self.bundle.config, self.bundle.schema.fields)
        return self.score(typed)["predicted_ctr"].to_numpy()

    def score(self, typed: pl.DataFrame, signals: bool = False) -> pl.DataFrame:
        """`predicted_ctr`, and on request the signals' columns, for rows as `read_rows` types them."""
        if typed["ad_id"].has_nulls():
            theirs = " and ".join(map(repr, self.bundle.config.theirs("ad_id")))
            raise InputError(
                f"Every row needs an ad, in {theirs}; {typed['ad_id'].null_count():,} have none."
            )
        names = (
            [name for signal in self.bundle.signals.values() for name in signal.columns] if signals else []
        )
        timed = typed.with_columns(pl.col("timestamp").fill_null(datetime.now(UTC)))
        return self._scorer.score(timed, self._counters.features, names)

    def unknown_columns(self, source: pl.DataFrame, settings: LogSettings) -> list[str]:
        """The columns that the model reads and these source rows lack."""
        absent = absent_columns(source, settings, self.bundle.schema.fields)
        return [name for name in absent if name not in _HAVE_DEFAULTS]


def _validated(kind: TypeAdapter[Values], request: Values) -> Values:
    try:
        return kind.validate_python(request)
    except ValidationError as error:
        raise InputError(describe_problems(error)) from error
