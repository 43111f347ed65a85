"""A read-only client of Canvas's REST API, with pagination, throttling and retries."""

import logging
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import httpx
from pydantic import TypeAdapter, ValidationError

from tellwhy.integrations.connectors.source import SourceError

PAGE_SIZE = 100
MAX_ATTEMPTS = 6
FIRST_BACKOFF_SECONDS = 1.0
MAX_DELAY_SECONDS = 60.0
TIMEOUT = httpx.Timeout(120, connect=10)
# By default a token's quota is 600 and refills at 10 a second. A running request reserves 50.
MIN_REMAINING_QUOTA = 200
QUOTA_PER_SECOND = 10
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")

Parameters = Mapping[str, Any]

# At INFO, httpx logs each URL, and some have a student's id.
logging.getLogger("httpx").setLevel(logging.WARNING)


class ResourceError(SourceError):
    """The token is valid, but one resource is forbidden or absent."""


class CanvasClient:
    """Sends the token only to the site's own origin. It may be shared by threads."""

    def __init__(self, http: httpx.Client, site: httpx.URL) -> None:
        self._http, self.site = http, site

    def get_object[Result](
        self, result_type: type[Result], path: str, parameters: Parameters | None = None
    ) -> Result:
        return _parse_response(result_type, self._send_request(self._build_url(path, parameters)))

    def list_items[Item](
        self, item_type: type[Item], path: str, parameters: Parameters | None = None
    ) -> list[Item]:
        """Return the items of every page."""
        url = self._build_url(path, {**(parameters or {}), "per_page": PAGE_SIZE})
        items: list[Item] = []
        requested_urls = set()
        while url not in requested_urls:
            requested_urls.add(url)
            response = self._send_request(url)
            items += _parse_response(list[item_type], response)  # type: ignore[valid-type]
            if "next" not in response.links:
                return items
            url = self._resolve_link(url, response.links["next"]["url"])
        raise SourceError(f"The `Link` header of {_describe_request(url)} repeats a page.")

    def _build_url(self, path: str, parameters: Parameters | None) -> httpx.URL:
        return self.site.copy_with(path=f"/api/v1/{path}", params=parameters or None)

    def _resolve_link(self, url: httpx.URL, link: str) -> httpx.URL:
        try:
            next_url = url.join(link)
        except httpx.InvalidURL:
            raise SourceError(
                f"The `Link` header of {_describe_request(url)} is invalid."
            ) from None
        if (next_url.scheme, next_url.netloc) != (self.site.scheme, self.site.netloc):
            raise SourceError(
                f"The next page of {_describe_request(url)} is at {_format_origin(next_url)}, and"
                f" the token is sent only to {self.site}. Set `url` to the site's own address."
            )
        return next_url

    def _send_request(self, url: httpx.URL) -> httpx.Response:
        for attempt in range(MAX_ATTEMPTS):
            delay = FIRST_BACKOFF_SECONDS * 2**attempt
            try:
                response = self._http.get(url)
            except httpx.RequestError as error:
                failure = type(error).__name__
            else:
                if not _is_transient(response):
                    _check_status(response)
                    quota = _read_number(response, "X-Rate-Limit-Remaining", MIN_REMAINING_QUOTA)
                    _wait_seconds((MIN_REMAINING_QUOTA - quota) / QUOTA_PER_SECOND)
                    return response
                failure = f"status {response.status_code}"
                delay = _read_number(response, "Retry-After", delay)
            if attempt + 1 < MAX_ATTEMPTS:
                _wait_seconds(delay)
        raise SourceError(
            f"{_describe_request(url)} at {self.site} failed {MAX_ATTEMPTS} times, last with"
            f" {failure}. Check `url`, the network and Canvas's status."
        )


@contextmanager
def open_client(url: str, token: str | None) -> Iterator[CanvasClient]:
    site = _parse_site(url)
    if not re.fullmatch(r"[!-~]+", token or ""):
        raise SourceError("`token` must be a Canvas admin's access token, without spaces.")
    headers = {
        "Authorization": f"Bearer {token}",
        "Accept": "application/json+canvas-string-ids",
        "User-Agent": "tellwhy",
    }
    # A proxy would see the token of a plain HTTP request.
    with httpx.Client(
        headers=headers, timeout=TIMEOUT, follow_redirects=False, trust_env=site.scheme == "https"
    ) as http:
        yield CanvasClient(http, site)


def _parse_site(url: str) -> httpx.URL:
    error = SourceError(
        "`url` must be the Canvas site's HTTPS address, without a path or credentials, such as"
        " https://school.instructure.com."
    )
    try:
        site = httpx.URL(url)
    except httpx.InvalidURL:
        raise error from None
    is_secure = site.scheme == "https" or (site.scheme == "http" and site.host in _LOOPBACK_HOSTS)
    has_path = site.path.rstrip("/") not in ("", "/api/v1")
    if not (is_secure and site.host) or site.userinfo or site.query or has_path:
        raise error
    return httpx.URL(_format_origin(site))


def _is_transient(response: httpx.Response) -> bool:
    # Older versions throttle with status 403.
    is_throttled = response.status_code == 403 and "Rate Limit Exceeded" in response.text
    return is_throttled or response.status_code in (408, 429) or response.is_server_error


def _check_status(response: httpx.Response) -> None:
    status, request = response.status_code, _describe_request(response.url)
    if status == 401 and "WWW-Authenticate" in response.headers:
        raise SourceError("Canvas rejected `token` as invalid or expired. Save a new one.")
    if status in (401, 403):
        raise ResourceError(f"Canvas forbids {request}. Check the permissions of the token's user.")
    if status == 404:
        raise ResourceError(f"Canvas returned status 404 for {request}.")
    if response.is_redirect:
        raise SourceError(
            f"Canvas redirects {request}, and the token is never sent after a redirect. Set `url`"
            " to the site's own address."
        )
    if status != 200:
        raise SourceError(f"Canvas returned status {status} for {request}.")


@cache
def _get_adapter(result_type: Any) -> TypeAdapter[Any]:
    return TypeAdapter(result_type)


def _parse_response[Result](result_type: type[Result], response: httpx.Response) -> Result:
    try:
        result: Result = _get_adapter(result_type).validate_json(response.content)  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors()[0]
        # The other parts of a location may be user ids.
        fields = [part for part in first["loc"] if isinstance(part, str) and part.isidentifier()]
        raise SourceError(
            f"The response to {_describe_request(response.url)} is not in Canvas's format"
            f" ({' '.join([*fields, first['type']])}). Check `url`."
        ) from None
    return result


def _read_number(response: httpx.Response, header: str, default: float) -> float:
    value = response.headers.get(header, "")
    return float(value) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", value) else default


def _wait_seconds(seconds: float) -> None:
    if seconds > 0:
        time.sleep(min(seconds, MAX_DELAY_SECONDS))


def _describe_request(url: httpx.URL) -> str:
    """Return the method and path, without a user's id."""
    return "GET " + re.sub(r"/users/[^/]+", "/users/ID", url.path)[:200]


def _format_origin(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"
