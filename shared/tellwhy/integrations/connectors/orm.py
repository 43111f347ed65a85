"""A dataset's connectors, each with the state of its last sync."""

from datetime import datetime
from typing import Any

from sqlalchemy import UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from tellwhy.core.database.base import Base, CreatedAt, DatasetName


class Connector(Base):
    __tablename__ = "connectors"
    # Two sites of one kind would share an alias kind, and their user ids would collide.
    __table_args__ = (UniqueConstraint("dataset", "kind"),)

    dataset: Mapped[DatasetName] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str]
    options: Mapped[dict[str, Any]]  # without secrets
    encrypted_credentials: Mapped[str]
    # A `SyncState`, which commits together with the rows that it describes.
    state: Mapped[dict[str, Any]] = mapped_column(deferred=True)
    created_at: Mapped[CreatedAt]
    due_at: Mapped[datetime]
    job: Mapped[str | None]
    last_sync: Mapped[dict[str, Any] | None]
    succeeded_at: Mapped[datetime | None]
    problems: Mapped[list[str]]
