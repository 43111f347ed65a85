"""The import and compaction jobs."""

from pydantic import BaseModel

from tellwhy.datasets.schemas import ImportOptions
from tellwhy.jobs.job_types import JobType, NoArguments


class ImportArguments(BaseModel):
    names: list[str]
    options: ImportOptions
    admin: bool


IMPORT_FILES = JobType("datasets.import_files", ImportArguments)
COMPACT_INBOX = JobType("datasets.compact_inbox", NoArguments, queue="short")
