"""Stages an import against the current version of a dataset, and commits it atomically."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.storage import create_storage_prefix, generate_id
from tellwhy.datasets.ingestion import student_linking
from tellwhy.datasets.ingestion.staging import StagedImport
from tellwhy.datasets.orm import Dataset, Import, TableFile
from tellwhy.datasets.profile import Profile
from tellwhy.datasets.schemas import ImportOptions, ImportReport
from tellwhy.datasets.store import manifest, student_lookup, views
from tellwhy.datasets.store.table_store import PARTITIONED_TABLES, write_partition

# After this many version conflicts, an import locks the dataset before staging.
_MAX_OPTIMISTIC_ATTEMPTS = 3
_STUDY_TABLES = {
    "recent_events",
    "enrolments",
    "events",
    "submissions",
    "assessments",
    "extensions",
}


def run_import(
    db: DatabaseSession,
    dataset: str,
    stage_rows: Callable[[StagedImport], object],
    options: ImportOptions | None = None,
) -> ImportReport:
    """Call `stage_rows`, and store its changes as the next version. The caller commits.

    Staging takes no lock, and is retried if another import commits first.
    """
    options = options or ImportOptions()
    attempt_count = 0
    while True:
        if attempt_count >= _MAX_OPTIMISTIC_ATTEMPTS:
            manifest.lock_dataset(db, dataset)
        attempt_count += 1
        staged = _create_staged_import(db, dataset, options)
        is_current = False
        try:
            stage_rows(staged)
            if staged.needs_linking:
                student_linking.link_students(staged)
            staged.report.courses = staged.list_affected_courses()
            profile = _finalize_profile(staged)
            has_new_rows = staged.base.table_store.changed or staged.event_files
            if options.dry_run or (not has_new_rows and profile == staged.base.profile):
                return staged.report
            files = [*staged.event_files, *_write_tables(staged)]
            row = manifest.lock_dataset(db, dataset)
            is_current = row.version == staged.base.pin.version
            if is_current:
                return _commit_import(db, row, staged, files, profile)
            db.rollback()
        finally:
            db.storage.delete(staged.scratch_prefix)
            if not is_current:
                db.storage.delete(staged.storage_prefix)


def _create_staged_import(
    db: DatabaseSession, dataset: str, options: ImportOptions
) -> StagedImport:
    base = views.open_dataset_view(db, dataset, live=False)
    (parent,) = manifest.read_dataset_columns(db, dataset, Dataset.storage_prefix)
    find_erased = partial(student_lookup.find_erased, db, base)
    prefix, scratch_prefix = create_storage_prefix(parent), create_storage_prefix(parent)
    staged = StagedImport(base, options, find_erased, prefix, scratch_prefix, base.profile)
    staged.report.dry_run = options.dry_run
    return staged


def _finalize_profile(staged: StagedImport) -> Profile:
    """Return the new profile. `fit_to_show` holds only while all `_STUDY_TABLES` are public."""
    was_fit_to_show = staged.base.profile.fit_to_show
    changed = {table for table, _ in staged.base.table_store.changed}
    changed.update(file.table_name for file in staged.event_files)
    if staged.is_public and staged.was_empty and changed:
        fit_to_show = staged.profile.fit_to_show
    else:
        fit_to_show = was_fit_to_show and (staged.is_public or changed.isdisjoint(_STUDY_TABLES))
    if was_fit_to_show and not fit_to_show:
        reason = "The dataset is no longer marked as fit to show in studies. An admin can mark it."
        staged.add_note("note", reason)
    return staged.profile.model_copy(update={"fit_to_show": fit_to_show})


def _write_tables(staged: StagedImport) -> list[TableFile]:
    table_store = staged.base.table_store
    changed = {partition: rows for partition, rows in table_store.changed.items() if len(rows)}
    write = partial(write_partition, table_store.storage, staged.storage_prefix)
    # Writing small files is I/O-bound.
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(write, changed, changed.values()))


def _commit_import(
    db: DatabaseSession, row: Dataset, staged: StagedImport, files: list[TableFile], new: Profile
) -> ImportReport:
    before, base_profile = Profile(**row.profile).model_dump(), staged.base.profile.model_dump()
    changes = {key: value for key, value in new.model_dump().items() if value != base_profile[key]}
    # If an admin set `fit_to_show` during staging, that does not cover the staged rows.
    row.profile = before | changes | {"fit_to_show": new.fit_to_show}
    replaced = {("events", course) for course in staged.rewritten_courses}
    replaced.update(staged.base.table_store.changed)
    staged.report.id = generate_id()
    db.add(
        Import(
            id=staged.report.id,
            dataset=row.name,
            version=manifest.create_version(db, row, replaced, files),
            report=staged.report.model_dump(mode="json"),
            profile_before=before,
            profile_after=row.profile,
        )
    )
    db.flush()
    return staged.report


def remove_course(db: DatabaseSession, dataset: str, course: str) -> ImportReport:
    """Remove the imported rows of `course`, as an import that can be undone."""

    def stage_removal(staged: StagedImport) -> None:
        table_store = staged.base.table_store
        staged.base.get_course_row(course)
        for table in ("courses", "assessments", "teachers", "derived"):
            rows = table_store.read(table)
            table_store.changed[table, ""] = rows.filter(rows["course"] != course)
        for table in PARTITIONED_TABLES:
            table_store.changed[table, course] = table_store.scan(table, []).collect()
        table_store.drop_recent_events([course])
        staged.add_note("note", f"Course {course} was removed.")

    return run_import(db, dataset, stage_removal)
