"""The job that refreshes the monitoring reports of a dataset's published scorings."""

from tellwhy.jobs.job_types import JobType, NoArguments

REFRESH_REPORTS = JobType("monitoring.refresh", NoArguments, "short")
