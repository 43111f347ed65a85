"""Storage of immutable files, on disk or in S3. Paths consist of random ids, never user input."""

import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, TYPE_CHECKING

import obstore
from obstore.store import LocalStore, from_url

from tellwhy.core.clock import get_offset_seconds
from tellwhy.core.errors import InvalidInputError
from tellwhy.core.settings import Settings

if TYPE_CHECKING:
    import polars as pl


def generate_id() -> str:
    return secrets.token_hex(12)


def create_storage_prefix(parent: str) -> str:
    """Return a new prefix. Cleanup deletes its files unless a `StoragePrefix` column holds it."""
    return f"{parent}/{generate_id()}"


def get_storage_prefix(path: str) -> str:
    """Return the prefix, as `create_storage_prefix` built it, of the stored file `path`."""
    return "/".join(path.split("/")[:2])


def _check_s3_endpoint() -> None:
    """Reject an HTTP endpoint now: obstore fails only at the first request, with no cause."""
    variables = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
    variable = next(filter(os.getenv, variables), None)
    allows_http = os.getenv("AWS_ALLOW_HTTP", "").lower() in ("1", "true", "on", "yes", "y")
    if variable and os.environ[variable].lower().startswith("http://") and not allows_http:
        raise InvalidInputError(
            f"{variable} is an http:// URL, which the S3 client rejects. Use https://, or set "
            "AWS_ALLOW_HTTP=true to send student data unencrypted."
        )


class Storage:
    def __init__(self, settings: Settings) -> None:
        self.remote_url = settings.storage_url
        if self.remote_url:
            _check_s3_endpoint()
        self.root = settings.data / "files"
        self.store = (
            from_url(self.remote_url) if self.remote_url else LocalStore(self.root, mkdir=True)
        )

    def get_url(self, path: str) -> str:
        return f"{self.remote_url.rstrip('/')}/{path}" if self.remote_url else str(self.root / path)

    def write(self, path: str, content: bytes | IO[bytes] | Path) -> None:
        """Write `path` atomically. It is durable on return, so a row may then reference it."""
        obstore.put(self.store, path, content)
        if not self.remote_url and os.name == "posix":
            for target in (self.root / path, (self.root / path).parent):
                descriptor = os.open(target, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    def read(self, path: str) -> bytes:
        return obstore.get(self.store, path).bytes().to_bytes()

    def write_table(self, path: str, frame: pl.DataFrame) -> None:
        buffer = BytesIO()
        frame.write_parquet(buffer)
        self.write(path, buffer.getvalue())

    def scan_table(self, paths: str | Sequence[str]) -> pl.LazyFrame:
        """Return a lazy frame over Parquet files that share one schema."""
        import polars as pl

        names = [paths] if isinstance(paths, str) else paths
        return pl.scan_parquet([self.get_url(name) for name in names], glob=False)

    @contextmanager
    def open_directory(self, prefix: str) -> Iterator[Path]:
        """Yield a local directory with the files under `prefix`, for reading only."""
        if not self.remote_url:
            yield self.root / prefix
            return
        with TemporaryDirectory() as temp_directory:
            for path in self.list_files(prefix):
                copy = Path(temp_directory, path.removeprefix(f"{prefix}/"))
                copy.parent.mkdir(parents=True, exist_ok=True)
                with copy.open("wb") as file:
                    file.writelines(obstore.get(self.store, path))
            yield Path(temp_directory)

    def list_files(self, prefix: str | None = None) -> dict[str, datetime]:
        """Map each path under `prefix` to its modification time on the application clock."""
        entries = obstore.list(self.store, prefix).collect()
        offset = timedelta(seconds=get_offset_seconds())
        return {entry["path"]: entry["last_modified"] + offset for entry in entries}

    def delete(self, prefix: str) -> None:
        if self.remote_url:
            obstore.delete(self.store, list(self.list_files(prefix)))
        else:
            shutil.rmtree(self.root / prefix, ignore_errors=True)
