"""Reads from a source what has changed since the last sync. It writes nothing to the dataset."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, Literal
from zoneinfo import ZoneInfo

import polars as pl

from tellwhy.datasets.events.inbox import compute_digest
from tellwhy.datasets.tables import Tables
from tellwhy.integrations.connectors.source import Source, SourceCourse
from tellwhy.integrations.connectors.spool import EventSpool
from tellwhy.integrations.connectors.state import CourseState, SyncState
from tellwhy.jobs.progress import Progress

# Bounds the delay of a change that a fingerprint misses, in a course that has not ended.
MAX_TABLE_AGE = timedelta(hours=24)
EMPTY_ROSTER = "The platform lists no students, although it did before. Its stored rows were kept."

COURSE_TABLES = ("enrolments", "assessments", "submissions", "extensions", "groups", "teachers")

EventMode = Literal["replace", "append", "subtract"]
FindUnknownUsers = Callable[[Collection[str]], set[str]]


@dataclass
class Download:
    """`state` is the state after this sync. All course ids are the platform's."""

    state: SyncState
    started_at: datetime
    spools: Mapping[EventMode, EventSpool]
    courses: dict[str, SourceCourse] = field(default_factory=dict)  # those read without failure
    reread_ids: set[str] = field(default_factory=set)  # the courses whose rows are in `tables`
    tables: Tables = field(default_factory=dict)
    # By table, the courses whose rows differ from those of the last sync.
    changed_ids: dict[str, set[str]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)  # of all selected courses
    event_count: int = 0

    def read_source(
        self,
        source: Source,
        options: Mapping[str, Any],
        find_unknown_users: FindUnknownUsers,
        progress: Progress,
    ) -> None:
        progress.report_stage("Listing the courses")
        previous = self.state.courses
        synced_names = {id: course.course for id, course in previous.items() if course.course}
        courses = select_courses(source.list_courses(), options.get("courses"), synced_names)
        self.names = {course.id: synced_names.get(course.id, course.name) for course in courses}
        states = {c.id: previous.get(c.id, CourseState()).model_copy() for c in courses}
        self.courses = {course.id: course for course in courses}
        if changed := self._list_changed_courses(source, options, states):
            self._read_tables(source, changed, states, progress.get_subrange(0.05, 0.3))
            self._compare_table_digests(states)
            self._reset_incomplete_cursors(states, find_unknown_users)
        self._read_events(source, states, progress.get_subrange(0.3, 1))
        self.courses = {id: c for id, c in self.courses.items() if id not in self.failures}
        for ids in (self.reread_ids, *self.changed_ids.values()):
            ids.intersection_update(self.courses)
        for id in self.courses:
            previous[id] = states[id]
            states[id].synced_at = self.started_at

    def _list_changed_courses(
        self, source: Source, options: Mapping[str, Any], states: Mapping[str, CourseState]
    ) -> list[SourceCourse]:
        courses, changed = list(self.courses.values()), []
        fingerprints = source.compute_fingerprints(courses) if courses else {}
        options_digest = compute_digest(options)
        for course in courses:
            state, is_ended = states[course.id], has_ended(course, self.started_at)
            value = fingerprints.get(course.id)
            fingerprint = compute_digest([value, vars(course), is_ended, options_digest])
            # A problem is cleared only once all the courses that were read with it are reread.
            is_final = is_ended and not self.state.problems.get(state.problems_key or "")
            is_fresh = state.tables_read_at and (
                is_final or self.started_at - state.tables_read_at < MAX_TABLE_AGE
            )
            if value is None or fingerprint != state.fingerprint or not is_fresh:
                state.fingerprint, state.tables_read_at = fingerprint, self.started_at
                changed.append(course)
        return changed

    def _read_tables(
        self,
        source: Source,
        courses: Sequence[SourceCourse],
        states: Mapping[str, CourseState],
        progress: Progress,
    ) -> None:
        report_progress = partial(progress.report_stage, "Reading students and coursework")
        report_progress(0)
        result = source.read_tables(courses, report_progress)
        self.tables = {
            table: rows.cast({c: pl.String for c in ("course", "student") if c in rows.columns})
            for table, rows in result.tables.items()
            if len(rows)
        }
        self.failures |= result.failures
        if result.state is not None:
            self.state.source_state = dict(result.state)
        problems_key = compute_digest(list(result.problems))
        self.state.problems[problems_key] = list(result.problems)
        enrolments = self.tables.get("enrolments")
        with_students = set() if enrolments is None else set(enrolments["course"].unique())
        for course in courses:
            states[course.id].problems_key = problems_key
            if course.id in with_students:
                self.reread_ids.add(course.id)
            elif states[course.id].course:
                self.failures.setdefault(course.id, EMPTY_ROSTER)

    def _compare_table_digests(self, states: Mapping[str, CourseState]) -> None:
        """Fill `changed_ids`, which saves reading the stored files of unchanged tables."""
        tables = {name: self.tables.get(name) for name in COURSE_TABLES}
        if (enrolments := tables["enrolments"]) is None:
            return
        students = enrolments.select("course", "student")
        if "students" in self.tables:
            students = students.join(self.tables["students"], "student", "left")
        hashes = {name: _hash_by_course(rows) for name, rows in tables.items()}
        hashes["students"] = _hash_by_course(students)
        self.changed_ids = {name: set() for name in hashes}
        for id in self.reread_ids:
            course, state = self.courses[id], states[id]
            # The date forces a daily comparison with the stored rows.
            context = vars(course), has_ended(course, self.started_at), self.started_at.date()
            salt = compute_digest(context)[:8]
            digests = {name: f"{salt}{values.get(id, 0):x}" for name, values in hashes.items()}
            for name, digest in digests.items():
                if digest != state.table_digests.get(name):
                    self.changed_ids[name].add(id)
            state.table_digests = digests

    def _reset_incomplete_cursors(
        self, states: Mapping[str, CourseState], find_unknown_users: FindUnknownUsers
    ) -> None:
        """Request all events of a course whose new student had joined before its last sync.

        Earlier syncs discarded that user's events, since they were not yet a student's.
        """
        synced_days = {
            id: compute_day(self.courses[id], state.synced_at)
            for id, state in states.items()
            if id in self.changed_ids.get("students", ()) and state.cursor_key and state.synced_at
        }
        if not synced_days:
            return
        enrolments = self.tables["enrolments"].filter(pl.col("course").is_in(list(synced_days)))
        unknown_users = find_unknown_users(enrolments["student"].unique().to_list())
        for row in enrolments.filter(pl.col("student").is_in(list(unknown_users))).to_dicts():
            joined_day, synced_day = row.get("joined_day"), synced_days[row["course"]]
            if joined_day is None or synced_day is None or joined_day < synced_day:
                states[row["course"]].cursor_key = None

    def _read_events(
        self, source: Source, states: Mapping[str, CourseState], progress: Progress
    ) -> None:
        groups: dict[str | None, list[SourceCourse]] = defaultdict(list)
        for id, course in self.courses.items():
            if id not in self.failures and (states[id].course or id in self.reread_ids):
                groups[states[id].cursor_key].append(course)
        for index, (cursor_key, courses) in enumerate(groups.items()):
            subrange = progress.get_subrange(index / len(groups), (index + 1) / len(groups))
            report_progress = partial(subrange.report_stage, "Reading the log")
            report_progress(0)
            cursor = new_cursor = self.state.cursors[cursor_key] if cursor_key else None
            for batch in source.read_events(courses, cursor, report_progress):
                mode: EventMode = "subtract" if batch.may_repeat else "append"
                if len(batch.events):
                    self.spools["replace" if cursor is None else mode].add_events(batch.events)
                self.event_count += len(batch.events)
                self.failures |= batch.failures
                new_cursor = new_cursor if batch.cursor is None else dict(batch.cursor)
            if new_cursor is not None:
                new_key = compute_digest(new_cursor)
                self.state.cursors[new_key] = new_cursor
                for course in courses:
                    states[course.id].cursor_key = new_key


def _hash_by_course(rows: pl.DataFrame | None) -> dict[str, int]:
    """Return a hash of each course's rows that does not depend on their order."""
    if rows is None:
        return {}
    return dict(rows.group_by("course").agg(hash=pl.struct(pl.all()).hash().sum()).rows())


def compute_day(course: SourceCourse, time: datetime) -> int | None:
    local_date = time.astimezone(ZoneInfo(course.timezone)).date()
    return (local_date - course.starts_on).days if course.starts_on else None


def has_ended(course: SourceCourse, time: datetime) -> bool:
    day = compute_day(course, time)
    return day is not None and course.length_days is not None and day >= course.length_days


def select_courses(
    courses: Sequence[SourceCourse], patterns: Sequence[str] | None, synced_names: Mapping[str, str]
) -> list[SourceCourse]:
    """Return the `courses` whose name, or name in `synced_names`, matches one of `patterns`."""
    if patterns is None:
        return list(courses)
    exact_names = set(patterns)
    globs = [pattern for pattern in patterns if "*" in pattern or "?" in pattern]

    def is_selected(name: str) -> bool:
        return name in exact_names or any(fnmatchcase(name, pattern) for pattern in globs)

    return [
        c for c in courses if is_selected(c.name) or is_selected(synced_names.get(c.id, c.name))
    ]
