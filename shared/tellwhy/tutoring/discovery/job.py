"""Run discovery on a dataset, and store the tutor."""

import polars as pl

from tellwhy.datasets.store import views
from tellwhy.jobs.runner import RunningJob
from tellwhy.tutoring.discovery import gains, pipeline
from tellwhy.tutoring.hints import text
from tellwhy.tutoring.orm import Tutor
from tellwhy.tutoring.schemas import DiscoveryRequest, Pacing


def create_tutor(job: RunningJob, request: DiscoveryRequest) -> Tutor:
    """Run discovery, and add the resulting tutor to the job's transaction."""
    dataset_view = views.open_dataset_view(job.db, request.dataset)
    for course in request.courses or ():
        dataset_view.get_course_row(course)  # raises if the course does not exist
    # In a running course the only known outcomes are withdrawals. A test's score is final.
    finished = pl.col("course").is_in(dataset_view.list_finished_courses(request.courses))
    enrolments = dataset_view.read_enrolments(request.courses)
    enrolments = enrolments.with_columns(pl.when(finished).then("outcome"))
    submissions = dataset_view.read("submissions", request.courses)
    gain_table, gain_description = gains.compute_gains(enrolments, submissions, request)
    findings = pipeline.discover_behaviours(
        lambda course: dataset_view.scan("events", [course]),
        gain_table,
        gain_description,
        dataset_view.profile,
        request.significance,
        job.report_progress,
    )
    hints = text.generate_hints(findings.habits, findings.rules, findings.activities)
    return job.db.create_named(
        Tutor,
        request.name,
        dataset=request.dataset,
        learners=findings.learners,
        clusters_differ=findings.clusters_differ,
        findings=findings.model_dump(),
        hints=[hint.model_dump() for hint in hints],
        pacing=request.model_dump(include=set(Pacing.model_fields)),
    )
