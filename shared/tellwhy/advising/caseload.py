"""The caseload: one row per advisee, in priority order."""

import hashlib
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import polars as pl
from sqlalchemy import Select, func, select, union_all

from tellwhy.access.scope import match_course_lists
from tellwhy.advising.advisor_actions import load_actions
from tellwhy.advising.orm import FIELD_CONDITION, Contact, Judgement
from tellwhy.advising.schemas import Advisee, Concern
from tellwhy.advising.scope import AdvisingScope
from tellwhy.core.clock import get_utc_now
from tellwhy.decisions.orm import Decision
from tellwhy.predictions import queries
from tellwhy.predictions.orm import Prediction, Scoring

MAX_WITHHELD_STUDENTS, WITHHELD_SHARE = 5, 0.1
RECENT_CONTACT_WINDOW = timedelta(days=14)
MIN_RISK_INCREASE = 0.095  # displayed as 10 points
ESTIMATE_SCHEMA = {
    "prediction": pl.Int64,
    "course": pl.String,
    "student": pl.String,
    "risk": pl.Float64,
    "score": pl.Float64,
    "at_risk": pl.Boolean,
    "as_of_day": pl.Int32,
    "calibrated": pl.Boolean,
    "priority": pl.Int32,
    "class_size": pl.Int32,
}
_CALIBRATED_RISK = pl.when("calibrated").then("risk")
# `status` precedes `risk`, because help cannot change the outcome of an ended course.
_PRIORITY_ORDER = [
    pl.col("status").replace_strict({"running": 0, "withdrew": 1, "ended": 2}, default=3),
    # An uncalibrated risk is not comparable with a probability, but a flag is.
    ~pl.col("at_risk") & ~pl.col("calibrated").all(),
    -pl.col("risk"),
    ~pl.col("at_risk"),
    *map(pl.col, ("score", "student", "course")),
]


def load_estimates(scope: AdvisingScope, student: str | None = None) -> pl.DataFrame:
    """Return the current predictions in scope, with their weekly `change`, in priority order."""
    published = select(Scoring.course, Scoring.as_of_day, Scoring.id).where(
        Scoring.dataset == scope.dataset.name, queries.IS_PUBLISHED
    )
    current: dict[str, tuple[int, str]] = {}
    previous: dict[str, str] = {}
    for course, day, scoring in scope.db.execute(published.order_by(Scoring.as_of_day.desc())):
        if 7 <= current.setdefault(course, (day, scoring))[0] - day < 14:
            previous.setdefault(course, scoring)
    in_scope = scope.build_filter(Prediction)

    def read_predictions(scorings: Sequence[str]) -> pl.DataFrame:
        query = queries.select_predictions(in_scope, Prediction.scoring.in_(scorings))
        columns = (query.selected_columns[name] for name in list(ESTIMATE_SCHEMA)[1:])
        if student is not None:
            query = query.where(Prediction.student == student)
        return _read_frame(scope, query.with_only_columns(Prediction.id, *columns), ESTIMATE_SCHEMA)

    last_week = read_predictions(list(previous.values())).select(
        "course", "student", before=_CALIBRATED_RISK
    )
    return (
        read_predictions([scoring for _, scoring in current.values()])
        .join(last_week, on=["course", "student"], how="left")
        .join(scope.enrolments.drop("outcome"), on=["course", "student"])
        .with_columns(change=_CALIBRATED_RISK - pl.col("before"))
        .sort(_PRIORITY_ORDER, nulls_last=True)
    )


def load_caseload(scope: AdvisingScope) -> pl.DataFrame:
    """Return one row per student in `scope`, with the columns of `Advisee`."""
    estimates = load_estimates(scope).with_columns(courses=pl.len().over("student"))
    actor, in_scope = scope.caller.actor, scope.build_filter
    agreed = Decision.final == Decision.advice
    decided = select(Decision.task, agreed).where(in_scope(Decision), Decision.participant == actor)
    decisions = _read_frame(scope, decided, {"task": pl.String, "agreed": pl.Boolean}).select(
        prediction=pl.col("task").cast(pl.Int64),
        decision=pl.when("agreed").then(pl.lit("agree")).otherwise(pl.lit("overrule")),
    )
    judged = select(Judgement.student).where(in_scope(Judgement), Judgement.advisor == actor)
    return (
        scope.students.join(estimates.unique("student", keep="first"), on="student", how="left")
        .join(decisions, on="prediction", how="left")
        .join(_load_last_contacts(scope), on="student", how="left")
        .with_columns(
            pl.col("courses").fill_null(0),
            judged=pl.col("student").is_in(list(scope.db.scalars(judged))),
        )
        .sort(_PRIORITY_ORDER, nulls_last=True)
        .with_columns(risk=_CALIBRATED_RISK)
        .select(*Advisee.model_fields)
    )


def build_concern_filters() -> dict[Concern, pl.Expr]:
    """Return the filter for each `only` value. A contact outside the recent window is ignored."""
    running = pl.col("status") == "running"
    flagged = running & pl.col("at_risk")
    contacted = (pl.col("last_contact") > get_utc_now() - RECENT_CONTACT_WINDOW).fill_null(False)
    rising = running & (pl.col("change") >= MIN_RISK_INCREASE)
    return {"flagged": flagged, "uncontacted": flagged & ~contacted, "rising": rising}


def mask_estimates(rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` sorted by name, with null in every column that depends on the risk."""
    visible = {"student", "name", "courses", "last_contact", "judged"}
    nulls = {name: pl.lit(None, rows.schema[name]) for name in set(rows.columns) - visible}
    sort_name = pl.coalesce("name", "student").str.to_lowercase()
    return rows.with_columns(**nulls).sort(sort_name, "student")


def filter_rows(rows: pl.DataFrame, text: str, concern: Concern | None = None) -> pl.DataFrame:
    """Keep the rows whose name or id contains every word of `text`, ignoring case and accents."""
    label = _normalise_text(pl.concat_str("name", "student", separator=" ", ignore_nulls=True))
    words = pl.select(_normalise_text(pl.lit(text.replace(",", " ")))).item().split()
    word_filters = (label.str.contains(word, literal=True) for word in words)
    return rows.filter(build_concern_filters()[concern] if concern else True, *word_filters)


def select_withheld_students(scope: AdvisingScope, rows: pl.DataFrame) -> list[str]:
    """Return the advisees whose estimates are withheld until the advisor has judged them.

    A ranked list discloses every risk at once, which would leave no unaided judgement. The sample
    is drawn by a hash, so membership is independent of the risk.
    """
    if scope.caller.role != "advisor":
        return []
    running = rows.filter(pl.col("status") == "running")

    def hash_student(student: str) -> bytes:
        return hashlib.sha256(f"{scope.caller.actor}\0{student}".encode()).digest()

    sample_size = min(MAX_WITHHELD_STUDENTS, int(running.height * WITHHELD_SHARE))
    sample = sorted(running["student"], key=hash_student)[:sample_size]
    released = scope.find_disclosed_students(sample) | set(running.filter("judged")["student"])
    return [student for student in sample if student not in released]


def split_withheld_rows(
    scope: AdvisingScope, rows: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the ranked rows, and the blinded rows of the withheld students."""
    is_withheld = pl.col("student").is_in(select_withheld_students(scope, rows))
    return rows.filter(~is_withheld), mask_estimates(rows.filter(is_withheld))


def list_unjudged_courses(scope: AdvisingScope, student: str) -> list[str]:
    """Return the running courses that can still be judged unaided, sorted by name, not risk."""
    scope.check_student(student)
    if not scope.is_unaided(student):
        return []
    running = load_estimates(scope, student).filter(status="running")["course"]
    return sorted(set(running) - set(load_actions(scope, student)["judgements"]))


def _normalise_text(text: pl.Expr) -> pl.Expr:
    return text.str.normalize("NFKD").str.replace_all(r"\p{M}", "").str.to_lowercase()


def _load_last_contacts(scope: AdvisingScope) -> pl.DataFrame:
    """Return the time of any advisor's latest help to each student, in a course in scope."""
    contacts = scope.build_filter(Contact, any_author=True)
    if courses := set(scope.caller.courses or ()):
        overlaps = match_course_lists(scope.db, Contact.courses, lambda c: bool(courses & set(c)))
        contacts |= (Contact.dataset == scope.dataset.name) & overlaps
    times = union_all(
        select(Contact.student, Contact.contacted_at.label("at")).where(contacts),
        select(Decision.student, Decision.decided_at).where(
            scope.build_filter(Decision, any_author=True),
            Decision.helped.is_(True),
            Decision.condition == FIELD_CONDITION,
        ),
    ).subquery()
    latest = select(times.c.student, func.max(times.c.at)).group_by(times.c.student)
    schema = {"student": pl.String, "last_contact": pl.Datetime("us", "UTC")}
    return _read_frame(scope, latest, schema)


def _read_frame(
    scope: AdvisingScope, query: Select[*tuple[Any, ...]], schema: dict[str, Any]
) -> pl.DataFrame:
    rows = scope.db.connection().execute(query).all()
    columns = zip(*rows, strict=True) if rows else [()] * len(schema)
    return pl.DataFrame(dict(zip(schema, columns, strict=True)), schema=schema)
