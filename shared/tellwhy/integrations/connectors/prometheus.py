"""Prometheus metrics of the connectors, computed from their rows."""

from prometheus_client import CollectorRegistry, Gauge, generate_latest
from sqlalchemy import select

from tellwhy.core.clock import get_utc_now
from tellwhy.core.database.session import DatabaseSession
from tellwhy.integrations.connectors.orm import Connector

_DESCRIPTIONS = {
    "failed": "1 if the last sync failed",
    "problems": "Problems that the last sync reported",
    "age_seconds": "Time since the last successful sync, or since the connector was created",
}


def render_connector_metrics(db: DatabaseSession) -> bytes:
    registry = CollectorRegistry()
    gauges = {
        name: Gauge(f"tellwhy_connector_{name}", text, ["dataset", "connector"], registry=registry)
        for name, text in _DESCRIPTIONS.items()
    }
    for connector in db.scalars(select(Connector)):
        age = get_utc_now() - (connector.succeeded_at or connector.created_at)
        values = {
            "failed": (connector.last_sync or {}).get("state") == "failed",
            "problems": len(connector.problems),
            "age_seconds": age.total_seconds(),
        }
        for name, value in values.items():
            gauges[name].labels(connector.dataset, connector.name).set(value)
    return generate_latest(registry)
