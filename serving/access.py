"""Who may call the service, and how much they may send."""

import hmac
import ipaddress
import os
from functools import lru_cache

from starlette.exceptions import HTTPException
from starlette.requests import Request

from clicklift.serving.requests import MAX_BODY_BYTES

TOKEN = "CLICKLIFT_API_TOKEN"


@lru_cache
def is_loopback(host: str) -> bool:
    return ipaddress.ip_address(host).is_loopback


def bearer() -> dict[str, str]:
    """The header for calling a server that was started in this environment."""
    return {"Authorization": f"Bearer {os.environ[TOKEN]}"} if os.environ.get(TOKEN) else {}


def authorize(request: Request, token: str) -> None:
    if token:
        given = request.headers.get("authorization", "")
        if not hmac.compare_digest(given.encode("latin-1"), f"Bearer {token}".encode()):
            raise HTTPException(401, "send the header 'Authorization: Bearer <token>'")
    elif not is_loopback(request.scope["server"][0]):  # `bentoml serve` listens everywhere by default
        raise HTTPException(403, f"set {TOKEN} on the server to answer beyond loopback")
    elif "origin" in request.headers:  # any page that is open in a browser here can post to loopback
        raise HTTPException(403, f"set {TOKEN} on the server to answer web pages")


async def read_body(request: Request) -> bytearray:
    body = bytearray()
    if int(request.headers.get("content-length", 0)) <= MAX_BODY_BYTES:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                break
        else:
            return body
    raise HTTPException(413, f"the body is larger than {MAX_BODY_BYTES >> 20} MiB")
