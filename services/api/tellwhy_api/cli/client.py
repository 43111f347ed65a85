"""The command line's API client, and discovery of the local server."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

import typer

from tellwhy.core.errors import TellwhyError, UnavailableError
from tellwhy_api.cli.output import show_progress

if TYPE_CHECKING:
    import httpx

ADMIN_KEY_FILE = "admin.key"
SERVER_FILE = "server.json"


@contextmanager
def register_server(url: str, data_directory: Path) -> Iterator[None]:
    """Write `SERVER_FILE` to `data_directory` and to the user's configuration directory.

    Previous contents are restored on exit, since the server that wrote them may still be running.
    """
    with ExitStack() as cleanup:
        for file in (data_directory / SERVER_FILE, Path(typer.get_app_dir("tellwhy"), SERVER_FILE)):
            with suppress(OSError):  # a service account may have no home
                file.parent.mkdir(parents=True, exist_ok=True)
                if file.exists():
                    cleanup.callback(file.write_text, file.read_text())
                file.write_text(json.dumps({"url": url, "data": str(data_directory)}))
        yield


def iter_registered_servers() -> Iterator[dict[str, str]]:
    """Yield the `url` and `data` directory of each registered local server, by precedence."""
    data_directory = os.getenv("TELLWHY_DATA")
    defaults = [typer.get_app_dir("tellwhy"), "tellwhy-data"]
    for directory in [data_directory] if data_directory else defaults:
        with suppress(OSError):
            yield json.loads(Path(directory, SERVER_FILE).read_text())


def locate_server() -> tuple[str, str]:
    """Return the URL and key from the environment, or else those of the local server."""
    url = os.getenv("TELLWHY_URL")
    key = os.getenv("TELLWHY_KEY") or os.getenv("TELLWHY_ADMIN_KEY")
    if url and key:
        return url, key
    for server in iter_registered_servers():
        # Never send the local admin key to another server.
        if url is None or url.rstrip("/") == server["url"]:
            with suppress(OSError):
                key = key or Path(server["data"], ADMIN_KEY_FILE).read_text().strip()
                return server["url"], key
    raise UnavailableError(
        "No server and key were found. Run `tellwhy serve`, or set TELLWHY_URL and TELLWHY_KEY."
    )


def build_url_path(template: str, *ids: str) -> str:
    """Fill each `{}` of `template` with one of `ids`, percent-encoded as a single segment."""
    return template.format(*(quote(id, safe="") for id in ids))


class ApiError(TellwhyError):
    def __init__(self, detail: str, status: int) -> None:
        super().__init__(detail)
        self.status = status


class Client:
    """Methods return the response's JSON, and raise `ApiError` for an error status."""

    def __init__(self, url: str, key: str | None) -> None:
        import httpx

        self.url, self.key = url.rstrip("/"), key
        secure = self.url.startswith("https:")
        self.http = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(600, connect=10),
            # Loading certificates takes longer than most commands, and plain HTTP needs none.
            verify=secure,
            trust_env=secure,
        )

    @classmethod
    def from_environment(cls) -> Self:
        return cls(*locate_server())

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        import httpx

        try:
            response = self.http.request(method, path, **options)
        except httpx.TransportError as error:
            raise UnavailableError(
                f"{self.url} is unreachable ({error}). Is `tellwhy serve` running?"
            ) from None
        if response.is_error:
            is_problem = "problem+json" in response.headers.get("content-type", "")
            detail = response.json()["detail"] if is_problem else response.reason_phrase
            raise ApiError(detail, response.status_code)
        return response

    def get(self, path: str, **params: Any) -> Any:
        return self.request("GET", path, params=drop_unset_options(params) or None).json()

    def post(self, path: str, body: Any = None, **options: Any) -> Any:
        response = self.request("POST", path, json=body, **options)
        return response.json() if response.content else None

    def delete(self, path: str) -> None:
        self.request("DELETE", path)

    def get_items(self, path: str, **params: Any) -> list[Any]:
        """Return the items of all pages."""
        page = self.get(path, limit=10_000, **params)
        items = page["items"]
        while page["next"]:
            page = self.get(page["next"])
            items += page["items"]
        return items

    def download(self, path: str, file: Path, **params: Any) -> None:
        """Save a table or chart in the format given by the extension of `file`."""
        params = drop_unset_options({"format": file.suffix.removeprefix(".").lower()} | params)
        file.write_bytes(self.request("GET", path, params=params).content)

    def wait_for_job(self, job: dict[str, Any], label: str = "") -> Any:
        """Poll `job` with a progress bar, and return its result. Ctrl-C cancels it."""
        job_path, delay = build_url_path("/v1/jobs/{}", job["id"]), 0.02
        try:
            with show_progress(label) as update:
                while job["state"] in ("queued", "running"):
                    update(job["stage"], job["progress"])
                    time.sleep(delay := min(delay * 1.3, 0.2))
                    job = self.get(job_path)
        except KeyboardInterrupt:
            self.post(f"{job_path}/cancel")
            raise
        if job["state"] != "succeeded":
            raise ApiError(job["error"] or "The job was cancelled.", 422)
        return job["result"]


def drop_unset_options(values: dict[str, Any]) -> dict[str, Any]:
    """Return `values` without None and empty lists, so that the server's defaults apply."""
    return {name: value for name, value in values.items() if value is not None and value != []}
