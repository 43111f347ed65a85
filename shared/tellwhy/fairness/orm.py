"""A stored analysis. Its tables are Parquet files under its `storage_prefix`."""

from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from tellwhy.core.database.base import (
    Base,
    CreatedAt,
    DatasetName,
    RandomId,
    StoragePrefix,
    build_cascade_key,
)


class StoredAnalysis(Base):
    __tablename__ = "analyses"

    id: Mapped[RandomId]
    dataset: Mapped[DatasetName] = mapped_column(index=True)
    model: Mapped[str | None] = mapped_column(build_cascade_key("models.name"), index=True)
    kind: Mapped[str]
    request: Mapped[dict[str, Any]]
    findings: Mapped[list[str]]
    figures: Mapped[dict[str, Any]]
    tables: Mapped[list[str]]
    charts: Mapped[list[str]]
    storage_prefix: Mapped[StoragePrefix] = mapped_column("folder")
    created_at: Mapped[CreatedAt]
