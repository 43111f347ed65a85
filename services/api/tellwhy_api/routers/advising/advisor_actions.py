from typing import Annotated, Any, Literal

from fastapi import Depends, Path, Query

from tellwhy.access.principal import Principal
from tellwhy.advising import advisor_actions
from tellwhy.advising.orm import Contact, Judgement
from tellwhy.advising.queries import select_actions, select_decisions
from tellwhy.advising.schemas import (
    ContactRequest,
    ContactView,
    FieldDecision,
    FieldDecisionRequest,
    FieldMetrics,
    JudgementRequest,
    JudgementView,
)
from tellwhy.decisions.orm import Decision
from tellwhy_api.web.advising_dependencies import (
    STUDENT_PATH,
    CallerScope,
    open_scope,
    require_scope,
)
from tellwhy_api.web.dependencies import DatabaseSession, RoleGuard
from tellwhy_api.web.pagination import Listing, Page
from tellwhy_api.web.predictions_dependencies import ReadablePrediction
from tellwhy_api.web.routing import create_api_router

router = create_api_router("Reliance in the field")
AdvisorCaller = Annotated[Principal, Depends(RoleGuard("advisor"))]
RowId = Annotated[int, Path(ge=0, lt=2**63)]
Grouping = Literal["course", "model", "advisor", "none"]
AdvisorScope = Annotated[Any, require_scope("advisor")]


@router.post(f"{STUDENT_PATH}/judgements", operation_id="judge_student", status_code=201)
def judge_student(student: str, request: JudgementRequest, scope: AdvisorScope) -> JudgementView:
    """Record an advisor's own forecast. It is unaided if the risk was never shown to them."""
    return JudgementView.model_validate(advisor_actions.record_judgement(scope, student, request))


@router.get("/datasets/{dataset}/judgements", operation_id="list_judgements")
def list_judgements(scope: CallerScope, listing: Listing) -> Page[JudgementView]:
    """List advisors' own forecasts, newest first."""
    return listing.paginate_query(scope.db, select_actions(scope, Judgement), JudgementView)


@router.delete(
    "/datasets/{dataset}/judgements/{id}", operation_id="delete_judgement", status_code=204
)
def delete_judgement(id: RowId, scope: AdvisorScope) -> None:
    """Delete a judgement. A new one is unaided only if the risk has still not been shown."""
    advisor_actions.delete_action(scope, Judgement, id, "judgement")


@router.post("/predictions/{id}/decisions", operation_id="decide_on_prediction", status_code=201)
def decide_on_prediction(
    caller: AdvisorCaller,
    prediction: ReadablePrediction,
    request: FieldDecisionRequest,
    db: DatabaseSession,
) -> FieldDecision:
    """Agree with or overrule a published prediction, once per advisor, and record the action."""
    scope = open_scope(db, caller, prediction.dataset)
    return FieldDecision.model_validate(advisor_actions.record_decision(scope, prediction, request))


@router.get("/datasets/{dataset}/decisions", operation_id="list_field_decisions")
def list_field_decisions(scope: CallerScope, listing: Listing) -> Page[FieldDecision]:
    """List advisors' decisions, newest first."""
    rows = select_decisions(scope.build_filter(Decision))
    return listing.paginate_query(scope.db, rows, FieldDecision)


@router.delete(
    "/datasets/{dataset}/decisions/{id}", operation_id="delete_field_decision", status_code=204
)
def delete_field_decision(id: RowId, scope: AdvisorScope) -> None:
    """Delete a decision from the log, for example to correct it."""
    advisor_actions.delete_action(scope, Decision, id, "decision")


@router.post(f"{STUDENT_PATH}/contacts", operation_id="record_contact", status_code=201)
def record_contact(student: str, request: ContactRequest, scope: AdvisorScope) -> ContactView:
    """Record help that was given, which excludes the student from the reliance metrics.

    An identical request on the same day is stored once.
    """
    return ContactView.model_validate(advisor_actions.record_contact(scope, student, request))


@router.get("/datasets/{dataset}/contacts", operation_id="list_contacts")
def list_contacts(scope: CallerScope, listing: Listing) -> Page[ContactView]:
    """List the help that was recorded separately from a decision, newest first."""
    return listing.paginate_query(scope.db, select_actions(scope, Contact), ContactView)


@router.delete("/datasets/{dataset}/contacts/{id}", operation_id="delete_contact", status_code=204)
def delete_contact(id: RowId, scope: AdvisorScope) -> None:
    """Delete a contact that was recorded by mistake."""
    advisor_actions.delete_action(scope, Contact, id, "contact")


@router.get("/analytics/datasets/{dataset}/metrics", operation_id="list_field_metrics")
def list_field_metrics(
    scope: CallerScope,
    listing: Listing,
    by: Annotated[list[Grouping], Query(max_length=4)] = ["course", "model"],  # noqa: B006
) -> Page[FieldMetrics]:
    """Measure over- and under-reliance. A decision is `pending` until its course has ended."""
    from tellwhy.advising.reliance import compute_reliance

    return listing.paginate_frame(compute_reliance(scope, [name for name in by if name != "none"]))
