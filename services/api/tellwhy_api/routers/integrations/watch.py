"""Routes that keep running courses scored."""

from tellwhy.integrations import queries
from tellwhy.integrations.watch import schedule
from tellwhy.integrations.watch.schemas import WatchRequest, WatchResponse
from tellwhy.jobs.schemas import Job
from tellwhy_api.web.dependencies import DatabaseSession, ResearchDataset
from tellwhy_api.web.pagination import Listing, Page
from tellwhy_api.web.routing import create_api_router

router = create_api_router("Watches")
WATCH_PATH = "/datasets/{dataset}/courses/{course}/watch"


@router.post(WATCH_PATH, operation_id="watch_course", status_code=202)
def watch_course(
    dataset: ResearchDataset, course: str, db: DatabaseSession, request: WatchRequest | None = None
) -> Job:
    """Train a model for each week of a running course, and keep its predictions published.

    The job publishes all weeks so far. Repeating the request replaces the options and checks again.
    """
    job = schedule.start_watch(db, dataset.name, course, request or WatchRequest())
    return Job.model_validate(job)


@router.get(WATCH_PATH, operation_id="get_watch")
def get_watch(dataset: ResearchDataset, course: str, db: DatabaseSession) -> WatchResponse:
    """Return the times of a watch's last and next check, and why any week is unpublished."""
    return WatchResponse.model_validate(queries.get_watch(db, dataset.name, course))


@router.delete(WATCH_PATH, operation_id="end_watch", status_code=204)
def end_watch(dataset: ResearchDataset, course: str, db: DatabaseSession) -> None:
    """Stop watching a course. Its published predictions stay published."""
    schedule.stop_watch(db, queries.get_watch(db, dataset.name, course))


@router.get("/datasets/{dataset}/watches", operation_id="list_watches")
def list_watches(
    dataset: ResearchDataset, db: DatabaseSession, listing: Listing
) -> Page[WatchResponse]:
    """List a dataset's watches."""
    return listing.paginate_query(db, queries.select_watches(dataset.name), WatchResponse)
