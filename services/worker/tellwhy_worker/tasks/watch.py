"""The handler of a watch's check."""

from tellwhy.integrations.watch import weekly_scoring
from tellwhy.integrations.watch.job_types import CHECK_WATCH
from tellwhy.jobs.runner import JobResult, RunningJob


def check_watch(job: RunningJob) -> JobResult:
    return weekly_scoring.check_course(job, job.parse_arguments(CHECK_WATCH).course)
