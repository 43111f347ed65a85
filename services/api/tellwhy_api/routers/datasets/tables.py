"""Routes that read and upsert a dataset's tables, and receive live events."""

from typing import Annotated, Any

from fastapi import Query

from tellwhy.datasets.schemas import (
    ActivityCount,
    CourseSummary,
    EventBatch,
    EventBatchResult,
    ImportReport,
    PendingEvents,
    RowBatch,
    TableName,
)
from tellwhy.integrations.watch import schedule
from tellwhy_api.web.datasets_dependencies import DataSender
from tellwhy_api.web.dependencies import DatabaseSession, ResearchDataset, find_dataset
from tellwhy_api.web.pagination import Listing, Page
from tellwhy_api.web.routing import create_api_router

router = create_api_router("Tables")


@router.get("/datasets/{dataset}/tables/{table}", operation_id="get_table")
def get_table(
    dataset: ResearchDataset,
    table: TableName,
    db: DatabaseSession,
    listing: Listing,
    course: Annotated[list[str] | None, Query(max_length=1000, description="Course filter")] = None,
) -> Page[dict[str, Any]]:
    """Get a canonical table, including live events."""
    from tellwhy.datasets.store import views

    return listing.paginate_frame(views.open_dataset_view(db, dataset.name, course).scan(table))


@router.post("/datasets/{dataset}/tables/{table}", operation_id="add_rows")
def add_rows(
    dataset: str, table: TableName, request: RowBatch, caller: DataSender, db: DatabaseSession
) -> ImportReport:
    """Add rows, or correct those with the same key. It can be undone like any import."""
    from tellwhy.datasets.ingestion import uploads

    find_dataset(db, caller, dataset)
    return uploads.import_rows(db, dataset, table, request.rows, caller)


@router.post("/datasets/{dataset}/events", operation_id="send_events")
def send_events(
    dataset: str, request: EventBatch, caller: DataSender, db: DatabaseSession
) -> EventBatchResult:
    """Add live events. They are on disk before the response, and a retry never counts twice."""
    from tellwhy.datasets.events import inbox

    find_dataset(db, caller, dataset)
    for course in {event.course for event in request.events}:
        caller.check_access(f"course {course!r}", dataset, course)
    return inbox.receive_events(db, dataset, request.events)


@router.get("/datasets/{dataset}/held", operation_id="list_held_events")
def list_pending_events(
    dataset: ResearchDataset, db: DatabaseSession, listing: Listing
) -> Page[PendingEvents]:
    """List the events that do not count yet, by course and identifier, with the reason."""
    from tellwhy.datasets.events import pending
    from tellwhy.datasets.store import views

    view = views.open_dataset_view(db, dataset.name)
    return listing.paginate_items(pending.list_pending_events(view))


@router.get("/datasets/{dataset}/courses", operation_id="list_courses")
def list_courses(
    dataset: str, caller: DataSender, db: DatabaseSession, listing: Listing
) -> Page[CourseSummary]:
    """List each course's dates, size and latest data, and whether it has finished."""
    from tellwhy.datasets.store import views

    find_dataset(db, caller, dataset)
    view = views.open_dataset_view(db, dataset, caller.courses)
    return listing.paginate_items(view.summarise_courses())


@router.delete(
    "/datasets/{dataset}/courses/{course}", operation_id="remove_course", status_code=204
)
def remove_course(dataset: ResearchDataset, course: str, db: DatabaseSession) -> None:
    """Remove a course, as an import that can be undone. Its live events are held."""
    from tellwhy.datasets.ingestion import pipeline

    pipeline.remove_course(db, dataset.name, course)
    schedule.withdraw_course(db, dataset.name, course)


@router.get("/datasets/{dataset}/activities", operation_id="list_activities")
def list_activities(
    dataset: ResearchDataset, db: DatabaseSession, listing: Listing
) -> Page[ActivityCount]:
    """List the logged activities, each with its common activity and event count."""
    from tellwhy.datasets.store import views

    return listing.paginate_items(views.open_dataset_view(db, dataset.name).count_activities())
