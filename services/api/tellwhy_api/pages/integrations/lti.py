"""The LTI tool's endpoints. Each page is a single response, so a launch needs no session."""

import secrets
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Form, Query, Request, Response
from fastapi.responses import RedirectResponse

from tellwhy.core.errors import TellwhyError
from tellwhy.integrations.lti.schemas import AuthenticationResponse, InitiationRequest, LoginRequest
from tellwhy.predictions import service
from tellwhy_api.web.dependencies import DatabaseSession
from tellwhy_api.web.predictions_rendering import render_embeddable, render_student_outlook
from tellwhy_api.web.rendering import get_public_url
from tellwhy_api.web.routing import create_page_router

router = create_page_router()
COOKIE_NAME = "tellwhy_lti"


def render_launch_error(request: Request, error: TellwhyError) -> Response:
    return render_embeddable(request, "lti/error.html", error.status, detail=str(error))


@router.get("/lti/keys")
def get_public_keys(db: DatabaseSession) -> dict[str, Any]:
    from tellwhy.integrations.lti import platforms

    return platforms.load_public_keys(db)


@router.get("/lti/register/{secret}")
def register_dynamically(
    request: Request,
    secret: str,
    initiation: Annotated[InitiationRequest, Query()],
    db: DatabaseSession,
) -> Response:
    from tellwhy.integrations.lti import registration_links

    platform, problem, status = None, None, 200
    try:
        link = registration_links.get_usable_link(db, secret)
        if initiation.openid_configuration:  # absent when a person or a mail scanner opens it
            platform = registration_links.consume_link(
                db, link, initiation, get_public_url(request)
            )
    except TellwhyError as error:
        problem, status = str(error), error.status
    values = {"platform": platform, "problem": problem}
    return render_embeddable(request, "lti/registration.html", status, **values)


@router.post("/lti/login")
def log_in_by_form(
    request: Request, login: Annotated[LoginRequest, Form()], db: DatabaseSession
) -> Response:
    return log_in(request, login, db)


@router.get("/lti/login")
def log_in(
    request: Request, login: Annotated[LoginRequest, Query()], db: DatabaseSession
) -> Response:
    from tellwhy.integrations.lti import launches

    cookie, tool_url = request.cookies.get(COOKIE_NAME), get_public_url(request)
    if cookie is None and request.headers.get("sec-fetch-dest") == "iframe":
        # Test cookie support first, since the platform's hints may be single-use.
        retry_url = f"{tool_url}/lti/login?{urlencode(login.model_dump(exclude_none=True))}"
        if "cookie_sent" in request.query_params:
            return render_embeddable(request, "lti/new_window.html", link=retry_url)
        return redirect_with_cookie(request, f"{retry_url}&cookie_sent", secrets.token_urlsafe())
    cookie = cookie or secrets.token_urlsafe()
    try:
        url = launches.begin_launch(db, login, cookie, f"{tool_url}/lti/launch")
    except TellwhyError as error:
        return render_launch_error(request, error)
    return redirect_with_cookie(request, url, cookie)


def redirect_with_cookie(request: Request, url: str, cookie: str) -> Response:
    response = RedirectResponse(url, 303)
    # Browsers send Sec-Fetch headers exactly where they accept a Secure cookie: HTTPS and loopback.
    secure = "sec-fetch-dest" in request.headers or get_public_url(request).startswith("https:")
    same_site: Any = "none" if secure else None
    response.set_cookie(
        COOKIE_NAME, cookie, path="/lti", httponly=True, secure=secure, samesite=same_site
    )
    response.headers["set-cookie"] += "; Partitioned" * secure
    return response


@router.post("/lti/launch")
def complete_launch(
    request: Request, response: Annotated[AuthenticationResponse, Form()], db: DatabaseSession
) -> Response:
    from tellwhy.integrations.lti import launches, membership

    cookie = request.cookies.get(COOKIE_NAME, "")
    try:
        platform, claims = launches.complete_launch(db, response, cookie)
        course = membership.resolve_course(db, platform, claims)
        launches.record_first_deployment(db, platform, claims)
        caller = membership.resolve_principal(db, platform, claims, course)
        if caller.role == "student":
            return render_student_outlook(request, db, caller)
        scoring = service.get_current_scoring(db, platform.dataset, course.name)
        class_list = service.load_class_list(db, caller, scoring)
        return render_embeddable(request, "lti/course.html", **class_list)
    except TellwhyError as error:
        return render_launch_error(request, error)
