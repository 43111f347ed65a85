import ssl
import subprocess

import httpx

from tests.support import processes, sample_installation
from tests.support.stack import ROOT, load_compose_config, run_stack


def test_only_the_gateway_is_published_and_only_on_loopback():
    services = load_compose_config()["services"]
    published = {name: s["ports"] for name, s in services.items() if "ports" in s}
    assert list(published) == ["gateway"]
    assert {port["host_ip"] for port in published["gateway"]} == {"127.0.0.1"}
    assert not any("container_name" in service for service in services.values()), "cannot scale"


def test_no_password_is_written_in_the_file():
    for service in load_compose_config()["services"].values():
        assert all(n.endswith("_FILE") for n in service.get("environment", {}) if "PASSWORD" in n)
    assert "USER tellwhy" in (ROOT / "Dockerfile").read_text()


def test_the_main_job_runs_through_the_gateway_on_two_workers_and_s3():
    with run_stack(workers=2, on_s3=True) as services:
        installation = sample_installation.build_installation(services.api)
        metrics = services.api.get_items(f"/v1/analytics/studies/{installation.study}/metrics")
        assert sum(row["decisions"] for row in metrics) > 0
        assert not (services.directory / "data/files").exists()
        checked = ("api", "analytics", "worker", "scheduler", "postgres", "redis")
        assert all(map(services.is_healthy, checked))
        assert installation.model in services.run_service("api", "tellwhy", "models")
        redis = [processes.find_program("redis-cli"), "-p", str(services.ports["redis"]), "ping"]
        assert "NOAUTH" in subprocess.run(redis, capture_output=True, text=True).stdout

        assert "/v1/analytics/" in (services.directory / "analytics.log").read_text()
        assert "/v1/analytics/" not in (services.directory / "api.log").read_text()
        logs = services.read_logs()
        assert "/students/{student}/prediction" in logs
        assert not any(secret in logs for secret in ("=1+1", "%3D1", "s0001", services.api.key))

        services.processes["redis"].kill()
        assert not services.is_healthy("worker")


def test_the_gateway_serves_tls_when_given_a_domain():
    with run_stack(workers=0, tls=True) as services:
        authority = processes.wait_until(lambda: next(services.directory.rglob("root.crt"), None))
        tls_client = httpx.Client(verify=ssl.create_default_context(cafile=authority))
        headers = {"Authorization": f"Bearer {services.api.key}"}
        reply = processes.wait_until(
            lambda: tls_client.post(f"{services.url}/v1/sign-in-links", headers=headers),
            ignored_errors=[httpx.ConnectError],
        )
        assert reply.json()["link"].startswith(f"{services.url}/sign-in#")
