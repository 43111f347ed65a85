"""The scoring job. Scorings are stored inactive, and all become visible in one commit."""

import hashlib
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import orjson
from sqlalchemy import insert, select

from tellwhy.core.database.session import DatabaseSession
from tellwhy.datasets.profile import Profile
from tellwhy.datasets.schemas import CourseSummary
from tellwhy.datasets.snapshot import Snapshot
from tellwhy.datasets.store import views
from tellwhy.features import descriptions
from tellwhy.features.definition import Feature
from tellwhy.features.families import expert
from tellwhy.jobs.runner import JobResult, RunningJob
from tellwhy.models import artifacts
from tellwhy.models.matrices import matrix_of
from tellwhy.models.orm import Model
from tellwhy.models.trained import TrainedModel
from tellwhy.predictions import publishing
from tellwhy.predictions.job_types import SCORE_BATCH, ScoringBatchArguments
from tellwhy.predictions.orm import Prediction, Scoring
from tellwhy.predictions.queries import IS_VISIBLE
from tellwhy.predictions.scoring import eligibility
from tellwhy.predictions.scoring.pipeline import CourseScoring, encode_scoring, explain_predictions


def run_scoring_job(
    job: RunningJob, model: Model, courses: list[str], publish: bool | None
) -> JobResult:
    """Run `score_courses` as one subjob per batch, then activate and publish all the scorings."""
    view = views.open_dataset_view(job.db, model.dataset, courses, live=False)
    batches = [
        ScoringBatchArguments(model=model.name, courses=batch, pin=view.pin, job=job.id)
        for batch in view.batch_courses(courses)
    ]
    results = job.run_subjobs(SCORE_BATCH, batches, "Scoring and explaining", 0.95)
    eligibility.raise_if_ineligible(
        {course: reason for result in results for course, reason in result["refused"].items()}
    )
    scoring_ids = [scoring_id for result in results for scoring_id in result["scorings"]]
    summaries = publishing.activate_and_publish(job.db, model, scoring_ids, job.id, publish)
    return {
        "model": model.name,
        "as_of_day": model.as_of_day,
        "beats_baseline": model.beats_baseline,
        "calibrated": model.calibrated,
        "predictions": sum(summary["students"] for summary in summaries),
        "scorings": summaries,
    }


def score_courses(
    db: DatabaseSession, model: Model, view: views.DatasetView, courses: list[str], job_id: str
) -> list[str]:
    """Store an inactive scoring per course and return the ids, or raise IneligibleCoursesError."""
    trained = artifacts.read_model_files(db.storage, model.storage_prefix)
    snapshots = load_eligible_snapshots(model, trained, view, courses)
    features = list_explained_features(trained.features, view.profile)
    matrix, model_metadata = matrix_of(snapshots, features), get_model_metadata(model)
    scorings = explain_predictions(trained, features, matrix, view.profile, model_metadata)
    pairs = list(zip(snapshots, scorings, strict=True))
    reasons = {
        snapshot.course: eligibility.check_mean_risk(model.card, snapshot, scoring.risks)
        for snapshot, scoring in pairs
    }
    eligibility.raise_if_ineligible(reasons)
    # Writes come last, since the first one takes SQLite's only write lock.
    return [
        store_scoring(db, model, view.summarise_course(snapshot.course), snapshot, scoring, job_id)
        for snapshot, scoring in pairs
    ]


def load_eligible_snapshots(
    model: Model, trained: TrainedModel, view: views.DatasetView, courses: list[str]
) -> list[Snapshot]:
    day, train_courses = model.as_of_day, model.recipe["train_courses"]
    reasons = {
        course: eligibility.check_day_reached(view.summarise_course(course), day)
        for course in view.load_rosters(courses)
    }
    reached = [course for course in courses if not reasons[course]]
    snapshots = view.take_snapshots(reached, day, model.marking_days, model.recipe["attributes"])
    reasons |= {
        snapshot.course: eligibility.check_eligibility(trained, snapshot, train_courses)
        for snapshot in snapshots
    }
    eligibility.raise_if_ineligible(reasons)
    return snapshots


def list_explained_features(features: Sequence[Feature], profile: Profile) -> list[Feature]:
    """Return `features`, then the unranked form of each rank, which explanations show instead."""
    names = {feature.name for feature in features}
    ranks = [feature for feature in features if feature.recipe.get("of", feature.name) not in names]
    unranked = [expert.get_unranked_feature(rank, profile) for rank in ranks]
    return descriptions.reword_features([*features, *unranked], profile)


def get_model_metadata(model: Model) -> dict[str, Any]:
    return {
        "algorithm": model.recipe["algorithm"],
        "features": len(model.card["features"]),
        "beats_baseline": model.beats_baseline,
        "metrics": model.card["metrics"],
    } | ({} if model.calibrated else {"calibrated": False})  # a new key would change every digest


def store_scoring(
    db: DatabaseSession,
    model: Model,
    course: CourseSummary,
    snapshot: Snapshot,
    course_scoring: CourseScoring,
    job_id: str,
) -> str:
    """Insert an inactive scoring and return its id, or the id of an identical visible one."""
    metadata, columns = encode_scoring(course_scoring, snapshot)
    last_event_day = snapshot.completeness.last_event_day

    # Advisors' decisions and caches refer to ids, so unchanged results keep them.
    digest = hashlib.sha256(
        orjson.dumps([metadata, course.starts_on, last_event_day, columns], default=bytes.hex)
    )
    identity = {"model": model.name, "course": course.course, "digest": digest.hexdigest()}
    if existing_id := db.scalar(select(Scoring.id).filter_by(**identity).where(IS_VISIBLE)):
        return existing_id

    scoring = Scoring(
        **identity,
        dataset=model.dataset,
        as_of_day=model.as_of_day,
        as_of_date=course.starts_on and course.starts_on + timedelta(model.as_of_day),
        last_event_day=last_event_day,
        data_updated_at=course.updated_at,
        students=snapshot.students.height,
        students_at_risk=sum(columns["at_risk"]),
        calibrated=model.calibrated,
        legend=metadata,
        job=job_id,
    )
    db.add(scoring)
    db.flush()
    keys = {"scoring": scoring.id, "dataset": model.dataset, "course": course.course}
    rows = [
        keys | dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
    ]
    db.connection().execute(insert(Prediction), rows)
    return scoring.id
