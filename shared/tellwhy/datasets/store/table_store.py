"""Reads and writes stored rows, in files and in the inbox, without resolving identifiers."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, lru_cache
from io import BytesIO

import polars as pl
from sqlalchemy import ColumnElement, select

from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.storage import Storage, generate_id
from tellwhy.datasets.orm import InboxEvent, Receipt, TableFile
from tellwhy.datasets.store import manifest
from tellwhy.datasets.store.identity_resolution import IDENTITY_TABLES, IdentityIndex
from tellwhy.datasets.store.manifest import DatasetVersion, Partition
from tellwhy.datasets.tables import TABLES, TEXT, TableSchema

# The identifiers in a course's imported events; `has_work` marks logs with submission events.
# It saves a scan of the events when linking students and listing submissions.
LOGGED_SCHEMA = TableSchema(
    {"course": TEXT, "student": TEXT},
    {"name": TEXT, "events": pl.Int64(), "has_work": pl.Boolean(), "role": TEXT},
    key=("course", "student"),
)
STAFF, STUDENT = "staff", "student"
IS_STAFF = pl.col("role").eq_missing(STAFF)
# The columns that were derived from a course's `starts_on` or `timezone`.
_DERIVED_SCHEMA = TableSchema({"course": TEXT, "column": TEXT}, {}, key=("course", "column"))
# Logged identifiers that could have been an erased student's. Only an alias can match them.
_AMBIGUOUS_SCHEMA = TableSchema({"student": TEXT}, {}, key=("student",))
# The latest synced events of all courses, so that a sync writes one file and not one per course.
# They are read as part of `events`, and are not yet counted in `logged`.
RECENT_EVENTS: Partition = ("recent_events", "")
STORED_TABLES = TABLES | {
    "recent_events": TABLES["events"],
    "logged": LOGGED_SCHEMA,
    "derived": _DERIVED_SCHEMA,
    "ambiguous": _AMBIGUOUS_SCHEMA,
}
PARTITIONED_TABLES = ("enrolments", "events", "submissions", "extensions", "groups", "logged")
_EVENT_COLUMNS = TABLES["events"].schema | {"_position": pl.Int64(), "_key": TEXT}
_ROW_GROUP_SIZE = 2**17


def concat_frames(frames: Iterable[pl.LazyFrame], table: str) -> pl.LazyFrame:
    """Concatenate `frames` of `table`, which may differ in extra columns and in text dtype."""
    frames = (frame.cast({pl.Categorical: pl.String}) for frame in frames)
    return pl.concat([STORED_TABLES[table].create_empty().lazy(), *frames], how="diagonal_relaxed")


def merge_logged_rows(*logged: pl.LazyFrame) -> pl.DataFrame:
    """Aggregate `logged` rows to one per course and identifier."""
    totals = pl.col("name").last(ignore_nulls=True), pl.sum("events"), pl.any("has_work")
    role = pl.max("role")  # `student` sorts after `staff`, so it takes precedence
    key = LOGGED_SCHEMA.key
    return concat_frames(logged, "logged").group_by(key).agg(*totals, role).sort(key).collect()


@dataclass
class TableStore:
    """The imported tables. A staged import overrides partitions of `files` in `changed`."""

    storage: Storage
    files: dict[Partition, list[TableFile]]
    changed: dict[Partition, pl.DataFrame] = field(default_factory=dict)
    version: int = 0

    @classmethod
    def from_version(
        cls, db: DatabaseSession, pin: DatasetVersion, courses: Collection[str] | None
    ) -> TableStore:
        files = defaultdict(list)
        for file in manifest.list_table_files(db, pin, courses):
            files[file.table_name, file.course].append(file)
        return cls(db.storage, dict(files), version=pin.version)

    def list_courses(self, table: str) -> list[str]:
        courses = {course for name, course in (*self.files, *self.changed) if name == table}
        return sorted(courses.union(self.recent_events if table == "events" else ()))

    @cached_property
    def recent_events(self) -> dict[str, pl.DataFrame]:
        """The rows of `RECENT_EVENTS`, by course."""
        if RECENT_EVENTS in self.changed:
            return _partition_by_course(self.changed[RECENT_EVENTS])
        paths = tuple(file.path for file in self.files.get(RECENT_EVENTS, []))
        return _load_recent_events(self.storage, self.version, paths) if paths else {}

    def scan_recent_events(self, courses: Iterable[str]) -> list[pl.LazyFrame]:
        return [self.recent_events[c].lazy() for c in courses if c in self.recent_events]

    def stage_recent_events(self, rows: pl.DataFrame) -> None:
        """Replace all of `RECENT_EVENTS` with `rows`."""
        self.changed[RECENT_EVENTS] = rows
        vars(self).pop("recent_events", None)

    def drop_recent_events(self, courses: Collection[str]) -> None:
        if not self.recent_events.keys().isdisjoint(courses):
            rows = self.read("recent_events")
            self.stage_recent_events(rows.filter(~pl.col("course").is_in(list(courses))))

    def scan(self, table: str, courses: Collection[str] | None = None) -> pl.LazyFrame:
        if table in PARTITIONED_TABLES:
            selected = self.list_courses(table) if courses is None else sorted(set(courses))
            frames = (frame for course in selected for frame in self._scan_partition(table, course))
            return concat_frames(frames, table)
        rows = concat_frames(self._scan_partition(table, ""), table)
        if courses is None or "course" not in STORED_TABLES[table].key:
            return rows
        return rows.filter(pl.col("course").is_in(list(courses)))

    def read(self, table: str, courses: Collection[str] | None = None) -> pl.DataFrame:
        return self.scan(table, courses).collect()

    def stage_partitions(self, table: str, rows: pl.DataFrame) -> None:
        """Replace the partition of each course that has `rows`."""
        for course, course_rows in _partition_by_course(rows).items():
            self.changed[table, course] = course_rows

    def load_identities(self, version: int) -> IdentityIndex:
        partitions = [(table, "") for table in IDENTITY_TABLES]
        if self.changed.keys() & partitions:
            return IdentityIndex(*map(self.scan, IDENTITY_TABLES))
        paths = (tuple(file.path for file in self.files.get(part, [])) for part in partitions)
        return _load_identity_index(self.storage, version, *paths)

    def _scan_partition(self, table: str, course: str) -> list[pl.LazyFrame]:
        if (table, course) in self.changed:
            return [self.changed[table, course].lazy()]
        frames = [self.storage.scan_table(f.path) for f in self.files.get((table, course), [])]
        return frames + self.scan_recent_events([course]) if table == "events" else frames


def _partition_by_course(rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    return {str(key[0]): part for key, part in rows.partition_by("course", as_dict=True).items()}


@lru_cache(maxsize=2)
def _load_recent_events(
    storage: Storage, version: int, paths: tuple[str, ...]
) -> dict[str, pl.DataFrame]:
    """Read the files. `version` is in the cache key because an erasure keeps the `paths`."""
    return _partition_by_course(concat_frames(map(storage.scan_table, paths), "events").collect())


@lru_cache(maxsize=4)
def _load_identity_index(storage: Storage, version: int, *paths: tuple[str, ...]) -> IdentityIndex:
    """Build the index. `version` is in the cache key because an erasure keeps the `paths`."""
    tables = zip(IDENTITY_TABLES, paths, strict=True)
    return IdentityIndex(
        *(concat_frames(map(storage.scan_table, files), table) for table, files in tables)
    )


@dataclass
class LiveEventStore:
    """The live events up to a position, by the `course` value that they were sent with."""

    events: dict[str, list[pl.LazyFrame]] = field(default_factory=dict)
    received_at: dict[str, datetime] = field(default_factory=dict)

    @classmethod
    def from_version(
        cls, db: DatabaseSession, pin: DatasetVersion, courses: Collection[str] | None
    ) -> LiveEventStore:
        live = cls()
        if not pin.position:
            return live
        condition = (InboxEvent.dataset == pin.dataset) & (InboxEvent.position <= pin.position)
        stored = select(TableFile).where(manifest.is_live_file(pin.dataset))
        if courses is not None:
            condition &= InboxEvent.course.in_(courses)
            stored = stored.where(TableFile.course.in_(courses))
        # Read the inbox first: a row that is compacted meanwhile is then read twice, not missed.
        inbox = read_inbox(db, condition)
        files = db.scalars(stored.order_by(TableFile.position)).all()
        voids = select(Receipt.voids).where(
            Receipt.dataset == pin.dataset,
            Receipt.voids.is_not(None),
            Receipt.position <= pin.position,
        )
        is_visible = pl.col("_position") <= pin.position
        if voided := db.scalars(voids).all():
            is_visible &= ~pl.col("_key").is_in(voided)
        for file in files:
            events = db.storage.scan_table(file.path).filter(is_visible)
            live._add_events(file.course, events, file.created_at)
        compacted = max((file.position or 0 for file in files), default=0)
        uncompacted = inbox.filter(is_visible, pl.col("_position") > compacted)
        for (course,), rows in uncompacted.group_by("course"):
            live._add_events(course, rows.lazy().drop("_received"), rows["_received"][-1])
        return live

    def _add_events(self, course: str, rows: pl.LazyFrame, received_at: datetime) -> None:
        self.events.setdefault(course, []).append(rows.drop("_position", "_key"))
        self.received_at[course] = received_at


def _create_file(prefix: str, table: str, course: str) -> TableFile:
    name = f"{generate_id()}.parquet"
    return TableFile(table_name=table, course=course, storage_prefix=prefix, name=name)


def write_partition(
    storage: Storage, prefix: str, partition: Partition, rows: pl.DataFrame
) -> TableFile:
    file = _create_file(prefix, *partition)
    storage.write_table(file.path, rows)
    return file


def write_events(storage: Storage, prefix: str, course: str, rows: pl.DataFrame) -> TableFile:
    file = _create_file(prefix, "events", course)
    file.last_day, file.last_time = rows.select(
        pl.max(name) if name in rows.columns else pl.lit(None).alias(name)
        for name in ("day", "time")
    ).row(0)
    content = BytesIO()
    # Every snapshot reads these files, and lz4 is three times as fast to read as zstd.
    rows.write_parquet(content, compression="lz4", row_group_size=_ROW_GROUP_SIZE)
    storage.write(file.path, content.getvalue())
    return file


def read_inbox(
    db: DatabaseSession, condition: ColumnElement[bool], limit: int | None = None
) -> pl.DataFrame:
    schema = _EVENT_COLUMNS | {"_received": pl.Datetime("us", "UTC")}
    names = [*TABLES["events"].schema, "position", "key", "received_at", "measures"]
    query = select(*(InboxEvent.__table__.c[name] for name in names)).where(condition)
    rows = db.execute(query.order_by(InboxEvent.position).limit(limit)).all()
    if not rows:
        return pl.DataFrame(schema=schema)
    *columns, measures = zip(*rows, strict=True)
    measure_columns = {
        name: pl.Series([row.get(name) if row else None for row in measures], dtype=pl.Float64)
        for name in sorted({name for row in measures if row for name in row})
    }
    events = pl.DataFrame(dict(zip(schema, columns, strict=True)), schema)
    return events.with_columns(**measure_columns)
