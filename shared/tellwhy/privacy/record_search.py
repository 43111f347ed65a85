"""Finds a student's rows in all tables and files, which follow two conventions.

An SQL table with student data has the columns `dataset` and `student`. A file with student data
is Parquet, has a `student` column, and is stored under its dataset's prefix.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

import polars as pl
from sqlalchemy import ColumnElement, Table

from tellwhy.core.database.base import Base
from tellwhy.core.database.session import DatabaseSession
from tellwhy.datasets.orm import Dataset


def iter_table_conditions(
    dataset: str, identifiers: Collection[str]
) -> Iterator[tuple[Table, ColumnElement[bool]]]:
    """Yield each table with student data, child tables first, and the student's row condition."""
    for table in reversed(Base.metadata.sorted_tables):
        if "dataset" in table.c and "student" in table.c:
            yield table, (table.c.dataset == dataset) & table.c.student.in_(identifiers)


def list_parquet_files(db: DatabaseSession, dataset: str) -> set[str]:
    """Return all Parquet paths of `dataset`, including old versions and orphaned files."""
    paths = db.storage.list_files(db.get_one(Dataset, dataset).storage_prefix)
    return {path for path in paths if path.endswith(".parquet")}


def matches_student(identifiers: Collection[str]) -> pl.Expr:
    return pl.col("student").cast(pl.String).is_in(list(identifiers)).fill_null(False)


def iter_file_matches(
    db: DatabaseSession, paths: Iterable[str], identifiers: Collection[str]
) -> Iterator[tuple[str, pl.DataFrame]]:
    """Yield each of `paths` that contains the student, with the matching rows."""
    for path in sorted(paths):
        with suppress(FileNotFoundError):  # deleted meanwhile, with its owner
            file = db.storage.scan_table(path)
            if "student" in file.collect_schema():
                rows = file.filter(matches_student(identifiers)).collect()
                if rows.height:
                    yield path, rows
