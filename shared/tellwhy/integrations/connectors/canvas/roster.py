"""Converts a course's enrolments to `students`, `enrolments`, `groups` and `teachers` rows."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from tellwhy.integrations.connectors.canvas.course_calendar import CourseCalendar
from tellwhy.integrations.connectors.canvas.resources import Enrollment, User

Row = dict[str, Any]

# The test student is a `StudentViewEnrollment`.
STUDENT_TYPE = "StudentEnrollment"
TEACHER_TYPES = ("TeacherEnrollment", "TaEnrollment")
# In the other states, the user never had access to the course.
ENROLLED_STATES = ("active", "completed", "inactive", "deleted")
# Canvas withholds the activity of an enrolment in any other state.
READABLE_STATES = ("active", "completed")
DEFAULT_WITHDRAWN_STATES = ("inactive", "deleted")


@dataclass(frozen=True)
class OutcomeRules:
    now: datetime
    pass_mark: float | None
    withdrawn_states: Collection[str]


def group_by_student(enrollments: Iterable[Enrollment]) -> dict[str, list[Enrollment]]:
    """Return each student's enrolments, one per section, the most active state first."""
    by_student = defaultdict(list)
    for row in enrollments:
        if row.type == STUDENT_TYPE and row.enrollment_state in ENROLLED_STATES:
            by_student[row.user_id].append(row)
    for rows in by_student.values():
        rows.sort(key=lambda row: ENROLLED_STATES.index(row.enrollment_state))
    return by_student


def is_readable(rows: Sequence[Enrollment]) -> bool:
    return rows[0].enrollment_state in READABLE_STATES


def build_unique_names(names: Mapping[str, str | None]) -> dict[str, str]:
    """Return the name of each id, with the id appended where the name is shared or blank."""
    titles = {id: " ".join((name or "").split())[:200] for id, name in names.items()}
    counts = Counter(title.casefold() for title in titles.values())
    suffixed = {id: f"{title} ({id})".lstrip() for id, title in titles.items()}
    counts.update(name.casefold() for name in suffixed.values())
    return {
        id: title if title and counts[title.casefold()] == 1 else suffixed[id]
        for id, title in titles.items()
    }


def build_students(students: Mapping[str, list[Enrollment]], users: Iterable[User]) -> list[Row]:
    emails = {user.id: user.email for user in users}
    rows = []
    for student, (first, *_) in students.items():
        user = first.user or User(id=student)
        rows.append(
            {
                "student": student,
                "name": user.name,
                "email": emails.get(student),
                "institution_id": first.sis_user_id or user.sis_user_id,
            }
        )
    return rows


def build_enrolments(
    students: Mapping[str, list[Enrollment]], calendar: CourseCalendar, rules: OutcomeRules
) -> list[Row]:
    scores = {student: _get_final_score(rows[0]) for student, rows in students.items()}
    # In a course that is not graded in Canvas, every final score is zero or null.
    has_results = calendar.has_ended(rules.now) and any(scores.values())
    deadline = _find_withdrawal_deadline(students, calendar)
    enrolments = []
    for student, rows in students.items():
        state, left_at = rows[0].enrollment_state, None
        if state != "active":
            changes = (row.updated_at for row in rows if row.enrollment_state == state)
            left_at = max(filter(None, changes), default=rules.now)
        has_left_early = left_at is not None and (deadline is None or left_at < deadline)
        score, outcome = scores[student] if has_results else None, None
        if has_left_early and state in rules.withdrawn_states:
            score, outcome = None, "fail"
        elif score is not None and rules.pass_mark is not None:
            outcome = "pass" if score >= rules.pass_mark else "fail"
        joined_at = min(filter(None, (row.created_at for row in rows)), default=None)
        enrolments.append(
            {
                "student": student,
                "joined_day": calendar.compute_day(joined_at),
                "left_day": calendar.compute_day(left_at) if has_left_early else None,
                "outcome": outcome,
                "score": score,
                "is_left_day_estimated": left_at is not None,
                "is_history_unavailable": not is_readable(rows),
            }
        )
    return enrolments


def build_groups(
    students: Mapping[str, list[Enrollment]], section_names: Mapping[str, str]
) -> list[Row]:
    return [
        {"group": _get_section_name(row, section_names), "student": student}
        for student, rows in students.items()
        for row in rows
        if is_readable(rows) and row.enrollment_state == rows[0].enrollment_state
    ]


def build_teachers(
    enrollments: Iterable[Enrollment], section_names: Mapping[str, str], calendar: CourseCalendar
) -> list[Row]:
    """Return a row per teacher and section, or one with a null `group` for the whole course."""
    states = READABLE_STATES if calendar.is_concluded else ("active",)
    groups: dict[str, set[str | None]] = defaultdict(set)
    for row in enrollments:
        if row.type in TEACHER_TYPES and row.enrollment_state in states:
            is_limited = row.limit_privileges_to_course_section
            groups[row.user_id].add(_get_section_name(row, section_names) if is_limited else None)
    return [
        {"teacher": f"canvas:{user_id}", "group": group}
        for user_id, names in groups.items()
        for group in ([None] if None in names else sorted(filter(None, names)))
    ]


def _get_section_name(enrollment: Enrollment, section_names: Mapping[str, str]) -> str:
    section_id = enrollment.course_section_id
    return section_names.get(section_id) or f"({section_id})"


def _get_final_score(enrollment: Enrollment) -> float | None:
    if (grades := enrollment.grades) is None:
        return None
    return grades.final_score if grades.override_score is None else grades.override_score


def _find_withdrawal_deadline(
    students: Mapping[str, list[Enrollment]], calendar: CourseCalendar
) -> datetime | None:
    """Return the time from which a change of state closes the course, and is no withdrawal."""
    deadlines = [calendar.end_at]
    if calendar.is_concluded:
        # Concluding a course completes all of its enrolments at about the same time.
        completed = (rows[0] for rows in students.values())
        times = [r.updated_at for r in completed if r.enrollment_state == "completed"]
        if known_times := sorted(filter(None, times)):
            deadlines.append(known_times[len(known_times) // 2] - timedelta(days=1))
    return min(filter(None, deadlines), default=None)
