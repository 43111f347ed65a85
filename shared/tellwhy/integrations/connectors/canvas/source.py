"""The Canvas source: which resources a sync requests, and when."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import cached_property, partial

import polars as pl

from tellwhy.core.clock import get_utc_now
from tellwhy.datasets.tables import TABLES
from tellwhy.integrations.connectors.canvas import activity, coursework, resources, roster
from tellwhy.integrations.connectors.canvas.client import CanvasClient, ResourceError, open_client
from tellwhy.integrations.connectors.canvas.course_calendar import CourseCalendar
from tellwhy.integrations.connectors.source import (
    Cursor,
    EventBatch,
    ProgressCallback,
    SourceCourse,
    SourceError,
    SourceSettings,
    SourceTables,
)

MAX_PARALLEL_REQUESTS = 4
# A course is read at every sync until this long after its end, and then once in this period.
ARCHIVE_PERIOD = timedelta(days=30)
REQUIRED_PERMISSIONS = {
    "read_course_list": "Courses - view list",
    "read_course_content": "Course Content - view",
    "read_roster": "Users - view list",
    "view_all_grades": "Grades - view all grades",
    "view_analytics": "Analytics - view pages",
}
_NO_PASS_MARK = (
    "Canvas defines no pass mark, so finished courses have scores but no outcomes. Set the"
    " connector's `pass_mark`."
)
_PUBLISHED_STATES = ("available", "completed")
_EXTRA_COLUMNS: dict[str, dict[str, pl.DataType]] = {
    "students": {"institution_id": pl.String()},
    "enrolments": {"is_left_day_estimated": pl.Boolean(), "is_history_unavailable": pl.Boolean()},
    **{table: {} for table in ("assessments", "submissions", "extensions", "groups", "teachers")},
}


class CanvasSource:
    def __init__(self, client: CanvasClient, settings: SourceSettings) -> None:
        self._client, self._settings, self._now = client, settings, get_utc_now()
        self._account_path = f"accounts/{settings.account_id or 'self'}"
        self._rules = roster.OutcomeRules(
            self._now,
            settings.pass_mark,
            settings.withdrawn_states or roster.DEFAULT_WITHDRAWN_STATES,
        )
        # Saves `read_events` a second request for the enrolments.
        self._last_changes: dict[str, dict[str, datetime | None]] = {}

    def check_access(self) -> None:
        try:
            granted = self._client.get_object(
                dict[str, bool],
                f"{self._account_path}/permissions",
                {"permissions[]": list(REQUIRED_PERMISSIONS)},
            )
        except ResourceError as error:
            raise SourceError(f"{error} `token` must be of an admin of `account_id`.") from None
        if missing := [
            label for key, label in REQUIRED_PERMISSIONS.items() if not granted.get(key)
        ]:
            raise SourceError(f"Give the token's user these permissions: {'; '.join(missing)}.")

    def list_courses(self) -> Sequence[SourceCourse]:
        # With fewer permissions, Canvas omits fields and rows instead of failing.
        self.check_access()
        return [
            SourceCourse(
                id=id,
                name=course.sis_course_id or id,
                starts_on=self._calendars[id].starts_on,
                length_days=self._calendars[id].length_days,
                timezone=self._calendars[id].zone.key,
                url=f"{self._client.site}/courses/{id}",
            )
            for id, course in self._courses.items()
        ]

    def compute_fingerprints(self, courses: Sequence[SourceCourse]) -> Mapping[str, str]:
        # The offset spreads the rereads of finished courses over the period.
        days, period = self._now.toordinal(), ARCHIVE_PERIOD.days
        return {
            course.id: str((days + zlib.crc32(course.id.encode())) // period)
            for course in courses
            if self._is_archived(course.id, self._now)
        }

    def read_tables(
        self, courses: Sequence[SourceCourse], report_progress: ProgressCallback
    ) -> SourceTables:
        frames, failures = defaultdict(list), {}
        with self._open_executor() as executor:
            futures = {c.id: executor.submit(self._read_course, c.id) for c in courses}
            for number, (id, future) in enumerate(futures.items(), 1):
                try:
                    for table, frame in future.result().items():
                        frames[table].append(frame)
                except ResourceError as error:
                    failures[id] = str(error)
                report_progress(number / len(courses))
        tables = {
            table: pl.concat([_build_frame(table, "", []), *frames[table]])
            for table in _EXTRA_COLUMNS
        }
        # A withdrawn student has no email, so another course's row takes precedence.
        tables["students"] = (
            tables["students"]
            .group_by("student", maintain_order=True)
            .agg(pl.all().drop_nulls().first())
        )
        lacks_pass_mark = self._rules.pass_mark is None and tables["enrolments"]["score"].count()
        return SourceTables(tables, failures, [_NO_PASS_MARK] if lacks_pass_mark else [])

    def read_events(
        self,
        courses: Sequence[SourceCourse],
        cursor: Cursor | None,
        report_progress: ProgressCallback,
    ) -> Iterator[EventBatch]:
        """Yield the whole history of each student whose analytics may have changed."""
        read_at = datetime.fromisoformat(cursor["read_at"]) if cursor else None
        no_events = activity.build_events("", {})
        with self._open_executor() as executor:
            for number, course in enumerate(courses, 1):
                try:
                    students = self._select_students(course.id, read_at)
                    results = executor.map(partial(self._read_activity, course.id), students)
                    activities = dict(zip(students, results, strict=True))
                except ResourceError as error:
                    reason = f"{error} Check that the account has Analytics enabled."
                    yield EventBatch(no_events, failures={course.id: reason})
                else:
                    if activities:
                        events = activity.build_events(course.id, activities)
                        yield EventBatch(events, may_repeat=cursor is not None)
                report_progress(number / len(courses))
        yield EventBatch(no_events, {"read_at": self._now.isoformat()})

    @cached_property
    def _courses(self) -> dict[str, resources.Course]:
        parameters = {"state[]": _PUBLISHED_STATES, "include[]": "term"}
        rows = self._client.list_items(
            resources.Course, f"{self._account_path}/courses", parameters
        )
        return {row.id: row for row in rows if row.workflow_state in _PUBLISHED_STATES}

    @cached_property
    def _calendars(self) -> dict[str, CourseCalendar]:
        return {
            id: CourseCalendar.from_course(course, self._settings.timezone)
            for id, course in self._courses.items()
        }

    def _is_archived(self, course: str, time: datetime) -> bool:
        return self._calendars[course].has_ended(time - ARCHIVE_PERIOD)

    @contextmanager
    def _open_executor(self) -> Iterator[ThreadPoolExecutor]:
        executor = ThreadPoolExecutor(MAX_PARALLEL_REQUESTS)
        try:
            yield executor
        finally:
            executor.shutdown(cancel_futures=True)

    def _read_enrollments(self, course: str) -> list[resources.Enrollment]:
        parameters = {
            "type[]": (roster.STUDENT_TYPE, *roster.TEACHER_TYPES),
            "state[]": roster.ENROLLED_STATES,
        }
        path = f"courses/{course}/enrollments"
        enrollments = self._client.list_items(resources.Enrollment, path, parameters)
        self._last_changes[course] = {
            student: activity.find_last_change(rows)
            for student, rows in roster.group_by_student(enrollments).items()
            if roster.is_readable(rows)
        }
        return enrollments

    def _read_course(self, course: str) -> dict[str, pl.DataFrame]:
        calendar, path = self._calendars[course], f"courses/{course}"
        enrollments = self._read_enrollments(course)
        if not (students := roster.group_by_student(enrollments)):
            return {}
        if calendar.starts_on is None:
            raise ResourceError("Neither the course nor its term has a start date. Set one.")
        sections = self._client.list_items(resources.Section, f"{path}/sections")
        section_names = roster.build_unique_names({row.id: row.name for row in sections})
        parameters = {
            "enrollment_type[]": "student",
            "enrollment_state[]": ("active", "completed", "inactive"),
            "include[]": "email",
        }
        users = self._client.list_items(resources.User, f"{path}/users", parameters)
        rows = {
            "students": roster.build_students(students, users),
            "enrolments": roster.build_enrolments(students, calendar, self._rules),
            "groups": roster.build_groups(students, section_names),
            "teachers": roster.build_teachers(enrollments, section_names, calendar),
            **self._read_coursework(course),
        }
        return {table: _build_frame(table, course, rows[table]) for table in _EXTRA_COLUMNS}

    def _read_coursework(self, course: str) -> dict[str, list[roster.Row]]:
        client, path = self._client, f"courses/{course}"
        listed = client.list_items(
            resources.Assignment, f"{path}/assignments", {"override_assignment_dates": "false"}
        )
        assignments = {row.id: row for row in listed if coursework.is_assessed(row)}
        group_weights = None
        if self._courses[course].apply_assignment_group_weights:
            groups = client.list_items(resources.AssignmentGroup, f"{path}/assignment_groups")
            group_weights = {group.id: group.group_weight or 0 for group in groups}
        # `submitted_since` and `graded_since` would miss later posting, excusals and deletions.
        parameters = {"student_ids[]": "all", "include[]": "submission_history"}
        return coursework.build_coursework(
            list(assignments.values()),
            client.get_object(resources.EffectiveDueDates, f"{path}/effective_due_dates"),
            client.list_items(resources.Submission, f"{path}/students/submissions", parameters),
            students=self._last_changes[course].keys(),
            group_weights=group_weights,
            calendar=self._calendars[course],
        )

    def _select_students(self, course: str, read_at: datetime | None) -> list[str]:
        """Return the students whose analytics may have changed since the sync at `read_at`."""
        if course not in self._last_changes:
            if read_at and self._is_archived(course, read_at):
                return []
            self._read_enrollments(course)
        last_changes = self._last_changes[course]
        # Some requests do not update `last_activity_at`, so each day's first sync reads everyone.
        if read_at is None or (
            read_at.date() != self._now.date() and not self._is_archived(course, read_at)
        ):
            return list(last_changes)
        cutoff = read_at - activity.ANALYTICS_DELAY
        return [student for student, time in last_changes.items() if time and time > cutoff]

    def _read_activity(self, course: str, student: str) -> resources.StudentActivity:
        path = f"courses/{course}/analytics/users/{student}/activity"
        return self._client.get_object(resources.StudentActivity, path)


def _build_frame(table: str, course: str, rows: Sequence[roster.Row]) -> pl.DataFrame:
    schema = TABLES[table].schema | _EXTRA_COLUMNS[table]
    if table == "students":
        schema = {name: schema[name] for name in ("student", "name", "email", "institution_id")}
    frame = pl.DataFrame([row | {"course": course} for row in rows], schema)
    return frame.unique(TABLES[table].key, keep="last", maintain_order=True)


@contextmanager
def open_source(settings: SourceSettings) -> Iterator[CanvasSource]:
    if not re.fullmatch(r"[0-9]+(~[0-9]+)?|self", settings.account_id or "self"):
        raise SourceError("`account_id` must be the number in the account's URL.")
    with open_client(settings.url, settings.token) as client:
        yield CanvasSource(client, settings)
