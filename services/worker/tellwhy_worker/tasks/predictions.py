"""Handlers of the scoring job and its subjob."""

from tellwhy.datasets.store import views
from tellwhy.jobs.runner import JobResult, RunningJob
from tellwhy.models import service
from tellwhy.predictions.job_types import SCORE_BATCH, SCORE_COURSES
from tellwhy.predictions.scoring import job as scoring_job
from tellwhy.predictions.scoring.eligibility import IneligibleCoursesError


def score_courses(job: RunningJob) -> JobResult:
    arguments = job.parse_arguments(SCORE_COURSES)
    model = service.get_model(job.db, arguments.model)
    return scoring_job.run_scoring_job(job, model, arguments.courses, arguments.publish)


def score_batch(job: RunningJob) -> JobResult:
    batch = job.parse_arguments(SCORE_BATCH)
    model = service.get_model(job.db, batch.model)
    view = views.open_dataset_view(job.db, batch.pin, batch.courses)
    try:
        scoring_ids = scoring_job.score_courses(job.db, model, view, batch.courses, batch.job)
    except IneligibleCoursesError as error:
        return {"scorings": [], "refused": error.reasons}
    return {"scorings": scoring_ids, "refused": {}}
