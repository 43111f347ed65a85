"""The handler of a connector's sync."""

from tellwhy.integrations.connectors import sync
from tellwhy.integrations.connectors.job_types import SYNC_CONNECTOR
from tellwhy.jobs.runner import JobResult, RunningJob


def sync_connector(job: RunningJob) -> JobResult:
    arguments = job.parse_arguments(SYNC_CONNECTOR)
    report = sync.sync_connector(job, arguments.connector, arguments.dry_run)
    return report.model_dump(mode="json")
