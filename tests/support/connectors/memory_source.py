"""A source whose platform is a few lists in memory."""

from contextlib import nullcontext
from datetime import UTC, datetime, time, timedelta

import polars as pl

from tellwhy.core.clock import get_utc_now
from tellwhy.integrations.connectors.source import (
    EventBatch,
    SourceCourse,
    SourceError,
    SourceTables,
)

PLATFORMS = {}
SOURCE_PATH = f"{__name__}:open_source"


def open_source(settings):
    return nullcontext(PLATFORMS[settings.url])


class MemoryPlatform:
    """Course 2 started 30 days ago, and has the users 11 and 12. Event ids are list indexes."""

    def __init__(self, url):
        PLATFORMS[url], self.url = self, url
        self.starts_on = get_utc_now().date() - timedelta(days=30)
        self.courses, self.events, self.failures = {}, [], {}
        self.error, self.on_read_events, self.may_repeat = None, None, False
        self.table_reads, self.cursors = [], []
        self.rows = {
            "students": [
                {"student": 11, "institution_id": "s11", "name": "Ann", "email": "ann@example.edu"},
                {"student": 12, "institution_id": None, "name": "Bo", "email": "bo@example.edu"},
            ],
            "enrolments": [],
            "assessments": [{"course": 2, "assessment": "Essay", "due_day": 10}],
            "submissions": [
                {"course": 2, "student": user, "assessment": "Essay", "submitted_day": 9}
                for user in (11, 12)
            ],
            "teachers": [{"course": 2, "teacher": "moodle:5", "group": None}],
        }
        self.add_course(2, "CS1", users=(11, 12))

    def add_course(self, id, name, users=(), **fields):
        values = {"starts_on": self.starts_on, "length_days": 100, "timezone": "UTC"} | fields
        self.courses[id] = SourceCourse(id=str(id), name=name, **values)
        for user in users:
            self.rows["enrolments"].append({"course": id, "student": user, "joined_day": 0})

    def get_time(self, day):
        return datetime.combine(self.starts_on + timedelta(days=day), time(9, 0, 30), UTC)

    def add_event(self, user, day, course=2, count=1):
        self.events.append((course, user, "forum", self.get_time(day), count))

    def check_access(self):
        if self.error:
            raise SourceError(self.error)

    def list_courses(self):
        return list(self.courses.values())

    def compute_fingerprints(self, courses):
        return {course.id: repr(self._select_rows([course])) for course in courses}

    def read_tables(self, courses, report_progress):
        self.table_reads.append([course.id for course in courses])
        tables = self._select_rows(courses)
        return SourceTables({name: pl.DataFrame(rows) for name, rows in tables.items()})

    def read_events(self, courses, cursor, report_progress):
        self.cursors.append(cursor)
        start = cursor["id"] if cursor and not self.may_repeat else 0
        ids = {int(course.id) for course in courses}
        for event in (event for event in self.events[start:] if event[0] in ids):
            rows = pl.DataFrame(
                [event], ["course", "student", "activity", "time", "count"], orient="row"
            )
            yield EventBatch(rows, may_repeat=self.may_repeat)
        self.check_access()
        cursor = {"id": len(self.events)}
        if self.on_read_events:
            callback, self.on_read_events = self.on_read_events, None
            callback()
        yield EventBatch(pl.DataFrame(), cursor, failures=self.failures)

    def _select_rows(self, courses):
        ids = {None, *(int(course.id) for course in courses)}
        return {
            name: [row for row in rows if row.get("course") in ids]
            for name, rows in self.rows.items()
        }
