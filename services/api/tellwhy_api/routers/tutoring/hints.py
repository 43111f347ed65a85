from typing import Annotated

import orjson
from fastapi import Depends, Path, Request, Response

from tellwhy.access.principal import Principal
from tellwhy.tutoring import queries, service
from tellwhy.tutoring.hints import action_handler, explanations
from tellwhy.tutoring.schemas import (
    ClosingRatings,
    GivenHintRow,
    HintDecision,
    HintExplanation,
    HintRequestRow,
    HintResponse,
    LearnerAction,
    Question,
)
from tellwhy_api.web.dependencies import (
    DatabaseSession,
    Integration,
    RoleGuard,
    get_app_context,
    get_async_database,
    prioritize_route,
)
from tellwhy_api.web.pagination import Listing, Page
from tellwhy_api.web.routing import create_api_router

router = create_api_router("Hints")

HintReader = Annotated[Principal, Depends(RoleGuard("researcher", "integration", "student"))]
HintResponder = Annotated[Principal, Depends(RoleGuard("integration", "student"))]


@router.post(
    "/tutors/{tutor}/learners/{student}/actions",
    operation_id="post_learner_action",
    response_model=HintDecision,
)
@prioritize_route
async def post_learner_action(
    tutor: str,
    student: Annotated[str, Path(max_length=500)],
    action: LearnerAction,
    caller: Integration,
    request: Request,
) -> Response:
    """Record one action, and get the learner's classification and at most one hint.

    A retry returns the same response. A late action is ordered by its `time`.
    """
    context, async_db = get_app_context(request), get_async_database(request)
    decision = await action_handler.handle_action(context, async_db, caller, tutor, student, action)
    return Response(orjson.dumps(decision), media_type="application/json")


@router.get("/tutors/{tutor}/learners/{student}/hints", operation_id="list_learner_hints")
def list_learner_hints(
    tutor: str, student: str, caller: HintReader, db: DatabaseSession, listing: Listing
) -> Page[GivenHintRow]:
    """List the hints given to one learner, newest first."""
    learner = queries.find_learner(db, caller, tutor, student)
    return listing.paginate_query(db, queries.select_learner_hints(learner), GivenHintRow)


@router.put(
    "/tutors/{tutor}/learners/{student}/questionnaire",
    operation_id="answer_closing_questionnaire",
    status_code=204,
)
def answer_closing_questionnaire(
    tutor: str, student: str, ratings: ClosingRatings, caller: HintResponder, db: DatabaseSession
) -> None:
    """Store a learner's closing ratings, replacing any earlier ones."""
    learner = queries.find_learner(db, caller, tutor, student)
    service.save_ratings(db, learner, ratings)


@router.get("/hints/{id}", operation_id="get_hint")
def get_hint(id: str, caller: HintReader, db: DatabaseSession) -> GivenHintRow:
    """Get a hint as it was given."""
    return GivenHintRow.model_validate(queries.find_hint(db, caller, id))


@router.get("/hints/{id}/explanation", operation_id="explain_hint")
def explain_hint(
    id: str, caller: HintReader, db: DatabaseSession, kind: Question = "why"
) -> HintExplanation:
    """Answer a question about a hint, from the learner's summary when it was given.

    The call is logged as the learner's request, unless the caller is a researcher.
    """
    hint = queries.find_hint(db, caller, id)
    tutor = service.build_report(queries.get_hint_tutor(db, hint))
    context = explanations.HintContext(tutor, hint.hint, hint.level, hint.action, hint.evidence)
    text = explanations.explain_hint(context, kind)
    if caller.role != "researcher":
        service.log_request(db, hint, kind)
    return HintExplanation(text=text)


@router.post("/hints/{id}/requests", operation_id="respond_to_hint", status_code=201)
def respond_to_hint(
    id: str, response: HintResponse, caller: HintResponder, db: DatabaseSession
) -> HintRequestRow:
    """Log a learner's typed question or declined explanation. A retry is stored once."""
    hint = queries.find_hint(db, caller, id)
    return HintRequestRow.model_validate(service.log_response(db, hint, response))
