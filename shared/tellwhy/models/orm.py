"""The `models` table. A row is inserted when its training succeeds, and is never updated."""

from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from tellwhy.core.database.base import Base, CreatedAt, DatasetName, StoragePrefix


class Model(Base):
    __tablename__ = "models"

    name: Mapped[str] = mapped_column(primary_key=True)
    dataset: Mapped[DatasetName] = mapped_column(index=True)
    as_of_day: Mapped[int]
    marking_days: Mapped[int]
    task: Mapped[str]
    threshold: Mapped[float]
    beats_baseline: Mapped[bool]
    metrics: Mapped[dict[str, Any]]
    recipe: Mapped[dict[str, Any]]
    card: Mapped[dict[str, Any]] = mapped_column(deferred=True)
    storage_prefix: Mapped[StoragePrefix] = mapped_column("folder")
    created_at: Mapped[CreatedAt]

    @property
    def calibrated(self) -> bool:
        return bool(self.recipe["algorithm"] != "starter")
