"""Converts a course's assignments to `assessments`, `extensions` and `submissions` rows."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from tellwhy.integrations.connectors.canvas.course_calendar import CourseCalendar
from tellwhy.integrations.connectors.canvas.resources import (
    Assignment,
    EffectiveDueDates,
    Submission,
)
from tellwhy.integrations.connectors.canvas.roster import Row, build_unique_names

# Canvas records no submission time for these, so it cannot tell whether the work is missing.
_OFFLINE_TYPES = {"none", "on_paper", "external_tool", "attendance", "wiki_page", ""}


def is_assessed(assignment: Assignment) -> bool:
    types = [assignment.grading_type, *assignment.submission_types]
    return assignment.published and "not_graded" not in types


def build_coursework(
    assignments: Sequence[Assignment],
    due_dates: EffectiveDueDates,
    submissions: Iterable[Submission],
    *,
    students: Collection[str],
    group_weights: Mapping[str, float] | None,
    calendar: CourseCalendar,
) -> dict[str, list[Row]]:
    """Return the rows by table name. `group_weights` is None if the course sums points."""
    names = build_unique_names({assignment.id: assignment.name for assignment in assignments})
    weights = _compute_weights(assignments, group_weights)
    by_key = {(row.assignment_id, row.user_id): row for row in submissions}
    tables: dict[str, list[Row]] = {"assessments": [], "extensions": [], "submissions": []}
    for assignment in assignments:
        name, is_online = names[assignment.id], _is_online(assignment)
        due_days = {
            student: calendar.compute_day(due_date.due_at)
            for student, due_date in due_dates.get(assignment.id, {}).items()
            if is_online and student in students
        }
        class_due_day = calendar.compute_day(assignment.due_at) if is_online else None
        if class_due_day is None:
            counts = Counter(sorted(day for day in due_days.values() if day is not None))
            class_due_day = counts.most_common(1)[0][0] if counts else None
        is_quiz = assignment.is_quiz_lti_assignment or "online_quiz" in assignment.submission_types
        tables["assessments"].append(
            {
                "assessment": name,
                "kind": "quiz" if is_quiz else "assignment",
                "due_day": class_due_day,
                "weight": weights[assignment.id],
            }
        )
        for student in students:
            key = {"student": student, "assessment": name}
            submission = by_key.get((assignment.id, student))
            due_day = None if submission and submission.excused else due_days.get(student)
            if due_day != class_due_day:
                tables["extensions"].append(key | {"due_day": due_day})
            if submission and (row := _build_submission(submission, assignment, due_day, calendar)):
                tables["submissions"].append(key | row)
    return tables


def _is_online(assignment: Assignment) -> bool:
    has_online_type = bool(set(assignment.submission_types) - _OFFLINE_TYPES)
    return has_online_type or bool(assignment.is_quiz_lti_assignment)


def _build_submission(
    submission: Submission, assignment: Assignment, due_day: int | None, calendar: CourseCalendar
) -> Row | None:
    """Return the first attempt's day and the posted score, or None if nothing was submitted."""
    score = graded_day = None
    if submission.posted_at and submission.score is not None and not submission.excused:
        graded_at = max(submission.posted_at, submission.graded_at or submission.posted_at)
        graded_day = calendar.compute_day(graded_at)
        if assignment.points_possible:
            score = 100 * submission.score / assignment.points_possible
    attempts = (submission, *submission.submission_history)
    submitted_at = min(filter(None, (attempt.submitted_at for attempt in attempts)), default=None)
    submitted_day = calendar.compute_day(submitted_at)
    if submitted_day is None:
        # A zero for online work is the penalty for missing it. Any other mark implies that the
        # work was received outside Canvas, and nothing shows that it was late.
        is_missing = submission.missing or (_is_online(assignment) and not submission.score)
        if graded_day is None or is_missing:
            return None
        submitted_day = graded_day if due_day is None else min(graded_day, due_day)
    return {
        "submitted_day": submitted_day,
        "score": score,
        "graded_day": None if score is None else graded_day,
    }


def _compute_weights(
    assignments: Sequence[Assignment], group_weights: Mapping[str, float] | None
) -> dict[str, float]:
    """Return each assignment's percentage of the final score. Drop rules are ignored."""
    groups: dict[str, dict[str, float]] = defaultdict(dict)
    for assignment in assignments:
        group = "" if group_weights is None else assignment.assignment_group_id or ""
        points = 0 if assignment.omit_from_final_grade else assignment.points_possible or 0
        groups[group][assignment.id] = points
    weights: dict[str, float] = {}
    for group, points_by_id in groups.items():
        group_weight = 100 if group_weights is None else group_weights.get(group, 0)
        total = sum(points_by_id.values()) or 1
        weights |= {id: group_weight * points / total for id, points in points_by_id.items()}
    return weights
