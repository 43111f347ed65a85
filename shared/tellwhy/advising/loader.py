"""Cached loading of rosters and timelines from a dataset."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from threading import Lock

import polars as pl

from tellwhy.advising.timelines.terms import build_term_timelines
from tellwhy.advising.timelines.timelines import Timelines
from tellwhy.advising.timelines.weeks import build_week_timelines, clear_exempt_weeks
from tellwhy.core.clock import get_utc_now
from tellwhy.core.database.session import DatabaseSession
from tellwhy.datasets.orm import Dataset
from tellwhy.datasets.store import views
from tellwhy.datasets.tables import TABLES
from tellwhy.fairness.auditing.groups import normalise_attribute


@dataclass
class _CacheSlot[Value]:
    lock: Lock = field(default_factory=Lock)
    entry: tuple[object, Value] | None = None


class VersionedCache[Value]:
    """An LRU cache with one value per key, which is rebuilt when its version changes."""

    def __init__(self, size: int) -> None:
        self._get_slot = lru_cache(size)(lambda key: _CacheSlot[Value]())
        self._lock = Lock()

    def get(self, key: Hashable, version: object, build: Callable[[], Value]) -> Value:
        with self._lock:
            slot = self._get_slot(key)
        # Concurrent requests for one key share a build, and do not block other keys.
        with slot.lock:
            if slot.entry is None or slot.entry[0] != version:
                slot.entry = version, build()
            return slot.entry[1]


@dataclass(frozen=True)
class Roster:
    """The students, advisors and enrolments that every advising request needs."""

    students: pl.DataFrame  # student, name
    advisees: pl.DataFrame
    enrolments: pl.DataFrame  # course, student, status, and the outcome once it is final
    degree_students: pl.Series


_rosters = VersionedCache[Roster](8)
_degrees, _courses = VersionedCache[Timelines](2), VersionedCache[Timelines](24)


def get_cache_version(dataset: Dataset, live: bool = True) -> tuple[object, ...]:
    """Return the data's version. With `live`, add new events and the hour, as weeks elapse."""
    imported = dataset.version, dataset.profile
    return (*imported, dataset.position, f"{get_utc_now():%F %H}") if live else imported


def load_roster(db: DatabaseSession, dataset: Dataset) -> Roster:
    version = dataset.version, f"{get_utc_now():%F %H}"
    return _rosters.get(dataset.storage_prefix, version, lambda: _read_roster(db, dataset.name))


def load_timelines(db: DatabaseSession, dataset: Dataset, course: str | None) -> Timelines:
    """Return the timelines by week in `course`, or by term if it is None."""
    key, version = (dataset.storage_prefix, course), get_cache_version(dataset, course is not None)
    if course is None:
        return _degrees.get(key, version, lambda: _read_terms(db, dataset.name))
    return _courses.get(key, version, lambda: _read_weeks(db, dataset.name, course))


def _read_roster(db: DatabaseSession, dataset: str) -> Roster:
    view = views.open_dataset_view(db, dataset, live=False)
    has_ended = pl.col("course").is_in(view.list_finished_courses())
    has_withdrawn = pl.col("left_day").is_not_null()
    withdrawal_status = pl.when(has_withdrawn).then(pl.lit("withdrew")).otherwise(pl.lit("running"))
    status = pl.when(has_ended).then(pl.lit("ended")).otherwise(withdrawal_status)
    outcome = pl.when(has_ended).then("outcome")
    enrolments = view.read("enrolments").select("course", "student", status=status, outcome=outcome)
    students = view.scan("students").select("student", "name").collect()
    recorded = pl.concat(view.scan(table).select("student") for table in ("terms", "grades"))
    degree_students = recorded.unique().collect()["student"]
    return Roster(students, view.read("advisees"), enrolments, degree_students)


def _read_terms(db: DatabaseSession, dataset: str) -> Timelines:
    view = views.open_dataset_view(db, dataset, live=False)
    students = _normalise_attributes(view.read("students"), "students")
    terms, grades = view.read("terms"), view.read("grades")
    return build_term_timelines(students, terms, grades, view.profile.words)


def _read_weeks(db: DatabaseSession, dataset: str, course: str) -> Timelines:
    view = views.open_dataset_view(db, dataset, courses=[course])
    summary = view.summarise_course(course)
    events = view.scan("events").select("student", "day", "activity", "count").collect()
    submissions = view.read("submissions")
    # Days after the end of the log are missing data, not inactivity.
    last_days = [summary.last_event_day, submissions.select(pl.max("submitted_day")).item()]
    last_day = max((day for day in last_days if day is not None), default=-1)
    if summary.length_days:
        last_day = min(last_day, summary.length_days - 1)
    if summary.starts_on and summary.complete_day is not None:
        last_day = min(last_day, summary.complete_day)
    names = view.scan("students").select("student", "name").collect()
    enrolments = view.read_enrolments([course]).drop("name", strict=False)
    enrolments = _normalise_attributes(enrolments, "enrolments").join(names, "student", "left")
    timelines = build_week_timelines(
        course, enrolments, events, submissions, last_day, summary.finished, view.profile
    )
    if (extensions := view.read("extensions")).is_empty():
        return timelines
    return clear_exempt_weeks(timelines, view.read("assessments"), extensions, last_day)


def _normalise_attributes(rows: pl.DataFrame, table: str) -> pl.DataFrame:
    attributes = TABLES[table].list_extra_columns(rows)
    return rows.with_columns(normalise_attribute(rows[name]) for name in attributes)
