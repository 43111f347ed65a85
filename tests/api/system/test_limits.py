import socket

import httpx
import pytest
from anyio.from_thread import start_blocking_portal

from tellwhy_api.app import create_app
from tests.support.studies import helpers

JSON = {"Content-Type": "application/json"}


def post_dataset(api, body):
    return api.http.post("/v1/datasets", content=body, headers=JSON)


def test_an_oversized_upload_is_rejected_by_its_content_length(server):
    request = (
        "POST /v1/datasets/any/imports HTTP/1.1\r\nHost: localhost\r\n"
        f"Authorization: Bearer {server.api.key}\r\nContent-Length: {10**12}\r\n"
        "Content-Type: multipart/form-data; boundary=x\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", server.settings["port"])) as connection:
        connection.sendall(request.encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_an_oversized_chunked_body_is_rejected(api):
    response = post_dataset(api.with_key(None), (b" " * 2**16 for _ in range(20)))
    assert (response.status_code, "1 MB" in response.json()["detail"]) == (413, True)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("[" * 100_000, "nested more than 64"),
        ('{"name": "a\\u0000"}', "NUL"),
        ('{"name": "\\ud800"}', "lone surrogate"),
        ('{"name": ', "not valid JSON"),
        ('{"name": "a", "nmae": 1}', "`nmae`: there is no such field"),
        ('{"name": "../x"}', "`name`"),
    ],
)
def test_an_invalid_body_is_rejected_with_its_cause(api, body, cause):
    response = post_dataset(api, body)
    assert (response.status_code, cause in response.json()["detail"]) == (422, True)


def test_invalid_tokens_count_against_the_client_address(server):
    """The rate is so low that each rate limit key is allowed exactly one request."""
    study, join_code = helpers.create_open_study(server.api)
    participants = [helpers.join_study(server.api, study, join_code).key for _ in range(2)]
    context = server.create_context()
    context.settings = context.settings.model_copy(update={"person_requests_per_second": 1e-6})

    async def send_requests(requests):
        transport = httpx.ASGITransport(create_app(context))
        async with httpx.AsyncClient(transport=transport, base_url=server.url) as client:
            return [
                (await client.get(path, headers={"Authorization": f"Bearer {token}"})).status_code
                for path, token in requests
            ]

    invalid = [("/v1/me", "one"), ("/v1/me", "two"), ("/v1/stimuli/next", "three"), ("/", "four")]
    valid = [("/v1/stimuli/next", token) for token in (*participants, participants[0])]
    with start_blocking_portal() as portal:
        statuses = portal.call(send_requests, invalid + valid)
    assert statuses == [401, 429, 429, 429, 200, 200, 429]
