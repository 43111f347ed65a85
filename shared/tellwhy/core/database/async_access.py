"""Asynchronous database access for the routes that serve thousands of requests per second."""

import asyncio
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

from sqlalchemy import Select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import OperationalError

from tellwhy.core.context import AppContext
from tellwhy.core.database.session import DatabaseSession, get_postgresql_options

DriverRow = Sequence[Any]
PendingWrite = tuple[Callable[[DatabaseSession], Any], asyncio.Future[Any]]


class PreparedQuery:
    """An indexed SELECT with `bindparam`s, compiled once.

    Rows are tuples of unconverted driver values, so select only text, numbers and bytes.
    """

    def __init__(self, statement: Select[*tuple[Any, ...]]) -> None:
        self.statement = statement


@cache
def _compile_query(query: PreparedQuery, is_sqlite: bool) -> tuple[str, dict[str, Any]]:
    dialect = sqlite.dialect(paramstyle="named") if is_sqlite else postgresql.psycopg.dialect()
    compiled = query.statement.compile(dialect=dialect)
    return str(compiled), dict(compiled.params)


class AsyncDatabase:
    def __init__(self, context: AppContext) -> None:
        self._context = context
        self._pending_writes: list[PendingWrite] = []
        self._writer: asyncio.Task[None] | None = None
        self._postgresql: Any = None
        self._connect_lock = asyncio.Lock()

    @cached_property
    def _sqlite(self) -> Any:
        return self._context.engine.raw_connection()

    async def fetch_rows(self, query: PreparedQuery, **values: Any) -> Sequence[DriverRow]:
        """Run `query` on the event loop, since a thread switch costs more than the query."""
        sql, constants = _compile_query(query, self._context.is_sqlite)
        if self._context.is_sqlite:
            # A reader never waits in WAL mode.
            return self._sqlite.driver_connection.execute(sql, constants | values).fetchall()
        return await self._fetch_from_postgresql(sql, constants | values)

    async def fetch_first(self, query: PreparedQuery, **values: Any) -> DriverRow | None:
        return next(iter(await self.fetch_rows(query, **values)), None)

    async def _fetch_from_postgresql(self, sql: str, values: dict[str, Any]) -> Sequence[DriverRow]:
        import psycopg

        try:
            async with self._connect_lock:
                if self._postgresql is None or self._postgresql.closed:
                    settings = self._context.settings
                    self._postgresql = await psycopg.AsyncConnection.connect(
                        settings.sqlalchemy_url.replace("+psycopg", "", 1),
                        autocommit=True,
                        **get_postgresql_options(settings),
                    )
            return await (await self._postgresql.execute(sql, values)).fetchall()
        except psycopg.OperationalError as error:
            raise OperationalError(None, None, error) from None

    async def write[Result](self, change: Callable[[DatabaseSession], Result]) -> Result:
        """Run `change`, and return once it is durable. If it raises, only it is rolled back."""
        if not self._context.is_sqlite:
            return await asyncio.to_thread(self._write_single, change)
        future = asyncio.get_running_loop().create_future()
        self._pending_writes.append((change, future))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._drain_writes())
        return await future

    def _write_single[Result](self, change: Callable[[DatabaseSession], Result]) -> Result:
        with self._context.begin_transaction() as db:
            return change(db)

    async def _drain_writes(self) -> None:
        """Group commit: SQLite has one writer, so all pending writes share one fsync."""
        while self._pending_writes:
            batch, self._pending_writes = self._pending_writes, []
            try:
                outcomes = await asyncio.to_thread(self._write_batch, batch)
            except Exception as error:
                outcomes = [error] * len(batch)
            for (_, future), outcome in zip(batch, outcomes, strict=True):
                if future.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    future.set_exception(outcome)
                else:
                    future.set_result(outcome)

    def _write_batch(self, batch: list[PendingWrite]) -> list[Any]:
        outcomes: list[Any] = []
        with self._context.begin_transaction() as db:
            driver: Any = db.connection().connection.driver_connection
            driver.execute("BEGIN IMMEDIATE")
            for change, _ in batch:
                driver.execute("SAVEPOINT change")
                try:
                    outcome = change(db)
                    db.flush()
                except Exception as error:
                    if not (db.is_active and driver.in_transaction):
                        raise  # the transaction was rolled back, so every write must fail
                    driver.execute("ROLLBACK TO change")
                    outcome = error
                driver.execute("RELEASE change")
                db.expunge_all()
                outcomes.append(outcome)
        return outcomes
