import signal
import socket
import stat
from datetime import UTC, datetime, timedelta

import pytest

from tellwhy.datasets.synthetic import generate
from tellwhy.jobs.orm import JobRow
from tests.support import processes, sample_installation
from tests.support.clock import set_clock
from tests.support.server import Server, make_unique_name, run_server


def test_the_first_start_writes_a_private_key_and_sigint_stops_all_processes(tmp_path):
    with Server(tmp_path, admin_key="") as server:
        file = server.data / "admin.key"
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert server.api.with_key(file.read_text()).get("/v1/me")["role"] == "admin"
        assert file.read_bytes() not in b"".join(
            map(type(file).read_bytes, server.data.glob("*.db*"))
        )
        assert "admin" in server.run_cli("keys").stdout

        second = server.run_cli("serve", check=False)
        assert (second.returncode, "Choose another `--port`" in second.stderr) == (1, True)

        process_tree = server.list_process_tree()
        assert not any(
            library in mapped.path
            for mapped in process_tree[0].memory_maps()
            for library in ("numpy", "polars")
        )
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 0
        assert (len(process_tree), any(map(processes.is_alive, process_tree))) == (3, False)


def test_charts_are_rendered_in_a_subprocess(tmp_path):
    with run_server(tmp_path) as server:
        api = server.api
        dataset, model = api.create_dataset(), make_unique_name("model")
        api.upload_tables(dataset, generate(60, 2, 0))
        api.wait_for_job(sample_installation.submit_training(api, dataset, model))
        assert api.http.get(f"/v1/models/{model}/charts/roc?format=svg").text.startswith("<svg")
        api_process, *children = (
            any("vl_convert" in mapped.path for mapped in process.memory_maps())
            for process in server.list_process_tree()
        )
        assert (api_process, any(children)) == (False, True)


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_a_killed_workers_job_finishes_once_after_a_restart(tmp_path, backend):
    with run_server(tmp_path, backend, lease_seconds=3) as server:
        api, dataset = server.api, server.api.create_dataset()
        api.upload_tables(dataset, generate(60, 2, 0))
        job = sample_installation.submit_training(api, dataset, "restarted")
        processes.wait_until(lambda: api.get(f"/v1/jobs/{job['id']}")["state"] == "running")
        server.kill()
        server.start()
        assert api.wait_for_job(job)["model"] == "restarted"
        assert [model["name"] for model in api.get_items("/v1/models")] == ["restarted"]
        with server.create_context().begin_transaction() as db:
            assert db.get(JobRow, job["id"]).attempt == 2


def test_an_unreachable_database_is_reported_without_its_password(tmp_path):
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        url = (
            f"postgresql://tellwhy:the-password@127.0.0.1:{closed_socket.getsockname()[1]}/tellwhy"
        )
        stderr = Server(tmp_path, database_url=url).run_cli("serve", check=False).stderr
    assert stderr.startswith("Error: The database cannot be opened")
    assert "the-password" not in stderr


def test_the_server_and_its_worker_follow_the_clock_while_they_run(tmp_path):
    offset_file, leap_day = tmp_path / "offset", datetime(2032, 2, 29, 12, tzinfo=UTC)
    set_clock(offset_file, leap_day)
    with run_server(tmp_path, clock_offset_file=offset_file) as server:
        for current_time in (leap_day, leap_day + timedelta(days=400)):
            set_clock(offset_file, current_time)
            server.api.upload_tables(
                server.api.create_dataset(), generate(12, 1, 0, length_days=28)
            )
            job = server.api.get_items("/v1/jobs")[0]
            # The API sets the first time, and the worker the second.
            for field in ("created_at", "finished_at"):
                assert datetime.fromisoformat(job[field]).date() == current_time.date()
