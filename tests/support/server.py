"""A `tellwhy serve` process, and an API client for it."""

import os
import secrets
import subprocess
import sys
from contextlib import ExitStack, contextmanager

from tellwhy.core.clock import OFFSET_FILE_VARIABLE
from tellwhy.core.context import AppContext
from tellwhy.core.settings import Settings
from tellwhy_api.cli.client import Client
from tests.support import processes

TELLWHY = [sys.executable, "-m", "tellwhy_api"]


class ApiClient(Client):
    """The command line's client. `http` is its httpx client, for status codes and headers."""

    def with_key(self, key):
        return ApiClient(self.url, key)

    def with_role(self, role, dataset, **scope):
        body = {"name": make_unique_name(role), "role": role, "dataset": dataset, **scope}
        return self.with_key(self.post("/v1/keys", body)["key"])

    def create_dataset(self):
        return self.post("/v1/datasets", {"name": make_unique_name("dataset")})["name"]

    def run_job(self, path, body=None, **options):
        """Start a job, and return its result."""
        return self.wait_for_job(self.post(path, body, **options))

    def upload_tables(self, dataset, tables):
        """Import canonical tables, given as frames by name."""
        files = [("files", (f"{name}.csv", frame.write_csv())) for name, frame in tables.items()]
        return self.run_job(f"/v1/datasets/{dataset}/imports", files=files)


def make_unique_name(prefix):
    return f"{prefix}-{secrets.token_hex(4)}"


class Server(processes.ManagedProcess):
    def __init__(self, directory, clock_offset_file=None, **settings):
        port = processes.find_free_port()
        self.url, self.data = f"http://127.0.0.1:{port}", directory / "data"
        self.settings = {
            "data": self.data,
            "port": port,
            "admin_key": secrets.token_hex(),
            **settings,
        }
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("TELLWHY_")}
        if offset_file := clock_offset_file or os.getenv(OFFSET_FILE_VARIABLE):
            self.environment[OFFSET_FILE_VARIABLE] = str(offset_file)
        self.environment["XDG_CONFIG_HOME"] = str(directory / "config")
        self.environment |= {f"TELLWHY_{k.upper()}": str(v) for k, v in self.settings.items()}
        self.api = ApiClient(self.url, self.settings["admin_key"])
        super().__init__([*TELLWHY, "serve"], self._is_ready, env=self.environment)

    def _is_ready(self):
        return processes.is_listening(self.settings["port"]) and self.api.get("/health/ready")

    def run_cli(self, *arguments, check=True):
        """Run a command against this server."""
        result = self.run_process(list(map(str, arguments)))
        assert not check or result.returncode == 0, result.stderr
        return result

    def run_process(self, arguments):
        return subprocess.run(
            [*TELLWHY, *arguments], env=self.environment, input="", capture_output=True, text=True
        )

    def create_context(self):
        """Return a context for direct access to this server's database and storage."""
        return AppContext(Settings(**self.settings))


@contextmanager
def run_server(directory, backend="sqlite", **settings):
    with ExitStack() as stack:
        if backend == "postgres":
            settings["database_url"] = stack.enter_context(processes.run_postgres()).url
            settings["broker_url"] = stack.enter_context(processes.run_redis()).url
        yield stack.enter_context(Server(directory, **settings))
