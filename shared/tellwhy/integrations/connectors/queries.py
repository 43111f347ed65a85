"""Look-ups of connectors, and of the courses that they sync."""

from datetime import datetime

from sqlalchemy import Select, select

from tellwhy.access.principal import build_not_found_error
from tellwhy.core.database.session import DatabaseSession
from tellwhy.integrations.connectors.orm import Connector


def get_connector(db: DatabaseSession, dataset: str, name: str) -> Connector:
    if (connector := db.get(Connector, (dataset, name))) is None:
        raise build_not_found_error(f"connector {name!r}")
    return connector


def select_connectors(dataset: str) -> Select[Connector]:
    return select(Connector).where(Connector.dataset == dataset).order_by(Connector.name)


def list_connectors(db: DatabaseSession, dataset: str) -> list[Connector]:
    return list(db.scalars(select_connectors(dataset)))


def read_sync_times(db: DatabaseSession, dataset: str) -> dict[str, datetime]:
    """Return the time up to which each synced course's rows are complete."""
    return {
        course["course"]: datetime.fromisoformat(course["synced_at"])
        for state in db.scalars(select(Connector.state).where(Connector.dataset == dataset))
        for course in state.get("courses", {}).values()
        if course.get("course") and course.get("synced_at")
    }
