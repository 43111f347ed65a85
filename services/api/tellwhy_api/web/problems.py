"""Error responses: an RFC 9457 problem document, or HTML if a browser requested a page."""

from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from tellwhy.core.errors import TellwhyError
from tellwhy_api.web.rendering import render_page

MEDIA_TYPE = "application/problem+json"
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "2"},
}
_ROUTING_DETAILS = {
    "Not Found": "No route matches this path. The routes are listed at /docs.",
    "Method Not Allowed": "This path accepts other methods. They are listed at /docs.",
}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="The cause, and how to resolve it")


def build_problem_response(
    request: Request, status: int, detail: str, headers: Any = None
) -> Response:
    title = HTTPStatus(status).phrase
    is_page = not request.url.path.startswith("/v1/")
    if is_page and "text/html" in request.headers.get("accept", ""):
        if status == 401 and request.scope.get("needs_sign_in"):
            page, query = request.scope["raw_path"].decode("latin-1"), request.url.query
            redirect_query = urlencode({"next": f"{page}?{query}" if query else page})
            return RedirectResponse(f"/sign-in?{redirect_query}", 303)
        return render_page(request, "problem.html", status_code=status, title=title, detail=detail)
    body = Problem(title=title, status=status, detail=detail).model_dump()
    return JSONResponse(body, status, _HEADERS.get(status, {}) | dict(headers or {}), MEDIA_TYPE)


async def handle_application_error(request: Request, error: Any) -> Response:
    return build_problem_response(request, error.status, str(error))


async def handle_http_error(request: Request, error: Any) -> Response:
    if isinstance(error.__cause__, TellwhyError):
        return await handle_application_error(request, error.__cause__)
    detail = _ROUTING_DETAILS.get(error.detail, error.detail)
    return build_problem_response(request, error.status_code, detail, error.headers)


async def handle_validation_error(request: Request, error: Any) -> Response:
    return build_problem_response(request, 422, format_validation_errors(error))


def format_validation_errors(error: RequestValidationError) -> str:
    return " ".join(_format_cause(cause) for cause in error.errors()[:10])


def _format_cause(cause: dict[str, Any]) -> str:
    if cause["type"] == "json_invalid":
        return f"The body is not valid JSON: {cause['ctx']['error']}."
    if isinstance(cause.get("input"), bytes):
        return "Send the body as JSON, with the header `Content-Type: application/json`."
    location = ".".join(map(str, cause["loc"][1:])) or cause["loc"][0]
    unknown = cause["type"] == "extra_forbidden"
    message = "there is no such field" if unknown else cause["msg"].removeprefix("Value error, ")
    return f"`{location}`: {message.rstrip('.')}."


def register_error_handlers(app: FastAPI) -> None:
    app.add_exception_handler(TellwhyError, handle_application_error)
    app.add_exception_handler(HTTPException, handle_http_error)
    app.add_exception_handler(RequestValidationError, handle_validation_error)
