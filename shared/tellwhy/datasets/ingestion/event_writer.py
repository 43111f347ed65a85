"""Writes a log's events to files, one course at a time and in bounded memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from itertools import chain

import polars as pl

from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.activity_types import SUBMISSION_ACTIVITIES
from tellwhy.datasets.ingestion.staging import StagedImport
from tellwhy.datasets.name_matching import NAME_ONLY_PREFIX
from tellwhy.datasets.orm import TableFile
from tellwhy.datasets.parsing.timestamps import compute_course_day
from tellwhy.datasets.store import deduplication
from tellwhy.datasets.store.identity_resolution import get_display_id
from tellwhy.datasets.store.table_store import (
    LOGGED_SCHEMA,
    concat_frames,
    merge_logged_rows,
    write_events,
)
from tellwhy.datasets.tables import TABLES

MAX_BUFFERED_CELLS = 10_000_000
_MAX_SLICED_RUNS = 200
# Stored Turnitin events may be `other`, and must still match their rows in a later export.
_UNCLASSIFIED = {"assignment_submitted": "other", "turnitintooltwo": "other"}

CourseRows = tuple[str, pl.DataFrame]


def add_events(
    staged: StagedImport,
    file: str,
    batches: Iterable[pl.DataFrame],
    names: Mapping[str, str] | None = None,
    approximate_match: bool = False,
    deduplicate: bool = True,
) -> None:
    """Stage a log's events, except those already stored. Identical rows are separate clicks.

    `names` maps identifiers to logged names. `approximate_match` ignores `resource` and missing
    seconds when deduplicating, for logs that show a resource's current title in old rows and may
    have been saved by a spreadsheet.
    """
    table_store = staged.base.table_store
    courses_with_events = set(table_store.list_courses("events") if deduplicate else ())
    overlapping, event_counts = defaultdict(list), []
    write_file = partial(write_events, table_store.storage)

    def drop_erased(parts: Iterable[CourseRows]) -> Iterator[CourseRows]:
        for course, rows in parts:
            counts = _count_events(rows)
            if staged.find_erased(counts["student"].to_list()):
                rows = staged.drop_erased(rows, "student")
                counts = _count_events(rows)
            if len(rows):
                event_counts.append(counts.with_columns(course=pl.lit(course)))
                staged.count_changes("events", added=len(rows))
                yield course, rows

    def iter_new_courses() -> Iterator[CourseRows]:
        for course, rows in _buffer_by_course(map(_cast_events, batches)):
            staged.add_courses([course])
            if course in courses_with_events:
                overlapping[course].append(write_file(staged.scratch_prefix, course, rows))
            else:
                yield course, rows

    def iter_overlapping_courses() -> Iterator[CourseRows]:
        for course, parts in overlapping.items():
            frames = (table_store.storage.scan_table(part.path) for part in parts)
            rows = concat_frames(frames, "events").collect()
            new_rows = _drop_stored_events(staged, course, rows, approximate_match, names or {})
            staged.count_changes("events", unchanged=len(rows) - len(new_rows))
            reason = "These events were already in the dataset, and count once."
            staged.add_note("merged", reason, file, len(rows) - len(new_rows))
            yield course, new_rows

    futures: list[Future[TableFile]] = []
    with ThreadPoolExecutor(1) as writer:
        for course, rows in drop_erased(chain(iter_new_courses(), iter_overlapping_courses())):
            # Write one part while the next is read. Waiting bounds the parts in memory.
            wait(futures[-1:])
            futures.append(writer.submit(write_file, staged.storage_prefix, course, rows))
    for future in futures:
        staged.event_files.append(stored := future.result())
        table_store.files.setdefault(("events", stored.course), []).append(stored)
    if event_counts:
        _update_logged_table(staged, pl.concat(event_counts), names or {})


def _cast_events(rows: pl.DataFrame) -> pl.DataFrame:
    """Cast `rows` to the canonical dtypes. Absent columns are not stored, and read as null."""
    schema = TABLES["events"].schema
    count = pl.col("count").fill_null(1) if "count" in rows.columns else pl.lit(1)
    rows = rows.with_columns(count=count)
    canonical_columns = (
        name for name, dtype in rows.schema.items() if name in schema and dtype != pl.Categorical
    )
    return rows.cast({name: schema[name] for name in canonical_columns})


def _count_events(rows: pl.DataFrame) -> pl.DataFrame:
    has_submissions = any((rows["activity"] == name).any() for name in SUBMISSION_ACTIVITIES)
    # A student's rows are usually contiguous, and runs are faster to count than rows.
    runs = rows["student"].rle().struct.unnest()
    counts = runs.group_by(student="value").agg(events=pl.sum("len"))
    return counts.with_columns(has_work=has_submissions)


def _buffer_by_course(batches: Iterable[pl.DataFrame]) -> Iterator[CourseRows]:
    """Buffer rows by course, and flush the largest buffer above `MAX_BUFFERED_CELLS`."""
    buffers: dict[str, list[pl.DataFrame]] = defaultdict(list)
    cell_counts: dict[str, int] = defaultdict(int)
    for batch in batches:
        for course, rows in _split_by_course(batch):
            buffers[course].append(rows)
            # Long text counts as several cells.
            cell_counts[course] += max(rows.height * rows.width, int(rows.estimated_size()) // 16)
        while sum(cell_counts.values()) > MAX_BUFFERED_CELLS:
            course = max(cell_counts, key=cell_counts.__getitem__)
            del cell_counts[course]
            yield course, pl.concat(buffers.pop(course), how="diagonal")
    while buffers:
        course, parts = buffers.popitem()
        yield course, pl.concat(parts, how="diagonal")


def _split_by_course(batch: pl.DataFrame) -> Iterator[CourseRows]:
    runs = batch["course"].rle()
    if len(runs) > _MAX_SLICED_RUNS:
        for (course,), rows in batch.partition_by("course", as_dict=True).items():
            yield str(course), rows
        return
    # Most logs are grouped by course, and slicing is zero-copy.
    start = 0
    for run in runs:
        yield run["value"], batch.slice(start, run["len"])
        start += run["len"]


def _drop_stored_events(
    staged: StagedImport,
    course: str,
    rows: pl.DataFrame,
    approximate_match: bool,
    names: Mapping[str, str],
) -> pl.DataFrame:
    view = staged.create_view()
    old, course_row = view.scan_raw_events(course).collect(), view.get_course_row(course)
    before = staged.courses_before.get(course, course_row)
    if before["starts_on"] and before["starts_on"] != course_row["starts_on"]:
        raise InvalidInputError(
            f"Course {course} has events, and its `starts_on` is {before['starts_on']}."
            " A new run needs a new `course`."
            " To correct the date, first import a `courses` table by itself."
        )
    time = pl.col("time")
    has_seconds = all(side["time"].dt.second().max() for side in (old, rows))
    logged = pl.concat([old["student"], rows["student"]]).unique()
    students = {person: view.identities.find_student(person) or person for person in logged}
    # An earlier export may have given only the name of someone who now has an id.
    name_only = {get_display_id(p): p for p in students if p.startswith(NAME_ONLY_PREFIX)}
    new_ids = [p for p in students if students[p] == p and p not in name_only.values()]
    students |= {p: students[name_only[names[p]]] for p in new_ids if names.get(p) in name_only}
    activity, time_columns = pl.col("activity"), [time, pl.col("resource")]
    if approximate_match:
        activity = activity.replace(_UNCLASSIFIED)
        time_columns = [time if has_seconds else time.dt.truncate("1m")]
    day = compute_course_day(time, course_row["starts_on"], course_row["timezone"])
    key = [pl.col("student").replace(students), activity, pl.coalesce("day", day)]
    return deduplication.subtract_events(rows, old, key, time_columns)


def _update_logged_table(
    staged: StagedImport, event_counts: pl.DataFrame, names: Mapping[str, str]
) -> None:
    name = pl.col("student").replace_strict(names, default=None, return_dtype=pl.String)
    before = staged.base.table_store.scan("logged", event_counts["course"].unique().to_list())
    added = LOGGED_SCHEMA.conform(event_counts.with_columns(name=name)).lazy()
    staged.base.table_store.stage_partitions("logged", merge_logged_rows(before, added))
