"""Derives assessments and submissions from submission events."""

import polars as pl

from tellwhy.datasets.activity_types import SUBMISSION_ACTIVITIES
from tellwhy.datasets.snapshot import is_enrolled_on
from tellwhy.datasets.tables import TABLES, Tables

IS_SUBMISSION = pl.any_horizontal(pl.col("activity") == name for name in SUBMISSION_ACTIVITIES)
_TITLE_KEY = ["course", "title"]
_KIND_PREFIX = r"^(?:turnitin )?(assignment|quiz)(?: 2)?: "


def _normalise_title(column: str) -> pl.Expr:
    """Give `Essay`, Moodle's `Assignment: Essay (Real)` and Canvas's `Essay (4711)` one form."""
    title = pl.col(column).str.to_lowercase().str.replace_all(r"\s+", " ")
    return title.str.replace_all(_KIND_PREFIX + r"| \((real|percentage|\d{3,})\)$", "")


def add_logged_coursework(
    assessments: pl.DataFrame, submissions: pl.DataFrame, events: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return `assessments` and `submissions` with the first submission events added.

    An unlisted assessment gets no `due_day`, so it is never late or missed. Imported submissions
    take precedence over events.
    """
    submission_events = events.filter(IS_SUBMISSION, pl.col("resource").is_not_null())
    submission_events = submission_events.select(*TABLES["events"].required, "day", "resource")
    if submission_events.is_empty():
        return assessments, submissions
    # A quiz and an assignment may share a title, which only the listed prefix distinguishes.
    listed = assessments.select(
        "course",
        "assessment",
        title=_normalise_title("assessment"),
        kind=pl.col("assessment").str.to_lowercase().str.extract(_KIND_PREFIX),
    ).unique([*_TITLE_KEY, "kind"], keep="first")
    submission_events = (
        submission_events.with_columns(
            title=_normalise_title("resource"),
            kind=pl.col("activity").replace(SUBMISSION_ACTIVITIES),
        )
        .join(listed, on=[*_TITLE_KEY, "kind"], how="left")
        .join(listed.filter(pl.col("kind").is_null()), on=_TITLE_KEY, how="left")
        .with_columns(assessment=pl.coalesce("assessment", "assessment_right", "resource"))
    )
    logged_assessments = submission_events.group_by("course", "assessment").agg(pl.min("kind"))
    logged_submissions = submission_events.group_by("course", "student", "assessment").agg(
        submitted_day=pl.col("day").min()
    )
    assessments = _append_missing_rows("assessments", assessments, logged_assessments)
    return assessments, _append_missing_rows("submissions", submissions, logged_submissions)


def _append_missing_rows(table: str, rows: pl.DataFrame, candidates: pl.DataFrame) -> pl.DataFrame:
    key = TABLES[table].key
    missing = candidates.join(rows, on=key, how="anti").sort(key)
    return pl.concat([rows, missing], how="diagonal_relaxed")


def clear_optional_due_days(tables: Tables, as_of_day: int) -> pl.DataFrame:
    """Return the assessments, with a null `due_day` where at most half of the class opened one.

    A log does not record whom work was assigned to. Such work is one group's or optional, so the
    other students have not missed it. Courses with imported submissions are exempt.
    """
    assessments, key = tables["assessments"], ["course", "student"]
    may_be_optional = ~pl.col("course").is_in(tables["submissions"]["course"].unique().implode())
    may_be_optional &= pl.col("due_day") <= as_of_day
    if assessments.filter(may_be_optional).is_empty():
        return assessments
    students = tables["enrolments"].filter(is_enrolled_on(as_of_day))
    open_rates = (
        tables["events"]
        .select(*key, "resource")
        .unique()
        .join(students.select(*key, size=pl.len().over("course")), on=key)
        .group_by("course", title=_normalise_title("resource"))
        .agg(is_common=pl.n_unique("student") > pl.first("size") / 2)
    )
    return (
        assessments.with_columns(title=_normalise_title("assessment"))
        .join(open_rates, on=_TITLE_KEY, how="left", maintain_order="left")
        .with_columns(due_day=pl.when(~may_be_optional | pl.col("is_common")).then("due_day"))
        .select(assessments.columns)
    )
