"""Exports all stored data about one student."""

from collections import defaultdict
from typing import Any

from sqlalchemy import select

from tellwhy.access.principal import build_not_found_error
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.storage import get_storage_prefix
from tellwhy.datasets.orm import TableFile
from tellwhy.datasets.store import student_lookup, views
from tellwhy.jobs.cleanup import get_prefix_owners
from tellwhy.predictions.explanations import reader
from tellwhy.privacy import record_search

Rows = list[dict[str, Any]]
_INTERNAL_COLUMNS = {"dataset", "digest", "folder"}


def export_student(
    db: DatabaseSession, dataset: str, identifier: str
) -> tuple[str, dict[str, Rows]]:
    """Return the student's id, and their rows by table."""
    dataset_view = views.open_dataset_view(db, dataset)
    student = student_lookup.resolve_student(db, dataset_view, identifier)
    identifiers = student_lookup.find_identifiers(dataset_view, student)
    labels = {
        file.path: file.table_name + ("" if file.expires_at is None else " (replaced)")
        for file in db.scalars(select(TableFile).where(TableFile.dataset == dataset))
    }
    owners = get_prefix_owners(db)
    tables: dict[str, Rows] = defaultdict(list)
    paths = record_search.list_parquet_files(db, dataset)
    for path, rows in record_search.iter_file_matches(db, paths, identifiers):
        owner = owners.get(get_storage_prefix(path), "unfinished jobs")
        label = labels.get(path) or f"in the files of {owner.replace('_', ' ')}"
        tables[label] += rows.fill_nan(None).to_dicts()
    for table, condition in record_search.iter_table_conditions(dataset, identifiers):
        for row in db.execute(table.select().where(condition)).mappings():
            values = {
                k: v for k, v in row.items() if k not in _INTERNAL_COLUMNS and type(v) is not bytes
            }
            tables[table.name].append(values)
    if not tables:
        raise build_not_found_error("such student")
    for prediction in tables.get("predictions", ()):
        explanation, *_ = reader.build_explanation(db, prediction["id"], 3, staff=False)
        prediction["explanation"] = explanation
    return student, dict(tables)
