"""Column parsing and row checks that several readers share."""

from collections.abc import Collection, Sequence

import polars as pl

from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.ingestion.date_correction import get_derived_name
from tellwhy.datasets.ingestion.staging import StagedImport
from tellwhy.datasets.name_matching import NAME_ONLY_PREFIX
from tellwhy.datasets.parsing.sheets import Sheet, normalise_name
from tellwhy.datasets.parsing.summary_rows import count_summary_rows
from tellwhy.datasets.parsing.timestamps import read_dates, read_times
from tellwhy.datasets.schemas import MAX_COUNT, MAX_DAY

ENROLMENT_KEY = ("course", "student")
# The last two forms are 20260917 and a spreadsheet's serial day number.
_DATE_PATTERN = r"\d[-/]\d|\d\.\d+\.\d|\d.*\pL{3}|\pL{3}.*\d|^(\d{8}|[4-9]\d{4}(\.\d+)?)$"


def find_first_column(columns: Collection[str], candidates: str) -> str:
    """Return the first of the space-separated `candidates` that is in `columns`, or else ""."""
    return next((name for name in candidates.split() if name in columns), "")


def is_majority_match(values: pl.Series, pattern: str) -> bool:
    return bool(values.str.contains(pattern).sum() > values.count() / 2)


def read_names(sheet: Sheet, column: str) -> pl.Series:
    """Return personal names with single spaces between words."""
    names = sheet.read_labels(column)
    has_irregular_spaces = names.unique().str.contains(r"[^\S ]|  ").any()
    return names.str.replace_all(r"\s+", " ") if has_irregular_spaces else names


def read_courses(staged: StagedImport, sheet: Sheet, column: str = "course") -> pl.Series:
    """Return each row's course: from `column`, the `course` option, or the file's name."""
    if column in sheet.columns:
        return sheet.read_ids(column, required=True).alias("course")
    return sheet.repeat_value(staged.options.course or _infer_course(staged, sheet)).alias("course")


def _infer_course(staged: StagedImport, sheet: Sheet) -> str:
    name, courses = f"_{normalise_name(sheet.name)}_", staged.create_view().course_rows
    matches = [course for course in courses if f"_{normalise_name(course)}_" in name]
    matches = [c for c in matches if not any(c != other and c in other for other in matches)]
    if len(matches) == 1 and not matches[0].isdigit():
        return matches[0]
    if len(staged.courses) == 1:
        return next(iter(staged.courses))
    raise InvalidInputError(f"{sheet.name} has no `course` column. Set `course`.")


def require_start_dates(
    staged: StagedImport, sheet: Sheet, course: pl.Series
) -> tuple[pl.Series, pl.Series]:
    starts, zones = staged.get_course_dates(course)
    if starts.has_nulls():
        raise InvalidInputError(
            f"{sheet.name} has dates, but course {course.filter(starts.is_null())[0]} has no start"
            " date. Set `starts_on`, or import a `courses` table with it."
        )
    return starts, zones


def read_course_times(
    staged: StagedImport, sheet: Sheet, column: str, course: pl.Series
) -> pl.Series:
    starts, zones = staged.get_course_dates(course)
    values = read_times(sheet, column, starts, zones)
    if sheet.source.has_naive_times:
        staged.mark_derived("time", course)
    return values


def read_course_days(
    staged: StagedImport, sheet: Sheet, column: str, course: pl.Series, table: str = ""
) -> pl.Series:
    """Return course days, from a column of integers or of dates."""
    if is_majority_match(sheet.read_text(column).drop_nulls().head(1000), _DATE_PATTERN):
        starts, zones = require_start_dates(staged, sheet, course)
        name = get_derived_name(table, column) if column.endswith("_day") else "day"
        staged.mark_derived(name, course)
        return (read_dates(sheet, column, starts, zones) - starts).dt.total_days().cast(pl.Int32)
    values = sheet.read_integers(column)
    problem = f"must be within {MAX_DAY:,} days of the course's start, which is day 0"
    sheet.raise_on_invalid_rows(values.abs() > MAX_DAY, column, problem)
    return values


def read_counts(sheet: Sheet, column: str) -> pl.Series:
    values = sheet.read_integers(column)
    problem = f"must be from 0 to {MAX_COUNT:,}"
    sheet.raise_on_invalid_rows(~values.is_between(0, MAX_COUNT), column, problem)
    return values


def deduplicate_rows(
    staged: StagedImport, sheet: Sheet, rows: pl.DataFrame, key: Sequence[str]
) -> pl.DataFrame:
    """Merge identical rows, and reject different rows with the same `key`."""
    if rows.n_unique(list(key)) == len(rows):
        return rows
    numbered = rows.with_columns(_row=sheet.row_numbers)
    numbered = numbered.unique(rows.columns, keep="first", maintain_order=True)
    conflicts = numbered.filter(pl.struct(key).is_duplicated())
    if len(conflicts):
        pair = conflicts.join(conflicts.head(1), key, "semi", maintain_order="left")["_row"]
        raise InvalidInputError(
            f"{sheet.name}, rows {pair[0]} and {pair[1]}: they have the same {' and '.join(key)}"
            " but differ otherwise. Keep one of them."
        )
    staged.add_note("merged", "These rows are duplicates.", sheet.name, len(rows) - len(numbered))
    return numbered.drop("_row")


def build_name_only_id(course: pl.Expr | pl.Series, name: pl.Expr | pl.Series) -> pl.Expr:
    """Return the id of a person logged by name only. It is scoped to the course."""
    escaped_course = course.str.replace_all("|", "/", literal=True)
    return pl.format(NAME_ONLY_PREFIX + "{}|{}", escaped_course, name)


def drop_summary_rows(
    staged: StagedImport, sheet: Sheet, identity_columns: Collection[str], free_text: bool = False
) -> Sheet:
    """Remove and report the rows that `count_summary_rows` counts."""
    row_count = count_summary_rows(sheet.frame, identity_columns, free_text)
    if not row_count:
        return sheet
    reason = "These trailing rows are a total or another aggregate of the rows above."
    staged.add_note("skipped", reason, sheet.name, row_count)
    return sheet.filter(sheet.row_numbers < sheet.row_numbers[-row_count])


def read_stored_enrolments(staged: StagedImport, courses: pl.Series) -> pl.DataFrame:
    return staged.base.table_store.read("enrolments", courses.unique().to_list())
