"""Dependencies shared by the fairness routes and pages."""

from typing import Annotated

from fastapi import Depends, Query

from tellwhy.fairness import queries
from tellwhy.fairness.orm import StoredAnalysis
from tellwhy.fairness.schemas import Audit, Label
from tellwhy_api.web.dependencies import DatabaseSession, Researcher
from tellwhy_api.web.models_dependencies import ReadableModel


def compute_current_audit(
    model: ReadableModel,
    db: DatabaseSession,
    attribute: Annotated[
        list[Label],
        Query(max_length=2, description="Once for one attribute; twice for their combinations"),
    ] = [],  # noqa: B006
) -> Audit:
    from tellwhy.models.audits import audit_model

    return audit_model(db, model, list(dict.fromkeys(attribute)))


def find_readable_analysis(id: str, caller: Researcher, db: DatabaseSession) -> StoredAnalysis:
    return queries.find_analysis(db, caller, id)


CurrentAudit = Annotated[Audit, Depends(compute_current_audit)]
ReadableAnalysis = Annotated[StoredAnalysis, Depends(find_readable_analysis)]
