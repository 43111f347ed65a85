"""The dialect of MariaDB and MySQL."""

from collections.abc import Sequence
from typing import Any

import polars as pl
import pymysql

from tellwhy.integrations.connectors.moodle import database
from tellwhy.integrations.connectors.moodle.database import AccessError, Database, Schema
from tellwhy.integrations.connectors.source import SourceError

_MAX_PAGE_ROW_BYTES = 360  # an event name of 255 bytes, and five integers
_MYSQL_URL_OPTIONS = ("ssl_ca", "ssl_cert", "ssl_key", "unix_socket")
# The server's error codes for a denied table or column, and for an unknown one.
_MYSQL_ACCESS_ERRORS: dict[int, AccessError] = {
    1142: "denied",
    1143: "denied",
    1146: "missing",
    1054: "missing",
}


class MySqlDatabase(Database):
    identifier_quote = "`"
    driver_error = pymysql.Error

    def connect(self) -> Any:
        address = self.address
        if address.options.keys() - _MYSQL_URL_OPTIONS:
            raise SourceError(f"A mysql:// `url` takes only {', '.join(_MYSQL_URL_OPTIONS)}.")
        options: dict[str, Any] = dict(address.options)
        if "ssl_ca" in options:
            options |= {"ssl_verify_cert": True, "ssl_verify_identity": True}
        # The read timeout first bounds the wait for the server's greeting.
        self._connection = connection = pymysql.connect(
            host=address.host,
            port=address.port or 3306,
            user=address.user,
            password=address.password.encode(),
            database=address.database,
            charset="utf8mb4",
            connect_timeout=database.CONNECT_TIMEOUT_SECONDS,
            read_timeout=database.CONNECT_TIMEOUT_SECONDS,
            **options,
        )
        connection._read_timeout = (
            database.STATEMENT_TIMEOUT_SECONDS + database.CONNECT_TIMEOUT_SECONDS
        )
        [(version, packet_bytes)] = self.fetch_rows("SELECT VERSION(), @@max_allowed_packet")
        self.page_rows = min(database.MAX_PAGE_ROWS, packet_bytes // _MAX_PAGE_ROW_BYTES)
        if "mariadb" in version.lower():
            timeout = f"max_statement_time = {database.STATEMENT_TIMEOUT_SECONDS}"
        else:
            timeout = f"max_execution_time = {int(database.STATEMENT_TIMEOUT_SECONDS * 1000)}"
        self.fetch_rows(f"SET SESSION {timeout}, group_concat_max_len = {int(packet_bytes)}")
        self.fetch_rows("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        self.fetch_rows("START TRANSACTION WITH CONSISTENT SNAPSHOT")
        return connection

    def fetch_rows(self, sql: str) -> Sequence[tuple[Any, ...]]:
        with self.translate_errors(), self._connection.cursor() as cursor:
            cursor.execute(self._expand_tables(sql))
            return cursor.fetchall()

    def read_frame(self, sql: str, schema: Schema) -> pl.DataFrame:
        return pl.DataFrame(list(self.fetch_rows(sql)), schema, orient="row")

    def find_access_error(self, sql: str) -> AccessError | None:
        with self.translate_errors(), self._connection.cursor() as cursor:
            try:
                cursor.execute(self._expand_tables(sql))
            except pymysql.Error as error:
                if error.args[0] not in _MYSQL_ACCESS_ERRORS:
                    raise
                return _MYSQL_ACCESS_ERRORS[error.args[0]]
        return None

    def build_row_hash(self, expressions: Sequence[str]) -> str:
        return f"CRC32({self._join_values(expressions)})"

    def _build_csv_aggregate(self, expressions: Sequence[str], has_nulls: bool) -> str:
        line = f"CAST(CONCAT({self._join_values(expressions, has_nulls)}, '\n') AS BINARY)"
        return f"GROUP_CONCAT({line} SEPARATOR '')"

    def _join_values(self, expressions: Sequence[str], has_nulls: bool = True) -> str:
        # `CONCAT_WS` skips nulls, which would make (1, NULL) equal to (NULL, 1).
        values = (f"COALESCE({value}, '')" if has_nulls else value for value in expressions)
        return f"CONCAT_WS(',', {', '.join(values)})"
