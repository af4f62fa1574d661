"""The service's Prometheus metrics. BentoML has its workers write them to one shared folder."""

import time
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from clicklift.monitoring.exposition import MonitorCollector
from clicklift.storage import Workspace

_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1, 5)

_STAGES = Histogram("clicklift_stage_seconds", "Time in each stage", ["endpoint", "stage"], buckets=_SECONDS)
_REQUESTS = Counter("clicklift_requests", "Answered requests", ["endpoint", "status"])
DEGRADED = Counter("clicklift_degraded_requests", "Requests answered from priors, with the online store down")
EMPTY = Counter("clicklift_empty_replies", "Requests to /rank that found no ad")
DROPPED = Counter("clicklift_served_log_dropped", "Replies that the served log had no room for")
SWAP_FAILED = Gauge(
    "clicklift_swap_failed", "1 while a new bundle or catalogue cannot be loaded", multiprocess_mode="livemax"
)
VERSION = Gauge("clicklift_serving_version", "The version being served", multiprocess_mode="livemostrecent")
ADS = Gauge(
    "clicklift_catalogue_ads", "Ads in the catalogue being served", multiprocess_mode="livemostrecent"
)

_stage, _requests = cache(_STAGES.labels), cache(_REQUESTS.labels)


class Stopwatch:
    """Times one request's stages."""

    def __init__(self, endpoint: str) -> None:
        self._endpoint = endpoint
        self._started = self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        last, self._last = self._last, time.perf_counter()
        _stage(self._endpoint, stage).observe(self._last - last)

    def stop(self, status: int) -> None:
        _requests(self._endpoint, status).inc()
        if status == 200:
            _stage(self._endpoint, "total").observe(time.perf_counter() - self._started)


def exposition(workspace: Workspace) -> bytes:
    """Every worker's metrics, and the monitor's verdicts."""
    registry = CollectorRegistry()
    MultiProcessCollector(registry)
    registry.register(MonitorCollector(workspace))
    return generate_latest(registry)
