from typing import Annotated, Any

from fastapi import Form, Query, Response, UploadFile

from tellwhy.access.principal import Principal, build_not_found_error
from tellwhy.core.charts import ChartFormat
from tellwhy.core.errors import InvalidInputError
from tellwhy.core.schemas import RequestSchema
from tellwhy.datasets.orm import Dataset
from tellwhy.fairness import job_types, queries
from tellwhy.fairness.schemas import (
    Audit,
    ComparisonRequest,
    FairnessAnalysis,
    GroupFigure,
    Label,
    PathRequest,
    SurveyRequest,
    SweepRequest,
    TableSimulationRequest,
)
from tellwhy.jobs import queue
from tellwhy.jobs.job_types import JobType
from tellwhy.jobs.schemas import Job
from tellwhy.models.orm import Model
from tellwhy_api.web.dependencies import DatabaseSession, ResearchDataset, Researcher
from tellwhy_api.web.fairness_dependencies import CurrentAudit, ReadableAnalysis
from tellwhy_api.web.models_dependencies import ReadableModel, get_readable_model
from tellwhy_api.web.pagination import Listing, Page
from tellwhy_api.web.responses import CHART_RESPONSES, build_chart_response, store_uploads
from tellwhy_api.web.routing import create_api_router

router = create_api_router("Fairness")

MULTIPART_FORM = Form(media_type="multipart/form-data")


class SurveyForm(SurveyRequest):
    file: UploadFile


class PathForm(PathRequest):
    file: UploadFile | None = None


class SimulationForm(TableSimulationRequest):
    file: UploadFile | None = None


@router.get("/models/{model}/audit", operation_id="audit_model")
def audit_model(audit: CurrentAudit) -> Audit:
    """Compare groups on the model's held-out students, with the current attributes."""
    return audit


@router.get("/models/{model}/audit/groups", operation_id="list_audit_figures")
def list_audit_figures(audit: CurrentAudit, listing: Listing) -> Page[GroupFigure]:
    """List the audit as a table, with a row for each group and measure."""
    from tellwhy.fairness.auditing.metrics import tabulate_audit

    return listing.paginate_items(tabulate_audit(audit))


@router.get(
    "/models/{model}/audit/chart",
    operation_id="chart_audit",
    responses=CHART_RESPONSES,
    response_class=Response,
)
def get_audit_chart(
    audit: CurrentAudit,
    show: Annotated[
        Label | None, Query(description="The attribute to plot, from an audit of all")
    ] = None,
    format: ChartFormat = "svg",
) -> Response:
    """Plot the gaps of one attribute, or of one pair."""
    from tellwhy.fairness import charts

    matches = [item for item in audit.attributes if show in (None, item.attribute)]
    if len(matches) != 1:
        raise InvalidInputError("A chart shows one attribute, or one pair. Set `attribute`.")
    return build_chart_response(charts.build_gap_chart(matches[0]), format)


@router.post("/models/{model}/trade-offs", operation_id="compare_with_fair_model", status_code=202)
def compare_with_fair_model(
    model: ReadableModel, request: ComparisonRequest, db: DatabaseSession
) -> Job:
    """Compare a fair and an unconstrained model: trade-off, risk by group and SHAP shift."""
    return _submit_model_analysis(db, job_types.COMPARE_MODELS, model, request)


@router.post("/models/{model}/sweeps", operation_id="sweep_quantiles", status_code=202)
def sweep_quantiles(model: ReadableModel, request: SweepRequest, db: DatabaseSession) -> Job:
    """Compare both kinds of model, with failing defined as a score below each quantile."""
    return _submit_model_analysis(db, job_types.SWEEP_QUANTILES, model, request)


@router.post("/datasets/{dataset}/surveys", operation_id="score_survey", status_code=202)
def score_survey(
    dataset: ResearchDataset, form: Annotated[SurveyForm, MULTIPART_FORM], db: DatabaseSession
) -> Job:
    """Sum a survey's items, and split the score at its mean into a group that can be audited."""
    return _submit_file(db, job_types.SCORE_SURVEY, dataset, form, form.file)


@router.post("/datasets/{dataset}/path-analyses", operation_id="analyse_paths", status_code=202)
def analyse_paths(
    dataset: ResearchDataset,
    form: Annotated[PathForm, MULTIPART_FORM],
    caller: Researcher,
    db: DatabaseSession,
) -> Job:
    """Fit a path model of observed variables by maximum likelihood."""
    return _submit_table(db, caller, job_types.ANALYSE_PATHS, dataset, form)


@router.post("/datasets/{dataset}/simulations", operation_id="simulate_table", status_code=202)
def simulate_table(
    dataset: ResearchDataset,
    form: Annotated[SimulationForm, MULTIPART_FORM],
    caller: Researcher,
    db: DatabaseSession,
) -> Job:
    """Resample a small table into a large one with the same marginals and correlations."""
    return _submit_table(db, caller, job_types.SIMULATE_TABLE, dataset, form)


@router.get("/datasets/{dataset}/analyses", operation_id="list_analyses")
def list_analyses(
    dataset: ResearchDataset, db: DatabaseSession, listing: Listing
) -> Page[FairnessAnalysis]:
    """List comparisons, sweeps, path analyses and simulations, newest first."""
    query = queries.select_analyses(dataset=dataset.name)
    return listing.paginate_query(db, query, FairnessAnalysis)


@router.get("/analyses/{id}", operation_id="get_analysis")
def get_analysis(analysis: ReadableAnalysis) -> FairnessAnalysis:
    """Get an analysis's findings and main figures, and the names of its tables and charts."""
    return FairnessAnalysis.model_validate(analysis)


@router.get("/analyses/{id}/tables/{table}", operation_id="get_analysis_table")
def get_analysis_table(
    analysis: ReadableAnalysis, table: str, db: DatabaseSession, listing: Listing
) -> Page[dict[str, Any]]:
    """Get one table of an analysis."""
    from tellwhy.fairness import artifacts

    return listing.paginate_frame(artifacts.scan_table(db, analysis, table))


@router.get(
    "/analyses/{id}/charts/{chart}",
    operation_id="get_analysis_chart",
    responses=CHART_RESPONSES,
    response_class=Response,
)
def get_analysis_chart(
    analysis: ReadableAnalysis, chart: str, db: DatabaseSession, format: ChartFormat = "svg"
) -> Response:
    """Get one chart of an analysis. `paths` is the path diagram."""
    from tellwhy.fairness import artifacts

    return build_chart_response(artifacts.build_analysis_chart(db, analysis, chart), format)


@router.delete("/analyses/{id}", operation_id="delete_analysis", status_code=204)
def delete_analysis(analysis: ReadableAnalysis, db: DatabaseSession) -> None:
    """Delete an analysis with its tables."""
    from tellwhy.fairness import artifacts

    artifacts.delete_analysis(db, analysis)


def _submit_table(
    db: DatabaseSession,
    caller: Principal,
    job_type: JobType[Any],
    dataset: Dataset,
    form: PathForm | SimulationForm,
) -> Job:
    if [form.file, form.model, form.simulation].count(None) != 2:
        raise InvalidInputError("Set exactly one of `file`, `model` and `simulation`.")
    if form.file:
        return _submit_file(db, job_type, dataset, form, form.file)
    if form.model and get_readable_model(form.model, caller, db).dataset != dataset.name:
        raise build_not_found_error(f"model {form.model!r} of this dataset")
    arguments = job_type.arguments_class(request=form)
    return Job.model_validate(queue.submit_job(db, job_type, dataset.name, arguments))


def _submit_file(
    db: DatabaseSession,
    job_type: JobType[Any],
    dataset: Dataset,
    form: RequestSchema,
    file: UploadFile,
) -> Job:
    storage_prefix, (file_name,) = store_uploads(db, dataset, [file])
    arguments = job_type.arguments_class(request=form, file=file_name)
    job = queue.submit_job(db, job_type, dataset.name, arguments, storage_prefix=storage_prefix)
    return Job.model_validate(job)


def _submit_model_analysis(
    db: DatabaseSession, job_type: JobType[Any], model: Model, request: RequestSchema
) -> Job:
    arguments = job_type.arguments_class(request=request, model=model.name)
    return Job.model_validate(queue.submit_job(db, job_type, model.dataset, arguments))
