"""Reliance metrics over advisors' decisions, with helped students reported separately."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from sqlalchemy import select

from tellwhy.advising.orm import FIELD_CONDITION, SIMULATED_CONDITION, Contact
from tellwhy.advising.scope import AdvisingScope
from tellwhy.decisions import log, metrics
from tellwhy.decisions.orm import Decision
from tellwhy.decisions.schemas import RelianceMetrics

ENROLMENT_KEY = ["course", "student"]
COUNT_COLUMNS = [n for n, field in RelianceMetrics.model_fields.items() if field.annotation is int]


def summarise_reliance(
    decisions: pl.DataFrame, outcomes: pl.DataFrame, helped: pl.DataFrame, by: Sequence[str]
) -> pl.DataFrame:
    """Return the columns of `FieldMetrics` for each group of `by`.

    `helped` lists the enrolments that received help, and optionally the `condition` of the
    decisions that it affects. Help is meant to change the outcome, so a helped student's pass does
    not refute the warning. All of them are excluded: dropping only passes would favour the model.
    """
    keys, helped_rows = [*by, "simulated"], helped.unique().with_columns(is_helped=True)
    rows = (
        decisions.join(outcomes, on=ENROLMENT_KEY, how="left", maintain_order="left")
        .join(helped_rows, helped.columns, "left", maintain_order="left")
        .with_columns(
            pl.col("is_helped").fill_null(False),
            hindsight=pl.col("truth").is_not_null(),
            truth="outcome",
            advisor="participant",
            simulated=pl.col("condition") == SIMULATED_CONDITION,
        )
    )
    is_helped = pl.col("is_helped")

    def count_helped(*where: pl.Expr) -> pl.Expr:
        return pl.struct(ENROLMENT_KEY).filter(is_helped, *where).n_unique()

    counts = rows.group_by(keys).agg(
        unaided=pl.col("initial").filter(~is_helped).count(),
        hindsight=pl.col("hindsight").filter(~is_helped).sum(),
        helped_decisions=is_helped.sum(),
        helped_students=count_helped(),
        helped_passed=count_helped(pl.col("truth") == "pass"),
        helped_failed=count_helped(pl.col("truth") == "fail"),
    )
    measured = metrics.compute_metrics_with_intervals(rows.filter(~is_helped), keys)
    combined = counts.join(measured, keys, "left").with_columns(pl.col(COUNT_COLUMNS).fill_null(0))
    return combined.select(*measured.columns, *counts.columns[len(keys) :]).sort(keys)


def compute_reliance(scope: AdvisingScope, by: Sequence[str]) -> pl.DataFrame:
    """Return the metrics over the decisions that the caller may read."""
    db, name, in_scope = scope.db, scope.dataset.name, scope.build_filter(Decision)
    decisions = log.read_decisions(db, in_scope, extra=[*ENROLMENT_KEY, "model"])
    helped = select(Decision.course, Decision.student, Decision.condition).where(
        Decision.dataset == name, Decision.helped.is_(True)
    )
    contacts = select(Contact.courses, Contact.student).where(Contact.dataset == name)
    rows: list[tuple[Any, ...]] = list(map(tuple, db.execute(helped)))
    for courses, student in db.execute(contacts):
        rows += [(course, student, FIELD_CONDITION) for course in courses]
    # Real help affects every decision, and simulated help only the simulated ones.
    rows += [(course, student, SIMULATED_CONDITION) for course, student, _ in rows]
    schema = dict.fromkeys([*ENROLMENT_KEY, "condition"], pl.String)
    outcomes = scope.roster.enrolments.select(*ENROLMENT_KEY, "outcome")
    helped_rows = pl.DataFrame(rows, schema, orient="row")
    return summarise_reliance(decisions, outcomes, helped_rows, list(dict.fromkeys(by)))
