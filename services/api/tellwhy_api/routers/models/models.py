from typing import Any, Literal

from fastapi import Response

from tellwhy.core.charts import ChartFormat
from tellwhy.jobs.schemas import Job
from tellwhy.models import queries, service
from tellwhy.models.card import CourseResult, ModelCard, ModelSummary, UsedFeature
from tellwhy.models.recipe import RetrainingRequest, TrainingRequest
from tellwhy_api.web.dependencies import DatabaseSession, Researcher, find_dataset
from tellwhy_api.web.models_dependencies import CHARTS, ReadableModel
from tellwhy_api.web.pagination import Listing, Page
from tellwhy_api.web.responses import CHART_RESPONSES, build_chart_response
from tellwhy_api.web.routing import create_api_router

router = create_api_router("Models")


@router.post("/models", operation_id="train_model", status_code=202)
def train_model(request: TrainingRequest, caller: Researcher, db: DatabaseSession) -> Job:
    """Train a model on finished courses, and evaluate it on held-out students.

    With `algorithm: "starter"`, no finished course is needed.
    """
    find_dataset(db, caller, request.dataset)
    return Job.model_validate(service.submit_training(db, request))


@router.get("/models", operation_id="list_models")
def list_models(caller: Researcher, db: DatabaseSession, listing: Listing) -> Page[ModelSummary]:
    """List the trained models, newest first."""
    return listing.paginate_query(db, queries.select_models(caller.dataset), ModelSummary)


@router.get("/models/{model}", operation_id="get_model_card")
def get_model_card(model: ReadableModel, db: DatabaseSession) -> ModelCard:
    """Get a model's inputs, held-out metrics and fairness audit."""
    return service.get_card(db, model)


@router.delete("/models/{model}", operation_id="delete_model", status_code=204)
def delete_model(model: ReadableModel, db: DatabaseSession) -> None:
    """Delete a model, with its predictions."""
    service.delete_model(db, model)


@router.post("/models/{model}/retrainings", operation_id="retrain_model", status_code=202)
def retrain_model(model: ReadableModel, request: RetrainingRequest, db: DatabaseSession) -> Job:
    """Train a new model from this one's recipe, on the current data of its courses."""
    training = TrainingRequest(name=request.name, **model.recipe)
    return Job.model_validate(service.submit_training(db, training))


@router.get("/models/{model}/features", operation_id="list_model_features")
def list_model_features(
    model: ReadableModel, db: DatabaseSession, listing: Listing
) -> Page[UsedFeature]:
    """List the features that a model uses, the most important first."""
    return listing.paginate_items(service.get_card(db, model).features)


@router.get("/models/{model}/courses", operation_id="list_model_courses")
def list_model_courses(
    model: ReadableModel, db: DatabaseSession, listing: Listing
) -> Page[dict[str, Any]]:
    """List the card's metrics for each course, with the limits of their 95% intervals."""
    return listing.paginate_items(list(map(_flatten_result, service.get_card(db, model).courses)))


def _flatten_result(result: CourseResult) -> dict[str, Any]:
    row: dict[str, Any] = {"course": result.course, "students": result.students}
    for name, value in result.metrics.items():
        low, high = result.intervals.get(name, (None, None))
        row |= {name: value, f"{name}_low": low, f"{name}_high": high}
    return row


@router.get(
    "/models/{model}/charts/{chart}",
    operation_id="get_model_chart",
    responses=CHART_RESPONSES,
    response_class=Response,
)
def get_model_chart(
    model: ReadableModel,
    chart: Literal["roc", "calibration", "importance"],
    db: DatabaseSession,
    format: ChartFormat = "svg",
) -> Response:
    """Render a chart of the model card."""
    return build_chart_response(CHARTS[chart](service.get_card(db, model)), format)
