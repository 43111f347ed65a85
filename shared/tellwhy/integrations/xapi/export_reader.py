"""Imports a learning record store's export of xAPI statements as events."""

from collections.abc import Callable, Iterable, Iterator
from itertools import batched
from typing import Any

import polars as pl
from pydantic import ValidationError

from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.ingestion.event_writer import add_events
from tellwhy.datasets.ingestion.staging import StagedImport
from tellwhy.datasets.parsing import json_records
from tellwhy.datasets.parsing.input_files import InputFile
from tellwhy.datasets.tables import TABLES
from tellwhy.integrations.xapi import receiver
from tellwhy.integrations.xapi.events import build_event, find_course
from tellwhy.integrations.xapi.statements import VOIDED_VERB, Statement, StatementRef

BATCH_SIZE = 10_000
_SCHEMA = {name: dtype for name, dtype in TABLES["events"].schema.items() if name != "day"}


def read_statements(
    staged: StagedImport, files: Iterable[tuple[InputFile, Callable[[int], object]]]
) -> None:
    """Add the events of `files`, each paired with a callback that takes a statement count."""
    files = list(files)
    # A voiding statement can precede its target, or be in another file.
    voided_ids = {
        statement.object.id
        for file, _ in files
        for number, item in _read_items(file)
        if isinstance(verb := item.get("verb"), dict) and verb.get("id") == VOIDED_VERB
        if isinstance((statement := _validate_statement(file, number, item)).object, StatementRef)
    }
    for file, on_rows in files:
        add_events(staged, file.label, _read_events(staged, file, voided_ids, on_rows))


def _read_items(file: InputFile) -> Iterator[tuple[int, dict[str, Any]]]:
    """Unwrap arrays, pages (`statements`) and a record store's own records (`statement`)."""
    number = 0
    for record in json_records.read_records(file):
        items = record.get("statements", record) if isinstance(record, dict) else record
        for item in items if isinstance(items, list) else [items]:
            number += 1
            statement = item.get("statement", item) if isinstance(item, dict) else item
            if not isinstance(statement, dict):
                raise InvalidInputError(f"{file.name}, statement {number}: must be a JSON object.")
            yield number, statement


def _validate_statement(file: InputFile, number: int, item: dict[str, Any]) -> Statement:
    try:
        timestamp = item.get("timestamp") or item.get("stored")
        return Statement.model_validate(item | {"timestamp": timestamp} if timestamp else item)
    except ValidationError as error:
        problem = receiver.describe_validation_error(error)
        raise InvalidInputError(f"{file.name}, statement {number}: {problem}.") from None


def _read_events(
    staged: StagedImport, file: InputFile, voided_ids: set[str], on_rows: Callable[[int], object]
) -> Iterator[pl.DataFrame]:
    course_by_address = staged.create_view().course_by_address
    seen_ids: set[str] = set()
    has_known_course = False
    for batch in batched(_read_items(file), BATCH_SIZE, strict=False):
        on_rows(len(batch))
        events = []
        for number, item in batch:
            statement = _validate_statement(file, number, item)
            course = course_by_address.get(find_course(statement, course_by_address))
            has_known_course |= course is not None
            if statement.verb.id == VOIDED_VERB or statement.id in voided_ids:
                reason = "These statements are voided, or void another."
            elif statement.id in seen_ids:
                reason = "These statements repeat the `id` of an earlier one."
            elif course is None:
                reason = "These statements name no course, or one whose `url` is not in `courses`."
            elif (event := build_event(statement, course)) is None:
                reason = "These statements are not a student's own action."
            elif statement.timestamp is None:
                raise InvalidInputError(
                    f"{file.name}, statement {number}: has neither `timestamp` nor `stored`."
                )
            else:
                events.append(event)
                seen_ids.update([statement.id] if statement.id else [])
                continue
            staged.add_note("skipped", reason, file.label, 1)
        yield pl.DataFrame({name: [event[name] for event in events] for name in _SCHEMA}, _SCHEMA)
    if not has_known_course:
        raise InvalidInputError(
            f"{file.name}: no statement names a course of the dataset. Import a `courses` table"
            " whose `url` is each course's activity id, before this file or with it."
        )
