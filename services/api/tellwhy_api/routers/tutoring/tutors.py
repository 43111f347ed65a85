from tellwhy.jobs.schemas import Job
from tellwhy.tutoring import queries, service
from tellwhy.tutoring.schemas import (
    ActionRow,
    DiscoveryRequest,
    GivenHintRow,
    HintEdit,
    HintRequestRow,
    LearnerRow,
    Pacing,
    TutorHint,
    TutorReport,
    TutorRule,
    TutorSummary,
)
from tellwhy_api.web.dependencies import DatabaseSession, Researcher, find_dataset
from tellwhy_api.web.pagination import Listing, Page
from tellwhy_api.web.routing import create_api_router
from tellwhy_api.web.tutoring_dependencies import ReadableTutor

router = create_api_router("Tutors")


@router.post("/tutors", operation_id="discover_behaviours", status_code=202)
def discover_behaviours(request: DiscoveryRequest, caller: Researcher, db: DatabaseSession) -> Job:
    """Discover the habits associated with learning, from a dataset's events and scores."""
    find_dataset(db, caller, request.dataset)
    return Job.model_validate(service.submit_discovery(db, request))


@router.get("/tutors", operation_id="list_tutors")
def list_tutors(caller: Researcher, db: DatabaseSession, listing: Listing) -> Page[TutorSummary]:
    """List tutors, newest first."""
    return listing.paginate_query(db, queries.select_tutors(caller.dataset), TutorSummary)


@router.get("/tutors/{tutor}", operation_id="get_tutor")
def get_tutor(tutor: ReadableTutor) -> TutorReport:
    """Get a tutor's clusters, significance test, rules, accuracy and hints."""
    return service.build_report(tutor)


@router.patch("/tutors/{tutor}", operation_id="set_tutor_pacing")
def set_tutor_pacing(tutor: ReadableTutor, change: Pacing, db: DatabaseSession) -> Pacing:
    """Change when hints are given. Only the fields that are sent change."""
    return service.set_pacing(db, tutor, change)


@router.delete("/tutors/{tutor}", operation_id="delete_tutor", status_code=204)
def delete_tutor(tutor: ReadableTutor, db: DatabaseSession) -> None:
    """Delete a tutor, with its learners' actions, hints and requests."""
    service.delete_with_records(db, tutor)


@router.get("/tutors/{tutor}/rules", operation_id="list_tutor_rules")
def list_tutor_rules(tutor: ReadableTutor, listing: Listing) -> Page[TutorRule]:
    """List each group's rules, by descending weight."""
    return listing.paginate_items(service.build_report(tutor).rules)


@router.get("/tutors/{tutor}/hints", operation_id="list_tutor_hints")
def list_tutor_hints(tutor: ReadableTutor, listing: Listing) -> Page[TutorHint]:
    """List the hints that this tutor can give, with any edits."""
    return listing.paginate_items(service.build_report(tutor).hints)


@router.patch("/tutors/{tutor}/hints/{hint}", operation_id="edit_tutor_hint")
def edit_tutor_hint(
    tutor: ReadableTutor, hint: str, edit: HintEdit, db: DatabaseSession
) -> TutorHint:
    """Change a hint's text or highlights, or disable it. Hints already given are unchanged."""
    return service.edit_hint(db, tutor, hint, edit)


@router.get("/tutors/{tutor}/learners", operation_id="list_tutor_learners")
def list_tutor_learners(
    tutor: ReadableTutor, db: DatabaseSession, listing: Listing
) -> Page[LearnerRow]:
    """List the learners who have posted an action, with their current classification."""
    return listing.paginate_query(db, queries.select_learners(tutor), LearnerRow)


@router.delete(
    "/tutors/{tutor}/learners/{student}", operation_id="delete_tutor_learner", status_code=204
)
def delete_tutor_learner(
    tutor: ReadableTutor, student: str, caller: Researcher, db: DatabaseSession
) -> None:
    """Delete a learner's actions, hints, requests and ratings. Their next action starts anew."""
    service.delete_with_records(db, queries.find_learner(db, caller, tutor.name, student))


@router.get("/tutors/{tutor}/actions", operation_id="list_tutor_actions")
def list_tutor_actions(
    tutor: ReadableTutor, db: DatabaseSession, listing: Listing
) -> Page[ActionRow]:
    """List all actions, by learner and time."""
    return listing.paginate_query(db, queries.select_actions(tutor), ActionRow)


@router.get("/tutors/{tutor}/given-hints", operation_id="list_given_hints")
def list_given_hints(
    tutor: ReadableTutor, db: DatabaseSession, listing: Listing
) -> Page[GivenHintRow]:
    """List all hints given, and whether each was followed."""
    return listing.paginate_query(db, queries.select_given_hints(tutor), GivenHintRow)


@router.get("/tutors/{tutor}/requests", operation_id="list_hint_requests")
def list_hint_requests(
    tutor: ReadableTutor, db: DatabaseSession, listing: Listing
) -> Page[HintRequestRow]:
    """List explanation requests, typed questions and declined explanations, newest first."""
    return listing.paginate_query(db, queries.select_requests(tutor), HintRequestRow)
