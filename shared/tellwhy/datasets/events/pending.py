"""Lists the events that are stored but not yet counted, with the reason."""

from collections.abc import Collection

import polars as pl

from tellwhy.datasets.schemas import PendingEvents
from tellwhy.datasets.store.identity_resolution import get_display_id
from tellwhy.datasets.store.views import DatasetView

NO_COURSE = "The events have no course."
UNKNOWN_COURSE = "The course is unknown. Add it to `courses`, or give a course this `url`."
NO_START = "The course has no `starts_on`, so the events have no `day`."
NOT_ON_ROSTER = (
    "The events are from staff, or from someone who is not on the course's roster. They count once"
    " an alias or an enrolment matches them to a student."
)


def get_pending_reason(view: DatasetView, course: str, person: str, has_day: bool) -> str | None:
    """Return why an event is pending, or None. `course` is an id or an unknown address."""
    if course not in view.course_rows:
        return UNKNOWN_COURSE if course else NO_COURSE
    if view.find_owner(course, person) is None:
        return NOT_ON_ROSTER
    return None if has_day or view.course_rows[course]["starts_on"] else NO_START


def list_pending_events(
    view: DatasetView, courses: Collection[str] | None = None
) -> list[PendingEvents]:
    """Return a row per course and identifier. Unknown courses appear only without `courses`."""
    selected = view.list_course_ids(courses)
    if courses is None:
        selected += sorted(view.live.events.keys() - view.course_by_address.keys())
    view.load_rosters(selected)
    undated = {c: _count_undated_events(view, c) for c in selected if not view.has_days(c)}
    # Staff have a row even without events.
    logged = view.count_logged_events(selected).filter(pl.col("events") > 0)
    pending = []
    for course, person, name, events in logged.select("course", "student", "name", "events").rows():
        undated_count = undated.get(course, {}).get(person, 0)
        if reason := get_pending_reason(view, course, person, has_day=not undated_count):
            count, student = undated_count if reason == NO_START else events, get_display_id(person)
            pending.append(
                PendingEvents(
                    course=course or None, student=student, name=name, events=count, reason=reason
                )
            )
    return pending


def _count_undated_events(view: DatasetView, course: str) -> dict[str, int]:
    events = view.scan_raw_events(course).filter(pl.col("day").is_null())
    return dict(events.group_by("student").len().collect().iter_rows())
