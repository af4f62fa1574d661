"""The snapshot that a worker serves, replaced when the champion or its counters change."""

import gc
import logging
import threading

from clicklift.feature_repo.online import OnlineCounters
from clicklift.ranking.bundle import Bundle
from clicklift.registry.champion import champion
from clicklift.serving.snapshot import Snapshot
from clicklift.storage import Workspace

_POLL_SECONDS = 1

_log = logging.getLogger("bentoml.clicklift")


class Live:
    """A new snapshot is loaded and warmed up beside the old one, which serves on if that fails."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._stopped = workspace, threading.Event()
        self._load(None)
        threading.Thread(target=self._watch, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _load(self, current: Snapshot | None) -> None:
        version = champion(self._workspace)
        if current and current.version == version.number:
            if self._counters.is_current():
                return
            bundle = current.bundle
        else:
            bundle = Bundle.load(self._workspace.fetch(version.bundle))
        counters = OnlineCounters(self._workspace, bundle.schema.counters)
        snapshot = Snapshot(version.number, bundle, counters.features)
        snapshot.warm_up()
        self.snapshot: Snapshot = snapshot
        self._counters: OnlineCounters = counters
        gc.freeze()  # collections that walk the libraries' objects would make the latency's tail
        _log.info("Serving version %d with counters up to %s", version.number, counters.watermark)

    def _watch(self) -> None:
        reported = None
        while not self._stopped.wait(_POLL_SECONDS):
            try:
                self._load(self.snapshot)
                reported = None
            except Exception as error:
                if str(error) != reported:
                    _log.exception("Still serving version %d", self.snapshot.version)
                reported = str(error)
