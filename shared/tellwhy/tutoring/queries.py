"""Queries for tutors, learners and hints. The `find_*` functions enforce the caller's scope."""

from collections import defaultdict
from typing import Any

from sqlalchemy import Select, select
from sqlalchemy.orm import undefer

from tellwhy.access.principal import Principal, build_not_found_error
from tellwhy.core.database.session import DatabaseSession
from tellwhy.tutoring.analytics import HintRecord, UsageLog, compute_quarter
from tellwhy.tutoring.orm import GivenHint, HintRequest, Tutor, TutorAction, TutorLearner

type Query = Select[*tuple[Any, ...]]


def find_tutor(db: DatabaseSession, caller: Principal, name: str) -> Tutor:
    tutor = db.get(Tutor, name)
    if tutor is None or not caller.can_access(tutor.dataset):
        raise build_not_found_error(f"tutor {name!r}")
    return tutor


def check_student(db: DatabaseSession, caller: Principal, dataset: str, student: str) -> None:
    """Check `caller`'s scope. An action has no course, so a course scope requires enrolment."""
    caller.check_access("such learner", dataset, student=student)
    if caller.courses is not None:
        from tellwhy.datasets.store import views

        view = views.open_dataset_view(db, dataset, caller.courses, live=False)
        if not any(view.is_enrolled(course, student) for course in view.list_course_ids()):
            raise build_not_found_error("such learner")


def find_learner(db: DatabaseSession, caller: Principal, name: str, student: str) -> TutorLearner:
    """Return the state of `student` in the tutor `name`."""
    check_student(db, caller, find_tutor(db, caller, name).dataset, student)
    if learner := db.scalar(select(TutorLearner).filter_by(tutor=name, student=student)):
        return learner
    raise build_not_found_error("such learner")


def find_hint(db: DatabaseSession, caller: Principal, id: str) -> GivenHint:
    hint = db.get(GivenHint, id, options=[undefer(GivenHint.evidence)])
    if hint is None or not caller.can_access(hint.dataset, student=hint.student):
        raise build_not_found_error("such hint")
    check_student(db, caller, hint.dataset, hint.student)
    return hint


def get_hint_tutor(db: DatabaseSession, hint: GivenHint) -> Tutor:
    if tutor := db.scalar(select(Tutor).join(TutorLearner).where(TutorLearner.id == hint.learner)):
        return tutor
    raise build_not_found_error("such hint")


def select_tutors(dataset: str | None) -> Query:
    tutors = select(Tutor).order_by(Tutor.created_at.desc(), Tutor.name)
    return tutors.filter_by(dataset=dataset) if dataset else tutors


def select_learners(tutor: Tutor) -> Query:
    return select(TutorLearner).filter_by(tutor=tutor.name).order_by(TutorLearner.student)


def select_actions(tutor: Tutor) -> Query:
    actions = select(TutorAction).join(TutorLearner).where(TutorLearner.tutor == tutor.name)
    return actions.order_by(TutorLearner.student, TutorAction.time_ms, TutorAction.number)


def select_learner_hints(learner: TutorLearner) -> Query:
    return select(GivenHint).filter_by(learner=learner.id).order_by(GivenHint.action.desc())


def select_given_hints(tutor: Tutor) -> Query:
    return _select_from_hints(tutor, GivenHint).order_by(TutorLearner.student, GivenHint.action)


def select_requests(tutor: Tutor) -> Query:
    return _select_from_hints(tutor, HintRequest).join(HintRequest).order_by(HintRequest.id.desc())


def list_typed_questions(db: DatabaseSession, tutor: Tutor, limit: int) -> list[Any]:
    """Return the latest (question, hint text) pairs."""
    query = _select_from_hints(tutor, HintRequest.question, GivenHint.text).join(HintRequest)
    query = query.where(HintRequest.kind == "other").order_by(HintRequest.id.desc())
    return list(db.execute(query.limit(limit)))


def load_usage(db: DatabaseSession, tutor: Tutor) -> UsageLog:
    requests = defaultdict(set)
    request_query = _select_from_hints(tutor, HintRequest.hint_id, HintRequest.kind)
    for hint_id, kind in db.execute(request_query.join(HintRequest)):
        requests[hint_id].add(kind)
    hint_query = _select_from_hints(
        tutor,
        *(GivenHint.id, GivenHint.learner, GivenHint.hint, GivenHint.level, GivenHint.followed),
        *(GivenHint.active_ms, TutorLearner.active_ms, GivenHint.action, TutorLearner.actions),
    )
    hints = [
        HintRecord(learner, hint, level, followed, compute_quarter(*timing), requests[id])
        for id, learner, hint, level, followed, *timing in db.execute(hint_query)
    ]
    ratings = db.scalars(select(TutorLearner.ratings).where(TutorLearner.tutor == tutor.name))
    behaviours = {hint["hint"]: hint["behaviour"] for hint in tutor.hints}
    return UsageLog(behaviours, hints, [row or {} for row in ratings])


def _select_from_hints(tutor: Tutor, *columns: Any) -> Query:
    query = select(*columns).join_from(GivenHint, TutorLearner)
    return query.where(TutorLearner.tutor == tutor.name)
