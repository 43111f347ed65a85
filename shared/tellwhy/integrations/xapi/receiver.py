"""Receives xAPI statements as live events. It stores only the fields that features need."""

from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from tellwhy.access.principal import Principal
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import TellwhyError, TooLargeError
from tellwhy.datasets.events import inbox
from tellwhy.datasets.schemas import MAX_BATCH_SIZE, EventBatchResult
from tellwhy.datasets.store import views
from tellwhy.integrations.xapi.events import build_event, find_course, get_actor_alias
from tellwhy.integrations.xapi.statements import VOIDED_VERB, Statement, StatementRef


def receive_statements(
    db: DatabaseSession, caller: Principal, dataset: str, body: Any
) -> tuple[list[str], EventBatchResult]:
    """Store the batch `body` atomically, and return the statement ids in order with the counts."""
    statements = _validate_batch(body if isinstance(body, list) else [body])
    view = views.open_dataset_view(db, dataset, live=False)
    courses = [find_course(statement, view.course_by_address) for statement in statements]
    events = list(map(build_event, statements, courses, strict=True))
    digests = [
        _compute_digest(s, event is not None) for s, event in zip(statements, events, strict=True)
    ]
    derived = inbox.derive_keys(digests, [s.timestamp is not None for s in statements])
    messages = []
    for statement, course, event, digest, derived_key in zip(
        statements, courses, events, digests, derived, strict=True
    ):
        key = statement.id or _format_uuid(derived_key)
        if course:
            caller.check_access(f"course {course!r}", dataset, course)
        if statement.verb.id == VOIDED_VERB and isinstance(statement.object, StatementRef):
            target = statement.object.id
            if caller.courses is not None:
                target_course = inbox.find_receipt_course(db, dataset, target)
                caller.check_access("such statement to void", dataset, target_course or "")
            messages.append(inbox.InboxMessage(key, digest, course, None, voids=target))
        else:
            messages.append(inbox.InboxMessage(key, digest, course, event))
    return [message.key for message in messages], inbox.store_messages(db, view, messages)


def _compute_digest(statement: Statement, is_click: bool) -> str:
    if statement.id or not statement.timestamp:
        return inbox.compute_digest(statement.model_dump(exclude_none=True))
    # Moodle rebuilds a statement to resend it, with a new registration and the current names.
    target = statement.object.model_dump(exclude_none=True)
    actor = get_actor_alias(statement.actor)
    return inbox.compute_digest([actor, statement.verb.id, target, statement.timestamp, is_click])


def _validate_batch(batch: Sequence[Any]) -> list[Statement]:
    if len(batch) > MAX_BATCH_SIZE:
        raise TooLargeError(
            f"The batch has {len(batch):,} statements. Send at most {MAX_BATCH_SIZE:,}."
        )
    statements, ids = [], set()
    for number, item in enumerate(batch, 1):
        try:
            statement = Statement.model_validate(item)
        except ValidationError as error:
            raise _build_statement_error(number, describe_validation_error(error)) from None
        if statement.id and statement.id in ids:
            raise _build_statement_error(number, "its `id` is not unique in the batch")
        ids.add(statement.id)
        statements.append(statement)
    return statements


def describe_validation_error(error: ValidationError) -> str:
    first = error.errors()[0]
    location = ".".join(map(str, first["loc"]))[:200]
    messages = {
        "model_type": "must be a JSON object",
        "extra_forbidden": "there is no such property",
    }
    problem = messages.get(first["type"]) or first["msg"].removeprefix("Value error, ")[:300]
    return f"`{location}`: {problem}" if location else problem


def _build_statement_error(number: int, problem: str) -> TellwhyError:
    return TellwhyError(
        f"Statement {number} is not valid: {problem}. None of the batch was stored."
    )


def _format_uuid(digits: str) -> str:
    """Format 32 hexadecimal `digits` as a version 8 UUID, the version for custom derivations."""
    return f"{digits[:8]}-{digits[8:12]}-8{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"
