"""Stores the course roles shown by a log, which identify staff in a list without roles."""

from collections.abc import Mapping

import polars as pl

from tellwhy.datasets.ingestion.staging import StagedImport
from tellwhy.datasets.name_matching import match_names
from tellwhy.datasets.store.table_store import IS_STAFF, merge_logged_rows


def record_roles(staged: StagedImport, roles: pl.DataFrame) -> None:
    """Store rows of `course`, `student`, `name` and `role` in the `logged` table.

    Staff are stored even without events, since a later participants list includes them.
    """
    table_store = staged.base.table_store
    roles = roles.group_by("course", "student").agg(pl.max("name", "role"))
    for (course,), rows in roles.partition_by("course", as_dict=True).items():
        before = table_store.read("logged", [course])
        rows = rows.filter(IS_STAFF | pl.col("student").is_in(before["student"].implode()))
        rows = staged.drop_erased(rows, "student")
        after = merge_logged_rows(rows.lazy(), before.lazy())
        if course in staged.courses and not after.equals(before):
            table_store.changed["logged", course] = after
            new_staff = after.filter(IS_STAFF).join(before.filter(IS_STAFF), "student", "anti")
            _remove_staff_enrolments(staged, course, set(new_staff["student"]))


def match_roles(staged: StagedImport, course: str, names: Mapping[str, str]) -> dict[str, str]:
    """Return the logged role for each key of `names` whose name identifies one logged person."""
    return {key: role for _, key, role in _match_logged_people(staged, course, names)}


def _match_logged_people(
    staged: StagedImport, course: str, names: Mapping[str, str]
) -> list[tuple[str, str, str]]:
    logged = staged.base.table_store.read("logged", [course]).drop_nulls("name")
    roles = dict(logged.drop_nulls("role").select("student", "role").iter_rows())
    if not roles:
        return []
    matches, _ = match_names(dict(logged.select("student", "name").iter_rows()), names)
    return [(person, key, roles[person]) for person, key in matches.items() if person in roles]


def _remove_staff_enrolments(staged: StagedImport, course: str, new_staff: set[str]) -> None:
    """Remove the staff whom a participants list enrolled before any log was imported."""
    table_store = staged.base.table_store
    enrolments = table_store.read("enrolments", [course])
    if not new_staff or enrolments.is_empty():
        return
    students = table_store.read("students").join(enrolments, "student", "semi").drop_nulls("name")
    names = dict(students.select("student", "name").iter_rows())
    identities = staged.create_view().identities
    staff = [
        student
        for person, student, _ in _match_logged_people(staged, course, names)
        if person in new_staff and person not in identities.aliases
    ]
    has_no_result = pl.col("outcome").is_null() & pl.col("score").is_null()
    removed = enrolments.filter(pl.col("student").is_in(staff) & has_no_result)["student"]
    if len(removed):
        is_removed = pl.col("student").is_in(removed.implode())
        table_store.changed["enrolments", course] = enrolments.filter(~is_removed)
        staged.report.add_not_enrolled(names[student] for student in removed)
        reason = "The log shows that these people are staff, so their enrolments were removed."
        staged.add_note("note", reason, rows=len(removed))
