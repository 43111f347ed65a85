"""A staged import: the uncommitted changes to a dataset, and their report."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, SupportsInt

import polars as pl

from tellwhy.core.errors import InvalidInputError, TooLargeError
from tellwhy.datasets.ingestion.date_correction import build_corrections
from tellwhy.datasets.orm import TableFile
from tellwhy.datasets.profile import Profile
from tellwhy.datasets.schemas import ImportNote, ImportOptions, ImportReport, TableChanges
from tellwhy.datasets.store.identity_resolution import extract_digits, is_same_student
from tellwhy.datasets.store.table_store import PARTITIONED_TABLES, STORED_TABLES, write_events
from tellwhy.datasets.store.views import DatasetView

MAX_COURSES = 20_000
REFORMATTED_ID_NOTE = (
    "These ids differ from a student's only in leading zeros or separators, as after a spreadsheet"
    " has saved them, and are matched to that student."
)
DISTINCT_ID_NOTE = (
    "These ids equal a stored student's id as numbers, but no name or email confirms the match, so"
    " they are treated as different students."
)
FindErased = Callable[[Collection[str]], set[str]]


@dataclass
class StagedImport:
    base: DatasetView
    options: ImportOptions
    find_erased: FindErased
    storage_prefix: str
    scratch_prefix: str  # for temporary files
    profile: Profile
    is_public: bool = True  # every source so far is `fit_to_show`
    needs_linking: bool = True  # the events may have identifiers that are not student ids
    report: ImportReport = field(default_factory=ImportReport)
    event_files: list[TableFile] = field(default_factory=list)
    # Courses whose stored events are all replaced by those in `event_files`.
    rewritten_courses: set[str] = field(default_factory=set)
    courses: set[str] = field(default_factory=set)
    # Students whose details or aliases have changed, which affects all of their courses.
    revised_students: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        # Staging mutates `base.table_store`, so record its initial state.
        self.was_empty = not self.base.table_store.files
        self.courses_before = self.base.course_rows

    def create_view(self) -> DatasetView:
        """Return a view of the dataset that includes the staged changes."""
        return DatasetView(self.base.pin, self.profile, self.base.table_store)

    def list_affected_courses(self) -> list[str]:
        """Return the courses whose rows, dates or students have changed."""
        before, affected = self.courses_before, set(self.courses)
        for course, course_row in self.create_view().course_rows.items():
            if any(before.get(course, {}).get(name) != value for name, value in course_row.items()):
                affected.add(course)
        if self.revised_students:
            enrolled = self.base.table_store.scan("enrolments").select("course", "student")
            revised = enrolled.filter(pl.col("student").is_in(self.revised_students))
            affected.update(revised.collect()["course"])
        return sorted(affected)

    def merge_profile(self, declared: Profile) -> None:
        """Merge the profile that a source declares. The dataset's values take precedence."""
        current = self.profile
        self.is_public &= declared.fit_to_show
        if declared.clock != current.clock and "clock" in declared.model_fields_set:
            if self.base.table_store.list_courses("events"):
                raise InvalidInputError(
                    f"The files' `clock` is {declared.clock!r}, and the dataset's is"
                    f" {current.clock!r}. Import them into a separate dataset."
                )
            current = current.model_copy(update={"clock": declared.clock})
        self.profile = Profile(
            activities=declared.activities | current.activities,
            words=declared.words | current.words,
            sentences=declared.sentences | current.sentences,
            usable_attributes=current.usable_attributes or declared.usable_attributes,
            clock=current.clock,
            fit_to_show=current.fit_to_show or declared.fit_to_show,
            synthetic=current.synthetic or declared.synthetic,
        )

    def add_note(
        self, action: Any, reason: str, file: str | None = None, rows: SupportsInt | None = None
    ) -> None:
        """Add a report note, unless `rows` is 0. Notes with equal `reason` and `file` merge."""
        count = None if rows is None else int(rows)
        if count == 0:
            return
        for note in self.report.notes:
            if (note.reason, note.file) == (reason, file):
                note.rows = count and count + (note.rows or 0)
                return
        self.report.notes.append(ImportNote(action=action, reason=reason, file=file, rows=count))

    def count_changes(self, table: str, **rows: int) -> None:
        before = self.report.tables.get(table, TableChanges())
        self.report.tables[table] = TableChanges(**Counter(before.model_dump()) + Counter(rows))

    def report_duplicate_names(self, names: Iterable[str]) -> None:
        self.report.namesakes = sorted({*self.report.namesakes, *names})

    def restore_ids(
        self, ids: pl.Series, file: str, details: pl.DataFrame | None = None
    ) -> pl.Series:
        """Replace ids that a spreadsheet has reformatted with the stored ids.

        `details` has the file's `name` and `email` for each of `ids`, where it has those columns.
        Two ids in one file are two people.
        """
        identities, file_ids = self.create_view().identities, set(ids.drop_nulls().unique())
        new_ids = file_ids - identities.students
        new_ids -= self.find_erased(new_ids)
        candidates = {id: student for id in new_ids if (student := identities.find_by_number(id))}
        if not candidates:
            return ids
        id_counts = Counter(candidates.get(id, id) for id in file_ids)
        students = self.base.table_store.read("students")
        stored = students.rows_by_key("student", named=True, unique=True)
        rows = ids.to_frame("student") if details is None else details.with_columns(student=ids)
        matches = {
            id: student
            for row in rows.unique("student", keep="first").iter_rows(named=True)
            if (student := candidates.get(id := row["student"]))
            and id_counts[student] == 1
            and is_same_student(row, stored[student] | {"student": student})
        }
        self.add_note("merged", REFORMATTED_ID_NOTE, file, len(matches))
        self.add_note("note", DISTINCT_ID_NOTE, file, len(candidates) - len(matches))
        return ids.replace(matches) if matches else ids

    def resolve_aliases(self, ids: pl.Series, *, exact: bool = False) -> pl.Series:
        """Replace each alias in `ids` with its student's id. `exact` selects `find_exact`."""
        identities, unique_ids = self.create_view().identities, set(ids.drop_nulls().unique())
        # An erased id stays unresolved, so that it is skipped even if it equals someone's alias.
        candidates = unique_ids - self.find_erased(unique_ids)
        # If student ids are numeric, a new number is a new student, even if an alias has it.
        if any(map(extract_digits, identities.students)):
            candidates = {id for id in candidates if not extract_digits(id)}
        find_student = identities.find_exact if exact else identities.find_student
        return ids.replace({id: find_student(id) or id for id in candidates})

    def match_students(
        self, ids: pl.Series, file: str, details: pl.DataFrame | None = None
    ) -> pl.Series:
        """Resolve `ids` like an imported table's, with null for unknown and erased students."""
        ids = self.resolve_aliases(self.restore_ids(ids, file, details))
        students = self.create_view().identities.students.intersection(ids)
        matches = {student: student for student in students - self.find_erased(students)}
        return ids.replace_strict(matches, default=None, return_dtype=pl.String)

    def drop_erased(self, rows: pl.DataFrame, *columns: str) -> pl.DataFrame:
        """Drop the rows in which one of `columns` identifies an erased student.

        The first column is the row's id. A current student's row stays whatever the others hold.
        """
        for index, column in enumerate(columns):
            if erased_ids := self.find_erased(rows[column].drop_nulls().unique().to_list()):
                is_erased = pl.col(column).is_in(erased_ids).fill_null(False)
                if index:
                    is_current = pl.col(columns[0]).is_in(self.base.identities.students)
                    is_erased &= ~is_current.fill_null(False)
                count = rows.select(is_erased.sum()).item()
                self.add_note("skipped", "Their student has been erased.", rows=count)
                rows = rows.filter(~is_erased)
        return rows

    def upsert(self, table: str, rows: pl.DataFrame, count_changes: bool = True) -> None:
        """Insert `rows`, whose keys are unique. For a stored key, update only their columns."""
        table_store, spec = self.base.table_store, STORED_TABLES[table]
        identifying = (c for c in ("student", "email") if c in rows.columns and c in spec.schema)
        rows = self.drop_erased(rows, *identifying)
        if rows.is_empty():
            return
        is_partitioned = table in PARTITIONED_TABLES
        courses = rows["course"].unique().to_list() if "course" in spec.key else []
        if table not in ("courses", "grades"):
            self.add_courses(courses)
        old = table_store.read(table, courses if is_partitioned else None)
        merged, changes = _merge_rows(old, spec.conform(rows).select(rows.columns), spec.key)
        added = len(merged) - len(old)
        if table in ("students", "aliases"):
            replaced = old.join(changes, spec.key, "semi")["student"]
            self.revised_students.update(replaced, changes["student"] if table == "aliases" else ())
        if count_changes:
            updated, unchanged = len(changes) - added, len(rows) - len(changes)
            self.count_changes(table, added=added, updated=updated, unchanged=unchanged)
        if is_partitioned:
            is_changed = pl.col("course").is_in(changes["course"].unique().implode())
            table_store.stage_partitions(table, merged.filter(is_changed))
        elif len(changes):
            table_store.changed[table, ""] = merged
        if table == "courses":
            self._correct_dates(old.join(changes, "course", "semi"), merged)
        if table == "students" and "email" in rows.columns:
            self._add_emails(rows)
        if table in ("enrolments", "terms", "grades", "aliases", "advisees"):
            self._insert_missing_keys("students", rows.select("student"))

    def add_courses(self, courses: Collection[str]) -> None:
        """Add `courses` to the import, and apply the date options to them."""
        new_courses = sorted(set(courses) - self.courses)
        self.courses.update(new_courses)
        if len(self.courses) > MAX_COURSES:
            raise TooLargeError(f"The files have over {MAX_COURSES:,} courses. Check `course`.")
        if not new_courses:
            return
        self._insert_missing_keys("courses", pl.DataFrame({"course": new_courses}))
        before, options = self.base.table_store.read("courses", new_courses), self.options
        rows = before.with_columns(
            # The options override the values of `options.course`, and only fill nulls in others.
            pl.coalesce(
                pl.when(pl.col("course").eq_missing(options.course)).then(value), name, value
            ).alias(name)
            for name, value in self._list_date_options()
        )
        if options.ends_on:
            length = (pl.lit(options.ends_on) - pl.col("starts_on")).dt.total_days() + 1
            if not rows.select((length > 0).fill_null(False).all()).item():
                raise InvalidInputError(
                    f"`ends_on` is {options.ends_on}, and needs a `starts_on` that is not after it."
                )
            override = pl.when(pl.col("course").eq_missing(options.course)).then(length)
            rows = rows.with_columns(length_days=pl.coalesce(override, "length_days", length))
        if not rows.equals(before):
            self.upsert("courses", rows, count_changes=False)

    def mark_derived(self, column: str, courses: pl.Series) -> None:
        """Record that `column` was derived from the `starts_on` or `timezone` of `courses`."""
        rows = pl.DataFrame({"course": courses.unique()}).with_columns(column=pl.lit(column))
        self.upsert("derived", rows, count_changes=False)

    def clear_events(self, course: str) -> None:
        """Remove all imported events of `course`. Its `logged` rows stay."""
        self.event_files = [file for file in self.event_files if file.course != course]
        self.base.table_store.files.pop(("events", course), None)
        self.base.table_store.drop_recent_events([course])
        self.rewritten_courses.add(course)

    def rewrite_events(self, course: str, rows: pl.DataFrame) -> None:
        """Replace the imported events of `course` with one file of `rows`."""
        self.clear_events(course)
        file = write_events(self.base.table_store.storage, self.storage_prefix, course, rows)
        self.event_files.append(file)
        self.base.table_store.files["events", course] = [file]

    def _correct_dates(self, before: pl.DataFrame, after: pl.DataFrame) -> None:
        table_store = self.base.table_store
        derived = table_store.read("derived", before["course"].to_list())
        for course, columns in derived.group_by("course").agg("column").iter_rows():
            old, new = (rows.filter(course=course).row(0, named=True) for rows in (before, after))
            for table, corrected in build_corrections(old, new, columns):
                rows = table_store.read(table, [course]).with_columns(corrected)
                if table == "events":
                    self.rewrite_events(course, rows)
                else:
                    self.upsert(table, rows, count_changes=False)
                reason = "A course's start or time zone has changed, and its rows keep their dates."
                self.add_note("note", reason, rows=len(rows))

    def _add_emails(self, students: pl.DataFrame) -> None:
        value = pl.col("email").str.to_lowercase()
        emails = students.select("student", kind=pl.lit("email"), value=value).drop_nulls()
        unique_emails = emails.filter(pl.col("value").is_unique())
        reason = "An email address that several students share identifies none of them."
        self.add_note("note", reason, rows=len(emails) - len(unique_emails))
        is_erased = pl.col("value").is_in(self.find_erased(unique_emails["value"].to_list()))
        self.upsert("aliases", unique_emails.filter(~is_erased))

    def _list_date_options(self) -> list[tuple[str, pl.Expr]]:
        values = {"starts_on": self.options.starts_on, "timezone": self.options.timezone}
        return [(name, pl.lit(value)) for name, value in values.items() if value]

    def _insert_missing_keys(self, table: str, keys: pl.DataFrame) -> None:
        stored_keys = self.base.table_store.scan(table).select(keys.columns).collect()
        keys = keys.unique(maintain_order=True)
        self.upsert(table, keys.join(stored_keys, keys.columns, "anti", maintain_order="left"))

    def get_course_dates(self, courses: pl.Series) -> tuple[pl.Series, pl.Series]:
        """Return `starts_on` and `timezone` for each element of `courses`."""
        self.add_courses(courses.unique().to_list())
        course_rows = self.base.table_store.read("courses")
        rows = courses.to_frame("course").join(course_rows, "course", "left", maintain_order="left")
        return rows["starts_on"], rows["timezone"]


def _merge_rows(
    old: pl.DataFrame, new: pl.DataFrame, key: tuple[str, ...]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return `old` upserted with `new`, and the rows of `new` that change it."""
    combined = pl.concat([old, new], how="diagonal_relaxed")
    old, new = combined.head(len(old)), combined.slice(len(old)).select(new.columns)
    if old.is_empty():
        return combined, new
    changes = new.join(old, new.columns, "anti", nulls_equal=True, maintain_order="left")
    updated = old.update(changes, on=key, include_nulls=True, maintain_order="left")
    added = changes.join(old, key, "anti", maintain_order="left")
    return pl.concat([updated, added], how="diagonal"), changes
