"""The erasure job."""

from pydantic import BaseModel

from tellwhy.jobs.job_types import JobType


class ErasureArguments(BaseModel):
    student: str
    # The student's id and aliases, which the first attempt stores for a retry.
    names: list[str] | None = None


ERASE_STUDENT = JobType("privacy.erase", ErasureArguments, queue="short")
