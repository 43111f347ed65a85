"""Submit discovery jobs, edit tutors, and record learners' ratings and requests."""

from typing import Any

from sqlalchemy import select, update

from tellwhy.access.principal import build_not_found_error
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import ConflictError
from tellwhy.core.storage import generate_id
from tellwhy.jobs import queue
from tellwhy.jobs.orm import JobRow
from tellwhy.tutoring.job_types import DISCOVER_TUTOR
from tellwhy.tutoring.orm import GivenHint, HintRequest, Tutor, TutorLearner
from tellwhy.tutoring.schemas import (
    ClosingRatings,
    DiscoveryRequest,
    HintEdit,
    HintResponse,
    Pacing,
    RequestKind,
    TutorHint,
    TutorReport,
    TutorSummary,
)


def submit_discovery(db: DatabaseSession, discovery: DiscoveryRequest) -> JobRow:
    """Queue a discovery, or return the running job of an identical request."""
    name, arguments = discovery.name, discovery.model_dump(mode="json")
    if db.get(Tutor, name):
        raise ConflictError(f"A tutor named {name!r} exists. Delete it, or use another name.")
    job = queue.submit_job(db, DISCOVER_TUTOR, discovery.dataset, discovery, deduplication_key=name)
    if job.arguments != arguments:
        raise ConflictError(
            f"Job {job.id} is creating a tutor {name!r}. Cancel it, or use another name."
        )
    return job


def build_report(tutor: Tutor) -> TutorReport:
    summary = TutorSummary.model_validate(tutor).model_dump()
    parts = {"pacing": tutor.pacing, "hints": tutor.hints}
    return TutorReport.model_validate(tutor.findings | summary | parts)


def edit_hint(db: DatabaseSession, tutor: Tutor, name: str, edit: HintEdit) -> TutorHint:
    _update_revision(db, tutor)
    hints = {hint["hint"]: hint for hint in tutor.hints}
    if name not in hints:
        raise build_not_found_error(f"hint {name!r}")
    hints[name] = hints[name] | edit.model_dump(exclude_none=True)
    tutor.hints = list(hints.values())
    return TutorHint.model_validate(hints[name])


def set_pacing(db: DatabaseSession, tutor: Tutor, change: Pacing) -> Pacing:
    _update_revision(db, tutor)
    tutor.pacing = tutor.pacing | change.model_dump(exclude_unset=True)
    return Pacing.model_validate(tutor.pacing)


def delete_with_records(db: DatabaseSession, owner: Tutor | TutorLearner) -> None:
    """Delete `owner`. Its actions, hints and requests are deleted by cascade."""
    db.delete(owner)


def _update_revision(db: DatabaseSession, tutor: Tutor) -> None:
    """Lock and reload `tutor` by writing first, so that concurrent edits are not lost."""
    statement = update(Tutor).where(Tutor.name == tutor.name).values(revision=generate_id())
    if not db.connection().execute(statement).rowcount:
        raise build_not_found_error(f"tutor {tutor.name!r}")
    db.refresh(tutor)


def save_ratings(db: DatabaseSession, learner: TutorLearner, ratings: ClosingRatings) -> None:
    _update_learner(db, learner.id, ratings=ratings.model_dump(exclude_none=True))


def _update_learner(db: DatabaseSession, learner: str, **values: Any) -> None:
    """Update and lock `learner`. An earlier deletion is a 404; a later one waits for the commit."""
    statement = update(TutorLearner).filter_by(id=learner).values(values)
    if not db.connection().execute(statement).rowcount:
        raise build_not_found_error("such learner")


def log_request(
    db: DatabaseSession, hint: GivenHint, kind: RequestKind, question: str | None = None
) -> HintRequest:
    _update_learner(db, hint.learner, actions=TutorLearner.actions)  # only takes the lock
    row = HintRequest(
        hint_id=hint.id, dataset=hint.dataset, student=hint.student, kind=kind, question=question
    )
    db.add(row)
    db.flush()
    return row


def log_response(db: DatabaseSession, hint: GivenHint, response: HintResponse) -> HintRequest:
    """Record a typed question or a declined explanation, idempotently."""
    _update_learner(db, hint.learner, actions=TutorLearner.actions)  # serialises retries
    duplicate_query = select(HintRequest).filter_by(hint_id=hint.id, **response.model_dump())
    return db.scalar(duplicate_query) or log_request(db, hint, response.kind, response.question)
