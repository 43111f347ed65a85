"""The engine and the session, which behave the same on SQLite and PostgreSQL."""

import sqlite3
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import orjson
from sqlalchemy import Engine, create_engine, event, make_url
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session

from tellwhy.core.database.base import Base, get_storage_prefix_columns
from tellwhy.core.errors import ConflictError
from tellwhy.core.settings import Settings
from tellwhy.core.storage import Storage

if TYPE_CHECKING:
    from tellwhy.core.context import AppContext


class DatabaseSession(Session):
    """A session with post-commit callbacks, and the process's settings and file storage."""

    def __init__(self, context: AppContext) -> None:
        super().__init__(context.engine, expire_on_commit=False)
        self.context = context
        self.settings: Settings = context.settings
        self.storage: Storage = context.storage
        self._after_commit: list[Callable[[], object]] = []

    def run_after_commit(self, action: Callable[[], object]) -> None:
        """Defer an `action` that cannot be rolled back, such as a message or a file deletion."""
        self._after_commit.append(action)

    def commit(self) -> None:
        super().commit()
        actions, self._after_commit = self._after_commit, []
        for action in actions:
            action()

    def rollback(self) -> None:
        self._after_commit.clear()
        super().rollback()

    def build_insert(self, table: Any) -> sqlite.Insert | postgresql.Insert:
        """Return the dialect's INSERT, which supports ON CONFLICT."""
        return (sqlite if self.context.is_sqlite else postgresql).insert(table)

    def create_named[Row: Base](self, orm_class: type[Row], name: str, **values: Any) -> Row:
        """Insert a row with a user-supplied `name`, or raise `ConflictError` if it exists."""
        insert = self.build_insert(orm_class).values(name=name, **values)
        row = self.scalar(insert.on_conflict_do_nothing().returning(orm_class))
        if row is None:
            noun = orm_class.__name__.lower()
            raise ConflictError(f"A {noun} named {name!r} exists. Delete it, or use another name.")
        return row

    def delete_with_files(self, row: Any) -> None:
        """Delete a row, and after the commit the files under its storage prefix."""
        self.delete(row)
        for column in get_storage_prefix_columns(row.__table__):
            if prefix := getattr(row, row.__mapper__.get_property_by_column(column).key):
                self.run_after_commit(partial(self.storage.delete, prefix))


# An unreachable server is detected within a minute; a slow query is left to finish.
POSTGRESQL_TIMEOUTS: dict[str, Any] = {
    "connect_timeout": 10,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 60_000,
}
_JSON_OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS


def get_postgresql_options(settings: Settings) -> dict[str, Any]:
    """Return the default libpq parameters that `database_url` does not set."""
    configured = make_url(settings.sqlalchemy_url).query
    return {name: value for name, value in POSTGRESQL_TIMEOUTS.items() if name not in configured}


def create_database_engine(settings: Settings) -> Engine:
    is_sqlite = settings.database_url is None
    engine = create_engine(
        settings.sqlalchemy_url,
        # Reads take no lock and the first write locks at once, which matches READ COMMITTED.
        connect_args={"isolation_level": "IMMEDIATE", "timeout": 60}
        if is_sqlite
        else get_postgresql_options(settings),
        json_serializer=lambda value: orjson.dumps(value, option=_JSON_OPTIONS).decode(),
        json_deserializer=orjson.loads,
        hide_parameters=True,
        pool_pre_ping=not is_sqlite,
        pool_size=10,
        max_overflow=-1 if is_sqlite else 40,
    )
    if is_sqlite:
        event.listen(engine, "connect", _configure_sqlite)
    return engine


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    # secure_delete keeps an erased student out of the file's free pages.
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")
