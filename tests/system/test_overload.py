"""Each documented limit, on a server whose processes have a memory limit."""

import gzip
import resource

import pytest

from tellwhy_api.cli.client import ApiError
from tests.support.server import run_server

MAX_MEMORY_BYTES = 2 * 2**30
HEADER, ROW = b"course,student,day,activity\n", b"c1,s001,1,forum\n"


@pytest.fixture(scope="module")
def limited_server(tmp_path_factory):
    limits = {"max_upload_mb": 20, "max_rows": 20_000_000, "max_queued_jobs": 3}
    with run_server(tmp_path_factory.mktemp("overload"), threads=1, **limits) as server:
        processes = server.list_process_tree()
        for process in processes:
            process.rlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
        yield server
        assert server.list_process_tree() == processes, "a process died"


def get_import_error(api, name, content):
    dataset = api.create_dataset()
    with pytest.raises(ApiError) as raised:
        api.run_job(f"/v1/datasets/{dataset}/imports", files={"files": (name, content)})
    assert api.get_items(f"/v1/datasets/{dataset}/courses") == []
    return str(raised.value)


def test_upload_size(limited_server):
    assert "at most 20 MB" in get_import_error(
        limited_server.api, "events.csv", HEADER + ROW * 1_500_000
    )


def test_unpacked_size(limited_server):
    line = b"c1,s001,1," + b"x" * 1000 + b"\n"
    four_gigabytes = gzip.compress(HEADER) + gzip.compress(line * 40_000) * 100
    assert "unpacks to more than" in get_import_error(
        limited_server.api, "events.csv.gz", four_gigabytes
    )


def test_rows(limited_server):
    fifty_million = gzip.compress(HEADER) + gzip.compress(ROW * 1_000_000, 1) * 50
    assert "20,000,000 rows" in get_import_error(limited_server.api, "events.csv.gz", fifty_million)


def test_nesting(limited_server):
    headers = {"Content-Type": "application/json"}
    reply = limited_server.api.http.post("/v1/datasets", content=b"[" * 15_000_000, headers=headers)
    assert (reply.status_code, "nested" in reply.json()["detail"]) == (422, True)


def test_queued_jobs(limited_server):
    url = f"/v1/datasets/{limited_server.api.create_dataset()}/imports"
    slow = {"files": ("events.csv.gz", gzip.compress(HEADER + ROW * 5_000_000, 1))}
    assert 429 in (limited_server.api.http.post(url, files=slow).status_code for _ in range(50))


def test_request_rate(tmp_path):
    with run_server(tmp_path, person_requests_per_second=0.5) as server:
        body = {"dataset": server.api.create_dataset(), "student": "s001"}
        student = server.api.with_key(server.api.post("/v1/tokens", body)["token"])
        replies = [student.http.get("/v1/me") for _ in range(20)]
        assert (replies[0].status_code, replies[-1].status_code) == (200, 429)
        assert replies[-1].headers["Retry-After"]
        assert server.api.get("/v1/me")["role"] == "admin"
