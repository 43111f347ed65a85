"""A short version of `benchmarks/faults.py`."""

import os
import subprocess
import time
from contextlib import suppress

import pytest

from tests.support import fault_injection, processes
from tests.support.server import run_server
from tests.support.stack import run_stack


def test_the_stack_loses_no_data_when_each_service_is_killed():
    with (
        run_stack(lease_seconds=5) as services,
        fault_injection.FaultWorkload(services.api) as workload,
    ):
        fault_injection.kill_stack_services(services, kill_count=4, interval_seconds=3)
    assert set(workload.jobs) == {"succeeded"}


def test_serve_loses_no_data_when_it_is_killed(tmp_path):
    with (
        run_server(tmp_path, lease_seconds=5) as server,
        fault_injection.FaultWorkload(server.api) as workload,
    ):
        fault_injection.kill_serve_processes(server, kill_count=2, interval_seconds=3)
    assert set(workload.jobs) == {"succeeded"}


@pytest.fixture
def small_disk(tmp_path):
    if os.geteuid() != 0:
        pytest.skip("mounting a small disk takes root")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100m", "tmpfs", tmp_path], check=True)
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_full_disk_rejects_writes_and_loses_no_data(small_disk):
    filler = small_disk / "filler"
    with (
        run_server(small_disk, lease_seconds=5) as server,
        fault_injection.FaultWorkload(server.api) as workload,
    ):

        def fill_disk_and_write():
            with suppress(OSError), filler.open("ab", buffering=0) as file:
                while True:
                    file.write(bytes(2**16))
            reply = server.api.http.post("/v1/keys", json={"name": "n" * 500, "role": "admin"})
            return reply.status_code != 201 and reply

        time.sleep(3)
        reply = processes.wait_until(fill_disk_and_write)
        time.sleep(3)
        filler.unlink()
        time.sleep(3)
    assert (reply.status_code, "disk is full" in reply.json()["detail"]) == (507, True)
    assert all(
        job_result == "succeeded" or "disk is full" in job_result for job_result in workload.jobs
    )
