"""The home page, which links to each non-empty resource in the caller's scope."""

import re

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from tellwhy.datasets.orm import Dataset
from tellwhy.models.orm import Model
from tellwhy.overview.queries import get_dataset_contents, list_visible_rows
from tellwhy.studies.orm import Study
from tellwhy.tutoring.orm import Tutor
from tellwhy_api.web.dependencies import DatabaseSession, Staff
from tellwhy_api.web.rendering import render_page
from tellwhy_api.web.routing import create_page_router

router = create_page_router()
WEEKLY_MODEL_SUFFIX = re.compile(r"-week-\d+(\.\d+)?$")


@router.get("/")
def show_home_page(request: Request, caller: Staff, db: DatabaseSession) -> Response:
    if caller.role == "advisor":
        return RedirectResponse(f"/datasets/{caller.dataset}/caseload", 303)
    if caller.role == "integration":
        return RedirectResponse("/docs?role=integration", 303)
    datasets, models = list_visible_rows(db, caller, Dataset), list_visible_rows(db, caller, Model)
    weekly = [model for model in models if WEEKLY_MODEL_SUFFIX.search(model.name)]
    return render_page(
        request,
        "home.html",
        datasets=[(dataset, _build_links(db, dataset.name)) for dataset in datasets],
        models=[model for model in models if model not in weekly],
        weekly=sorted(weekly, key=lambda model: (model.dataset, model.as_of_day)),
        studies=list_visible_rows(db, caller, Study),
        tutors=list_visible_rows(db, caller, Tutor),
    )


def _build_links(db: DatabaseSession, dataset: str) -> dict[str, str]:
    contents = get_dataset_contents(db, dataset)
    base, example = f"/datasets/{dataset}", contents.example_prediction
    links = {
        "Caseload": (example or contents.has_degrees) and f"{base}/caseload",
        "Predictions": contents.has_scorings and f"{base}/predictions",
        "A student's view": example and f"/predictions/{example}/outlook",
        "Features": contents.has_models and f"{base}/features",
    }
    return {label: url for label, url in links.items() if isinstance(url, str)}
