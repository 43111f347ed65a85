"""Tables of credentials, the audit log, tombstones and shared secrets."""

from datetime import datetime

from sqlalchemy import Index
from sqlalchemy.orm import Mapped, mapped_column

from tellwhy.core.database.base import (
    Base,
    CreatedAt,
    DatasetName,
    RandomId,
    SerialId,
    build_cascade_key,
)


class KeyRow(Base):
    """A key, or a short-lived credential that is deleted with its `parent` key."""

    __tablename__ = "keys"

    id: Mapped[RandomId]
    digest: Mapped[str] = mapped_column(unique=True)
    kind: Mapped[str]  # key, token, link or session
    name: Mapped[str]
    role: Mapped[str]
    dataset: Mapped[DatasetName | None]
    courses: Mapped[list[str] | None]
    advisor: Mapped[str | None]
    student: Mapped[str | None]
    # The unique actor of an advisor key that has no `advisor`, since `name` is not unique.
    identity: Mapped[str | None]
    # For a student token: the courses shared without interruption since sharing was first reduced.
    outlook_courses: Mapped[list[str] | None]
    parent: Mapped[str | None] = mapped_column(build_cascade_key("keys.id"), index=True)
    created_at: Mapped[CreatedAt]
    expires_at: Mapped[datetime | None]


class AuditRow(Base):
    __tablename__ = "audit_log"
    __table_args__ = (Index(None, "dataset", "student", "actor"),)

    id: Mapped[SerialId]
    at: Mapped[CreatedAt]
    actor: Mapped[str]
    role: Mapped[str]
    action: Mapped[str]
    dataset: Mapped[DatasetName | None]
    course: Mapped[str | None]
    student: Mapped[str | None]
    subject: Mapped[str | None]


class Tombstone(Base):
    """A keyed hash of an erased student's id, or of one of their aliases."""

    __tablename__ = "tombstones"

    dataset: Mapped[DatasetName] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(primary_key=True)


class Secret(Base):
    """A random value that all processes share."""

    __tablename__ = "secrets"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[str]
