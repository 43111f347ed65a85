"""The write routes of an xAPI learning record store."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import Body, Depends, Header, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute

from tellwhy.core.errors import TellwhyError
from tellwhy.core.schemas import ResponseSchema
from tellwhy_api.web.datasets_dependencies import DataSender
from tellwhy_api.web.dependencies import DatabaseSession, find_dataset
from tellwhy_api.web.problems import format_validation_errors
from tellwhy_api.web.routing import create_api_router

VERSION_HEADER = "X-Experience-API-Version"
# The version that answers a request, by the request's major and minor version.
VERSIONS = {"1.0": "1.0.3", "2.0": "2.0.0"}
_EXAMPLE = {
    "actor": {"account": {"homePage": "https://moodle.example.org", "name": "17"}},
    "verb": {"id": "http://id.tincanapi.com/verb/viewed"},
    "object": {"id": "https://moodle.example.org/course/view.php?id=8"},
    "timestamp": "2026-09-17T21:40:58Z",
}


class _XapiRoute(APIRoute):
    """Adds the version header to every response, and returns 400 for malformed requests."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_request(request: Request) -> Response:
            version = _negotiate_version(request.headers.get(VERSION_HEADER, ""))
            headers = {VERSION_HEADER: version or VERSIONS["1.0"]}
            try:
                response = await handle(request)
            except RequestValidationError as error:
                raise HTTPException(400, format_validation_errors(error), headers) from None
            except TellwhyError as error:
                raise HTTPException(error.status, str(error), headers) from None
            response.headers.update(headers)
            return response

        return handle_request


router = create_api_router("xAPI")
router.route_class = _XapiRoute


def _negotiate_version(requested: str) -> str | None:
    """Return the response version, or None if unsupported. Ralph sends none, which means 1.0."""
    return VERSIONS.get(".".join(requested.split(".")[:2]) or "1.0")


def _check_version(
    version: Annotated[str, Header(alias=VERSION_HEADER, examples=["1.0.3"])] = "",
) -> None:
    if _negotiate_version(version) is None:
        raise TellwhyError(f"`{VERSION_HEADER}` is {version[:20]!r}. Send 1.0.x or 2.0.x.")


SupportedVersion = Annotated[None, Depends(_check_version)]


class XapiAbout(ResponseSchema):
    version: list[str]


@router.post("/datasets/{dataset}/xapi/statements", operation_id="send_statements")
def send_statements(
    dataset: str,
    statements: Annotated[Any, Body(examples=[[_EXAMPLE]], description="One, or an array")],
    caller: DataSender,
    _: SupportedVersion,
    db: DatabaseSession,
    response: Response,
) -> list[str]:
    """Store statements as live events, and return their ids. A retry never counts twice."""
    from tellwhy.integrations.xapi import receiver

    find_dataset(db, caller, dataset)
    ids, received = receiver.receive_statements(db, caller, dataset, statements)
    response.headers["X-Tellwhy-Held"] = str(received.held)
    return ids


@router.put("/datasets/{dataset}/xapi/statements", operation_id="put_statement", status_code=204)
def put_statement(
    dataset: str,
    statement: Annotated[dict[str, Any], Body(examples=[_EXAMPLE])],
    caller: DataSender,
    _: SupportedVersion,
    db: DatabaseSession,
    id: Annotated[str | None, Query(alias="statementId", max_length=36)] = None,
) -> None:
    """Store one statement, under `statementId` or else the statement's `id`."""
    from tellwhy.integrations.xapi import receiver

    find_dataset(db, caller, dataset)
    statement_id = id or statement.get("id")
    if not statement_id:
        raise TellwhyError("Give the statement an `id`, or send `statementId`.")
    if str(statement.get("id", statement_id)).lower() != str(statement_id).lower():
        raise TellwhyError("The statement's `id` differs from `statementId`. Make them the same.")
    receiver.receive_statements(db, caller, dataset, statement | {"id": statement_id})


@router.get("/datasets/{dataset}/xapi/about", operation_id="about_xapi")
def get_xapi_about(dataset: str, caller: DataSender, db: DatabaseSession) -> XapiAbout:
    """List the supported xAPI versions. Clients call it to test a connection."""
    find_dataset(db, caller, dataset)
    return XapiAbout(version=list(VERSIONS.values()))
