"""The snapshot that a worker serves, replaced when the champion, its counters or the catalogue change."""

import gc
import logging
import subprocess
import sys
import threading
import time
from contextlib import suppress

from clicklift.catalogue.store import Pairing
from clicklift.config import Config, parse_config
from clicklift.counters.live import live_table
from clicklift.errors import ClickliftError
from clicklift.feature_repo.online import OnlineCounters
from clicklift.feedback.served import ServedLog
from clicklift.ranking.bundle import Bundle
from clicklift.registry.champion import changes
from clicklift.serving import metrics
from clicklift.serving.requests import RequestTypes
from clicklift.serving.snapshot import Snapshot
from clicklift.storage import Workspace

_POLL_SECONDS = 1
_RETRY_SECONDS = 60
_EARLIER_CHAMPIONS = 20

_log = logging.getLogger("bentoml.clicklift")


class Live:
    """A new snapshot is loaded and warmed up beside the old one, which serves on if that fails."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self._stopped = workspace, threading.Event()
        self._pairing = Pairing.live(workspace)
        self.snapshot, self._counters = self._load(self._pairing, None)
        self.served = ServedLog(workspace, self.snapshot.bundle.config.feedback)
        gc.collect()
        gc.freeze()  # collections that walk the libraries' objects would make the latency's tail
        threading.Thread(target=self._watch, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        self.served.close()

    def _watch(self) -> None:
        failed, retry_at, dropped = None, 0.0, 0
        while not self._stopped.wait(_POLL_SECONDS):
            reported, dropped = dropped, self.served.counts.replies_dropped
            metrics.DROPPED.inc(dropped - reported)
            wanted = None
            try:
                wanted = Pairing.live(self.workspace)
                if wanted != failed or time.monotonic() > retry_at:
                    self._follow(wanted)
                    failed = None
                    metrics.SWAP_FAILED.set(0)
            except Exception:
                if wanted != failed or time.monotonic() > retry_at:
                    _log.exception("Still serving version %d", self.snapshot.version)
                failed, retry_at = wanted, time.monotonic() + _RETRY_SECONDS
                metrics.SWAP_FAILED.set(1)
            if failed:
                with suppress(Exception):  # the old champion goes on with fresh counters
                    self._follow(self._pairing)

    def _follow(self, pairing: Pairing) -> None:
        if pairing != self._pairing or not self._counters.is_current():
            self.snapshot, self._counters = self._load(pairing, self.snapshot)
            self._pairing = pairing

    def _load(self, pairing: Pairing, current: Snapshot | None) -> tuple[Snapshot, OnlineCounters]:
        workspace, version = self.workspace, pairing.version
        if current and current.version == version.number:
            bundle, requests = current.bundle, current.requests
        else:
            bundle = Bundle.load(workspace.fetch(version.bundle))
            requests = RequestTypes(bundle.config, _earlier_configs(workspace))
        if current and pairing == self._pairing:
            catalogue = current.catalogue
        else:
            if not workspace.exists(pairing.path):
                _prepare_apart(workspace)
            catalogue = pairing.open(workspace, bundle)
        counters = OnlineCounters(workspace, bundle.schema.counters)
        table = live_table(workspace, bundle.schema.counters)
        snapshot = Snapshot(
            version.number, bundle, requests, table, counters.read, pairing.name, lambda: catalogue
        )
        snapshot.warm_up()
        metrics.VERSION.set(version.number)
        metrics.ADS.set(catalogue.ads.height)
        _log.info(
            "Version %d, catalogue %s, counters up to %s", version.number, pairing.name, counters.watermark
        )
        return snapshot, counters


def _earlier_configs(workspace: Workspace) -> list[Config]:
    configs = []
    for change in changes(workspace).history()[-_EARLIER_CHAMPIONS:]:
        with suppress(OSError, ClickliftError):  # pruned or damaged
            configs.append(parse_config(workspace.read(f"{change.version.bundle}/config.json")))
    return configs


def _prepare_apart(workspace: Workspace) -> None:
    """Promotions and loads prepare the catalogue, but one that races the other leaves it undone."""
    command = [sys.executable, "-m", "clicklift", "ads", "show", "--workspace", str(workspace)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise ClickliftError(f"The catalogue could not be prepared. {done.stderr[-2000:]}")
