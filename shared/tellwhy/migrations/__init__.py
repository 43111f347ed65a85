"""Migrates the database and the stored files to this release's formats."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.util import CommandError
from sqlalchemy import Connection, Engine
from sqlalchemy.exc import OperationalError

from tellwhy.core.errors import ConflictError, UnavailableError
from tellwhy.core.storage import Storage


def build_alembic_config(connection: Connection, storage: Storage | None = None) -> Config:
    config = Config(attributes={"connection": connection, "storage": storage})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def _open_connection(engine: Engine) -> Connection:
    """Return a connection. This is the first one at start-up, so report a wrong URL here."""
    try:
        return engine.connect()
    except OperationalError as error:
        cause = str(error.orig).splitlines()[0]
        raise UnavailableError(
            f"The database cannot be opened ({cause}). Check that it is running, and check "
            "TELLWHY_DATABASE_URL and `--data`."
        ) from None


def get_revision(engine: Engine) -> str | None:
    with _open_connection(engine) as connection:
        return MigrationContext.configure(connection).get_current_revision()


def upgrade_database(engine: Engine, storage: Storage) -> None:
    """Run the pending migrations in one transaction, one process at a time.

    A migration may add files to `storage`. It never changes or deletes one, so that a rollback
    leaves data that the previous release opens.
    """
    with _open_connection(engine) as connection:
        if engine.dialect.name == "sqlite":
            # SQLite alters a table by recreating it, which must not cascade to child rows.
            connection.detach()
            connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.exec_driver_sql("SELECT pg_advisory_xact_lock(1)")
        try:
            command.upgrade(build_alembic_config(connection, storage), "head")
        except CommandError:
            raise ConflictError("A later release wrote this data. Upgrade tellwhy.") from None
        connection.commit()
