"""Celery options of both services. A message may be lost or duplicated, and holds no state."""

from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from tellwhy.core.settings import Settings

TASK_NAME = "tellwhy.job"
# Workers discard older messages. The scheduler resends a job that is still queued.
MESSAGE_EXPIRY_SECONDS = 24 * 3600
REDIS_OPTIONS = {
    "socket_connect_timeout": 2,
    "socket_timeout": 5,
    "socket_keepalive": True,
    "max_retries": 0,
}
TLS_DEFAULTS = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}


def build_celery_options(settings: Settings) -> dict[str, Any]:
    is_sqlite = settings.broker_url is None
    return {
        "broker_url": _add_tls_defaults(settings.celery_url),
        "broker_transport_options": (
            {"connect_args": {"timeout": 30, "check_same_thread": False}}
            if is_sqlite
            else dict(REDIS_OPTIONS)
        ),
        "broker_connection_retry_on_startup": True,
        "broker_connection_max_retries": None,
        "task_ignore_result": True,
        "task_publish_retry": False,
        "worker_prefetch_multiplier": 1,
        "worker_hijack_root_logger": False,
        "worker_redirect_stdouts": False,
        "worker_enable_remote_control": False,
    }


def publish_job(celery_app: Any, job_id: str, queue: str) -> None:
    celery_app.send_task(TASK_NAME, [job_id], queue=queue, expires=MESSAGE_EXPIRY_SECONDS)


def _add_tls_defaults(url: str) -> str:
    """kombu checks no certificate by default, and any `ssl_` parameter hides `broker_use_ssl`."""
    if not url.startswith("rediss://"):
        return url
    parts = urlsplit(url)
    return parts._replace(query=urlencode(TLS_DEFAULTS | dict(parse_qsl(parts.query)))).geturl()
