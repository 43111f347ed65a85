"""Limits on request rate, body size and JSON depth, applied before routing."""

import re
import time
from itertools import accumulate

from starlette.types import Message, Receive

from tellwhy.core.errors import InvalidInputError, RateLimitError, TooLargeError
from tellwhy.core.settings import MEGABYTE

BURST_SECONDS = 10
_MAX_TRACKED_CLIENTS = 100_000
_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.DOTALL)
_NOT_BRACKET = bytes(set(range(256)) - set(b"[]{}"))
# PostgreSQL cannot store a NUL, and UTF-8 cannot encode a lone surrogate.
_ESCAPE = re.compile(rb"\\(?:ud[89ab]..\\ud[c-f]..|(u0000|ud[89a-f]..)|.)", re.IGNORECASE)


class RateLimiter:
    """The generic cell rate algorithm, which stores each client's theoretical arrival time."""

    def __init__(self) -> None:
        self._arrival_times: dict[str, float] = {}

    def record_request(self, client: str, per_second: float) -> None:
        now = time.monotonic()
        arrival_time = max(self._arrival_times.get(client, 0.0), now)
        if arrival_time - now > BURST_SECONDS:
            raise RateLimitError(
                f"The rate limit is {per_second:g} requests per second. Retry later."
            )
        if len(self._arrival_times) > _MAX_TRACKED_CLIENTS:
            self._arrival_times = {
                key: due for key, due in self._arrival_times.items() if due > now
            }
        self._arrival_times[client] = arrival_time + 1 / per_second


def limit_body_size(receive: Receive, content_length: bytes, max_mb: int) -> Receive:
    """Reject a body above `max_mb`: at once by `content_length`, or else while it is read."""
    remaining_bytes = max_mb * MEGABYTE
    too_large = TooLargeError(f"The body must be at most {max_mb} MB. Split the request.")
    if content_length.isdigit() and int(content_length) > remaining_bytes:
        raise too_large

    async def receive_within_limit() -> Message:
        nonlocal remaining_bytes
        message = await receive()
        remaining_bytes -= len(message.get("body", b""))
        if remaining_bytes < 0:
            raise too_large
        return message

    return receive_within_limit


async def validate_json_body(receive: Receive, max_depth: int) -> Receive:
    chunks = [await receive()]
    while chunks[-1].get("more_body"):
        chunks.append(await receive())
    body = b"".join(chunk.get("body", b"") for chunk in chunks)
    _check_json(body, max_depth)
    pending = [chunks[-1] | {"body": body}]  # type: ignore[operator]

    async def replay_body() -> Message:
        return pending.pop() if pending else await receive()

    return replay_body


def _check_json(body: bytes, max_depth: int) -> None:
    if b"\0" in body or (b"\\u" in body and any(_ESCAPE.findall(body))):
        raise InvalidInputError("The body contains a NUL or a lone surrogate. Send valid UTF-8.")
    if body.count(b"[") + body.count(b"{") > max_depth:
        brackets = _STRING.sub(b"", body).translate(None, _NOT_BRACKET)
        depths = accumulate(1 if bracket in b"[{" else -1 for bracket in brackets)
        if any(depth > max_depth for depth in depths):
            raise InvalidInputError(f"The body is nested more than {max_depth} levels deep.")
