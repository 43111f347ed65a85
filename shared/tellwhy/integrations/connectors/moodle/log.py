"""Reads students' own actions from the standard log, in pages of ids, each row exactly once."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from itertools import batched

import polars as pl

from tellwhy.datasets.activity_types import SUBMISSION_ACTIVITIES
from tellwhy.integrations.connectors.moodle.database import Database, format_ids
from tellwhy.integrations.connectors.source import Cursor, ProgressCallback, SourceError

LOG_TABLE = "{logstore_standard_log}"
# A row can commit after one with a higher id. Ids that are absent from this trailing range are
# gaps, which the next sync reads again.
TRAILING_ID_COUNT, MAX_GAP_COUNT = 100_000, 1_000
EVENT_SCHEMA = pl.Schema(
    {
        "course": pl.Int64(),
        "student": pl.Int64(),
        "activity": pl.Categorical(),
        "time": pl.Datetime("us", "UTC"),
        "resource": pl.Categorical(),
    }
)

_MAX_GROUPED_COURSES = 200
_PAGE_COLUMNS = {
    "course": "l.courseid",
    "student": "l.userid",
    "time": "l.timecreated",
    "module_id": "CASE WHEN l.contextlevel = 70 THEN l.contextinstanceid ELSE 0 END",
    "event": "l.eventname",
}
_PAGE_SCHEMA = dict.fromkeys(_PAGE_COLUMNS, pl.Int64) | {"event": pl.Categorical}
# Excludes "Log in as", anonymous actions, scripts and restores.
_IS_OWN_ACTION = "l.realuserid IS NULL AND l.anonymous = 0 AND l.origin IN ('web', 'ws')"

# These give the names that `datasets.readers.moodle` gives to the rows of a Logs report.
_EVENT_ACTIVITIES = {
    ("core", "course_viewed"): "course",
    ("core", "section_viewed"): "section",
    ("mod_assign", "assessable_submitted"): "assignment_submitted",
    ("mod_assign", "statement_accepted"): "assignment_submitted",
    ("mod_quiz", "attempt_submitted"): "quiz_submitted",
    ("mod_turnitintooltwo", "add_submission"): "assignment_submitted",
}
_PLUGIN_TYPE_ACTIVITIES = {
    "assignsubmission": "assign",
    "assignfeedback": "assign",
    "booktool": "book",
    "gradereport": "grades",
    "quiz": "quiz",
    "quizaccess": "quiz",
}


def classify_event(event_name: str) -> str:
    r"""Return the activity of an event class such as `\mod_page\event\course_module_viewed`."""
    component, _, name = event_name.strip("\\").partition("\\event\\")
    plugin_type, _, plugin = component.partition("_")
    default = plugin if plugin_type == "mod" else _PLUGIN_TYPE_ACTIVITIES.get(plugin_type)
    return _EVENT_ACTIVITIES.get((component, name), default or "other")


def find_next_id(database: Database, after_id: int) -> int | None:
    [(row_id,)] = database.fetch_rows(f"SELECT MIN(id) FROM {LOG_TABLE} WHERE id > {after_id:d}")
    return None if row_id is None else int(row_id)


def read_cursor(database: Database) -> Cursor:
    """Return the cursor that covers every row of the snapshot."""
    [(last_id,)] = database.fetch_rows(f"SELECT COALESCE(MAX(id), 0) FROM {LOG_TABLE}")
    start_id = max(last_id - TRAILING_ID_COUNT, 0)
    [(row_count,)] = database.fetch_rows(f"SELECT COUNT(*) FROM {LOG_TABLE} WHERE id > {start_id}")
    if row_count == last_id - start_id:
        return {"last_id": last_id, "gaps": []}
    pages = (
        database.read_page(
            ["id"],
            f"{LOG_TABLE} WHERE id > {page_start} AND id <= {page_start + database.page_rows}",
            {"id": pl.Int64},
        )
        for page_start in range(start_id, last_id, database.page_rows)
    )
    ranges = (
        pl.concat(pages)
        .sort("id")
        .select(first=pl.col("id").shift(fill_value=start_id) + 1, last=pl.col("id") - 1)
    )
    gaps = ranges.filter(pl.col("first") <= pl.col("last")).tail(MAX_GAP_COUNT)
    return {"last_id": last_id, "gaps": [list(gap) for gap in gaps.iter_rows()]}


def find_first_id(database: Database, course_ids: Sequence[int]) -> int | None:
    """Return the lowest id of the courses' rows. Grouping makes the server use the course index."""
    first_ids = [
        first_id
        for page in batched(course_ids, _MAX_GROUPED_COURSES, strict=False)
        for (first_id,) in database.fetch_rows(
            f"SELECT MIN(id) FROM {LOG_TABLE} WHERE courseid IN ({format_ids(page)})"
            " GROUP BY courseid"
        )
    ]
    return min(first_ids, default=None)


def iter_events(
    database: Database,
    executor: Executor,
    course_ids: Sequence[int],
    cursor: Cursor,
    last_id: int,
    report_progress: ProgressCallback,
) -> Iterator[pl.DataFrame]:
    """Yield the events after `cursor`. `executor` reads the next page while one is processed."""
    if last_id < cursor["last_id"]:
        raise SourceError(
            f"Moodle's log ends at id {last_id}, but an earlier sync read up to id"
            f" {cursor['last_id']}. If the database was restored from a backup, delete the"
            " connector and add it again."
        )
    pages = _iter_pages(database, course_ids, cursor, last_id)
    future = executor.submit(next, pages, None)
    while page := future.result():
        future = executor.submit(next, pages, None)
        rows, fraction = page
        report_progress(fraction)
        if len(rows):
            yield convert_rows(rows)


def _iter_pages(
    database: Database, course_ids: Sequence[int], cursor: Cursor, last_id: int
) -> Iterator[tuple[pl.DataFrame, float]]:
    """Yield each page with the completed fraction of the id range."""
    condition = f"{_IS_OWN_ACTION} AND l.courseid IN ({format_ids(course_ids)})"

    def read_page(first_id: int, end_id: int, page_condition: str = condition) -> pl.DataFrame:
        from_sql = (
            f"{LOG_TABLE} l WHERE l.id >= {first_id} AND l.id < {end_id} AND {page_condition}"
        )
        return database.read_page(list(_PAGE_COLUMNS.values()), from_sql, _PAGE_SCHEMA)

    if gaps := cursor["gaps"]:
        in_gaps = " OR ".join(f"l.id BETWEEN {first:d} AND {last:d}" for first, last in gaps)
        for first_id in range(gaps[0][0], gaps[-1][1] + 1, database.page_rows):
            end_id = first_id + database.page_rows
            yield read_page(first_id, end_id, f"({in_gaps}) AND {condition}"), 0
    page_start = find_next_id(database, cursor["last_id"])
    range_start = page_start or 0
    while page_start is not None:
        end_id = min(page_start + database.page_rows, last_id + 1)
        yield read_page(page_start, end_id), (end_id - range_start) / (last_id + 1 - range_start)
        page_start = find_next_id(database, end_id - 1)


def convert_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """Return a page as events. Each distinct event name and module is converted once."""
    names, module_ids = rows["event"].unique(), rows["module_id"].unique()
    activities = pl.Series([classify_event(name) for name in names], dtype=pl.Categorical)
    resources = pl.Series(
        [f"activity {module_id}" if module_id else "course" for module_id in module_ids],
        dtype=pl.Categorical,
    )
    activity = pl.col("event").to_physical().replace_strict(names.to_physical(), activities)
    # The store would derive an assessment from the resource of a submission event.
    is_submission = pl.col("activity").is_in(list(SUBMISSION_ACTIVITIES))
    return rows.with_columns(activity=activity).select(
        "course",
        "student",
        "activity",
        time=(pl.col("time") * 1_000_000).cast(pl.Datetime("us", "UTC")),
        resource=pl.when(~is_submission).then(
            pl.col("module_id").replace_strict(module_ids, resources)
        ),
    )
