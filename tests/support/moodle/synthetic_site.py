"""A seeded synthetic Moodle site, which loads into PostgreSQL or MariaDB and advances in time."""

from datetime import UTC, datetime
from itertools import chain

from tests.support.moodle import schema
from tests.support.moodle.bulk_load import create_loader
from tests.support.moodle.log import LogGenerator
from tests.support.moodle.rows import build_rows
from tests.support.moodle.simulation import HOUR, SiteOptions, simulate_site


class SyntheticSite:
    """The site in the database at `url`, whose account must be able to create tables.

    `current_time` is aware, and the site's time zone is UTC. `options` are those of `SiteOptions`.
    `simulation` holds the true courses, enrolments and coursework, for expected values.
    """

    def __init__(self, url, current_time, prefix="mdl_", **options):
        self.url, self.prefix, self.options = url, prefix, SiteOptions(**options)
        self.timestamp = int(current_time.timestamp())
        self.simulation = simulate_site(self.options, self.timestamp)
        self.log_generator = LogGenerator(self.simulation, self.options, self.timestamp)
        self.loader = create_loader(url)

    @property
    def current_time(self):
        return datetime.fromtimestamp(self.timestamp, UTC)

    def quote_table(self, table_name):
        return self.loader.quote_name(self.prefix + table_name)

    def create_tables(self, is_unlogged=False):
        """Create and fill the tables. PostgreSQL empties unlogged tables after a crash."""
        self.loader.execute_statements(
            schema.build_create_statement(name, self.quote_table(name), is_unlogged)
            for name in schema.TABLES
        )
        self._insert_rows(build_rows(self.simulation, self.timestamp), 0, self.timestamp)
        self.loader.execute_statements(
            statement
            for name in schema.TABLES
            for statement in schema.build_index_statements(
                name, self.quote_table(name), self.prefix
            )
        )
        return self

    def append_hour(self):
        """Add the next hour's log rows, submissions, marks, extensions and suspensions."""
        self.move_to_timestamp(self.timestamp + HOUR)

    def move_to_timestamp(self, timestamp):
        """Write the rows that differ at `timestamp`, which may be earlier or later."""
        old_tables = build_rows(self.simulation, self.timestamp)
        statements, changed_tables = [], {}
        if timestamp < self.timestamp:
            log_table = self.quote_table(schema.LOG_TABLE)
            statements.append(f"DELETE FROM {log_table} WHERE timecreated > {timestamp}")
        for name, rows in build_rows(self.simulation, timestamp).items():
            anti_join = {"on": rows.columns, "how": "anti", "nulls_equal": True}
            changed_tables[name] = rows.join(old_tables[name], **anti_join).sort("id")
            if stale_ids := ",".join(map(str, old_tables[name].join(rows, **anti_join)["id"])):
                statements.append(f"DELETE FROM {self.quote_table(name)} WHERE id IN ({stale_ids})")
        self.loader.execute_statements(statements)
        self._insert_rows(changed_tables, self.timestamp, timestamp)
        self.timestamp = timestamp

    def get_last_log_id(self):
        log_table = self.quote_table(schema.LOG_TABLE)
        return self.loader.query_integer(f"SELECT coalesce(max(id), 0) FROM {log_table}")

    def _insert_rows(self, tables, after_timestamp, until_timestamp):
        log_batches = self.log_generator.generate_batches(
            after_timestamp, until_timestamp, self.get_last_log_id() + 1
        )
        named_frames = chain(tables.items(), ((schema.LOG_TABLE, rows) for rows in log_batches))
        self.loader.insert_frames(
            (self.quote_table(name), rows) for name, rows in named_frames if rows.height
        )
