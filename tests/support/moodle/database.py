"""A new Moodle database on a test server, with the read-only account of docs/moodle.md."""

import gzip
import re
import secrets
from contextlib import closing
from pathlib import Path
from urllib.parse import quote, urlsplit

import psycopg
import pymysql
from pymysql.constants import CLIENT

from tellwhy.integrations.connectors.source import SourceSettings, open_source

MANUAL_PATH = Path(__file__).parents[3] / "docs" / "moodle.md"
PASSWORD = "s3cret/p@ss"


def connect_database(url):
    """Return a driver's connection in autocommit mode."""
    parts = urlsplit(url)
    if parts.scheme == "postgresql":
        return psycopg.connect(url, autocommit=True)
    return pymysql.connect(
        host=parts.hostname,
        port=parts.port,
        user=parts.username,
        password=parts.password,
        database=parts.path[1:],
        autocommit=True,
        ssl_disabled=True,
        client_flag=CLIENT.MULTI_STATEMENTS,
    )


class MoodleDatabase:
    """`url` is the read-only account's. In SQL, `{name}` stands for the table with its prefix."""

    def __init__(self, server_url, prefix="mdl_"):
        self.prefix, self.account = prefix, f"moodle_{secrets.token_hex(4)}"
        with closing(connect_database(server_url)) as connection:
            connection.cursor().execute(f"CREATE DATABASE {self.account}")
        admin = urlsplit(server_url)._replace(path=f"/{self.account}")
        self.is_postgres, self.admin_url = admin.scheme == "postgresql", admin.geturl()
        credentials = f"{self.account}:{quote(PASSWORD, safe='')}"
        self.url = admin._replace(netloc=f"{credentials}@{admin.hostname}:{admin.port}").geturl()
        self.connection = connect_database(self.admin_url)

    def close(self):
        self.connection.close()

    def expand_tables(self, sql):
        quote_mark = '"' if self.is_postgres else "`"
        return re.sub(r"\{(\w+)\}", rf"{quote_mark}{self.prefix}\1{quote_mark}", sql)

    def execute(self, sql, parameters=None):
        """Run `sql` as the owner, and return its rows."""
        with self.connection.cursor() as cursor:
            cursor.execute(self.expand_tables(sql), parameters)
            return list(cursor.fetchall()) if cursor.description else []

    def create_account(self):
        """Run the manual's statements, with this database's account, password and prefix."""
        blocks = re.findall(r"```sql\n(.*?)```", MANUAL_PATH.read_text(), re.DOTALL)
        create_role, create_user, grants = blocks
        script = (create_role if self.is_postgres else create_user) + grants
        script = script.replace("tellwhy", self.account).replace("'PASSWORD'", f"'{PASSWORD}'")
        self.execute(re.sub(r"mdl_(\w+)", r"{\1}", script))
        return self

    def open_source(self, **settings):
        defaults = {"kind": "moodle", "url": self.url, "table_prefix": self.prefix}
        return open_source(SourceSettings(**defaults | settings))

    def load_dump(self, path):
        """Load the tables, primary keys and rows of a gzipped `pg_dump` of Moodle."""
        dump = gzip.decompress(path.read_bytes()).decode()
        for table, columns in re.findall(r"CREATE TABLE public.mdl_(\w+) \((.*?)\n\);", dump, re.S):
            if not self.is_postgres:
                columns = re.sub(r"^    \"?(\w+)\"?", r"`\1`", columns, flags=re.M)
                columns = re.sub(r"::[a-z ]+?(?= NOT|,|$)", "", columns, flags=re.M)
            self.execute(f"CREATE TABLE {{{table}}} ({columns}, PRIMARY KEY (id))")
        pattern = r"^COPY public.mdl_(\w+) [^\n]*\n(.*?)^\\\.$"
        for table, content in re.findall(pattern, dump, re.S | re.M):
            with self.connection.cursor() as cursor:
                if self.is_postgres:
                    with cursor.copy(self.expand_tables(f"COPY {{{table}}} FROM STDIN")) as copy:
                        copy.write(content)
                elif content:
                    # COPY's backslash escapes are also those of a MariaDB string.
                    values = content[:-1].replace("'", "''").replace("\t", "','")
                    values = f"('{values.replace('\n', "'),('")}')".replace(r"'\N'", "NULL")
                    cursor.execute(self.expand_tables(f"INSERT INTO {{{table}}} VALUES ") + values)
        return self


def ignore_progress(fraction):
    assert 0 <= fraction <= 1
