"""Studies, their stimuli and their participants."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, Index, UniqueConstraint, bindparam, select
from sqlalchemy.orm import Mapped, mapped_column

from tellwhy.core.database.async_access import PreparedQuery
from tellwhy.core.database.base import Base, CreatedAt, SerialId, build_cascade_key
from tellwhy.studies.design.design import Design


class Study(Base):
    __tablename__ = "studies"

    name: Mapped[str] = mapped_column(primary_key=True)
    # The access scope. Null, for admins only, if the study has several datasets or a deleted one.
    dataset: Mapped[str | None] = mapped_column(ForeignKey("datasets.name", ondelete="SET NULL"))
    protocol: Mapped[str]
    state: Mapped[str]
    # Without defaults, so that a changed clone can derive its own.
    settings: Mapped[dict[str, Any]] = mapped_column(deferred=True)
    design: Mapped[dict[str, Any]]
    # Changes with `design`, so that it can key each process's cache of parsed designs.
    revision: Mapped[str]
    materials: Mapped[dict[str, Any]]
    synthetic: Mapped[bool]
    join_code: Mapped[str]
    pilot_code: Mapped[str]
    completion_code: Mapped[str]
    joined: Mapped[int] = mapped_column(default=0)
    registration: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)
    design_hash: Mapped[str | None]
    created_at: Mapped[CreatedAt]
    opened_at: Mapped[datetime | None]
    closed_at: Mapped[datetime | None]

    @property
    def parsed_design(self) -> Design:
        return Design.model_validate(self.design)


class Stimulus(Base):
    """Deleted when its student is erased. No foreign key references it, so decisions remain."""

    __tablename__ = "stimuli"
    __table_args__ = (
        UniqueConstraint("study", "task"),
        Index(None, "dataset", "student"),
        {"sqlite_autoincrement": True},
    )

    id: Mapped[SerialId]
    study: Mapped[str] = mapped_column(build_cascade_key("studies.name"))
    task: Mapped[str]
    source: Mapped[str]
    feature_set: Mapped[int]
    dataset: Mapped[str | None] = mapped_column(build_cascade_key("datasets.name"))
    course: Mapped[str | None]
    student: Mapped[str | None]
    advice: Mapped[str | None]
    truth: Mapped[str]
    content: Mapped[dict[str, Any]]


class Participant(Base):
    __tablename__ = "participants"
    __table_args__ = (UniqueConstraint("study", "identity"), UniqueConstraint("study", "label"))

    id: Mapped[SerialId]
    study: Mapped[str] = mapped_column(build_cascade_key("studies.name"))
    label: Mapped[str]
    # A digest of the external id. It is kept after withdrawal, to prevent a second participation.
    identity: Mapped[str]
    external_id: Mapped[str | None]
    pilot: Mapped[bool]
    simulated: Mapped[bool]
    place: Mapped[int]
    condition: Mapped[str | None]
    turns: Mapped[list[Any]]
    step: Mapped[int] = mapped_column(default=0)
    # The Unix time at which the current step was first shown, or will be after its delay.
    shown_at: Mapped[float]
    # By step: the answer, trust, ratings, and a tag of the token that submitted them.
    replies: Mapped[dict[str, Any]] = mapped_column(default=dict)
    failed_checks: Mapped[int] = mapped_column(default=0)
    withdrawn: Mapped[bool] = mapped_column(default=False)
    joined_at: Mapped[CreatedAt]
    finished_at: Mapped[datetime | None]


class ParticipantToken(Base):
    __tablename__ = "participant_tokens"

    digest: Mapped[str] = mapped_column(primary_key=True)
    participant: Mapped[int] = mapped_column(build_cascade_key("participants.id"), index=True)
    # An external id suffices to get a later token, which may read and erase only its own answers.
    original: Mapped[bool]


TOKEN_BY_DIGEST = PreparedQuery(
    select(ParticipantToken.digest).where(ParticipantToken.digest == bindparam("digest"))
)
