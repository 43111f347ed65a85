"""Runs statements and bulk loads on PostgreSQL or MariaDB, as the owner of the database."""

import io
import os
import subprocess
from urllib.parse import unquote, urlsplit

import polars as pl
import psycopg

from tests.support.processes import find_program


def encode_rows(rows):
    """Return `rows` in the tab-separated format that both `COPY` and `LOAD DATA` default to."""
    buffer = io.BytesIO()
    rows.with_columns(pl.col(pl.String).str.replace_all("\\", "\\\\", literal=True)).write_csv(
        buffer,
        include_header=False,
        float_precision=5,
        separator="\t",
        null_value="\\N",
        quote_style="never",
    )
    return buffer.getvalue()


class PostgresLoader:
    def __init__(self, url):
        self.url = url

    def quote_name(self, name):
        return f'"{name}"'

    def execute_statements(self, statements):
        with psycopg.connect(self.url, autocommit=True) as connection:
            for statement in statements:
                connection.execute(statement)

    def query_integer(self, query):
        with psycopg.connect(self.url) as connection:
            return int(connection.execute(query).fetchone()[0])

    def insert_frames(self, named_frames):
        with psycopg.connect(self.url) as connection:
            for table, rows in named_frames:
                statement = f"COPY {table} ({', '.join(rows.columns)}) FROM STDIN"
                with connection.cursor().copy(statement) as copy:
                    copy.write(encode_rows(rows))


class MariadbLoader:
    def __init__(self, url):
        self.url = urlsplit(url)

    def quote_name(self, name):
        return f"`{name}`"

    def run_client(self, script, input_bytes=b""):
        url = self.url
        command = [find_program("mariadb"), "--no-defaults", "--local-infile", "--skip-ssl", "-NB"]
        command += ["--protocol=tcp", f"-h{url.hostname}", f"-P{url.port}", f"-u{url.username}"]
        result = subprocess.run(
            [*command, url.path.lstrip("/"), *(["-e", script] if script else [])],
            input=input_bytes,
            env=os.environ | {"MYSQL_PWD": unquote(url.password or "")},
            capture_output=True,
        )
        assert result.returncode == 0, result.stderr.decode()[-1000:]
        return result.stdout

    def execute_statements(self, statements):
        self.run_client("", ";\n".join(statements).encode())

    def query_integer(self, query):
        return int(self.run_client(query))

    def insert_frames(self, named_frames):
        for table, rows in named_frames:
            statement = f"LOAD DATA LOCAL INFILE '/dev/stdin' INTO TABLE {table}"
            # LOAD DATA LOCAL reports invalid rows only as warnings.
            warnings = self.run_client(
                f"{statement} ({', '.join(rows.columns)}); SHOW WARNINGS", encode_rows(rows)
            )
            assert not warnings, warnings.decode()


def create_loader(url):
    return PostgresLoader(url) if url.startswith("postgres") else MariadbLoader(url)
