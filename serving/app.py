"""The endpoints, as an ASGI app that BentoML mounts."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from clicklift.errors import InputError
from clicklift.feedback.served import Unavailable
from clicklift.serving import metrics
from clicklift.serving.access import TOKEN, authorize, read_body
from clicklift.serving.feedback import FEEDBACK, FeedbackReply
from clicklift.serving.openapi import openapi
from clicklift.serving.replies import PredictReply, RankReply, Reply
from clicklift.settings import describe_problems

if TYPE_CHECKING:
    from clicklift.serving.live import Live

_SMALL_BODY_BYTES = 256 << 10

_Parsed = TypeVar("_Parsed")
_Reply = TypeVar("_Reply", bound=Reply)
_Handler = Callable[["Live", bytearray, metrics.Stopwatch], Awaitable[Any]]


def create_app(current: Callable[[], "Live"]) -> Starlette:
    token = os.environ.get(TOKEN, "")

    def posted(path: str, handler: _Handler) -> Route:
        async def endpoint(request: Request) -> Response:
            watch, status = metrics.Stopwatch(path), 500
            try:
                authorize(request, token)
                content, status = await handler(current(), await read_body(request), watch), 200
            except HTTPException as error:
                content, status = {"error": error.detail}, error.status_code
            except InputError as error:
                content, status = {"error": str(error)}, 422
            finally:
                watch.stop(status)
            return _json(content, status)

        return Route(path, endpoint, methods=["POST"])

    async def describe(request: Request) -> Response:
        authorize(request, token)
        return _json(openapi(current().snapshot))

    async def measure(request: Request) -> Response:
        authorize(request, token)
        text = await run_in_threadpool(metrics.exposition, current().workspace)
        return Response(text, media_type="text/plain; version=0.0.4")

    return Starlette(
        routes=[
            posted("/rank", _rank),
            posted("/predict", _predict),
            posted("/feedback", _feedback),
            Route("/metrics", measure),
            # BentoML's own page at / loads a tag manager from outside, so it is covered.
            *(Route(path, describe) for path in ("/", "/openapi.json")),
        ]
    )


async def _predict(live: "Live", body: bytearray, watch: metrics.Stopwatch) -> PredictReply:
    snapshot = live.snapshot
    request = await _parse(snapshot.requests.predict, body, watch)
    return await _scored(
        lambda: snapshot.predict(request, watch.lap, live.served.record),
        is_slow=bool(len(body) > _SMALL_BODY_BYTES or snapshot.bundle.first_stack),
    )


async def _rank(live: "Live", body: bytearray, watch: metrics.Stopwatch) -> RankReply:
    snapshot = live.snapshot
    request = await _parse(snapshot.requests.rank, body, watch)
    reply = await _scored(
        lambda: snapshot.rank(request, watch.lap, live.served.record),
        is_slow=bool(request.get("explain") or len(body) > _SMALL_BODY_BYTES or snapshot.bundle.first_stack),
    )
    if not reply["ads"]:
        metrics.EMPTY.inc()
    return reply


async def _feedback(live: "Live", body: bytearray, watch: metrics.Stopwatch) -> FeedbackReply:
    events = (await _parse(FEEDBACK, body, watch))["events"]
    try:
        return {"accepted": await asyncio.wrap_future(live.served.acknowledge(events))}
    except Unavailable as error:
        raise HTTPException(503, str(error)) from error


async def _scored(answer: Callable[[], _Reply], is_slow: bool) -> _Reply:
    """A thread would add a tenth to a quick answer, but a slow one must not hold up all others."""
    reply = await run_in_threadpool(answer) if is_slow else answer()
    if reply["degraded"]:
        metrics.DEGRADED.inc()
    return reply


async def _parse(kind: TypeAdapter[_Parsed], body: bytearray, watch: metrics.Stopwatch) -> _Parsed:
    try:
        if len(body) > _SMALL_BODY_BYTES:
            return await run_in_threadpool(kind.validate_json, body)
        return kind.validate_json(body)
    except ValidationError as error:
        raise InputError(describe_problems(error)) from error
    finally:
        watch.lap("parse")


def _json(content: Any, status: int = 200) -> Response:
    return Response(to_json(content), status, media_type="application/json")
