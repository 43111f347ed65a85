"""Runs one attempt of a job: its lease, progress, subjobs and single commit."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import BaseModel
from sqlalchemy import ColumnElement, delete, select, update
from sqlalchemy.exc import OperationalError

from tellwhy.core.clock import get_utc_now
from tellwhy.core.context import AppContext
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.error_classification import classify_error
from tellwhy.core.errors import DatabaseUnavailableError, InvalidInputError, TellwhyError
from tellwhy.jobs import queue
from tellwhy.jobs.job_types import JobType
from tellwhy.jobs.orm import UNFINISHED_STATES, JobRow

JobResult = dict[str, Any]
JobHandler = Callable[["RunningJob"], JobResult | None]
HandlerLoader = Callable[[str], JobHandler]

REPORT_INTERVAL_SECONDS = 0.25
MAX_SUBJOB_MESSAGES = 32
log = logging.getLogger(__name__)


class SupersededError(Exception):
    """The job was cancelled, or claimed by another worker."""


class RunningJob:
    """The argument of a handler. Writes to `db` commit with the job's success, or not at all."""

    def __init__(self, db: DatabaseSession, row: JobRow, load_handler: HandlerLoader) -> None:
        self.db = db
        self.id, self.dataset = row.id, row.dataset
        self._arguments, self.storage_prefix = row.arguments, row.storage_prefix
        self._queue = row.queue
        self._is_last_attempt = row.attempt >= queue.MAX_ATTEMPTS
        self._attempt_condition = queue.is_current_attempt(row.id, row.attempt)
        self._load_handler = load_handler
        self._status = ("Starting", 0.0)
        self._superseded = False

    def parse_arguments[Arguments: BaseModel](self, job_type: JobType[Arguments]) -> Arguments:
        return job_type.arguments_class.model_validate(self._arguments)

    def report_progress(self, stage: str, fraction: float) -> None:
        """Set `stage` and the completed `fraction`. Raise `SupersededError` if cancelled."""
        if self._superseded:
            raise SupersededError
        self._status = (stage, fraction)

    def checkpoint(self) -> None:
        """Commit rows that are not yet visible to readers, to release the write lock."""
        if not self._renew_lease(self.db):
            raise SupersededError
        self.db.commit()

    def run_subjobs[Arguments: BaseModel](
        self, job_type: JobType[Arguments], batches: Sequence[Arguments], stage: str, end: float
    ) -> list[JobResult]:
        """Run one subjob per batch on any free worker, and return the results in order.

        This attempt runs subjobs too, so it cannot deadlock on a busy pool. It starts with a
        checkpoint, and moves the progress from its current value to `end`.
        """
        context, start = self.db.context, self._status[1]
        is_subjob = JobRow.parent == self.id
        self.db.execute(delete(JobRow).where(is_subjob))
        rows = [
            JobRow(
                id=f"{self.id}-{index:06}-{time.time_ns():x}",
                kind=job_type.kind,
                queue=self._queue,
                dataset=self.dataset,
                parent=self.id,
                arguments=batch.model_dump(mode="json"),
            )
            for index, batch in enumerate(batches)
        ]
        self.db.add_all(rows)
        self.checkpoint()
        for row in rows[1 : MAX_SUBJOB_MESSAGES + 1]:
            context.send_job(row.id, self._queue)

        while True:
            states = self.db.execute(select(JobRow.state, JobRow.error).where(is_subjob)).all()
            if len(states) < len(rows):
                raise SupersededError
            if error := next((error for _, error in states if error), None):
                raise InvalidInputError(error)
            ended_count = sum(state not in UNFINISHED_STATES for state, _ in states)
            self.report_progress(stage, start + (end - start) * ended_count / max(len(rows), 1))
            if ended_count == len(rows):
                results = select(JobRow.result).where(is_subjob).order_by(JobRow.id)
                return [result or {} for result in self.db.scalars(results)]
            if not run_next_job(context, is_subjob, self._load_handler):
                time.sleep(0.03)

    def _renew_lease(self, db: DatabaseSession) -> bool:
        stage, fraction = self._status
        renewal = update(JobRow).values(
            stage=stage, progress=fraction, due_at=queue.compute_lease_expiry(db)
        )
        return db.scalar(renewal.where(self._attempt_condition).returning(JobRow.id)) is not None

    def _send_heartbeats(self, finished: threading.Event) -> None:
        context = self.db.context
        interval = min(context.settings.lease_seconds / 4, 2)
        reported, renewed = self._status, time.monotonic()
        while not finished.wait(REPORT_INTERVAL_SECONDS) and not self._superseded:
            if self._status == reported and time.monotonic() - renewed < interval:
                continue
            reported, renewed = self._status, time.monotonic()
            try:
                with context.begin_transaction() as db:
                    self._superseded = not self._renew_lease(db)
            except OperationalError:
                log.warning("lease not renewed", extra={"job": self.id})

    def _run_handler(self, kind: str) -> None:
        try:
            result = self._load_handler(kind)(self)
            values = {"stage": "Done", "progress": 1.0, "result": result or {}}
            if queue.end_jobs(self.db, self._attempt_condition, "succeeded", **values):
                self.db.commit()
        except SupersededError:
            pass
        except Exception as error:
            if not isinstance(error, TellwhyError):
                log.exception("job crashed", extra={"job": self.id, "kind": kind})
            self._record_failure(error)

    def _record_failure(self, error: Exception) -> None:
        """Fail the job. If the database is unavailable, let the lease expire for a retry."""
        cause = classify_error(error)
        if isinstance(cause, DatabaseUnavailableError) and not self._is_last_attempt:
            return
        message = str(cause or f"An unexpected {type(error).__name__}: see the worker's log.")
        try:
            self.db.rollback()
            queue.end_jobs(self.db, self._attempt_condition, "failed", error=message)
            self.db.commit()
        except OperationalError:
            log.exception("job failure not recorded", extra={"job": self.id})


def run_next_job(
    context: AppContext, condition: ColumnElement[bool], load_handler: HandlerLoader
) -> bool:
    """Claim and run one queued job that matches `condition`. Return False if there is none."""
    with DatabaseSession(context) as db:
        row = queue.claim_job(db, condition)
        db.commit()
        if row is None:
            return False
        job, kind, started = RunningJob(db, row, load_handler), row.kind, get_utc_now()
        finished = threading.Event()
        threading.Thread(target=job._send_heartbeats, args=[finished], daemon=True).start()
        try:
            job._run_handler(kind)
        finally:
            finished.set()
    seconds = round((get_utc_now() - started).total_seconds(), 3)
    log.info("job ended", extra={"job": job.id, "kind": kind, "seconds": seconds})
    return True


def handle_message(context: AppContext, job_id: str, load_handler: HandlerLoader) -> None:
    """Run the job `job_id`. For a subjob, run all queued subjobs of its parent."""
    with DatabaseSession(context) as db:
        parent = db.scalar(select(JobRow.parent).where(JobRow.id == job_id))
    condition = JobRow.parent == parent if parent else JobRow.id == job_id
    while run_next_job(context, condition, load_handler):
        pass
