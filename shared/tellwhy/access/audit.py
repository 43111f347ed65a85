"""The audit log of access to student data and of changes to credentials."""

from collections.abc import Iterable

from sqlalchemy import insert

from tellwhy.access.orm import AuditRow
from tellwhy.access.principal import Principal
from tellwhy.core.clock import get_utc_now
from tellwhy.core.database.session import DatabaseSession


def record_action(
    db: DatabaseSession,
    caller: Principal,
    action: str,
    dataset: str | None = None,
    students: Iterable[str | None] = (None,),
    course: str | None = None,
    subject: str | None = None,
) -> None:
    """Insert one entry per student. `subject` is the id of another object, never of a student."""
    entry = {"at": get_utc_now(), "actor": caller.actor, "role": caller.role, "action": action}
    entry |= {"dataset": dataset, "course": course, "subject": subject}
    if entries := [entry | {"student": student} for student in students]:
        db.connection().execute(insert(AuditRow), entries)
