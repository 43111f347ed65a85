"""Stored predictions. A scoring is one model's run over one course, and its rows are immutable."""

from datetime import date, datetime
from typing import Any

from sqlalchemy import Index, UniqueConstraint, text, true
from sqlalchemy.orm import Mapped, mapped_column

from tellwhy.core.database.base import (
    Base,
    CreatedAt,
    DatasetName,
    RandomId,
    SerialId,
    build_cascade_key,
)

PUBLISHED = text("published_at IS NOT NULL")


class Scoring(Base):
    """A scoring is invisible until its job marks it as the model's `latest` for the course."""

    __tablename__ = "scorings"
    __table_args__ = (
        Index(
            None,
            "dataset",
            "course",
            "as_of_day",
            unique=True,
            sqlite_where=PUBLISHED,
            postgresql_where=PUBLISHED,
        ),
    )

    id: Mapped[RandomId]
    dataset: Mapped[DatasetName]
    course: Mapped[str]
    model: Mapped[str] = mapped_column(build_cascade_key("models.name"), index=True)
    as_of_day: Mapped[int]
    as_of_date: Mapped[date | None]
    last_event_day: Mapped[int | None]
    data_updated_at: Mapped[datetime | None]
    scored_at: Mapped[CreatedAt]
    students: Mapped[int]
    students_at_risk: Mapped[int]
    # If false, `Prediction.risk` only orders the class, and is not a probability.
    calibrated: Mapped[bool] = mapped_column(server_default=true())
    # A `ScoringMetadata`, which decodes the predictions without the model's files.
    legend: Mapped[dict[str, Any]] = mapped_column(deferred=True)
    digest: Mapped[str]
    job: Mapped[str | None]  # while it is being written
    latest: Mapped[bool] = mapped_column(default=False)
    published_at: Mapped[datetime | None]


class Prediction(Base):
    """The bytes are little-endian arrays, in the order of `ScoringMetadata.features`."""

    __tablename__ = "predictions"
    __table_args__ = (
        UniqueConstraint("scoring", "student"),
        Index(None, "dataset", "student"),
        # Advisors' decisions refer to a prediction's id, so an id is never reused.
        {"sqlite_autoincrement": True},
    )

    id: Mapped[SerialId]
    scoring: Mapped[str] = mapped_column(build_cascade_key("scorings.id"))
    dataset: Mapped[str]
    course: Mapped[str]
    student: Mapped[str]
    risk: Mapped[float | None]
    score: Mapped[float | None]
    at_risk: Mapped[bool]
    rank: Mapped[int]
    out_of_fold: Mapped[bool]
    base: Mapped[float]
    output: Mapped[float]
    reasons: Mapped[bytes]
    suggestions: Mapped[bytes]
    feature_values: Mapped[bytes]
    contributions: Mapped[bytes]


class Sharing(Base):
    """The `courses` whose students may see their outlook: all if null, none without a row."""

    __tablename__ = "sharing"

    dataset: Mapped[DatasetName] = mapped_column(primary_key=True)
    courses: Mapped[list[str] | None]
