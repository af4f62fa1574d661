"""The endpoints, as an ASGI app that BentoML mounts."""

import hmac
import ipaddress
import os
from collections.abc import Callable
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from clicklift.serving.requests import MAX_BODY_BYTES, Values
from clicklift.serving.snapshot import PredictReply, Snapshot
from clicklift.settings import describe_problems

TOKEN = "CLICKLIFT_API_TOKEN"


def create_app(current: Callable[[], Snapshot]) -> Starlette:
    token = os.environ.get(TOKEN, "")

    async def predict(request: Request) -> Response:
        body, snapshot = await _body(request, token), current()
        return _json(snapshot.predict(_parse(snapshot.requests.predict, body)))

    async def describe(request: Request) -> Response:
        _authorize(request, token)
        return _json(_openapi(current()))

    # BentoML's own page at / loads a tag manager from outside, so it is covered.
    described = [Route(path, describe) for path in ("/", "/openapi.json", "/docs.json")]
    return Starlette(
        routes=[Route("/predict", predict, methods=["POST"]), *described],
        exception_handlers={HTTPException: _refusal},
    )


def is_loopback(host: str) -> bool:
    return ipaddress.ip_address(host).is_loopback


def _authorize(request: Request, token: str) -> None:
    if token:
        given = request.headers.get("authorization", "")
        if not hmac.compare_digest(given.encode("latin-1"), f"Bearer {token}".encode()):
            raise HTTPException(401, "send the header 'Authorization: Bearer <token>'")
    elif not is_loopback(request.scope["server"][0]):  # `bentoml serve` listens everywhere by default
        raise HTTPException(403, f"set {TOKEN} on the server to answer beyond loopback")


async def _body(request: Request, token: str) -> bytearray:
    _authorize(request, token)
    body = bytearray()
    if int(request.headers.get("content-length", 0)) <= MAX_BODY_BYTES:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                break
        else:
            return body
    raise HTTPException(413, f"the body is larger than {MAX_BODY_BYTES >> 20} MiB")


def _parse(kind: TypeAdapter[Values], body: bytearray) -> Values:
    try:
        return kind.validate_json(body)
    except ValidationError as error:
        raise HTTPException(422, describe_problems(error)) from error


def _json(content: Any, status: int = 200) -> Response:
    return Response(to_json(content), status, media_type="application/json")


async def _refusal(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return _json({"error": error.detail}, error.status_code)


def _openapi(snapshot: Snapshot) -> dict[str, Any]:
    """The request types depend on the champion's config, so the document is made on demand."""
    endpoints = {"/predict": (snapshot.requests.predict, TypeAdapter(PredictReply))}
    schemas, definitions = TypeAdapter.json_schemas(
        [
            ((path, i), "validation", kind)
            for path, kinds in endpoints.items()
            for i, kind in enumerate(kinds)
        ],
        ref_template="#/components/schemas/{model}",
    )

    def content(path: str, i: int) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": schemas[(path, i), "validation"]}}}

    refusals = {"413": {"description": "The body is too large"}, "422": {"description": "A field is wrong"}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "clicklift", "version": str(snapshot.version)},
        "paths": {
            path: {
                "post": {
                    "requestBody": {"required": True, **content(path, 0)},
                    "responses": {"200": {"description": "The scored ads", **content(path, 1)}, **refusals},
                }
            }
            for path in endpoints
        },
        "components": {"schemas": definitions["$defs"]},
    }
