"""Middleware for authentication, limits, security headers, metrics and request logging."""

import base64
import binascii
import logging
import os
import time
from urllib.parse import unquote

from fastapi import Request
from prometheus_client import Histogram
from starlette.convertors import StringConvertor, register_url_convertor
from starlette.requests import ClientDisconnect, cookie_parser
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tellwhy.access import keys
from tellwhy.core.database.async_access import AsyncDatabase
from tellwhy.core.error_classification import classify_error
from tellwhy.core.errors import InvalidInputError, TellwhyError, UnauthorizedError
from tellwhy.core.settings import Settings
from tellwhy.studies.orm import TOKEN_BY_DIGEST
from tellwhy_api.web import limits
from tellwhy_api.web.problems import build_problem_response

SESSION_COOKIE = "tellwhy_session"
CONTENT_SECURITY_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:"
)
_JSON_HEADERS = {b"x-content-type-options": b"nosniff", b"cache-control": b"no-store"}
_DOCUMENT_HEADERS = _JSON_HEADERS | {
    b"referrer-policy": b"same-origin",
    b"content-security-policy": f"{CONTENT_SECURITY_POLICY}; frame-ancestors 'none'".encode(),
}
_UPLOAD_ROLES = ("admin", "researcher", "integration")
_MAX_ANONYMOUS_BODY_MB = 1
REQUEST_SECONDS = Histogram(
    "tellwhy_request_seconds", "Request duration", ["method", "route", "status"]
)
log = logging.getLogger(__name__)


class _SegmentConvertor(StringConvertor):
    """Restores an id's slashes, which are sent as %2F and routed as NUL, which no id contains."""

    def convert(self, value: str) -> str:
        return value.replace("\0", "/")


register_url_convertor("str", _SegmentConvertor())


def extract_secret(headers: dict[bytes, bytes], method: str) -> str | None:
    scheme, _, value = headers.get(b"authorization", b"").decode("latin-1").partition(" ")
    if scheme.lower() == "bearer":
        return value.strip()
    if scheme.lower() == "basic":
        try:
            user, _, password = base64.b64decode(value).decode("latin-1").partition(":")
        except binascii.Error, ValueError:
            return None
        return password or user
    # CSRF protection: a cross-site form can send the cookie, but not this header.
    if b"cookie" in headers and (method in ("GET", "HEAD") or b"x-requested-with" in headers):
        return cookie_parser(headers[b"cookie"].decode("latin-1")).get(SESSION_COOKIE)
    return None


class RequestMiddleware:
    def __init__(self, app: ASGIApp, settings: Settings, async_db: AsyncDatabase) -> None:
        self.app, self.settings, self.async_db = app, settings, async_db
        self.rate_limiter = limits.RateLimiter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, request_id, status = time.perf_counter(), os.urandom(8).hex(), 0

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], dict(message["headers"])
                is_json = headers.get(b"content-type") == b"application/json"
                safe = _JSON_HEADERS if is_json else _DOCUMENT_HEADERS
                defaults = [pair for pair in safe.items() if pair[0] not in headers]
                id_header = (b"x-request-id", request_id.encode())
                message["headers"] = [*message["headers"], *defaults, id_header]
            await send(message)

        scope["caller"] = None
        try:
            await self.app(scope, await self._admit_request(scope, receive), send_with_headers)
        except ClientDisconnect:
            return None
        except Exception as error:
            if not isinstance(error, TellwhyError):
                log.exception("request failed", extra={"request_id": request_id})
            if not status:
                response = build_problem_response(
                    Request(scope), *_describe_error(error, request_id)
                )
                await response(scope, receive, send_with_headers)

        seconds = time.perf_counter() - started
        # Use the route's template, since the path can contain a student id.
        method, route = scope["method"], getattr(scope.get("route"), "path", "other")
        REQUEST_SECONDS.labels(method, route, status).observe(seconds)
        if log.isEnabledFor(logging.INFO):
            fields = {"method": method, "route": route, "status": status, "request_id": request_id}
            log.info("request", extra=fields | {"seconds": round(seconds, 4)})
        return None

    async def _admit_request(self, scope: Scope, receive: Receive) -> Receive:
        settings, headers, path = self.settings, dict(scope["headers"]), scope["raw_path"]
        if b"%00" in path or b"%00" in scope["query_string"]:
            raise InvalidInputError("The URL contains a NUL character. Remove it.")
        if b"%2F" in path or b"%2f" in path:
            segments = path.decode("latin-1").split("/")
            scope["path"] = "/".join(unquote(part).replace("/", "\0") for part in segments)

        secret = scope["secret"] = extract_secret(headers, scope["method"])
        caller = scope["caller"] = (
            await keys.authenticate_secret(self.async_db, secret) if secret else None
        )
        if caller and caller.kind == "key":
            self.rate_limiter.record_request(caller.key_id, settings.key_requests_per_second)
        elif (
            scope["method"] != "GET"
            or path.startswith(b"/v1/")
            or (secret and not caller and not path.startswith(b"/static/"))
        ):
            client = caller.key_id if caller else await self._identify_client(scope, secret)
            self.rate_limiter.record_request(client, settings.person_requests_per_second)

        if b"content-length" not in headers and b"transfer-encoding" not in headers:
            return receive
        length = headers.get(b"content-length", b"")
        media_type = headers.get(b"content-type", b"")
        if media_type.lower().startswith(b"multipart/"):
            if caller is None:
                raise UnauthorizedError("An upload needs a key. Send `Authorization: Bearer KEY`.")
            max_mb = (
                settings.max_upload_mb if caller.role in _UPLOAD_ROLES else _MAX_ANONYMOUS_BODY_MB
            )
            return limits.limit_body_size(receive, length, max_mb)
        receive = limits.limit_body_size(
            receive, length, settings.max_json_mb if caller else _MAX_ANONYMOUS_BODY_MB
        )
        return await limits.validate_json_body(receive, settings.max_json_depth)

    async def _identify_client(self, scope: Scope, secret: str | None) -> str:
        """Return the rate limit key: a valid participant token's digest, or else the IP address."""
        if secret and (
            row := await self.async_db.fetch_first(TOKEN_BY_DIGEST, digest=keys.hash_secret(secret))
        ):
            return row[0]
        return (scope["client"] or ("",))[0]


def _describe_error(error: Exception, request_id: str) -> tuple[int, str]:
    if classified := classify_error(error):
        return classified.status, str(classified)
    return 500, f"Internal server error. Search the server's log for request_id {request_id}."
