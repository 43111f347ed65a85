"""Watched courses, and the platforms that may launch tellwhy through LTI."""

from datetime import datetime
from typing import Any

from sqlalchemy import UniqueConstraint, false
from sqlalchemy.orm import Mapped, mapped_column

from tellwhy.core.database.base import Base, CreatedAt, DatasetName, RandomId, build_cascade_key


class Watch(Base):
    __tablename__ = "watches"

    dataset: Mapped[DatasetName] = mapped_column(primary_key=True)
    course: Mapped[str] = mapped_column(primary_key=True)
    options: Mapped[dict[str, Any]]
    recipe: Mapped[dict[str, Any]]  # of the weekly models, without `as_of_day`
    created_at: Mapped[CreatedAt]
    due_at: Mapped[datetime | None]  # null once the course has finished
    checked_at: Mapped[datetime | None]
    checked_pin: Mapped[dict[str, Any] | None]
    job: Mapped[str | None]
    problems: Mapped[list[str]]


class Platform(Base):
    __tablename__ = "lti_platforms"
    __table_args__ = (UniqueConstraint("issuer", "client_id"),)

    name: Mapped[str] = mapped_column(primary_key=True)
    dataset: Mapped[DatasetName]
    issuer: Mapped[str]
    client_id: Mapped[str]
    deployments: Mapped[list[str]]  # empty until the first launch, if the registration gave none
    authorization_url: Mapped[str]
    keyset_url: Mapped[str]
    courses: Mapped[dict[str, Any]]
    identify_by: Mapped[list[str]]
    created_at: Mapped[CreatedAt]
    connector: Mapped[str | None]
    whole_course_access: Mapped[bool] = mapped_column(server_default=false())


class RegistrationLink(Base):
    """Authorises one dynamic registration, and holds the options of the resulting platform."""

    __tablename__ = "lti_registration_links"

    id: Mapped[RandomId]
    digest: Mapped[str] = mapped_column(unique=True)
    dataset: Mapped[DatasetName]
    connector: Mapped[str | None]
    identify_by: Mapped[list[str]]
    whole_course_access: Mapped[bool]
    # Deleting the key that created a link revokes the link.
    key_id: Mapped[str] = mapped_column(build_cascade_key("keys.id"))
    created_by: Mapped[str]
    created_at: Mapped[CreatedAt]
    expires_at: Mapped[datetime]
    used_at: Mapped[datetime | None]


class UsedNonce(Base):
    __tablename__ = "lti_nonces"

    nonce: Mapped[str] = mapped_column(primary_key=True)
    expires_at: Mapped[datetime] = mapped_column(index=True)
