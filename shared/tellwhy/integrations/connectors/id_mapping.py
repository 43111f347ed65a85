"""Maps a platform's course and user ids to the ids that the dataset uses."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from tellwhy.datasets.ingestion.staging import StagedImport
from tellwhy.datasets.store.identity_resolution import build_alias
from tellwhy.integrations.connectors.source import SourceCourse
from tellwhy.integrations.connectors.state import CourseState

# A stored course whose start is further than this from the platform's is another run of it.
MAX_START_DIFFERENCE_DAYS = 90


def assign_course_names(
    courses: Iterable[SourceCourse],
    states: Mapping[str, CourseState],
    course_rows: Mapping[str, Mapping[str, Any]],
    reserved_names: Iterable[str],
) -> dict[str, str]:
    """Return the dataset's id of each course. A synced course keeps its id when it is renamed."""
    taken = {*reserved_names, *(state.course for state in states.values())}
    names = {}
    for course in courses:
        name = states[course.id].course
        if name is None or _is_later_run(course, course_rows.get(name, {})):
            candidates = [
                course.name,
                f"{course.name} ({course.starts_on or course.id})",
                f"{course.name} ({course.starts_on}, {course.id})",
            ]
            available = (
                candidate
                for candidate in candidates
                if candidate not in taken and _is_same_run(course, course_rows.get(candidate, {}))
            )
            name = next(available, candidates[-1])
            taken.add(name)
        names[course.id] = name
    return names


def _is_same_run(course: SourceCourse, stored: Mapping[str, Any]) -> bool:
    if not (course.starts_on and stored.get("starts_on")):
        return True
    return bool(abs((course.starts_on - stored["starts_on"]).days) <= MAX_START_DIFFERENCE_DAYS)


def _is_later_run(course: SourceCourse, stored: Mapping[str, Any]) -> bool:
    """Detect a course that was reset for a new term, which must not overwrite the earlier term."""
    if _is_same_run(course, stored) or not (course.starts_on and stored["length_days"]):
        return False
    return bool((course.starts_on - stored["starts_on"]).days >= stored["length_days"])


def read_user_aliases(staged: StagedImport, kind: str) -> dict[str, str]:
    """Return the student of each platform user id that has an alias."""
    aliases = staged.base.table_store.read("aliases")
    kinds = [name for name in aliases["kind"].unique() if build_alias(name, "") == f"{kind}:"]
    rows = aliases.filter(pl.col("kind").is_in(kinds))
    return dict(zip(rows["value"].to_list(), rows["student"].to_list(), strict=True))


def match_new_users(
    staged: StagedImport, kind: str, users: pl.DataFrame, known: Mapping[str, str]
) -> dict[str, str]:
    """Return a student id for each of `users` who is neither in `known` nor erased.

    A stored student matches by institution id, or else by email address, unless two users share
    that value or the student has another account on this platform.
    """
    new_users = users.filter(~pl.col("student").is_in(list(known)))
    rows = new_users.select("student", "institution_id", pl.col("email").str.to_lowercase()).rows()
    if not rows:
        return {}
    identifiers = {user: [f"{kind}:{user}", *filter(None, values)] for user, *values in rows}
    counts = Counter(value for values in identifiers.values() for value in set(values))
    erased = staged.find_erased(counts.keys())
    identities, taken = staged.base.identities, set(known.values())
    students = {}
    for user, institution_id, email in rows:
        if not erased.isdisjoint(identifiers[user]):
            continue
        unique_values = (value for value in (institution_id, email) if counts[value] == 1)
        candidates = [identities.find_exact(value) for value in unique_values]
        candidates.append(institution_id if counts[institution_id] == 1 else None)
        student = next((id for id in candidates if id and id not in taken), f"{kind}-{user}")
        students[user] = student
        taken.add(student)
    staged.add_note("skipped", "Their student has been erased.", rows=len(rows) - len(students))
    return students
