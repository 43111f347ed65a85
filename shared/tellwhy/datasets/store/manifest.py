"""The files of each dataset version. An import commits by replacing them in one transaction."""

from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import Any

from pydantic import BaseModel
from sqlalchemy import ColumnElement, delete, func, or_, select, update

from tellwhy.access.principal import build_not_found_error
from tellwhy.core.clock import get_utc_now
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import ConflictError
from tellwhy.datasets import queries
from tellwhy.datasets.orm import Dataset, Import, InboxEvent, TableFile

# Retention of replaced files: for undoing an import, and for jobs that pinned their version.
UNDO_WINDOW = timedelta(days=30)
PIN_WINDOW = timedelta(days=1)
MAX_INBOX_EVENTS = 5_000
LIVE_TABLE = "live"

Partition = tuple[str, str]
"""A table name and a course id, which is empty if the table is not partitioned."""


class DatasetVersion(BaseModel, frozen=True):
    """Pins a dataset's imported tables and live events. Equal values give equal rows."""

    dataset: str
    version: int
    position: int


def get_current_version(db: DatabaseSession, dataset: str) -> DatasetVersion:
    version, position = read_dataset_columns(db, dataset, Dataset.version, Dataset.position)
    return DatasetVersion(dataset=dataset, version=version, position=position)


def read_dataset_columns(db: DatabaseSession, dataset: str, *columns: Any) -> Sequence[Any]:
    """Read `columns` of the dataset's row, bypassing the session's cache."""
    row = db.execute(select(*columns).where(Dataset.name == dataset)).first()
    if row is None:
        raise build_not_found_error("such dataset")
    return row


def lock_dataset(db: DatabaseSession, dataset: str) -> Dataset:
    """Lock the dataset's row against other writers until the transaction ends."""
    touch = update(Dataset).where(Dataset.name == dataset).values(version=Dataset.version)
    row = db.scalar(touch.returning(Dataset), execution_options={"populate_existing": True})
    if row is None:
        raise build_not_found_error("such dataset")
    return row


def is_current_file(dataset: str) -> ColumnElement[bool]:
    return (TableFile.dataset == dataset) & TableFile.removed.is_(None)


def is_live_file(dataset: str) -> ColumnElement[bool]:
    """Match the compacted live events. They have no version; `position` selects their rows."""
    current = TableFile.expires_at.is_(None)
    return (TableFile.dataset == dataset) & (TableFile.table_name == LIVE_TABLE) & current


def list_table_files(
    db: DatabaseSession, pin: DatasetVersion, courses: Collection[str] | None
) -> Sequence[TableFile]:
    """Return the files of the imported tables at `pin`, without live events."""
    query = select(TableFile).where(
        TableFile.dataset == pin.dataset,
        TableFile.table_name != LIVE_TABLE,
        TableFile.added <= pin.version,
        or_(TableFile.removed.is_(None), TableFile.removed > pin.version),
    )
    if courses is not None:
        query = query.where(TableFile.course.in_(["", *courses]))
    return db.scalars(query.order_by(TableFile.written, TableFile.id)).all()


def create_version(
    db: DatabaseSession,
    dataset: Dataset,
    replaced: Collection[Partition],
    added: Sequence[TableFile],
) -> int:
    """Increment the version of the locked `dataset`, and replace the files of `replaced`."""
    dataset.version += 1
    for file in db.scalars(select(TableFile).where(is_current_file(dataset.name))):
        if (file.table_name, file.course) in replaced:
            file.removed, file.expires_at = dataset.version, get_utc_now() + UNDO_WINDOW
    for file in added:
        file.dataset, file.written, file.added = dataset.name, dataset.version, dataset.version
    db.add_all(added)
    db.flush()
    return dataset.version


def undo_import(db: DatabaseSession, dataset: str, import_id: str) -> Import:
    """Restore the tables from before `import_id`, which must be the latest, and return it."""
    row = lock_dataset(db, dataset)
    undone = queries.get_import(db, dataset, import_id)
    later = select(func.count()).where(Import.dataset == dataset, Import.version > undone.version)
    if count := db.scalar(later):
        raise ConflictError(
            f"Later imports ({count}) depend on import {import_id}. Undo them first, newest first,"
            " or import corrected rows."
        )
    if undone.created_at < get_utc_now() - UNDO_WINDOW + PIN_WINDOW:
        raise ConflictError(f"Import {import_id} is too old to undo. Import corrected rows.")
    row.version += 1
    expiry = get_utc_now() + PIN_WINDOW
    written = is_current_file(dataset) & (TableFile.written == undone.version)
    written &= TableFile.table_name != LIVE_TABLE
    db.execute(update(TableFile).where(written).values(removed=row.version, expires_at=expiry))
    replaced = (TableFile.dataset == dataset) & (TableFile.removed == undone.version)
    for file in db.scalars(select(TableFile).where(replaced).order_by(TableFile.id)).all():
        values = {attr.key: getattr(file, attr.key) for attr in TableFile.__mapper__.column_attrs}
        values |= {"id": None, "added": row.version, "removed": None, "expires_at": None}
        db.add(TableFile(**values))
        file.expires_at = expiry
    # Keep the profile fields that a user has changed since the import.
    row.profile = row.profile | {
        field: value
        for field, value in undone.profile_before.items()
        if row.profile.get(field) == undone.profile_after[field]
    }
    db.delete(undone)
    return undone


def delete_expired_files(db: DatabaseSession) -> None:
    """Delete the rows of expired files. Storage cleanup then deletes the files."""
    expired = TableFile.expires_at < get_utc_now()
    if db.scalar(select(TableFile.id).where(expired).limit(1)):
        db.execute(delete(TableFile).where(expired))


def list_datasets_to_compact(db: DatabaseSession) -> Sequence[str]:
    """Return the datasets whose inbox has `MAX_INBOX_EVENTS`, or an event over an hour old."""
    oldest = (
        select(InboxEvent.received_at)
        .where(InboxEvent.dataset == Dataset.name)
        .order_by(InboxEvent.position)
        .limit(1)
        .scalar_subquery()
    )
    is_full = (Dataset.position - Dataset.compacted >= MAX_INBOX_EVENTS) & oldest.is_not(None)
    return db.scalars(
        select(Dataset.name).where(is_full | (oldest < get_utc_now() - timedelta(hours=1)))
    ).all()
