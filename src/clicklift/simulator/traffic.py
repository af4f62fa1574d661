"""Simulated page loads played against a live server."""

from datetime import datetime, timedelta
from typing import NamedTuple

import httpx
import polars as pl

from clicklift.simulator.world import World

_AD = ("ad_id", "title", "description", "campaign_id", "advertiser_id", "position")
_EVENTS_AT_ONCE = 5_000


class Played(NamedTuple):
    requests: int
    clicks: int
    predicted: float
    """The clicks that the server expected."""
    true: float
    """The clicks that the true CTRs lead one to expect."""
    versions: set[int]


def play(client: httpx.Client, world: World, rows: int, start: datetime, duration: timedelta) -> Played:
    """Asks `/predict` about the ads of each page load, then reports impressions and clicks to `/feedback`."""
    shown = pl.concat(world.log(rows, start, duration)).filter(~pl.col("is_bot"))
    shown = shown.unique(["hit_id", "ad_id"], maintain_order=True)
    time = pl.col("timestamp").dt.to_string("iso:strict")
    requests = shown.group_by("hit_id", maintain_order=True).agg(
        context=pl.struct(time, "query", "user_id", "site").first(), depth=pl.len(), ads=pl.struct(_AD)
    )
    requests = requests.select("hit_id", pl.col("context").struct.with_fields("depth"), "ads")
    replies = [client.post("/predict", json=each).raise_for_status().json() for each in requests.to_dicts()]
    events = pl.concat(
        part.select("hit_id", "ad_id", type=pl.lit(kind))
        for kind, part in (("impression", shown), ("click", shown.filter(clicks=1)))
    )
    for part in events.iter_slices(_EVENTS_AT_ONCE):
        client.post("/feedback", json={"events": part.to_dicts()}).raise_for_status()
    return Played(
        requests=len(replies),
        clicks=int(shown["clicks"].sum()),
        predicted=sum(ad["ctr"] for reply in replies for ad in reply["ads"]),
        true=float(shown["true_ctr"].sum()),
        versions={reply["version"] for reply in replies},
    )
