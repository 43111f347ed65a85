"""Receives a Caliper envelope as live events. It stores only the fields that features need."""

from typing import Any

from pydantic import ValidationError

from tellwhy.access.principal import Principal
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import InvalidInputError, TellwhyError, TooLargeError
from tellwhy.datasets.events import inbox
from tellwhy.datasets.schemas import MAX_BATCH_SIZE, EventBatchResult
from tellwhy.datasets.store import student_lookup, views
from tellwhy.integrations.caliper import matching
from tellwhy.integrations.caliper.envelopes import DATA_VERSIONS, CaliperEvent, Envelope
from tellwhy.integrations.caliper.events import build_event, is_student_action
from tellwhy.integrations.xapi.receiver import describe_validation_error


def receive_envelope(
    db: DatabaseSession, caller: Principal, dataset: str, body: Any
) -> EventBatchResult:
    """Store the events of the envelope `body` atomically."""
    events = _validate_envelope(body)
    view = views.open_dataset_view(db, dataset, live=False)
    course_matcher = matching.CourseMatcher(view.course_by_address)
    actors = [matching.list_actor_identifiers(event.actor) for event in events]
    erased = student_lookup.find_erased(db, view, {name for names in actors for name in names})
    messages = []
    for event, identifiers in zip(events, actors, strict=True):
        row = None
        if course := course_matcher.find_course(event):
            # The error names the group as sent, since the course's id may be out of scope.
            caller.check_access(f"course {event.group and event.group.id!r}", dataset, course)
            if is_student_action(event):
                student = matching.select_identifier(identifiers, view.identities, erased)
                row = build_event(event, course, student)
        key = inbox.compute_digest(["caliper", event.id.lower()])
        # The digest omits the matched course and student, which may change before a retry.
        content = [event.actor.id, event.action, event.object.id, event.event_time.isoformat()]
        messages.append(inbox.InboxMessage(key, inbox.compute_digest(content), course, row))
    return inbox.store_messages(db, view, messages)


def _validate_envelope(body: Any) -> list[CaliperEvent]:
    """Return the events of `body`. The specification reserves status 422 for `dataVersion`."""
    try:
        envelope = Envelope.model_validate(body)
    except ValidationError as error:
        problem = describe_validation_error(error)
        raise TellwhyError(f"The body is not a Caliper envelope: {problem}.") from None
    if envelope.data_version not in DATA_VERSIONS:
        raise InvalidInputError(
            f"`dataVersion` is {envelope.data_version[:80]!r}. Send {' or '.join(DATA_VERSIONS)}."
        )
    if len(envelope.data) > MAX_BATCH_SIZE:
        raise TooLargeError(
            f"`data` has {len(envelope.data):,} items. Send at most {MAX_BATCH_SIZE:,}."
        )
    events = []
    for number, item in enumerate(envelope.data, 1):
        if "action" not in item and not str(item.get("type", "Event")).endswith("Event"):
            continue  # an entity description
        try:
            events.append(CaliperEvent.model_validate(item))
        except ValidationError as error:
            raise TellwhyError(
                f"Item {number} of `data` is not valid: {describe_validation_error(error)}."
                " None of the envelope was stored."
            ) from None
    return events
