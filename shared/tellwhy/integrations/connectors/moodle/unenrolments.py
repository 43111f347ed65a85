"""Reads deleted enrolments and student roles from the log, which is their only record."""

from collections.abc import Mapping, Sequence
from itertools import batched
from typing import Any

import polars as pl

from tellwhy.integrations.connectors.moodle.database import Database, format_ids
from tellwhy.integrations.connectors.moodle.log import LOG_TABLE, TRAILING_ID_COUNT, find_next_id
from tellwhy.integrations.connectors.moodle.queries import USER_COLUMNS, select_columns

_SCAN_PAGE_IDS = 5_000_000
_MAX_LISTED_IDS = 10_000
# The wildcard `_` matches the backslashes, which the dialects escape differently.
_IS_UNENROLMENT = "l.eventname LIKE '_core_event_user_enrolment_deleted'"
_IS_ROLE_REMOVAL = "l.eventname LIKE '_core_event_role_unassigned'"
_ENROLMENT_FIELDS = ("status", "timestart", "timeend", "timecreated", "timemodified")


def update_index(database: Database, index: Mapping[str, Any], last_id: int) -> dict[str, Any]:
    """Return `index`, the ids of these log rows by course, extended up to `last_id`.

    The log has no index on `eventname`, so this saves each later sync a scan of the whole log.
    """
    if index.get("last_id", 0) > last_id:
        index = {}
    row_ids = {course: set(ids) for course, ids in index.get("row_ids", {}).items()}
    first_id = find_next_id(database, index.get("last_id", 0) - TRAILING_ID_COUNT)
    while first_id is not None:
        page_end = first_id + _SCAN_PAGE_IDS - 1
        for course, row_id in database.fetch_rows(
            f"SELECT l.courseid, l.id FROM {LOG_TABLE} l"
            f" WHERE l.id BETWEEN {first_id} AND {page_end} AND l.crud = 'd'"
            f" AND ({_IS_UNENROLMENT} OR {_IS_ROLE_REMOVAL})"
        ):
            row_ids.setdefault(str(course), set()).add(row_id)
        first_id = find_next_id(database, page_end)
    return {"last_id": last_id, "row_ids": {key: sorted(ids) for key, ids in row_ids.items()}}


def read_unenrolments(
    database: Database, index: Mapping[str, Any], course_ids: Sequence[int]
) -> dict[str, pl.DataFrame]:
    """Return `unenrolments`, with the columns of `enrolments` and `time`, and `former_students`."""
    row_ids = [row_id for course in course_ids for row_id in index["row_ids"].get(str(course), ())]
    unenrolments, former_students = [], []
    for page in list(batched(row_ids, _MAX_LISTED_IDS, strict=False)) or [()]:
        in_page = f"l.id IN ({format_ids(page)})"
        unenrolments.append(
            select_columns(
                database,
                {
                    "course": "l.courseid",
                    **USER_COLUMNS,
                    "time": "l.timecreated",
                    "other": "l.other",
                },
                f"FROM {LOG_TABLE} l JOIN {{user}} u ON u.id = l.relateduserid"
                f" WHERE {in_page} AND {_IS_UNENROLMENT}",
            )
        )
        former_students.append(
            select_columns(
                database,
                {"course": "l.courseid", "user": "l.relateduserid"},
                f"FROM {LOG_TABLE} l JOIN {{role}} r ON r.id = l.objectid WHERE {in_page}"
                f" AND {_IS_ROLE_REMOVAL} AND l.contextlevel = 50 AND r.archetype = 'student'",
            )
        )
    fields = (_extract_field(name) for name in _ENROLMENT_FIELDS)
    return {
        "unenrolments": pl.concat(unenrolments).with_columns(fields).drop("other"),
        "former_students": pl.concat(former_students),
    }


def _extract_field(name: str) -> pl.Expr:
    """Return an integer field of `other`, which is JSON or PHP-serialised, or else 0."""
    value = pl.col("other").str.extract(rf'"{name}"(?::\s*|;s:\d+:|;i:)"?(\d+)')
    return value.cast(pl.Int64, strict=False).fill_null(0).alias(name)
