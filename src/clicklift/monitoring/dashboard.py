"""Evidently's UI over the workspace's verdicts: read-only, on loopback, and unable to load from elsewhere.

Evidently reads a folder of its own, which is made from the verdicts at the start and kept up with them.
"""

import logging
import socket
import sys
import threading
import uuid
from collections.abc import Callable
from contextlib import redirect_stdout
from itertools import islice
from pathlib import Path

import uvicorn
from evidently.sdk.models import ProjectModel
from evidently.ui.service.api.static import BASE_PATH
from evidently.ui.service.app import create_app
from evidently.ui.service.components.storage import LocalStorageComponent
from evidently.ui.service.components.telemetry import TelemetryComponent
from evidently.ui.service.local_service import LocalConfig
from evidently.ui.storage.local.base import LocalState
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount

from clicklift.errors import ClickliftError, InputError
from clicklift.monitoring.page import snapshot, to_html
from clicklift.monitoring.panels import STYLE, panels
from clicklift.monitoring.series import SERVED, Check, Series, every_series
from clicklift.storage import Workspace

_HOST = "127.0.0.1"
_SHOWN_WINDOWS, _SHOWN_SERIES = 336, 6
_REFRESH_SECONDS = 5
_POLICY = (
    "default-src 'self'; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; font-src 'self' data:; frame-ancestors 'none'"
)

_log = logging.getLogger(__name__)


class Projects:
    """An Evidently project for the served log, and for each of the logs that were checked last."""

    def __init__(self, workspace: Workspace, folder: Path) -> None:
        self._workspace, self.state = workspace, LocalState(str(folder))
        self._shown: dict[str, int] = {}

    def refresh(self) -> list[uuid.UUID]:
        """Writes what is new. Gives the projects, the served log's first and then the newest."""
        found = [(series, *series.checks.latest()) for series in every_series(self._workspace)]
        checked = [(series, number, check) for series, number, check in found if check]
        checked.sort(key=lambda each: (each[0].name == SERVED, each[2].when), reverse=True)
        for series, number, check in checked[:_SHOWN_SERIES]:
            if self._shown.get(series.name) != number:
                self._write(series, check)
                self._shown[series.name] = number
        return [_id(series.name) for series, _, _ in checked[:_SHOWN_SERIES]]

    def _write(self, series: Series, check: Check) -> None:
        project, windows = _id(series.name), list(islice(series.windows(check.windows), _SHOWN_WINDOWS))
        if series.name not in self._shown:
            self.state.location.makedirs(f"{project}/snapshots")
            self.state.write_project(ProjectModel(id=project, name=check.title))
        wanted = {_id(window.model_dump_json(exclude={"slices"})): window for window in windows}
        written = set(self.state.list_snapshots(project))
        for name in written - set(wanted):
            self.state.delete_snapshot(project, name)
        for name, window in wanted.items():
            if name not in written:
                self.state.write_snapshot(project, name, snapshot(window))
        self.state.write_dashboard(project, panels(series.verdict(check).result, windows))


def serve_dashboard(workspace: Workspace, port: int, announce: Callable[[str], None]) -> None:
    """Serves until it is interrupted. `announce` gets the address once requests can be sent."""
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        raise InputError(f"Cannot listen on port {port}: {error.strerror}. See --port.") from error
    with listener, workspace.scratch() as folder:
        projects, stopped = Projects(workspace, folder), threading.Event()
        if not (shown := projects.refresh()):
            raise InputError(
                f"{workspace} has no verdicts to show. Run `clicklift monitor` or `clicklift monitor LOG` "
                "first, or name another workspace with --workspace."
            )
        server = uvicorn.Server(uvicorn.Config(_application(projects.state), log_level="warning"))
        follower = threading.Thread(target=_follow, args=(projects, stopped))
        follower.start()
        try:
            announce(f"http://{_HOST}:{listener.getsockname()[1]}/projects/{shown[0]}")
            with redirect_stdout(sys.stderr):  # Evidently prints
                server.run([listener])
        finally:
            stopped.set()
            follower.join()


def _follow(projects: Projects, stopped: threading.Event) -> None:
    while not stopped.wait(_REFRESH_SECONDS):
        try:
            projects.refresh()
        except (ClickliftError, OSError):
            _log.exception("The newest verdicts could not be read")


def _application(state: LocalState) -> Starlette:
    async def guard(request: Request, call_next: RequestResponseEndpoint) -> Response:
        *_, project, name, action = ["", "", *request.url.path.rstrip("/").split("/")]
        if request.method != "GET" and (request.method, action) != ("POST", "data_series_batch"):
            return PlainTextResponse("The dashboard is read-only.", 403)
        if name == "css":  # Evidently's one style sheet
            sheets = (sheet.read_text() for sheet in Path(BASE_PATH, "static", "css").iterdir())
            return Response("".join(sheets) + STYLE, media_type="text/css")
        response = await call_next(request)
        if action == "download" and response.headers.get("content-disposition", "").endswith(".html"):
            # Evidently's own page would run a slice's name as a script.
            stored = state.read_snapshot(uuid.UUID(project), uuid.UUID(name))
            headers = {"content-disposition": response.headers["content-disposition"]}
            return HTMLResponse(to_html(stored.widgets, stored.tests_widgets), headers=headers)
        response.headers["content-security-policy"] = _POLICY
        return response

    config = LocalConfig(
        storage=LocalStorageComponent(path=state.path), telemetry=TelemetryComponent(enabled=False)
    )
    return Starlette(
        routes=[Mount("", create_app(config))],
        middleware=[
            Middleware(TrustedHostMiddleware, allowed_hosts=[_HOST, "localhost"]),
            Middleware(BaseHTTPMiddleware, dispatch=guard),
        ],
    )


def _id(name: str) -> uuid.UUID:
    """The same at every start, so that a link to a page lasts."""
    return uuid.uuid5(uuid.NAMESPACE_OID, name)
