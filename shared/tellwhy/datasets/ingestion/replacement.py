"""Stages the rows of a source that is authoritative for its courses, deletions included."""

from collections.abc import Collection

import polars as pl

from tellwhy.datasets.ingestion.event_writer import add_events
from tellwhy.datasets.ingestion.staging import StagedImport
from tellwhy.datasets.parsing.timestamps import compute_course_day
from tellwhy.datasets.store import deduplication
from tellwhy.datasets.store.table_store import (
    PARTITIONED_TABLES,
    RECENT_EVENTS,
    STORED_TABLES,
    write_partition,
)
from tellwhy.datasets.store.views import DatasetView
from tellwhy.datasets.tables import TABLES

MAX_RECENT_EVENTS = 500_000
MAX_RECENT_FILES = 24
MAX_FILES_PER_COURSE = 8
_EVENT_KEY = [pl.col("course"), pl.col("student"), pl.col("activity")]
_EVENT_DETAILS = [pl.col("time"), pl.col("resource")]


def replace_rows(
    staged: StagedImport, table: str, rows: pl.DataFrame, courses: Collection[str]
) -> None:
    """Make `rows` the only rows of `courses`. Stored rows keep their user-defined columns."""
    table_store, spec = staged.base.table_store, STORED_TABLES[table]
    old, columns = table_store.read(table, courses), list(spec.schema)
    new = spec.conform(rows).select(columns).unique(spec.key, keep="last", maintain_order=True)
    changes = new.join(old, columns, "anti", nulls_equal=True)
    deleted = old.join(new, spec.key, "anti", nulls_equal=True)
    if table in TABLES and len(new):
        added = len(new) - len(old) + len(deleted)
        staged.count_changes(
            table, added=added, updated=len(changes) - added, unchanged=len(new) - len(changes)
        )
    if table in TABLES:
        reason = f"The platform does not have these rows of `{table}`, so they were deleted."
        staged.add_note("note", reason, rows=len(deleted))
    changed_courses = {*changes["course"].unique(), *deleted["course"].unique()}
    if not changed_courses:
        return
    staged.courses.update(changed_courses)
    if extra_columns := spec.list_extra_columns(old):
        extras = old.select(*spec.key, *extra_columns)
        new = new.join(extras, spec.key, "left", nulls_equal=True, maintain_order="left")
    if table in PARTITIONED_TABLES:
        table_store.changed |= {(table, course): new.clear() for course in changed_courses}
        table_store.stage_partitions(table, new.filter(pl.col("course").is_in(changed_courses)))
    else:
        others = table_store.read(table).filter(~pl.col("course").is_in(list(courses)))
        table_store.changed[table, ""] = pl.concat([others, new], how="diagonal_relaxed")


def replace_events(staged: StagedImport, file: str, rows: pl.DataFrame) -> None:
    """Stage `rows`, which are all the events that a source has for their courses.

    They replace each student's stored events from the day of that student's first row. Earlier
    events stay, since a platform may purge its log or withhold a former student's.
    """
    courses = set(rows["course"].unique())
    staged.courses.update(courses - (stored := set(staged.base.table_store.list_courses("events"))))
    batches, view = [rows], staged.create_view()
    if overlapping := sorted(courses & stored):
        is_overlapping = pl.col("course").is_in(overlapping)
        batches = [rows.filter(~is_overlapping)]
        for (course,), part in rows.filter(is_overlapping).group_by("course"):
            batches += _clear_covered_events(staged, view, file, str(course), part)
    add_events(staged, file, batches, deduplicate=False)


def _clear_covered_events(
    staged: StagedImport, view: DatasetView, file: str, course: str, rows: pl.DataFrame
) -> list[pl.DataFrame]:
    """Clear the events of `course`, and return those to store. Do neither if they are equal."""
    table_store, course_row = staged.base.table_store, view.get_course_row(course)
    old, new = table_store.read("events", [course]), TABLES["events"].conform(rows)
    day = compute_course_day(pl.col("time"), course_row["starts_on"], course_row["timezone"])
    day = pl.coalesce("day", day)
    first_days = dict(new.group_by("student").agg(day.min()).rows())
    earliest_day = new.select(day.min()).item()
    # An unmatched identifier may be any student's, so its events are covered from the first day.
    cutoffs = {
        person: first_days.get(student) if student else earliest_day
        for person in old["student"].unique()
        for student in [view.identities.find_student(person)]
    }
    cutoff = pl.col("student").replace_strict(cutoffs, return_dtype=pl.Int32)
    is_covered = (day >= cutoff).fill_null(course_row["starts_on"] is None)
    covered, retained = old.filter(is_covered), old.filter(~is_covered)
    if covered["count"].sum() == new["count"].sum() and _subtract_events(new, covered).is_empty():
        staged.count_changes("events", unchanged=len(new))
        return []
    reason = "These stored events were replaced by the platform's, so that each counts once."
    staged.add_note("merged", reason, file, len(covered))
    staged.clear_events(course)
    staged.courses.add(course)
    logged = table_store.read("logged", [course]).join(retained, "student", "semi")
    table_store.changed["logged", course] = logged.with_columns(events=pl.lit(0, pl.Int64))
    return [retained, new]


def append_events(staged: StagedImport, file: str, rows: pl.DataFrame, may_repeat: bool) -> None:
    """Stage the latest events of many courses in one file. All must have a `time`."""
    table_store, rows = staged.base.table_store, TABLES["events"].conform(rows)
    if may_repeat and len(rows):
        stored = table_store.scan("events", rows["course"].unique().to_list())
        new_rows = _subtract_events(rows, stored.filter(pl.col("time") >= rows["time"].min()))
        staged.count_changes("events", unchanged=len(rows) - len(new_rows))
        rows = new_rows
    if rows.is_empty():
        return
    staged.courses.update(rows["course"].unique())
    staged.count_changes("events", added=len(rows))
    row_count = table_store.scan("recent_events").select(pl.len()).collect().item() + len(rows)
    file_count = len(table_store.files.get(RECENT_EVENTS, []))
    if row_count > MAX_RECENT_EVENTS or file_count >= MAX_RECENT_FILES:
        _compact_events(staged, file, pl.concat([table_store.read("recent_events"), rows]))
    elif RECENT_EVENTS in table_store.changed:
        table_store.stage_recent_events(pl.concat([table_store.read("recent_events"), rows]))
    else:
        appended = write_partition(table_store.storage, staged.storage_prefix, RECENT_EVENTS, rows)
        staged.event_files.append(appended)
        table_store.files.setdefault(RECENT_EVENTS, []).append(appended)


def _compact_events(staged: StagedImport, file: str, recent_rows: pl.DataFrame) -> None:
    """Move `recent_rows` to their courses' files, and merge the files of a course with many."""
    table_store, changes = staged.base.table_store, staged.report.tables["events"]
    table_store.stage_recent_events(recent_rows.clear())
    staged.event_files = [f for f in staged.event_files if f.table_name != RECENT_EVENTS[0]]
    for course in recent_rows["course"].unique():
        if len(table_store.files.get(("events", course), [])) >= MAX_FILES_PER_COURSE:
            staged.rewrite_events(course, table_store.read("events", [course]))
    add_events(staged, file, [recent_rows], deduplicate=False)
    staged.report.tables["events"] = changes


def _subtract_events(new: pl.DataFrame, old: pl.DataFrame | pl.LazyFrame) -> pl.DataFrame:
    return deduplication.subtract_events(new, old.lazy().collect(), _EVENT_KEY, _EVENT_DETAILS)
