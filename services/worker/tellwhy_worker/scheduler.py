"""Runs the periodic tasks. Each is idempotent, so a second scheduler is harmless."""

import logging
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from threading import Event

from tellwhy.access import keys
from tellwhy.core.context import AppContext
from tellwhy.core.database.session import DatabaseSession
from tellwhy.datasets.job_types import COMPACT_INBOX
from tellwhy.datasets.store import manifest
from tellwhy.integrations.connectors.service import submit_due_syncs
from tellwhy.integrations.watch import schedule
from tellwhy.jobs import cleanup, queue
from tellwhy.jobs.job_types import NoArguments
from tellwhy.monitoring.schedule import submit_monitoring_checks

log = logging.getLogger(__name__)


def compact_inboxes(db: DatabaseSession) -> None:
    for dataset in manifest.list_datasets_to_compact(db):
        queue.submit_job(db, COMPACT_INBOX, dataset, NoArguments(), deduplication_key="inbox")


def purge_broker(db: DatabaseSession) -> None:
    """Delete delivered messages, which the SQLite transport only marks as invisible."""
    if db.settings.broker_url is None:
        with closing(sqlite3.connect(db.settings.data / "broker.db", timeout=30)) as broker, broker:
            broker.execute("DELETE FROM kombu_message WHERE NOT visible")


INTERVAL_SECONDS: dict[Callable[[DatabaseSession], None], int] = {
    queue.recover_overdue_jobs: 1,
    schedule.submit_due_checks: 2,
    submit_due_syncs: 2,
    compact_inboxes: 5,
    manifest.delete_expired_files: 5,
    submit_monitoring_checks: 60,
    cleanup.delete_orphaned_files: 3600,
    keys.delete_expired_credentials: 3600,
    purge_broker: 3600,
}


def run_scheduler(context: AppContext, stop_event: Event) -> None:
    due_times = dict.fromkeys(INTERVAL_SECONDS, 0.0)
    while not stop_event.wait(0.5):
        for task in [task for task, due_time in due_times.items() if due_time <= time.monotonic()]:
            due_times[task] = time.monotonic() + INTERVAL_SECONDS[task]
            try:
                with context.begin_transaction() as db:
                    task(db)
            except Exception:
                log.exception("periodic task failed", extra={"task": task.__name__})
