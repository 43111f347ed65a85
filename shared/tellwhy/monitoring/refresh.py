"""Computes missing and stale reports. Scoring does none of this work."""

import hashlib
import time
from collections.abc import Sequence
from itertools import batched
from typing import Any

import polars as pl
from sqlalchemy import ColumnElement, select, update

from tellwhy.core.clock import get_utc_now
from tellwhy.core.database.session import DatabaseSession
from tellwhy.datasets.snapshot import partition_by_course
from tellwhy.datasets.store import manifest, views
from tellwhy.models.orm import Model
from tellwhy.monitoring import checks, queries
from tellwhy.monitoring.orm import MonitoringReport
from tellwhy.monitoring.schemas import DriftResult, OutcomeResult, Status
from tellwhy.predictions.orm import Scoring

MAX_IDS_PER_STATEMENT = 5000
RUNNING_NOTE = "The course has not finished."


def refresh_reports(
    db: DatabaseSession, dataset: str, condition: ColumnElement[bool], timeout_seconds: float
) -> int:
    """Refresh the stale reports of the scorings that match `condition`; return how many remain.

    Drift is computed once per scoring, and outcomes whenever the course's enrolments change.
    """
    deadline = time.monotonic() + timeout_seconds
    statement = queries.select_stale_scorings(condition & (Scoring.dataset == dataset))
    stale = db.execute(statement.order_by(Scoring.model, Scoring.course)).all()
    courses = sorted({scoring.course for scoring in stale})
    view = views.open_dataset_view(db, dataset, courses)
    enrolments = _read_finished_enrolments(view)
    usable_attributes = repr(view.profile.usable_attributes)
    digests = {
        course: hashlib.sha256((usable_attributes + rows.write_csv()).encode()).hexdigest()
        for course, rows in enrolments.items()
    }
    unchanged_ids: list[str] = []
    reports: list[dict[str, Any]] = []
    pending_count = 0
    models = {model.name: model for model in db.scalars(select(Model).filter_by(dataset=dataset))}
    for scoring in stale:
        digest = digests.get(scoring.course)
        if scoring.has_report and scoring.outcome_digest == digest:
            unchanged_ids.append(scoring.id)
        elif reports and time.monotonic() > deadline:
            pending_count += 1
        elif model := models.get(scoring.model):
            report = _build_report(
                db, model, scoring.id, scoring.course, enrolments.get(scoring.course), view
            )
            reports.append(report | {"outcome_digest": digest})
    _store_reports(db, view.pin, reports, unchanged_ids)
    return pending_count


def _read_finished_enrolments(view: views.DatasetView) -> dict[str, pl.DataFrame]:
    """Return each finished course's rows, without the attributes that only other courses have."""
    courses = view.list_finished_courses()
    if not courses:
        return {}
    rows = view.read_enrolments(courses).sort("student")
    required = {"student", "outcome", "score"}
    return {
        course: part.select(
            sorted(column.name for column in part if column.name in required or column.count())
        ).with_columns(course=pl.lit(course))
        for course, part in zip(courses, partition_by_course(rows, courses), strict=True)
    }


def _build_report(
    db: DatabaseSession,
    model: Model,
    scoring_id: str,
    course: str,
    enrolments: pl.DataFrame | None,
    view: views.DatasetView,
) -> dict[str, Any]:
    stored_drift = db.scalar(select(MonitoringReport.drift).filter_by(scoring=scoring_id))
    drift = (
        DriftResult(**stored_drift)
        if stored_drift
        else checks.check_drift(db, model, scoring_id, course, view)
    )
    outcome = (
        OutcomeResult(outcome_note=RUNNING_NOTE)
        if enrolments is None
        else checks.check_outcomes(db, model, scoring_id, enrolments, view.profile)
    )
    return {
        "scoring": scoring_id,
        "drift": drift.model_dump(),
        "outcome": outcome.model_dump(),
        "status": get_status(drift, outcome),
        "drift_score": drift.drift_score,
        "auc": outcome.auc,
        "calibration_error": outcome.calibration_error,
        "max_fairness_gap": max((abs(gap.value) for gap in outcome.fairness_gaps), default=None),
    }


def get_status(drift: DriftResult, outcome: OutcomeResult) -> Status:
    return "degraded" if outcome.degradations else "drifted" if drift.drifted_features else "ok"


def _store_reports(
    db: DatabaseSession,
    pin: manifest.DatasetVersion,
    reports: Sequence[dict[str, Any]],
    unchanged_ids: Sequence[str],
) -> None:
    """Write last, since the first write takes SQLite's only write lock."""
    manifest.lock_dataset(db, pin.dataset)
    freshness = {"dataset_version": pin.version, "checked_at": get_utc_now()}
    for ids in batched(unchanged_ids, MAX_IDS_PER_STATEMENT, strict=False):
        db.execute(
            update(MonitoringReport).where(MonitoringReport.scoring.in_(ids)).values(freshness)
        )
    for batch in batched(reports, MAX_IDS_PER_STATEMENT, strict=False):
        # Skip the scorings that were deleted meanwhile, and lock the others against deletion.
        statement = select(Scoring.id).where(Scoring.id.in_([row["scoring"] for row in batch]))
        existing_ids = set(db.scalars(statement.with_for_update(read=True, key_share=True)))
        if rows := [row | freshness for row in batch if row["scoring"] in existing_ids]:
            insert = db.build_insert(MonitoringReport)
            values = {name: insert.excluded[name] for name in rows[0]}
            upsert = insert.on_conflict_do_update(index_elements=["scoring"], set_=values)
            db.connection().execute(upsert, rows)
