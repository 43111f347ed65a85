"""Tutors, and each learner's state, actions, hints and requests."""

from datetime import datetime
from typing import Annotated, Any

from sqlalchemy import BigInteger, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from tellwhy.core.database.base import (
    Base,
    CreatedAt,
    DatasetName,
    RandomId,
    SerialId,
    build_cascade_key,
)
from tellwhy.core.storage import generate_id
from tellwhy.tutoring.schemas import EPOCH, MILLISECOND

Milliseconds = Annotated[int, mapped_column(BigInteger)]


class Tutor(Base):
    """Created when discovery succeeds. Its `findings` are immutable, and identify no student."""

    __tablename__ = "tutors"

    name: Mapped[str] = mapped_column(primary_key=True)
    dataset: Mapped[DatasetName] = mapped_column(index=True)
    # Regenerated on every edit, to invalidate each API process's cached policy.
    revision: Mapped[str] = mapped_column(default=generate_id)
    learners: Mapped[int]
    clusters_differ: Mapped[bool]
    findings: Mapped[dict[str, Any]]
    hints: Mapped[list[Any]]
    pacing: Mapped[dict[str, Any]]
    created_at: Mapped[CreatedAt]


class TutorLearner(Base):
    """Its deletion cascades to the tables below, so their `dataset` needs no foreign key."""

    __tablename__ = "tutor_learners"
    __table_args__ = (UniqueConstraint("tutor", "student"),)

    id: Mapped[RandomId]
    tutor: Mapped[str] = mapped_column(build_cascade_key("tutors.name"))
    dataset: Mapped[str]
    student: Mapped[str]
    actions: Mapped[int]
    active_ms: Mapped[Milliseconds]
    classification: Mapped[str | None]
    state: Mapped[dict[str, Any]]
    ratings: Mapped[dict[str, Any] | None]


class TutorAction(Base):
    __tablename__ = "tutor_actions"
    __table_args__ = (Index(None, "learner", "time_ms", "number"),)

    learner: Mapped[str] = mapped_column(build_cascade_key("tutor_learners.id"), primary_key=True)
    id: Mapped[str] = mapped_column(primary_key=True)
    dataset: Mapped[str]
    student: Mapped[str]
    number: Mapped[int]
    activity: Mapped[str]
    time_ms: Mapped[Milliseconds]
    classification: Mapped[str | None]

    @property
    def time(self) -> datetime:
        return EPOCH + self.time_ms * MILLISECOND


class GivenHint(Base):
    __tablename__ = "tutor_hints"
    __table_args__ = (UniqueConstraint("learner", "action"),)

    id: Mapped[RandomId]
    learner: Mapped[str] = mapped_column(build_cascade_key("tutor_learners.id"))
    dataset: Mapped[str]
    student: Mapped[str]
    hint: Mapped[str]
    level: Mapped[int]
    text: Mapped[str]
    highlight: Mapped[list[str]]
    action: Mapped[int]
    active_ms: Mapped[Milliseconds]
    followed: Mapped[bool | None]
    # A snapshot of the learner's summary, the vote and the ranking, for explanations.
    evidence: Mapped[dict[str, Any]] = mapped_column(deferred=True)
    created_at: Mapped[CreatedAt]


class HintRequest(Base):
    __tablename__ = "tutor_requests"

    id: Mapped[SerialId]
    hint_id: Mapped[str] = mapped_column(build_cascade_key("tutor_hints.id"), index=True)
    dataset: Mapped[str]
    student: Mapped[str]
    kind: Mapped[str]
    question: Mapped[str | None]
    created_at: Mapped[CreatedAt]
