"""SELECT statements for monitoring reports. This module imports no numeric library."""

from datetime import timedelta

from sqlalchemy import ColumnElement, exists, select
from sqlalchemy.orm import aliased

from tellwhy.core.clock import get_utc_now
from tellwhy.datasets.orm import Dataset
from tellwhy.monitoring.orm import MonitoringReport
from tellwhy.predictions.orm import Scoring
from tellwhy.predictions.queries import IS_PUBLISHED, RowSelect

# A course can finish by its end date, with no import and so no new dataset version.
RUNNING_COURSE_TTL = timedelta(hours=6)
_other = aliased(Scoring)


def is_monitored_scoring(model: str) -> ColumnElement[bool]:
    """Match one scoring of `model` per course: the published one, or else the latest."""
    has_published = exists().where(
        _other.model == model, _other.course == Scoring.course, _other.published_at.is_not(None)
    )
    return (Scoring.model == model) & (IS_PUBLISHED | (Scoring.latest & ~has_published))


def select_stale_scorings(condition: ColumnElement[bool]) -> RowSelect:
    """Select the scorings that match `condition`, and whose report is missing or may be stale."""
    is_expired = MonitoringReport.checked_at < get_utc_now() - RUNNING_COURSE_TTL
    is_stale = MonitoringReport.dataset_version.is_distinct_from(Dataset.version) | (
        MonitoringReport.outcome_digest.is_(None) & is_expired
    )
    return (
        select(
            *(Scoring.id, Scoring.model, Scoring.course, MonitoringReport.outcome_digest),
            MonitoringReport.scoring.is_not(None).label("has_report"),
        )
        .join_from(Scoring, Dataset, Scoring.dataset == Dataset.name)
        .outerjoin(MonitoringReport, MonitoringReport.scoring == Scoring.id)
        .where(condition, is_stale)
    )


def select_reports(condition: ColumnElement[bool]) -> RowSelect:
    return (
        select(
            *(Scoring.course, Scoring.students, IS_PUBLISHED.label("published")),
            *(MonitoringReport.scoring, MonitoringReport.status, MonitoringReport.checked_at),
            *(MonitoringReport.drift, MonitoringReport.outcome),
        )
        .join_from(Scoring, MonitoringReport)
        .where(condition)
        .order_by(Scoring.course)
    )
