"""A study's results, computed on demand. Under Compose, a separate process serves them."""

from typing import Literal

from fastapi import Response
from fastapi.responses import HTMLResponse

from tellwhy.core.charts import ChartFormat
from tellwhy.core.errors import NotFoundError
from tellwhy.decisions.schemas import Effect
from tellwhy.studies.analysis.schemas import (
    AnalysedParticipant,
    AnalysisSample,
    CodebookEntry,
    FeatureRating,
    FigureName,
    GroupMetrics,
    MeanRating,
    QuestionnaireAnswer,
)
from tellwhy_api.web.pagination import Listing, Page
from tellwhy_api.web.rendering import PAGES_DIRECTORY, templates
from tellwhy_api.web.responses import (
    CHART_RESPONSES,
    build_attachment,
    build_chart_response,
    render_chart,
)
from tellwhy_api.web.routing import create_api_router
from tellwhy_api.web.studies_dependencies import (
    AnalysisPage,
    LoadedAnalysis,
    ReadableStudy,
    ReferenceCondition,
    paginate_results,
)

router = create_api_router("Analytics")
STUDY_PATH = "/analytics/studies/{study}"


@router.get(
    f"{STUDY_PATH}/metrics", operation_id="get_study_metrics", response_model_exclude_unset=True
)
def get_study_metrics(
    analysis: LoadedAnalysis,
    listing: Listing,
    by: Literal["condition", "level", "participant"] = "condition",
) -> AnalysisPage[GroupMetrics]:
    """Return reliance per condition, per condition and level, or per participant and condition."""
    return paginate_results(analysis, listing, getattr(analysis, f"per_{by}"))


@router.get(f"{STUDY_PATH}/tests", operation_id="get_study_tests")
def get_study_tests(
    analysis: LoadedAnalysis,
    listing: Listing,
    reference: ReferenceCondition = None,
    by: Literal["condition", "level"] = "condition",
) -> AnalysisPage[Effect]:
    """Test each condition against the reference; or the levels, then the conditions in each."""
    from tellwhy.studies.analysis.tables import tabulate_effects

    return paginate_results(analysis, listing, tabulate_effects(analysis.run_tests(reference, by)))


@router.get(f"{STUDY_PATH}/sample", operation_id="get_study_sample")
def get_study_sample(analysis: LoadedAnalysis) -> AnalysisSample:
    """Count the analysed participants, and the excluded ones by reason."""
    return analysis.sample


@router.get(f"{STUDY_PATH}/participants", operation_id="list_analysed_participants")
def list_analysed_participants(
    analysis: LoadedAnalysis, listing: Listing
) -> Page[AnalysedParticipant]:
    """List all participants by pseudonym, with any exclusion reason."""
    return listing.paginate_frame(analysis.participants)


@router.get(f"{STUDY_PATH}/mean-ratings", operation_id="list_mean_ratings")
def list_mean_ratings(analysis: LoadedAnalysis, listing: Listing) -> AnalysisPage[MeanRating]:
    """List the mean feature ratings by each factor, and each questionnaire's score."""
    return paginate_results(analysis, listing, analysis.mean_ratings)


@router.get(f"{STUDY_PATH}/ratings", operation_id="list_feature_ratings")
def list_feature_ratings(analysis: LoadedAnalysis, listing: Listing) -> AnalysisPage[FeatureRating]:
    """List every feature rating, with the feature's attributes."""
    return paginate_results(analysis, listing, analysis.ratings)


@router.get(f"{STUDY_PATH}/answers", operation_id="list_questionnaire_answers")
def list_questionnaire_answers(
    analysis: LoadedAnalysis, listing: Listing
) -> AnalysisPage[QuestionnaireAnswer]:
    """List every answer to a questionnaire item."""
    return paginate_results(analysis, listing, analysis.answers)


@router.get(f"{STUDY_PATH}/codebook", operation_id="get_codebook")
def get_codebook(study: ReadableStudy, listing: Listing) -> Page[CodebookEntry]:
    """Describe each column of each table, and each questionnaire item."""
    from tellwhy.studies.analysis.tables import build_codebook

    return listing.paginate_frame(build_codebook(study.parsed_design))


@router.get(
    f"{STUDY_PATH}/charts/{{figure}}",
    operation_id="get_study_chart",
    responses=CHART_RESPONSES,
    response_class=Response,
)
def get_study_chart(
    analysis: LoadedAnalysis, figure: FigureName, format: ChartFormat = "svg"
) -> Response:
    """Render one of the report's figures."""
    from tellwhy.studies.analysis import charts

    if (spec := charts.build_figure(analysis, figure)) is None:
        raise NotFoundError(f"This study has no data for figure `{figure}`.")
    return build_chart_response(spec, format)


@router.get(f"{STUDY_PATH}/report", operation_id="get_study_report", response_class=HTMLResponse)
def get_study_report(analysis: LoadedAnalysis, reference: ReferenceCondition = None) -> Response:
    """Download the report as a self-contained HTML file."""
    from tellwhy.studies.analysis.report import build_report

    static = PAGES_DIRECTORY / "static"
    styles = [(static / name).read_text("utf-8") for name in ("base.css", "studies/report.css")]
    page = templates.get_template("studies/report_file.html").render(
        report=build_report(analysis, reference, render_chart), styles=styles
    )
    return build_attachment(page, "text/html", f"{analysis.study.name}-report.html")


@router.get(
    f"{STUDY_PATH}/export",
    operation_id="export_study",
    responses={200: {"content": {"application/zip": {}}}},
    response_class=Response,
)
def export_study(analysis: LoadedAnalysis) -> Response:
    """Download a zip of the answers and results as CSV tables, with a codebook."""
    from tellwhy.studies.analysis.tables import build_archive

    file_name = f"{analysis.study.name}.zip"
    return build_attachment(build_archive(analysis), "application/zip", file_name)
