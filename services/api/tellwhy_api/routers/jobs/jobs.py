from tellwhy.jobs import queue
from tellwhy.jobs.queries import find_job, select_visible_jobs
from tellwhy.jobs.schemas import Job
from tellwhy_api.web.dependencies import DatabaseSession, Staff
from tellwhy_api.web.pagination import Listing, Page
from tellwhy_api.web.routing import create_api_router

router = create_api_router("Jobs")


@router.get("/jobs", operation_id="list_jobs")
def list_jobs(caller: Staff, db: DatabaseSession, listing: Listing) -> Page[Job]:
    """List jobs, newest first. A researcher sees their dataset's, and other keys their own."""
    return listing.paginate_query(db, select_visible_jobs(caller), Job)


@router.get("/jobs/{id}", operation_id="get_job")
def get_job(id: str, caller: Staff, db: DatabaseSession) -> Job:
    """Get a job's stage and progress, and its result or error once it has ended."""
    return Job.model_validate(find_job(db, caller, id))


@router.post("/jobs/{id}/cancel", operation_id="cancel_job")
def cancel_job(id: str, caller: Staff, db: DatabaseSession) -> Job:
    """Cancel a job. None of its output becomes visible."""
    job = find_job(db, caller, id)
    queue.cancel_job(db, job)
    return Job.model_validate(job)


@router.delete("/jobs/{id}", operation_id="delete_job", status_code=204)
def delete_job(id: str, caller: Staff, db: DatabaseSession) -> None:
    """Delete a job, cancelling it if it has not ended."""
    queue.delete_job(db, find_job(db, caller, id))
