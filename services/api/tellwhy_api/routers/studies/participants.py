from typing import Annotated

import orjson
from fastapi import Depends, Request, Response
from fastapi.openapi.models import HTTPBearer
from fastapi.security.base import SecurityBase

from tellwhy.access.keys import hash_secret
from tellwhy.core.errors import ForbiddenError
from tellwhy.studies import queries, service
from tellwhy.studies.schemas import (
    BonusRow,
    JoinRequest,
    NextStep,
    ParticipantRow,
    ParticipantSimulationRequest,
    ParticipantTokenResponse,
    SimulatedParticipant,
    StepAnswer,
)
from tellwhy.studies.sessions import participants
from tellwhy.studies.sessions.session import (
    ParticipantSession,
    get_current_step,
    load_session,
    submit_answer,
    withdraw_session,
)
from tellwhy_api.web.dependencies import DatabaseSession, get_async_database, prioritize_route
from tellwhy_api.web.pagination import Listing, Page
from tellwhy_api.web.routing import create_api_router
from tellwhy_api.web.studies_dependencies import ReadableStudy

router = create_api_router("Participants")


class _ParticipantAuth(SecurityBase):
    scheme_name = "participant"
    model = HTTPBearer(description="The token that joining a study gives")

    async def __call__(self, request: Request) -> ParticipantSession:
        if request.scope["caller"]:
            raise ForbiddenError(
                "This route requires a participant token, not a key. Join the study."
            )
        digest = hash_secret(request.scope["secret"] or "")
        return await load_session(get_async_database(request), digest)


CurrentSession = Annotated[ParticipantSession, Depends(_ParticipantAuth())]


@router.post("/studies/{study}/participants", operation_id="join_study", status_code=201)
def join_study(study: str, body: JoinRequest, db: DatabaseSession) -> ParticipantTokenResponse:
    """Join a study, without a key. An `external_id` that has joined resumes its session."""
    token = participants.join_study(db, study, body.join_code, body.external_id)
    return ParticipantTokenResponse(token=token)


@router.get("/stimuli/next", operation_id="get_next_stimulus", response_model=NextStep)
@prioritize_route
async def get_next_stimulus(request: Request, session: CurrentSession) -> Response:
    """Return the participant's current step, which is unchanged until it is answered."""
    step = await get_current_step(get_async_database(request), session)
    return Response(orjson.dumps(step), media_type="application/json")


@router.post("/decisions", operation_id="answer_step", response_model=NextStep)
@prioritize_route
async def answer_step(body: StepAnswer, request: Request, session: CurrentSession) -> Response:
    """Answer the current step, and return the next once the answer is committed.

    Repeating an answer has no effect. A different answer is rejected with 409.
    """
    fields = (body.answer, body.trust, body.ratings)
    step = await submit_answer(get_async_database(request), session, body.step, *fields)
    return Response(orjson.dumps(step), media_type="application/json")


@router.delete("/participation", operation_id="withdraw_from_study", status_code=204)
async def withdraw_from_study(request: Request, session: CurrentSession) -> None:
    """Withdraw from the study, erasing the participant's answers and external id."""
    await withdraw_session(get_async_database(request), session)


@router.get("/studies/{study}/participants", operation_id="list_participants")
def list_participants(
    study: ReadableStudy, db: DatabaseSession, listing: Listing
) -> Page[ParticipantRow]:
    """List each participant's progress, without external ids."""
    return listing.paginate_query(db, queries.select_participants(study.name), ParticipantRow)


@router.delete(
    "/studies/{study}/participants/{id}", operation_id="erase_participant", status_code=204
)
def erase_participant(study: ReadableStudy, id: str, db: DatabaseSession) -> None:
    """Withdraw a participant, identified by label (`p0001`) or else by external id."""
    for participant_id in queries.get_participant_ids(db, study.name, id):
        participants.withdraw_participant(db, participant_id)


@router.post(
    "/studies/{study}/simulations", operation_id="admit_simulated_participants", status_code=201
)
def admit_simulated_participants(
    study: ReadableStudy, body: ParticipantSimulationRequest, db: DatabaseSession
) -> list[SimulatedParticipant]:
    """Issue tokens for simulated participants, whose answers form a separate cohort."""
    rows = participants.create_simulated_participants(db, study.name, body.participants)
    return [SimulatedParticipant.model_validate(row) for row in rows]


@router.delete(
    "/studies/{study}/simulations", operation_id="delete_simulated_participants", status_code=204
)
def delete_simulated_participants(study: ReadableStudy, db: DatabaseSession) -> None:
    """Delete every simulated participant and their answers."""
    service.delete_participants(db, study.name, simulated=True)


@router.get("/studies/{study}/bonuses", operation_id="list_bonuses")
def list_bonuses(study: ReadableStudy, db: DatabaseSession, listing: Listing) -> Page[BonusRow]:
    """List the bonus recipients. No other route returns external ids."""
    from tellwhy.studies.sessions import bonus

    return listing.paginate_frame(bonus.list_recipients(db, study))
