"""The Moodle source: it reads rows from one database snapshot, and converts them in Polars."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date, datetime
from functools import cached_property
from itertools import batched
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from tellwhy.core.clock import get_timestamp
from tellwhy.datasets.parsing.sheets import format_name_list
from tellwhy.datasets.tables import TABLES, Tables
from tellwhy.integrations.connectors.moodle import grades, log, queries, roster, unenrolments
from tellwhy.integrations.connectors.moodle.database import Database, open_database
from tellwhy.integrations.connectors.moodle.permissions import check_permissions
from tellwhy.integrations.connectors.moodle.tables import (
    MAX_TIMESTAMP,
    Calendar,
    derive_coursework,
    derive_roster_tables,
    derive_students,
)
from tellwhy.integrations.connectors.source import (
    Cursor,
    EventBatch,
    ProgressCallback,
    SourceCourse,
    SourceSettings,
    SourceTables,
)

# These bound the memory of one conversion and the duration of one statement.
MAX_BATCH_COURSES, MAX_CHECKSUM_COURSES = 200, 2_000
_SECONDS_PER_DAY = 86_400


@contextmanager
def open_source(settings: SourceSettings) -> Iterator[MoodleSource]:
    with (
        open_database(settings.url, settings.table_prefix) as database,
        ThreadPoolExecutor(1) as executor,
    ):
        yield MoodleSource(database, executor, settings)


class MoodleSource:
    def __init__(self, database: Database, executor: Executor, settings: SourceSettings) -> None:
        self._database, self._executor, self._settings = database, executor, settings
        self._timezone = settings.timezone or "UTC"
        self._now = int(get_timestamp())

    @cached_property
    def _course_rows(self) -> Sequence[tuple[int, str, int, int]]:
        return self._database.fetch_rows(
            "SELECT c.id, c.shortname, c.startdate, c.enddate FROM {course} c"
            " WHERE c.format <> 'site' ORDER BY c.id"
        )

    @cached_property
    def _cursor(self) -> Cursor:
        return log.read_cursor(self._database)

    def check_access(self) -> None:
        check_permissions(self._database)

    def list_courses(self) -> list[SourceCourse]:
        courses = []
        for course_id, name, start_time, end_time in self._course_rows:
            # A course that ends at midnight has its last day before it.
            starts_on, ends_on = (
                self._convert_to_date(start_time),
                self._convert_to_date(end_time - 1),
            )
            length_days = None
            if starts_on and ends_on and ends_on >= starts_on:
                length_days = (ends_on - starts_on).days + 1
            courses.append(
                SourceCourse(
                    id=str(course_id),
                    name=name.strip() or f"moodle-{course_id}",
                    starts_on=starts_on,
                    length_days=length_days,
                    timezone=self._timezone,
                )
            )
        return courses

    def _convert_to_date(self, timestamp: int) -> date | None:
        if not 0 < timestamp <= MAX_TIMESTAMP:
            return None
        return datetime.fromtimestamp(timestamp, ZoneInfo(self._timezone)).date()

    def compute_fingerprints(self, courses: Sequence[SourceCourse]) -> dict[str, str]:
        fingerprints: dict[str, str] = {}
        for batch in batched(courses, MAX_CHECKSUM_COURSES, strict=False):
            fingerprints |= queries.compute_checksums(self._database, _list_ids(batch), self._now)
        return fingerprints

    def read_tables(
        self, courses: Sequence[SourceCourse], report_progress: ProgressCallback
    ) -> SourceTables:
        last_id = self._cursor["last_id"]
        index = unenrolments.update_index(self._database, self._settings.state, last_id)
        parts: list[Tables] = []
        problems = []
        for batch in batched(courses, MAX_BATCH_COURSES, strict=False):
            report_progress(len(parts) * MAX_BATCH_COURSES / len(courses))
            batch_tables, batch_problems = self._read_batch(batch, index)
            parts.append(batch_tables)
            problems.append(batch_problems)
        tables = {name: pl.concat(part[name] for part in parts) for name in parts[0]}
        tables["students"] = tables["students"].unique("student")
        attended_ids = set(tables["enrolments"]["course"].unique())
        failures = {
            course.id: "It has no start date. Set one in Moodle."
            for course in courses
            if course.starts_on is None and int(course.id) in attended_ids
        }
        is_readable = ~pl.col("course").is_in([int(course_id) for course_id in failures])
        for name, table in tables.items():
            readable_rows = table if name == "students" else table.filter(is_readable)
            tables[name] = readable_rows.sort(TABLES[name].key)
        descriptions = self._describe_problems(pl.concat(problems))
        return SourceTables(tables, failures, descriptions, state=index)

    def _read_batch(
        self, courses: Sequence[SourceCourse], index: Mapping[str, Any]
    ) -> tuple[Tables, pl.DataFrame]:
        """Return the tables of `courses`, and the `problem` of each that has no outcomes."""
        database, calendar = self._database, Calendar(courses, self._timezone, self._now)
        rows = queries.read_course_rows(database, _list_ids(courses))
        rows |= unenrolments.read_unenrolments(database, index, _list_ids(courses))
        participants = roster.derive_participants(rows, self._now)
        students = derive_students(rows, participants, calendar)
        # Many sites unenrol a class after its course has ended, which deletes its grades.
        alumni = students.filter("is_unenrolled", pl.col("left_day").is_null(), deleted=0)
        if len(alumni):
            totals = queries.read_last_totals(database, alumni)
            rows["grades"] = grades.restore_grades(rows, alumni, totals)
        outcomes = grades.derive_outcomes(rows, students, self._settings.pass_mark)
        tables = derive_roster_tables(rows, participants, outcomes)
        tables |= derive_coursework(rows, students, calendar)
        return tables, outcomes.select("course", "problem").drop_nulls().unique()

    def _describe_problems(self, course_problems: pl.DataFrame) -> list[str]:
        names = {course_id: name for course_id, name, _, _ in self._course_rows}
        problems = [
            f"These finished courses have no outcomes, because {problem}:"
            f" {format_name_list(sorted(names[course] for course in rows['course']))}."
            for (problem,), rows in course_problems.group_by("problem")
        ]
        # Courses start at local midnight by default.
        is_utc = not any(start_time % _SECONDS_PER_DAY for _, _, start_time, _ in self._course_rows)
        if not (self._settings.timezone or is_utc):
            problems.append("Days are counted in UTC. Set `timezone` to the Moodle site's zone.")
        return sorted(problems)

    def read_events(
        self,
        courses: Sequence[SourceCourse],
        cursor: Cursor | None,
        report_progress: ProgressCallback,
    ) -> Iterator[EventBatch]:
        course_ids, last_id = _list_ids(courses), self._cursor["last_id"]
        if cursor is None:
            # The rows of a few new courses are at the end of the log.
            is_minority = 2 * len(courses) < len(self._course_rows)
            first_id = log.find_first_id(self._database, course_ids) if is_minority else 1
            cursor = {"last_id": last_id if first_id is None else first_id - 1, "gaps": []}
        for events in log.iter_events(
            self._database, self._executor, course_ids, cursor, last_id, report_progress
        ):
            yield EventBatch(events)
        yield EventBatch(pl.DataFrame(schema=log.EVENT_SCHEMA), self._cursor)


def _list_ids(courses: Sequence[SourceCourse]) -> list[int]:
    return [int(course.id) for course in courses]
