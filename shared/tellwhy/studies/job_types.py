"""The job that builds a study's stimuli."""

from typing import Any

from pydantic import BaseModel

from tellwhy.jobs.job_types import JobType


class StudyBuildArguments(BaseModel):
    name: str
    settings: dict[str, Any]
    replaces: str | None


BUILD_STUDY = JobType("studies.build", StudyBuildArguments)
