"""The BentoML service. It serves the champion of the workspace that `CLICKLIFT_WORKSPACE` names."""

import os

from clicklift import DEFAULT_WORKSPACE, WORKSPACE_VARIABLE  # first: it switches BentoML's telemetry off

# isort: split
import bentoml

from clicklift.serving.app import create_app
from clicklift.serving.hardware import require_gpu_if_asked
from clicklift.storage import Workspace


@bentoml.asgi_app(create_app(lambda: bentoml.get_current_service().live))
@bentoml.service(
    name="clicklift",
    workers=int(os.environ.get("CLICKLIFT_WORKERS", 1)),
    # The timeout's middleware holds each request's memory until it passes, which lengthens the tail.
    traffic={"timeout": 10},
    # Each of these middlewares would cost as much as a stage of /rank.
    metrics={"enabled": False},
    tracing={"excluded_urls": "/rank,/predict,/feedback"},
    logging={"access": {"enabled": False}},
)
class Clicklift:
    def __init__(self) -> None:
        require_gpu_if_asked()
        from clicklift.serving.live import Live  # the supervisor has no need of Feast

        self.live = Live(Workspace(os.environ.get(WORKSPACE_VARIABLE, DEFAULT_WORKSPACE)))

    @bentoml.on_shutdown
    def stop(self) -> None:
        self.live.stop()
