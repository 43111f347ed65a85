"""Datasets, the manifest of their tables, and the inbox of live events."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, Index, text
from sqlalchemy.orm import Mapped, mapped_column

from tellwhy.core.database.base import (
    Base,
    CreatedAt,
    DatasetName,
    RandomId,
    SerialId,
    StoragePrefix,
)
from tellwhy.core.storage import generate_id


class Dataset(Base):
    __tablename__ = "datasets"

    name: Mapped[str] = mapped_column(primary_key=True)
    storage_prefix: Mapped[StoragePrefix] = mapped_column("folder", default=generate_id)
    profile: Mapped[dict[str, Any]] = mapped_column(default=dict)
    created_at: Mapped[CreatedAt]
    # Incremented by every change to the manifest.
    version: Mapped[int] = mapped_column(default=0)
    # Counts live events. Those up to `compacted` have moved from the inbox to files.
    position: Mapped[int] = mapped_column(BigInteger, default=0)
    compacted: Mapped[int] = mapped_column(BigInteger, default=0)


class Import(Base):
    __tablename__ = "imports"

    id: Mapped[RandomId]
    dataset: Mapped[DatasetName] = mapped_column(index=True)
    version: Mapped[int]
    report: Mapped[dict[str, Any]]
    profile_before: Mapped[dict[str, Any]]
    profile_after: Mapped[dict[str, Any]]
    created_at: Mapped[CreatedAt]


class TableFile(Base):
    """A Parquet file that is part of a table from version `added` until version `removed`."""

    __tablename__ = "table_files"
    __table_args__ = (Index("table_files_course_ix", "dataset", "course"),)

    id: Mapped[SerialId]
    dataset: Mapped[DatasetName]
    table_name: Mapped[str]
    # Empty for tables that are not partitioned by course.
    course: Mapped[str]
    storage_prefix: Mapped[StoragePrefix] = mapped_column("folder")
    name: Mapped[str]
    last_day: Mapped[int | None]
    last_time: Mapped[datetime | None]
    # The version that wrote it. An undo can add it again in a later one.
    written: Mapped[int]
    added: Mapped[int]
    removed: Mapped[int | None]
    # For live events, the position of the file's last event.
    position: Mapped[int | None] = mapped_column(BigInteger)
    expires_at: Mapped[datetime | None]
    created_at: Mapped[CreatedAt]

    @property
    def path(self) -> str:
        return f"{self.storage_prefix}/{self.name}"


class InboxEvent(Base):
    """A live event as it was sent. `student` is an id, or an alias such as `email:a@b.org`."""

    __tablename__ = "inbox"

    dataset: Mapped[DatasetName] = mapped_column(primary_key=True)
    position: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    key: Mapped[str]
    # Empty if the sender named none.
    course: Mapped[str]
    student: Mapped[str]
    activity: Mapped[str]
    day: Mapped[int | None]
    time: Mapped[datetime | None]
    resource: Mapped[str | None]
    count: Mapped[int]
    measures: Mapped[dict[str, Any] | None]
    received_at: Mapped[datetime]


class Receipt(Base):
    """An idempotency record. It outlives the inbox row, so that late retries are detected."""

    __tablename__ = "receipts"
    __table_args__ = (
        Index(
            "receipts_voids_ix",
            "dataset",
            "voids",
            sqlite_where=text("voids IS NOT NULL"),
            postgresql_where=text("voids IS NOT NULL"),
        ),
        {"sqlite_with_rowid": False},
    )

    dataset: Mapped[DatasetName] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str]
    course: Mapped[str]
    position: Mapped[int] = mapped_column(BigInteger)
    # The key of the event that this one voids.
    voids: Mapped[str | None]
