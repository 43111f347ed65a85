"""Converts a student's course analytics to events."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta

import polars as pl

from tellwhy.datasets.store.deduplication import HOURLY_TOTAL_ACTIVITY
from tellwhy.datasets.tables import TABLES
from tellwhy.integrations.connectors.canvas.resources import Enrollment, StudentActivity

# Canvas caches analytics for 12 hours, and updates `last_activity_at` only every few minutes.
ANALYTICS_DELAY = timedelta(hours=13)
_COLUMNS = ("course", "student", "activity", "time", "count")
_SCHEMA = {column: TABLES["events"].schema[column] for column in _COLUMNS}
_URL_SEGMENT = re.compile(r"/(?:courses|groups)/[^/]+/([a-z_]+)")
_PARTICIPATION_ACTIVITIES = {
    "assignments": "assignment",
    "quizzes": "quiz",
    "discussion_topics": "forum",
    "pages": "wiki",
    "collaborations": "wiki",
    "conferences": "meeting",
}


def find_last_change(enrollments: Sequence[Enrollment]) -> datetime | None:
    """Return when a student was last active, or their enrolment last changed."""
    times = (time for row in enrollments for time in (row.last_activity_at, row.updated_at))
    return max(filter(None, times), default=None)


def build_events(course: str, activities: Mapping[str, StudentActivity]) -> pl.DataFrame:
    """Return a row per student and hour of page views, and a row per participation."""
    rows = []
    for student, activity in activities.items():
        for hour, count in activity.page_views.items():
            if count > 0:
                rows.append((course, student, HOURLY_TOTAL_ACTIVITY, hour.astimezone(UTC), count))
        for participation in activity.participations:
            match = _URL_SEGMENT.search(participation.url or "")
            name = _PARTICIPATION_ACTIVITIES.get(match[1] if match else "", "other")
            rows.append((course, student, name, participation.created_at.astimezone(UTC), 1))
    return pl.DataFrame(rows, _SCHEMA, orient="row")
