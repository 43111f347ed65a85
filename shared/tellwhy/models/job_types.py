"""The training job and its subjob."""

from pydantic import BaseModel

from tellwhy.jobs.job_types import JobType
from tellwhy.models.recipe import TrainingRequest


class FeatureBatchArguments(BaseModel):
    """`order` and `output` are storage paths: the features to compute, and the matrix to write."""

    courses: list[str]
    order: str
    output: str


TRAIN_MODEL = JobType("models.train", TrainingRequest)
COMPUTE_FEATURE_BATCH = JobType("models.course_features", FeatureBatchArguments)
