"""Converts the rows of any number of courses to the canonical tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from tellwhy.datasets.tables import Tables
from tellwhy.integrations.connectors.moodle import grades, roster
from tellwhy.integrations.connectors.moodle.assessments import (
    ACTIVITY_KEY,
    derive_assessments,
    derive_submission_times,
)
from tellwhy.integrations.connectors.moodle.due_dates import derive_due_times
from tellwhy.integrations.connectors.moodle.queries import Rows
from tellwhy.integrations.connectors.moodle.roster import ENROLMENT_KEY
from tellwhy.integrations.connectors.source import SourceCourse

MAX_TIMESTAMP = 32_503_680_000  # the year 3000; a later time is a typing error
_WORK_KEY = [*ENROLMENT_KEY, "assessment"]


@dataclass(frozen=True)
class Calendar:
    """Converts Unix times to course days. All courses of a site have one time zone."""

    courses: Sequence[SourceCourse]
    timezone: str
    now: int

    @cached_property
    def _frame(self) -> pl.DataFrame:
        rows = [(int(course.id), course.starts_on, course.length_days) for course in self.courses]
        schema = {"course": pl.Int64, "starts_on": pl.Date, "length_days": pl.Int32}
        return pl.DataFrame(rows, schema, orient="row")

    def add_days(self, frame: pl.DataFrame, **time_columns: str) -> pl.DataFrame:
        """Add `length_days`, and for each keyword the course day of the column that it names."""

        def compute_day(column: str) -> pl.Expr:
            seconds = pl.when(pl.col(column).is_between(1, MAX_TIMESTAMP)).then(column)
            time = (seconds * 1_000_000).cast(pl.Datetime("us", "UTC"))
            local_date = time.dt.convert_time_zone(self.timezone).dt.date()
            return (local_date - pl.col("starts_on")).dt.total_days().cast(pl.Int32)

        days = (compute_day(column).alias(name) for name, column in time_columns.items())
        return frame.join(self._frame, "course").with_columns(days).drop("starts_on")


def derive_students(rows: Rows, participants: pl.DataFrame, calendar: Calendar) -> pl.DataFrame:
    """Return the students of each course's current run. `left_day` is null if they completed it."""
    students = roster.select_students(rows, participants)
    students = students.with_columns(now=pl.lit(calendar.now, pl.Int64))
    students = calendar.add_days(
        students, joined_day="join_time", left_day="leave_time", today="now"
    )
    has_completed = (pl.col("left_day") >= pl.col("length_days") - 1).fill_null(False)
    # Whoever left before the start withdrew in advance, or took the course before it was reset.
    return students.filter((pl.col("left_day") >= 0).fill_null(True)).with_columns(
        left_day=pl.when(~has_completed).then("left_day"),
        is_left_day_estimated=pl.col("is_left_day_estimated").fill_null(False) & ~has_completed,
        is_finished=(pl.col("today") >= pl.col("length_days")).fill_null(False),
    )


def derive_coursework(rows: Rows, students: pl.DataFrame, calendar: Calendar) -> Tables:
    """Return the tables `assessments`, `submissions` and `extensions`."""
    submission_times = derive_submission_times(rows, students)
    assessments = derive_assessments(rows, submission_times)
    submitted = submission_times.join(assessments, ACTIVITY_KEY).select(
        *_WORK_KEY, "submitted_time"
    )
    marks = (
        grades.derive_marks(rows, calendar.now)
        .join(students, ENROLMENT_KEY, "semi")
        .join(assessments.select("item", "assessment", "is_online"), "item")
    )
    work = submitted.join(marks, _WORK_KEY, "full", coalesce=True)
    is_submitted, is_offline = pl.col("submitted_time").is_not_null(), ~pl.col("is_online")
    # For online work that was never submitted, a mark of zero records that it is missing. A higher
    # one records a submission outside Moodle, at an unknown time, so it is not late.
    is_accepted = pl.col("score") > 0
    submissions = work.filter(is_submitted | is_offline | is_accepted).with_columns(
        submitted_time=pl.coalesce("submitted_time", "release_time")
    )
    excused = work.filter(~is_submitted, "is_online", pl.col("is_excluded") | is_accepted)
    due_times = pl.concat(
        [excused.select(_WORK_KEY), derive_due_times(rows, students, assessments)], how="diagonal"
    ).unique(_WORK_KEY, keep="first")
    submissions = calendar.add_days(
        submissions, submitted_day="submitted_time", graded_day="release_time"
    )
    key = (pl.col("course"), pl.col("user").alias("student"), pl.col("assessment"))
    return {
        "assessments": calendar.add_days(assessments, due_day="due_time").select(
            "course", "assessment", "kind", "due_day", "weight"
        ),
        "submissions": submissions.drop_nulls("submitted_day").select(
            *key, "submitted_day", "score", "graded_day"
        ),
        "extensions": calendar.add_days(due_times, due_day="due_time").select(*key, "due_day"),
    }


def derive_roster_tables(rows: Rows, participants: pl.DataFrame, students: pl.DataFrame) -> Tables:
    """Return `students`, `enrolments`, `groups` and `teachers`. `students` has the outcomes."""
    members = roster.derive_memberships(rows).join(students, ENROLMENT_KEY, "semi")
    columns = ["joined_day", "left_day", "outcome", "score", "is_left_day_estimated"]
    return {
        "students": roster.derive_student_details(students),
        "enrolments": students.select("course", pl.col("user").alias("student"), *columns),
        "groups": members.rename({"user": "student"}),
        "teachers": roster.derive_teachers(rows, participants),
    }
