"""A PostgreSQL server with a synthetic Moodle site, in a directory that later runs can reuse."""

import json
import os
import secrets
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

import psycopg

from tests.support.moodle.simulation import SiteOptions
from tests.support.moodle.synthetic_site import SyntheticSite
from tests.support.processes import ManagedProcess, find_free_port, find_program

# The next hour is in the busiest part of the day.
SITE_TIME = datetime(2026, 11, 25, 10, tzinfo=UTC)
# PostgreSQL refuses to run as root.
SERVER_USER = "nobody" if os.geteuid() == 0 else None


@contextmanager
def run_persistent_postgres(directory: Path) -> Iterator[str]:
    """Yield the URL of a server with default settings, whose data stays in `directory`."""
    password_file, port = directory / "password", find_free_port()
    process_options = {"user": SERVER_USER, "cwd": directory, "stdout": subprocess.DEVNULL}
    if not password_file.exists():
        directory.mkdir(parents=True, exist_ok=True)
        password_file.touch(0o600)
        password_file.write_text(secrets.token_hex())
        if SERVER_USER:
            shutil.chown(directory, SERVER_USER)
            shutil.chown(password_file, SERVER_USER)
        command = [find_program("initdb"), "-D", "data", "-U", "moodle", "-E", "UTF8", "--no-sync"]
        command += ["-A", "scram-sha-256", "--pwfile=password"]
        subprocess.run(command, check=True, **process_options)
    url = f"postgresql://moodle:{password_file.read_text()}@127.0.0.1:{port}/postgres"
    with ManagedProcess(
        [find_program("postgres"), "-D", "data", "-p", port, "-k", "", "-h", "127.0.0.1"],
        lambda: psycopg.connect(url).close() is None,
        stderr=subprocess.DEVNULL,
        **process_options,
    ) as server:
        try:
            yield url
        finally:
            # Unlogged tables survive only a clean shutdown.
            server.process.send_signal(signal.SIGINT)
            server.process.wait()


@contextmanager
def open_site(directory: Path, options: SiteOptions) -> Iterator[SyntheticSite]:
    """Yield the site at `SITE_TIME`. Generate it unless `directory` holds one with `options`."""
    manifest_file = directory / "site.json"
    with run_persistent_postgres(directory) as url:
        site = SyntheticSite(url, SITE_TIME, **asdict(options))
        initial_timestamp = site.timestamp

        def describe_site() -> str:
            return json.dumps(asdict(options) | {"last_log_id": site.get_last_log_id()})

        if not manifest_file.exists() or manifest_file.read_text() != describe_site():
            manifest_file.unlink(missing_ok=True)
            site.loader.execute_statements(["DROP SCHEMA public CASCADE", "CREATE SCHEMA public"])
            site.create_tables(is_unlogged=True)
            site.loader.execute_statements(["VACUUM (FREEZE, ANALYZE)", "CHECKPOINT"])
            manifest_file.write_text(describe_site())
        try:
            yield site
        finally:
            site.move_to_timestamp(initial_timestamp)
