"""Conditional responses, so that a polling client downloads only changes."""

from hashlib import sha1
from typing import Any

from fastapi import Request, Response
from pydantic_core import to_json

NOT_MODIFIED: dict[int | str, dict[str, Any]] = {
    304: {"description": "The `ETag` matches `If-None-Match`"}
}


def build_etag_response(request: Request, content: Any) -> Response:
    """Return `content` (a response, JSON bytes or a serialisable value) with an ETag, or a 304."""
    response = content
    if not isinstance(content, Response):
        body = content if isinstance(content, bytes) else to_json(content)
        response = Response(body, media_type="application/json")
    tag = f'"{sha1(response.body, usedforsecurity=False).hexdigest()}"'
    cached_tags = request.headers.get("if-none-match", "")
    if tag in cached_tags or cached_tags == "*":
        response = Response(status_code=304)
    response.raw_headers.append((b"etag", tag.encode()))
    return response
