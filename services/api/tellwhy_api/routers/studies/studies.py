from typing import Any

from fastapi import Request, Response

from tellwhy.jobs.schemas import Job
from tellwhy.studies import queries, service
from tellwhy.studies.design.design import drop_completion_settings, hash_document
from tellwhy.studies.orm import Study
from tellwhy.studies.schemas import (
    CloneRequest,
    Invitation,
    Preregistration,
    StimulusPreview,
    StimulusRow,
    StudyDetail,
    StudyRequest,
    StudySummary,
    StudyUpdate,
)
from tellwhy_api.web.dependencies import DatabaseSession, Researcher
from tellwhy_api.web.pagination import Listing, Page
from tellwhy_api.web.rendering import get_public_url
from tellwhy_api.web.routing import create_api_router
from tellwhy_api.web.studies_dependencies import ReadableStimulus, ReadableStudy

router = create_api_router("Studies")

_CREATED_RESPONSE: dict[int | str, dict[str, Any]] = {
    201: {"model": StudyDetail, "description": "No model was needed, so the study is ready"}
}


@router.get("/studies/{study}", operation_id="get_study")
def get_study(request: Request, study: ReadableStudy, db: DatabaseSession) -> StudyDetail:
    """Return the design with its defaults, the feature sets, and the participant counts."""
    return service.describe_study(db, study, get_public_url(request))


def _build_response(
    request: Request, response: Response, db: DatabaseSession, result: Any, status: int
) -> Any:
    if isinstance(result, Study):
        response.status_code = status
        return get_study(request, result, db)
    response.status_code = 202
    return Job.model_validate(result)


@router.post("/studies", operation_id="create_study", status_code=202, responses=_CREATED_RESPONSE)
def create_study(
    body: StudyRequest,
    request: Request,
    response: Response,
    caller: Researcher,
    db: DatabaseSession,
) -> Job | StudyDetail:
    """Create a draft. It exists once the job has built its feature sets and stimuli."""
    settings = body.model_dump(mode="json", exclude_unset=True, exclude={"name"})
    result = service.submit_study(db, caller, body.name, settings)
    return _build_response(request, response, db, result, 201)


@router.get("/studies", operation_id="list_studies")
def list_studies(caller: Researcher, db: DatabaseSession, listing: Listing) -> Page[StudySummary]:
    """List the studies, newest first."""
    return listing.paginate_query(db, queries.select_studies(caller.dataset), StudySummary)


@router.patch(
    "/studies/{study}",
    operation_id="change_study",
    responses={202: {"model": Job, "description": "Being rebuilt"}},
)
def update_study(
    study: ReadableStudy,
    body: StudyUpdate,
    request: Request,
    response: Response,
    caller: Researcher,
    db: DatabaseSession,
) -> StudyDetail | Job:
    """Set the recruitment settings at any time, and any other setting of a draft.

    A change of design rebuilds the stimuli, and deletes pilot and simulated participants.
    """
    result = service.update_study(db, caller, study, body.model_dump())
    return _build_response(request, response, db, result, 200)


@router.post(
    "/studies/{study}/clones",
    operation_id="clone_study",
    status_code=202,
    responses=_CREATED_RESPONSE,
)
def clone_study(
    study: ReadableStudy,
    body: CloneRequest,
    request: Request,
    response: Response,
    caller: Researcher,
    db: DatabaseSession,
) -> Job | StudyDetail:
    """Create a draft from this study's settings and seed, with a new completion code.

    Settings in the body override the study's.
    """
    settings = drop_completion_settings(study.settings) | body.model_dump(exclude={"name"})
    result = service.submit_study(db, caller, body.name, settings)
    return _build_response(request, response, db, result, 201)


@router.delete("/studies/{study}", operation_id="delete_study", status_code=204)
def delete_study(study: ReadableStudy, db: DatabaseSession) -> None:
    """Delete a study with its stimuli, participants and answers."""
    service.delete_row(db, study)


@router.post("/studies/{study}/pilot", operation_id="pilot_study")
def pilot_study(request: Request, study: ReadableStudy, db: DatabaseSession) -> Invitation:
    """Return the pilot link, whose participants form a separate cohort."""
    service.require_public_datasets(db, study)
    return service.build_invitation(study, get_public_url(request), pilot=True)


@router.post("/studies/{study}/open", operation_id="open_study")
def open_study(request: Request, study: ReadableStudy, db: DatabaseSession) -> Invitation:
    """Freeze the design, exclusion rules and primary outcomes, and admit participants."""
    return service.build_invitation(service.open_study(db, study.name), get_public_url(request))


@router.post("/studies/{study}/close", operation_id="close_study")
def close_study(study: ReadableStudy, db: DatabaseSession) -> StudySummary:
    """Permanently stop accepting participants and answers."""
    return StudySummary.model_validate(service.close_study(db, study.name))


@router.get("/studies/{study}/preregistration", operation_id="get_preregistration")
def get_preregistration(study: ReadableStudy, db: DatabaseSession) -> Preregistration:
    """Return the document that opening freezes, with its hash."""
    document = service.get_preregistration(db, study)
    frozen = study.design_hash is not None
    return Preregistration(sha256=hash_document(document), frozen=frozen, document=document)


@router.get("/studies/{study}/stimuli", operation_id="list_stimuli")
def list_stimuli(study: ReadableStudy, db: DatabaseSession, listing: Listing) -> Page[StimulusRow]:
    """List the pool from which each participant's tasks are sampled."""
    return listing.paginate_query(db, queries.select_stimuli(study.name), StimulusRow)


@router.get(
    "/studies/{study}/stimuli/{id}",
    operation_id="preview_stimulus",
    response_model_exclude_unset=True,
)
def preview_stimulus(study: ReadableStudy, stimulus: ReadableStimulus) -> StimulusPreview:
    """Return a stimulus, with its steps in each condition."""
    return service.preview_stimulus(study, stimulus)


@router.delete("/studies/{study}/stimuli/{id}", operation_id="withdraw_stimulus", status_code=204)
def withdraw_stimulus(stimulus: ReadableStimulus, db: DatabaseSession) -> None:
    """Remove a stimulus from the pool. Its decisions remain, and participants skip its task."""
    service.delete_row(db, stimulus)
