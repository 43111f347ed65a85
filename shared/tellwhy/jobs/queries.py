"""Queries for the job routes and for monitoring."""

from sqlalchemy import Select, func, select

from tellwhy.access.principal import Principal, build_not_found_error
from tellwhy.core.clock import get_utc_now
from tellwhy.core.database.session import DatabaseSession
from tellwhy.jobs.orm import JobRow


def select_visible_jobs(caller: Principal) -> Select[JobRow]:
    jobs = select(JobRow).filter_by(parent=None).order_by(JobRow.created_at.desc(), JobRow.id)
    if caller.role == "admin":
        return jobs
    if caller.role == "researcher":
        return jobs.where(JobRow.dataset == caller.dataset)
    return jobs.where(JobRow.submitted_by == caller.key_id)


def find_job(db: DatabaseSession, caller: Principal, job_id: str) -> JobRow:
    job = db.scalar(select_visible_jobs(caller).where(JobRow.id == job_id))
    if job is None:
        raise build_not_found_error(f"job {job_id!r}")
    return job


def check_job_table(db: DatabaseSession) -> None:
    """Raise if the job table cannot be read."""
    db.scalar(select(JobRow.id).limit(1))


def count_jobs(db: DatabaseSession) -> dict[tuple[str, str], int]:
    """Return the number of jobs, without subjobs, by queue and state."""
    counts = select(JobRow.queue, JobRow.state, func.count()).where(JobRow.parent.is_(None))
    rows = db.execute(counts.group_by(JobRow.queue, JobRow.state))
    return {(queue, state): count for queue, state, count in rows}


def get_max_wait_seconds(db: DatabaseSession) -> float:
    oldest = db.scalar(select(func.min(JobRow.created_at)).where(JobRow.state == "queued"))
    return (get_utc_now() - oldest).total_seconds() if oldest else 0
