"""Deletes one student from every table and file, and excludes them from later imports."""

from collections.abc import Collection, Iterable

from sqlalchemy import update

from tellwhy.access import tombstones
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import NotFoundError
from tellwhy.datasets import erasure
from tellwhy.datasets.store import manifest, student_lookup, views
from tellwhy.jobs import queue
from tellwhy.jobs.orm import JobRow
from tellwhy.jobs.runner import JobResult, RunningJob
from tellwhy.privacy import record_search
from tellwhy.privacy.job_types import ERASE_STUDENT, ErasureArguments


def erase_student(job: RunningJob, student: str, identifiers: list[str] | None = None) -> JobResult:
    db, dataset = job.db, job.dataset
    job.report_progress("Finding the student", 0.1)
    paths = record_search.list_parquet_files(db, dataset)
    if identifiers is None:
        dataset_view = views.open_dataset_view(db, dataset)
        student = student_lookup.resolve_student(db, dataset_view, student)
        known_ids = student_lookup.find_identifiers(dataset_view, student)
        if not _is_known_student(db, dataset, paths, known_ids):
            raise NotFoundError(
                "This dataset has no such student. Use their exact id, their email address, or"
                " an alias as `kind:value`."
            )
        identifiers = sorted(erasure.start_erasure(db, dataset, student))
        # Store the identifiers, since a retry could not read them from the rewritten files.
        arguments = ErasureArguments(student=student, names=identifiers).model_dump()
        db.execute(update(JobRow).where(JobRow.id == job.id).values(arguments=arguments))
        job.checkpoint()

    job.report_progress("Rewriting files", 0.3)
    row_count = _delete_from_files(db, paths, identifiers)

    # Restart the jobs that may have read the student, and rewrite the files that they added.
    queue.restart_jobs(db, (JobRow.dataset == dataset) & (JobRow.kind != ERASE_STUDENT.kind))
    manifest.lock_dataset(db, dataset).version += 1
    db.flush()
    new_paths = record_search.list_parquet_files(db, dataset) - paths
    row_count += _delete_from_files(db, new_paths, identifiers)
    for table, condition in record_search.iter_table_conditions(dataset, identifiers):
        row_count += db.connection().execute(table.delete().where(condition)).rowcount
    if db.context.is_sqlite:
        db.run_after_commit(lambda: _truncate_write_ahead_log(db))
    return {"rows_erased": row_count}


def _is_known_student(
    db: DatabaseSession, dataset: str, paths: Iterable[str], identifiers: Collection[str]
) -> bool:
    conditions = record_search.iter_table_conditions(dataset, identifiers)
    return (
        bool(tombstones.find_erased_ids(db, dataset, identifiers))
        or any(db.execute(table.select().where(where)).first() for table, where in conditions)
        or any(record_search.iter_file_matches(db, paths, identifiers))
    )


def _delete_from_files(
    db: DatabaseSession, paths: Iterable[str], identifiers: Collection[str]
) -> int:
    row_count = 0
    for path, student_rows in record_search.iter_file_matches(db, paths, identifiers):
        other_rows = db.storage.scan_table(path).filter(~record_search.matches_student(identifiers))
        db.storage.write_table(path, other_rows.collect())
        row_count += student_rows.height
    return row_count


def _truncate_write_ahead_log(db: DatabaseSession) -> None:
    """Truncate the WAL, which still contains the deleted rows."""
    db.connection().exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
