from tellwhy.jobs.runner import JobResult, RunningJob
from tellwhy.privacy import erasure
from tellwhy.privacy.job_types import ERASE_STUDENT


def erase_student(job: RunningJob) -> JobResult:
    arguments = job.parse_arguments(ERASE_STUDENT)
    return erasure.erase_student(job, arguments.student, arguments.names)
