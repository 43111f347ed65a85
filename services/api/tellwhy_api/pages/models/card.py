from fastapi import Request, Response

from tellwhy.models import service
from tellwhy.models.card import METRIC_LABELS
from tellwhy.monitoring.service import describe_monitoring
from tellwhy_api.web.dependencies import DatabaseSession
from tellwhy_api.web.models_dependencies import CHARTS, ReadableModel
from tellwhy_api.web.rendering import render_page
from tellwhy_api.web.routing import create_page_router

router = create_page_router()


@router.get("/models/{model}")
def render_model_card(request: Request, model: ReadableModel, db: DatabaseSession) -> Response:
    card = service.get_card(db, model)
    chart_data = {"roc": card.roc, "calibration": card.calibration, "importance": True}
    specs = {name: build_chart(card) for name, build_chart in CHARTS.items() if chart_data[name]}
    monitoring = describe_monitoring(db, model)
    return render_page(
        request, "model.html", card=card, charts=specs, labels=METRIC_LABELS, monitoring=monitoring
    )
