from tellwhy.jobs.runner import JobResult, RunningJob
from tellwhy.studies.job_types import BUILD_STUDY
from tellwhy.studies.stimuli import pipeline


def build_study(job: RunningJob) -> JobResult:
    arguments = job.parse_arguments(BUILD_STUDY)
    study = pipeline.build_study(job, arguments.name, arguments.settings, arguments.replaces)
    return {"study": study.name}
