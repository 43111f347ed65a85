"""Reads a dataset's canonical tables at one version, with identifiers resolved to students."""

from collections.abc import Sequence

import polars as pl

from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets import snapshot
from tellwhy.datasets.activity_types import get_common_activity
from tellwhy.datasets.missing_data.completeness import complete_snapshot
from tellwhy.datasets.missing_data.unlinked import AccountActivity, find_unlinked_students
from tellwhy.datasets.orm import Dataset
from tellwhy.datasets.parsing.timestamps import compute_course_day
from tellwhy.datasets.profile import Profile
from tellwhy.datasets.schemas import ActivityCount
from tellwhy.datasets.store import coursework, deduplication, manifest
from tellwhy.datasets.store.course_catalog import CourseCatalog, CourseFilter
from tellwhy.datasets.store.manifest import DatasetVersion
from tellwhy.datasets.store.table_store import IS_STAFF, LiveEventStore, TableStore, concat_frames
from tellwhy.datasets.tables import TABLES, Tables

OwnerMap = dict[str, str | None]
"""Maps each of a course's identifiers that is not a roster id to its student, or to None."""


def open_dataset_view(
    db: DatabaseSession,
    version: DatasetVersion | str,
    courses: CourseFilter = None,
    live: bool = True,
) -> DatasetView:
    """Open `version`, or the current version if it is a dataset name.

    Passing `courses` or `live=False` loads less.
    """
    pin = manifest.get_current_version(db, version) if isinstance(version, str) else version
    (profile,) = manifest.read_dataset_columns(db, pin.dataset, Dataset.profile)
    view = DatasetView(pin, Profile(**profile), TableStore.from_version(db, pin, courses), courses)
    if live and pin.position:
        names = None if courses is None else [n for c in courses for n in view.list_addresses(c)]
        view.live = LiveEventStore.from_version(db, pin, names)
    return view


class DatasetView(CourseCatalog):
    """Reads without a database session. Events need a day and an enrolled student to appear."""

    def scan(self, table: str, courses: CourseFilter = None) -> pl.LazyFrame:
        selected = self.list_course_ids(courses)
        if table == "events":
            return self._scan_events(selected)
        if table in ("assessments", "submissions"):
            tables = (
                self._read_coursework(batch)[table == "submissions"]
                for batch in self.batch_courses(selected)
            )
            rows = concat_frames((frame.lazy() for frame in tables), table)
            return rows.sort("course", maintain_order=True)
        if table in ("extensions", "groups"):
            return self._read_resolved(table, selected).lazy()
        if table == "students":
            frames = [self.table_store.scan(table), *self._scan_provisional_students()]
            return concat_frames(frames, table)
        return self.table_store.scan(table, self.scope if courses is None else courses)

    def read(self, table: str, courses: CourseFilter = None) -> pl.DataFrame:
        return self.scan(table, courses).collect()

    def read_enrolments(self, courses: CourseFilter = None) -> pl.DataFrame:
        """Return the enrolments, joined with the attributes in the `students` table."""
        rows, students = self.read("enrolments", courses), self.table_store.scan("students")
        attributes = TABLES["students"].list_extra_columns(students.clear().collect())
        attributes = [name for name in attributes if name not in TABLES["enrolments"].schema]
        if not attributes:
            return rows
        values = students.select("student", *attributes).collect()
        rows = rows.join(values, on="student", how="left", suffix=" ", maintain_order="left")
        shared = [name for name in attributes if f"{name} " in rows.columns]
        merged = rows.with_columns(pl.coalesce(name, f"{name} ") for name in shared)
        return merged.drop(f"{name} " for name in shared)

    def read_outcomes(self, courses: CourseFilter = None) -> pl.DataFrame:
        """Return the outcomes of finished courses. A running course has only withdrawals."""
        rows = self.table_store.scan("enrolments", self.list_finished_courses(courses))
        return rows.select("course", "student", "outcome", "score").collect()

    def take_snapshots(
        self,
        courses: Sequence[str],
        as_of_day: int,
        marking_days: int = snapshot.MARKING_DAYS,
        attributes: Sequence[str] = (),
        profile: Profile | None = None,
    ) -> list[snapshot.Snapshot]:
        """Return a snapshot of each course on `as_of_day`, completed by `complete_snapshot`."""
        for course, roster in self.load_rosters(courses).items():
            self.get_course_row(course)
            if not roster.students:
                raise InvalidInputError(
                    f"Course {course} has no roster, which is needed to exclude staff and include"
                    " inactive students. Import a participants list or a gradebook, even an"
                    " ungraded one."
                )
        options = as_of_day, profile or self.profile, marking_days, attributes
        unlinked = self.find_unlinked_enrolments(courses, as_of_day)
        return [
            complete_snapshot(raw, set(unlinked.filter(course=raw.course)["student"]))
            for batch in self.batch_courses(courses)
            for raw in snapshot.take(self._read_tables_until(batch, as_of_day), batch, *options)
        ]

    def find_unlinked_enrolments(self, courses: Sequence[str], as_of_day: int) -> pl.DataFrame:
        """Return `course` and `student` of the enrolled students who may own unmatched rows."""
        rows = []
        for batch in self.batch_courses(courses):
            logged = self.count_logged_events(batch)
            submissions = self.table_store.scan("submissions", batch)
            logged_ids = pl.concat(
                frame.select("course", "student") for frame in (logged.lazy(), submissions)
            )
            for course, owners in self._map_owners(batch, logged_ids).items():
                # An account of a known student who is not enrolled belongs to nobody else.
                accounts = {person for person in owners if not self.identities.find_student(person)}
                accounts -= set(logged.filter(IS_STAFF, course=course)["student"])
                if accounts:
                    students, unmatched = self._summarise_activity(course, as_of_day, owners)
                    unmatched = [account for account in unmatched if account.person in accounts]
                    matches = find_unlinked_students(students, unmatched, as_of_day)
                    rows += [(course, student) for student in matches]
        return pl.DataFrame(rows, {"course": pl.String, "student": pl.String}, orient="row")

    def _summarise_activity(
        self, course: str, as_of_day: int, owners: OwnerMap
    ) -> tuple[list[AccountActivity], list[AccountActivity]]:
        """Return the activity of the enrolled students, and that of everyone else."""
        owner = pl.col("student").replace({key: value or key for key, value in owners.items()})
        events = self.scan_raw_events(course).select(
            owner, "day", submitted_day=pl.when(coursework.IS_SUBMISSION).then("day")
        )
        submissions = self.table_store.scan("submissions", [course]).select(owner, "submitted_day")
        enrolments = self.table_store.read("enrolments", [course])
        enrolled = enrolments.filter(snapshot.is_enrolled_on(as_of_day))
        named = self.count_logged_events([course]).lazy(), self.table_store.scan("students")
        names = pl.concat(frame.select("student", "name").drop_nulls() for frame in named)
        kinds = self.table_store.scan("aliases").group_by("student").agg(alias_kinds="kind")
        rows = (
            pl.concat([events, submissions, enrolled.lazy().select("student")], how="diagonal")
            .filter((pl.coalesce("day", "submitted_day") <= as_of_day).fill_null(True))
            .group_by("student")
            .agg(
                event_count=pl.count("day"),
                first_day=pl.min("day"),
                last_day=pl.max("day"),
                last_submission_day=pl.max("submitted_day"),
            )
            .join(names.unique("student", keep="last"), "student", "left")
            .join(kinds, "student", "left")
            .with_columns(pl.col("alias_kinds").fill_null([]))
            .rename({"student": "person"})
            .collect()
        )
        is_enrolled = pl.col("person").is_in(enrolled["student"].implode())
        has_rows = pl.coalesce("last_day", "last_submission_day").is_not_null()
        return (
            [AccountActivity(**row) for row in rows.filter(is_enrolled).to_dicts()],
            [AccountActivity(**row) for row in rows.filter(~is_enrolled, has_rows).to_dicts()],
        )

    def _read_tables_until(self, courses: list[str], day: int) -> Tables:
        submissions = self._read_resolved("submissions", courses)
        tables = {
            "enrolments": self.read_enrolments(courses),
            "events": self._scan_events(courses).filter(pl.col("day") <= day).collect(),
            "assessments": self.table_store.read("assessments", courses),
            "submissions": submissions.filter(pl.col("submitted_day") <= day),
        }
        if any(("extensions", course) in self.table_store.files for course in courses):
            tables["extensions"] = self._read_resolved("extensions", courses)
        tables["assessments"], tables["submissions"] = coursework.add_logged_coursework(
            coursework.clear_optional_due_days(tables, day), tables["submissions"], tables["events"]
        )
        return tables

    def count_activities(self) -> list[ActivityCount]:
        counts = self.scan("events").group_by("activity").len().collect(engine="streaming")
        overrides = self.profile.activities
        return [
            ActivityCount(activity=name, common=get_common_activity(name, overrides), events=rows)
            for name, rows in counts.sort("len", "activity", descending=[True, False]).iter_rows()
        ]

    def scan_raw_events(self, course: str) -> pl.LazyFrame:
        """Scan all of a course's events as logged, pending ones too, with `day` filled in."""
        events = [self.table_store.scan("events", [course]), *self._scan_live_events(course)]
        return self._fill_days(course, concat_frames(events, "events"))

    def _fill_days(self, course: str, events: pl.LazyFrame) -> pl.LazyFrame:
        course_row = self.course_rows.get(course, {})
        if not course_row.get("starts_on"):
            return events
        day = compute_course_day(pl.col("time"), course_row["starts_on"], course_row["timezone"])
        return events.with_columns(day=pl.coalesce("day", day))

    def _scan_events(self, courses: Sequence[str]) -> pl.LazyFrame:
        live = [frame for course in courses for frame in self._scan_live_events(course)]
        live += self.table_store.scan_recent_events(courses)
        frames = [self.table_store.scan("logged", courses)]
        frames += (frame.select("course", "student") for frame in live)
        owners = self._map_owners(courses, concat_frames(frames, "logged"))
        return concat_frames((self._scan_course_events(c, owners[c]) for c in courses), "events")

    def _scan_course_events(self, course: str, owners: OwnerMap) -> pl.LazyFrame:
        imported = self.table_store.scan("events", [course])
        events = self._fill_days(course, _assign_owners(imported, owners))
        if frames := self._scan_live_events(course):
            live = self._fill_days(course, _assign_owners(concat_frames(frames, "events"), owners))
            live = self._drop_exported_events(course, live, events)
            events = concat_frames([events, live], "events")
        return events if self.has_days(course) else events.drop_nulls("day")

    def _drop_exported_events(
        self, course: str, live_events: pl.LazyFrame, imported: pl.LazyFrame
    ) -> pl.LazyFrame:
        """Return the `live_events` that are not also among the `imported` events."""
        last_imported_day = self._get_last_day(course, self._list_last_imported_events(course))
        if last_imported_day is None:
            return live_events
        first_live_day = live_events.select(pl.min("day")).collect().item()
        if first_live_day is None or first_live_day > last_imported_day:
            return live_events
        exported = imported.filter(pl.col("day") >= first_live_day)
        return deduplication.drop_exported_events(live_events.collect(), exported.collect()).lazy()

    def _map_owners(self, courses: Sequence[str], rows: pl.LazyFrame) -> dict[str, OwnerMap]:
        rosters, owners = self.load_rosters(courses), {course: OwnerMap() for course in courses}
        ids_by_course = rows.group_by("course").agg(pl.col("student").unique())
        for course, logged_ids in ids_by_course.collect().rows():
            unlisted_ids = set(logged_ids) - rosters[course].students
            owners[course] = {person: self.find_owner(course, person) for person in unlisted_ids}
        return owners

    def _read_resolved(self, table: str, courses: Sequence[str]) -> pl.DataFrame:
        """Return the enrolled students' rows of `table`, with aliases replaced by their ids."""
        rows = self.table_store.read(table, courses)
        owners = self._map_owners(courses, rows.lazy())
        if not any(owners.values()):
            return rows
        parts = rows.partition_by("course", as_dict=True).items()
        resolved = pl.concat(
            _assign_owners(part.lazy(), owners[course]) for (course,), part in parts
        )
        key = TABLES[table].key
        return resolved.unique(key, keep="last", maintain_order=True).collect()

    def _read_coursework(self, courses: list[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
        submissions = self._read_resolved("submissions", courses)
        tables = self.table_store.read("assessments", courses), submissions
        has_work = self.table_store.scan("logged", courses).select(pl.any("has_work")).collect()
        if not (has_work.item() or any(map(self._scan_live_events, courses))):
            return tables
        submission_events = self._scan_events(courses).filter(coursework.IS_SUBMISSION).collect()
        return coursework.add_logged_coursework(*tables, submission_events)

    def _scan_provisional_students(self) -> list[pl.LazyFrame]:
        courses = set(self.list_course_ids()) - set(self.table_store.list_courses("enrolments"))
        logged = self.count_logged_events(courses).filter(~IS_STAFF)
        names = {
            self.find_owner(course, person): name
            for course, person, name in logged.select("course", "student", "name").iter_rows()
            if not self.identities.find_student(person)
        }
        rows = pl.LazyFrame(
            {"student": list(names), "name": list(names.values()), "provisional": "yes"},
            schema_overrides={"name": pl.String},
        )
        return [rows] if names else []


def _assign_owners(rows: pl.LazyFrame, owners: OwnerMap) -> pl.LazyFrame:
    if not owners:
        return rows
    return rows.with_columns(pl.col("student").replace(owners)).drop_nulls("student")
