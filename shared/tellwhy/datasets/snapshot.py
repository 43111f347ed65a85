"""A course's data as of one day. Features read nothing else, which prevents leakage."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from tellwhy.datasets.activity_types import get_common_activity
from tellwhy.datasets.due_days import select_known_extensions
from tellwhy.datasets.profile import Clock, Profile
from tellwhy.datasets.tables import TABLES, Tables

MARKING_DAYS = 14
MAX_BATCH_STUDENTS, MAX_BATCH_COURSES = 800, 50
_NO_EXTENSIONS = TABLES["extensions"].create_empty().drop("course")


@dataclass(frozen=True)
class Completeness:
    """What `completeness.complete_snapshot` found missing."""

    last_event_day: int | None = None  # of the recorded events
    unlinked_count: int = 0
    gap_days: tuple[int, ...] = ()
    event_defect: str | None = None  # why the events cannot support an estimate
    # `clicks` and `recent_clicks` per student.
    # For `submissions` and `marks`: the lowest `_rate` of an assessment, and `_count` per student.
    coverage: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Snapshot:
    """The students enrolled on `as_of_day`, and their rows up to and including that day.

    `students` is sorted by id and has `student`, `joined_day` and the attributes that models may
    use. The other frames have their canonical columns, less `course` and `graded_day`. Events
    carry the common vocabulary's activities, and are unordered.
    """

    course: str
    as_of_day: int
    clock: Clock
    students: pl.DataFrame
    events: pl.DataFrame
    assessments: pl.DataFrame
    submissions: pl.DataFrame
    completeness: Completeness = field(default_factory=Completeness)
    extensions: pl.DataFrame = field(default_factory=_NO_EXTENSIONS.clone)


def is_enrolled_on(day: int) -> pl.Expr:
    joined = (pl.col("joined_day") <= day).fill_null(True)
    return joined & (pl.col("left_day") > day).fill_null(True)


def take(
    tables: Tables,
    courses: Sequence[str],
    as_of_day: int,
    profile: Profile,
    marking_days: int = MARKING_DAYS,
    attributes: Sequence[str] = (),
) -> list[Snapshot]:
    """Return a snapshot of each course. `attributes` lists sensitive attributes to include."""

    def get_table(table: str) -> pl.DataFrame:
        return tables.get(table, TABLES[table].create_empty())

    students = get_table("enrolments").filter(is_enrolled_on(as_of_day))
    allowed = {*profile.usable_attributes, *attributes}
    usable = (c for c in TABLES["enrolments"].list_extra_columns(students) if c in allowed)
    students = students.select("course", "student", "joined_day", *usable).sort("student")

    events = get_table("events").filter(pl.col("day") <= as_of_day, pl.col("count").ne_missing(0))
    common = {
        name: get_common_activity(name, profile.activities) for name in events["activity"].unique()
    }
    events = events.with_columns(pl.col("activity").replace(common))

    graded_day = pl.col("graded_day").fill_null(pl.col("submitted_day") + marking_days)
    submissions = (
        get_table("submissions")
        .filter(pl.col("submitted_day") <= as_of_day)
        .with_columns(score=pl.when(graded_day <= as_of_day).then("score"))
        .drop("graded_day")
    )
    partitions = (
        partition_by_course(frame, courses)
        for frame in (students, events, get_table("assessments"), submissions)
    )
    snapshots = [
        Snapshot(
            course,
            as_of_day,
            profile.clock,
            course_students,
            _filter_by_students(course_students, course_events),
            assessments,
            _filter_by_students(course_students, course_submissions),
        )
        for course, course_students, course_events, assessments, course_submissions in zip(
            courses, *partitions, strict=True
        )
    ]
    if (extensions := get_table("extensions")).is_empty():
        return snapshots
    extensions = extensions.join(students, ["course", "student"], "semi")
    extensions = select_known_extensions(extensions, get_table("assessments"), as_of_day)
    return [
        replace(snapshot, extensions=rows)
        for snapshot, rows in zip(snapshots, partition_by_course(extensions, courses), strict=True)
    ]


def batch_courses[Item](
    courses: Iterable[Item], count_students: Callable[[Item], int]
) -> list[list[Item]]:
    """Group consecutive small `courses` into batches, since every query has a fixed cost."""
    batches: list[list[Item]] = []
    capacity = 0
    for course in courses:
        if (
            not batches
            or count_students(course) > capacity
            or len(batches[-1]) == MAX_BATCH_COURSES
        ):
            batches.append([])
            capacity = MAX_BATCH_STUDENTS
        batches[-1].append(course)
        capacity -= count_students(course)
    return batches


def partition_by_course(frame: pl.DataFrame, courses: Sequence[str]) -> list[pl.DataFrame]:
    """Return the rows of each of `courses`, in their order and without the `course` column."""
    parts = frame.partition_by("course", include_key=False, as_dict=True)
    empty = frame.clear().drop("course")
    return [parts.get((course,), empty) for course in courses]


def _filter_by_students(students: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    return rows.filter(pl.col("student").is_in(students["student"].implode()))
