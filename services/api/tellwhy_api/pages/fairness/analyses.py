from fastapi import Request
from fastapi.responses import HTMLResponse

from tellwhy.fairness import queries
from tellwhy_api.web.dependencies import DatabaseSession
from tellwhy_api.web.fairness_dependencies import CurrentAudit, ReadableAnalysis
from tellwhy_api.web.models_dependencies import ReadableModel
from tellwhy_api.web.rendering import render_page
from tellwhy_api.web.routing import create_page_router

router = create_page_router()

MAX_DISPLAYED_ROWS = 100


@router.get("/models/{model}/fairness")
def render_fairness_page(
    request: Request, model: ReadableModel, audit: CurrentAudit, db: DatabaseSession
) -> HTMLResponse:
    selection = list(dict.fromkeys(request.query_params.getlist("attribute")))
    analyses = queries.list_model_analyses(db, model.name, MAX_DISPLAYED_ROWS)
    return render_page(
        request,
        "fairness/model.html",
        model=model,
        audit=audit,
        selection=selection,
        analyses=analyses,
    )


@router.get("/analyses/{id}")
def render_analysis_page(
    request: Request, analysis: ReadableAnalysis, db: DatabaseSession
) -> HTMLResponse:
    from tellwhy.fairness import artifacts

    charts = {
        name: artifacts.build_analysis_chart(db, analysis, name)["description"]
        for name in analysis.charts
    }
    tables = {
        name: artifacts.scan_table(db, analysis, name).head(MAX_DISPLAYED_ROWS).collect()
        for name in analysis.tables
    }
    return render_page(
        request,
        "fairness/analysis.html",
        analysis=analysis,
        charts=charts,
        tables=tables,
        max_rows=MAX_DISPLAYED_ROWS,
    )
