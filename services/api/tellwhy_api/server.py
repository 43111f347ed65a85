"""Starts the API, and the workers that it supervises."""

import gc
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import get_args

import uvicorn
from kombu import Connection

from tellwhy import migrations
from tellwhy.access import keys
from tellwhy.core import json_logging
from tellwhy.core.context import AppContext
from tellwhy.core.errors import InvalidInputError
from tellwhy.core.settings import Settings
from tellwhy.jobs.job_types import QueueName
from tellwhy_api.cli.client import ADMIN_KEY_FILE, register_server

MIN_ADMIN_KEY_LENGTH = 8
# Separate processes, so that training never starves short jobs.
WORKER_ROLES = (["long"], ["short", "scheduler"])


def load_admin_key(settings: Settings) -> str:
    if settings.admin_key:
        key = settings.admin_key.get_secret_value()
    else:
        file = settings.data / ADMIN_KEY_FILE
        with suppress(FileExistsError):
            file.touch(mode=0o600, exist_ok=False)
        if not file.stat().st_size:
            file.write_text(keys.generate_secret())
        key = file.read_text().strip()
    if len(key) < MIN_ADMIN_KEY_LENGTH:
        raise InvalidInputError(f"The admin key needs at least {MIN_ADMIN_KEY_LENGTH} characters.")
    return key


def prepare_installation(context: AppContext) -> None:
    """Run pending migrations, install the admin key and create the SQLite broker's queues."""
    migrations.upgrade_database(context.engine, context.storage)
    with context.begin_transaction() as db:
        keys.install_admin_key(db, load_admin_key(context.settings))
    if context.settings.broker_url is None:
        # Otherwise the workers would race to create the broker's tables.
        with Connection(context.settings.celery_url) as broker:
            for queue in get_args(QueueName):
                broker.default_channel.queue_declare(queue)


@contextmanager
def supervise_worker(settings: Settings, roles: list[str]) -> Iterator[None]:
    """Run a worker, and restart it on exit. It exits at EOF on stdin, so it is never orphaned."""
    command = [sys.executable, "-m", "tellwhy_worker", *roles, "--supervised"]
    environment = os.environ | {"TELLWHY_DATA": str(settings.data)}
    stopping = threading.Event()

    def start_worker() -> subprocess.Popen[bytes]:
        # In this process group, Ctrl-C would make it wait for its running jobs.
        return subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, process_group=0)

    worker = start_worker()

    def restart_on_exit() -> None:
        nonlocal worker
        while not stopping.wait(0.5):
            if worker.poll() is not None:
                worker = start_worker()

    watcher = threading.Thread(target=restart_on_exit, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        stopping.set()
        watcher.join()
        worker.kill()
        worker.communicate()


def create_listener(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise InvalidInputError(
            f"Cannot listen on {settings.host}:{settings.port}: {os.strerror(error.errno or 0)}. "
            "Choose another `--port`."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run_server(settings: Settings, on_ready: Callable[[str], bool], api_only: bool = False) -> None:
    """Serve until interrupted, or until `on_ready(url)` returns False.

    With `api_only`, run neither migrations nor workers.
    """
    from tellwhy_api.app import create_app, create_context

    json_logging.configure_logging(settings)
    with create_listener(settings) as listener, ExitStack() as stack:
        context = create_context(settings)
        host = {"0.0.0.0": "127.0.0.1", "::": "[::1]", "::1": "[::1]"}.get(settings.host)
        url = f"http://{host or settings.host}:{listener.getsockname()[1]}"
        if not api_only:
            prepare_installation(context)
            for roles in WORKER_ROLES:
                stack.enter_context(supervise_worker(settings, roles))
        stack.enter_context(register_server(url, settings.data))
        config = uvicorn.Config(
            create_app(context),
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=5,
        )
        server = uvicorn.Server(config)
        # Full garbage collections took half the time of a batch of events.
        gc.freeze()
        gc.set_threshold(200_000, 20, 20)
        failures: list[BaseException] = []

        def notify_ready() -> None:
            try:
                server.should_exit |= not on_ready(url)
            except BaseException as error:
                failures.append(error)
                server.should_exit = True

        threading.Thread(target=notify_ready, daemon=True).start()
        with suppress(KeyboardInterrupt):
            server.run([listener])
        if failures:
            raise failures[0]
