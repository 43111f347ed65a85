"""The portable SQL that reads the rows of courses, and their checksums on the server."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from tellwhy.integrations.connectors.moodle.database import Database, Schema, format_ids

Rows = Mapping[str, pl.DataFrame]
"""The result of each of `QUERIES`, and of `unenrolments.read_unenrolments`."""


@dataclass(frozen=True)
class Query:
    """`columns` maps names to SQL expressions, and starts with `course`."""

    from_sql: str
    columns: Mapping[str, str]
    condition: str = "1 = 1"
    # Columns with a time whose passing changes the result, although the row stays the same.
    clock_columns: Sequence[str] = ()
    has_checksum: bool = True

    def build_from_sql(self, course_ids: Sequence[int]) -> str:
        in_courses = f"{self.columns['course']} IN ({format_ids(course_ids)})"
        return f"FROM {self.from_sql} WHERE {self.condition} AND {in_courses}"


_FREE_TEXT_COLUMNS = {"name", "first_name", "last_name", "email", "institution_id"}
_FREE_TEXT_COLUMNS |= {"availability", "other"}
_TEXT_COLUMNS = _FREE_TEXT_COLUMNS | {"archetype", "module", "item_type"}
_FLOAT_COLUMNS = {"grade", "grade_min", "grade_max", "grade_pass", "coefficient", "natural_weight"}

USER_COLUMNS = {
    "user": "u.id",
    "institution_id": "u.idnumber",
    "first_name": "u.firstname",
    "last_name": "u.lastname",
    "email": "u.email",
    "deleted": "u.deleted",
    "suspended": "u.suspended",
}
_GRADE_COLUMNS = {
    "course": "i.courseid",
    "item": "g.itemid",
    "user": "g.userid",
    "grade": "g.finalgrade",
    "grade_min": "g.rawgrademin",
    "grade_max": "g.rawgrademax",
    "hidden": "g.hidden",
    "excluded": "g.excluded",
    "time": "g.timemodified",
}

QUERIES = {
    "courses": Query(
        "{course} c",
        {
            "course": "c.id",
            "start_time": "c.startdate",
            "group_mode": "c.groupmode",
            "relative_dates": "c.relativedatesmode",
        },
    ),
    "roles": Query(
        "{role_assignments} a JOIN {context} x ON x.id = a.contextid"
        " JOIN {role} r ON r.id = a.roleid",
        {"course": "x.instanceid", "user": "a.userid", "archetype": "r.archetype"},
        "x.contextlevel = 50 AND r.archetype IN ('student', 'teacher', 'editingteacher')",
    ),
    "enrolments": Query(
        "{user_enrolments} n JOIN {enrol} e ON e.id = n.enrolid JOIN {user} u ON u.id = n.userid",
        {
            "course": "e.courseid",
            **USER_COLUMNS,
            "method_status": "e.status",
            "status": "n.status",
            "timestart": "n.timestart",
            "timeend": "n.timeend",
            "timecreated": "n.timecreated",
            "timemodified": "n.timemodified",
        },
        clock_columns=("timestart", "timeend"),
    ),
    "groups": Query("{groups} g", {"course": "g.courseid", "group_id": "g.id", "name": "g.name"}),
    "members": Query(
        "{groups_members} m JOIN {groups} g ON g.id = m.groupid",
        {"course": "g.courseid", "group_id": "m.groupid", "user": "m.userid"},
    ),
    "groupings": Query(
        "{groupings_groups} m JOIN {groups} g ON g.id = m.groupid",
        {"course": "g.courseid", "group_id": "m.groupid", "grouping": "m.groupingid"},
    ),
    "modules": Query(
        "{course_modules} c JOIN {modules} m ON m.id = c.module",
        {
            "course": "c.course",
            "module": "m.name",
            "instance": "c.instance",
            "visible": "c.visible",
            "deleting": "c.deletioninprogress",
            "availability": "c.availability",
        },
        "m.name IN ('assign', 'quiz')",
    ),
    "assignments": Query(
        "{assign} a",
        {
            "course": "a.course",
            "instance": "a.id",
            "name": "a.name",
            "due_time": "a.duedate",
            "offline": "a.nosubmissions",
            "team": "a.teamsubmission",
            "grouping": "a.teamsubmissiongroupingid",
        },
    ),
    "assignment_overrides": Query(
        "{assign_overrides} o JOIN {assign} a ON a.id = o.assignid",
        {
            "course": "a.course",
            "instance": "a.id",
            "user": "o.userid",
            "group_id": "o.groupid",
            "due_time": "o.duedate",
            "sort_order": "o.sortorder",
        },
    ),
    "assignment_extensions": Query(
        "{assign_user_flags} f JOIN {assign} a ON a.id = f.assignment",
        {
            "course": "a.course",
            "instance": "a.id",
            "user": "f.userid",
            "due_time": "f.extensionduedate",
        },
        "f.extensionduedate > 0",
    ),
    "assignment_submissions": Query(
        "{assign_submission} s JOIN {assign} a ON a.id = s.assignment",
        {
            "course": "a.course",
            "instance": "a.id",
            "user": "s.userid",
            "group_id": "s.groupid",
            "time": "s.timemodified",
        },
        "s.status = 'submitted'",
    ),
    "quizzes": Query(
        "{quiz} q",
        {"course": "q.course", "instance": "q.id", "name": "q.name", "due_time": "q.timeclose"},
    ),
    "quiz_overrides": Query(
        "{quiz_overrides} o JOIN {quiz} q ON q.id = o.quiz",
        {
            "course": "q.course",
            "instance": "q.id",
            "user": "o.userid",
            "group_id": "o.groupid",
            "due_time": "o.timeclose",
        },
    ),
    "quiz_attempts": Query(
        "{quiz_attempts} t JOIN {quiz} q ON q.id = t.quiz",
        {"course": "q.course", "instance": "q.id", "user": "t.userid", "time": "t.timefinish"},
        "t.preview = 0 AND t.state IN ('finished', 'submitted')",
    ),
    "items": Query(
        "{grade_items} i",
        {
            "course": "i.courseid",
            "item": "i.id",
            "category": "i.categoryid",
            "name": "i.itemname",
            "item_type": "i.itemtype",
            "module": "i.itemmodule",
            "instance": "i.iteminstance",
            "item_number": "i.itemnumber",
            "grade_min": "i.grademin",
            "grade_max": "i.grademax",
            "grade_pass": "i.gradepass",
            "coefficient": "i.aggregationcoef",
            "natural_weight": "i.aggregationcoef2",
            "hidden": "i.hidden",
            "stale": "i.needsupdate",
        },
        "i.gradetype IN (1, 2)",  # a value or a scale
        clock_columns=("hidden",),
    ),
    "grades": Query(
        "{grade_grades} g JOIN {grade_items} i ON i.id = g.itemid",
        {**_GRADE_COLUMNS, "overridden": "g.overridden"},
        "(g.finalgrade IS NOT NULL OR g.excluded > 0)",
        clock_columns=("hidden",),
    ),
    # The history changes only together with `grades`.
    "history": Query(
        "{grade_grades_history} g JOIN {grade_items} i ON i.id = g.itemid",
        {**_GRADE_COLUMNS, "id": "g.id"},
        "g.finalgrade IS NOT NULL AND i.itemtype IN ('mod', 'manual')",
        has_checksum=False,
    ),
}


def _build_schema(columns: Iterable[str]) -> Schema:
    dtypes = dict.fromkeys(_TEXT_COLUMNS, pl.String) | dict.fromkeys(_FLOAT_COLUMNS, pl.Float64)
    return {name: dtypes.get(name, pl.Int64) for name in columns}


def select_columns(database: Database, columns: Mapping[str, str], from_sql: str) -> pl.DataFrame:
    sql = f"SELECT {', '.join(columns.values())} {from_sql}"
    return database.read_frame(sql, _build_schema(columns))


def read_course_rows(database: Database, course_ids: Sequence[int]) -> dict[str, pl.DataFrame]:
    return {name: _run_query(database, query, course_ids) for name, query in QUERIES.items()}


def _run_query(database: Database, query: Query, course_ids: Sequence[int]) -> pl.DataFrame:
    columns, from_sql = query.columns, query.build_from_sql(course_ids)
    if _FREE_TEXT_COLUMNS.isdisjoint(columns):
        grouped_sql = f"{from_sql} GROUP BY {columns['course']}"
        rows = database.read_packed(list(columns.values()), grouped_sql, _build_schema(columns))
        if rows is not None:
            return rows
    return select_columns(database, columns, from_sql)


def read_last_totals(database: Database, enrolments: pl.DataFrame) -> pl.DataFrame:
    """Return the last course total in the history of each `course` and `user` of `enrolments`."""
    totals = select_columns(
        database,
        {**_GRADE_COLUMNS, "id": "g.id"},
        "FROM {grade_grades_history} g JOIN {grade_items} i ON i.id = g.itemid"
        " WHERE g.finalgrade IS NOT NULL AND i.itemtype = 'course'"
        f" AND i.courseid IN ({format_ids(enrolments['course'].unique())})"
        f" AND g.userid IN ({format_ids(enrolments['user'].unique())})",
    )
    return totals.sort("id").unique(["item", "user"], keep="last")


def compute_checksums(database: Database, course_ids: Sequence[int], now: int) -> dict[str, str]:
    """Return a digest of each course's rows. The server transfers one row per course and query."""
    checksums = defaultdict(list)
    for name, query in QUERIES.items():
        if not query.has_checksum:
            continue
        course, *expressions = query.columns.values()
        expressions += [f"({query.columns[column]} > {now:d})" for column in query.clock_columns]
        for course_id, row_count, checksum in database.fetch_rows(
            f"SELECT {course}, COUNT(*), SUM({database.build_row_hash(expressions)})"
            f" {query.build_from_sql(course_ids)} GROUP BY {course}"
        ):
            checksums[str(course_id)].append(f"{name} {row_count} {checksum}")
    return {
        course: hashlib.blake2b(" ".join(parts).encode(), digest_size=8).hexdigest()
        for course, parts in checksums.items()
    }
