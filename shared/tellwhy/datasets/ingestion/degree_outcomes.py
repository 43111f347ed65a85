"""Derives outcomes from awarded degrees, without counting an unfinished degree as a failure."""

import polars as pl

from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.parsing.term_calendar import infer_calendar


def derive_degree_outcomes(
    students: pl.DataFrame,
    terms: pl.DataFrame,
    degrees: pl.DataFrame,
    group_column: str | None = None,
    max_years: float = 6,
) -> pl.DataFrame:
    """Return `students` with `outcome` and `outcome_term`, the term of their first degree.

    A student without a degree gets `fail` only if the records cover `max_years` from their start
    and they are not enrolled in the last term. Records end separately for each value of
    `group_column`, such as the institution. `degrees` has the columns `student` and `term`.
    """
    if group_column is not None and group_column not in students.columns:
        raise InvalidInputError(f"`students` has no column `{group_column}` to group by.")
    calendar = infer_calendar(terms["term"], degrees["term"])
    first_degrees = (
        degrees.join(calendar, on="term", how="left")
        .group_by("student")
        .agg(outcome_term=pl.col("term").sort_by("order", nulls_last=True).first(), awarded=True)
    )
    spans = (
        terms.join(calendar, on="term")
        .group_by("student")
        .agg(
            first_year=pl.col("years").min(),
            last_year=pl.col("years").max(),
            slot=pl.col("slot").max(),
        )
    )

    def get_group_max(column: str) -> pl.Expr:
        return pl.col(column).max().over("group")

    # Round, so that the fractions that encode seasons cancel exactly.
    is_overdue = (get_group_max("last_year") - pl.col("first_year")).round(6) >= max_years
    is_enrolled = pl.col("slot") >= get_group_max("slot").floor()
    outcomes = (
        students.select("student", group=pl.col(group_column) if group_column else pl.lit(0))
        .join(spans, on="student", how="left")
        .join(first_degrees, on="student", how="left")
        .select(
            "student",
            pl.when("awarded")
            .then(pl.lit("pass"))
            .when(is_overdue & ~is_enrolled)
            .then(pl.lit("fail"))
            .alias("outcome"),
            "outcome_term",
        )
    )
    other_columns = students.drop("outcome", "outcome_term", strict=False)
    return other_columns.join(outcomes, on="student", how="left", maintain_order="left")
