"""Routes that create, publish, share and compare scorings."""

from typing import Annotated, Any

from fastapi import Depends

from tellwhy.access import audit
from tellwhy.access.principal import build_not_found_error
from tellwhy.integrations.watch import schedule
from tellwhy.jobs.schemas import Job
from tellwhy.models import service as models_service
from tellwhy.predictions import permissions, publishing, queries, service
from tellwhy.predictions.orm import Scoring
from tellwhy.predictions.schemas import (
    Agreement,
    Difference,
    ScoringRequest,
    ScoringResponse,
    SharingRequest,
)
from tellwhy_api.web.dependencies import (
    Admin,
    DatabaseSession,
    ResearchDataset,
    Researcher,
    Staff,
    find_dataset,
)
from tellwhy_api.web.models_dependencies import ReadableModel
from tellwhy_api.web.pagination import Listing, Page
from tellwhy_api.web.predictions_dependencies import ReadableScoring
from tellwhy_api.web.routing import create_api_router

router = create_api_router("Scorings")


@router.post("/models/{model}/scorings", operation_id="score_courses", status_code=202)
def score_courses(model: ReadableModel, request: ScoringRequest, db: DatabaseSession) -> Job:
    """Predict and explain every student enrolled in the given courses on the model's day.

    If one of the courses is ineligible, the job fails with the reason and stores nothing.
    """
    return Job.model_validate(service.submit_scoring(db, model, request))


@router.get("/models/{model}/scorings", operation_id="list_model_scorings")
def list_model_scorings(
    model: ReadableModel, db: DatabaseSession, listing: Listing
) -> Page[ScoringResponse]:
    """List a model's scorings."""
    scorings = queries.select_scorings(Scoring.model == model.name)
    return listing.paginate_query(db, scorings, ScoringResponse)


@router.get("/datasets/{dataset}/scorings", operation_id="list_scorings")
def list_scorings(
    dataset: str, caller: Staff, db: DatabaseSession, listing: Listing
) -> Page[ScoringResponse]:
    """List a dataset's scorings. Only researchers see unpublished ones."""
    in_dataset = Scoring.dataset == find_dataset(db, caller, dataset).name
    scorings = permissions.select_scorings(db, caller, in_dataset)
    return listing.paginate_query(db, scorings, ScoringResponse)


@router.get("/scorings/{scoring}", operation_id="get_scoring")
def get_scoring(scoring: ReadableScoring) -> ScoringResponse:
    """Return a scoring: one model's run over one course, with its freshness and status."""
    return ScoringResponse.model_validate(scoring)


@router.post("/scorings/{scoring}/publish", operation_id="publish_scoring")
def publish_scoring(
    caller: Researcher, scoring: ReadableScoring, db: DatabaseSession
) -> ScoringResponse:
    """Publish a trial. It replaces the published scorings of its day and of later days."""
    publishing.publish_scoring(db, caller, scoring)
    publishing.prune_scorings(db, scoring.dataset)
    return ScoringResponse.model_validate(permissions.find_scoring(db, caller, scoring.id))


@router.delete("/scorings/{scoring}", operation_id="delete_scoring", status_code=204)
def delete_scoring(caller: Researcher, scoring: ReadableScoring, db: DatabaseSession) -> None:
    """Delete a scoring. If it was current, the previous published day becomes current."""
    publishing.delete_scoring(db, caller, scoring)


@router.delete(
    "/datasets/{dataset}/courses/{course}/publication",
    operation_id="withdraw_course",
    status_code=204,
)
def withdraw_course(
    dataset: ResearchDataset, course: str, caller: Researcher, db: DatabaseSession
) -> None:
    """Unpublish a course's predictions and stop its watch. The latest ones stay as trials."""
    schedule.withdraw_course(db, dataset.name, course)
    audit.record_action(db, caller, "scoring.withdraw", dataset.name, course=course)


@router.get("/datasets/{dataset}/sharing", operation_id="get_sharing")
def get_sharing(dataset: str, caller: Staff, db: DatabaseSession) -> SharingRequest:
    """Return whether students may see their own outlook."""
    return permissions.get_visible_sharing(db, caller, find_dataset(db, caller, dataset).name)


@router.put("/datasets/{dataset}/sharing", operation_id="set_sharing")
def set_sharing(
    dataset: str, request: SharingRequest, caller: Admin, db: DatabaseSession
) -> SharingRequest:
    """Let students see their own published outlook, through a token or LTI. Off by default."""
    permissions.set_sharing(db, find_dataset(db, caller, dataset).name, request)
    audit.record_action(db, caller, "sharing.on" if request.students else "sharing.off", dataset)
    return request


def _load_pairs(model: ReadableModel, other: str, db: DatabaseSession) -> Any:
    second = models_service.get_model(db, other)
    if second.dataset != model.dataset:
        raise build_not_found_error(f"model {other!r}")
    return service.load_prediction_pairs(db, model, second)


Pairs = Annotated[Any, Depends(_load_pairs)]


@router.get("/models/{model}/agreement/{other}", operation_id="compare_predictions")
def compare_predictions(pairs: Pairs, listing: Listing) -> Page[Agreement]:
    """Measure the agreement of two models in each course that both have scored."""
    from tellwhy.predictions import comparison

    return listing.paginate_frame(comparison.compute_agreement(pairs))


@router.get("/models/{model}/differences/{other}", operation_id="list_prediction_differences")
def list_prediction_differences(pairs: Pairs, listing: Listing) -> Page[Difference]:
    """List two models' estimates for each student, the largest difference first."""
    return listing.paginate_frame(pairs)
