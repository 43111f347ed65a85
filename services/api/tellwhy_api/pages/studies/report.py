"""A study's report, for its researchers."""

from fastapi import Request
from fastapi.responses import HTMLResponse

from tellwhy_api.web.rendering import render_page
from tellwhy_api.web.responses import render_chart
from tellwhy_api.web.routing import create_page_router
from tellwhy_api.web.studies_dependencies import LoadedAnalysis, ReferenceCondition

router = create_page_router()


@router.get("/studies/{study}/report")
def render_report_page(
    request: Request, analysis: LoadedAnalysis, reference: ReferenceCondition = None
) -> HTMLResponse:
    from tellwhy.studies.analysis.report import build_report

    report = build_report(analysis, reference, render_chart)
    return render_page(request, "studies/report.html", report=report, query=request.url.query)
