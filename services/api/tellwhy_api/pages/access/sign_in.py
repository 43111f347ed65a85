from typing import Annotated

from fastapi import Form, Request, Response
from fastapi.responses import RedirectResponse

from tellwhy.access import keys
from tellwhy.core.errors import ForbiddenError, UnauthorizedError
from tellwhy_api.web.dependencies import DatabaseSession, Staff
from tellwhy_api.web.middleware import SESSION_COOKIE
from tellwhy_api.web.rendering import get_public_url, render_page
from tellwhy_api.web.routing import create_page_router

router = create_page_router()


@router.get("/sign-in")
async def show_sign_in_page(request: Request, next: str = "/") -> Response:
    return render_page(request, "sign_in.html", next=next, error=None)


@router.post("/sign-in")
def sign_in(
    request: Request,
    db: DatabaseSession,
    key: Annotated[str, Form()],
    next: Annotated[str, Form()] = "/",
) -> Response:
    if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise ForbiddenError(
            "Cross-origin sign-in is not allowed. Use this server's /sign-in page."
        )
    try:
        session = keys.sign_in(db, key.strip())
    except UnauthorizedError as error:
        return render_page(request, "sign_in.html", 401, next=next, error=str(error))
    # One leading slash keeps the redirect on this site.
    response = RedirectResponse("/" + next.lstrip("/\\"), 303)
    secure = get_public_url(request).startswith("https:")
    response.set_cookie(SESSION_COOKIE, session, httponly=True, samesite="lax", secure=secure)
    return response


@router.post("/sign-out", status_code=204)
def sign_out(response: Response, caller: Staff, db: DatabaseSession) -> None:
    keys.sign_out(db, caller)
    response.delete_cookie(SESSION_COOKIE)
