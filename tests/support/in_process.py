"""The API, job runner and commands in the test process, which avoids their start-up time."""

import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from threading import Event, Thread
from unittest.mock import patch

import uvicorn

from tellwhy.core.context import AppContext
from tellwhy.core.settings import Settings
from tellwhy.jobs import runner
from tellwhy_api.app import create_app
from tellwhy_api.cli.main import main
from tellwhy_api.server import create_listener, prepare_installation
from tellwhy_worker import scheduler
from tellwhy_worker.handlers import load_handler
from tests.support.processes import wait_until
from tests.support.server import Server


class InProcessServer(Server):
    def run_process(self, arguments):
        stdout, stderr, exit_code = io.StringIO(), io.StringIO(), 0
        with (
            patch.dict(os.environ, self.environment),
            patch.multiple(sys, argv=["tellwhy", *arguments], stdin=io.StringIO()),
            redirect_stdout(stdout),
            redirect_stderr(stderr),
        ):
            try:
                main()
            except SystemExit as error:
                exit_code = error.code
        return subprocess.CompletedProcess(
            arguments, exit_code, stdout.getvalue(), stderr.getvalue()
        )


@contextmanager
def run_in_process(directory, **options):
    """Yield a server on SQLite whose queues are thread pools. It listens, for the browser."""
    server = InProcessServer(directory, **options)
    settings = Settings(**server.settings)
    pools = {queue: ThreadPoolExecutor(settings.threads) for queue in ("long", "short")}

    def send_job(job_id, queue):
        pools[queue].submit(runner.handle_message, context, job_id, load_handler)

    context, stop_event = AppContext(settings, send_job), Event()
    prepare_installation(context)
    config = uvicorn.Config(create_app(context), log_config=None, timeout_keep_alive=75)
    web_server = uvicorn.Server(config)
    threads = [
        Thread(target=web_server.run, args=[[create_listener(settings)]], daemon=True),
        Thread(target=scheduler.run_scheduler, args=[context, stop_event], daemon=True),
    ]
    for thread in threads:
        thread.start()
    wait_until(lambda: web_server.started)
    server.environment |= {"TELLWHY_URL": server.url}
    try:
        yield server
    finally:
        web_server.should_exit = web_server.force_exit = True
        stop_event.set()
        for thread in threads:
            thread.join()
        for pool in pools.values():
            pool.shutdown(cancel_futures=True)
