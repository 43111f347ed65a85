from tellwhy.datasets.events import inbox
from tellwhy.datasets.ingestion import uploads
from tellwhy.datasets.job_types import IMPORT_FILES
from tellwhy.integrations.xapi import export_reader
from tellwhy.jobs.runner import JobResult, RunningJob


def import_files(job: RunningJob) -> JobResult:
    assert job.storage_prefix
    arguments = job.parse_arguments(IMPORT_FILES)
    report = uploads.import_files(
        job.db,
        job.dataset,
        job.storage_prefix,
        arguments.names,
        arguments.options,
        arguments.admin,
        job.report_progress,
        read_statements=export_reader.read_statements,
    )
    return report.model_dump(mode="json")


def compact_inbox(job: RunningJob) -> JobResult:
    return {"events": inbox.compact_inbox(job.db, job.dataset)}
