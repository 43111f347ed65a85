"""Deletes old jobs, and the orphaned files of failed jobs and deleted rows."""

import logging
from datetime import timedelta

from sqlalchemy import delete, func, inspect, select

from tellwhy.core.clock import get_utc_now
from tellwhy.core.database.base import Base, get_storage_prefix_columns
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.storage import get_storage_prefix
from tellwhy.jobs.orm import UNFINISHED_STATES, JobRow

# Longer than any upload, whose files are written before their job's row.
GRACE_PERIOD = timedelta(hours=6)
log = logging.getLogger(__name__)


class UnmappedTableError(RuntimeError):
    pass


def get_prefix_owners(db: DatabaseSession) -> dict[str, str]:
    """Map each storage prefix that a row names to that row's table."""
    return {
        prefix: table.name
        for table in Base.metadata.sorted_tables
        for column in get_storage_prefix_columns(table)
        for prefix in db.scalars(select(column).distinct())
        if prefix
    }


def check_tables_mapped(db: DatabaseSession) -> None:
    """Raise if the database has a table without an ORM class, since its rows may own files."""
    table_names = set(inspect(db.connection()).get_table_names())
    if unmapped := sorted(table_names - {"alembic_version", *Base.metadata.tables}):
        log.error("storage cleanup aborted", extra={"unmapped_tables": unmapped})
        raise UnmappedTableError(f"Tables without an ORM class: {', '.join(unmapped)}.")


def delete_orphaned_files(db: DatabaseSession, grace_period: timedelta = GRACE_PERIOD) -> None:
    check_tables_mapped(db)
    # A job's output has no owner until it commits.
    now, is_unfinished = get_utc_now(), JobRow.state.in_(UNFINISHED_STATES)
    oldest_job_time = db.scalar(select(func.min(JobRow.created_at)).where(is_unfinished))
    cutoff = min(oldest_job_time or now, now) - grace_period
    write_times = {get_storage_prefix(path): time for path, time in db.storage.list_files().items()}
    for prefix in write_times.keys() - get_prefix_owners(db):
        if write_times[prefix] < cutoff:
            db.storage.delete(prefix)
    retention = timedelta(days=db.settings.keep_jobs_days)
    db.execute(delete(JobRow).where(JobRow.finished_at < now - retention))
