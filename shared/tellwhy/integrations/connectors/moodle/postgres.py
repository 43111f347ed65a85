"""The PostgreSQL dialect."""

from collections.abc import Sequence
from typing import Any

import polars as pl
import psycopg

from tellwhy.integrations.connectors.moodle import database
from tellwhy.integrations.connectors.moodle.database import AccessError, Database, Schema, parse_csv
from tellwhy.integrations.connectors.source import SourceError

_MIN_POSTGRES_VERSION = 14  # for `hash_record`


class PostgresDatabase(Database):
    identifier_quote = '"'
    driver_error = psycopg.Error

    def connect(self) -> Any:
        address = self.address
        # Moodle creates its tables with unquoted names, which PostgreSQL converts to lowercase.
        self.table_prefix = self.table_prefix.lower()
        parameters: dict[str, Any] = {
            "host": address.host,
            "port": address.port,
            "user": address.user,
            "password": address.password,
            "dbname": address.database,
            "connect_timeout": database.CONNECT_TIMEOUT_SECONDS,
            "keepalives_idle": 60,
            "application_name": "tellwhy",
            **address.options,
            "client_encoding": "UTF8",
        }
        conninfo = psycopg.conninfo.make_conninfo(**parameters)
        self._connection = connection = psycopg.connect(conninfo, prepare_threshold=None)
        if connection.info.server_version < _MIN_POSTGRES_VERSION * 10_000:
            connection.close()
            raise SourceError(f"The connector needs PostgreSQL {_MIN_POSTGRES_VERSION} or later.")
        connection.read_only = True
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        # Local settings also work behind a transaction pooler.
        timeout_milliseconds = int(database.STATEMENT_TIMEOUT_SECONDS * 1000)
        connection.execute(f"SET LOCAL statement_timeout = {timeout_milliseconds}".encode())
        connection.execute("SET LOCAL jit = off")
        return connection

    def fetch_rows(self, sql: str) -> Sequence[tuple[Any, ...]]:
        with self.translate_errors():
            statement = self._expand_tables(sql).encode()
            return self._connection.execute(statement, binary=True).fetchall()

    def read_frame(self, sql: str, schema: Schema) -> pl.DataFrame:
        statement = f"COPY ({self._expand_tables(sql)}) TO STDOUT (FORMAT csv)".encode()
        content = bytearray()
        with self.translate_errors(), self._connection.cursor().copy(statement) as copy:
            for line in copy:
                content += line
        return parse_csv(bytes(content), schema)

    def find_access_error(self, sql: str) -> AccessError | None:
        with self.translate_errors():
            try:
                with self._connection.transaction():  # a savepoint
                    self._connection.execute(self._expand_tables(sql).encode())
            except psycopg.errors.InsufficientPrivilege:
                return "denied"
            except psycopg.errors.UndefinedTable, psycopg.errors.UndefinedColumn:
                return "missing"
        return None

    def build_row_hash(self, expressions: Sequence[str]) -> str:
        # `hash_record` is linear in its fields, so its sum would miss values swapped between rows.
        return f"hashint4(hash_record(ROW({', '.join(expressions)})))"

    def _build_csv_aggregate(self, expressions: Sequence[str], has_nulls: bool) -> str:
        # `concat_ws` is faster than `concat`, but would skip the field of a null.
        if has_nulls:
            line = f"concat({", ',', ".join(expressions)})"
        else:
            line = f"concat_ws(',', {', '.join(expressions)})"
        return f"textsend(string_agg({line}, chr(10)) || chr(10))"
