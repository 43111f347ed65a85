"""Import and export of a study's decision log."""

from typing import Annotated, Literal

from fastapi import Form, UploadFile

from tellwhy.decisions.schemas import LoggedDecision
from tellwhy.studies.analysis.schemas import LogImport
from tellwhy_api.web.dependencies import DatabaseSession
from tellwhy_api.web.pagination import Listing
from tellwhy_api.web.routing import create_api_router
from tellwhy_api.web.studies_dependencies import (
    AnalysisPage,
    LoadedAnalysis,
    ReadableStudy,
    paginate_results,
)

router = create_api_router("Studies")


@router.post("/studies/{study}/imports", operation_id="import_decision_log", status_code=201)
def import_decision_log(
    study: ReadableStudy,
    db: DatabaseSession,
    files: list[UploadFile],
    replace: Annotated[bool, Form(description="Delete what was imported before")] = False,
    decimal: Annotated[
        Literal[".", ","] | None, Form(description="The decimal mark, if it is ambiguous")
    ] = None,
) -> LogImport:
    """Add another tool's log to an `external` study. Duplicate rows are skipped.

    Its columns are `participant, condition, task, advice, final, truth`, and may include `level,
    initial, trust, seconds, excluded`.
    """
    from tellwhy.studies.analysis.log_import import import_logs

    uploads = ((file.filename or "The file", file.file) for file in files)
    return import_logs(db, study, uploads, replace=replace, decimal=decimal)


@router.get("/studies/{study}/decisions", operation_id="list_study_decisions")
def list_study_decisions(
    analysis: LoadedAnalysis, listing: Listing
) -> AnalysisPage[LoggedDecision]:
    """List the decisions in the import format, with each participant's exclusion reason."""
    return paginate_results(analysis, listing, analysis.decisions)
