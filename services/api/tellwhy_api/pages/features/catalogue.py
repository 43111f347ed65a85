from typing import get_args

from fastapi import Request, Response

from tellwhy.features.definition import FamilyName, RootType
from tellwhy.features.schemas import DEFAULT_AS_OF_DAY
from tellwhy_api.web.dependencies import ResearchDataset
from tellwhy_api.web.rendering import render_page
from tellwhy_api.web.routing import create_page_router

router = create_page_router()


@router.get("/datasets/{dataset}/features")
def render_catalogue(request: Request, dataset: ResearchDataset) -> Response:
    return render_page(
        request,
        "features.html",
        dataset=dataset.name,
        day=DEFAULT_AS_OF_DAY,
        families=get_args(FamilyName),
        roots=get_args(RootType),
    )
