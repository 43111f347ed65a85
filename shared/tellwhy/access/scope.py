"""The scope rule for stored rows and attributes. `Principal.can_access` applies it to single ids.

The rule uses a table's column names: `dataset`, `course` or `scope_courses`, `student`,
and, for a private record, `advisor` or `participant`.
"""

from collections.abc import Callable, Collection
from typing import Any

import orjson
from sqlalchemy import ColumnElement, Text, and_, cast, select, true

from tellwhy.access.orm import KeyRow
from tellwhy.access.principal import Principal
from tellwhy.core.database.session import DatabaseSession


def build_scope_filter(
    db: DatabaseSession,
    caller: Principal,
    table: Any,
    advisees: Collection[str] | None = None,
    *,
    any_author: bool = False,
) -> ColumnElement[bool]:
    """Return the condition for the rows of `table` that `caller` may read.

    `advisees` limits the students, and is required if `caller.advisor` is set and `table` has a
    `student` column. Set `any_author` only to read columns that advisors share with each other.
    """
    conditions = []
    if caller.dataset is not None:
        conditions.append(table.dataset == caller.dataset)
    if caller.courses is not None:
        if hasattr(table, "scope_courses"):
            is_in_scope = set(caller.courses).issuperset
            conditions.append(match_course_lists(db, table.scope_courses, is_in_scope))
        else:
            conditions.append(table.course.in_(caller.courses))
    if hasattr(table, "student"):
        if caller.student is not None:
            conditions.append(table.student == caller.student)
        if caller.students is not None:
            conditions.append(table.student.in_(caller.students))
        if caller.advisor is not None or advisees is not None:
            conditions.append(table.student.in_(advisees or ()))
    author = getattr(table, "advisor", None) or getattr(table, "participant", None)
    if author is not None and caller.role == "advisor" and not any_author:
        conditions.append(author == caller.actor)
    return and_(true(), *conditions)


def match_course_lists(
    db: DatabaseSession, column: Any, predicate: Callable[[list[str]], bool]
) -> ColumnElement[bool]:
    """Return the condition that the JSON list in `column` is not null and meets `predicate`."""
    # SQLite and PostgreSQL share no JSON set operator, and a table has few distinct lists.
    encoded = cast(column, Text)
    distinct_lists = db.scalars(select(encoded).where(column.is_not(None)).distinct())
    return encoded.in_([text for text in distinct_lists if predicate(orjson.loads(text))])


def can_read_sensitive_attributes(db: DatabaseSession, caller: Principal) -> bool:
    """Return False for an integration key, and for every token or session derived from one."""
    key = db.get(KeyRow, caller.key_id)
    while key is not None and key.parent is not None:
        key = db.get(KeyRow, key.parent)
    return key is not None and key.role != "integration"
