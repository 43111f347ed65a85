from typing import Any

from tellwhy.jobs.runner import RunningJob
from tellwhy.tutoring.discovery.job import create_tutor
from tellwhy.tutoring.job_types import DISCOVER_TUTOR


def discover_tutor(job: RunningJob) -> dict[str, Any]:
    tutor = create_tutor(job, job.parse_arguments(DISCOVER_TUTOR))
    headline = {name: tutor.findings[name] for name in ("verdict", "clusters_differ", "p_value")}
    return {"tutor": tutor.name, **headline, "hints": len(tutor.hints)}
