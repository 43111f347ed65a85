from typing import Any

from tellwhy.jobs.progress import Progress
from tellwhy.jobs.runner import RunningJob
from tellwhy.models.job_types import COMPUTE_FEATURE_BATCH, TRAIN_MODEL
from tellwhy.models.training.job import run_feature_batch, run_training


def train_model(job: RunningJob) -> dict[str, Any]:
    model = run_training(job, job.parse_arguments(TRAIN_MODEL), Progress(job.report_progress))
    return {"model": model.name, "metrics": model.metrics, "beats_baseline": model.beats_baseline}


def compute_feature_batch(job: RunningJob) -> dict[str, Any]:
    return run_feature_batch(job, job.parse_arguments(COMPUTE_FEATURE_BATCH))
