"""Transactions that save and delete connectors, and that schedule their syncs."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from sqlalchemy import select

from tellwhy.access import audit
from tellwhy.access.principal import Principal
from tellwhy.core.clock import get_utc_now
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import ConflictError, RateLimitError
from tellwhy.datasets.store import manifest
from tellwhy.integrations.connectors import credentials, queries
from tellwhy.integrations.connectors.job_types import SYNC_CONNECTOR, SyncArguments
from tellwhy.integrations.connectors.orm import Connector
from tellwhy.integrations.connectors.schemas import (
    ConnectionCheck,
    ConnectorRequest,
    ConnectorResponse,
    PlatformCourse,
)
from tellwhy.integrations.connectors.source import SourceSettings, open_source
from tellwhy.integrations.watch import schedule
from tellwhy.integrations.watch.schemas import WatchRequest
from tellwhy.jobs import queue
from tellwhy.jobs.orm import JobRow

# Lets the caller request the first sync, and so receive its report.
FIRST_SYNC_DELAY = timedelta(seconds=10)


def check_connection(request: ConnectorRequest) -> ConnectionCheck:
    from tellwhy.integrations.connectors.download import select_courses

    with open_source(_build_source_settings(request)) as source:
        source.check_access()
        courses = select_courses(source.list_courses(), request.courses, {})
    return ConnectionCheck(courses=[PlatformCourse.model_validate(course) for course in courses])


def save_connector(
    db: DatabaseSession, caller: Principal, dataset: str, name: str, request: ConnectorRequest
) -> Connector:
    """Test the connection, then create the connector or replace its settings."""
    if isinstance(request.watch, WatchRequest):
        schedule.build_recipe(db, dataset, request.watch)
    settings = _build_source_settings(request)
    with open_source(settings) as source:
        source.check_access()
    manifest.lock_dataset(db, dataset)
    for other in queries.list_connectors(db, dataset):
        if (other.name == name) != (other.kind == request.kind):
            raise ConflictError(
                f"Dataset {dataset} has the {other.kind} connector {other.name!r}. A dataset has"
                " one connector per kind: replace or delete it, or use another name or dataset."
            )
    connector = db.get(Connector, (dataset, name))
    options = request.model_dump(mode="json", exclude={"url", "token"})
    options["url"] = request.get_public_url()
    if connector is None:
        connector = Connector(dataset=dataset, name=name, kind=request.kind, state={})
        db.add(connector)
    else:
        _cancel_sync(db, connector)
        if any(options[key] != connector.options[key] for key in ("url", "table_prefix")):
            connector.state = _clear_cursors(connector.state)
    connector.options, connector.problems = options, []
    connector.encrypted_credentials = credentials.encrypt_credentials(
        db.settings, settings.url, settings.token
    )
    interval = timedelta(minutes=request.every_minutes)
    connector.due_at = get_utc_now() + min(interval, FIRST_SYNC_DELAY)
    db.flush()
    audit.record_action(db, caller, "connector.save", dataset, subject=name)
    return connector


def _clear_cursors(state: dict[str, Any]) -> dict[str, Any]:
    courses = state.get("courses", {})
    courses = {id: courses[id] | {"cursor_key": None} for id in courses}
    return state | {"courses": courses, "source_state": {}}


def _build_source_settings(request: ConnectorRequest) -> SourceSettings:
    return SourceSettings(
        url=request.url.get_secret_value(),
        token=request.token.get_secret_value() if request.token else None,
        **request.model_dump(include={"kind", *credentials.SOURCE_OPTIONS}, exclude_none=True),
    )


def build_response(connector: Connector) -> ConnectorResponse:
    columns = ConnectorResponse.model_fields.keys() & Connector.__table__.c.keys()
    return ConnectorResponse(**connector.options | {c: getattr(connector, c) for c in columns})


def delete_connector(db: DatabaseSession, caller: Principal, connector: Connector) -> None:
    """Delete `connector` with its credentials. The synced rows and the watches stay."""
    _cancel_sync(db, connector)
    db.delete(connector)
    audit.record_action(db, caller, "connector.delete", connector.dataset, subject=connector.name)


def submit_sync(db: DatabaseSession, connector: Connector, dry_run: bool = False) -> JobRow:
    arguments = SyncArguments(connector=connector.name, dry_run=dry_run)
    key = f"{connector.name}/dry-run" if dry_run else connector.name
    job = queue.submit_job(db, SYNC_CONNECTOR, connector.dataset, arguments, deduplication_key=key)
    if not dry_run:
        connector.job = job.id
        connector.due_at = get_utc_now() + timedelta(minutes=connector.options["every_minutes"])
    return job


def submit_due_syncs(db: DatabaseSession) -> None:
    for connector in db.scalars(select(Connector).where(Connector.due_at <= get_utc_now())).all():
        with suppress(RateLimitError):  # it stays due, without blocking other datasets
            submit_sync(db, connector)


def _cancel_sync(db: DatabaseSession, connector: Connector) -> None:
    queue.end_jobs(db, JobRow.id == connector.job, "cancelled", stage="Cancelled")
