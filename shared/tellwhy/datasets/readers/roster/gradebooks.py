"""Imports gradebooks and participants lists as enrolments."""

from collections.abc import Collection, Sequence
from dataclasses import astuple, replace

import polars as pl

from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.ingestion.staging import StagedImport
from tellwhy.datasets.parsing import numbers
from tellwhy.datasets.parsing.sheets import Sheet, TableSource, format_name_list, normalise_name
from tellwhy.datasets.readers import outcomes
from tellwhy.datasets.readers.columns import (
    ENROLMENT_KEY,
    deduplicate_rows,
    find_first_column,
    read_courses,
    read_stored_enrolments,
)
from tellwhy.datasets.readers.roles import match_roles
from tellwhy.datasets.readers.roster import layout
from tellwhy.datasets.readers.roster.identities import identify_students, store_identities
from tellwhy.datasets.readers.roster.layout import RosterColumns, is_item_header
from tellwhy.datasets.readers.roster.rows import read_student_rows
from tellwhy.datasets.store.table_store import STAFF, STUDENT

_MARK_WORDS = {"grade", "grades", "mark", "marks", "score", "total", "result", "points"}


def is_canvas(source: TableSource) -> bool:
    return layout.is_canvas_gradebook(source.headers)


def is_roster(source: TableSource) -> bool:
    if find_first_column(source.headers, "time timestamp day date activity event action term"):
        return False
    columns = layout.find_roster_columns(source.headers, source.get_top_rows())
    has_id = columns.id not in ("", "id")
    return bool(has_id or columns.email or columns.name or (columns.first and columns.last))


def read_rosters(staged: StagedImport, sources: Sequence[TableSource]) -> None:
    """Read the gradebooks first: a participants list in the same upload is compared with them."""
    participant_lists, exported_courses = [], set[str]()
    sheets = [source.read() for source in sources]
    for sheet in sheets:
        marks = _find_mark_columns(sheet, _find_columns(sheet))
        if not (marks or outcomes.find_score_columns(staged, sheet)):
            participant_lists.append(sheet)
            continue
        load_gradebook(staged, sheet)
        if any(is_item_header(sheet.headers[column]) for column in marks):
            exported_courses.update(read_courses(staged, sheet))
    for sheet in participant_lists:
        if len(participant_lists) == len(sheets):
            load_gradebook(staged, sheet)
        else:
            _enrol_students(staged, sheet, None, exported_courses)


def load_gradebook(staged: StagedImport, sheet: Sheet, score_column: str | None = None) -> None:
    """Import one gradebook. `score_column` has its final grades; by default `outcome_column`."""
    score_column = score_column or outcomes.resolve_score_column(staged, sheet)
    if not score_column and staged.options.pass_mark is not None:
        raise InvalidInputError(f"{sheet.name}: `pass_mark` needs an `outcome_column` to apply to.")
    _enrol_students(staged, sheet, score_column)


def _enrol_students(
    staged: StagedImport,
    sheet: Sheet,
    score_column: str | None,
    exported_courses: Collection[str] = (),
) -> None:
    columns = _find_columns(sheet)
    sheet, rows = read_student_rows(staged, sheet, columns)
    if rows.is_empty():
        raise InvalidInputError(f"{sheet.name} has no students. Export it with all students.")
    ids = staged.restore_ids(rows["id"], sheet.name, rows)
    rows = rows.with_columns(read_courses(staged, sheet), ids, _row=sheet.row_numbers)
    rows = identify_students(staged, sheet, rows)
    has_marks = _report_unread_columns(staged, sheet, columns, score_column)
    if not (score_column or has_marks or columns.role or columns.is_canvas):
        rows = _exclude_staff(staged, sheet, columns, rows, exported_courses)
    _report_absent_students(staged, sheet, rows)
    if not score_column:
        rows = _exclude_inactive(staged, sheet.name, rows)
    sheet = sheet.filter(sheet.row_numbers.is_in(rows["_row"].implode()))
    enrolled = rows.select(ENROLMENT_KEY)
    if score_column:
        enrolled = outcomes.add_outcomes(staged, sheet, score_column, enrolled, blank_fails=True)
    enrolled = deduplicate_rows(staged, sheet, enrolled, ENROLMENT_KEY)
    store_identities(staged, rows.unique("student", keep="first", maintain_order=True))
    if "outcome" in enrolled.columns:
        # A null outcome must not overwrite a stored one, such as a withdrawal.
        staged.upsert("enrolments", enrolled.drop_nulls("outcome"))
        enrolled = enrolled.filter(pl.col("outcome").is_null()).select(ENROLMENT_KEY)
    staged.upsert("enrolments", enrolled)


def _find_columns(sheet: Sheet) -> RosterColumns:
    columns = layout.find_roster_columns(sheet.headers, sheet.frame.cast(pl.String))
    # The columns of a mapping take precedence.
    if "student" in sheet.original_headers:
        columns = replace(columns, id="student", name=find_first_column(sheet.columns, "name"))
    return replace(columns, first="", last="") if "name" in sheet.original_headers else columns


def _find_mark_columns(sheet: Sheet, columns: RosterColumns) -> list[str]:
    def has_marks(column: str) -> bool:
        values = sheet.read_text(column).drop_nulls().unique()
        is_named = is_item_header(sheet.headers[column]) or _MARK_WORDS & {*column.split("_")}
        return bool(is_named or numbers.parse_numbers(values.str.replace(",", "."), ".").count())

    excluded = {"course", "id", *astuple(columns)}
    return [column for column in sheet.columns if column not in excluded and has_marks(column)]


def _report_unread_columns(
    staged: StagedImport, sheet: Sheet, columns: RosterColumns, score_column: str | None
) -> bool:
    """Report the columns that are not stored. Return whether any of them holds marks."""
    marks = [column for column in _find_mark_columns(sheet, columns) if column != score_column]
    if marks:
        reason = "Its marks have no dates, so they cannot be early features and are not stored."
        staged.add_note("skipped", reason, sheet.name)
    excluded = {"course", score_column, *marks, *astuple(columns)}
    unread = [c for c in sheet.columns if c not in excluded and sheet.frame[c].count()]
    if headers := format_name_list([sheet.headers[column] for column in unread]):
        staged.add_note("note", f"These columns are not stored: {headers}.", sheet.name)
    return bool(marks)


def _exclude_staff(
    staged: StagedImport,
    sheet: Sheet,
    columns: RosterColumns,
    rows: pl.DataFrame,
    exported_courses: Collection[str],
) -> pl.DataFrame:
    """Exclude the staff from a list without roles, using the log's roles and the grade export.

    A grade export has every active student of `exported_courses`. Anyone else in Moodle's
    participants list is enrolled only if the log shows a student role.
    """
    view, file, excluded = staged.create_view(), sheet.name, set[int]()
    is_participants = bool(columns.groups) or "participants" in normalise_name(file)
    for (course,), course_rows in rows.group_by("course"):
        names = dict(course_rows.drop_nulls("name").select("student", "name").iter_rows())
        logged_roles = match_roles(staged, course, names)
        has_export = is_participants and course in exported_courses
        default_role = STAFF if has_export else STUDENT
        new_rows = course_rows.filter(~pl.col("student").is_in(list(view.get_roster(course))))
        staff = {
            row_number
            for student, row_number in new_rows.select("student", "_row").iter_rows()
            if logged_roles.get(student, default_role) == STAFF
        }
        excluded |= staff
        if has_export:
            reason = (
                "These students are not in the grade export, so their enrolments may be inactive."
                " They stay enrolled until they have a `left_day`."
            )
            staged.add_note("note", reason, file, len(new_rows) - len(staff))
        elif is_participants and not logged_roles and not view.get_roster(course):
            reason = "It has no roles, so any staff in it are enrolled. Prefer a grade export."
            staged.add_note("note", reason, file)
    is_excluded = pl.col("_row").is_in(excluded)
    staged.report.add_not_enrolled(rows.filter(is_excluded)["name"])
    reason = "These people are staff according to the log, or are not in the grade export."
    staged.add_note("skipped", reason, file, len(excluded))
    return rows.filter(~is_excluded)


def _exclude_inactive(staged: StagedImport, file: str, rows: pl.DataFrame) -> pl.DataFrame:
    """Exclude suspended students. One who is enrolled already leaves on the last complete day."""
    # A student may have several rows, one for each enrolment method.
    is_inactive = pl.col("is_inactive").all().over(ENROLMENT_KEY)
    inactive = rows.filter(is_inactive)
    if inactive.is_empty():
        return rows
    view, stored = staged.create_view(), read_stored_enrolments(staged, inactive["course"])
    leaving = stored.filter(pl.col("left_day").is_null()).join(inactive, ENROLMENT_KEY, "semi")
    for (course,), students in leaving.select(ENROLMENT_KEY).group_by("course"):
        summary = view.summarise_course(course)
        left_day = max(summary.complete_day or 0, 0)
        left_day = min(left_day, summary.length_days or left_day)
        staged.upsert("enrolments", students.with_columns(left_day=left_day))
    staged.report.add_not_enrolled(inactive["name"])
    reason = "These enrolments are suspended or not current. Any that was stored has a `left_day`."
    staged.add_note("skipped", reason, file, len(inactive))
    return rows.filter(~is_inactive)


def _report_absent_students(staged: StagedImport, sheet: Sheet, rows: pl.DataFrame) -> None:
    stored = read_stored_enrolments(staged, rows["course"])
    absent = stored.filter(pl.col("left_day").is_null()).join(rows, ENROLMENT_KEY, "anti")
    reason = "These students are not in the file, and stay enrolled until they have a `left_day`."
    staged.add_note("note", reason, sheet.name, len(absent))
