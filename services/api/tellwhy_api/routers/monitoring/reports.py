from typing import Any

from fastapi import Response
from pydantic import Field

from tellwhy.core.charts import ChartFormat
from tellwhy.monitoring import service
from tellwhy.monitoring.schemas import CourseReport
from tellwhy_api.web.dependencies import DatabaseSession
from tellwhy_api.web.models_dependencies import ReadableModel
from tellwhy_api.web.pagination import Listing, Page
from tellwhy_api.web.responses import CHART_RESPONSES, build_chart_response
from tellwhy_api.web.routing import create_api_router

router = create_api_router("Models")


class MonitoringPage(Page[CourseReport]):
    summary: str
    pending: int = Field(description="Courses whose report is missing or stale. Request again")


@router.get(
    "/models/{model}/monitoring", operation_id="get_model_monitoring", response_model=MonitoringPage
)
def get_model_monitoring(model: ReadableModel, db: DatabaseSession, listing: Listing) -> Any:
    """List each scored course's drift and, once it has finished, its accuracy and fairness."""
    monitoring = service.describe_monitoring(db, model)
    page = listing.paginate_items(monitoring.reports)
    if listing.format != "json":
        return page
    return page | {"summary": monitoring.summary, "pending": monitoring.pending_count}


@router.get(
    "/models/{model}/monitoring/chart",
    operation_id="get_monitoring_chart",
    responses=CHART_RESPONSES,
    response_class=Response,
)
def get_monitoring_chart(
    model: ReadableModel, db: DatabaseSession, format: ChartFormat = "svg"
) -> Response:
    """Render the drift scores and AUCs of the 20 most affected courses."""
    return build_chart_response(service.describe_monitoring(db, model).build_chart(), format)
