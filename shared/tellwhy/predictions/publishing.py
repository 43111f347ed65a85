"""Publication of scorings. A course has at most one per day, and the latest is current."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import delete, exists, select, update

from tellwhy.access import audit
from tellwhy.access.orm import KeyRow
from tellwhy.access.principal import Principal
from tellwhy.core.clock import get_utc_now
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import ConflictError
from tellwhy.datasets.store import manifest
from tellwhy.jobs.orm import UNFINISHED_STATES, JobRow
from tellwhy.models.orm import Model
from tellwhy.predictions.orm import Scoring
from tellwhy.predictions.queries import DATA_NOTE, IS_CURRENT, IS_VISIBLE


def activate_and_publish(
    db: DatabaseSession,
    model: Model,
    scoring_ids: Sequence[str],
    job_id: str,
    should_publish: bool | None,
    *,
    as_history: bool = False,
) -> list[dict[str, Any]]:
    """Activate a job's scorings, publish them according to `should_publish`, and summarise each."""
    caller, summaries = _load_submitter(db, job_id), []
    scorings = _activate_scorings(db, model, scoring_ids)
    notes = select(Scoring.id, DATA_NOTE).where(Scoring.id.in_(scoring_ids))
    data_notes: dict[str, str | None] = dict(db.execute(notes).all())
    for scoring in scorings:
        blocker = get_publish_blocker(db, model, scoring.course) if should_publish is None else None
        is_published = scoring.published_at is not None  # possible if the scoring is unchanged
        if should_publish is not False and not blocker and not (as_history and is_published):
            publish_scoring(db, caller, scoring, as_history=as_history)
            is_published = True
        note = f"Not published: {blocker}. Set `publish` to true."
        summaries.append(
            {
                "id": scoring.id,
                "course": scoring.course,
                "students": scoring.students,
                "at_risk": scoring.students_at_risk,
                "published": is_published,
                "note": note if blocker and not is_published else None,
                "data_note": data_notes[scoring.id],
            }
        )
    prune_scorings(db, model.dataset)
    return summaries


def _load_submitter(db: DatabaseSession, job_id: str) -> Principal:
    """Return a job's submitter: `system` for the scheduler or a deleted key."""
    key = db.scalar(
        select(KeyRow).join(JobRow, JobRow.submitted_by == KeyRow.id).where(JobRow.id == job_id)
    )
    if key is None:
        return Principal("", "job", "system", "admin", None, None, None, None)
    role: Any = key.role
    scope = key.dataset, key.courses, key.advisor, key.student
    return Principal(key.id, key.kind, key.name, role, *scope, identity=key.identity)


def _activate_scorings(db: DatabaseSession, model: Model, ids: Sequence[str]) -> list[Scoring]:
    """Mark the scorings in `ids` as the latest of `model` for their courses."""
    manifest.lock_dataset(db, model.dataset)
    scorings = db.scalars(select(Scoring).where(Scoring.id.in_(ids)).order_by(Scoring.course)).all()
    if len(scorings) < len(ids):
        raise ConflictError("A scoring was deleted while this job ran. Score the courses again.")
    courses = [scoring.course for scoring in scorings]
    statement = update(Scoring).where(Scoring.model == model.name, Scoring.course.in_(courses))
    db.execute(statement.values(latest=Scoring.id.in_(ids)))
    db.execute(update(Scoring).where(Scoring.id.in_(ids)).values(job=None))
    return list(scorings)


def get_model_defect(model: Model) -> str | None:
    """Return why `model` is published only on explicit request, or None."""
    if not model.calibrated:  # it needs no local evidence, so only contrary evidence blocks it
        _, max_auc = model.card["intervals"].get("auc", (0, 1))
        return "the model is worse than its baseline" if max_auc < 0.5 else None
    if not model.beats_baseline:
        return "the model does not beat its baseline"
    if model.recipe["fairness"] and not model.card["monotone"]:
        return "the model counts more work or better marks against some students"
    return None


def get_publish_blocker(db: DatabaseSession, model: Model, course: str) -> str | None:
    """Return why a scoring of `course` is published only on explicit request, or None."""
    if defect := get_model_defect(model):
        return defect
    in_course = Scoring.dataset == model.dataset, Scoring.course == course
    current_model = db.scalar(select(Scoring.model).where(*in_course, IS_CURRENT))
    if current_model not in (None, model.name):
        return f"it would replace the published model {current_model!r}"
    return None


def publish_scoring(
    db: DatabaseSession, caller: Principal, scoring: Scoring, *, as_history: bool = False
) -> None:
    """Publish `scoring`. Withdraw the one of its day, and later ones unless `as_history`."""
    manifest.lock_dataset(db, scoring.dataset)
    day = scoring.as_of_day
    db.execute(
        update(Scoring)
        .where(Scoring.dataset == scoring.dataset, Scoring.course == scoring.course)
        .where(Scoring.as_of_day == day if as_history else Scoring.as_of_day >= day)
        .values(published_at=None)
    )
    db.execute(update(Scoring).where(Scoring.id == scoring.id).values(published_at=get_utc_now()))
    audit.record_action(
        db, caller, "scoring.publish", scoring.dataset, course=scoring.course, subject=scoring.id
    )


def withdraw_scorings(
    db: DatabaseSession, dataset: str, courses: Sequence[str], scored_since: datetime | None = None
) -> None:
    """Unpublish the scorings of `courses`: all, or those created since `scored_since`."""
    manifest.lock_dataset(db, dataset)
    statement = update(Scoring).where(Scoring.dataset == dataset, Scoring.course.in_(courses))
    if scored_since:
        statement = statement.where(Scoring.scored_at >= scored_since)
    db.execute(statement.values(published_at=None))
    prune_scorings(db, dataset)


def delete_scoring(db: DatabaseSession, caller: Principal, scoring: Scoring) -> None:
    db.execute(delete(Scoring).where(Scoring.id == scoring.id))
    audit.record_action(
        db, caller, "scoring.delete", scoring.dataset, course=scoring.course, subject=scoring.id
    )


def prune_scorings(db: DatabaseSession, dataset: str) -> None:
    """Delete replaced scorings, and those that failed or cancelled jobs wrote."""
    is_pending = exists().where(JobRow.id == Scoring.job, JobRow.state.in_(UNFINISHED_STATES))
    db.execute(delete(Scoring).where(Scoring.dataset == dataset, ~IS_VISIBLE, ~is_pending))
