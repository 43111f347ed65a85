"""Storage of advisors' judgements, decisions and contacts."""

import hashlib
from typing import TYPE_CHECKING, Any

from sqlalchemy import delete, select

from tellwhy.access.principal import build_not_found_error
from tellwhy.advising.orm import FIELD_CONDITION, SIMULATED_CONDITION, Contact, Judgement
from tellwhy.advising.queries import select_actions, select_decisions
from tellwhy.advising.schemas import ACTIONS, ContactRequest, FieldDecisionRequest, JudgementRequest
from tellwhy.core.clock import get_utc_now
from tellwhy.core.errors import ConflictError
from tellwhy.decisions.orm import Decision

if TYPE_CHECKING:
    from tellwhy.advising.scope import AdvisingScope

OPPOSITE_OUTCOME = {"pass": "fail", "fail": "pass"}


def load_actions(scope: AdvisingScope, student: str) -> dict[str, Any]:
    """Return the caller's judgements, decisions and contacts for `student`."""
    db, actor = scope.db, scope.caller.actor
    decisions = select_decisions(scope.build_filter(Decision), Decision.participant == actor)
    judgements, contacts = (
        db.scalars(select_actions(scope, table).filter_by(student=student, advisor=actor)).all()
        for table in (Judgement, Contact)
    )
    return {
        "judgements": {row.course: row for row in judgements},
        "decisions": db.execute(decisions.where(Decision.student == student)).all(),
        "contacts": contacts,
    }


def record_judgement(scope: AdvisingScope, student: str, request: JudgementRequest) -> Judgement:
    """Store the caller's own forecast for `student`. Idempotent."""
    scope.check_enrolment(student, request.course)
    key = _build_judgement_key(scope, student, request.course)
    row = {"answer": request.answer, "unaided": scope.is_unaided(student)}
    scope.db.execute(scope.db.build_insert(Judgement).values(key | row).on_conflict_do_nothing())
    stored = scope.db.scalars(select(Judgement).filter_by(**key)).one()
    if stored.answer != request.answer:
        raise ConflictError(
            f"Your judgement of this student in {request.course!r} is already `{stored.answer}`. "
            "Agree with or overrule the prediction to record your current view."
        )
    return stored


def record_decision(scope: AdvisingScope, prediction: Any, request: FieldDecisionRequest) -> Any:
    """Store the caller's decision on `prediction`, at most one per advisor. Idempotent."""
    if not prediction.published:
        raise ConflictError(f"Prediction {prediction.id} is a trial. Publish it first.")
    db, student, course = scope.db, prediction.student, prediction.course
    advice = "fail" if prediction.at_risk else "pass"
    enrolments = scope.enrolments.filter(student=student, course=course).to_dicts()
    outcomes = ("fail" if row["status"] == "withdrew" else row["outcome"] for row in enrolments)
    actor = scope.caller.actor
    key = {"dataset": scope.dataset.name, "task": str(prediction.id), "participant": actor}
    answer = {
        "final": advice if request.decision == "agree" else OPPOSITE_OUTCOME[advice],
        "action": request.action,
        "note": request.note,
    }
    context = {
        "condition": SIMULATED_CONDITION if request.simulated else FIELD_CONDITION,
        "initial": _get_unaided_answer(scope, student, course, request.initial),
        "advice": advice,
        # Stored only where it was known at the time; later outcomes are joined in when read.
        "truth": next(outcomes, None),
        "seconds": request.seconds,
        "helped": ACTIONS[request.action][1],
        "risk": prediction.risk if prediction.calibrated else None,
        **{name: getattr(prediction, name) for name in ("course", "student", "model")},
    }
    db.execute(db.build_insert(Decision).values(key | answer | context).on_conflict_do_nothing())
    key_filters = (getattr(Decision, name) == value for name, value in key.items())
    stored = db.execute(select_decisions(*key_filters)).one()
    if any(getattr(stored, name) != value for name, value in answer.items()):
        raise ConflictError(
            "You have already decided on this prediction. Record later help as a contact, or "
            f"delete decision {stored.id} to correct it."
        )
    scope.record_access("risk.decision", [student], course)  # the response includes the advice
    return stored


def record_contact(scope: AdvisingScope, student: str, request: ContactRequest) -> Contact:
    """Store a contact with `student`. Idempotent within one UTC day."""
    statuses = scope.get_statuses(student)
    courses = [course for course, status in statuses.items() if status == "running"]
    scope_courses = None
    fingerprint_text = f"{scope.caller.actor}\0{get_utc_now():%F}\0{request.model_dump_json()}"
    if request.course is not None:
        scope.check_enrolment(student, request.course)
        courses = scope_courses = [request.course]
    elif scope.caller.courses is not None:
        scope_courses = list(statuses)
        fingerprint_text += f"\0{scope_courses}"  # never return a duplicate that has a wider scope
    fingerprint = hashlib.sha256(fingerprint_text.encode()).hexdigest()
    key = {"dataset": scope.dataset.name, "student": student, "fingerprint": fingerprint}
    row = {"advisor": scope.caller.actor, "action": request.action, "note": request.note}
    values = key | row | {"courses": courses, "scope_courses": scope_courses}
    scope.db.execute(scope.db.build_insert(Contact).values(values).on_conflict_do_nothing())
    return scope.db.scalars(select(Contact).filter_by(**key)).one()


def delete_action(scope: AdvisingScope, table: Any, id: int, entity_type: str) -> None:
    statement = delete(table).where(table.id == id, scope.build_filter(table))
    student = scope.db.scalar(statement.returning(table.student))
    if student is None:
        raise build_not_found_error(f"such {entity_type}")
    scope.record_access(f"{entity_type}.delete", [student])


def _get_unaided_answer(
    scope: AdvisingScope, student: str, course: str, initial: str | None
) -> str | None:
    """Return the answer given before the risk was disclosed, for the first decision only."""
    key = _build_judgement_key(scope, student, course)
    earlier_decisions = select(Decision.id).filter_by(
        dataset=scope.dataset.name, student=student, course=course, participant=scope.caller.actor
    )
    if scope.db.scalar(select(earlier_decisions.exists())):
        return None
    judged = scope.db.scalar(select(Judgement.answer).filter_by(**key, unaided=True))
    return judged or (initial if scope.is_unaided(student) else None)


def _build_judgement_key(scope: AdvisingScope, student: str, course: str) -> dict[str, str]:
    advisor = scope.caller.actor
    return {"dataset": scope.dataset.name, "student": student, "course": course, "advisor": advisor}
