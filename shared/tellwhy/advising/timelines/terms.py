"""Timelines by term, from a student's first term to their first degree."""

import polars as pl

from tellwhy.advising.timelines.measures import TERM_MEASURES, build_column_measure
from tellwhy.advising.timelines.timelines import Timelines, get_attribute_column, index_measures
from tellwhy.datasets.parsing.term_calendar import infer_calendar
from tellwhy.datasets.tables import TABLES

GRADE_POINTS = {
    "A+": 4.0, "A": 4.0, "A-": 3.7, "B+": 3.3, "B": 3.0, "B-": 2.7, "C+": 2.3,
    "C": 2.0, "C-": 1.7, "D+": 1.3, "D": 1.0, "D-": 0.7, "F": 0.0,
}  # fmt: skip
RESERVED_COLUMNS = {
    "row", "period", "title", "main", "period_offset", "step", "order", "slot", "years", "last",
}  # fmt: skip


def build_term_timelines(
    students: pl.DataFrame, terms: pl.DataFrame, grades: pl.DataFrame, display_names: dict[str, str]
) -> Timelines:
    """Build every student's timeline from the canonical tables."""
    attributes = TABLES["students"].list_extra_columns(students)
    extra_columns = [
        name
        for name in TABLES["terms"].list_extra_columns(terms)
        if terms[name].dtype.is_numeric() and name not in RESERVED_COLUMNS | set(TERM_MEASURES)
    ]
    recorded_students = pl.concat([terms["student"], grades["student"]]).unique().to_frame()
    student_rows = (
        students.join(recorded_students, on="student", how="full", coalesce=True)
        .sort("student")
        .select(
            *TABLES["students"].schema,
            *(pl.col(name).alias(get_attribute_column(name)) for name in attributes),
        )
        .with_row_index("row")
    )
    rows = student_rows.select("student", "row")
    grades = _add_grade_points(grades).join(rows, on="student").drop("student")
    records = (
        terms.select(*TABLES["terms"].schema, *extra_columns)
        .join(rows, on="student")
        .drop("student")
        .join(_summarise_grades(grades), on=["row", "term"], how="full", coalesce=True)
    )
    calendar = infer_calendar(records["term"], student_rows["outcome_term"])
    degrees = student_rows.filter(pl.col("outcome").ne_missing("fail")).join(
        calendar.filter(pl.col("years").is_not_null() | pl.col("main")),
        left_on="outcome_term",
        right_on="term",
    )
    slot = pl.col("slot")
    first_main = pl.when("main").then(slot).min().over("row")
    offset = slot - pl.coalesce(first_main, slot.min().over("row").ceil())
    periods = (
        records.join(calendar, on="term")
        .join(degrees.select("row", last="order"), on="row", how="left")
        .filter((pl.col("order") <= pl.col("last")).fill_null(True))
        .sort("row", "order")
        .with_columns(pl.col("gpa", "credits", *extra_columns).cast(pl.Float64).fill_nan(None))
        .with_columns(period_offset=offset)
        .with_columns(step=_compute_step())
        .rename({"term": "period"})
        .drop("slot", "years", "last")
    )
    starts = periods.group_by("row").agg(
        pl.col("programme").drop_nulls().first(), first_term=pl.col("period").first()
    )
    titles = calendar.select(outcome_term="term", outcome_title="title")
    student_rows = student_rows.join(starts, "row", "left").join(titles, "outcome_term", "left")
    extra_measures = [build_column_measure(name, display_names) for name in extra_columns]
    return Timelines(
        unit="term",
        students=student_rows.sort("row"),
        attributes=attributes,
        periods=periods,
        measures=index_measures(periods, [*TERM_MEASURES.values(), *extra_measures]),
        display_names=display_names,
        grades=grades.join(periods.select("row", term="period"), on=["row", "term"], how="semi"),
    )


def _compute_step() -> pl.Expr:
    # A student with only summer sessions is clustered on the first of them.
    only_summers = ~pl.col("main").any().over("row") & pl.col("row").is_first_distinct()
    return pl.when("main").then("period_offset").when(only_summers).then(0).cast(pl.Int32)


def _add_grade_points(grades: pl.DataFrame) -> pl.DataFrame:
    """Add `points`, which is null rather than zero for a grade outside the scale, such as W."""
    letter = pl.col("grade").str.strip_chars().str.to_uppercase()
    default_points = letter.replace_strict(GRADE_POINTS, default=None, return_dtype=pl.Float64)
    points = pl.col("points").cast(float, strict=False) if "points" in grades else default_points
    first_digit = pl.col("course").str.extract(r"([0-9])").cast(pl.Float64)
    level = pl.col("level").fill_null(first_digit)
    low = pl.when(points.is_not_null()).then(letter.str.contains("^[DF][+-]?$"))
    return grades.select("student", "term", "course", "grade", level=level, points=points, low=low)


def _summarise_grades(grades: pl.DataFrame) -> pl.DataFrame:
    return grades.group_by("row", "term").agg(
        progression=pl.col("level").mean(),
        courses=pl.len().cast(pl.Float64),
        grade_points=pl.col("points").mean(),
        low_grades=pl.when(pl.col("low").count() > 0).then(pl.col("low").sum().cast(pl.Float64)),
    )
