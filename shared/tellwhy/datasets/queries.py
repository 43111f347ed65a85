"""Queries for datasets and their imports."""

from sqlalchemy import Select, select

from tellwhy.access.principal import build_not_found_error
from tellwhy.core.database.session import DatabaseSession
from tellwhy.datasets.orm import Dataset, Import


def select_datasets(name: str | None) -> Select[Dataset]:
    """Select the dataset `name`, or all datasets if it is None."""
    query = select(Dataset).order_by(Dataset.name)
    return query.where(Dataset.name == name) if name else query


def select_imports(dataset: str) -> Select[Import]:
    return select(Import).where(Import.dataset == dataset).order_by(Import.version.desc())


def get_import(db: DatabaseSession, dataset: str, import_id: str) -> Import:
    row = db.scalar(select_imports(dataset).where(Import.id == import_id))
    if row is None:
        raise build_not_found_error("such import")
    return row
