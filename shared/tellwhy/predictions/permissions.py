"""Access control for predictions, student sharing, and the audit of advisors' access."""

from collections.abc import Iterable
from typing import Any

import orjson
from sqlalchemy import (
    ColumnElement,
    Integer,
    Row,
    Text,
    bindparam,
    cast,
    delete,
    func,
    null,
    select,
    true,
)

from tellwhy.access import audit, keys
from tellwhy.access.principal import Principal, build_not_found_error
from tellwhy.access.scope import build_scope_filter
from tellwhy.core.database.async_access import AsyncDatabase, PreparedQuery
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import ForbiddenError
from tellwhy.predictions import queries
from tellwhy.predictions.orm import Prediction, Scoring, Sharing
from tellwhy.predictions.schemas import SharingRequest

TRIAL_ROLES = ("admin", "researcher")
_SHARED_COURSES = PreparedQuery(
    select(cast(Sharing.courses, Text)).where(Sharing.dataset == bindparam("dataset"))
)


def get_sharing(db: DatabaseSession, dataset: str) -> SharingRequest:
    row = db.get(Sharing, dataset)
    return SharingRequest(students=row is not None, courses=row.courses if row else None)


def get_visible_sharing(db: DatabaseSession, caller: Principal, dataset: str) -> SharingRequest:
    """Return the sharing setting without the courses that are outside the scope of `caller`."""
    setting = get_sharing(db, dataset)
    if setting.courses is None:
        return setting
    courses = [course for course in setting.courses if caller.can_access(dataset, course)]
    if caller.advisor:
        scorings = db.execute(select_scorings(db, caller, Scoring.course.in_(courses)))
        courses = sorted({scoring.course for scoring in scorings})
    return SharingRequest(students=bool(courses), courses=courses or None)


async def is_shared(async_db: AsyncDatabase, student: Principal, course: str) -> bool:
    if student.outlook_courses is not None and course not in student.outlook_courses:
        return False
    row = await async_db.fetch_first(_SHARED_COURSES, dataset=student.dataset)
    return row is not None and (row[0] is None or course in orjson.loads(row[0]))


def set_sharing(db: DatabaseSession, dataset: str, request: SharingRequest) -> None:
    previous = get_sharing(db, dataset)
    remaining_courses = request.courses if request.students else []
    is_reduced = remaining_courses is not None and (
        previous.courses is None or not set(previous.courses) <= set(remaining_courses)
    )
    if previous.students and is_reduced:
        keys.revoke_outlooks(db, dataset, except_courses=remaining_courses or [])
    if not request.students:
        db.execute(delete(Sharing).where(Sharing.dataset == dataset))
        return
    statement = db.build_insert(Sharing).values(dataset=dataset, courses=request.courses)
    db.execute(
        statement.on_conflict_do_update(
            index_elements=["dataset"], set_={"courses": statement.excluded.courses}
        )
    )


def _build_scoring_filter(db: DatabaseSession, caller: Principal) -> ColumnElement[bool]:
    state = queries.IS_VISIBLE if caller.role in TRIAL_ROLES else queries.IS_PUBLISHED
    return state & build_scope_filter(db, caller, Scoring)


def _build_prediction_filter(db: DatabaseSession, caller: Principal) -> ColumnElement[bool]:
    if not (caller.advisor or caller.student) and caller.students is None:
        return true()  # the scoring's filter is sufficient, and keeps the query on its index
    students = list_advisees(db, str(caller.dataset), caller.advisor) if caller.advisor else None
    return build_scope_filter(db, caller, Prediction, students)


def select_scorings(
    db: DatabaseSession, caller: Principal, *conditions: ColumnElement[bool]
) -> queries.RowSelect:
    """Select the scorings that `caller` may read. An advisor's `students` counts their advisees.

    Advisors get a null `students_at_risk`, in SQL so that filters and sorts see it too:
    subtracting the flags that they know from it would disclose others without an audit entry.
    """
    scorings = queries.select_scorings(_build_scoring_filter(db, caller), *conditions)
    columns = dict(scorings.selected_columns.items())
    if caller.role == "advisor":
        columns["students_at_risk"] = cast(null(), Integer).label("students_at_risk")
    if caller.advisor or caller.students is not None:
        counts = (
            select(Prediction.scoring, func.count().label("students"))
            .where(_build_prediction_filter(db, caller))
            .group_by(Prediction.scoring)
            .subquery()
        )
        columns["students"] = counts.c.students
        scorings = scorings.join(counts, counts.c.scoring == Scoring.id)
    return scorings.with_only_columns(*columns.values())


def find_scoring(db: DatabaseSession, caller: Principal, scoring_id: str) -> Any:
    row = db.execute(select_scorings(db, caller, Scoring.id == scoring_id)).first()
    if row is None:
        raise build_not_found_error(f"scoring {scoring_id!r}")
    return row


def build_access_filter(db: DatabaseSession, caller: Principal) -> ColumnElement[bool]:
    """Return the condition that limits predictions, joined to scorings, to those of `caller`."""
    condition = _build_scoring_filter(db, caller) & _build_prediction_filter(db, caller)
    if caller.role == "student":
        sharing = get_sharing(db, str(caller.dataset))
        if not sharing.students:
            raise ForbiddenError(
                "Your institution does not show predictions to students. An administrator can "
                "turn that on."
            )
        if caller.outlook_courses == []:
            raise ForbiddenError(
                "This link was revoked when sharing was turned off. Ask for a new link."
            )
        for courses in filter(None, (sharing.courses, caller.outlook_courses)):
            condition &= Scoring.course.in_(courses)
    return condition


def list_advisees(db: DatabaseSession, dataset: str, advisor: str) -> list[str]:
    from tellwhy.datasets.store import views

    rows = views.open_dataset_view(db, dataset, courses=[], live=False).scan("advisees")
    return rows.filter(advisor=advisor).collect()["student"].to_list()


def resolve_student_id(
    db: DatabaseSession, dataset: str, id_or_alias: str, courses: list[str] | None = None
) -> str:
    """Return the id for `id_or_alias`. With `courses`, resolve only their students' aliases."""
    if not is_alias(id_or_alias):
        return id_or_alias
    from tellwhy.datasets.store import views

    view = views.open_dataset_view(db, dataset, courses=courses or [], live=False)
    student_id = view.identities.find_exact(id_or_alias) or id_or_alias
    rosters = view.load_rosters(courses or []).values()
    is_in_scope = not courses or any(student_id in roster.students for roster in rosters)
    return student_id if is_in_scope else id_or_alias


def is_alias(id_or_alias: str) -> bool:
    return ":" in id_or_alias or "@" in id_or_alias


def find_prediction(
    db: DatabaseSession, caller: Principal, *conditions: ColumnElement[bool]
) -> Row[*tuple[Any, ...]]:
    statement = queries.select_predictions(build_access_filter(db, caller), *conditions)
    if (row := db.execute(statement).first()) is None:
        raise build_not_found_error("such prediction")
    return row


def record_access(
    db: DatabaseSession, caller: Principal, action: str, students: Iterable[str]
) -> None:
    """Audit an advisor's access: their judgement is unaided only until they have seen a risk."""
    if caller.role == "advisor":
        audit.record_action(db, caller, f"risk.{action}", caller.dataset, set(students))
