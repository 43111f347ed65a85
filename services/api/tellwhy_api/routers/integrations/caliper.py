"""The endpoint that a Caliper sensor sends to."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import Body, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute

from tellwhy.datasets.schemas import EventBatchResult
from tellwhy_api.web.datasets_dependencies import DataSender
from tellwhy_api.web.dependencies import DatabaseSession, find_dataset
from tellwhy_api.web.problems import format_validation_errors
from tellwhy_api.web.routing import create_api_router

_EXAMPLE = {
    "sensor": "https://lms.example.org/sensors/1",
    "sendTime": "2026-09-17T21:41:00.000Z",
    "dataVersion": "http://purl.imsglobal.org/ctx/caliper/v1p2",
    "data": [
        {
            "id": "urn:uuid:0b6f3c1e-52d4-4c0a-9a57-3f1d2e8b7c64",
            "type": "ViewEvent",
            "actor": "https://lms.example.org/users/s001",
            "action": "Viewed",
            "object": {"id": "https://lms.example.org/pages/4", "type": "WebPage"},
            "eventTime": "2026-09-17T21:40:58.000Z",
            "group": "https://lms.example.org/courses/8",
        }
    ],
}


class _CaliperRoute(APIRoute):
    """Returns 400 for a malformed request, since Caliper reserves 422 for `dataVersion`."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_request(request: Request) -> Response:
            try:
                return await handle(request)
            except RequestValidationError as error:
                raise HTTPException(400, format_validation_errors(error)) from None

        return handle_request


router = create_api_router("Caliper")
router.route_class = _CaliperRoute


@router.post("/datasets/{dataset}/caliper", operation_id="send_caliper_envelope")
def send_caliper_envelope(
    dataset: str,
    envelope: Annotated[Any, Body(examples=[_EXAMPLE], description="Caliper 1.1 or 1.2")],
    caller: DataSender,
    db: DatabaseSession,
) -> EventBatchResult:
    """Store an envelope's events as live events. A retry never counts twice."""
    from tellwhy.integrations.caliper import receiver

    find_dataset(db, caller, dataset)
    # FastAPI passes the body of any other media type as bytes.
    if isinstance(envelope, bytes):
        raise HTTPException(415, "Send the envelope unsigned, as `Content-Type: application/json`.")
    return receiver.receive_envelope(db, caller, dataset, envelope)
