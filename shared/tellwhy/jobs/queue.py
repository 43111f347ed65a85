"""Job state transitions. Each is one conditional UPDATE, so the database resolves races."""

from datetime import datetime, timedelta
from functools import partial
from typing import Any

from pydantic import BaseModel
from sqlalchemy import ColumnElement, delete, func, select, update

from tellwhy.core.clock import get_utc_now
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import ConflictError, RateLimitError
from tellwhy.jobs.job_types import JobType
from tellwhy.jobs.orm import UNFINISHED_STATES, JobRow, JobState

MAX_ATTEMPTS = 3
MIN_RESEND_INTERVAL = timedelta(seconds=10)
MAX_RESEND_INTERVAL = timedelta(minutes=10)


def submit_job[Arguments: BaseModel](
    db: DatabaseSession,
    job_type: JobType[Arguments],
    dataset: str,
    arguments: Arguments,
    *,
    storage_prefix: str | None = None,
    deduplication_key: str | None = None,
) -> JobRow:
    """Queue a job when this transaction commits.

    The job owns `storage_prefix`, which is deleted when it ends. While a job with the same
    `deduplication_key` is unfinished, that job is returned instead.
    """
    unique_key = deduplication_key and f"{dataset}/{job_type.kind}/{deduplication_key}"
    if job_type.queue == "long":
        _check_queue_capacity(db, dataset, unique_key)
    insert = db.build_insert(JobRow).values(
        kind=job_type.kind,
        queue=job_type.queue,
        dataset=dataset,
        arguments=arguments.model_dump(mode="json"),
        storage_prefix=storage_prefix,
        once=unique_key,
        submitted_by=db.info.get("caller"),
        due_at=get_utc_now() + MIN_RESEND_INTERVAL,
    )
    upsert = insert.on_conflict_do_update(
        index_elements=["once"], set_={"once": insert.excluded.once}
    )
    job = db.scalars(upsert.returning(JobRow)).one()
    db.run_after_commit(partial(db.context.send_job, job.id, job_type.queue))
    return job


def _check_queue_capacity(db: DatabaseSession, dataset: str, unique_key: str | None) -> None:
    if unique_key and db.scalar(select(JobRow.id).where(JobRow.once == unique_key)):
        return
    queued = select(func.count(JobRow.id)).where(JobRow.state == "queued", JobRow.queue == "long")
    queued = queued.where(JobRow.dataset == dataset, JobRow.parent.is_(None))
    if db.execute(queued).scalar_one() >= (limit := db.settings.max_queued_jobs):
        raise RateLimitError(
            f"Dataset {dataset!r} has reached `max_queued_jobs` ({limit}). Wait, or cancel jobs."
        )


def compute_lease_expiry(db: DatabaseSession) -> datetime:
    return get_utc_now() + timedelta(seconds=db.settings.lease_seconds)


def claim_job(db: DatabaseSession, condition: ColumnElement[bool]) -> JobRow | None:
    """Claim one queued job that matches `condition`, or return None if none is left."""
    is_queued = JobRow.state == "queued"
    claim = update(JobRow).values(state="running", stage="Starting", attempt=JobRow.attempt + 1)
    candidates = select(JobRow.id).where(condition, is_queued).order_by(JobRow.id)
    for job_id in db.scalars(candidates).all():
        lease = claim.where(JobRow.id == job_id, is_queued).values(due_at=compute_lease_expiry(db))
        if job := db.scalar(lease.returning(JobRow)):
            return job
    return None


def is_current_attempt(job_id: str, attempt: int) -> ColumnElement[bool]:
    return (JobRow.id == job_id) & (JobRow.attempt == attempt) & (JobRow.state == "running")


def end_jobs(
    db: DatabaseSession, condition: ColumnElement[bool], state: JobState, **values: Any
) -> bool:
    """Set the unfinished jobs that match `condition` to `state`, and return whether any did.

    Their subjobs are deleted, and after the commit their files.
    """
    ended = db.execute(
        update(JobRow)
        .where(condition, JobRow.state.in_(UNFINISHED_STATES))
        .values(
            state=state, arguments={}, once=None, due_at=None, finished_at=get_utc_now(), **values
        )
        .returning(JobRow.id, JobRow.storage_prefix)
    ).all()
    for job_id, storage_prefix in ended:
        db.execute(delete(JobRow).where(JobRow.parent == job_id))
        if storage_prefix:
            db.run_after_commit(partial(db.storage.delete, storage_prefix))
    return bool(ended)


def cancel_job(db: DatabaseSession, job: JobRow) -> None:
    was_unfinished = end_jobs(db, JobRow.id == job.id, "cancelled", stage="Cancelled")
    if not was_unfinished and job.state != "cancelled":
        raise ConflictError(f"Job {job.id!r} has already ended, so it cannot be cancelled.")


def delete_job(db: DatabaseSession, job: JobRow) -> None:
    """Delete `job`. A running attempt stops at its next lease renewal."""
    db.delete_with_files(job)


def recover_overdue_jobs(db: DatabaseSession) -> None:
    """Requeue or fail the jobs whose lease expired, and resend messages that may be lost."""
    overdue = JobRow.due_at < get_utc_now()
    overdue_jobs = select(JobRow.id).where(JobRow.state.in_(UNFINISHED_STATES), overdue)
    if db.scalar(overdue_jobs.limit(1)) is None:
        return
    exhausted = overdue & (JobRow.state == "running") & (JobRow.attempt >= MAX_ATTEMPTS)
    reason = (
        f"The worker stopped {MAX_ATTEMPTS} times during this job. "
        "It may have run out of memory or disk space."
    )
    end_jobs(db, exhausted, "failed", error=reason)
    _resend_queued_jobs(db, overdue)
    _requeue_jobs(db, (JobRow.state == "running") & overdue)


def _resend_queued_jobs(db: DatabaseSession, overdue: ColumnElement[bool]) -> None:
    """Back off exponentially: the next interval is the job's age, up to `MAX_RESEND_INTERVAL`."""
    now, condition = get_utc_now(), (JobRow.state == "queued") & overdue
    jobs = select(JobRow.id, JobRow.queue, JobRow.created_at).where(condition)
    for job_id, queue, created_at in db.execute(jobs.order_by(JobRow.created_at)).all():
        interval = min(max(now - created_at, MIN_RESEND_INTERVAL), MAX_RESEND_INTERVAL)
        postpone = update(JobRow).where(JobRow.id == job_id, condition)
        if db.scalar(postpone.values(due_at=now + interval).returning(JobRow.id)):
            db.run_after_commit(partial(db.context.send_job, job_id, queue))


def restart_jobs(db: DatabaseSession, condition: ColumnElement[bool]) -> None:
    """Discard the running attempts of the jobs that match `condition`, and requeue the jobs."""
    running = condition & (JobRow.state == "running") & JobRow.parent.is_(None)
    db.execute(delete(JobRow).where(JobRow.parent.in_(select(JobRow.id).where(running))))
    _requeue_jobs(db, running)


def _requeue_jobs(db: DatabaseSession, condition: ColumnElement[bool]) -> None:
    due_at = get_utc_now() + MIN_RESEND_INTERVAL
    requeue = update(JobRow).values(state="queued", stage="Waiting for a worker", due_at=due_at)
    requeued = db.execute(requeue.where(condition).returning(JobRow.id, JobRow.queue))
    for job_id, queue in requeued.all():
        db.run_after_commit(partial(db.context.send_job, job_id, queue))
