from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, Gauge, generate_latest

from tellwhy.core.schemas import ResponseSchema
from tellwhy.integrations.connectors.prometheus import render_connector_metrics
from tellwhy.jobs import queries
from tellwhy.monitoring.prometheus import render_monitoring_metrics
from tellwhy_api.web.dependencies import Admin, DatabaseSession

router = APIRouter(tags=["Health"])

JOB_COUNT = Gauge("tellwhy_jobs", "Jobs by queue and state", ["queue", "state"])
MAX_WAIT_SECONDS = Gauge("tellwhy_longest_wait_seconds", "Age of the oldest queued job")


class Health(ResponseSchema):
    status: str = "ok"


@router.get("/health/live", operation_id="check_live")
async def check_live() -> Health:
    """Check that the process responds."""
    return Health()


@router.get("/health/ready", operation_id="check_ready")
def check_ready(db: DatabaseSession) -> Health:
    """Check that the database responds too."""
    queries.check_job_table(db)
    return Health()


@router.get(
    "/metrics",
    operation_id="get_prometheus_metrics",
    response_class=Response,
    responses={200: {"content": {"text/plain": {}}}},
)
def get_prometheus_metrics(caller: Admin, db: DatabaseSession) -> Response:
    """Get Prometheus metrics for this process's requests, and for jobs, connectors and drift."""
    JOB_COUNT.clear()
    for (queue, state), count in queries.count_jobs(db).items():
        JOB_COUNT.labels(queue, state).set(count)
    MAX_WAIT_SECONDS.set(queries.get_max_wait_seconds(db))
    metrics = generate_latest() + render_connector_metrics(db) + render_monitoring_metrics(db)
    return Response(metrics, media_type=CONTENT_TYPE_LATEST)
