"""The OpenAPI document. The request types depend on the champion's config, so it is made on demand."""

from typing import Any

from pydantic import TypeAdapter

from clicklift.serving.feedback import FEEDBACK, FeedbackReply
from clicklift.serving.replies import PredictReply, RankReply
from clicklift.serving.snapshot import Snapshot

_REFUSALS = {
    "401": {"description": "The token is missing or wrong"},
    "413": {"description": "The body is too large"},
    "422": {"description": "A field is wrong, and `error` names it"},
}


def openapi(snapshot: Snapshot) -> dict[str, Any]:
    endpoints: dict[str, tuple[str, TypeAdapter[Any], TypeAdapter[Any]]] = {
        "/predict": ("The CTR of each given ad", snapshot.requests.predict, TypeAdapter(PredictReply)),
        "/rank": ("The catalogue's best ads", snapshot.requests.rank, TypeAdapter(RankReply)),
        "/feedback": ("Stores impressions and clicks", FEEDBACK, TypeAdapter(FeedbackReply)),
    }
    schemas, definitions = TypeAdapter.json_schemas(
        [
            ((path, i), "validation", kind)
            for path, (_, *kinds) in endpoints.items()
            for i, kind in enumerate(kinds)
        ],
        ref_template="#/components/schemas/{model}",
    )

    def content(path: str, i: int) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": schemas[(path, i), "validation"]}}}

    def operation(path: str, summary: str) -> dict[str, Any]:
        responses = {"200": {"description": summary, **content(path, 1)}, **_REFUSALS}
        return {
            "summary": summary,
            "requestBody": {"required": True, **content(path, 0)},
            "responses": responses,
        }

    return {
        "openapi": "3.1.0",
        "info": {"title": "clicklift", "version": str(snapshot.version)},
        "paths": {path: {"post": operation(path, summary)} for path, (summary, *_) in endpoints.items()},
        "components": {
            "schemas": definitions["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}, {}],
    }
