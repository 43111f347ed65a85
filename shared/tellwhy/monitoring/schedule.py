"""The periodic task that queues the refresh of stale monitoring reports."""

from datetime import timedelta

from sqlalchemy import select

from tellwhy.core.clock import get_utc_now
from tellwhy.core.database.session import DatabaseSession
from tellwhy.jobs import queue
from tellwhy.jobs.job_types import NoArguments
from tellwhy.jobs.orm import JobRow
from tellwhy.monitoring import queries
from tellwhy.monitoring.job_types import REFRESH_REPORTS
from tellwhy.predictions.orm import Scoring
from tellwhy.predictions.queries import IS_PUBLISHED

RETRY_DELAY = timedelta(hours=1)


def submit_monitoring_checks(db: DatabaseSession) -> None:
    """Queue a job per dataset with a stale report, unless one failed within `RETRY_DELAY`."""
    failed_datasets = select(JobRow.dataset).where(
        JobRow.state == "failed",
        JobRow.kind == REFRESH_REPORTS.kind,
        JobRow.finished_at > get_utc_now() - RETRY_DELAY,
    )
    stale = queries.select_stale_scorings(IS_PUBLISHED & Scoring.dataset.not_in(failed_datasets))
    for dataset in db.scalars(stale.with_only_columns(Scoring.dataset).distinct()).all():
        queue.submit_job(db, REFRESH_REPORTS, dataset, NoArguments(), deduplication_key="reports")
