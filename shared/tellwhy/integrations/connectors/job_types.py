"""The sync of a connector."""

from pydantic import BaseModel

from tellwhy.jobs.job_types import JobType


class SyncArguments(BaseModel):
    connector: str
    dry_run: bool = False


SYNC_CONNECTOR = JobType("connectors.sync", SyncArguments)
