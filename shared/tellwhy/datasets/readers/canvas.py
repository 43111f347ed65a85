"""Reads Canvas's course activity report, which has a row per student, item and day."""

from collections.abc import Iterator, Sequence

import polars as pl

from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.ingestion.event_writer import add_events
from tellwhy.datasets.ingestion.staging import StagedImport
from tellwhy.datasets.parsing.sheets import Sheet, TableSource
from tellwhy.datasets.readers.columns import (
    build_name_only_id,
    drop_summary_rows,
    find_first_column,
    read_counts,
    read_course_days,
    read_courses,
    read_names,
)

# From the headers of the report's direct download to those of the regular download.
_DIRECT_HEADERS = {
    "globalstudentid": "student_id",
    "globalcourseid": "global_course_id",
    "studentname": "student_name",
    "studentsisid": "student_sis_id",
    "coursename": "course_name",
    "contenttype": "content_type",
    "contentname": "content_name",
    "pageviewcount": "times_viewed",
    "participationcount": "times_participated",
    "startdate": "start_date",
}
COLUMNS = {*_DIRECT_HEADERS, *_DIRECT_HEADERS.values()}
_IDENTITY_COLUMNS = {"student_id", "user_id", "student_sis_id", "student_name", "user_name"}
_IDENTITY_COLUMNS |= {"student", "course_name", "content_type", "content_name"}
# A global id is the shard's number times this, plus the id on that shard.
_IDS_PER_SHARD = 10**13
# A participation in one of these is a submission.
_SUBMISSION_ACTIVITIES = {"assignment": "assignment_submitted", "quiz": "quiz_submitted"}


def is_activity_report(source: TableSource) -> bool:
    return {"times_viewed", "times_participated"} <= _get_regular_headers(source).keys()


def _get_regular_headers(source: TableSource) -> dict[str, str]:
    """Map each column's name in the regular download to its name in `source`."""
    direct = {_DIRECT_HEADERS.get(c.replace("_", ""), c): c for c in source.headers}
    return direct | {column: column for column in source.headers if column in direct}


def read_activity_reports(staged: StagedImport, sources: Sequence[TableSource]) -> None:
    for source in sources:
        names: dict[str, str] = {}
        add_events(staged, source.file.label, _parse_events(staged, source, names), names)


def _parse_events(
    staged: StagedImport, source: TableSource, names: dict[str, str]
) -> Iterator[pl.DataFrame]:
    headers = _get_regular_headers(source)
    date_column = find_first_column(headers, "start_date date first_viewed")
    if not date_column:
        raise InvalidInputError(
            f"{source.file.label} has totals without dates. Export the Course Activity report,"
            " which has a Start Date."
        )
    course_column = "" if staged.options.course or len(staged.courses) == 1 else "course_name"
    renames = {old: new for new, old in headers.items() if old != new}
    for batch in source.read_batches():
        sheet = drop_summary_rows(staged, batch.rename(renames), _IDENTITY_COLUMNS)
        course = read_courses(staged, sheet, course_column)
        name = read_names(sheet, find_first_column(headers, "student_name user_name student"))
        student = _read_student_ids(sheet, course, name)
        names |= dict(pl.select(student, name=name).drop_nulls().unique().iter_rows())
        # "course.quizzes.quiz" is one quiz, and "course.quizzes" their list.
        path = sheet.read_labels("content_type", required=True).str.to_lowercase().str.split(".")
        rows = pl.select(
            course,
            student,
            activity=pl.coalesce(path.list.get(1, null_on_oob=True), path.list.first()),
            day=sheet.require_values(read_course_days(staged, sheet, date_column, course)),
            resource=sheet.read_labels(find_first_column(headers, "content_name content")),
            views=read_counts(sheet, "times_viewed").fill_null(0),
            participations=read_counts(sheet, "times_participated").fill_null(0),
        )
        idle_count = (rows["views"] + rows["participations"] == 0).sum()
        reason = "These rows have no view or participation."
        staged.add_note("skipped", reason, sheet.name, idle_count)
        kind = pl.col("activity").str.replace(r"(ze)?s$", "")
        participation = kind.replace_strict(_SUBMISSION_ACTIVITIES, default=pl.col("activity"))
        event_frames = [
            rows.with_columns(count="views"),
            rows.with_columns(count="participations", activity=participation),
        ]
        yield pl.concat(event_frames).filter(pl.col("count") > 0).drop("views", "participations")


def _read_student_ids(sheet: Sheet, course: pl.Series, name: pl.Series) -> pl.Series:
    canvas_ids = _read_local_ids(sheet, name)
    sis_ids = sheet.read_ids("student_sis_id")
    ids = pl.coalesce("canvas:" + canvas_ids, sis_ids, build_name_only_id(course, name))
    return sheet.require_values(pl.select(student_id=ids).to_series()).alias("student")


def _read_local_ids(sheet: Sheet, names: pl.Series) -> pl.Series:
    """Return user ids as the gradebook has them: global only for users of another shard."""
    column = find_first_column(sheet.columns, "student_id user_id")
    ids = sheet.read_ids(column)
    if not sheet.headers.get(column, "").lower().startswith("global"):
        return ids
    is_shared = pl.DataFrame({"id": ids, "name": names}).select(
        pl.col("id").is_not_null() & (pl.col("name").drop_nulls().n_unique().over("id") > 1)
    )
    problem = "is the id of several students: it may be rounded. Import the original file"
    sheet.raise_on_invalid_rows(is_shared.to_series(), column, problem)
    numbers = ids.cast(pl.Int64, strict=False)
    shards = numbers // _IDS_PER_SHARD
    course_ids = sheet.read_text("global_course_id").cast(pl.Int64, strict=False)
    default_shard = shards.drop_nulls().mode().min() or 0
    is_local = shards == (course_ids // _IDS_PER_SHARD).fill_null(default_shard)
    local_ids = (numbers % _IDS_PER_SHARD).cast(pl.String)
    return local_ids.zip_with(is_local.fill_null(False), ids)
