"""The steps of an erasure besides deleting rows: tombstones, redaction and ambiguous ids."""

from collections.abc import Collection

import polars as pl
from sqlalchemy import select

from tellwhy.access import tombstones
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.storage import create_storage_prefix
from tellwhy.datasets.job_types import IMPORT_FILES
from tellwhy.datasets.name_matching import NAME_ONLY_PREFIX
from tellwhy.datasets.orm import Import, TableFile
from tellwhy.datasets.redaction import Redactor
from tellwhy.datasets.store import manifest, student_lookup, views
from tellwhy.datasets.store.identity_resolution import get_display_id
from tellwhy.datasets.store.table_store import write_partition
from tellwhy.jobs.orm import JobRow


def start_erasure(db: DatabaseSession, dataset: str, student: str) -> set[str]:
    """Write a student's tombstones, redact their mentions, and return their identifiers.

    Call it before their rows are deleted. It locks the dataset and increments its version, so
    that an import or a compaction that has read those rows starts again.
    """
    row = manifest.lock_dataset(db, dataset)
    view = views.open_dataset_view(db, dataset)
    identifiers = student_lookup.find_identifiers(view, student)
    tombstones.create_tombstones(db, dataset, identifiers)
    _redact_mentions(db, dataset, _build_redactor(db, dataset, identifiers))
    files = []
    if ambiguous := student_lookup.find_ambiguous(view, student, identifiers):
        prefix = create_storage_prefix(row.storage_prefix)
        rows = pl.DataFrame({"student": sorted(ambiguous)})
        files.append(write_partition(db.storage, prefix, ("ambiguous", ""), rows))
    manifest.create_version(db, row, (), files)
    return identifiers


def _build_redactor(db: DatabaseSession, dataset: str, identifiers: Collection[str]) -> Redactor:
    """Read the names and emails of every stored version, since a report may have an earlier one."""
    name_only = {person for person in identifiers if person.startswith(NAME_ONLY_PREFIX)}
    names, terms = set(map(get_display_id, name_only)), set(identifiers) - name_only
    has_names = TableFile.table_name.in_(["students", "logged"])
    for file in db.scalars(select(TableFile).where(TableFile.dataset == dataset, has_names)):
        rows = db.storage.scan_table(file.path).filter(pl.col("student").is_in(list(identifiers)))
        for row in rows.collect().iter_rows(named=True):
            names.add(row.get("name") or "")
            terms.add(row.get("email") or row["student"])
    return Redactor(names, terms)


def _redact_mentions(db: DatabaseSession, dataset: str, redactor: Redactor) -> None:
    for row in db.scalars(select(Import).where(Import.dataset == dataset)):
        row.report = redactor.redact_report(row.report)
    has_text = JobRow.error.is_not(None) | (JobRow.kind == IMPORT_FILES.kind)
    for job in db.scalars(select(JobRow).where(JobRow.dataset == dataset, has_text)):
        job.error = job.error and redactor.redact_message(job.error)
        if job.result:
            job.result = redactor.redact_report(job.result)
