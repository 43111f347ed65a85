"""Timeouts and TLS settings of the connections to Redis, PostgreSQL and S3, all on loopback."""

import asyncio
import os
import socket
import subprocess

import pytest
from anyio.from_thread import start_blocking_portal
from celery import Celery
from kombu import pools
from kombu.exceptions import OperationalError as BrokerError
from redis import Redis
from sqlalchemy import column, func, select
from sqlalchemy.exc import OperationalError

from tellwhy.core.context import AppContext
from tellwhy.core.database import session
from tellwhy.core.database.async_access import AsyncDatabase, PreparedQuery
from tellwhy.core.errors import InvalidInputError
from tellwhy.core.settings import Settings
from tellwhy.core.storage import Storage
from tellwhy.jobs.broker import TASK_NAME, build_celery_options
from tellwhy_api.app import create_context
from tests.support import processes


@pytest.fixture(autouse=True)
def reset_broker_pools():
    """kombu's process-wide pools do not distinguish URLs by their TLS parameters."""
    pools.reset()


@pytest.fixture
def unresponsive_port():
    """The kernel accepts connections to it, and nothing ever replies."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.fixture(scope="module")
def tls_redis(tmp_path_factory):
    """A Redis whose self-signed certificate is valid for `localhost` only."""
    directory, port = tmp_path_factory.mktemp("tls"), processes.find_free_port()
    certificate, key = directory / "certificate.pem", directory / "key.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=DNS:localhost"
    outputs = ["-keyout", key, "-out", certificate]
    subprocess.run([processes.find_program("openssl"), *request.split(), *outputs], check=True)
    options = f"--bind 127.0.0.1 --port 0 --tls-port {port} --tls-auth-clients no".split()
    files = ["--tls-cert-file", certificate, "--tls-key-file", key, "--save", ""]
    command = [processes.find_program("redis-server"), *options, *files]
    with processes.ManagedProcess(command, lambda: processes.is_listening(port)):
        yield port, certificate


def send_message(options):
    with Celery(changes=options, set_as_current=False) as app:
        app.send_task(TASK_NAME, ["job"], queue="long")


@pytest.mark.parametrize(
    ("url", "expected_error"),
    [
        ("rediss://localhost:{port}/0", "self.signed"),
        ("rediss://localhost:{port}/0?ssl_check_hostname=false", "self.signed"),
        ("rediss://127.0.0.1:{port}/0?ssl_ca_certs={ca}", "mismatch"),
    ],
)
def test_an_unverified_redis_certificate_is_rejected(tls_redis, url, expected_error):
    settings = Settings(broker_url=url.format(port=tls_redis[0], ca=tls_redis[1]))
    with pytest.raises(BrokerError, match=expected_error):
        send_message(build_celery_options(settings))


@pytest.mark.parametrize("query", ["ssl_ca_certs={ca}", "ssl_cert_reqs=none"])
def test_an_expiring_message_is_delivered_over_tls(tls_redis, tmp_path, query):
    port, certificate = tls_redis
    url = f"rediss://localhost:{port}/0?{query.format(ca=certificate)}"
    create_context(Settings(data=tmp_path, broker_url=url)).send_job("job-1", "long")
    with Redis("localhost", port, ssl=True, ssl_ca_certs=certificate) as redis:
        message = redis.rpop("long")
    assert b"job-1" in message
    assert b'"expiration": "86400000"' in message


def test_a_stalled_redis_times_out(unresponsive_port):
    options = build_celery_options(Settings(broker_url=f"redis://127.0.0.1:{unresponsive_port}/0"))
    options["broker_transport_options"]["socket_timeout"] /= 50
    with pytest.raises(BrokerError, match="Timeout"):
        send_message(options)


def test_a_stalled_postgresql_times_out(unresponsive_port, tmp_path, monkeypatch):
    monkeypatch.setitem(session.POSTGRESQL_TIMEOUTS, "connect_timeout", 2)
    url = f"postgresql://user:password@127.0.0.1:{unresponsive_port}/tellwhy"
    async_db = AsyncDatabase(AppContext(Settings(data=tmp_path, database_url=url)))
    lookup = async_db.fetch_rows(PreparedQuery(select(func.count(column("one")))))
    with pytest.raises(OperationalError, match="timeout"), start_blocking_portal() as portal:
        portal.call(asyncio.wait_for, lookup, 60)


def test_postgresql_timeouts_apply_unless_the_url_sets_them():
    with processes.run_postgres() as server:
        engine = session.create_database_engine(
            Settings(database_url=f"{server.url}?keepalives_idle=77")
        )
        with engine.connect() as connection:
            parameters = connection.connection.driver_connection.info.get_parameters()
        engine.dispose()
    expected = {"connect_timeout": "10", "keepalives_idle": "77", "tcp_user_timeout": "60000"}
    assert parameters.items() >= expected.items()


@pytest.fixture
def s3_settings(monkeypatch, tmp_path):
    for variable in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(variable)
    for variable in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(variable, "dummy")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    return Settings(data=tmp_path, storage_url="s3://bucket/prefix")


@pytest.mark.parametrize("variable", ["AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"])
def test_an_http_s3_endpoint_needs_allow_http(
    s3_settings, unresponsive_port, monkeypatch, variable
):
    monkeypatch.setenv(variable, f"https://127.0.0.1:{unresponsive_port}")
    Storage(s3_settings)
    monkeypatch.setenv(variable, f"http://127.0.0.1:{unresponsive_port}")
    with pytest.raises(InvalidInputError, match=f"{variable} is .*AWS_ALLOW_HTTP=true"):
        Storage(s3_settings)
    monkeypatch.setenv("AWS_ALLOW_HTTP", "true")
    Storage(s3_settings)
