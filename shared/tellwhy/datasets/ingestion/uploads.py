"""Imports uploaded files, and rows posted as JSON."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from io import BytesIO
from typing import Any

import polars as pl

from tellwhy.access.principal import Principal
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import ForbiddenError, InvalidInputError
from tellwhy.core.settings import MEGABYTE
from tellwhy.datasets.ingestion import pipeline
from tellwhy.datasets.ingestion.staging import StagedImport
from tellwhy.datasets.parsing import json_records
from tellwhy.datasets.parsing.input_files import InputFile, unpack_upload
from tellwhy.datasets.parsing.sheets import Sheet, TableSource, normalise_name
from tellwhy.datasets.profile import Profile
from tellwhy.datasets.readers import canonical, format_detection
from tellwhy.datasets.schemas import ImportedFile, ImportOptions, ImportReport

TextRow = dict[str, str | None]
StatementReader = Callable[
    [StagedImport, Iterable[tuple[InputFile, Callable[[int], object]]]], None
]
_COURSE_TABLES = ("courses", "enrolments", "assessments", "submissions", "extensions", "groups")


def import_files(
    db: DatabaseSession,
    dataset: str,
    storage_prefix: str,
    names: Sequence[str],
    options: ImportOptions,
    is_admin: bool,
    progress: format_detection.ProgressCallback,
    read_statements: StatementReader | None = None,
) -> ImportReport:
    """Import the uploads in `storage_prefix`, which are stored under their indexes in `names`.

    `read_statements` reads xAPI exports. It is a parameter because `integrations` imports this
    package.
    """
    with db.storage.open_directory(storage_prefix) as directory:
        paths = [directory / str(index) for index in range(len(names))]
        max_bytes = db.settings.max_unpacked_mb * MEGABYTE
        upload_bytes = max(sum(path.stat().st_size for path in paths), 1)

        def stage_files(staged: StagedImport) -> None:
            progress("Recognising the files", 0)
            files: list[InputFile] = []
            for path, name in zip(paths, names, strict=True):
                files += unpack_upload(path, name, max_bytes * path.stat().st_size // upload_bytes)
            counter = format_detection.RowCounter(db.settings.max_rows, progress)
            exports = [f for f in files if read_statements and json_records.has_statements(f)]
            if len(exports) < len(files) or not exports:
                other_files = [file for file in files if file not in exports]
                format_detection.read_files(staged, other_files, counter, is_admin)
            if read_statements and exports:
                staged.merge_profile(Profile())
                read_statements(staged, [_add_to_report(staged, file, counter) for file in exports])
            progress("Matching people", 0.95)

        return pipeline.run_import(db, dataset, stage_files, options)


def _add_to_report(
    staged: StagedImport, file: InputFile, counter: format_detection.RowCounter
) -> tuple[InputFile, Callable[[int], object]]:
    """Return an xAPI export with the callback that counts its statements."""
    source = TableSource(file, {}, 0)
    entry = ImportedFile(name=file.label, source="xAPI statements", rows=0)
    counter.track_source(source, entry)
    staged.report.files.append(entry)
    return file, source.on_rows


def import_rows(
    db: DatabaseSession, dataset: str, table: str, rows: Sequence[dict[str, Any]], caller: Principal
) -> ImportReport:
    """Upsert `rows`, validating them like the rows of a file."""
    if table == "events":
        raise InvalidInputError(f"Send events to /v1/datasets/{dataset}/events.")
    # Rows with the same fields are read together, since an omitted field must keep its value.
    rows_by_fields: dict[frozenset[str], dict[int, TextRow]] = defaultdict(dict)
    for number, row in enumerate(rows, 1):
        cells = {normalise_name(name): _to_text(value) for name, value in row.items()}
        _check_scope(caller, dataset, table, cells)
        rows_by_fields[frozenset(cells)][number] = cells
    if len(rows_by_fields) > 100 or any(not fields or "" in fields for fields in rows_by_fields):
        raise InvalidInputError("`rows` must have named fields, in at most 100 distinct sets.")
    source = TableSource(InputFile("`rows`", BytesIO, 0, 0), {}, 0, decimal=".")
    sheets = [
        Sheet(
            source,
            pl.DataFrame(list(group.values()), dict.fromkeys(sorted(fields), pl.String)),
            pl.Series(list(group)),
        )
        for fields, group in rows_by_fields.items()
    ]

    def stage_rows(staged: StagedImport) -> None:
        staged.merge_profile(Profile())
        if caller.courses is None:
            canonical.load_sheets(staged, table, sheets, source.file.label)
            return
        enrolled = _list_enrolled_students(staged, caller.courses)
        outside_students = staged.base.identities.students - enrolled
        canonical.load_sheets(staged, table, sheets, source.file.label)
        # Otherwise a key could read any student's data by enrolling them first.
        if outside_students & _list_enrolled_students(staged, caller.courses):
            raise ForbiddenError(
                "A key limited to `courses` may not enrol a student from outside them."
                " Use a key for the whole dataset."
            )

    return pipeline.run_import(db, dataset, stage_rows)


def _list_enrolled_students(staged: StagedImport, courses: Sequence[str]) -> set[str]:
    rosters = staged.create_view().load_rosters(courses)
    return {student for roster in rosters.values() for student in roster.students}


def _check_scope(caller: Principal, dataset: str, table: str, row: TextRow) -> None:
    """Raise unless the role and the courses of `caller` allow writing `row` to `table`."""
    canonical.check_write_access(table, caller.role == "admin")
    if caller.role == "integration" and table not in (*_COURSE_TABLES, "students", "aliases"):
        raise ForbiddenError(
            f"The role integration may not change `{table}`. Use a researcher key."
        )
    if caller.courses is not None:
        if table not in _COURSE_TABLES or "url" in row:
            raise ForbiddenError(
                f"This change to `{table}` exceeds the key's `courses`. Use a key for the dataset."
            )
        caller.check_access("such course", dataset, row.get("course") or "")


def _to_text(value: str | float | None) -> str | None:
    return None if value is None else str(value).strip() or None
