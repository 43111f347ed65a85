import tarfile

from tests.support import fault_injection, processes, sample_installation
from tests.support.server import Server, run_server
from tests.support.studies import helpers


def test_a_backup_taken_while_serving_moves_to_postgresql_and_back(tmp_path):
    first, second = tmp_path / "first.tar", tmp_path / "second.tar"
    with run_server(tmp_path / "sqlite") as server:
        installation = sample_installation.build_installation(server.api)
        key = server.api.with_role("researcher", installation.dataset).key
        expected = sample_installation.fetch_responses(installation, server.api)
        with fault_injection.FaultWorkload(server.api) as workload:
            processes.wait_until(lambda: workload.decisions and workload.events)
            acknowledged = workload.decisions
            server.run_cli("backup", first)
        assert "holds data" in server.run_cli("restore", first, check=False).stderr
    assert first.stat().st_mode & 0o077 == 0

    with processes.run_postgres() as database:
        moved = Server(tmp_path / "postgres", database_url=database.url)
        moved.run_cli("restore", first)
        with moved:
            assert (
                sample_installation.fetch_responses(installation, moved.api.with_key(key))
                == expected
            )
            assert len(helpers.list_decisions(moved.api, workload.study)) >= acknowledged
            moved.api.run_job(f"/v1/models/{installation.model}/scorings", {"courses": ["SYN-1"]})
            moved.run_cli("backup", second)

    restored = Server(tmp_path / "back")
    restored.run_cli("restore", second)
    with restored:
        assert sample_installation.fetch_responses(installation, restored.api) == expected


def test_restore_rejects_a_file_that_is_not_a_backup(tmp_path):
    with tarfile.open(tmp_path / "other.tar", "w") as archive:
        archive.add(__file__, "notes.py")
    result = Server(tmp_path).run_cli("restore", tmp_path / "other.tar", check=False)
    assert "not a whole tellwhy backup" in result.stderr
