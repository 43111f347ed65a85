"""Staff pages: a dataset's scorings, a scoring's class list, and one prediction."""

from fastapi import Request, Response

from tellwhy.integrations.queries import list_watches
from tellwhy.predictions import charts, permissions, service
from tellwhy.predictions.explanations import reader
from tellwhy_api.web.dependencies import DatabaseSession, Staff, find_dataset
from tellwhy_api.web.predictions_dependencies import ReadablePrediction, ReadableScoring
from tellwhy_api.web.rendering import render_page
from tellwhy_api.web.routing import create_page_router

router = create_page_router()


@router.get("/datasets/{dataset}/predictions")
def show_scorings(request: Request, dataset: str, caller: Staff, db: DatabaseSession) -> Response:
    find_dataset(db, caller, dataset)
    return render_page(
        request,
        "predictions/scorings.html",
        dataset=dataset,
        scorings=service.list_latest_scorings(db, caller, dataset),
        watches=list_watches(db, dataset) if caller.role in permissions.TRIAL_ROLES else [],
    )


@router.get("/scorings/{scoring}")
def show_scoring(
    request: Request, scoring: ReadableScoring, caller: Staff, db: DatabaseSession
) -> Response:
    class_list = service.load_class_list(db, caller, scoring)
    return render_page(request, "predictions/scoring.html", **class_list)


@router.get("/predictions/{id}")
def show_prediction(
    request: Request, row: ReadablePrediction, caller: Staff, db: DatabaseSession
) -> Response:
    explanation, chart = reader.build_explanation(db, row.id, 3, staff=True)
    weeks = reader.list_weekly_predictions(db, row.dataset, row.course, row.student)
    name = service.load_student_names(db, row.dataset, [row.student])[row.student]
    permissions.record_access(db, caller, "explanation", [row.student])
    return render_page(
        request,
        "predictions/prediction.html",
        row=row,
        prediction=explanation,
        name=name,
        chart_text=chart["description"],
        trend_text=row.published and len(weeks) > 1 and charts.describe_history(weeks),
    )
