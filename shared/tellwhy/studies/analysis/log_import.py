"""Importing the decision log of a study that was run with another tool."""

from collections.abc import Iterable
from typing import BinaryIO, Literal

import polars as pl

from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import ConflictError, TooLargeError
from tellwhy.core.settings import MEGABYTE
from tellwhy.datasets.parsing.sheets import read_sheet
from tellwhy.decisions import log, log_parser
from tellwhy.decisions.schemas import LOG_COLUMNS
from tellwhy.studies import service
from tellwhy.studies.analysis.schemas import LogImport
from tellwhy.studies.orm import Study

MAX_UPLOAD_MEGABYTES = 200


def import_logs(
    db: DatabaseSession,
    study: Study,
    files: Iterable[tuple[str, BinaryIO]],
    *,
    replace: bool = False,
    decimal: Literal[".", ","] | None = None,
) -> LogImport:
    if study.protocol != "external":
        raise ConflictError(
            f"This is a `{study.protocol}` study, which collects its own decisions. "
            "Create a study with the protocol `external`, and import the log there."
        )
    parsed, remaining_bytes = [], MAX_UPLOAD_MEGABYTES * MEGABYTE
    for name, file in files:
        content = file.read(remaining_bytes + 1)
        if (remaining_bytes := remaining_bytes - len(content)) < 0:
            raise TooLargeError(f"`files` exceed {MAX_UPLOAD_MEGABYTES} MB. Drop unused columns.")
        parsed.append(log_parser.parse_log(read_sheet(content, name, LOG_COLUMNS, decimal)))
    # The lock serialises imports, so that no row is added twice.
    if service.lock_study(db, study.name).state == "closed":
        raise ConflictError(f"Study {study.name!r} is closed. Clone it to import decisions.")
    logs = [decisions for decisions, _ in parsed]
    added = log.add_decisions(db, study.name, logs, replace=replace)
    decisions_read = pl.concat(logs)
    return LogImport(
        read=decisions_read.height,
        added=added,
        skipped=decisions_read.height - added,
        participants=decisions_read["participant"].n_unique(),
        conditions=decisions_read["condition"].unique().sort().to_list(),
        notes=list(dict.fromkeys(note for _, notes in parsed for note in notes)),
    )
