"""One read-only snapshot of a PostgreSQL, MariaDB or MySQL database."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, Literal
from urllib.parse import parse_qsl, unquote, urlsplit

import polars as pl

from tellwhy.integrations.connectors.source import SourceError

CONNECT_TIMEOUT_SECONDS = 10
STATEMENT_TIMEOUT_SECONDS = 300
MAX_PAGE_ROWS = 250_000

Schema = Mapping[str, type[pl.DataType]]
AccessError = Literal["denied", "missing"]

_TABLE_PREFIX = re.compile(r"[A-Za-z0-9_]{0,40}")
_TABLE_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_POSTGRES_PATH = "tellwhy.integrations.connectors.moodle.postgres:PostgresDatabase"
_MYSQL_PATH = "tellwhy.integrations.connectors.moodle.mysql:MySqlDatabase"
_DIALECT_PATHS = {
    "postgresql": _POSTGRES_PATH,
    "postgres": _POSTGRES_PATH,
    "mysql": _MYSQL_PATH,
    "mariadb": _MYSQL_PATH,
}


@dataclass(frozen=True)
class DatabaseAddress:
    scheme: str
    host: str | None
    port: int | None
    user: str | None
    database: str
    password: str = field(repr=False)
    options: dict[str, str] = field(repr=False)


def parse_url(url: str) -> DatabaseAddress:
    """Parse `url` here, since a driver's parse error can quote the password."""
    error = SourceError(
        "`url` must be postgresql://USER:PASSWORD@HOST:PORT/DATABASE, or the same with mysql://."
        " Percent-encode special characters in the password."
    )
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise error from None
    database = parts.path.removeprefix("/")
    has_split_password = "@" in parts.path + parts.query + parts.fragment
    if parts.scheme not in _DIALECT_PATHS or not database or has_split_password:
        raise error
    options = dict(parse_qsl(parts.query))
    return DatabaseAddress(
        scheme=parts.scheme,
        host=parts.hostname and unquote(parts.hostname),
        port=port,
        user=parts.username and unquote(parts.username),
        database=unquote(database),
        password=options.pop("password", unquote(parts.password or "")),
        options=options,
    )


def format_ids(ids: Iterable[int | str]) -> str:
    """Return `ids` as the list of an SQL `IN`. Integers are the only values put into SQL."""
    return ", ".join(str(int(value)) for value in ids) or "NULL"


def parse_csv(content: bytes, schema: Schema) -> pl.DataFrame:
    if not content:
        return pl.DataFrame(schema=schema)
    return pl.read_csv(content, has_header=False, schema=schema)


class Database(ABC):
    """In SQL, `{name}` stands for Moodle's table of that name."""

    identifier_quote: str
    driver_error: type[Exception]

    def __init__(self, address: DatabaseAddress, table_prefix: str) -> None:
        self.address, self.table_prefix = address, table_prefix
        self.page_rows = MAX_PAGE_ROWS

    @abstractmethod
    def connect(self) -> Any:
        """Start the transaction, and return the driver's connection."""

    @abstractmethod
    def fetch_rows(self, sql: str) -> Sequence[tuple[Any, ...]]: ...

    @abstractmethod
    def read_frame(self, sql: str, schema: Schema) -> pl.DataFrame:
        """Return the result of `sql`, whose columns are in the order of `schema`."""

    @abstractmethod
    def find_access_error(self, sql: str) -> AccessError | None:
        """Run `sql`, and return why it may not read one of its tables or columns."""

    @abstractmethod
    def build_row_hash(self, expressions: Sequence[str]) -> str:
        """Return SQL for a 32-bit hash of `expressions`."""

    @abstractmethod
    def _build_csv_aggregate(self, expressions: Sequence[str], has_nulls: bool) -> str:
        """Return SQL for an aggregate that joins its rows into the bytes of an unquoted CSV."""

    def read_packed(
        self, expressions: Sequence[str], from_sql: str, schema: Schema, has_nulls: bool = True
    ) -> pl.DataFrame | None:
        """Read values that hold no comma or newline. `from_sql` may end in a `GROUP BY`.

        The server joins each group into one value. Both drivers, and psycopg's COPY too, otherwise
        run Python code for each row. Return None if the server truncated a group, which it does
        to none of at most `page_rows` rows.
        """
        aggregate = self._build_csv_aggregate(expressions, has_nulls)
        groups = self.fetch_rows(f"SELECT COUNT(*), {aggregate} {from_sql}")
        content = b"".join(lines for _, lines in groups if lines)
        # Each line ends in a newline, so truncation always loses one.
        if content.count(b"\n") != sum(row_count for row_count, _ in groups):
            return None
        return parse_csv(content, schema)

    def read_page(self, expressions: Sequence[str], from_sql: str, schema: Schema) -> pl.DataFrame:
        """Read at most `page_rows` rows of the log, in columns without nulls."""
        rows = self.read_packed(expressions, f"FROM {from_sql}", schema, has_nulls=False)
        if rows is None:
            raise SourceError("Moodle's database truncated a log page. Raise max_allowed_packet.")
        return rows

    def _expand_tables(self, sql: str) -> str:
        quote = self.identifier_quote
        return _TABLE_PLACEHOLDER.sub(rf"{quote}{self.table_prefix}\g<1>{quote}", sql)

    @contextmanager
    def translate_errors(self, action: str = "read") -> Iterator[None]:
        try:
            yield
        except (self.driver_error, OSError) as error:
            detail = str(error.args[-1] if error.args else "").strip().partition("\n")[0]
            if self.address.password:
                detail = detail.replace(self.address.password, "***")
            raise SourceError(
                f"Cannot {action} Moodle's database: {detail or 'the connection was closed'}"
            ) from None


@contextmanager
def open_database(url: str, table_prefix: str) -> Iterator[Database]:
    if not _TABLE_PREFIX.fullmatch(table_prefix):
        raise SourceError("`table_prefix` must be at most 40 ASCII letters, digits or underscores.")
    address = parse_url(url)
    database: Database = resolve_name(_DIALECT_PATHS[address.scheme])(address, table_prefix)
    with database.translate_errors("connect to"):
        connection = database.connect()
    with closing(connection):
        yield database
