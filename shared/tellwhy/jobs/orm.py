"""The job table, which holds all job state. A queue message carries only a job's id."""

from datetime import datetime
from typing import Any, Literal

from sqlalchemy.orm import Mapped, mapped_column

from tellwhy.core.database.base import (
    Base,
    CreatedAt,
    DatasetName,
    RandomId,
    StoragePrefix,
    build_cascade_key,
)

JobState = Literal["queued", "running", "succeeded", "failed", "cancelled"]
UNFINISHED_STATES = ("queued", "running")


class JobRow(Base):
    __tablename__ = "jobs"

    id: Mapped[RandomId]
    kind: Mapped[str]
    queue: Mapped[str]
    dataset: Mapped[DatasetName] = mapped_column(index=True)
    parent: Mapped[str | None] = mapped_column(build_cascade_key("jobs.id"), index=True)
    submitted_by: Mapped[str | None]
    # The deduplication key, which is cleared when the job ends.
    once: Mapped[str | None] = mapped_column(unique=True)
    arguments: Mapped[dict[str, Any]]
    storage_prefix: Mapped[StoragePrefix | None] = mapped_column("folder")
    state: Mapped[str] = mapped_column(default="queued", index=True)
    stage: Mapped[str] = mapped_column(default="Waiting for a worker")
    progress: Mapped[float] = mapped_column(default=0.0)
    result: Mapped[dict[str, Any] | None]
    error: Mapped[str | None]
    attempt: Mapped[int] = mapped_column(default=0)
    # The lease's expiry or, while queued, the time to resend the message.
    due_at: Mapped[datetime | None]
    created_at: Mapped[CreatedAt]
    finished_at: Mapped[datetime | None]
