"""Reads the canonical tables, each from a file or worksheet that is named after it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import polars as pl

from tellwhy.core.errors import ForbiddenError, InvalidInputError, TooLargeError
from tellwhy.datasets.ingestion.event_writer import add_events
from tellwhy.datasets.ingestion.staging import StagedImport
from tellwhy.datasets.parsing import numbers, term_calendar
from tellwhy.datasets.parsing.sheets import Sheet, TableSource, format_name_list, normalise_name
from tellwhy.datasets.parsing.timestamps import read_dates
from tellwhy.datasets.readers import outcomes
from tellwhy.datasets.readers.columns import (
    deduplicate_rows,
    drop_summary_rows,
    find_first_column,
    is_majority_match,
    read_counts,
    read_course_days,
    read_course_times,
    read_courses,
    require_start_dates,
)
from tellwhy.datasets.schemas import MAX_DAY, MAX_MEASURES, load_time_zones
from tellwhy.datasets.store.identity_resolution import build_alias
from tellwhy.datasets.tables import NUMBER, TABLES

COLUMNS = {column for table in TABLES.values() for column in table.schema}
_SYNONYMS = {
    "student_id": "student",
    "course_id": "course",
    "timestamp": "time",
    "email_address": "email",
    "program": "programme",
    "adviser": "advisor",
    "due_date": "due_day",
    "due": "due_day",
    "submitted_date": "submitted_day",
    "graded_date": "graded_day",
}
# The `course` option can replace the `course` column of these tables.
_COURSE_TABLES = {"enrolments", "events", "assessments", "submissions"}
_COURSE_TABLES |= {"extensions", "groups", "teachers"}
_EXTENSIBLE_TABLES = ("students", "courses", "enrolments", "events", "terms", "grades")
_NULLABLE_COLUMNS = {"gpa", "credits", "level", "grade"}
# Generated indexes, row ids, and columns that must never be stored.
_IGNORED_COLUMN = re.compile(
    r"(column|unnamed|index_level)_\d+|index|(event_)?id|provisional|ip(_address)?"
)
_MAX_EXTRA_COLUMNS = 200
IDENTITY_COLUMNS = {"course", "student", "assessment", "activity", "term", "advisor", "value"}
IDENTITY_COLUMNS |= {"name", "email", "student_id", "course_id", "email_address", "adviser"}


def detect_table_by_name(source: TableSource) -> str | None:
    for name in (source.file.worksheet or "", source.file.stem):
        name = normalise_name(name).replace("enrollment", "enrolment")
        is_per_student = _infer_exact_table(source) == "extensions"
        name = name.replace("due_dates", "extensions" if is_per_student else "assessments")
        if matches := [table for table in TABLES if table in name.split("_")]:
            return max(matches, key=name.startswith)
    return None


def has_required_columns(source: TableSource, table: str) -> bool:
    columns = {_SYNONYMS.get(column, column) for column in source.headers}
    optional = {"course"} if table in _COURSE_TABLES else set()
    return TABLES[table].required.keys() - columns <= optional


def detect_table_by_columns(source: TableSource) -> str | None:
    distinctive = ("events", "submissions", "terms", "grades", "aliases", "advisees")
    if table := next((table for table in distinctive if has_required_columns(source, table)), None):
        return table
    if table := _infer_exact_table(source):
        return table
    columns = {_SYNONYMS.get(column, column) for column in source.headers}
    if "student" in columns:
        has_details = columns & TABLES["enrolments"].optional.keys()
        return "enrolments" if "course" in columns and has_details else None
    if "assessment" in columns:
        return "assessments"
    return "courses" if {"course", "starts_on"} <= columns else None


def _infer_exact_table(source: TableSource) -> str | None:
    """Detect the tables whose columns also occur in others, so that no extra one is allowed."""
    columns = {_SYNONYMS.get(column, column) for column in source.headers}
    if columns - {"course"} == {"student", "assessment", "due_day"}:
        return "extensions"
    if columns - {"group"} == {"course", "teacher"}:
        return "teachers"
    return "groups" if columns == {"course", "group", "student"} else None


def check_write_access(table: str, is_admin: bool) -> None:
    if table == "teachers" and not is_admin:
        raise ForbiddenError(
            "Only an admin may change `teachers`, since it grants access. Use an admin key."
        )


def read_table(staged: StagedImport, table: str, source: TableSource) -> None:
    source.check_unique_columns(TABLES[table].schema)
    load_sheets(staged, table, read_records(staged, table, source), source.file.label)


def read_records(
    staged: StagedImport, table: str, source: TableSource, identity: set[str] = IDENTITY_COLUMNS
) -> Iterator[Sheet]:
    """Yield the rows of `source` without summary rows: in batches for events, or else at once."""
    for sheet in source.read_batches() if table == "events" else [source.read()]:
        yield drop_summary_rows(staged, sheet, identity, free_text=table == "assessments")


def load_sheets(staged: StagedImport, table: str, sheets: Iterable[Sheet], file: str) -> None:
    renamed = (_rename_synonyms(_select_id_column(table, sheet)) for sheet in sheets)
    sheets = (_replace_null_markers(table, sheet) for sheet in renamed)
    if table == "events":
        attributed = _drop_unattributed_events(staged, file, sheets)
        add_events(staged, file, _parse_events(staged, attributed))
        return
    for sheet in sheets:
        rows = deduplicate_rows(staged, sheet, _parse_rows(staged, table, sheet), TABLES[table].key)
        if table in ("terms", "grades"):
            _check_term_order(staged, sheet, table, rows["term"])
        if table == "aliases":
            keys = [build_alias(*pair) for pair in rows.select("kind", "value").iter_rows()]
            keyed = rows.with_columns(key=pl.Series(keys, dtype=pl.String))
            rows = staged.drop_erased(keyed, "key").drop("key")
        staged.upsert(table, rows)


def _select_id_column(table: str, sheet: Sheet) -> Sheet:
    """Use `student_id` as the identifier if the `student` column has full names."""
    if not {"student", "student_id"} <= {*sheet.columns}:
        return sheet
    if not is_majority_match(sheet.frame["student"], r"^\D+[\s,]\D+$|^[^\d\p{Ascii}]+$"):
        return sheet
    if table == "students" and "name" not in sheet.columns:
        return sheet.rename({"student": "name"})
    return replace(sheet, frame=sheet.frame.drop("student"))


def _rename_synonyms(sheet: Sheet) -> Sheet:
    names = {new: old for old, new in _SYNONYMS.items() if old in sheet.columns}
    return sheet.rename({old: new for new, old in names.items() if new not in sheet.columns})


def _replace_null_markers(table: str, sheet: Sheet) -> Sheet:
    """Blank `NULL` and its equivalents. `activity` is required, so any text is kept there."""
    names = [name for name in sheet.columns if name in {*TABLES[table].schema, "date", "url"}]
    has_markers = sheet.frame.select(pl.col(names).is_in(numbers.NULL_MARKERS).any())
    marked = [flag.name for flag in has_markers if flag.item() and flag.name != "activity"]
    if table == "events" and "student" in marked:
        marked.remove("student")
    blanked = pl.col(marked).replace(numbers.NULL_MARKERS, None)
    return replace(sheet, frame=sheet.frame.with_columns(blanked)) if marked else sheet


def _drop_unattributed_events(
    staged: StagedImport, file: str, sheets: Iterable[Sheet]
) -> Iterator[Sheet]:
    """Skip events with no course, such as logins, or with a null marker as their student."""
    view, read_count, retained_count = staged.create_view(), 0, 0
    known_ids = {"course": view.course_rows, "student": view.identities.students}
    for sheet in sheets:
        read_count += len(sheet.frame)
        for column in (name for name in known_ids if name in sheet.columns):
            ids = sheet.frame[column].unique().drop_nulls()
            markers = ids.filter(numbers.is_missing_marker(ids))
            # `NA` or `EX` is an id if the dataset has it.
            unknown = [marker for marker in markers if marker not in known_ids[column]]
            if unknown or (column == "course" and sheet.frame[column].has_nulls()):
                is_missing = sheet.frame[column].is_in(unknown).fill_null(column == "course")
                reason = f"These events have no `{column}`."
                staged.add_note("skipped", reason, file, is_missing.sum())
                sheet = sheet.filter(~is_missing)
        retained_count += len(sheet.frame)
        if len(sheet.frame) or not read_count:
            yield sheet
    if read_count and not retained_count:
        raise InvalidInputError(f"{file}: no row has both `course` and `student`. Fill them in.")


def _check_term_order(staged: StagedImport, sheet: Sheet, table: str, terms: pl.Series) -> None:
    stored_terms = staged.base.table_store.scan(table).select("term").unique().collect()["term"]
    unordered = term_calendar.find_unordered_labels({*terms.unique(), *stored_terms})
    problem = (
        "has an unknown season, so its order within the year is unknown. Use a season, a month"
        " or a number, as in `2024-1`, or replace the labels with a mapping's `values`"
    )
    sheet.raise_on_invalid_rows(sheet.read_ids("term").is_in(unordered), "term", problem)


def _parse_rows(staged: StagedImport, table: str, sheet: Sheet) -> pl.DataFrame:
    """Return the sheet's columns, validated and cast to the types of `table`."""
    spec = TABLES[table]
    columns = {"course": read_courses(staged, sheet)} if table in _COURSE_TABLES else {}
    if not _is_partial_update(staged, table, sheet):
        sheet.require_columns(*(name for name in spec.required if name not in columns))
    # A misnamed `due_day` would excuse the work, and a misnamed `group` grant the whole course.
    if table in ("extensions", "teachers") and not {*sheet.columns} <= spec.schema.keys():
        sheet.require_columns(*spec.optional)
    for name in spec.schema:
        if name in sheet.columns and name not in columns:
            columns[name] = _parse_column(staged, table, sheet, name, columns)
    extras = [sheet.read_inferred(name) for name in _select_extra_columns(staged, sheet, table)]
    rows = pl.DataFrame(columns).with_columns(extras)
    if table == "courses":
        return _add_course_attributes(staged, sheet, rows)
    if table == "teachers":
        return _normalise_teachers(sheet, rows)
    if table == "aliases":
        kind, value = pl.col("kind").str.to_lowercase(), pl.col("value")
        value = pl.when(kind == "email").then(value.str.to_lowercase()).otherwise(value)
        return rows.with_columns(kind=kind, value=value)
    if "student" in rows.columns:
        student_ids = staged.restore_ids(rows["student"], sheet.name, rows)
        if staged.create_view().identities.aliases:
            student_ids = staged.resolve_aliases(student_ids, exact=table == "students")
        rows = rows.with_columns(student_ids)
    options = staged.options
    if table == "enrolments" and (options.outcome_column or options.pass_mark is not None):
        return outcomes.add_enrolment_outcomes(staged, sheet, rows)
    return rows


def _normalise_teachers(sheet: Sheet, rows: pl.DataFrame) -> pl.DataFrame:
    """Lowercase email addresses and the `kind` of `kind:value`, and add a missing `group`."""
    is_email = rows["teacher"].str.contains(r"^[^\s@:]+@[^\s@]+$")
    is_valid = is_email | rows["teacher"].str.contains(r"^[^\s:]+:\S")
    problem = "must be an email address, or an LMS identity such as `moodle:17`"
    sheet.raise_on_invalid_rows(~is_valid, "teacher", problem)
    parts = pl.col("teacher").str.splitn(":", 2).struct
    teacher = pl.concat_str(parts[0].str.to_lowercase(), parts[1], separator=":", ignore_nulls=True)
    return TABLES["teachers"].conform(rows.with_columns(teacher=teacher))


def _is_partial_update(staged: StagedImport, table: str, sheet: Sheet) -> bool:
    """Return whether `sheet` omits required columns but only updates existing rows."""
    spec = TABLES[table]
    identifying = {*spec.key} | {"student"} & {*spec.required}
    if {*spec.required} <= {*sheet.columns} or not identifying <= {*sheet.columns}:
        return False
    courses = sheet.read_text("course").drop_nulls().unique().to_list()
    stored = staged.base.table_store.read(table, courses)
    return sheet.frame.join(stored, spec.key, "anti").is_empty()


def _parse_column(
    staged: StagedImport, table: str, sheet: Sheet, name: str, columns: dict[str, pl.Series]
) -> pl.Series:
    spec = TABLES[table]
    required = name in spec.required and name not in _NULLABLE_COLUMNS
    if name.endswith("_day"):
        days = read_course_days(staged, sheet, name, columns["course"], table)
        return sheet.require_values(days, required)
    if name == "length_days":
        length = sheet.read_integers(name)
        problem = f"must be from 1 to {MAX_DAY:,}"
        sheet.raise_on_invalid_rows(~length.is_between(1, MAX_DAY), name, problem)
        return length
    if name == "timezone":
        text = sheet.read_text(name)
        zones = text.str.to_lowercase().replace_strict(load_time_zones(), default=None)
        problem = "is not a time zone. Give its name, such as Europe/Dublin"
        sheet.raise_on_invalid_rows(zones.is_null() & text.is_not_null(), name, problem)
        return zones
    if name == "starts_on":
        return read_dates(sheet, name)
    if name == "outcome":
        return sheet.read_choices(name, outcomes.OUTCOMES)
    if spec.schema[name] == NUMBER:
        return sheet.read_numbers(name)
    return (sheet.read_labels if name == "grade" else sheet.read_ids)(name, required)


def _add_course_attributes(staged: StagedImport, sheet: Sheet, rows: pl.DataFrame) -> pl.DataFrame:
    if "ends_on" in sheet.columns:
        ends_on = read_dates(sheet, "ends_on")
        stored = staged.base.table_store.read("courses").select("course", "starts_on")
        dated = rows.join(stored, "course", "left", maintain_order="left")
        length = (ends_on - dated["starts_on"]).dt.total_days() + 1
        is_invalid = ends_on.is_not_null() & ~(length > 0).fill_null(False)
        problem = "needs a `starts_on` that is not after it"
        sheet.raise_on_invalid_rows(is_invalid, "ends_on", problem)
        explicit_length = sheet.read_integers("length_days")
        rows = rows.drop("ends_on").with_columns(length_days=pl.coalesce(explicit_length, length))
    texts = [sheet.read_labels(name) for name in ("url", "graded") if name in sheet.columns]
    marks = [sheet.read_numbers("pass_mark")] if "pass_mark" in sheet.columns else []
    return rows.with_columns(*texts, *marks)


def _select_extra_columns(staged: StagedImport, sheet: Sheet, table: str) -> list[str]:
    extras = [column for column in sheet.columns if column not in TABLES[table].schema]
    allows_extras = table in _EXTENSIBLE_TABLES
    selected = [name for name in extras if allows_extras and not _IGNORED_COLUMN.fullmatch(name)]
    ignored = [name for name in extras if name not in selected and sheet.frame[name].count()]
    _report_ignored_columns(staged, sheet, ignored)
    if len(selected) > (max_count := MAX_MEASURES if table == "events" else _MAX_EXTRA_COLUMNS):
        raise TooLargeError(f"{sheet.name} has over {max_count} extra columns. Remove unused ones.")
    return selected


def _report_ignored_columns(staged: StagedImport, sheet: Sheet, columns: Sequence[str]) -> None:
    if columns:
        names = format_name_list([sheet.headers[column] for column in columns])
        reason = f"These columns are not in the table's schema: {names}."
        staged.add_note("skipped", reason, sheet.name)


def _parse_events(staged: StagedImport, sheets: Iterable[Sheet]) -> Iterator[pl.DataFrame]:
    measures = None
    for sheet in sheets:
        time_column = find_first_column(sheet.columns, "day time date")
        if not time_column:
            raise InvalidInputError(f"{sheet.name} has no column `day` or `time`. Add one of them.")
        sheet = sheet.rename({"date": "day"}) if time_column == "date" else sheet
        if measures is None:
            extras = _select_extra_columns(staged, sheet, "events")
            texts = map(sheet.read_text, extras)
            measures = [t.name for t in texts if numbers.is_mostly_numeric(t, if_empty=True)]
            _report_ignored_columns(staged, sheet, [c for c in extras if c not in measures])
        rows = _parse_event_times(staged, sheet).with_columns(
            sheet.read_ids("student", required=True),
            sheet.read_labels("activity", required=True),
            sheet.read_ids("resource"),
            read_counts(sheet, "count").fill_null(1),
            *(sheet.read_numbers(measure) for measure in measures),
        )
        staged.add_note("skipped", "Their count is 0.", sheet.name, (rows["count"] == 0).sum())
        yield rows.filter(pl.col("count") > 0)


def _parse_event_times(staged: StagedImport, sheet: Sheet) -> pl.DataFrame:
    course = read_courses(staged, sheet)
    day = read_course_days(staged, sheet, "day", course)
    if "time" not in sheet.columns or ("day" in sheet.columns and not sheet.frame["time"].count()):
        return pl.DataFrame([course, sheet.require_values(day)])
    # In a row with a `day`, the time only orders events and needs no start date.
    require_start_dates(staged, sheet, course.filter(day.is_null()))
    time = read_course_times(staged, sheet, "time", course)
    problem = "must have a value. Fill it in"
    sheet.raise_on_invalid_rows(time.is_null() & day.is_null(), "time", problem)
    return pl.DataFrame([course, day, time])
