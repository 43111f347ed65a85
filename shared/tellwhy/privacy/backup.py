"""Backup and restore. A backup holds an SQLite database and the stored files, for any backend."""

import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection, Table, func, select, sql
from sqlalchemy.exc import DatabaseError

from tellwhy import migrations
from tellwhy.core.context import AppContext
from tellwhy.core.database.base import Base
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import ConflictError, InvalidInputError
from tellwhy.core.settings import Settings
from tellwhy.datasets.orm import Dataset, TableFile
from tellwhy.jobs.cleanup import get_prefix_owners
from tellwhy.privacy.archive import CorruptBackupError, add_member, create_archive, verify_archive

DATABASE_FILE = "tellwhy.db"
BATCH_ROWS = 5000
MAX_BACKUP_ATTEMPTS = 3
SQLITE_SEQUENCE = sql.table("sqlite_sequence", sql.column("name"), sql.column("seq"))


def create_backup(context: AppContext, file: Path) -> None:
    """Write a consistent snapshot of the rows, and the files that they reference, to `file`."""
    if file.exists():
        raise ConflictError(f"{file} exists. Choose another name.")
    if not migrations.get_revision(context.engine):
        raise InvalidInputError("There is no installation here. Check `--data` and the settings.")
    for _ in range(MAX_BACKUP_ATTEMPTS):
        with TemporaryDirectory(dir=file.parent) as temp_directory:
            archive_path = Path(temp_directory, "backup.tar")
            archive_path.touch(mode=0o600)
            if _write_backup(context, _open_local_context(Path(temp_directory)), archive_path):
                archive_path.rename(file)
                return
    raise ConflictError("Files were deleted during every backup attempt. Retry under less load.")


def restore_backup(context: AppContext, file: Path) -> None:
    """Restore `file`, from this or an earlier release, into an empty installation."""
    if not file.is_file():
        raise InvalidInputError(f"{file} is not a file. Check the path of the backup.")
    migrations.upgrade_database(context.engine, context.storage)
    with DatabaseSession(context) as db:
        tables = [table for table in Base.metadata.sorted_tables if table.name != "keys"]
        if any(db.scalar(select(table).limit(1)) for table in tables):
            raise ConflictError("This installation holds data. Restore into an empty one.")
    with TemporaryDirectory(dir=context.settings.data) as temp_directory:
        extracted = _extract_backup(file, Path(temp_directory))
        with extracted.engine.connect() as source, context.engine.begin() as target:
            target.execute(Base.metadata.tables["keys"].delete())
            _copy_rows(source, target)
            for path in extracted.storage.list_files():
                context.storage.write(path, extracted.storage.root / path)
        extracted.engine.dispose()


def _open_local_context(directory: Path) -> AppContext:
    return AppContext(Settings(data=directory, database_url=None, storage_url=None))


def _write_backup(context: AppContext, copy: AppContext, archive_path: Path) -> bool:
    """Write the archive. Return False if files were deleted after their rows were copied."""
    _copy_database(context, copy)
    with DatabaseSession(copy) as db:
        # A dataset's prefix contains only the prefixes of other rows.
        prefixes = get_prefix_owners(db).keys() - set(db.scalars(select(Dataset.storage_prefix)))
    copy.engine.dispose()
    with create_archive(archive_path) as archive:
        archive.add(copy.settings.data / DATABASE_FILE, DATABASE_FILE)
        try:
            for prefix in prefixes:
                for path in context.storage.list_files(prefix):
                    add_member(archive, f"files/{path}", context.storage.read(path))
        except FileNotFoundError:
            return False
    with DatabaseSession(context) as db:
        return prefixes <= get_prefix_owners(db).keys()


def _copy_database(context: AppContext, copy: AppContext) -> None:
    if context.is_sqlite:
        with (
            closing(sqlite3.connect(context.settings.data / DATABASE_FILE)) as live,
            closing(sqlite3.connect(copy.settings.data / DATABASE_FILE)) as file,
        ):
            live.backup(file)
        return
    migrations.upgrade_database(copy.engine, copy.storage)
    if migrations.get_revision(copy.engine) != migrations.get_revision(context.engine):
        raise ConflictError("Another release created this database. Back it up with that release.")
    snapshot_engine = context.engine.execution_options(isolation_level="REPEATABLE READ")
    with snapshot_engine.connect() as source, copy.engine.begin() as target:
        _copy_rows(source, target)


def _extract_backup(file: Path, directory: Path) -> AppContext:
    """Verify and extract the backup, and migrate the extracted copy."""
    try:
        has_checksum = verify_archive(file)
        with tarfile.open(file) as archive:
            if DATABASE_FILE not in archive.getnames():
                raise CorruptBackupError(f"it has no {DATABASE_FILE}")
            archive.extractall(directory, filter="data")
        extracted = _open_local_context(directory)
        if not has_checksum:
            _verify_contents(extracted)
        migrations.upgrade_database(extracted.engine, extracted.storage)
        return extracted
    except CorruptBackupError as error:
        cause = str(error)
    except tarfile.TarError, DatabaseError, sqlite3.DatabaseError:
        cause = "its contents cannot be read"
    raise InvalidInputError(
        f"{file} is not a whole tellwhy backup: {cause}. Nothing was restored. Use another copy."
    )


def _verify_contents(extracted: AppContext) -> None:
    """Check the database and the table files of a backup that has no checksum."""
    import polars as pl

    with closing(sqlite3.connect(extracted.settings.data / DATABASE_FILE)) as connection:
        if connection.execute("PRAGMA integrity_check").fetchall() != [("ok",)]:
            raise CorruptBackupError("its database is corrupt")
    with DatabaseSession(extracted) as db:
        paths = set(db.scalars(select(TableFile.storage_prefix + "/" + TableFile.name)))
    paths |= {path for path in extracted.storage.list_files() if path.endswith(".parquet")}
    for path in paths:
        try:
            extracted.storage.scan_table(path).collect()
        except OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException:
            raise CorruptBackupError(f"files/{path} is missing or corrupt") from None


def _copy_rows(source: Connection, target: Connection) -> None:
    for table in Base.metadata.sorted_tables:
        # A self-referencing row is newer than its parent.
        rows = select(table).order_by(table.c.created_at) if "parent" in table.c else select(table)
        result = source.execute(rows.execution_options(yield_per=BATCH_ROWS))
        for batch in result.mappings().partitions():
            target.execute(table.insert(), [dict(row) for row in batch])
        if table.autoincrement_column is not None:
            _copy_sequence(table, source, target)


def _copy_sequence(table: Table, source: Connection, target: Connection) -> None:
    """Copy the last issued id of `table`, so that a deleted row's id is not reused."""
    column = table.autoincrement_column
    assert column is not None
    sequence = func.pg_get_serial_sequence(table.name, column.name)
    is_table = SQLITE_SEQUENCE.c.name == table.name
    if source.dialect.name == "sqlite":
        issued_id = source.scalar(select(SQLITE_SEQUENCE.c.seq).where(is_table))
    else:
        issued_id = source.scalar(select(func.pg_sequence_last_value(sequence)))
    if not (last_id := max(issued_id or 0, source.scalar(select(func.max(column))) or 0)):
        return
    if target.dialect.name == "sqlite":
        target.execute(SQLITE_SEQUENCE.delete().where(is_table))
        target.execute(SQLITE_SEQUENCE.insert().values(name=table.name, seq=last_id))
    else:
        target.execute(select(func.setval(sequence, last_id)))
