"""The scoring job and its subjob."""

from pydantic import BaseModel

from tellwhy.datasets.store.manifest import DatasetVersion
from tellwhy.jobs.job_types import JobType


class ScoringArguments(BaseModel):
    model: str
    courses: list[str]
    publish: bool | None


class ScoringBatchArguments(BaseModel):
    model: str
    courses: list[str]
    pin: DatasetVersion
    job: str


SCORE_COURSES = JobType("predictions.score", ScoringArguments)
SCORE_BATCH = JobType("predictions.score_batch", ScoringBatchArguments)
