"""A dataset's courses at one version: their dates, rosters and logged identifiers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, cast
from zoneinfo import ZoneInfo

import polars as pl

from tellwhy.core.clock import get_utc_now
from tellwhy.core.errors import NotFoundError
from tellwhy.datasets import snapshot
from tellwhy.datasets.profile import Profile
from tellwhy.datasets.schemas import CourseSummary
from tellwhy.datasets.store import coursework
from tellwhy.datasets.store.identity_resolution import IdentityIndex, build_alias, get_display_id
from tellwhy.datasets.store.manifest import DatasetVersion
from tellwhy.datasets.store.table_store import (
    RECENT_EVENTS,
    LiveEventStore,
    TableStore,
    concat_frames,
    merge_logged_rows,
)
from tellwhy.datasets.tables import TABLES

# A course with no known end counts as running while it is this new, or has events this recent.
MIN_COURSE_DAYS = 70
RECENT_EVENT_WINDOW = timedelta(days=7)

CourseFilter = Collection[str] | None
LastEvent = tuple[int | None, datetime | None]
"""The maximum `day` and `time` in an event file."""


@dataclass(frozen=True)
class CourseRoster:
    students: frozenset[str] = frozenset()
    is_graded: bool = False  # every student has an outcome or a score, and not all have failed


class CourseCatalog:
    def __init__(
        self,
        pin: DatasetVersion,
        profile: Profile,
        table_store: TableStore,
        scope: CourseFilter = None,
    ) -> None:
        self.pin, self.profile, self.table_store, self.scope = pin, profile, table_store, scope
        self.live = LiveEventStore()
        self._rosters: dict[str, CourseRoster] = {}

    @cached_property
    def course_rows(self) -> dict[str, dict[str, Any]]:
        """The rows of the `courses` table, by course id."""
        return {row["course"]: row for row in self.table_store.read("courses").to_dicts()}

    def list_course_ids(self, courses: CourseFilter = None) -> list[str]:
        """Return the `courses` that exist and are within `scope`, sorted."""
        limits = (limit for limit in (courses, self.scope) if limit is not None)
        return sorted(set(self.course_rows).intersection(*limits))

    def get_course_row(self, course: str) -> dict[str, Any]:
        if course not in self.course_rows:
            raise NotFoundError(
                f"Dataset {self.pin.dataset} has no course {course!r}. List its courses, and check"
                " the name."
            )
        return self.course_rows[course]

    def list_addresses(self, course: str) -> list[str]:
        """Return the `course` values that the course's live events may have: its id and `url`."""
        url = self.course_rows.get(course, {}).get("url")
        return [course, url] if url and url not in self.course_rows else [course]

    @cached_property
    def course_by_address(self) -> dict[str, str]:
        return {name: course for course in self.course_rows for name in self.list_addresses(course)}

    def get_current_day(self, course: str) -> int | None:
        return self.get_course_day(course, get_utc_now())

    def list_finished_courses(self, courses: CourseFilter = None) -> list[str]:
        return list(filter(self.is_finished, self.load_rosters(self.list_course_ids(courses))))

    def is_finished(self, course: str) -> bool:
        """Decide by the end date if it is known: outcomes can be withdrawals or interim scores."""
        course_row, today = self.get_course_row(course), self.get_current_day(course)
        if today is not None and course_row["length_days"] is not None:
            return not self.is_running(course)
        is_graded = self.load_rosters([course])[course].is_graded
        return course_row.get("graded") == "yes" or (is_graded and not self.is_running(course))

    def is_running(self, course: str) -> bool:
        """Decide by the course's end date, or else by its age and its latest event."""
        today = self.get_current_day(course)
        length_days = self.get_course_row(course)["length_days"]
        if today is not None and length_days is not None:
            return bool(today < length_days)
        last_events = self._read_last_events(course)
        if today is None:
            cutoff = get_utc_now() - RECENT_EVENT_WINDOW
            return any(time and time > cutoff for _, time in last_events)
        # Compare days, since some logs have no times.
        last_day = self._get_last_day(course, last_events)
        is_active = last_day is not None and today - last_day <= RECENT_EVENT_WINDOW.days
        return is_active or today < MIN_COURSE_DAYS

    def summarise_course(self, name: str) -> CourseSummary:
        course_row, today = self.get_course_row(name), self.get_current_day(name)
        files, received_at = self.table_store.files, self.live.received_at
        arrivals = [
            file.created_at
            for table in ("events", "enrolments")
            for file in files.get((table, name), [])
        ]
        arrivals += [received_at[key] for key in received_at.keys() & self.list_addresses(name)]
        if name in self.table_store.recent_events:
            arrivals += [file.created_at for file in files.get(RECENT_EVENTS, [])]
        last_events = self._read_last_events(name)
        last_time = max((time for _, time in last_events if time), default=None)
        last_day = self._get_last_day(name, last_events)
        return CourseSummary(
            **{column: course_row[column] for column in TABLES["courses"].schema},
            students=len(self.get_roster(name)),
            has_roster=bool(self.get_roster(name)),
            finished=self.is_finished(name),
            complete_day=last_day if today is None else today - 1,
            last_event_day=last_day,
            last_event_at=last_time,
            updated_at=max(arrivals, default=None),
        )

    def summarise_courses(self) -> list[CourseSummary]:
        return [self.summarise_course(name) for name in self.load_rosters(self.list_course_ids())]

    def has_days(self, course: str) -> bool:
        """Return whether every event must have a day. Deriving it from `time` needs `starts_on`."""
        starts_on = self.course_rows.get(course, {}).get("starts_on")
        has_times = any(time for _, time in self._list_last_imported_events(course))
        return bool(starts_on) or not (has_times or self._scan_live_events(course))

    def load_rosters(self, courses: Sequence[str]) -> dict[str, CourseRoster]:
        if unread := [course for course in courses if course not in self._rosters]:
            has_result = pl.col("outcome").is_not_null() | pl.col("score").is_not_null()
            # A withdrawal is stored as `fail`, so failures alone do not show that a course ended.
            is_graded = has_result.all() & pl.col("outcome").ne_missing("fail").any()
            rows = self.table_store.scan("enrolments", unread).group_by("course")
            self._rosters |= dict.fromkeys(unread, CourseRoster()) | {
                course: CourseRoster(frozenset(students), graded)
                for course, students, graded in rows.agg("student", is_graded).collect().rows()
            }
        return {course: self._rosters[course] for course in courses}

    def get_roster(self, course: str) -> frozenset[str]:
        return (self._rosters.get(course) or self.load_rosters([course])[course]).students

    def batch_courses(self, courses: Sequence[str]) -> list[list[str]]:
        rosters = self.load_rosters(courses)
        return snapshot.batch_courses(rosters, lambda course: len(rosters[course].students))

    def is_enrolled(self, course: str, student: str) -> bool:
        return student in self.get_roster(course)

    @cached_property
    def identities(self) -> IdentityIndex:
        return self.table_store.load_identities(self.pin.version)

    def read_student_names(self) -> dict[str, str]:
        """Return each student's name, or id if they have no name."""
        rows = self.table_store.scan("students").select(
            "student", name=pl.coalesce("name", "student")
        )
        return dict(rows.collect().iter_rows())

    def find_by_alias(self, kind: str, value: str) -> str | None:
        return self.identities.aliases.get(build_alias(kind, value))

    def find_owner(self, course: str, person: str) -> str | None:
        """Return the enrolled student whom the identifier `person` means, or None.

        In a course without a roster, every identifier is a provisional student.
        """
        roster = self.get_roster(course)
        if person in roster:
            return person
        student = self.identities.find_student(person)
        if not roster:
            return student or get_display_id(person)
        return student if student in roster else None

    def count_logged_events(self, courses: Collection[str]) -> pl.DataFrame:
        """Return the `logged` rows of `courses`, with the live and recent events added."""
        frames = [frame for course in courses for frame in self._scan_live_events(course)]
        frames += self.table_store.scan_recent_events(courses)
        live_events = concat_frames(frames, "events")
        live_counts = live_events.group_by("course", "student").agg(
            events=pl.len(), has_work=coursework.IS_SUBMISSION.any()
        )
        return merge_logged_rows(self.table_store.scan("logged", courses), live_counts)

    def _scan_live_events(self, course: str) -> list[pl.LazyFrame]:
        return [
            frame.with_columns(course=pl.lit(course))
            for address in self.list_addresses(course)
            for frame in self.live.events.get(address, [])
        ]

    def _read_last_events(self, course: str) -> list[LastEvent]:
        """Return the last day and time of each imported file, and of the live events."""
        last_events = self._list_last_imported_events(course)
        if frames := self._scan_live_events(course):
            maxima = concat_frames(frames, "events").select(pl.max("day", "time"))
            last_events.append(maxima.collect().row(0))
        return last_events

    def _list_last_imported_events(self, course: str) -> list[LastEvent]:
        files = self.table_store.files.get(("events", course), [])
        last_events = [(file.last_day, file.last_time) for file in files]
        if (recent := self.table_store.recent_events.get(course)) is not None:
            last_events.append((None, cast(datetime, recent["time"].max())))
        return last_events

    def _get_last_day(self, course: str, last_events: Sequence[LastEvent]) -> int | None:
        days = [day for day, _ in last_events]
        days += [self.get_course_day(course, time) for _, time in last_events if time]
        return max((day for day in days if day is not None), default=None)

    def get_course_day(self, course: str, time: datetime) -> int | None:
        course_row = self.get_course_row(course)
        local = time.astimezone(ZoneInfo(course_row["timezone"] or "UTC")).date()
        return (local - course_row["starts_on"]).days if course_row["starts_on"] else None
