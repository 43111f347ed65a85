"""The handler that refreshes monitoring reports."""

from tellwhy.jobs.runner import JobResult, RunningJob
from tellwhy.monitoring.refresh import refresh_reports
from tellwhy.predictions.queries import IS_PUBLISHED

# Erasures share this queue. The scheduler queues another job for the remaining scorings.
TIMEOUT_SECONDS = 30


def refresh_published_reports(job: RunningJob) -> JobResult:
    return {"pending": refresh_reports(job.db, job.dataset, IS_PUBLISHED, TIMEOUT_SECONDS)}
