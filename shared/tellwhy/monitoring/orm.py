"""Stored monitoring reports. They hold statistics of groups, and no student's data."""

from datetime import datetime
from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from tellwhy.core.database.base import Base, build_cascade_key


class MonitoringReport(Base):
    __tablename__ = "monitoring_reports"

    scoring: Mapped[str] = mapped_column(build_cascade_key("scorings.id"), primary_key=True)
    dataset_version: Mapped[int]
    checked_at: Mapped[datetime]
    # The hash of the course's enrolments, or null while the course is running.
    outcome_digest: Mapped[str | None]
    drift: Mapped[dict[str, Any]]  # a `DriftResult`
    outcome: Mapped[dict[str, Any]]  # an `OutcomeResult`
    # Derived from the two results, so that a Prometheus scrape parses no JSON.
    status: Mapped[str]
    drift_score: Mapped[float | None]
    auc: Mapped[float | None]
    calibration_error: Mapped[float | None]
    max_fairness_gap: Mapped[float | None]
