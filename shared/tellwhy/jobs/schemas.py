"""The response schema of a job."""

from datetime import datetime
from typing import Any

from pydantic import Field

from tellwhy.core.schemas import ResponseSchema
from tellwhy.jobs.orm import JobState


class Job(ResponseSchema):
    id: str
    kind: str
    dataset: str
    state: JobState
    stage: str
    progress: float = Field(description="From 0 to 1")
    result: dict[str, Any] | None
    error: str | None = Field(description="The cause of a failure, and how to resolve it")
    created_at: datetime
    finished_at: datetime | None
