"""Derives the due times of students whose own differs from the activity's."""

import json
from collections import defaultdict
from collections.abc import Set
from typing import Any

import polars as pl

from tellwhy.integrations.connectors.moodle.assessments import ACTIVITY_KEY, ASSIGN, QUIZ
from tellwhy.integrations.connectors.moodle.queries import Rows
from tellwhy.integrations.connectors.moodle.roster import ENROLMENT_KEY

_KEY = [*ACTIVITY_KEY, "user"]


def derive_due_times(rows: Rows, students: pl.DataFrame, assessments: pl.DataFrame) -> pl.DataFrame:
    """Return `course`, `user`, `assessment` and `due_time`, which is null for no deadline."""
    assignment_overrides = rows["assignment_overrides"].with_columns(ASSIGN)
    quiz_overrides = rows["quiz_overrides"].with_columns(QUIZ).drop_nulls("due_time")

    def expand_groups(overrides: pl.DataFrame) -> pl.DataFrame:
        return overrides.drop("user").join(rows["members"], ["course", "group_id"])

    start_offset = pl.col("first_start_time") - pl.col("start_time")
    relative_dates = (
        students.join(rows["courses"].filter(relative_dates=1), "course")
        .filter(start_offset > 0)
        .join(assessments.filter(module="assign"), "course")
        .with_columns(due_time=pl.col("due_time") + start_offset)
    )
    # In order of precedence. A null inherits, and 0 removes the deadline.
    sources = [
        _find_restricted(rows, students, assessments).with_columns(due_time=pl.lit(0, pl.Int64)),
        rows["assignment_extensions"].with_columns(ASSIGN),
        assignment_overrides,
        quiz_overrides,
        expand_groups(assignment_overrides).sort("sort_order").unique(_KEY, keep="first"),
        expand_groups(quiz_overrides).sort(pl.col("due_time") != 0, -pl.col("due_time")),
        relative_dates,
    ]
    return (
        pl.concat(source.select(*_KEY, "due_time") for source in sources)
        .drop_nulls()
        .unique(_KEY, keep="first")
        .join(students, ENROLMENT_KEY, "semi")
        .join(assessments.filter("is_online").select(*ACTIVITY_KEY, "assessment"), ACTIVITY_KEY)
        .select(*ENROLMENT_KEY, "assessment", pl.col("due_time").replace(0, None))
    )


def _find_restricted(rows: Rows, students: pl.DataFrame, assessments: pl.DataFrame) -> pl.DataFrame:
    """Return the activities and students whom a group or grouping restriction keeps apart."""
    restricted = assessments.filter(pl.col("availability").str.contains('"group', literal=True))
    members = rows["members"].join(restricted, "course", "semi")
    memberships: dict[tuple[int, int], set[tuple[str, int | None]]] = defaultdict(set)
    for course, user, group, grouping in (
        members.join(rows["groupings"], ["course", "group_id"], "left")
        .select(*ENROLMENT_KEY, "group_id", "grouping")
        .iter_rows()
    ):
        # A group condition without an id requires any group.
        memberships[course, user] |= {("group", group), ("group", None), ("grouping", grouping)}
    candidates = restricted.join(students, "course").select(*_KEY, "availability")
    trees = {text: _parse_tree(text) for text in restricted["availability"]}
    is_denied = [
        evaluate_restriction(trees[text], memberships[course, user]) is False
        for course, user, text in candidates.select(*ENROLMENT_KEY, "availability").iter_rows()
    ]
    return candidates.filter(pl.Series(is_denied, dtype=pl.Boolean))


def _parse_tree(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return None


def evaluate_restriction(node: Any, memberships: Set[tuple[str, int | None]]) -> bool | None:
    """Evaluate an availability tree in three-valued logic. Only group conditions are known."""
    match node:
        case {"op": "&" | "|" | "!&" | "!|" as operator, "c": [_, *_] as children}:
            values = {evaluate_restriction(child, memberships) for child in children}
            dominant_value = operator.endswith("|")
            if dominant_value not in values and None in values:
                return None
            result = dominant_value if dominant_value in values else not dominant_value
            return result != operator.startswith("!")
        case {"type": "group" | "grouping" as kind, "id": int(group_id)}:
            return (kind, group_id or None) in memberships
        case {"type": "group"}:
            return ("group", None) in memberships
    return None
