"""Commits each live event under a unique key before the response, and compacts them to files."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import batched
from typing import Any
from zoneinfo import ZoneInfo

import orjson
import polars as pl
from sqlalchemy import delete, insert, select

from tellwhy.core.clock import get_utc_now
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import ConflictError, InvalidInputError
from tellwhy.core.storage import create_storage_prefix
from tellwhy.datasets.events import pending
from tellwhy.datasets.orm import Dataset, InboxEvent, Receipt, TableFile
from tellwhy.datasets.parsing.sheets import normalise_name
from tellwhy.datasets.schemas import MAX_MEASURES, EventBatchResult, LiveEvent
from tellwhy.datasets.store import manifest, student_lookup, views
from tellwhy.datasets.store.manifest import LIVE_TABLE
from tellwhy.datasets.store.table_store import read_inbox, write_events
from tellwhy.datasets.tables import TABLES

MAX_COMPACTION_ROWS = 200_000
_MIN_FILES_TO_MERGE = 8  # per course
_MAX_KEYS_PER_QUERY = 10_000
_EVENT_FIELDS = ("course", "student", "activity", "day", "time", "resource", "count")


@dataclass(frozen=True, slots=True)
class InboxMessage:
    """A received event or statement. `event` has the inbox's columns, or is None for no event."""

    key: str
    digest: str
    course: str
    event: dict[str, Any] | None
    voids: str | None = None


def compute_digest(content: Any) -> str:
    try:
        canonical = orjson.dumps(content, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        # JSON integers are unbounded, and orjson supports only 64 bits.
        canonical = json.dumps(content, sort_keys=True).encode()
    return hashlib.blake2b(canonical, digest_size=16).hexdigest()


def derive_keys(digests: Sequence[str], has_times: Sequence[bool]) -> Iterator[str]:
    """Yield idempotency keys for messages without ids. Identical messages get distinct keys.

    The key of a message with a time is the same in any batch. Without a time it depends on the
    batch, since another batch may hold a second, identical click.
    """
    batch, seen = compute_digest(digests), Counter[str]()
    for content, has_time in zip(digests, has_times, strict=True):
        seen[content] += 1
        yield compute_digest([content, seen[content], None if has_time else batch])


def receive_events(
    db: DatabaseSession, dataset: str, events: Sequence[LiveEvent]
) -> EventBatchResult:
    view = views.open_dataset_view(db, dataset, live=False)
    measures = {name: normalise_name(name) for event in events for name in event.model_extra or ()}
    if len(measures) > MAX_MEASURES:
        raise InvalidInputError(
            f"The batch has {len(measures)} measures. Send at most {MAX_MEASURES}."
        )
    for name, column in measures.items():
        if not 0 < len(column) <= 200 or column in TABLES["events"].schema:
            raise InvalidInputError(f"{name[:80]!r} is not a valid measure name. Use another.")
    rows = []
    for event in events:
        row = {field: getattr(event, field) for field in _EVENT_FIELDS}
        if event.time and not event.time.tzinfo:
            zone = view.course_rows.get(event.course, {}).get("timezone") or "UTC"
            row["time"] = event.time.replace(tzinfo=ZoneInfo(zone))
        extra = event.model_extra or {}
        row["measures"] = {measures[n]: v for n, v in extra.items() if v is not None} or None
        row["count"] = event.count or 1
        rows.append(row)
    digests = [
        compute_digest(row | {"time": row["time"] and row["time"].timestamp()}) for row in rows
    ]
    derived = derive_keys(digests, [event.time is not None for event in events])
    messages = [
        InboxMessage(compute_digest(event.id) if event.id else key, content, event.course, row)
        for event, row, content, key in zip(events, rows, digests, derived, strict=True)
    ]
    return store_messages(db, view, messages)


def store_messages(
    db: DatabaseSession, view: views.DatasetView, messages: Sequence[InboxMessage]
) -> EventBatchResult:
    """Store the new `messages`. Ignore repeats, and reject a known key with another digest."""
    dataset = view.pin.dataset
    pending_keys = _find_pending_keys(view, messages)
    row = manifest.lock_dataset(db, dataset)
    stored_digests = _load_digests(db, dataset, [message.key for message in messages])
    new_messages = []
    for number, message in enumerate(messages, 1):
        if message.key not in stored_digests:
            stored_digests[message.key] = message.digest
            new_messages.append(message)
        elif stored_digests[message.key] != message.digest:
            raise ConflictError(
                f"Item {number} of the batch has the `id` of an earlier item, but other content."
                " Give it a unique `id`. None of the batch was stored."
            )
    senders = {message.event["student"] for message in new_messages if message.event}
    erased = student_lookup.find_erased(db, view, senders)
    accepted = [m for m in new_messages if not (m.event and m.event["student"] in erased)]
    receipts, events, received_at = [], [], get_utc_now()
    for position, message in enumerate(accepted, row.position + 1):
        row_key = {"dataset": dataset, "key": message.key, "position": position}
        receipts.append(
            row_key | {"digest": message.digest, "course": message.course, "voids": message.voids}
        )
        if message.event:
            events.append(row_key | message.event | {"received_at": received_at})
    for table, values in ((Receipt, receipts), (InboxEvent, events)):
        if values:
            db.execute(insert(table.__table__), values)  # type: ignore[arg-type]
    row.position += len(accepted)
    db.flush()
    return EventBatchResult(
        accepted=len(accepted),
        repeated=len(messages) - len(new_messages),
        held=sum(message.key in pending_keys for message in accepted),
        erased=len(new_messages) - len(accepted),
    )


def _find_pending_keys(view: views.DatasetView, messages: Sequence[InboxMessage]) -> set[str]:
    keys = set()
    for message in messages:
        if event := message.event:
            course = view.course_by_address.get(message.course, "")
            if pending.get_pending_reason(view, course, event["student"], event["day"] is not None):
                keys.add(message.key)
    return keys


def find_receipt_course(db: DatabaseSession, dataset: str, key: str) -> str | None:
    return db.scalar(select(Receipt.course).where(Receipt.dataset == dataset, Receipt.key == key))


def _load_digests(db: DatabaseSession, dataset: str, keys: Sequence[str]) -> dict[str, str]:
    query = select(Receipt.key, Receipt.digest).where(Receipt.dataset == dataset)
    return {
        key: digest
        for batch in batched(keys, _MAX_KEYS_PER_QUERY, strict=False)
        for key, digest in db.execute(query.where(Receipt.key.in_(batch)))
    }


def compact_inbox(db: DatabaseSession, dataset: str) -> int:
    """Move the oldest inbox events to files, and return their count. Reads are unaffected."""
    version, compacted, parent = manifest.read_dataset_columns(
        db, dataset, Dataset.version, Dataset.compacted, Dataset.storage_prefix
    )
    rows = read_inbox(db, InboxEvent.dataset == dataset, MAX_COMPACTION_ROWS)
    if rows.is_empty():
        return 0
    last_position, prefix = rows["_position"][-1], create_storage_prefix(parent)
    query = select(TableFile).where(manifest.is_live_file(dataset)).order_by(TableFile.position)
    stored, added, merged = db.scalars(query).all(), [], []
    for (course,), part in rows.group_by("course"):
        before = [file for file in stored if file.course == course]
        before = before if len(before) >= _MIN_FILES_TO_MERGE else []
        frames = [db.storage.scan_table(file.path) for file in before]
        combined = pl.concat([*frames, part.lazy().drop("_received")], how="diagonal").collect()
        file = write_events(db.storage, prefix, str(course), combined)
        file.dataset, file.table_name = dataset, LIVE_TABLE
        file.written = file.added = version
        file.position, file.created_at = last_position, part["_received"][-1]
        added.append(file)
        merged += before
    row = manifest.lock_dataset(db, dataset)
    # An erasure may have committed since the rows were read.
    if (row.version, row.compacted) != (version, compacted):
        db.storage.delete(prefix)
        return 0
    for file in merged:
        file.expires_at = get_utc_now() + timedelta(hours=6)
    db.add_all(added)
    is_compacted = InboxEvent.position <= last_position
    db.execute(delete(InboxEvent).where(InboxEvent.dataset == dataset, is_compacted))
    row.compacted = last_position
    return len(rows)
