"""Queries for watches and LTI platforms."""

from sqlalchemy import Select, select

from tellwhy.access.principal import build_not_found_error
from tellwhy.core.database.session import DatabaseSession
from tellwhy.integrations.orm import Platform, Watch


def get_platform(db: DatabaseSession, name: str) -> Platform:
    if (platform := db.get(Platform, name)) is None:
        raise build_not_found_error(f"platform {name!r}")
    return platform


def select_platforms() -> Select[Platform]:
    return select(Platform).order_by(Platform.name)


def get_watch(db: DatabaseSession, dataset: str, course: str) -> Watch:
    if (watch := db.get(Watch, (dataset, course))) is None:
        raise build_not_found_error(f"watch on course {course!r}")
    return watch


def select_watches(dataset: str) -> Select[Watch]:
    return select(Watch).where(Watch.dataset == dataset).order_by(Watch.course)


def list_watches(db: DatabaseSession, dataset: str) -> list[Watch]:
    return list(db.scalars(select_watches(dataset)))
