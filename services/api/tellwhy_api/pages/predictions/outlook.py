"""A student's outlook page, opened with their token or by staff as a preview."""

from typing import Annotated

from fastapi import Depends, Request, Response

from tellwhy.access.principal import Principal
from tellwhy.core.errors import ForbiddenError
from tellwhy.predictions import permissions
from tellwhy_api.web.dependencies import DatabaseSession, RoleGuard, Staff
from tellwhy_api.web.predictions_dependencies import ReadablePrediction
from tellwhy_api.web.predictions_rendering import (
    build_course_outlook,
    render_embeddable,
    render_student_outlook,
)
from tellwhy_api.web.rendering import render_page
from tellwhy_api.web.routing import create_page_router

router = create_page_router()


@router.get("/outlook")
async def show_outlook_loader(request: Request) -> Response:
    """Serve a script that fetches the outlook with the token in the URL's unlogged fragment."""
    return render_embeddable(request, "predictions/loader.html")


@router.get("/outlook/mine")
def show_student_outlook(
    request: Request,
    caller: Annotated[Principal, Depends(RoleGuard("student"))],
    db: DatabaseSession,
) -> Response:
    if caller.role != "student":
        raise ForbiddenError("This link is not a student's.")
    return render_student_outlook(request, db, caller)


@router.get("/predictions/{id}/outlook")
def show_outlook_preview(
    request: Request, prediction: ReadablePrediction, caller: Staff, db: DatabaseSession
) -> Response:
    permissions.record_access(db, caller, "prediction", [prediction.student])
    sharing = permissions.get_sharing(db, prediction.dataset)
    is_shared = sharing.students and prediction.course in (sharing.courses or [prediction.course])
    preview = {"prediction": prediction, "is_visible": is_shared and prediction.published}
    courses = [build_course_outlook(db, prediction)]
    return render_page(request, "predictions/outlook.html", courses=courses, preview=preview)
