from typing import Annotated

from fastapi import Depends

from tellwhy.core.charts import ChartSpec
from tellwhy.models import charts, service
from tellwhy.models.card import ModelCard
from tellwhy.models.orm import Model
from tellwhy.predictions.charts import build_importance_chart
from tellwhy_api.web.dependencies import DatabaseSession, Researcher


def get_readable_model(model: str, caller: Researcher, db: DatabaseSession) -> Model:
    row = service.get_model(db, model)
    caller.check_access(f"model {model!r}", row.dataset)
    return row


ReadableModel = Annotated[Model, Depends(get_readable_model)]


def _build_importance_chart(card: ModelCard) -> ChartSpec:
    return build_importance_chart([dict(feature) for feature in card.features])


CHARTS = {
    "roc": charts.build_roc_chart,
    "calibration": charts.build_calibration_chart,
    "importance": _build_importance_chart,
}
