"""Derives the marks that students can see, when they were released, and final outcomes."""

import polars as pl

from tellwhy.integrations.connectors.moodle.queries import Rows
from tellwhy.integrations.connectors.moodle.roster import ENROLMENT_KEY

_GRADE_KEY = ["item", "user"]
_ALWAYS_HIDDEN = 1  # any higher `hidden` is the time at which a grade appears


def _compute_percentage() -> pl.Expr:
    grade_range = pl.col("grade_max") - pl.col("grade_min")
    percentage = 100 * (pl.col("grade") - pl.col("grade_min")) / grade_range
    return pl.when(grade_range > 0).then(percentage.round(5))


def restore_grades(rows: Rows, unenrolled: pl.DataFrame, totals: pl.DataFrame) -> pl.DataFrame:
    """Return `grades` with those that Moodle deleted for `unenrolled`, from their history."""
    deleted = (
        pl.concat([rows["history"], totals])
        .join(unenrolled, ENROLMENT_KEY, "semi")
        .sort("id")
        .unique(_GRADE_KEY, keep="last")
        .join(rows["grades"], _GRADE_KEY, "anti")
    )
    return pl.concat([rows["grades"], deleted.drop("id")], how="diagonal")


def derive_marks(rows: Rows, now: int) -> pl.DataFrame:
    """Return `is_excluded` per grade, and its `score` and `release_time` if it is released."""
    # The current mark appeared with the first history row after the last hidden or different one.
    is_other = (pl.col("grade") != pl.col("current")) | (pl.col("hidden") == _ALWAYS_HIDDEN)
    first_shown = (
        rows["history"]
        .join(rows["grades"].select(*_GRADE_KEY, current="grade"), _GRADE_KEY)
        .with_columns(other_id=pl.when(is_other).then("id").otherwise(0))
        .filter(pl.col("id") > pl.max("other_id").over(_GRADE_KEY))
        .group_by(_GRADE_KEY)
        .agg(shown_time=pl.min("time"))
    )
    items = rows["items"].select("item", "grade_min", "grade_max", item_hidden="hidden")
    hidden = pl.col("hidden", "item_hidden")
    is_hidden = pl.any_horizontal((hidden == _ALWAYS_HIDDEN) | (hidden > now))
    is_excluded = pl.col("excluded") > 0
    is_released = ~is_hidden & ~is_excluded
    graded_time = pl.coalesce(pl.col("overridden").replace(0, None), "time")
    release_time = pl.max_horizontal(pl.coalesce("shown_time", graded_time), hidden)
    return (
        rows["grades"]
        .drop("grade_min", "grade_max")
        .join(items, "item")
        .join(first_shown, _GRADE_KEY, "left")
        .select(
            *ENROLMENT_KEY,
            "item",
            is_excluded=is_excluded,
            score=pl.when(is_released).then(_compute_percentage()),
            release_time=pl.when(is_released, release_time > _ALWAYS_HIDDEN).then(release_time),
        )
    )


def derive_outcomes(rows: Rows, students: pl.DataFrame, pass_mark: float | None) -> pl.DataFrame:
    """Add `outcome`, `score` and `problem`, which says why a finished course has no outcomes."""
    has_own_mark = pl.col("grade_pass") > pl.col("grade_min")
    items = rows["items"].filter(item_type="course").unique("course")
    items = items.select("course", "item", "stale", pl.when(has_own_mark).then("grade_pass"))
    # Under natural aggregation, the range of a total differs between students.
    totals = rows["grades"].select(*_GRADE_KEY, "grade", score=_compute_percentage())
    default_mark = pl.lit(pass_mark, pl.Float64)
    has_passed = pl.coalesce(
        pl.col("grade") >= pl.col("grade_pass"), pl.col("score") >= default_mark
    )
    has_left = pl.col("left_day").is_not_null()
    # An enrolment that ends together with most of the class marks the end of teaching.
    leaver_count = pl.len().over("course", "left_day")
    is_withdrawn = has_left & ((leaver_count == 1) | (2 * leaver_count <= pl.len().over("course")))
    is_assessed = ~pl.col("is_withdrawn") & (pl.col("deleted") == 0)
    total_count = (is_assessed & pl.col("grade").is_not_null()).sum().over("course")
    problem = (
        pl.when(~pl.col("is_finished"))
        .then(None)
        .when(2 * total_count <= is_assessed.sum().over("course"))
        .then(pl.lit("most students have no course total"))
        .when(pl.col("stale") != 0)
        .then(pl.lit("the totals are out of date; open the gradebook in Moodle"))
        .when(pl.col("grade_pass").is_null(), default_mark.is_null())
        .then(pl.lit("the course total has no grade to pass; set one, or set `pass_mark`"))
    )
    # Unenrolment deletes the total, so its absence is then no evidence of failure.
    is_unknown = pl.col("is_unenrolled") & pl.col("grade").is_null()
    is_final = pl.col("is_finished") & pl.col("problem").is_null() & (pl.col("deleted") == 0)
    return (
        students.join(items, "course", "left")
        .join(totals, _GRADE_KEY, "left")
        .with_columns(is_withdrawn=is_withdrawn)
        .with_columns(problem=problem)
        .with_columns(
            score=pl.when(is_final, ~pl.col("is_withdrawn")).then("score"),
            outcome=pl.when(~is_final | (is_unknown & ~pl.col("is_withdrawn")))
            .then(None)
            .when(has_passed, ~pl.col("is_withdrawn"))
            .then(pl.lit("pass"))
            .otherwise(pl.lit("fail")),
        )
    )
