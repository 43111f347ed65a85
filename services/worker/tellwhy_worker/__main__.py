"""python -m tellwhy_worker [long] [short] [scheduler]: consume queues, or run periodic tasks."""

import argparse
import os
import sys
import warnings
from threading import Event, Thread

from celery.exceptions import SecurityWarning
from celery.signals import setup_logging

from tellwhy.core import json_logging
from tellwhy_worker import scheduler
from tellwhy_worker.app import app, context, preload_handlers, settings


def exit_with_supervisor() -> None:
    """Exit at EOF on stdin, however the supervisor ended. Unfinished jobs are requeued later."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tellwhy_worker", description=__doc__)
    parser.add_argument("roles", nargs="+", choices=["long", "short", "scheduler"])
    parser.add_argument("--supervised", action="store_true", help="exit at EOF on stdin")
    arguments = parser.parse_args()
    json_logging.configure_logging(settings)
    setup_logging.connect(lambda **_: None, weak=False)
    # Celery's warning about running as root concerns pickled messages; these are JSON.
    warnings.simplefilter("ignore", SecurityWarning)
    if arguments.supervised:
        Thread(target=exit_with_supervisor, daemon=True).start()

    queues = [role for role in arguments.roles if role != "scheduler"]
    if not queues:
        scheduler.run_scheduler(context, Event())
    if "scheduler" in arguments.roles:
        Thread(target=scheduler.run_scheduler, args=[context, Event()], daemon=True).start()
    if "long" in queues:
        Thread(target=preload_handlers, daemon=True).start()
    # Threads share one copy of the numeric libraries, which release the GIL while they work.
    worker = app.Worker(
        queues=queues,
        pool_cls="threads",
        concurrency=settings.threads,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    worker.start()


main()
